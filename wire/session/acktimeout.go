package session

import (
	"cmp"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/state"
)

// Clocks are read up to a share of their time-out late, so that the messages of one burst time out together.
const (
	slackShare = 16
	maxSlack   = time.Second
)

// ackTimer applies ack_timeout to the deliveries that one thread of a client takes one after another.
// Usually those are a session's.
//
// It runs at the receiver's node, which alone knows the order of a client's deliveries from all
// partitions. No client says when it takes a message from its prefetch buffer. So a message's
// clock starts again whenever the client settles one that was ahead of it there.
type ackTimer struct {
	pipe *pipeline
	// onTimeout gets the overdue deliveries that the application may have seen, and those that it cannot have.
	onTimeout func(seen, unseen []*delivery)

	// enabled says that one of its receivers has had an ack_timeout. Until then the rest is unused.
	enabled bool
	// clocks are in the order of delivery. Those without a time-out are there since others wait behind them.
	clocks    []*ackClock
	compactAt int
	// restarted is when all the clocks last started again.
	restarted time.Time
	// stuckSince is when a message timed out, if the client has settled nothing since.
	stuckSince time.Time
	// backedUp has the receivers whose deliveries wait at this node, and since when none has left.
	backedUp map[*Receiver]time.Time

	timer *time.Timer
	due   time.Time // zero unless timer is running
}

// ackClock times one delivery.
type ackClock struct {
	delivery *delivery
	since    time.Time
	// reached is when the client last showed that it has come as far as this message.
	reached time.Time
}

// setAckTimeout also covers what the receiver holds already.
func (dp *dispatcher) setAckTimeout(r *Receiver, timeout time.Duration) {
	if r.ackTimeout == timeout {
		return
	}
	if r.ackTimeout = timeout; timeout == 0 {
		return
	}
	dp.pipe.shortestTimeout = min(cmp.Or(dp.pipe.shortestTimeout, timeout), timeout)
	t := r.session.ackTimer
	if !t.enabled {
		t.enabled, t.backedUp = true, map[*Receiver]time.Time{}
		for other := range dp.receivers {
			if other.session.ackTimer == t {
				for _, d := range other.unsettled.all() {
					t.start(d)
				}
			}
		}
	}
	t.watchBuffer(r, false)
	t.wakeAt(time.Now(), 0)
}

func (t *ackTimer) start(d *delivery) {
	if !t.enabled {
		return
	}
	if len(t.clocks) >= t.compactAt {
		t.update()
	}
	d.clock = &ackClock{delivery: d, since: time.Now()}
	if t.clocks = append(t.clocks, d.clock); d.receiver().ackTimeout > 0 {
		t.wakeAt(d.clock.since, d.receiver().ackTimeout)
	}
}

// noteReached is for a delivery with a clock that its client settles.
func (t *ackTimer) noteReached(d *delivery) {
	now := time.Now()
	if d.clock.since, d.clock.reached, t.stuckSince = now, now, (time.Time{}); d.timedOut {
		t.restart()
	}
}

// restart is for a client that settles a delivery which has already ended. All that it holds came later.
func (t *ackTimer) restart() {
	if t.enabled {
		t.restarted, t.stuckSince = time.Now(), time.Time{}
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// update starts the clocks again that have waited behind a message that was reached, and drops those that have ended.
// Ahead of a message are those that were sent before it and, since buffers sort by priority, those of a higher one.
func (t *ackTimer) update() {
	var above [state.Priorities]time.Time
	for _, clock := range t.clocks {
		for lower := range clock.delivery.priority {
			above[lower] = later(above[lower], clock.reached)
		}
	}
	ahead := t.restarted
	t.clocks = slices.DeleteFunc(t.clocks, func(clock *ackClock) bool {
		clock.since = later(clock.since, later(ahead, above[clock.delivery.priority]))
		ahead = later(ahead, clock.reached)
		return clock.delivery.ended() || clock.delivery.clock != clock
	})
	t.compactAt = 2*len(t.clocks) + 64
}

// watchBuffer times the deliveries that wait at this node, or a client that does not read would keep them for ever.
func (t *ackTimer) watchBuffer(r *Receiver, moved bool) {
	if _, watched := t.backedUp[r]; len(r.buffer) == 0 || r.pinned.awaitsBody() {
		delete(t.backedUp, r)
	} else if moved || !watched {
		t.backedUp[r] = time.Now()
		t.wakeAt(t.backedUp[r], r.ackTimeout)
	}
}

// wakeAt has the clocks read once a time-out has passed.
func (t *ackTimer) wakeAt(since time.Time, timeout time.Duration) {
	due := since.Add(timeout + min(timeout/slackShare, maxSlack))
	if !t.due.IsZero() && !due.Before(t.due) {
		return
	}
	if t.due = due; t.timer == nil {
		t.timer = t.pipe.after(time.Until(due), t.readClocks)
	} else {
		t.timer.Reset(time.Until(due))
	}
}

func (t *ackTimer) stop() {
	if t.timer != nil {
		t.timer.Stop()
	}
}

func (t *ackTimer) readClocks() {
	now := time.Now()
	// A client that waits long for a partition, as during an election, cannot get on meanwhile.
	t.due, t.restarted = time.Time{}, later(t.restarted, t.pipe.blockedUntil(now))
	t.update()
	passed := func(since time.Time, timeout time.Duration) bool {
		if timeout > 0 && now.Sub(since) < timeout {
			t.wakeAt(since, timeout)
			return false
		}
		return timeout > 0
	}
	var overdue, seen, unseen []*delivery
	for _, clock := range t.clocks {
		if passed(clock.since, clock.delivery.receiver().ackTimeout) {
			overdue = append(overdue, clock.delivery)
		}
	}
	for r, since := range t.backedUp {
		if passed(since, r.ackTimeout) {
			r.flush()
		}
	}
	for _, d := range withTransactions(overdue) {
		// What was sent behind a message on which the client is stuck has not been seen.
		if d.clock != nil && d.clock.since.Before(t.stuckSince) {
			unseen = append(unseen, d)
		} else {
			seen = append(seen, d)
		}
	}
	if len(seen) > 0 {
		t.stuckSince = now
	}
	t.onTimeout(seen, unseen)
}

// withTransactions dooms the deliveries' transactions, and adds all else that those have accepted.
func withTransactions(list []*delivery) (all []*delivery) {
	doomed := map[*Transaction]bool{}
	for _, d := range list {
		switch {
		case d.tx == nil:
			all = append(all, d)
		case !doomed[d.tx]:
			doomed[d.tx] = true
			d.tx.doom(ErrStale)
			all = append(all, d.tx.acks...)
		}
	}
	return slices.DeleteFunc(all, (*delivery).ended)
}

// timeOut takes deliveries back. They stay unsettled here, so that a later acknowledgement is told that it is stale.
func (dp *dispatcher) timeOut(seen, unseen []*delivery) {
	v := dp.suspects.blame(seen, state.Suspected)
	v[state.Interrupted] = append(v[state.Interrupted], unseen...)
	for _, r := range receiversOf(slices.Concat(seen, unseen)) {
		for _, c := range r.consumers {
			dp.pipe.submit(c.partition, &state.Demote{Consumer: uint64(r.id)}, nil)
		}
		// Other receivers get the first chance, or the messages might wait out another time-out here.
		r.pause(min(r.ackTimeout/4, maxSlack))
	}
	for how, list := range v {
		for _, d := range list {
			d.timedOut = true
		}
		dp.report(list, state.Settle{Disposition: how}, nil)
	}
}
