package bench

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/wire/client"
)

// producers connects clients to the first node, each with a producer for a queue.
func (t *trial) producers(count int, queue string) (all []*client.Producer) {
	for range count {
		// Or each would wait out its close timeout for the unconfirmed sends, once the cluster is gone.
		session, err := t.dial(t.cluster.Nodes[0], client.WithReconnect(false)).NewSession(t.Context(), client.AutoAck)
		harness.Check(t, err)
		producer, err := session.NewProducer(t.Context(), client.Queue(queue))
		harness.Check(t, err)
		all = append(all, producer)
	}
	return all
}

// sendFor has producers send messages of 64 KiB for some time, without waiting for answers.
func (t *trial) sendFor(duration time.Duration, producers []*client.Producer) (messages int) {
	ctx, stop := context.WithTimeout(t.Context(), duration)
	defer stop()
	var senders errgroup.Group
	var sent atomic.Int64
	body := make([]byte, 64<<10)
	for _, producer := range producers {
		senders.Go(func() (err error) {
			for ; err == nil; sent.Add(1) {
				_, err = producer.SendAsync(ctx, client.NewBytesMessage(body))
			}
			if ctx.Err() != nil {
				return nil
			}
			return err
		})
	}
	harness.Check(t, senders.Wait())
	return int(sent.Load())
}

// BenchmarkNeighboursFullQueue has 100 asynchronous producers at a full queue that blocks.
func BenchmarkNeighboursFullQueue(b *testing.B) {
	beside(b, harness.Options{}, func(t *trial) {
		if r := t.cluster.Nodes[0].Run(t, "", "queue", "create", "full", "max_depth=10", "when_full=block"); r.Code != 0 {
			t.Fatal(r.Stderr)
		}
		producers := t.producers(t.size(100), "full")
		t.measure(func() int { return t.sendFor(10*time.Second, producers) })
	})
}

// BenchmarkNeighboursStalledMajority has 100 asynchronous producers at a node whose two peers are stopped for a while.
// The bystander waits for the peers too, and there may be elections.
func BenchmarkNeighboursStalledMajority(b *testing.B) {
	beside(b, harness.Options{}, func(t *trial) {
		producers, peers := t.producers(t.size(100), "stalled"), t.cluster.Nodes[1:]
		t.measure(func() int {
			for _, peer := range peers {
				peer.Pause()
			}
			// After 5 s the node would send its clients away.
			resume := time.AfterFunc(3*time.Second, func() {
				for _, peer := range peers {
					peer.Resume()
				}
			})
			defer resume.Stop()
			return t.sendFor(4*time.Second, producers)
		})
	})
}

// BenchmarkNeighboursLargeSends has 20 clients each send one message of 60 MiB.
func BenchmarkNeighboursLargeSends(b *testing.B) {
	beside(b, harness.Options{}, func(t *trial) {
		producers, body := t.producers(t.size(20), "large"), make([]byte, 60<<20)
		t.measure(func() int {
			var senders errgroup.Group
			for _, producer := range producers {
				senders.Go(func() error { _, err := producer.Send(t.Context(), client.NewBytesMessage(body)); return err })
			}
			harness.Check(t, senders.Wait())
			return len(producers)
		})
	})
}
