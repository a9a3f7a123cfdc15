package session

import "testing"

// acknowledgeEarly returns the channel on which the receipt comes.
func (c *client) acknowledgeEarly(r received) <-chan int64 {
	c.t.Helper()
	receipts := make(chan int64, 1)
	if !c.AcknowledgeEarly(r.ref, func(receipt int64, _ error) { receipts <- receipt }) {
		c.t.Fatal("the acknowledgement was not taken")
	}
	return receipts
}

// Without a quorum nothing is consumed, so a second answer would let two messages come again.
func TestOnlyOneEarlyAcknowledgementIsAnsweredWithoutAQuorum(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	c, q := nodes[0].connect(AutoAck), queue("early")
	c.send(0, q, "a", "b")
	got := c.expect(c.consume(q), "a b")
	nodes[1].stop()
	nodes[2].stop()

	c.AnswerArrived(<-c.acknowledgeEarly(got[0]))
	if len(c.acknowledgeEarly(got[1])) > 0 {
		t.Fatal("the second was answered before the first was consumed")
	}
}

func TestEarlyAcknowledgementCountsAsHeldUntilItsAnswerArrives(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c, q := n.connect(AutoAck), queue("early")
	c.send(0, q, "a")
	receipt := <-c.acknowledgeEarly(c.expect(c.consume(q), "a")[0])
	c.barrier()
	n.awaitDepth(q, 0, 1)
	c.AnswerArrived(receipt)
	n.awaitDepth(q, 0, 0)
}
