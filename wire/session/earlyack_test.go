package session

import "testing"

// acknowledgeEarly returns the channel on which the answer comes, as the number to pass to AnswerArrived.
func (c *client) acknowledgeEarly(r received) <-chan uint64 {
	answers := make(chan uint64, 1)
	c.Settle(Settlement{Tags: []Tag{r.tag}, Outcome: Accepted, Early: true}, func(err error) {
		if err == nil {
			answers <- r.tag.Number
		}
	})
	return answers
}

// Without a quorum nothing is consumed, so a second answer would let two messages come again.
func TestOnlyOneEarlyAcknowledgementIsAnsweredWithoutAQuorum(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	c, q := nodes[0].connect(AutoAck), queue("early")
	c.send(nil, q, "a", "b")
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
	c.send(nil, q, "a")
	receipt := <-c.acknowledgeEarly(c.expect(c.consume(q), "a")[0])
	c.barrier()
	n.awaitDepth(q, 0, 1)
	c.AnswerArrived(receipt)
	n.awaitDepth(q, 0, 0)
}
