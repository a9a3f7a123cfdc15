package client_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/cluster/controller"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/client"
)

// sixTopics returns a wildcard, its topics, and a consumer of each. The last has the settings.
func sixTopics(t *testing.T, settings ...string) (all client.Destination, topics []client.Destination, consumers []*client.Consumer) {
	prefix, reader := uniqueName(), newSession(t, client.ClientAck)
	for i := range 6 {
		topics = append(topics, client.Topic(fmt.Sprint(prefix, ".t", i)))
		consumers = append(consumers, must(reader.NewConsumer(testContext(t), topics[i])))
	}
	configure(t, topics[5], settings...)
	return client.Topic(prefix + ".*"), topics, consumers
}

func TestWildcardSendThatOneTopicRefusesReachesNone(t *testing.T) {
	t.Parallel()
	ctx, sender := testContext(t), newSession(t, client.AutoAck)
	all, topics, consumers := sixTopics(t, "max_depth", "1")
	sendTexts(t, sender, topics[5], "a")
	_, err := sender.Send(ctx, all, client.NewTextMessage("b"))
	wantError(t, err, client.ErrFull)
	check(receive(t, consumers[5], "a").Ack(ctx))
	sendTexts(t, sender, all, "c")
	for _, consumer := range consumers {
		receive(t, consumer, "c")
	}
}

func TestWildcardSendWaitsWholeForATopicThatBlocks(t *testing.T) {
	t.Parallel()
	ctx, sender := testContext(t), newSession(t, client.AutoAck)
	all, topics, consumers := sixTopics(t, "max_depth", "1", "when_full", "block")
	producer := must(sender.NewProducer(ctx, all))
	sendTexts(t, sender, topics[5], "a")
	for _, text := range []string{"b", "c"} {
		must(producer.SendAsync(ctx, client.NewTextMessage(text)))
	}
	last := must(must(sender.NewProducer(ctx, topics[0])).SendAsync(ctx, client.NewTextMessage("d")))
	sendTexts(t, sender, client.Queue(uniqueName()), "e") // other destinations pass
	equal(t, "stored ahead of the full topic", statsOf(t, topics[0]).Totals.Enqueued, 0)
	for _, text := range []string{"a", "b", "c"} {
		check(receive(t, consumers[5], text).Ack(ctx))
	}
	check(producer.Flush(ctx))
	check(last.Wait(ctx))
	receiveTexts(t, consumers[0], "b1 c1 d1")
}

func TestResentWildcardSendIsConfirmedThoughItFilledATopic(t *testing.T) {
	t.Parallel()
	ctx, wires := testContext(t), new(sockets)
	all, topics, consumers := sixTopics(t, "max_depth", "1")
	// A topic that the first send does not know, and that refuses the resend.
	late := client.Topic(strings.TrimSuffix(all.Name(), "*") + "late")
	producer := must(must(wires.dial(t).NewSession(ctx, client.AutoAck)).NewProducer(ctx, all))
	wires.deaf.Store(true)
	sent := must(producer.SendAsync(ctx, client.NewTextMessage("a")))
	for _, consumer := range consumers {
		receive(t, consumer, "a")
	}
	other := newSession(t, client.ClientAck)
	must(other.NewConsumer(ctx, configure(t, late, "max_depth", "1")))
	sendTexts(t, other, late, "b")
	wires.cut()
	check(sent.Wait(ctx))
	for _, topic := range topics {
		equal(t, "copies in "+topic.Name(), statsOf(t, topic).Totals.Enqueued, 1)
	}
}

func TestWildcardSendsAreStoredOnceAndInOrderThroughCutConnections(t *testing.T) {
	t.Parallel()
	const count = 300
	ctx, proxy := testContext(t), newCuttingProxy(t, 20_000)
	all, _, consumers := sixTopics(t)
	check(produce(ctx, proxy.dial(t, client.WithSendWindow(50, 1<<20)), all, count))
	for _, consumer := range consumers {
		for i := range count {
			receive(t, consumer, strconv.Itoa(i))
		}
		receive(t, consumer, "end")
	}
}

func TestResendIsStoredOnceThoughItsQueueHasChanged(t *testing.T) {
	t.Parallel()
	elsewhere := uniqueName()
	must(solo.Operator.CreatePartition(testContext(t), controller.PartitionSpec{Name: elsewhere}))
	// Each returns the queue that the name then leads to.
	for name, change := range map[string]func(t *testing.T, q, alias client.Destination) client.Destination{
		"moved": func(t *testing.T, q, _ client.Destination) client.Destination {
			return configure(t, q, "partition", elsewhere)
		},
		"deleted and made anew": func(t *testing.T, q, alias client.Destination) client.Destination {
			check(solo.Editor.DeleteDestination(testContext(t), destinationOf(q), false))
			return configure(t, q, "partition", elsewhere, "aliases", alias.Name())
		},
		"alias leads to another": func(t *testing.T, q, alias client.Destination) client.Destination {
			configure(t, q, "aliases", "")
			return configure(t, client.Queue(uniqueName()), "aliases", alias.Name())
		},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, wires, alias := testContext(t), new(sockets), client.Queue(uniqueName())
			q := configure(t, client.Queue(uniqueName()), "aliases", alias.Name())
			producer := must(must(wires.dial(t).NewSession(ctx, client.AutoAck)).NewProducer(ctx, alias))
			wires.deaf.Store(true)
			sent := must(producer.SendAsync(ctx, client.NewTextMessage("a")))
			reader := newSession(t, client.AutoAck)
			receive(t, must(reader.NewConsumer(ctx, q)), "a")
			check(reader.Close())

			q = change(t, q, alias)
			wires.cut()
			check(sent.Wait(ctx))
			must(producer.Send(ctx, client.NewTextMessage("b")))
			equal(t, "in the queue", fmt.Sprint(browse(t, q, "")), "[b]")
		})
	}
}

func TestRefusedSendIsCountedUnlessItsSenderWaits(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		to         func(string) client.Destination
		setting    []string
		body, sent int
		dropped    uint64
	}{
		"full queue":        {client.Queue, []string{"max_depth", "10"}, 1, 1000, 990},
		"full subscription": {client.Topic, []string{"max_depth", "10"}, 1, 100, 90},
		"above max_bytes":   {client.Queue, []string{"max_bytes", "1KiB"}, 2000, 5, 5},
		"too large":         {client.Queue, []string{"max_message_size", "1KiB"}, 2000, 5, 5},
		"too large to read": {client.Queue, []string{"max_message_size", "1KiB"}, 200_000, 5, 5},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, s := testContext(t), newSession(t, client.ClientAck)
			d := configure(t, test.to(uniqueName()), test.setting...)
			must(s.NewConsumer(ctx, d))
			producer, m := must(s.NewProducer(ctx, d)), client.NewTextMessage(strings.Repeat("x", test.body))
			for range test.sent {
				must(producer.Send(ctx, m, client.WithPersistence(false)))
			}
			_, told := producer.Send(ctx, m)
			equal(t, "a persistent send is refused", told != nil, true)
			wait.For(t, "the count", func() bool { return statsOf(t, d).Totals.Dropped >= test.dropped })
			equal(t, "dropped", statsOf(t, d).Totals.Dropped, test.dropped)
		})
	}
}

func TestRefusedWildcardSendIsCountedInEveryTopic(t *testing.T) {
	t.Parallel()
	ctx, sender := testContext(t), newSession(t, client.AutoAck)
	all, topics, _ := sixTopics(t, "max_depth", "1")
	for range 3 {
		must(sender.Send(ctx, all, client.NewTextMessage("a"), client.WithPersistence(false)))
	}
	for _, topic := range topics {
		wait.For(t, "two drops in "+topic.Name(), func() bool { return statsOf(t, topic).Totals.Dropped == 2 })
		equal(t, "stored", statsOf(t, topic).Totals.Enqueued, 1)
	}
}
