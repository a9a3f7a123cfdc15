package session

import (
	"cmp"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/state"
)

// A failure of several deliveries does not say which was the cause, so they become suspects.
// Each suspect is then delivered in isolation: nothing follows it until it is settled.
//
// An application that settles only full batches would wait for ever, so an isolation also ends after
// a time. A failure during it then only points at the suspect, since an earlier message may have been
// slow to fail. That counts once it has happened again with longer times.

const (
	// firstSuspects is how many of a dead or stuck consumer's oldest messages become suspects. The others
	// were probably only prefetched. If that was wrong the consumer fails again, and the number doubles.
	firstSuspects = 16

	// firstIsolation is four times as long for each further level of suspicion.
	firstIsolation = 2 * time.Second
	// batchIsolationShare shortens it for a consumer that has let one run out.
	batchIsolationShare = 16
)

// isolation is a suspect that its consumer has just been sent.
type isolation struct {
	holding *holding
	timer   *time.Timer
}

// isolates reports whether the connection's suspects are delivered in isolation. A client that has
// reconnected shows that broken sockets, which make most suspects, are not its death.
func (c *Connection) isolates() bool { return !c.options.Resumed || c.hasFailed }

// mustWait reports whether an isolation holds a delivery back. A death takes all of
// a connection's consumers with it, so a strong suspect excludes every other suspect.
func (c *Connection) mustWait(a arrival) bool {
	return slices.ContainsFunc(c.isolations, func(i *isolation) bool {
		return i.holding.leg.consumer == a.leg.consumer ||
			a.suspicion != 0 && max(a.suspicion.Level(), i.holding.suspicion.Level()) >= state.ProvenSuspicion
	})
}

func (c *Connection) isolate(h *holding) {
	con := h.leg.consumer
	wait := firstIsolation << (2 * max(h.suspicion.Level()-1, 0))
	if con.ackTimeout > 0 {
		// Or a batch would time out while it waited for us.
		wait = min(wait, con.ackTimeout/2)
	}
	if con.batches {
		wait = min(wait/batchIsolationShare, firstIsolation)
	}
	i := &isolation{holding: h}
	c.isolations = append(c.isolations, i)
	i.timer = time.AfterFunc(wait, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		con.batches = con.batches || !h.settled && !h.lapsed
		c.isolations = slices.DeleteFunc(c.isolations, func(other *isolation) bool { return other == i })
		for _, waiting := range c.consumers {
			if len(waiting.buffer) > 0 {
				c.feed(waiting)
			}
		}
	})
}

// endIsolation lets the next deliveries go, but only after the caller has let go of the lock.
func (c *Connection) endIsolation(h *holding) {
	for _, i := range c.isolations {
		if i.holding == h {
			i.timer.Reset(0)
		}
	}
}

// verdicts are deliveries that failed at once, by what is to become of them.
type verdicts map[state.Disposition][]*holding

func (v verdicts) add(how state.Disposition, h *holding) { v[how] = append(v[how], h) }

// blame judges deliveries that failed at once. shared is FailedTogether if the
// application is known to have seen them all, and otherwise Suspected.
func (c *Connection) blame(failed []*holding, shared state.Disposition) verdicts {
	failed = slices.DeleteFunc(slices.Clone(failed), func(h *holding) bool { return h.lapsed })
	if len(failed) <= 1 {
		return verdicts{state.Failed: failed}
	}
	c.hasFailed = true
	v := verdicts{}
	if shared == state.Suspected {
		failed, v[state.Interrupted] = likelySeen(failed)
	}
	suspect := c.isolatedAmong(failed)
	// A rival may have been the cause instead: it is of the same batch, or a suspect whose isolation has run out.
	rival := func(h *holding) bool {
		return h != suspect && (h.leg.consumer == suspect.leg.consumer || h.suspicion != 0)
	}
	guilty := suspect != nil && (suspect.suspicion.Accused() ||
		shared == state.Suspected && suspect.suspicion.Level() >= state.ProvenSuspicion && !slices.ContainsFunc(failed, rival))
	for _, h := range failed {
		switch {
		case h == suspect && guilty:
			v.add(state.Failed, h)
		case h == suspect:
			v.add(state.Accused, h)
		case guilty && rival(h) && h.suspicion == 0 && shared == state.Suspected:
			v.add(state.Interrupted, h)
		case guilty && rival(h):
			v.add(state.Cleared, h)
		default:
			v.add(shared, h)
		}
	}
	return v
}

// isolatedAmong returns the one holding of a list that is in isolation, or nil if none or several are.
func (c *Connection) isolatedAmong(list []*holding) (found *holding) {
	for _, i := range c.isolations {
		if !slices.Contains(list, i.holding) {
			continue
		}
		if found != nil {
			return nil
		}
		found = i.holding
	}
	return found
}

// likelySeen divides holdings into each consumer's oldest, with those that are suspects already, and the rest.
func likelySeen(list []*holding) (seen, rest []*holding) {
	slices.SortFunc(list, func(a, b *holding) int {
		return cmp.Or(cmp.Compare(a.leg.consumer.id, b.leg.consumer.id), cmp.Compare(a.order, b.order))
	})
	left := 0
	for i, h := range list {
		if i == 0 || h.leg.consumer != list[i-1].leg.consumer {
			left = firstSuspects << h.suspicion.Level()
		}
		if left--; left >= 0 || h.suspicion != 0 {
			seen = append(seen, h)
		} else {
			rest = append(rest, h)
		}
	}
	return seen, rest
}

// blameDeath judges all that a connection holds when its client has gone without a word.
func (c *Connection) blameDeath() verdicts {
	var held []*holding
	for _, con := range c.consumers {
		held = slices.AppendSeq(held, con.held.all())
		if con.ackedEarly() {
			held = append(held, con.session.early.holding)
		}
	}
	if len(held) == 1 && held[0].settled && held[0].suspicion == 0 {
		// It was acknowledged early, and most likely never reached the application.
		return verdicts{state.Suspected: held}
	}
	if c.isolates() || len(held) <= 1 {
		return c.blame(held, state.Suspected)
	}
	// Its suspects had no isolation, so this says nothing new about them. A message
	// that breaks the socket every time must still run out of chances.
	v := verdicts{}
	seen, _ := likelySeen(held)
	for i, h := range seen {
		if h.suspicion == 0 {
			v.add(state.Suspected, h)
		} else if i == 0 || h.leg.consumer != seen[i-1].leg.consumer {
			v.add(state.FailedTogether, h)
		}
	}
	return v
}

// settleAll ends failed deliveries as judged.
func (c *Connection) settleAll(v verdicts) {
	for how, list := range v {
		c.settle(list, how, 0, nil)
	}
}
