package session

import (
	"testing"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

// TestAckClocks has a client settle one of three messages, and says whose clocks that starts again.
func TestAckClocks(t *testing.T) {
	for name, test := range map[string]struct {
		priorities [3]uint8
		settled    int
		restarted  [3]bool
	}{
		"those behind it":                    {[3]uint8{4, 4, 4}, 1, [3]bool{2: true}},
		"not one that the client has passed": {[3]uint8{4, 4, 4}, 2, [3]bool{}},
		"one of a lower priority":            {[3]uint8{0, 4, 4}, 2, [3]bool{0: true}},
		"a later one of a higher priority":   {[3]uint8{4, 9, 0}, 0, [3]bool{1: true, 2: true}},
	} {
		timer, sent := &ackTimer{enabled: true}, time.Now().Add(-time.Hour)
		r := &Receiver{session: &Session{ackTimer: timer}}
		var held []*delivery
		for _, priority := range test.priorities {
			d := &delivery{consumer: &consumer{receiver: r}, priority: priority}
			d.clock = &ackClock{delivery: d, since: sent}
			r.unsettled.add(d)
			held, timer.clocks = append(held, d), append(timer.clocks, d.clock)
		}
		r.unsettled.advance(held[test.settled], settled)
		timer.update()
		for i, h := range held {
			if restarted := h.clock.since.After(sent); i != test.settled && restarted != test.restarted[i] {
				t.Errorf("%s: whether clock %d starts again is %t", name, i, restarted)
			}
		}
	}
}

func TestAckTimeout(t *testing.T) {
	together(t, startNode(t), map[string]func(*testing.T, *node){
		"a forgotten message of a busy consumer": testForgottenMessageTimesOut,
		"behind another consumer of its session": testWaitBehindAnotherConsumer,
		"set after the delivery":                 testTimeoutSetLater,
		"waiting at the node":                    testTimeoutAtTheNode,
		"another consumer comes first":           testTimeoutPrefersAnotherConsumer,
		"in a transaction":                       testTimeoutInTransaction,
		"each copy fills the window":             testCopiesFillTheWindow,
		"each copy is answered":                  testEachCopyIsAnswered,
	})
}

func testForgottenMessageTimesOut(_ *testing.T, n *node) {
	q := n.set(queue("busy"), "ack_timeout", "2s", "redelivery_limit", "0", "dead_letter", "busy.dead")
	c, watcher := n.connect(ClientAck), n.connect(AutoAck)
	consumer, dead := c.consume(q), watcher.consume(queue("busy.dead"))
	c.send(nil, q, "forgotten")
	c.expect(consumer, "forgotten")
	wait.For(n.t, "the time-out", func() bool {
		c.send(nil, q, "other")
		c.acknowledge(nil, c.expect(consumer, "other"))
		return watcher.waiting(dead) > 0
	})
	watcher.expect(dead, "forgotten")
}

// age makes the session's deliveries older, as if time had passed, and has their clocks read.
func (c *client) age(by time.Duration) {
	c.pipe.mu.Lock()
	defer c.pipe.mu.Unlock()
	timer := c.own.ackTimer
	timer.restarted = timer.restarted.Add(-by)
	for _, clock := range timer.clocks {
		clock.since, clock.reached = clock.since.Add(-by), clock.reached.Add(-by)
	}
	timer.readClocks()
}

func testWaitBehindAnotherConsumer(_ *testing.T, n *node) {
	const timeout, count = time.Hour, 30
	untimed, timed, c := queue("untimed"), n.set(queue("timed"), "ack_timeout", timeout.String()), n.connect(ClientAck)
	c.send(nil, untimed, numbers(count)...)
	c.send(nil, timed, "last")
	backlog := c.receive(c.consume(untimed), count)
	last := c.expect(c.consume(timed), "last")
	for i := range backlog {
		c.age(3 * timeout / 2 / count) // the application's work
		c.acknowledge(nil, backlog[i:i+1])
	}
	c.acknowledge(nil, last)
}

func testTimeoutPrefersAnotherConsumer(_ *testing.T, n *node) {
	q, stuck, other := n.set(queue("stuck"), "ack_timeout", "2s"), n.connect(ClientAck), n.connect(NoAck)
	other.send(nil, q, "a", "b", "c")
	stuck.expect(stuck.consume(q), "a b c")
	other.expect(other.consume(q), "a*2 b*2 c*2")
}

func testTimeoutSetLater(_ *testing.T, n *node) {
	q, c := queue("later"), n.connect(ClientAck)
	c.send(nil, q, "a")
	c.expect(c.add(ReceiverOptions{Destination: q}, 1), "a")
	n.set(q, "ack_timeout", "20ms")
	n.awaitDepth(q, 1, 0)
}

func testTimeoutAtTheNode(_ *testing.T, n *node) {
	q := n.set(queue("unread"), "ack_timeout", "1s")
	deaf, other := n.connect(NoAck), n.connect(ClientAck)
	deaf.allow(1)
	other.send(nil, q, "a", "b")
	deaf.expect(deaf.consume(q), "a")
	n.awaitDepth(q, 0, 1)
	deaf.SetStarted(false)
	other.expect(other.consume(q), "b")
}

func testTimeoutInTransaction(t *testing.T, n *node) {
	q, c := n.set(queue("uncommitted"), "ack_timeout", "50ms"), n.connect(Transacted)
	n.connect(AutoAck).send(nil, q, "a")
	tx := c.begin()
	c.acknowledge(tx, c.expect(c.add(ReceiverOptions{Destination: q}, 1), "a"))
	n.awaitDepth(q, 1, 0)
	refused(t, tx.Commit(t.Context()), ErrRolledBack)
}

func TestAckTimeoutDoesNotRunWhileTheClientWaitsForALeader(t *testing.T) {
	t.Parallel()
	const timeout = RequestTimeout
	nodes := startCluster(t, 3)
	q, c := nodes[0].set(queue("q"), "ack_timeout", "1h"), nodes[0].connect(ClientAck)
	c.send(nil, q, "a", "b")
	got := c.expect(c.consume(q), "a b")
	nodes[1].stop()
	nodes[2].stop()
	answered := make(chan error, 1)
	c.Settle(Settlement{Tags: tags(got[:1]), Outcome: Accepted}, func(err error) { answered <- err })
	c.pipe.locked(func() {
		r := got[0].tag.Receiver
		c.dispatcher.setAckTimeout(r, timeout) // only now, since stopping nodes takes its time
		r.consumers[0].channel.awaitedSince = time.Now().Add(-timeout / 2)
	})
	c.age(3 * timeout / 2) // the outage
	nodes[1].start(nodes...)
	nodes[2].start(nodes...)
	check(t, <-answered)
	c.acknowledge(nil, got[1:])
}

// timedOutTwice returns a receiver with a window of two that has been sent one message twice, and both copies.
// The second has timed out too, so the message is in its queue.
func (n *node) timedOutTwice(q message.Destination) (*client, *Receiver, []received) {
	c := n.connect(ClientAck)
	c.send(nil, n.set(q, "ack_timeout", "1h"), "a")
	r := c.add(ReceiverOptions{Destination: q}, 0)
	r.SetCredit(Credit{Messages: 2, Window: true})
	var copies []received
	for _, want := range []string{"a", "a*2"} {
		copies = append(copies, c.expect(r, want)...)
		c.age(2 * time.Hour)
		c.pipe.locked(func() {
			r.unpause()
			r.feed()
		})
	}
	return c, r, copies
}

func testCopiesFillTheWindow(t *testing.T, n *node) {
	q := queue("copies")
	c, r, copies := n.timedOutTwice(q)
	c.barrier()
	c.expectNothing(r)
	n.awaitDepth(q, 1, 0)

	// The first answer is too late, and frees a place for a third copy. The second answer consumes that.
	refused(t, c.settle(Settlement{Tags: tags(copies[:1]), Outcome: Accepted}), ErrStale)
	third := c.expect(r, "a*3")
	c.acknowledge(nil, copies[1:])
	n.awaitDepth(q, 0, 0)
	c.acknowledge(nil, third)
	if left := r.Awaited(); len(left) > 0 {
		t.Errorf("%d are awaited when each copy has had its answer", len(left))
	}
}

func testEachCopyIsAnswered(t *testing.T, n *node) {
	q, c := n.set(queue("answered"), "ack_timeout", "1h"), n.connect(ClientAck)
	c.send(nil, q, "a")
	r := c.add(ReceiverOptions{Destination: q}, 0)
	r.SetCredit(Credit{Messages: 10, Window: true})
	copies := c.expect(r, "a")
	c.age(2 * time.Hour)
	for i, tag := range tags(append(copies, c.expect(r, "a*2")...)) {
		if !r.Awaits(tag.Number) {
			t.Fatalf("copy %d is not awaited", i)
		}
		check(t, c.settle(Settlement{Tags: []Tag{tag}, Outcome: Accepted, Cumulative: true}))
		n.awaitDepth(q, 0, 0)
	}
}
