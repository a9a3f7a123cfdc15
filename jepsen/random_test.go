package jepsen

import (
	"context"
	"flag"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/wire/admin/api"
)

var (
	faultTime = flag.Duration("faults", 0, "how long TestRandomFaults injects faults; 0 skips it")
	faultSeed = flag.Uint64("seed", 0, "the schedule that TestRandomFaults follows; 0 picks one")
	nodeCount = flag.Int("nodes", 3, "the size of TestRandomFaults' cluster")
)

func TestRandomFaults(t *testing.T) {
	if *faultTime == 0 {
		t.Skip("make jepsen runs this")
	}
	seed := *faultSeed
	if seed == 0 {
		seed = 1 + rand.Uint64N(1e9)
	}
	t.Logf("to replay this schedule: make jepsen SEED=%d DURATION=%v NODES=%d", seed, *faultTime, *nodeCount)

	c := harness.Start(t, harness.Options{Nodes: *nodeCount, Config: "replicas = " + strconv.Itoa(*nodeCount)})
	// A queue a node, so that every node has a producer and a consumer to lose.
	addressesFrom := func(first int) string {
		list := strings.Split(c.AddressList(), ",")
		return strings.Join(slices.Concat(list[first%len(list):], list[:first%len(list)]), ",")
	}
	var workloads []*workload
	for i := range c.Nodes {
		w := newWorkload(t, c, addressesFrom(i), "numbers"+strconv.Itoa(i))
		w.consume(addressesFrom(i + 1))
		workloads = append(workloads, w)
	}

	ctx, cancel := context.WithCancel(t.Context())
	var producers sync.WaitGroup
	stopSending := func() {
		cancel()
		producers.Wait()
	}
	defer stopSending()
	for _, w := range workloads {
		producers.Go(func() { w.sendSteadily(ctx) })
	}
	for _, step := range Schedule(seed, len(c.Nodes), *faultTime) {
		time.Sleep(step.Wait)
		t.Log(step)
		apply(t, step.Action, c.Nodes[step.Node])
	}
	stopSending()

	c.WaitReady()
	for _, w := range workloads {
		w.send(100) // the healed cluster must still work
		w.finish()
	}
}

// sendSteadily keeps sends in flight without filling the disk in a long run.
func (w *workload) sendSteadily(ctx context.Context) {
	w.sendInBursts(ctx, 10, 2*time.Millisecond)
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

func apply(t *testing.T, action Action, node *harness.Node) {
	t.Helper()
	switch action {
	case Kill:
		node.Kill()
	case Stop:
		// Before a process handles signals, SIGTERM is just another kill.
		harness.Eventually(t, node.Name+" to be running", func() bool {
			code, _ := harness.Get(node.Address, api.HealthPath)
			return code == http.StatusOK
		})
		node.Stop()
	case Pause:
		node.Pause()
	case Start:
		node.Start()
	case Resume:
		node.Resume()
	}
}
