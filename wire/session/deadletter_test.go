package session

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

func property(r received, name string) message.Value {
	value, _ := r.Properties.Get(name)
	return value
}

func checkDeadLetter(t *testing.T, r received, origin message.Destination, reason string, deliveries int64) {
	t.Helper()
	died := time.UnixMilli(property(r, "JMS_SUN_DMQ_UNDELIVERED_TIMESTAMP").Int())
	if r.Destination != origin || r.Expiration != 0 || time.Since(died).Abs() > 10*testTimeout ||
		property(r, "JMS_SUN_DMQ_UNDELIVERED_REASON").Text() != reason ||
		property(r, "JMS_SUN_DMQ_DELIVERY_COUNT").Int() != deliveries || property(r, "colour").Text() != "red" {
		t.Fatalf("%s from %v after %d deliveries came as %+v", reason, origin, deliveries, r)
	}
}

func red(d message.Destination, label string) *message.Message {
	m := labelled(d, label)
	m.Properties.Set("colour", message.String("red"))
	return m
}

// fail gives a consumer's only message back as seen, from its first delivery on.
func (c *client) fail(consumer *Receiver, times int) {
	c.t.Helper()
	for range times {
		c.giveBack(Failed, c.receive(consumer, 1))
	}
}

func TestDeadLettersOfEveryPartitionArriveOnce(t *testing.T) {
	n := startNode(t)
	c := n.connect(ClientAck)
	queues := n.spread(queue, "q")
	dead := c.consume(deadMessageQueue)
	for _, q := range queues {
		old := red(q, "old")
		old.Expiration = time.Now().UnixMilli() + 5
		c.store(nil, old)
		letters := c.expect(dead, "old")
		checkDeadLetter(t, letters[0], q, "EXPIRED", 0)

		consumer := c.consume(q)
		c.store(nil, red(q, "poison"))
		c.fail(consumer, state.RedeliveryLimit+1)
		letters = append(letters, c.expect(dead, "poison")...)
		checkDeadLetter(t, letters[1], q, "UNDELIVERABLE", state.RedeliveryLimit+1)
		c.acknowledge(nil, letters)
		c.expectNothing(consumer)
	}
	if got := n.stats(deadMessageQueue).Totals.Enqueued; got != 6 {
		t.Fatalf("%d dead letters arrived, want 6", got)
	}
}

func TestLargeMessageIsDeadLetteredWhole(t *testing.T) {
	n := startNode(t)
	c := n.connect(ClientAck)
	q := queue("q")
	m := red(q, "large")
	m.Body = make([]byte, 5<<20+17)
	_, _ = rand.NewChaCha8([32]byte{}).Read(m.Body)
	// The head is at its limit too, before the broker adds its properties.
	for i := 0; m.HeadSize() < message.MaxHeadSize-100; i++ {
		m.Properties.Set(fmt.Sprint("p", i), message.String(strings.Repeat("x", min(30_000, message.MaxHeadSize-m.HeadSize()-20))))
	}
	c.store(nil, m)
	got := c.expect(c.consume(q), "large")
	check(t, c.settle(Settlement{Tags: tags(got), Outcome: Rejected}))
	letter := c.expect(c.consume(deadMessageQueue), "large")[0]
	checkDeadLetter(t, letter, q, "UNDELIVERABLE", 1)
	if !bytes.Equal(letter.Body, m.Body) || letter.ID != m.ID || property(letter, "p0").Text() == "" {
		t.Fatalf("the message changed; its body has %d bytes of %d", len(letter.Body), len(m.Body))
	}
}

func TestOnlyTheCauseIsBlamedForADeath(t *testing.T) {
	n := startNode(t)
	watcher := n.connect(ClientAck)
	q := queue("q")
	watcher.send(nil, q, "poison", "innocent")
	endHolding := func(times, messages int, end func(*Connection)) {
		for range times {
			c := n.connect(ClientAck)
			c.receive(c.consume(q), messages)
			end(c.Connection)
			wait.For(t, "the channels to close", func() bool { return n.node.closingChannels.Load() == 0 })
		}
	}
	endHolding(state.RedeliveryLimit+1, 2, (*Connection).Evict)
	if got := n.stats(q); got.Ready != 2 || got.Totals.Dead != 0 {
		t.Fatalf("after evictions the queue is %+v", got)
	}
	endHolding(1, 2, (*Connection).Abandon)
	endHolding(state.RedeliveryLimit+1, 1, (*Connection).Abandon)
	watcher.expect(watcher.consume(deadMessageQueue), "poison")
	// It still has all its chances.
	consumer := watcher.consume(q)
	watcher.fail(consumer, state.RedeliveryLimit)
	watcher.expect(consumer, fmt.Sprint("innocent*", 2*state.RedeliveryLimit+3))
}

func TestDeadLettersArriveOnceThroughChangesOfLeader(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	queues := nodes[0].spread(queue, "q")
	nodes[0].partitionOf(deadMessageQueue)
	var want []string
	// Each node stops in turn, so every source and the target lose their leader with dead letters under way.
	for turn, victim := range nodes {
		c := nodes[(turn+1)%3].connect(AutoAck)
		for _, q := range queues {
			var messages []*message.Message
			for i := range 200 {
				m := red(q, fmt.Sprint(q.Name, "-", turn, "-", i))
				m.Expiration = time.Now().UnixMilli() + int64(i)
				messages, want = append(messages, m), append(want, m.CorrelationID)
			}
			c.store(nil, messages...)
		}
		victim.stop()
		victim.start(nodes...)
		victim.awaitReady()
	}
	c := nodes[0].connect(ClientAck)
	dead := c.consume(deadMessageQueue)
	got := strings.Fields(describe(c.receive(dead, len(want))))
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Fatalf("the dead message queue holds %v", got)
	}
	c.expectNothing(dead)
}
