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
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.lobbies[d] != nil && c.lobbies[d].waitingFor != nil
	})
}

func (c *client) awaitOutcome(outcome chan error) error {
	c.t.Helper()
	wait.For(c.t, "an outcome", func() bool { return len(outcome) > 0 })
	return <-outcome
}

// The sends differ in size, so a later one would often fit where an earlier one does not.
// The acknowledgements that make room come from the same connection.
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
	c.send(0, queue("beside.narrow"), "passes")
	consumer := c.consume(q)
	for i, label := range labels {
		c.acknowledge(0, c.expect(consumer, label))
		check(t, c.awaitOutcome(outcomes[i]))
	}
	c.expectNothing(consumer)
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.lobbies) > 0 || c.backlogBytes > 0 {
		t.Fatalf("%d lobbies and %d bytes are left", len(c.lobbies), c.backlogBytes)
	}
}

func testBlockedCommit(t *testing.T, n *node) {
	q := n.set(queue("narrow.tx"), "max_depth", "2", "when_full", "block")
	receiver, c := n.connect(ClientAck), n.connect(Transacted)
	receiver.send(0, q, "a")
	tx, committed := c.id(c.Begin(c.own)), make(chan error, 1)
	c.send(tx, q, "b", "c")
	go func() { committed <- c.Commit(t.Context(), tx) }()
	c.awaitBlocked(q)
	consumer := receiver.consume(q)
	receiver.acknowledge(0, receiver.expect(consumer, "a"))
	check(t, c.awaitOutcome(committed))
	receiver.expect(consumer, "b c")

	// No wait would help this one.
	tx = c.id(c.Begin(c.own))
	c.send(tx, q, numbers(3)...)
	refusedFor(t, c.Commit(t.Context(), tx), ErrRolledBack, "is full")
}

// Each place that comes free is there for all of them to see. None may be rolled back for losing it.
func testCompetingCommits(t *testing.T, n *node) {
	const count = 8
	in, q := queue("before.contested"), n.set(queue("narrow.contested"), "max_depth", "1", "when_full", "block")
	receiver := n.connect(ClientAck)
	receiver.send(0, in, numbers(count)...)
	receiver.send(0, q, "first")
	committed := make(chan error, count)
	for _, label := range numbers(count) {
		c := n.connect(Transacted)
		tx := c.id(c.Begin(c.own))
		c.acknowledge(tx, c.expect(c.add(ConsumerOptions{Destination: in}, 1), label))
		c.send(tx, q, label)
		go func() { committed <- c.Commit(t.Context(), tx) }()
	}
	consumer, seen := receiver.consume(q), map[string]bool{}
	receiver.acknowledge(0, receiver.expect(consumer, "first"))
	for range count {
		check(t, receiver.awaitOutcome(committed))
		got := receiver.receive(consumer, 1)
		receiver.acknowledge(0, got)
		seen[describe(got)] = true
	}
	if receiver.expectNothing(consumer); len(seen) != count {
		t.Fatalf("got %v", seen)
	}
	n.awaitDepth(in, 0, 0)
}

func testBlockedCommitGivesUp(t *testing.T, n *node) {
	n = n.with(Config{roomTimeout: 50 * time.Millisecond})
	in, q := queue("before.narrow.stuck"), n.set(queue("narrow.stuck"), "max_depth", "1", "when_full", "block")
	other, c := n.connect(ClientAck), n.connect(Transacted)
	other.send(0, in, "request")
	other.send(0, q, "a")
	tx, requests := c.id(c.Begin(c.own)), c.consume(in)
	c.acknowledge(tx, c.expect(requests, "request"))
	c.send(tx, q, "never")
	refusedFor(t, c.Commit(t.Context(), tx), ErrRolledBack, "is full")

	consumer, tx := other.consume(q), c.id(c.Begin(c.own))
	other.acknowledge(0, other.expect(consumer, "a"))
	c.acknowledge(tx, c.expect(requests, "request*2"))
	c.send(tx, q, "b")
	check(t, c.Commit(t.Context(), tx))
	other.expect(consumer, "b")
	check(t, c.emptyLobbies(t.Context(), patience))
}

// Each of its two partitions takes a turn at being the one that holds a reservation.
func testRollbackFreesReservedRoom(t *testing.T, n *node) {
	queues := []message.Destination{queue("narrow.reserved"), queue("narrow.reserved")}
	for i := 0; n.partitionOf(queues[0]) == n.partitionOf(queues[1]); i++ {
		queues[1] = queue(fmt.Sprint("narrow.reserved", i))
	}
	for _, q := range queues {
		n.set(q, "max_depth", "1", "when_full", "block")
	}
	other, c := n.connect(ClientAck), n.connect(Transacted)
	for i, full := range queues {
		free, tx, committed := queues[1-i], c.id(c.Begin(c.own)), make(chan error, 1)
		other.send(0, full, "a")
		c.store(tx, labelled(free, "never"), labelled(full, "never"))
		go func() { committed <- c.Commit(t.Context(), tx) }()
		c.awaitBlocked(full)
		c.Rollback(tx)
		other.send(0, free, "b")
		for q, want := range map[message.Destination]string{free: "b", full: "a"} {
			other.acknowledge(0, other.expect(other.add(ConsumerOptions{Destination: q}, 1), want))
		}
		refused(t, c.awaitOutcome(committed), ErrRolledBack)
		n.awaitDepth(full, 0, 0)
	}
}

func testBlockedBranch(t *testing.T, n *node) {
	q := n.set(queue("narrow.xa"), "max_depth", "1", "when_full", "block")
	receiver, c, ended := n.connect(ClientAck), n.connect(Transacted), make(chan error, 1)
	receiver.send(0, q, "a")
	c.send(c.id(c.StartXA("narrow", false)), q, "b")
	go func() { ended <- c.EndXA(t.Context(), "narrow", false) }()
	c.awaitBlocked(q)
	consumer := receiver.consume(q)
	receiver.acknowledge(0, receiver.expect(consumer, "a"))
	check(t, c.awaitOutcome(ended))
	check(t, c.CommitXA(t.Context(), "narrow", true))
	receiver.acknowledge(0, receiver.expect(consumer, "b"))
	receiver.expectNothing(consumer)
}

func testBlockedAtClose(t *testing.T, n *node) {
	q := n.set(queue("narrow.close"), "max_depth", "1", "when_full", "block")
	patient, hasty, receiver := n.connect(AutoAck), n.connect(AutoAck), n.connect(ClientAck)
	patient.send(0, q, "a")
	patient.Send(Send{Producer: patient.producer(q), Message: labelled(q, "b")}, nil)
	closed := make(chan error, 1)
	go func() { closed <- patient.Close(t.Context()) }()

	outcome := hasty.post(Send{Message: labelled(q, "never")})
	refused(t, hasty.emptyLobbies(t.Context(), 0), ErrFull)
	refusedFor(t, hasty.awaitOutcome(outcome), ErrFull, "closing")

	patient.awaitBlocked(q)
	consumer := receiver.consume(q)
	receiver.acknowledge(0, receiver.expect(consumer, "a"))
	check(t, patient.awaitOutcome(closed))
	receiver.acknowledge(0, receiver.expect(consumer, "b"))
	receiver.expectNothing(consumer)
}

func testBlockedLargeMessage(t *testing.T, n *node) {
	q, c := n.set(queue("narrow.large"), "max_depth", "1", "when_full", "block"), n.connect(AutoAck)
	c.send(0, q, "a")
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
	c.send(0, q, labels[19])
	c.expect(c.consume(q), strings.Join(labels, " "))
}
