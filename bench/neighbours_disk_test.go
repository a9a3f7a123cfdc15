package bench

import (
	"errors"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/wire/client"
)

// diskMessages of diskMessageSize are the full load, which is more than a disk has above its reserve.
const diskMessages, diskMessageSize = 32_768, 64 << 10

// besideSmallDisks gives each node a disk with three quarters of the load's size above the default reserve.
func besideSmallDisks(b *testing.B, load func(t *trial, session *client.Session)) {
	beside(b, harness.Options{}, func(t *trial) {
		t.cluster.Close() // the size of the disks depends on the trial
		spare := t.size(diskMessages) * diskMessageSize * 3 / 4
		t.cluster = harness.Start(t, harness.Options{}.WithDisks(t, partition.DefaultDiskReserve+spare))
		defer t.cluster.Close()
		session, err := t.dial(t.cluster.Nodes[0], client.WithClientID("careless")).NewSession(t.Context(), client.ClientAck)
		harness.Check(t, err)
		load(t, session)
	})
}

// flood sends the whole load, and does not stop for refusals. With again, it repeats each message until that is stored.
func (t *trial) flood(to client.Destination, again bool) (messages int) {
	session, err := t.dial(t.cluster.Nodes[1]).NewSession(t.Context(), client.AutoAck)
	harness.Check(t, err)
	body, stored := make([]byte, diskMessageSize), 0
	send := func() bool {
		_, err := session.Send(t.Context(), to, client.NewBytesMessage(body))
		if messages++; err == nil {
			stored++
		} else if !errors.Is(err, client.ErrFull) {
			t.Fatal(err)
		}
		return err == nil || !again
	}
	for range t.size(diskMessages) {
		if !send() {
			wait.For(t, "the destination to take sends again", send)
		}
	}
	t.results["stored-MiB"], t.results["refused"] = float64(stored*diskMessageSize)/mebibyte, float64(messages-stored)
	return messages
}

// BenchmarkNeighboursAbandonedQueue sends to a queue that nobody consumes.
func BenchmarkNeighboursAbandonedQueue(b *testing.B) {
	besideSmallDisks(b, func(t *trial, _ *client.Session) {
		t.measure(func() int { return t.flood(client.Queue("abandoned"), false) })
	})
}

// BenchmarkNeighboursAbandonedSubscription sends to a topic whose durable subscriber has gone.
func BenchmarkNeighboursAbandonedSubscription(b *testing.B) {
	besideSmallDisks(b, func(t *trial, session *client.Session) {
		consumer, err := session.NewConsumer(t.Context(), client.Topic("abandoned"), client.WithDurableSubscription("gone"))
		harness.Check(t, err)
		harness.Check(t, consumer.Close())
		t.measure(func() int { return t.flood(client.Topic("abandoned"), false) })
	})
}

// BenchmarkNeighboursHungListener sends to a topic whose subscriber is connected and takes nothing.
func BenchmarkNeighboursHungListener(b *testing.B) {
	besideSmallDisks(b, func(t *trial, session *client.Session) {
		hung, err := session.NewConsumer(t.Context(), client.Topic("hung"))
		harness.Check(t, err)
		t.measure(func() int { return t.flood(client.Topic("hung"), true) })
		if _, err := hung.Receive(t.Context()); !errors.Is(err, client.ErrStuck) {
			t.Fatalf("the hung listener got %v", err)
		}
	})
}
