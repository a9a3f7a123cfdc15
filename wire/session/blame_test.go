package session

import (
	"fmt"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

func TestBlame(t *testing.T) {
	together(t, startNode(t), map[string]func(*testing.T, *node){
		"suspects come one at a time":          testSuspectsComeOneAtATime,
		"only the oldest become suspects":      testOnlyTheOldestBecomeSuspects,
		"a consumer that needs a full batch":   testFullBatchConsumer,
		"a death takes other consumers too":    testDeathOfSeveralConsumers,
		"a found cause clears other queues":    testFoundCauseClearsOtherQueues,
		"a found cause spares its batch":       testFoundCauseSparesItsBatch,
		"a client that reconnects is not dead": testReconnectIsNoDeath,
	})
}

// die ends a connection without closing it, and waits until its queues have heard.
func (n *node) die(c *client, queues ...message.Destination) {
	n.t.Helper()
	c.Abandon()
	for _, q := range queues {
		wait.For(n.t, "the consumer to go", func() bool { s := n.stats(q); return s.Consumers+s.Held == 0 })
	}
}

// dieHolding has a new consumer take some messages and die.
func (n *node) dieHolding(q message.Destination, count int) {
	n.t.Helper()
	c := n.connect(ClientAck)
	c.receive(c.consume(q), count)
	n.die(c, q)
}

// isolated reports whether a consumer has a suspect in isolation.
func (c *client) isolated(consumer *Receiver) bool {
	c.pipe.mu.Lock()
	defer c.pipe.mu.Unlock()
	return c.dispatcher.suspects.holdBack(&arrival{consumer: consumer.consumers[0]})
}

func testSuspectsComeOneAtATime(_ *testing.T, n *node) {
	q := n.set(queue("fragile"), "redelivery_limit", "0", "dead_letter", "fragile.dead")
	n.connect(AutoAck).send(nil, q, "a", "poison", "c")
	n.dieHolding(q, 3)

	c := n.connect(ClientAck)
	consumer := c.consume(q)
	first := c.expect(consumer, "a*2")
	c.expectNothing(consumer)
	c.acknowledge(nil, first)
	c.expect(consumer, "poison*2")
	n.die(c, q)

	c = n.connect(ClientAck)
	c.expect(c.consume(queue("fragile.dead")), "poison")
	c.expect(c.consume(q), "c*2")
}

func testOnlyTheOldestBecomeSuspects(t *testing.T, n *node) {
	q := queue("long")
	n.connect(AutoAck).send(nil, q, numbers(100)...)
	n.dieHolding(q, 100)
	c := n.connect(ClientAck)
	consumer := c.consume(q)
	for range firstSuspects {
		c.acknowledge(nil, c.receive(consumer, 1))
	}
	if c.receive(consumer, 1); c.isolated(consumer) {
		t.Fatal("a message that was only prefetched is a suspect")
	}
}

// The consumer acknowledges nothing until it has five messages, so the isolations must run out.
func testFullBatchConsumer(t *testing.T, n *node) {
	// An ack_timeout shortens the isolations, and must not take the batch away meanwhile.
	q := n.set(queue("batches"), "redelivery_limit", "2", "dead_letter", "batches.dead", "ack_timeout", "8s")
	n.connect(AutoAck).send(nil, q, "a", "b", "poison", "d", "e", "f")
	for deaths := 0; ; deaths++ {
		c := n.connect(ClientAck)
		consumer := c.consume(q)
		batch := c.receive(consumer, 3)
		if batch[2].CorrelationID != "poison" {
			c.acknowledge(nil, append(batch, c.receive(consumer, 2)...))
			c.expect(c.consume(queue("batches.dead")), "poison")
			break
		}
		if n.die(c, q); deaths == 10 {
			t.Fatal("the poison message is still there")
		}
	}
	if totals := n.stats(q).Totals; totals.Dead != 1 || totals.Acknowledged != 5 {
		t.Fatalf("the totals are %+v", totals)
	}
}

func testDeathOfSeveralConsumers(_ *testing.T, n *node) {
	n.set(queue("shared.>"), "redelivery_limit", "0", "dead_letter", "shared_dead")
	slow, fatal, sender := queue("shared.slow"), queue("shared.fatal"), n.connect(AutoAck)
	sender.send(nil, slow, "innocent")
	sender.send(nil, fatal, "poison")
	for count := 1; count <= 2; count++ {
		c := n.connect(ClientAck)
		c.receive(c.consume(slow), 1)
		c.receive(c.consume(fatal), 1)
		n.die(c, slow, fatal)
	}
	// By now only one of the two is out at a time.
	c := n.connect(ClientAck)
	innocent := c.expect(c.consume(slow), "innocent*3")
	consumer := c.consume(fatal)
	c.expectNothing(consumer)
	c.acknowledge(nil, innocent)
	c.expect(consumer, "poison*3")
	n.die(c, slow, fatal)
	sender.expect(sender.consume(queue("shared_dead")), "poison")
}

// outwait lets the connection's isolations run out, and returns the highest level of suspicion among them.
func (c *client) outwait() (level int) {
	c.pipe.mu.Lock()
	for d := range c.dispatcher.suspects.isolated {
		level = max(level, d.suspicion.Level())
		c.dispatcher.suspects.release(d)
	}
	c.pipe.mu.Unlock()
	wait.For(c.t, "the isolations to end", func() bool {
		c.pipe.mu.Lock()
		defer c.pipe.mu.Unlock()
		return len(c.dispatcher.suspects.isolated) == 0
	})
	return level
}

// The other queue's consumer waits for a full batch, so it holds its message at every death.
// Each level of suspicion would stop that queue for four times as long.
func testFoundCauseClearsOtherQueues(t *testing.T, n *node) {
	fatal, other := n.set(queue("cause"), "redelivery_limit", "6", "dead_letter", "cause.dead"), queue("bystander")
	n.connect(AutoAck).send(nil, fatal, "poison")
	n.connect(AutoAck).send(nil, other, "innocent")
	for n.stats(fatal).Totals.Dead == 0 {
		c := n.connect(ClientAck)
		c.receive(c.consume(other), 1)
		if level := c.outwait(); level > 2 {
			t.Fatalf("the innocent message has reached level %d", level)
		}
		c.receive(c.consume(fatal), 1)
		n.die(c, fatal, other)
	}
	c := n.connect(ClientAck)
	c.receive(c.consume(other), 1)
}

// Failures that were counted against a neighbour would delay it, and leave it none for a fault of its own.
func testFoundCauseSparesItsBatch(t *testing.T, n *node) {
	q := n.set(queue("neighbours"), "redelivery_limit", "4", "dead_letter", "neighbours.dead")
	n.connect(AutoAck).send(nil, q, "innocent", "poison")
	for n.stats(q).Totals.Dead == 0 {
		c := n.connect(ClientAck)
		consumer := c.add(ReceiverOptions{Destination: q}, 1)
		c.receive(consumer, 1)
		c.outwait()
		consumer.SetCredit(Credit{Messages: 1})
		c.receive(consumer, 1)
		n.die(c, q)
	}
	c := n.connect(ClientAck)
	consumer := c.consume(q)
	c.giveBack(Failed, c.receive(consumer, 1))
	c.barrier()
	if dead := n.stats(q).Totals.Dead; dead != 1 {
		t.Fatal("the neighbour died of its first own failure")
	}
}

func testReconnectIsNoDeath(t *testing.T, n *node) {
	q, c := n.set(queue("flaky"), "redelivery_limit", "0"), n.connect(ClientAck)
	c.send(nil, q, "a", "b")
	c.expect(c.consume(q), "a b")
	for count := 2; count < 8; count++ {
		n.die(c, q)
		c = n.resume(c, ClientAck)
		consumer := c.consume(q)
		if c.expect(consumer, strings.ReplaceAll("a*# b*#", "#", fmt.Sprint(count))); c.isolated(consumer) {
			t.Fatal("a client that came back gets its messages one at a time")
		}
	}
}
