package session

import (
	"slices"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

// expectAnyOrder is for messages of several partitions.
func (c *client) expectAnyOrder(consumer *Receiver, want string) []received {
	c.t.Helper()
	list := c.receive(consumer, len(strings.Fields(want)))
	slices.SortFunc(list, func(a, b received) int { return strings.Compare(a.CorrelationID, b.CorrelationID) })
	if got := describe(list); got != want {
		c.t.Fatalf("got %q, want %q", got, want)
	}
	c.expectNothing(consumer)
	return list
}

func TestWildcardSubscriptionSpansPartitionsAndLaterTopics(t *testing.T) {
	n := startNode(t)
	c := n.connect(ClientAck)
	early := n.spread(topic, "news.early")
	consumer := c.add(ReceiverOptions{Destination: topic("news.*")}, 2)
	late := n.spread(topic, "news.late")
	c.send(nil, topic("weather.today"), "other")
	for i, d := range slices.Concat(early, late) {
		c.send(nil, d, numbers(6)[i])
	}
	// Each partition is offered the credit, and yet the client gets it only once.
	wait.For(t, "two deliveries", func() bool { return c.waiting(consumer) >= 2 })
	if c.barrier(); c.waiting(consumer) != 2 {
		t.Fatalf("a credit of 2 brought %d messages", c.waiting(consumer))
	}
	consumer.SetCredit(Credit{Messages: Unlimited})
	c.expectAnyOrder(consumer, "0 1 2 3 4 5")
}

func TestDurableSubscriptionChangesTopicAcrossPartitions(t *testing.T) {
	n := startNode(t)
	c := n.connect(ClientAck)
	check(t, c.SetClientID(t.Context(), "me", false))
	topics := n.spread(topic, "news.t")
	durable := func(d message.Destination) ReceiverOptions {
		return ReceiverOptions{Destination: d, Durable: true, Subscription: "s"}
	}
	publish := func() {
		for i, d := range topics {
			c.send(nil, d, numbers(3)[i])
		}
	}
	for _, step := range []struct {
		topic message.Destination
		want  string
	}{{topics[0], "0"}, {topics[1], "1"}, {topic("news.>"), "0 1 2"}, {topics[2], "2"}} {
		consumer := c.add(durable(step.topic), -1)
		c.expectNothing(consumer) // the last subscription's backlog has gone with it
		_, err := c.own.NewReceiver(t.Context(), durable(topics[0]), c.deliver)
		refused(t, err, ErrInUse)
		refused(t, c.Unsubscribe(t.Context(), "s"), ErrInUse)
		check(t, consumer.Close(t.Context(), Seen{}))

		publish()
		consumer = c.add(durable(step.topic), -1)
		c.acknowledge(nil, c.expectAnyOrder(consumer, step.want))
		check(t, consumer.Close(t.Context(), Seen{}))
		publish()
		if got := n.status().Subscriptions; len(got) != len(strings.Fields(step.want)) {
			t.Fatalf("on %v the subscriptions are %+v", step.topic, got)
		}
	}
	check(t, c.Unsubscribe(t.Context(), "s"))
	refused(t, c.Unsubscribe(t.Context(), "s"), ErrNoSubscription)
}

func TestWildcardResendIsStoredOnceAndConfirmed(t *testing.T) {
	n := startNode(t)
	reader, c := n.connect(ClientAck), n.connect(AutoAck)
	topics := n.spread(topic, "news.t")
	everything := topic("news.*")
	consumer := reader.consume(everything)
	first, second := labelled(everything, "a"), labelled(everything, "b")
	check(t, c.try(Send{Sequence: 1, Floor: 1, Message: first}))
	// The new topic's partition sees this producer's numbers begin at 2.
	n.partitionOf(topic("news.later"))
	check(t, c.try(Send{Sequence: 2, Floor: 1, Message: second}))
	// A direct send has numbers of its own.
	check(t, c.try(Send{Sequence: 1, Floor: 1, Message: labelled(topics[0], "c")}))
	check(t, c.try(Send{Sequence: 4, Floor: 1, Message: labelled(everything, "d")}))

	c = n.resume(c, AutoAck)
	check(t, c.try(Send{Sequence: 1, Floor: 1, Message: first}))
	check(t, c.try(Send{Sequence: 2, Floor: 1, Message: second}))
	refused(t, c.try(Send{Sequence: 3, Floor: 1, Message: labelled(everything, "skipped")}), errRefusedBefore)
	reader.expectAnyOrder(consumer, "a a a b b b b c d d d d")
}

func TestWildcardSendIsRefusedBeforeItsCopiesAreMade(t *testing.T) {
	n := startNode(t)
	c := n.connect(AutoAck)
	n.spread(topic, "news.a")
	n.spread(topic, "news.b")
	m := labelled(topic("news.*"), "large")
	m.Body = make([]byte, maxCopyBytes/6)
	refused(t, c.try(Send{Message: m}), ErrFull)
}

func TestClientIDsAndTemporaryDestinationsAcrossNodes(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	ctx := t.Context()
	owner, other := nodes[0].connect(ClientAck), nodes[1].connect(ClientAck)
	check(t, owner.SetClientID(ctx, "me", false))
	refused(t, other.SetClientID(ctx, "me", false), ErrInUse)
	refused(t, other.SetClientID(ctx, "me", true), ErrInUse)

	replies := queue(message.TemporaryPrefix + "queue/me/1/1")
	_, err := other.own.NewSender(ctx, replies)
	refused(t, err, ErrNoDestination)
	check(t, owner.CreateDestination(ctx, replies))
	_, err = other.own.NewReceiver(ctx, ReceiverOptions{Destination: replies}, other.deliver)
	refused(t, err, ErrNotOwner)
	refused(t, other.DestroyDestination(ctx, replies), ErrNotOwner)
	other.send(nil, replies, "a")
	owner.expect(owner.consume(replies), "a")

	// The owner moves to a third node while its old connection lingers.
	moved := nodes[2].resume(owner, ClientAck)
	check(t, moved.SetClientID(ctx, "me", false))
	other.send(nil, replies, "b")
	moved.expect(moved.consume(replies), "a*2 b")
	refused(t, owner.DestroyDestination(ctx, replies), ErrUnknown)
	refused(t, other.SetClientID(ctx, "me", false), ErrInUse)

	check(t, moved.Close(ctx))
	refused(t, other.try(Send{Message: labelled(replies, "late")}), ErrNoDestination)
	check(t, other.SetClientID(ctx, "me", true))
	check(t, nodes[0].connect(AutoAck).SetClientID(ctx, "me", true))
}

func TestATopicThatIsMadeAgainElsewhereTakesNamedSubscriptions(t *testing.T) {
	n := startNode(t)
	c, ctx := n.connect(ClientAck), t.Context()
	news := n.spread(topic, "news")[2]
	before := n.cluster.Catalog().Lookup(news).Partition
	check(t, n.cluster.Editor.DeleteDestination(ctx, news, false))
	c.send(nil, queue("takes_its_place"), "0")
	consumer := c.add(ReceiverOptions{Destination: news, Durable: true, Shared: true, Subscription: "s"}, Unlimited)
	if n.cluster.Catalog().Lookup(news).Partition == before {
		t.Fatal("the topic is in its old partition")
	}
	c.send(nil, news, "1")
	c.acknowledge(nil, c.expectAnyOrder(consumer, "1"))
}
