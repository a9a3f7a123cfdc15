package bench

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/client"
)

// BenchmarkTransactions moves 1 KiB messages from one queue to another, each
// batch of acknowledgements and sends in one transaction.
func BenchmarkTransactions(b *testing.B) {
	// A new cluster deals its first queues to different partitions.
	for partitions := 1; partitions <= 2; partitions++ {
		for _, c := range []struct{ batch, sessions, commitsEach int }{{1, 1, 1000}, {1, 32, 250}, {100, 1, 200}} {
			b.Run(fmt.Sprintf("partitions=%d/messages=%d/sessions=%d", partitions, c.batch, c.sessions), func(b *testing.B) {
				cluster := harness.Start(b, harness.Options{Config: fmt.Sprint("partitions = ", partitions)})
				commits := c.sessions * c.commitsEach
				reportMedians(b, func(int) measurements {
					fill(b, openSession(b, cluster.Nodes[0].Address), "from", commits*c.batch, 1<<10)
					busy, start, failures := clusterCPU(b, cluster), time.Now(), make([]error, c.sessions)
					var movers sync.WaitGroup
					for i := range c.sessions {
						movers.Go(func() { failures[i] = move(b.Context(), cluster.Nodes[0].Address, c.batch, c.commitsEach) })
					}
					movers.Wait()
					rate := float64(commits) / time.Since(start).Seconds()
					cpu := (clusterCPU(b, cluster) - busy) * 1e6 / float64(commits)
					harness.Check(b, errors.Join(failures...))
					drain(b, cluster, "to", commits*c.batch)
					return measurements{"commits/s": rate, "msgs/s": rate * float64(c.batch), "cpu-µs/commit": cpu}
				})
				if queues := cluster.Nodes[0].Status().Queues; (queues[0].Partition != queues[1].Partition) != (partitions == 2) {
					b.Fatalf("the queues are in the wrong partitions: %+v", queues)
				}
			})
		}
	}
}

func move(ctx context.Context, address string, batch, commits int) (err error) {
	ctx, cancel := context.WithTimeout(ctx, wait.Timeout)
	defer cancel()
	conn, err := client.Dial(ctx, address, client.WithConsumerFlowLimit(8*batch))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, conn.Close()) }()
	session, err := conn.NewSession(ctx, client.Transacted)
	if err != nil {
		return err
	}
	consumer, err := session.NewConsumer(ctx, client.Queue("from"))
	if err != nil {
		return err
	}
	producer, err := session.NewProducer(ctx, client.Queue("to"))
	for i := 1; err == nil && i <= batch*commits; i++ {
		var m *client.Message
		if m, err = consumer.Receive(ctx); err == nil {
			_, err = producer.SendAsync(ctx, m)
		}
		if err == nil && i%batch == 0 {
			err = session.Commit(ctx)
		}
	}
	return err
}
