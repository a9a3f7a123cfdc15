package session

import (
	"cmp"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/state"
)

// The clock of ack_timeout runs at the consumer's node, which alone knows the order of a client's
// deliveries from all partitions. No client says when it takes a message from its prefetch buffer.
// So a message's clock starts again whenever the client settles one that was ahead of it there.

// Clocks are read up to a share of their time-out late, so that the messages of one burst time out together.
const (
	slackShare = 16
	maxSlack   = time.Second
)

// clientThread stands for the part of a client that takes deliveries one after another. Usually that is a session.
type clientThread struct {
	// timed says that one of its consumers has had an ack_timeout. Until then the rest is unused.
	timed bool
	// clocks are in the order of delivery. Those without a time-out are there since others wait behind them.
	clocks    []*ackClock
	compactAt int
	// restarted is when all the clocks last started again.
	restarted time.Time
	// stuckSince is when a message timed out, if the client has settled nothing since.
	stuckSince time.Time
	// backedUp has the consumers whose deliveries wait at this node, and since when none has left.
	backedUp map[*consumer]time.Time

	timer *time.Timer
	due   time.Time // zero unless timer is running
}

// ackClock times one delivery.
type ackClock struct {
	holding *holding
	since   time.Time
	// reached is when the client last showed that it has come as far as this message.
	reached time.Time
}

// noteReached is for a holding with a clock that its client settles, or adds to a transaction.
func (h *holding) noteReached() {
	thread, now := h.leg.consumer.thread, time.Now()
	h.clock.since, h.clock.reached, thread.stuckSince = now, now, time.Time{}
	if h.lapsed {
		thread.restart()
	}
}

// restart is for a client that settles a delivery which has already ended. All that it holds came later.
func (t *clientThread) restart() {
	if t.timed {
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
func (t *clientThread) update() {
	var above [state.Priorities]time.Time
	for _, clock := range t.clocks {
		for lower := range clock.holding.priority {
			above[lower] = later(above[lower], clock.reached)
		}
	}
	ahead := t.restarted
	t.clocks = slices.DeleteFunc(t.clocks, func(clock *ackClock) bool {
		clock.since = later(clock.since, later(ahead, above[clock.holding.priority]))
		ahead = later(ahead, clock.reached)
		return clock.holding.settled || clock.holding.lapsed
	})
	t.compactAt = 2*len(t.clocks) + 64
}

func (c *Connection) threadOf(s *jmsSession) *clientThread {
	if s == nil || c.options.SingleThreaded {
		return &c.thread
	}
	return &s.thread
}

// setAckTimeout also covers what the consumer holds already.
func (c *Connection) setAckTimeout(con *consumer, timeout time.Duration) {
	if con.ackTimeout == timeout {
		return
	}
	if con.ackTimeout = timeout; timeout == 0 {
		return
	}
	c.shortestTimeout = min(cmp.Or(c.shortestTimeout, timeout), timeout)
	t := con.thread
	if !t.timed {
		t.timed, t.backedUp = true, map[*consumer]time.Time{}
		for _, other := range c.consumers {
			if other.thread == t {
				for _, h := range slices.SortedFunc(other.held.all(), func(a, b *holding) int { return cmp.Compare(a.order, b.order) }) {
					c.startAckClock(h)
				}
			}
		}
	}
	c.watchBuffer(con, false)
	c.wakeAt(t, time.Now(), 0)
}

func (c *Connection) startAckClock(h *holding) {
	con := h.leg.consumer
	t := con.thread
	if len(t.clocks) >= t.compactAt {
		t.update()
	}
	h.clock = &ackClock{holding: h, since: time.Now()}
	if t.clocks = append(t.clocks, h.clock); con.ackTimeout > 0 {
		c.wakeAt(t, h.clock.since, con.ackTimeout)
	}
}

// watchBuffer times the deliveries that wait at this node, or a consumer that does not read would keep them for ever.
func (c *Connection) watchBuffer(con *consumer, moved bool) {
	t := con.thread
	if _, watched := t.backedUp[con]; len(con.buffer) == 0 {
		delete(t.backedUp, con)
	} else if moved || !watched {
		t.backedUp[con] = time.Now()
		c.wakeAt(t, t.backedUp[con], con.ackTimeout)
	}
}

// wakeAt has the thread's clocks read once a time-out has passed.
func (c *Connection) wakeAt(t *clientThread, since time.Time, timeout time.Duration) {
	due := since.Add(timeout + min(timeout/slackShare, maxSlack))
	if !t.due.IsZero() && !due.Before(t.due) {
		return
	}
	if t.due = due; t.timer != nil {
		t.timer.Reset(time.Until(due))
		return
	}
	t.timer = time.AfterFunc(time.Until(due), func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if t.due = (time.Time{}); !c.over {
			c.readClocks(t)
		}
	})
}

func (t *clientThread) stop() {
	if t.timer != nil {
		t.timer.Stop()
	}
}

// noteWait excuses a client that waits long for a partition, as during an election. It cannot get on meanwhile.
func (c *Connection) noteWait(lane *countedLane, now time.Time) {
	if waited := now.Sub(lane.awaitedSince); waited > c.shortestTimeout/4 && waited < RequestTimeout {
		c.excusedUntil = now
	}
}

func (c *Connection) readClocks(t *clientThread) {
	now := time.Now()
	for _, lane := range c.lanes {
		if lane.awaited.Len() > 0 {
			c.noteWait(lane, now)
		}
	}
	t.restarted = later(t.restarted, c.excusedUntil)
	t.update()
	passed := func(since time.Time, timeout time.Duration) bool {
		if timeout > 0 && now.Sub(since) < timeout {
			c.wakeAt(t, since, timeout)
			return false
		}
		return timeout > 0
	}
	var overdue []*holding
	for _, clock := range t.clocks {
		if passed(clock.since, clock.holding.leg.consumer.ackTimeout) {
			overdue = append(overdue, clock.holding)
		}
	}
	for con, since := range t.backedUp {
		if passed(since, con.ackTimeout) {
			delete(t.backedUp, con)
			c.flush(con)
		}
	}
	if len(overdue) > 0 {
		c.timeOut(t, withTransactions(overdue), now)
	}
}

// withTransactions adds all that the holdings' transactions have consumed, since those can no longer commit.
func withTransactions(list []*holding) (all []*holding) {
	doomed := map[*transaction]bool{}
	for _, h := range list {
		switch {
		case h.tx == nil:
			all = append(all, h)
		case !doomed[h.tx]:
			doomed[h.tx] = true
			h.tx.doom(ErrStale)
			all = append(all, h.tx.acks...)
		}
	}
	return slices.DeleteFunc(all, func(h *holding) bool { return h.settled || h.lapsed })
}

// timeOut takes deliveries back. Their holdings stay, so that a later acknowledgement is told that it is stale.
func (c *Connection) timeOut(t *clientThread, overdue []*holding, now time.Time) {
	// What was sent behind a message on which the client is stuck has not been seen.
	var blamed, behind []*holding
	for _, h := range overdue {
		if h.clock != nil && h.clock.since.Before(t.stuckSince) {
			behind = append(behind, h)
		} else {
			blamed = append(blamed, h)
		}
	}
	if len(blamed) > 0 {
		t.stuckSince = now
	}
	v := c.blame(blamed, state.Suspected)
	v[state.Interrupted] = append(v[state.Interrupted], behind...)
	for _, con := range consumersOf(overdue) {
		for _, l := range con.legs {
			c.submit(l.partition, &state.Demote{Consumer: uint64(con.id)}, nil)
		}
		// Other consumers get the first chance, or the messages might wait out another time-out here.
		c.holdBack(con, min(con.ackTimeout/4, maxSlack))
	}
	for how, list := range v {
		for _, h := range list {
			h.lapsed = true
		}
		c.endDeliveries(list, how, 0, nil)
	}
}
