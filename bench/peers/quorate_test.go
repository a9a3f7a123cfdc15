//go:build linux

package peers

import (
	"context"
	"slices"
	"testing"

	"github.com/quoratemq/quorate/cmd/quorate/loadgen"
	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

// quorateConfig allows the prefetch that NATS gets. All else is the default.
const quorateConfig = "[[queue]]\nname = \">\"\nconsumer_flow_limit = 4096"

type quorate struct {
	t       testing.TB
	cluster *harness.Cluster
}

func startQuorate(t testing.TB) system {
	return &quorate{t, harness.Start(t, harness.Options{Nodes: nodes, Config: quorateConfig})}
}

func (q *quorate) pids() (pids []int) {
	for _, node := range q.cluster.Nodes {
		pids = append(pids, node.Pid())
	}
	return pids
}

func (q *quorate) newQueue(name string, at clientNode) queue {
	// A queue is made on first use.
	for _, use := range [][]string{{"send", name, "x"}, {"receive", name, "--count", "1"}} {
		if r := harness.Run(q.t, "", append(use, "--address", q.cluster.AddressList())...); r.Code != 0 {
			q.t.Fatal(r.Stderr)
		}
	}
	made := &quorateQueue{quorate: q, name: name}
	leader := -1
	wait.For(q.t, "the queue's leader", func() bool {
		status, listed := made.status()
		for _, partition := range status.Partitions {
			if partition.ID == listed.Partition {
				leader = slices.IndexFunc(q.cluster.Nodes, func(n *harness.Node) bool { return n.Name == partition.Leader })
			}
		}
		return leader >= 0
	})
	address := q.cluster.Nodes[at.node(leader)].Address
	made.Quorate = &loadgen.Quorate{
		Destination: client.Queue(name),
		Dial: func(ctx context.Context, options ...client.Option) (*client.Conn, error) {
			return client.Dial(ctx, address, options...)
		},
	}
	return made
}

type quorateQueue struct {
	*loadgen.Quorate
	*quorate
	name string
}

func (q *quorateQueue) status() (api.Status, api.Queue) {
	status := q.cluster.Nodes[0].Status()
	for _, queue := range status.Queues {
		if queue.Name == q.name {
			return status, queue
		}
	}
	return status, api.Queue{}
}

func (q *quorateQueue) depth() int {
	_, listed := q.status()
	if listed.Counts == nil {
		return -1
	}
	return int(listed.Counts.Ready + listed.Counts.InProcess)
}

// remove leaves the empty queue, which costs nothing.
func (q *quorateQueue) remove() {}
