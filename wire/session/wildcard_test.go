package session

import (
	"fmt"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

// subscribeAll returns a consumer for each of three topics in three partitions, and their wildcard.
func (c *client) subscribeAll(n *node) (all message.Destination, topics []message.Destination, consumers []*Receiver) {
	topics = n.spread(topic, "w.t")
	for _, d := range topics {
		consumers = append(consumers, c.consume(d))
	}
	return topic("w.*"), topics, consumers
}

func TestWildcardSendsOfABrokenConnectionReachAllTopicsOrNone(t *testing.T) {
	n := startNode(t)
	reader := n.connect(NoAck)
	all, topics, consumers := reader.subscribeAll(n)
	for round := range 20 {
		c := n.connect(AutoAck)
		outcomes := make([]chan error, 20)
		for i := range outcomes {
			outcomes[i] = c.post(Send{Message: labelled(all, fmt.Sprint(round, "/", i))})
		}
		check(t, <-outcomes[0])
		// More are under way at every step when the connection ends.
		for i := range 20 {
			c.post(Send{Message: labelled(all, fmt.Sprint(round, "+", i))})
			if i%5 == round%5 {
				c.sender(topic(fmt.Sprint("pause", round, "_", i)))
			}
		}
		_ = c.pipe.drop(errClientLeft)
		wait.For(t, "the channels to close", func() bool { return n.node.closingChannels.Load() == 0 })
		n.awaitFinished()
	}
	var got []string
	for i, consumer := range consumers {
		reader.send(nil, topics[i], "end")
		var list []received
		for len(list) == 0 || list[len(list)-1].CorrelationID != "end" {
			list = append(list, reader.receive(consumer, 1)...)
		}
		if got = append(got, describe(list)); got[i] != got[0] {
			t.Fatalf("one topic has\n%s\nand another\n%s", got[0], got[i])
		}
	}
}

func TestWildcardSendsAreStoredOnceAndInOrderThoughTheirNodeStops(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	reader, c, labels := nodes[1].connect(NoAck), nodes[0].connect(AutoAck), numbers(400)
	all, _, consumers := reader.subscribeAll(nodes[1])
	sendAll := func() (outcomes []chan error) {
		for i, label := range labels {
			outcomes = append(outcomes, c.post(Send{Sequence: uint64(i + 1), Floor: 1, Message: labelled(all, label)}))
		}
		return outcomes
	}
	check(t, <-sendAll()[0])
	nodes[0].stop()
	c = nodes[2].resume(c, AutoAck)
	for _, outcome := range sendAll() {
		check(t, <-outcome)
	}
	for _, consumer := range consumers {
		reader.expect(consumer, strings.Join(labels, " "))
		reader.expectNothing(consumer)
	}
}

func TestUnconfirmedWildcardSendsOutlastTheirConnectionInOrder(t *testing.T) {
	n := startNode(t)
	reader := n.connect(NoAck)
	all, topics, consumers := reader.subscribeAll(n)
	for _, end := range []func(*client){(*client).Abandon, func(c *client) { check(t, c.Close(t.Context())) }} {
		c, labels := n.connect(AutoAck), numbers(30)
		for i, label := range labels {
			to := []message.Destination{all, topic("w.>"), all, topics[1], topic("w.>")}[i%5]
			c.sender(to).Send(Send{Message: labelled(to, label)}, nil)
		}
		end(c)
		reader.expect(consumers[1], strings.Join(labels, " "))
	}
}

func TestNodesRefusalOfAResentWildcardSendYieldsToItsFirstOutcome(t *testing.T) {
	n := startNode(t)
	c := n.connect(AutoAck)
	all, topics, _ := n.connect(NoAck).subscribeAll(n)
	m := sized(all, "a", 2048)
	check(t, c.try(Send{Sequence: 1, Floor: 1, Message: m}))
	n.set(topics[2], "max_message_size", "1KiB")
	c = n.resume(c, AutoAck)
	check(t, c.try(Send{Sequence: 1, Floor: 1, Message: m}))
	refused(t, c.try(Send{Sequence: 2, Floor: 1, Message: sized(all, "b", 2048)}), message.ErrTooLarge)
}

func TestWildcardSendGivesUpOnAFullSubscriptionThatDoesNotBlock(t *testing.T) {
	n := startNode(t)
	c := n.connect(ClientAck)
	all, topics, _ := c.subscribeAll(n)
	n.set(topics[0], "max_depth", "10", "when_full", "block")
	c.consume(n.set(topic("*.t0"), "max_depth", "1"))
	c.send(nil, all, "a")
	refused(t, c.try(Send{Message: labelled(all, "b")}), ErrFull)
}
