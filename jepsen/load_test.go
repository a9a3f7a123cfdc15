package jepsen

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// load is a steady workload on each partition of a default pool, which runs
// while a test changes the cluster.
type load struct {
	t         *testing.T
	cluster   *harness.Cluster
	workloads []*workload
	stop      func()
}

func startLoad(t *testing.T, c *harness.Cluster, addresses string) *load {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	var producers sync.WaitGroup
	l := &load{t: t, cluster: c, stop: func() {
		cancel()
		producers.Wait()
	}}
	for i := range 3 {
		w := newWorkload(t, c, addresses, "load"+strconv.Itoa(i))
		w.consume(addresses)
		l.workloads = append(l.workloads, w)
	}
	t.Cleanup(l.stop)
	for _, w := range l.workloads {
		producers.Go(func() { w.sendInBursts(ctx, 10, 25*time.Millisecond) })
	}
	l.flows()
	return l
}

func (w *workload) sendInBursts(ctx context.Context, burst int, interval time.Duration) {
	for range time.Tick(interval) {
		for range burst {
			if err := w.queueNext(ctx); err != nil {
				if ctx.Err() == nil {
					w.t.Errorf("send %d to %s: %v", len(w.sends), w.queue, err)
				}
				return
			}
		}
	}
}

// flows waits until messages have passed through every queue since the call.
func (l *load) flows() {
	l.t.Helper()
	first := map[string]uint64{}
	awaitStatus(l.t, l.cluster, "messages to flow", func(s api.Status) bool {
		flowing := 0
		for _, q := range s.Queues {
			if _, seen := first[q.Name]; q.Totals != nil && !seen {
				first[q.Name] = q.Totals.Enqueued
			} else if q.Totals != nil && q.Totals.Acknowledged > first[q.Name] {
				flowing++
			}
		}
		return flowing >= len(l.workloads)
	})
}

// breaks counts the sockets that the clients have lost.
func (l *load) breaks() (count int64) {
	for _, w := range l.workloads {
		count += w.producerBreaks.Load() + w.consumerBreaks.Load()
	}
	return count
}

// finish checks that the cluster still works, and that nothing was lost, repeated or reordered.
func (l *load) finish() {
	l.t.Helper()
	l.flows()
	l.stop()
	for _, w := range l.workloads {
		w.finish()
	}
}

// awaitStatus returns the first status that meets a condition, and shows the last if none does.
func awaitStatus(t *testing.T, c *harness.Cluster, what string, holds func(api.Status) bool) (status api.Status) {
	t.Helper()
	defer func() {
		if t.Failed() {
			shown, _ := json.Marshal(status)
			t.Logf("the last status was %s", shown)
		}
	}()
	wait.For(t, what, func() bool {
		status = anyStatus(c)
		return holds(status)
	})
	return status
}

// awaitReplicas waits until the controller is idle, with three replicas of each
// partition and the given number of metadata voters, all on nodes that are up.
func awaitReplicas(t *testing.T, c *harness.Cluster, voters int) api.Status {
	t.Helper()
	whole := func(p api.Partition, count int) bool {
		return p.Leader != "" && len(p.Replicas) == count && len(p.Joining)+len(p.Leaving)+len(p.Missing) == 0 &&
			!slices.ContainsFunc(p.Replicas, func(name string) bool { return !c.Node(name).Up() })
	}
	return awaitStatus(t, c, "every replica to be in its place", func(s api.Status) bool {
		return s.Controller.Settled && whole(s.Metadata, voters) &&
			!slices.ContainsFunc(s.Partitions, func(p api.Partition) bool { return !whole(p, 3) })
	})
}

func nodeIn(s api.Status, node *harness.Node) api.Node {
	if i := slices.IndexFunc(s.Nodes, func(n api.Node) bool { return n.Name == node.Name }); i >= 0 {
		return s.Nodes[i]
	}
	return api.Node{}
}

func startAll(nodes ...*harness.Node) {
	for _, node := range nodes {
		node.Start()
	}
	for _, node := range nodes {
		node.WaitReady()
	}
}
