package session

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

// awaitBlocked waits until the connection has found a destination full.
func (c *client) awaitBlocked(d message.Destination) {
	c.t.Helper()
	wait.For(c.t, "a send to be blocked", func() bool {
		c.pipe.mu.Lock()
		defer c.pipe.mu.Unlock()
		return c.sends.blocked.queues[d] != nil && c.sends.blocked.queues[d].waitingFor != nil
	})
}

func (c *client) awaitOutcome(outcome chan error) error {
	c.t.Helper()
	wait.For(c.t, "an outcome", func() bool { return len(outcome) > 0 })
	return <-outcome
}

// The sends differ in size, so a later one would often fit where an earlier one does not.
// The acknowledgements that free capacity come from the same connection.
func testBlock(t *testing.T, n *node) {
	q, c := n.set(queue("narrow"), "max_depth", "5", "max_bytes", "4KiB", "when_full", "block"), n.connect(ClientAck)
	var outcomes []chan error
	labels := numbers(40)
	for i, label := range labels {
		outcomes = append(outcomes, c.post(Send{Sequence: uint64(i + 1), Floor: 1, Message: sized(q, label, i*i%7*500)}))
	}
	c.awaitBlocked(q)
	if depth := n.stats(q).Ready; depth > 5 || len(outcomes[depth]) > 0 {
		t.Fatalf("%d are stored, and the next has been answered %d times", depth, len(outcomes[depth]))
	}
	c.send(nil, queue("beside.narrow"), "passes")
	consumer := c.consume(q)
	for i, label := range labels {
		c.acknowledge(nil, c.expect(consumer, label))
		check(t, c.awaitOutcome(outcomes[i]))
	}
	c.expectNothing(consumer)
	c.pipe.mu.Lock()
	defer c.pipe.mu.Unlock()
	if c.sends.blocked.any() || c.pipe.backlog.bytes > 0 {
		t.Fatalf("%d queues and %d bytes are left", len(c.sends.blocked.queues), c.pipe.backlog.bytes)
	}
}

func testBlockedCommit(t *testing.T, n *node) {
	q := n.set(queue("narrow.tx"), "max_depth", "2", "when_full", "block")
	receiver, c := n.connect(ClientAck), n.connect(Transacted)
	receiver.send(nil, q, "a")
	tx, committed := c.begin(), make(chan error, 1)
	c.send(tx, q, "b", "c")
	go func() { committed <- tx.Commit(t.Context()) }()
	c.awaitBlocked(q)
	consumer := receiver.consume(q)
	receiver.acknowledge(nil, receiver.expect(consumer, "a"))
	check(t, c.awaitOutcome(committed))
	receiver.expect(consumer, "b c")

	// No wait would help this one.
	tx = c.begin()
	c.send(tx, q, numbers(3)...)
	refusedFor(t, tx.Commit(t.Context()), ErrRolledBack, "is full")
}

// All of them hear of each message's capacity that comes free. None may be rolled back for losing it.
func testCompetingCommits(t *testing.T, n *node) {
	const count = 8
	in, q := queue("before.contested"), n.set(queue("narrow.contested"), "max_depth", "1", "when_full", "block")
	receiver := n.connect(ClientAck)
	receiver.send(nil, in, numbers(count)...)
	receiver.send(nil, q, "first")
	committed := make(chan error, count)
	for _, label := range numbers(count) {
		c := n.connect(Transacted)
		tx := c.begin()
		c.acknowledge(tx, c.expect(c.add(ReceiverOptions{Destination: in}, 1), label))
		c.send(tx, q, label)
		go func() { committed <- tx.Commit(t.Context()) }()
	}
	consumer, seen := receiver.consume(q), map[string]bool{}
	receiver.acknowledge(nil, receiver.expect(consumer, "first"))
	for range count {
		check(t, receiver.awaitOutcome(committed))
		got := receiver.receive(consumer, 1)
		receiver.acknowledge(nil, got)
		seen[describe(got)] = true
	}
	if receiver.expectNothing(consumer); len(seen) != count {
		t.Fatalf("got %v", seen)
	}
	n.awaitDepth(in, 0, 0)
}

func testBlockedCommitGivesUp(t *testing.T, n *node) {
	n = n.with(Config{capacityTimeout: 50 * time.Millisecond})
	in, q := queue("before.narrow.stuck"), n.set(queue("narrow.stuck"), "max_depth", "1", "when_full", "block")
	other, c := n.connect(ClientAck), n.connect(Transacted)
	other.send(nil, in, "request")
	other.send(nil, q, "a")
	tx, requests := c.begin(), c.consume(in)
	c.acknowledge(tx, c.expect(requests, "request"))
	c.send(tx, q, "never")
	refusedFor(t, tx.Commit(t.Context()), ErrRolledBack, "is full")

	consumer, tx := other.consume(q), c.begin()
	other.acknowledge(nil, other.expect(consumer, "a"))
	c.acknowledge(tx, c.expect(requests, "request*2"))
	c.send(tx, q, "b")
	check(t, tx.Commit(t.Context()))
	other.expect(consumer, "b")
	check(t, c.sends.drain(t.Context(), testTimeout))
}

// Each of its two partitions takes a turn at being the one that holds a reservation.
func testRollbackFreesReservedCapacity(t *testing.T, n *node) {
	queues := []message.Destination{queue("narrow.reserved"), queue("narrow.reserved")}
	for i := 0; n.partitionOf(queues[0]) == n.partitionOf(queues[1]); i++ {
		queues[1] = queue(fmt.Sprint("narrow.reserved", i))
	}
	for _, q := range queues {
		n.set(q, "max_depth", "1", "when_full", "block")
	}
	other, c := n.connect(ClientAck), n.connect(Transacted)
	for i, full := range queues {
		free, tx, committed := queues[1-i], c.begin(), make(chan error, 1)
		other.send(nil, full, "a")
		c.store(tx, labelled(free, "never"), labelled(full, "never"))
		go func() { committed <- tx.Commit(t.Context()) }()
		c.awaitBlocked(full)
		tx.Rollback()
		other.send(nil, free, "b")
		for q, want := range map[message.Destination]string{free: "b", full: "a"} {
			other.acknowledge(nil, other.expect(other.add(ReceiverOptions{Destination: q}, 1), want))
		}
		refused(t, c.awaitOutcome(committed), ErrRolledBack)
		n.awaitDepth(full, 0, 0)
	}
}

func testBlockedBranch(t *testing.T, n *node) {
	q := n.set(queue("narrow.xa"), "max_depth", "1", "when_full", "block")
	receiver, c, ended := n.connect(ClientAck), n.connect(Transacted), make(chan error, 1)
	receiver.send(nil, q, "a")
	c.send(c.startXA("narrow"), q, "b")
	go func() { ended <- c.XA().End(t.Context(), "narrow", false) }()
	c.awaitBlocked(q)
	consumer := receiver.consume(q)
	receiver.acknowledge(nil, receiver.expect(consumer, "a"))
	check(t, c.awaitOutcome(ended))
	check(t, c.XA().Commit(t.Context(), "narrow", true))
	receiver.acknowledge(nil, receiver.expect(consumer, "b"))
	receiver.expectNothing(consumer)
}

func testBlockedAtClose(t *testing.T, n *node) {
	q := n.set(queue("narrow.close"), "max_depth", "1", "when_full", "block")
	patient, hasty, receiver := n.connect(AutoAck), n.connect(AutoAck), n.connect(ClientAck)
	patient.send(nil, q, "a")
	patient.sender(q).Send(Send{Message: labelled(q, "b")}, nil)
	closed := make(chan error, 1)
	go func() { closed <- patient.Close(t.Context()) }()

	outcome := hasty.post(Send{Message: labelled(q, "never")})
	refused(t, hasty.sends.drain(t.Context(), 0), ErrFull)
	refusedFor(t, hasty.awaitOutcome(outcome), ErrFull, "closing")

	patient.awaitBlocked(q)
	consumer := receiver.consume(q)
	receiver.acknowledge(nil, receiver.expect(consumer, "a"))
	check(t, patient.awaitOutcome(closed))
	receiver.acknowledge(nil, receiver.expect(consumer, "b"))
	receiver.expectNothing(consumer)
}

func testBlockedLargeMessage(t *testing.T, n *node) {
	q, c := n.set(queue("narrow.large"), "max_depth", "1", "when_full", "block"), n.connect(AutoAck)
	c.send(nil, q, "a")
	c.post(Send{Message: labelled(q, "b")})
	c.awaitBlocked(q)
	large := labelled(q, "large")
	large.Body = make([]byte, stallBytes+1)
	c.post(Send{Message: large})
	check(t, c.Admit(t.Context()))
	if c.Abandon(); len(c.throttles) != 1 || !c.throttles[0] {
		t.Fatalf("the client was told %v", c.throttles)
	}
}

func testUnblocked(_ *testing.T, n *node) {
	q, c := n.set(queue("narrow.lifted"), "max_depth", "1", "when_full", "block"), n.connect(AutoAck)
	labels := numbers(20)
	for _, label := range labels[:19] {
		c.post(Send{Message: labelled(q, label)})
	}
	c.awaitBlocked(q)
	n.set(q, "max_depth", "100", "when_full", "reject")
	c.send(nil, q, labels[19])
	c.expect(c.consume(q), strings.Join(labels, " "))
}
