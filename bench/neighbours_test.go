package bench

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

// This file has what the benchmarks named Neighbours share. Each puts a careless client's load on three nodes with
// default settings, and measures what that costs the nodes and a bystander.

// trial is one run of a load.
type trial struct {
	*testing.B
	cluster *harness.Cluster
	divisor int
	results measurements

	mu    sync.Mutex
	conns []*client.Conn
}

// beside runs a load at its full size and at a tenth, on a new cluster each time. The load prepares what it needs,
// and then calls measure once.
func beside(b *testing.B, options harness.Options, load func(*trial)) {
	for _, size := range []struct {
		name    string
		divisor int
	}{{"tenth", 10}, {"full", 1}} {
		b.Run(size.name, func(b *testing.B) {
			reportMedians(b, func(int) measurements {
				t := &trial{B: b, cluster: harness.Start(b, options), divisor: size.divisor, results: measurements{}}
				defer t.close()
				load(t)
				return t.results
			})
		})
	}
}

// size returns a number of the load's full size, as it is for this trial.
func (t *trial) size(full int) int { return max(full/t.divisor, 1) }

// dial connects a client to a node. It is closed when the trial ends.
func (t *trial) dial(node *harness.Node, options ...client.Option) *client.Conn {
	conn, err := client.Dial(t.Context(), node.Address, options...)
	harness.Check(t, err)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.conns = append(t.conns, conn)
	return conn
}

// close ends the clients together, since each may wait for the cluster that has gone.
func (t *trial) close() {
	t.cluster.Close()
	var closing sync.WaitGroup
	for _, conn := range t.conns {
		closing.Go(func() { _ = conn.Close() })
	}
	closing.Wait()
}

// measure runs work beside a bystander, which uses every node and every partition. work returns the number of messages
// that it sent or received. The CPU is that of an average node, and includes what the bystander costs.
func (t *trial) measure(work func() (messages int)) { t.measureBeside(t.startBystander(nil), work) }

// measureBeside is measure with a bystander that has been started already.
func (t *trial) measureBeside(by *bystander, work func() (messages int)) {
	terms := t.terms()
	for _, node := range t.cluster.Nodes {
		// This resets the peak, so that it leaves out the preparation.
		harness.Check(t, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", node.Pid()), []byte("5"), 0))
	}
	by.forgetWaits()
	began, before := time.Now(), clusterCPU(t.B, t.cluster)
	messages := work()
	took, cpu := time.Since(began), clusterCPU(t.B, t.cluster)-before
	t.results["bystander-worst-ms"] = float64(by.stop().Microseconds()) / 1000
	t.results["peak-MiB"] = memory(t.B, t.cluster, "VmHWM") / mebibyte
	t.results["CPU-µs/message"] = 1e6 * cpu / float64(max(messages, 1)) / float64(len(t.cluster.Nodes))
	t.results["elections"] = float64(t.terms() - terms)
	t.results["s"] = took.Seconds()
}

// terms returns the sum of all partitions' Raft terms, which every election raises.
func (t *trial) terms() (sum uint64) {
	for _, p := range t.cluster.Nodes[0].Status().Partitions {
		sum += p.Term
	}
	return sum
}

// bystander is a client of each node. Fifty times a second, each sends one byte through a queue in each partition.
type bystander struct {
	t       *trial
	cancel  context.CancelFunc
	workers errgroup.Group

	mu    sync.Mutex
	worst time.Duration // from a send until it is both confirmed and received
}

// startBystander starts a bystander on the given nodes, or on all.
func (t *trial) startBystander(nodes []*harness.Node) *bystander {
	if nodes == nil {
		nodes = t.cluster.Nodes
	}
	stopping, cancel := context.WithCancel(t.Context())
	by := &bystander{t: t, cancel: cancel}
	for _, node := range nodes {
		// A lost connection must fail the benchmark.
		conn := t.dial(node, client.WithReconnect(false))
		for _, queue := range t.queueInEachPartition("bystander." + node.Name) {
			session, err := conn.NewSession(t.Context(), client.ClientAck)
			harness.Check(t, err)
			producer, err := session.NewProducer(t.Context(), queue)
			harness.Check(t, err)
			consumer, err := session.NewConsumer(t.Context(), queue)
			harness.Check(t, err)
			by.workers.Go(func() (err error) {
				for err == nil && clock.Sleep(stopping, 20*time.Millisecond) {
					err = by.exchange(producer, consumer)
				}
				return err
			})
		}
	}
	return by
}

func (t *trial) queueInEachPartition(prefix string) (queues []client.Destination) {
	node, seen := t.cluster.Nodes[0], map[uint32]bool{}
	for i := 0; len(seen) < initialPartitions; i++ {
		name := prefix + ".n" + strconv.Itoa(i)
		_, err := api.CreateDestination.Call(t.Context(), api.Client{Address: node.Address},
			api.NewDestination{DestinationRef: api.DestinationRef{Destination: "queue:" + name}})
		harness.Check(t, err)
		var partition uint32
		wait.For(t, name+" to be listed", func() bool {
			partition = harness.PartitionOf(node.Status(), name).ID
			return partition != 0
		})
		if !seen[partition] {
			seen[partition], queues = true, append(queues, client.Queue(name))
		}
	}
	return queues
}

const initialPartitions = 3

func (by *bystander) exchange(producer *client.Producer, consumer *client.Consumer) error {
	ctx, cancel := context.WithTimeout(by.t.Context(), 2*time.Minute)
	defer cancel()
	began := time.Now()
	if _, err := producer.Send(ctx, client.NewBytesMessage([]byte{1})); err != nil {
		return err
	}
	m, err := consumer.Receive(ctx)
	if err != nil {
		return err
	}
	m.AckAsync()
	by.mu.Lock()
	defer by.mu.Unlock()
	by.worst = max(by.worst, time.Since(began))
	return nil
}

func (by *bystander) forgetWaits() {
	by.mu.Lock()
	defer by.mu.Unlock()
	by.worst = 0
}

// stop returns the worst wait.
func (by *bystander) stop() time.Duration {
	by.cancel()
	if err := by.workers.Wait(); err != nil {
		by.t.Fatalf("the bystander saw an error: %v", err)
	}
	return by.worst
}

// BenchmarkNeighboursNone is the control: the bystander alone.
func BenchmarkNeighboursNone(b *testing.B) {
	beside(b, harness.Options{}, func(t *trial) {
		t.measure(func() int {
			time.Sleep(time.Duration(t.size(10)) * time.Second)
			return 0
		})
		delete(t.results, "CPU-µs/message")
	})
}
