package bench

import (
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

// These loads weigh on leaders and followers, and not on the node of their client.

// sendAll sends count messages of a size to a queue, without waiting for each.
func (t *trial) sendAll(conn *client.Conn, queue string, count, size int) error {
	session, err := conn.NewSession(t.Context(), client.AutoAck)
	if err != nil {
		return err
	}
	producer, err := session.NewProducer(t.Context(), client.Queue(queue))
	var last *client.Confirmation
	for body := make([]byte, size); count > 0 && err == nil; count-- {
		last, err = producer.SendAsync(t.Context(), client.NewBytesMessage(body))
	}
	if err != nil {
		return err
	}
	return last.Wait(t.Context())
}

// BenchmarkNeighboursUnacknowledged has a client leave with a million messages that it has not acknowledged.
func BenchmarkNeighboursUnacknowledged(b *testing.B) {
	beside(b, harness.Options{}, func(t *trial) {
		count, conn := t.size(1_000_000), t.dial(t.cluster.Nodes[0])
		harness.Check(t, t.sendAll(conn, "held", count, 1))
		receive := func(conn *client.Conn, count int) {
			session, err := conn.NewSession(t.Context(), client.ClientAck)
			harness.Check(t, err)
			consumer, err := session.NewConsumer(t.Context(), client.Queue("held"))
			for ; count > 0 && err == nil; count-- {
				_, err = consumer.Receive(t.Context())
			}
			harness.Check(t, err)
		}
		receive(conn, count)
		t.measure(func() int {
			harness.Check(t, conn.Close())
			receive(t.dial(t.cluster.Nodes[1]), 1)
			return count
		})
	})
}

// BenchmarkNeighboursLargeMoves moves 16 messages of 60 MiB at once, each into a queue of its own.
func BenchmarkNeighboursLargeMoves(b *testing.B) {
	beside(b, harness.Options{}, func(t *trial) {
		const queues = 16
		node := t.cluster.Nodes[0]
		conn := t.dial(node)
		for i := range queues {
			harness.Check(t, t.sendAll(conn, fmt.Sprint("source.", i), 1, t.size(60<<20)))
			harness.Check(t, t.sendAll(conn, fmt.Sprint("target.", i), 1, 1))
		}
		t.measure(func() int {
			var moves errgroup.Group
			for i := range queues {
				moves.Go(func() error {
					_, err := api.Move.Call(t.Context(), api.Client{Address: node.Address}, api.Transfer{
						Selection: api.Selection{DestinationRef: api.DestinationRef{Destination: fmt.Sprint("queue:source.", i)}},
						To:        fmt.Sprint("queue:target.", i),
					})
					return err
				})
			}
			harness.Check(t, moves.Wait())
			return queues
		})
	})
}

// BenchmarkNeighboursManyPartitions has 24 clients send 1.5 GiB to 256 partitions.
func BenchmarkNeighboursManyPartitions(b *testing.B) {
	beside(b, harness.Options{Config: "partitions = 256"}, func(t *trial) {
		const queues, size = 384, 256 << 10
		var conns []*client.Conn
		for i := range 24 {
			conns = append(conns, t.dial(t.cluster.Nodes[i%len(t.cluster.Nodes)]))
		}
		send := func(count, size int) int {
			var producers errgroup.Group
			for i := range queues {
				producers.Go(func() error { return t.sendAll(conns[i%len(conns)], fmt.Sprint("wide.", i), count, size) })
			}
			harness.Check(t, producers.Wait())
			return queues * count
		}
		send(1, 1)
		t.measure(func() int { return send(t.size(16), size) })
	})
}

// BenchmarkNeighboursStalledHost stops all nodes together, ten times, for longer than an election timeout.
func BenchmarkNeighboursStalledHost(b *testing.B) {
	beside(b, harness.Options{}, func(t *trial) {
		t.measure(func() int {
			for range t.size(10) {
				for _, signal := range []func(*harness.Node){(*harness.Node).Pause, (*harness.Node).Resume} {
					for _, node := range t.cluster.Nodes {
						signal(node)
					}
					time.Sleep(time.Second)
				}
			}
			return 0
		})
		delete(t.results, "CPU-µs/message")
	})
}
