package session

import (
	"slices"
	"testing"
	"time"
)

func TestXAJoinedOnTwoConnections(t *testing.T) {
	n := startNode(t)
	ctx := t.Context()
	queues := n.spread(queue, "q")
	manager := n.connect(AutoAck)
	manager.send(0, queues[0], "in")
	work := func(xid XID, want string, failed bool) {
		reader, writer := n.connect(AutoAck), n.connect(AutoAck)
		reading, writing := reader.id(reader.StartXA(xid, false)), writer.id(writer.StartXA(xid, false))
		reader.acknowledge(reading, reader.expect(reader.consume(queues[0]), want))
		reader.send(reading, queues[1], "out")
		writer.send(writing, queues[2], "out")
		check(t, reader.EndXA(ctx, xid, false))
		check(t, writer.EndXA(ctx, xid, failed))
		check(t, reader.Close(ctx))
		writer.Abandon()
	}
	depths := func(want ...int64) {
		t.Helper()
		for i, q := range queues {
			if got := n.stats(q).Ready; got != want[i] {
				t.Fatalf("%v has %d ready, want %d", q, got, want[i])
			}
		}
	}

	work("failed", "in", true)
	refused(t, manager.PrepareXA(ctx, "failed", false), ErrRolledBack)
	refused(t, manager.CommitXA(ctx, "failed", true), ErrRolledBack)
	depths(1, 0, 0)

	work("good", "in*2", false)
	refused(t, manager.CommitXA(ctx, "good", false), ErrInvalid)
	check(t, manager.PrepareXA(ctx, "good", false))
	if xids, err := manager.RecoverXA(ctx); err != nil || !slices.Equal(xids, []XID{"good"}) {
		t.Fatalf("recovered %v, %v", xids, err)
	}
	depths(0, 0, 0)
	for range 2 {
		check(t, n.connect(AutoAck).CommitXA(ctx, "good", false))
		depths(0, 1, 1)
	}
	refused(t, manager.RollbackXA(ctx, "good"), ErrInvalid)
	n.awaitFinished()
	n.awaitDepth(queues[0], 0, 0)
}

// holdBack does what a client does ahead of an XA rollback, with a wait that no slow machine outlasts.
func (c *client) holdBack(seen, unseen []received) {
	c.Stop(c.own)
	c.Redeliver(refs(unseen), false)
	c.Redeliver(refs(seen), true)
	c.mu.Lock()
	if timer := c.consumers[seen[0].ref.Consumer].heldBack; timer != nil {
		timer.Reset(2 * patience)
	}
	c.mu.Unlock()
	c.Start(c.own)
}

func TestXARollbackKeepsEachQueueInOrder(t *testing.T) {
	n := startNode(t)
	c := n.connect(AutoAck)
	xids := []XID{"x", "y"}
	var consumers []int64
	for _, xid := range xids {
		q := queue(string(xid))
		c.send(0, q, "a", "b", "c")
		consumer := c.consume(q)
		got := c.expect(consumer, "a b c")
		c.acknowledge(c.id(c.StartXA(xid, false)), got[:2])
		check(t, c.EndXA(t.Context(), xid, false))
		c.holdBack(got[:2], got[2:])
		consumers = append(consumers, consumer)
	}
	// One transaction's rollback must not release the other's consumer.
	for i, xid := range xids {
		c.expectNothing(consumers[i])
		check(t, c.RollbackXA(t.Context(), xid))
		c.expect(consumers[i], "a*2 b*2 c")
	}
}

func TestXARollbackPutsBackWhatSlippedIn(t *testing.T) {
	c := startNode(t).connect(AutoAck)
	q := queue("q")
	c.send(0, q, "a")
	consumer := c.consume(q)
	got := c.expect(consumer, "a")
	c.acknowledge(c.id(c.StartXA("x", false)), got)
	check(t, c.EndXA(t.Context(), "x", false))
	c.holdBack(got, nil)
	c.barrier()
	// As if the leader still went by the credit from before the wait.
	c.mu.Lock()
	l := c.consumers[consumer].legs[0]
	limit := l.limit
	limit.Number++
	l.lane.Credit(uint64(consumer), limit)
	c.mu.Unlock()
	c.send(0, q, "b")
	c.expectNothing(consumer)
	check(t, c.RollbackXA(t.Context(), "x"))
	c.expect(consumer, "a*2 b")
}

func TestXAWorkLostWithAConnectionIsNeverHalfDone(t *testing.T) {
	n := startNode(t)
	ctx, q := t.Context(), queue("q")
	old := n.connect(AutoAck)
	local := old.id(old.Begin(old.id(old.CreateSession(Transacted))))
	// The clock of the node that the client leaves is ahead.
	old.lastSerial += serialAt(time.UnixMilli(0).Add(time.Hour))
	tx := old.id(old.StartXA("x", false))
	old.send(tx, q, "lost")

	c := n.resume(old, AutoAck)
	refused(t, c.try(Send{Transaction: tx, Message: labelled(q, "orphan")}), ErrRolledBack)
	refused(t, c.EndXA(ctx, "x", false), ErrRolledBack)
	refused(t, c.CommitXA(ctx, "x", true), ErrRolledBack)
	// A message object keeps the ID of a transaction that is long over.
	c.send(local, q, "plain")
	c.expect(c.consume(q), "plain")
}

func TestXABranchIsNotMistakenForALocalTransaction(t *testing.T) {
	c := startNode(t).connect(AutoAck)
	ctx := t.Context()
	tx := c.id(c.StartXA("x", false))
	c.send(tx, queue("q"), "a")
	check(t, c.EndXA(ctx, "x", false))
	refused(t, c.Commit(ctx, tx), ErrInvalid)
	check(t, c.CommitXA(ctx, "x", true))
	_, err := c.Verify(ctx, tx)
	refused(t, err, ErrInvalid)
}

func TestXABranchAtWorkForTooLongRollsBack(t *testing.T) {
	n := startNode(t)
	q := n.spread(queue, "q")[0]
	c := n.connect(AutoAck)
	c.send(c.id(c.StartXA("slow", false)), q, "late")
	c.mu.Lock()
	c.branches["slow"].began = time.Now().Add(-maxBranchTime - time.Second)
	c.mu.Unlock()
	refused(t, c.EndXA(t.Context(), "slow", false), ErrRolledBack)
	refused(t, c.CommitXA(t.Context(), "slow", true), ErrRolledBack)
	n.awaitDepth(q, 0, 0)
}
