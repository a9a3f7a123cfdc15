// Package suite puts workloads, faults and checkers together into runs against real
// nodes. It is in the style of Jepsen, and not an analysis by them.
//
// A run's seed decides its cluster, its faults and its clients' choices, though not the
// timing inside the nodes. Only one check depends on time: after the last fault, the cluster
// must reach each stage of recovery within the run's Timeout.
package suite

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/checker"
	"github.com/quoratemq/quorate/jepsen/fault"
	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/history"
	"github.com/quoratemq/quorate/jepsen/report"
	"github.com/quoratemq/quorate/jepsen/workload"
)

// Spec describes a run.
type Spec struct {
	Seed uint64
	// Binary must be built with the tag "faults".
	Binary string
	// Faults is how many to inject, of the given kinds.
	Faults  int
	Kinds   []fault.Kind
	Timeout time.Duration
}

// timers are short, so that faults of a few seconds outlast them. Memory is small, so that the hostile workload runs short of it.
const timers = `
election_timeout = "250ms"
session_lease = "2s"
repair_after = "3s"
scrub_interval = "4s"
cache_bytes = "128KiB"
memory_budget = "128MiB"
`

// shape is the cluster of a run.
type shape struct {
	nodes, replicas int
	smallFiles      bool
}

func shapeOf(seed uint64) shape {
	random := rand.New(rand.NewPCG(seed, 1))
	s := shape{nodes: 3, replicas: 3, smallFiles: random.IntN(4) > 0}
	if random.IntN(3) == 0 {
		s.nodes, s.replicas = 5, 3+2*random.IntN(2)
	}
	return s
}

func (s shape) String() string {
	text := fmt.Sprintf("%d nodes with %d replicas of each partition", s.nodes, s.replicas)
	if s.smallFiles {
		text += ", and a snapshot after every few kilobytes"
	}
	return text
}

type run struct {
	report.Run
	history *history.Recorder
	nemesis *fault.Nemesis
	clients *workload.Running
	emptied bool // the queues were empty at the last check
}

// Run carries out a run, and returns its result and its cluster, which has stopped. What
// the checkers find does not fail the test; only a run that cannot be set up does.
func Run(t testing.TB, spec Spec) (report.Run, *harness.Cluster) {
	shape := shapeOf(spec.Seed)
	r := &run{Run: report.Run{Seed: spec.Seed, Began: time.Now(), Cluster: shape.String()}, history: history.NewRecorder()}
	config := fmt.Sprint(timers, "replicas = ", shape.replicas, "\n")
	c := harness.New(t, harness.Options{
		Nodes: shape.nodes, Config: config, Proxied: true, Nice: true, Binary: spec.Binary,
		Crashed: func(what string) { r.record("cluster", checker.Anomaly{Kind: checker.Crashed, Text: what}) },
	})
	r.nemesis = fault.New(t, c, r.history, shape.smallFiles)
	c.WaitReady()

	r.clients = workload.Start(t, workload.Config{
		Addresses: strings.Split(c.AddressList(), ","), Dial: r.nemesis.Clients.Dial, History: r.history, Seed: spec.Seed,
	})
	r.nemesis.Run(fault.Plan(spec.Seed, spec.Faults, spec.Kinds), r.clients.Burst)
	r.Healed = r.history.Now()
	working, drained := r.await(spec.Timeout, r.working), r.await(spec.Timeout, r.drained)
	if r.clients.Close(); working && drained {
		r.await(spec.Timeout, r.agreed)
	}
	r.Faults = r.nemesis.Events()
	c.Close()

	r.Ops, r.End = r.history.Ops(), r.history.Now()
	for _, w := range workload.All() {
		r.record(w.Name, slices.DeleteFunc(r.check(w), func(a checker.Anomaly) bool { return a.Kind.NeedsDrain() && !r.emptied })...)
	}
	return r.Run, c
}

func (r *run) check(w workload.Workload) []checker.Anomaly {
	return checker.All(w.Check, checker.NotEarly(r.nemesis.Skew()))(history.Of(r.history.Ops(), w.Name))
}

func (r *run) record(where string, anomalies ...checker.Anomaly) {
	for _, a := range anomalies {
		r.Anomalies = append(r.Anomalies, report.Anomaly{Where: where, Anomaly: a})
	}
}
