package session

import (
	"strings"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
)

// awaitBlocked waits until the connection has found a destination full.
func (c *client) awaitBlocked(d message.Destination) {
	c.t.Helper()
	await(c.t, "a send to be blocked", func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.lobbies[d] != nil && c.lobbies[d].pause > 0
	})
}

func (c *client) awaitOutcome(outcome chan error) error {
	c.t.Helper()
	await(c.t, "an outcome", func() bool { return len(outcome) > 0 })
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
