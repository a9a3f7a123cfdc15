package session

import (
	"fmt"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

// fire sends messages without asking for an answer.
func (c *client) fire(d message.Destination, count int) {
	for range count {
		c.Send(Send{Producer: c.producer(d), Message: labelled(d, "unheard")}, nil)
	}
}

func (n *node) awaitDropped(d message.Destination, count uint64) {
	n.t.Helper()
	wait.For(n.t, fmt.Sprint(count, " drops in ", d), func() bool { return n.stats(d).Totals.Dropped == count })
}

func TestRefusalsThatNobodyHearsAreCounted(t *testing.T) {
	n := startNode(t)

	full, c := n.set(queue("full"), "max_depth", "10"), n.connect(AutoAck)
	c.fire(full, 1000)
	check(t, c.Close(t.Context()))
	if dropped := n.stats(full).Totals.Dropped; dropped != 990 {
		t.Errorf("a full queue has counted %d", dropped)
	}

	blocking, c := n.set(queue("blocking"), "max_depth", "1", "when_full", "block"), n.connect(AutoAck)
	c.fire(blocking, 50)
	c.Abandon()
	n.awaitDropped(blocking, 49)

	// What has no destination is counted in the dead message queue.
	replies, asker, c := queue(message.TemporaryPrefix+"replies"), n.connect(AutoAck), n.connect(AutoAck)
	check(t, asker.CreateDestination(t.Context(), replies))
	c.producer(replies)
	check(t, asker.Close(t.Context()))
	c.fire(replies, 3)
	c.Send(Send{Producer: 1, Message: labelled(full, "from no producer")}, nil)
	n.awaitDropped(deadMessageQueue, 4)

	// A commit tells of its transaction's refusals.
	c = n.connect(Transacted)
	tx := c.id(c.Begin(c.own))
	c.Send(Send{Producer: c.producer(full), Transaction: tx, Message: labelled(full, "undone")}, nil)
	refused(t, c.Commit(t.Context(), tx), ErrRolledBack)
	n.awaitDropped(full, 990)

	// A late reply fails no commit.
	asker = n.connect(AutoAck)
	check(t, asker.CreateDestination(t.Context(), replies))
	tx = c.id(c.Begin(c.own))
	for range 2 {
		c.Send(Send{Producer: c.producer(replies), Transaction: tx, Message: labelled(replies, "late")}, nil)
	}
	check(t, asker.Close(t.Context()))
	check(t, c.Commit(t.Context(), tx))
	n.awaitDropped(deadMessageQueue, 6)
}
