package session

import (
	"cmp"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/state"
)

const (
	// firstSuspects is how many of a dead or stuck receiver's oldest messages become suspects. The others
	// were probably only prefetched. If that was wrong the receiver fails again, and the number doubles.
	firstSuspects = 16

	// firstIsolation is four times as long for each further level of suspicion.
	firstIsolation = 2 * time.Second
	// batchIsolationShare shortens it for a receiver that has let one run out.
	batchIsolationShare = 16
)

// suspects finds a connection's poison messages.
//
// A failure of several deliveries does not say which was the cause, so they become suspects.
// Each suspect is then delivered in isolation: nothing follows it until it is settled.
//
// An application that settles only full batches would wait for ever, so an isolation also ends after
// a time. A failure during it then only accuses the suspect, since an earlier message may have been
// slow to fail. That counts as the suspect's failure once it has happened again with longer times.
type suspects struct {
	pipe *pipeline
	// onRelease is called when an isolation has ended.
	onRelease func()
	// isolated has the suspects that are with the client, each with the timer that ends its isolation.
	isolated map[*delivery]*time.Timer
	// hasFailed says that several deliveries have failed at once.
	hasFailed bool
	// recalled says that a receiver has come back under its name, so the client has reconnected.
	recalled bool
}

// isolates reports whether suspects are delivered in isolation. Most come from broken sockets,
// and a client that has reconnected has shown that its broken socket was not a crash.
func (s *suspects) isolates() bool { return !s.pipe.connect.Resumed && !s.recalled || s.hasFailed }

// recall names a new receiver, and finds out before its first delivery whether one of that name lost its socket.
func (s *suspects) recall(r *Receiver, name state.ProducerID) {
	r.name = name
	for _, c := range r.consumers {
		s.pipe.submit(c.partition, &state.Recall{Name: name}, func(result state.Result) {
			s.recalled = s.recalled || result.Status == state.InUse
		})
	}
}

// holdBack reports whether a delivery must wait for an isolation. A crash takes all of
// a connection's receivers with it, so a strong suspect excludes every other suspect.
func (s *suspects) holdBack(a *arrival) bool {
	if len(s.isolated) == 0 {
		return false
	}
	for d := range s.isolated {
		if d.receiver() == a.consumer.receiver || a.suspicion != 0 && max(a.suspicion.Level(), d.suspicion.Level()) >= state.ProvenSuspicion {
			return true
		}
	}
	return false
}

// awaitsClient is holdBack, unless an isolation is about to end because its suspect has been settled.
func (s *suspects) awaitsClient(a *arrival) bool {
	for d := range s.isolated {
		if d.ended() {
			return false
		}
	}
	return s.holdBack(a)
}

// isolate is for a suspect that is being delivered.
func (s *suspects) isolate(d *delivery) {
	if !s.isolates() {
		return
	}
	r, wait := d.receiver(), firstIsolation<<(2*max(d.suspicion.Level()-1, 0))
	if r.ackTimeout > 0 {
		wait = min(wait, r.ackTimeout/2) // or a batch would time out while it waited for us
	}
	if r.settlesInBatches {
		wait = min(wait/batchIsolationShare, firstIsolation)
	}
	s.isolated[d] = s.pipe.after(wait, func() {
		r.settlesInBatches = r.settlesInBatches || !d.ended()
		delete(s.isolated, d)
		s.onRelease()
	})
}

// release ends a delivery's isolation, if it has one, once the caller has left the lock.
func (s *suspects) release(d *delivery) {
	if timer := s.isolated[d]; timer != nil && timer.Stop() {
		timer.Reset(0)
	}
}

func (s *suspects) stop() {
	for _, timer := range s.isolated {
		timer.Stop()
	}
}

// verdicts are deliveries that failed at once, by what is to become of them.
type verdicts map[state.Disposition][]*delivery

func (v verdicts) add(how state.Disposition, d *delivery) { v[how] = append(v[how], d) }

// blame judges deliveries that failed at once. shared is FailedTogether if the
// application is known to have seen them all, and otherwise Suspected.
func (s *suspects) blame(failed []*delivery, shared state.Disposition) verdicts {
	failed = slices.DeleteFunc(slices.Clone(failed), func(d *delivery) bool { return d.timedOut })
	if len(failed) <= 1 {
		return verdicts{state.Failed: failed}
	}
	s.hasFailed = true
	v := verdicts{}
	if shared == state.Suspected {
		failed, v[state.Interrupted] = likelySeen(failed)
	}
	var suspect *delivery
	if isolated := slices.DeleteFunc(slices.Clone(failed), func(d *delivery) bool { return s.isolated[d] == nil }); len(isolated) == 1 {
		suspect = isolated[0]
	}
	// A rival may have been the cause instead: it is of the same batch, or a suspect whose isolation has run out.
	rival := func(d *delivery) bool {
		return d != suspect && (d.receiver() == suspect.receiver() || d.suspicion != 0)
	}
	guilty := suspect != nil && (suspect.suspicion.Accused() ||
		shared == state.Suspected && suspect.suspicion.Level() >= state.ProvenSuspicion && !slices.ContainsFunc(failed, rival))
	for _, d := range failed {
		switch {
		case d == suspect && guilty:
			v.add(state.Failed, d)
		case d == suspect:
			v.add(state.Accused, d)
		case guilty && rival(d) && d.suspicion == 0 && shared == state.Suspected:
			v.add(state.Interrupted, d)
		case guilty && rival(d):
			v.add(state.Cleared, d)
		default:
			v.add(shared, d)
		}
	}
	return v
}

// likelySeen divides deliveries into each receiver's oldest, with those that are suspects already, and the rest.
func likelySeen(list []*delivery) (seen, rest []*delivery) {
	slices.SortFunc(list, func(a, b *delivery) int {
		return cmp.Or(cmp.Compare(a.receiver().id, b.receiver().id), cmp.Compare(a.order, b.order))
	})
	left := 0
	for i, d := range list {
		if i == 0 || d.receiver() != list[i-1].receiver() {
			left = firstSuspects << d.suspicion.Level()
		}
		if left--; left >= 0 || d.suspicion != 0 {
			seen = append(seen, d)
		} else {
			rest = append(rest, d)
		}
	}
	return seen, rest
}

// blameCrash judges all that a connection holds when its client has gone without closing it.
func (s *suspects) blameCrash(held []*delivery) verdicts {
	if len(held) == 1 && held[0].stage == settled && held[0].suspicion == 0 {
		// It was acknowledged early, and most likely never reached the application.
		return verdicts{state.Suspected: held}
	}
	if s.isolates() || len(held) <= 1 {
		return s.blame(held, state.Suspected)
	}
	// Its suspects had no isolation, so this says nothing new about them. A message
	// that breaks the socket every time must still run out of chances.
	v := verdicts{}
	seen, _ := likelySeen(held)
	for i, d := range seen {
		if d.suspicion == 0 {
			v.add(state.Suspected, d)
		} else if i == 0 || d.receiver() != seen[i-1].receiver() {
			v.add(state.FailedTogether, d)
		}
	}
	return v
}

// settleCrash ends the deliveries of a client that has gone without closing its connection.
func (dp *dispatcher) settleCrash() {
	var held []*delivery
	for r := range dp.receivers {
		for _, c := range r.consumers {
			if r.name != (state.ProducerID{}) && r.unsettled.count > 0 {
				dp.pipe.submit(c.partition, &state.Recall{Name: r.name, Add: true}, nil)
			}
		}
		held = append(held, r.unsettled.all()...)
		if r.acceptedEarly() {
			held = append(held, r.session.early.last)
		}
	}
	for how, list := range dp.suspects.blameCrash(held) {
		dp.settle(list, how, nil)
	}
}
