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
		c.sender(d).Send(Send{Message: labelled(d, "unheard")}, nil)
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
	c.sender(replies)
	check(t, asker.Close(t.Context()))
	c.fire(replies, 3)
	c.Refuse(nil, Send{Message: labelled(full, "from no producer")}, ErrNoSuchID, nil)
	n.awaitDropped(deadMessageQueue, 4)

	// A commit tells of its transaction's refusals.
	c = n.connect(Transacted)
	tx := c.begin()
	c.sender(full).Send(Send{Transaction: tx, Message: labelled(full, "undone")}, nil)
	refused(t, tx.Commit(t.Context()), ErrRolledBack)
	n.awaitDropped(full, 990)

	// A late reply fails no commit.
	asker = n.connect(AutoAck)
	check(t, asker.CreateDestination(t.Context(), replies))
	tx = c.begin()
	for range 2 {
		c.sender(replies).Send(Send{Transaction: tx, Message: labelled(replies, "late")}, nil)
	}
	check(t, asker.Close(t.Context()))
	check(t, tx.Commit(t.Context()))
	n.awaitDropped(deadMessageQueue, 6)
}
