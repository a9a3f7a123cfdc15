package suite

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/quoratemq/quorate/jepsen/checker"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/jepsen/history"
	"github.com/quoratemq/quorate/jepsen/workload"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// A stage is a condition that a healed cluster must reach. It returns the reasons why it has not yet.
type stage func(context.Context) []checker.Anomaly

// await reports whether a stage is reached in time, and if not, records why.
func (r *run) await(timeout time.Duration, check stage) bool {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	var obstacles []checker.Anomaly
	reached := wait.Until(ctx, 200*time.Millisecond, func() bool {
		attempt, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		obstacles = check(attempt)
		return len(obstacles) == 0
	})
	r.record("cluster", obstacles...)
	return reached
}

func stuck(format string, args ...any) []checker.Anomaly {
	return []checker.Anomaly{{Kind: checker.Stuck, Text: fmt.Sprintf(format, args...)}}
}

// working requires of every workload a send that began after the faults and was confirmed.
func (r *run) working(ctx context.Context) []checker.Anomaly {
	ops := r.history.Ops()
	for _, w := range workload.All() {
		if !slices.ContainsFunc(ops, func(op history.Op) bool {
			return op.Workload == w.Name && op.Kind == history.Send && op.Outcome == history.OK && op.Start > r.Healed
		}) {
			_, obstacles := r.status(ctx)
			return append(obstacles, stuck("%s has had no send confirmed since the faults ended", w.Name)...)
		}
	}
	return nil
}

// drained requires an outcome for every send, and every message consumed.
func (r *run) drained(ctx context.Context) []checker.Anomaly {
	if r.clients.Drain(); r.clients.Producing() {
		return stuck("a producer still waits for an outcome")
	}
	status, obstacles := r.status(ctx)
	obstacles = append(obstacles, leftovers(status)...)
	if r.emptied = len(obstacles) == 0; !r.emptied {
		return obstacles
	}
	// Messages between two partitions are in no queue.
	for _, w := range workload.All() {
		if slices.ContainsFunc(r.check(w), func(a checker.Anomaly) bool { return a.Kind == checker.Lost }) {
			return stuck("the queues are empty, and %s still lacks messages", w.Name)
		}
	}
	return nil
}

func leftovers(status api.Status) (obstacles []checker.Anomaly) {
	check := func(name string, c *api.Counts) {
		if c == nil || c.Ready+c.InProcess+c.Scheduled > 0 {
			obstacles = append(obstacles, stuck("%s is not empty: %+v", name, c)...)
		}
	}
	for _, q := range status.Queues {
		check("queue "+q.Name, q.Counts)
	}
	for _, s := range status.Subscriptions {
		check("subscription "+s.Name, s.Counts)
	}
	return obstacles
}

// status also undrains any node that is still drained.
func (r *run) status(ctx context.Context) (api.Status, []checker.Anomaly) {
	status, err := r.nemesis.Status(ctx)
	if err != nil {
		return status, stuck("no status: %v", err)
	}
	for _, node := range status.Nodes {
		if node.State == api.NodeDraining || node.State == api.NodeDrained {
			r.nemesis.Undrain(ctx, node.Name)
		}
	}
	if !status.Ready {
		return status, stuck("%s is not ready: %s", status.Node, status.Reason)
	}
	return status, nil
}

// agreed requires a whole cluster whose replicas have the same state.
func (r *run) agreed(ctx context.Context) []checker.Anomaly {
	status, obstacles := r.status(ctx)
	if len(obstacles) > 0 {
		return obstacles
	}
	if slices.ContainsFunc(status.Nodes, func(n api.Node) bool { return n.State != api.NodeActive }) || !status.Controller.Settled {
		return stuck("the controller is still busy: %+v, with the nodes %+v", status.Controller, status.Nodes)
	}
	want := map[string]int{}
	r.Replicas = 0
	for _, p := range append(status.Partitions, status.Metadata) {
		name, wanted := "metadata", 3
		if p.ID != status.Metadata.ID {
			name, wanted = fmt.Sprint("partition-", p.ID), min(p.WantedReplicas, r.nemesis.Members())
		}
		if p.Leader == "" || len(p.Replicas) < wanted || len(p.Missing)+len(p.Joining)+len(p.Leaving)+len(p.Faults) > 0 {
			return stuck("%s is not whole: %+v", name, p)
		}
		want[name] = len(p.Replicas)
		r.Replicas += len(p.Replicas)
	}
	return checker.Replicas(r.nemesis.Replicas(ctx, status.Nodes), want)
}
