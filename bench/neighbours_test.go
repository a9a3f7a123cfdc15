package bench

import (
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness"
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
