package session

import "testing"

func TestSettleAndCredit(t *testing.T) {
	together(t, startNode(t), map[string]func(*testing.T, *node){
		"cumulative": testCumulative, "failed in a transaction": testFailedInTransaction, "a tag that has ended": testEndedTag,
		"a window of messages": testMessageWindow, "a window of bytes": testByteWindow,
	})
}

func testCumulative(t *testing.T, n *node) {
	q, other, c := queue("cumulative"), queue("cumulative.other"), n.connect(ClientAck)
	c.send(nil, other, "x")
	c.expect(c.consume(other), "x")
	c.send(nil, q, "a", "b", "c")
	got := c.expect(c.consume(q), "a b c")
	check(t, c.settle(Settlement{Tags: tags(got[1:2]), Outcome: Accepted, Cumulative: true}))
	n.awaitDepth(q, 0, 1)
	n.awaitDepth(other, 0, 1)
}

func testFailedInTransaction(t *testing.T, n *node) {
	q, c := queue("failed.later"), n.connect(Transacted)
	n.connect(AutoAck).send(nil, q, "a", "b")
	r := c.consume(q)
	got, tx := c.expect(r, "a b"), c.begin()
	check(t, c.settle(Settlement{Tags: tags(got[:1]), Outcome: Failed, Transaction: tx}))
	check(t, c.settle(Settlement{Tags: tags(got[1:]), Outcome: Accepted, Transaction: tx, Cumulative: true}))
	refused(t, c.settle(Settlement{Outcome: Rejected, Transaction: tx}), ErrInvalid)
	c.expectNothing(r)
	check(t, tx.Commit(t.Context()))
	got, tx = c.expect(r, "a*2"), c.begin()
	check(t, c.settle(Settlement{Tags: tags(got), Outcome: Failed, Transaction: tx}))
	tx.Rollback()
	c.expect(r, "a*3")
}

func testEndedTag(t *testing.T, n *node) {
	q, c := queue("ended"), n.connect(ClientAck)
	c.send(nil, q, "a")
	r := c.consume(q)
	first := c.expect(r, "a")
	c.giveBack(Interrupted, first)
	c.expect(r, "a*2")
	refused(t, c.settle(Settlement{Tags: tags(first), Outcome: Accepted}), ErrStale)
	n.awaitDepth(q, 0, 1)
}

func testMessageWindow(_ *testing.T, n *node) {
	q, c := queue("window"), n.connect(ClientAck)
	c.send(nil, q, numbers(4)...)
	r := c.add(ReceiverOptions{Destination: q}, 0)
	r.SetCredit(Credit{Messages: 2, Window: true})
	got := c.expect(r, "0 1")
	c.expectNothing(r)
	c.acknowledge(nil, got[:1])
	c.expect(r, "2")
	c.expectNothing(r)
}

func testByteWindow(_ *testing.T, n *node) {
	q, c := queue("byte.window"), n.connect(ClientAck)
	for _, label := range numbers(4) {
		c.store(nil, sized(q, label, 1000))
	}
	r := c.add(ReceiverOptions{Destination: q}, 0)
	r.SetCredit(Credit{Messages: Unlimited, Bytes: 1500, Window: true})
	got := c.expect(r, "0 1")
	c.expectNothing(r)
	c.acknowledge(nil, got[:1])
	c.expect(r, "2")
	c.expectNothing(r)
}
