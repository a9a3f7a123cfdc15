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
	manager.send(nil, queues[0], "in")
	work := func(xid XID, want string, failed bool) {
		reader, writer := n.connect(AutoAck), n.connect(AutoAck)
		reading, writing := reader.startXA(xid), writer.startXA(xid)
		reader.acknowledge(reading, reader.expect(reader.consume(queues[0]), want))
		reader.send(reading, queues[1], "out")
		writer.send(writing, queues[2], "out")
		check(t, reader.XA().End(ctx, xid, false))
		check(t, writer.XA().End(ctx, xid, failed))
		check(t, reader.Close(ctx))
		writer.Abandon()
	}
	depths := func(want ...int) {
		t.Helper()
		for i, q := range queues {
			if got := n.stats(q).Ready; got != want[i] {
				t.Fatalf("%v has %d ready, want %d", q, got, want[i])
			}
		}
	}

	work("failed", "in", true)
	refused(t, manager.XA().Prepare(ctx, "failed", false), ErrRolledBack)
	refused(t, manager.XA().Commit(ctx, "failed", true), ErrRolledBack)
	depths(1, 0, 0)

	work("good", "in*2", false)
	refused(t, manager.XA().Commit(ctx, "good", false), ErrInvalid)
	check(t, manager.XA().Prepare(ctx, "good", false))
	if xids, err := manager.XA().Recover(ctx); err != nil || !slices.Equal(xids, []XID{"good"}) {
		t.Fatalf("recovered %v, %v", xids, err)
	}
	depths(0, 0, 0)
	for range 2 {
		check(t, n.connect(AutoAck).XA().Commit(ctx, "good", false))
		depths(0, 1, 1)
	}
	refused(t, manager.XA().Rollback(ctx, "good"), ErrInvalid)
	n.awaitFinished()
	n.awaitDepth(queues[0], 0, 0)
}

// holdBack does what a client does ahead of an XA rollback, with a wait that no slow machine outlasts.
func (c *client) holdBack(seen, unseen []received) {
	c.own.SetStarted(false)
	c.giveBack(Released, unseen)
	c.giveBack(Failed, seen)
	c.pipe.mu.Lock()
	if timer := seen[0].tag.Receiver.paused; timer != nil {
		timer.Reset(2 * testTimeout)
	}
	c.pipe.mu.Unlock()
	c.own.SetStarted(true)
}

func TestXARollbackKeepsEachQueueInOrder(t *testing.T) {
	n := startNode(t)
	c := n.connect(AutoAck)
	xids := []XID{"x", "y"}
	var consumers []*Receiver
	for _, xid := range xids {
		q := queue(string(xid))
		c.send(nil, q, "a", "b", "c")
		consumer := c.consume(q)
		got := c.expect(consumer, "a b c")
		c.acknowledge(c.startXA(xid), got[:2])
		check(t, c.XA().End(t.Context(), xid, false))
		c.holdBack(got[:2], got[2:])
		consumers = append(consumers, consumer)
	}
	// One transaction's rollback must not release the other's consumer.
	for i, xid := range xids {
		c.expectNothing(consumers[i])
		check(t, c.XA().Rollback(t.Context(), xid))
		c.expect(consumers[i], "a*2 b*2 c")
	}
}

func TestXARollbackPutsBackWhatSlippedIn(t *testing.T) {
	c := startNode(t).connect(AutoAck)
	q := queue("q")
	c.send(nil, q, "a")
	consumer := c.consume(q)
	got := c.expect(consumer, "a")
	c.acknowledge(c.startXA("x"), got)
	check(t, c.XA().End(t.Context(), "x", false))
	c.holdBack(got, nil)
	c.barrier()
	// As if the leader still went by the credit from before the wait.
	c.pipe.mu.Lock()
	l := consumer.consumers[0]
	limit := l.limit
	limit.Number++
	l.channel.Credit(uint64(consumer.ID()), limit)
	c.pipe.mu.Unlock()
	c.send(nil, q, "b")
	c.expectNothing(consumer)
	check(t, c.XA().Rollback(t.Context(), "x"))
	c.expect(consumer, "a*2 b")
}

func TestXAWorkLostWithAConnectionIsNeverHalfDone(t *testing.T) {
	n := startNode(t)
	ctx, q := t.Context(), queue("q")
	old := n.connect(AutoAck)
	transacted, err := old.NewSession(Transacted)
	check(t, err)
	local, err := transacted.Begin()
	check(t, err)
	// The clock of the node that the client leaves is ahead.
	old.transactions.serials.last += serialAt(time.UnixMilli(0).Add(time.Hour))
	tx := old.startXA("x")
	old.send(tx, q, "lost")

	c := n.resume(old, AutoAck)
	refused(t, c.try(Send{Transaction: c.Transaction(tx.ID()), Message: labelled(q, "orphan")}), ErrRolledBack)
	refused(t, c.XA().End(ctx, "x", false), ErrRolledBack)
	refused(t, c.XA().Commit(ctx, "x", true), ErrRolledBack)
	// A message object keeps the ID of a transaction that is long over.
	c.send(c.Transaction(local.ID()), q, "plain")
	c.expect(c.consume(q), "plain")
}

func TestXABranchIsNotMistakenForALocalTransaction(t *testing.T) {
	c := startNode(t).connect(AutoAck)
	ctx := t.Context()
	tx := c.startXA("x")
	c.send(tx, queue("q"), "a")
	check(t, c.XA().End(ctx, "x", false))
	refused(t, tx.Commit(ctx), ErrInvalid)
	check(t, c.XA().Commit(ctx, "x", true))
	_, err := tx.Verify(ctx)
	refused(t, err, ErrInvalid)
}

func TestXABranchAtWorkForTooLongRollsBack(t *testing.T) {
	n := startNode(t)
	q := n.spread(queue, "q")[0]
	c := n.connect(AutoAck)
	c.send(c.startXA("slow"), q, "late")
	c.pipe.mu.Lock()
	c.transactions.byXID["slow"].began = time.Now().Add(-maxBranchTime - time.Second)
	c.pipe.mu.Unlock()
	refused(t, c.XA().End(t.Context(), "slow", false), ErrRolledBack)
	refused(t, c.XA().Commit(t.Context(), "slow", true), ErrRolledBack)
	n.awaitDepth(q, 0, 0)
}
