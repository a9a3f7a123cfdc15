//go:build interop

package interop

import (
	"slices"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

var ownNodeEvents = []struct {
	name   string
	inject func(*harness.Node)
}{
	{"own-node-restarted", func(n *harness.Node) { n.Stop(); n.Start(); n.WaitReady() }},
	{"own-node-killed", (*harness.Node).Kill},
}

// pauseOfQpid returns the longest gap between blocking sends of Qpid JMS around an event on its own node, which also
// leads the queue. It fails if the client sees an exception, loses a message, or gets one again without a mark.
func pauseOfQpid(t testing.TB, java *jvm, cluster *harness.Cluster, inject func(*harness.Node)) time.Duration {
	t.Helper()
	const queue = "probe"
	cluster.WaitReady()
	cluster.Nodes[0].Run(t, "", "queue", "create", queue)
	wait.For(t, "the queue's leader to settle", func() bool {
		status := cluster.Nodes[0].Status()
		partition := harness.PartitionOf(status, queue)
		return status.Controller.Settled && partition.Leader != "" && partition.Leader == partition.PreferredLeader
	})
	own := cluster.LeaderOf(queue)
	probe := java.begin(t, "QpidFailover.probe", amqpAddresses(slices.Insert(cluster.Others(own), 0, own)...), queue)
	probe.await("flowing")
	inject(own)
	probe.answer("go on")
	line := probe.read()
	pause, err := time.ParseDuration(line + "ns")
	if err != nil {
		t.Fatal(line)
	}
	probe.answer("go on")
	probe.finish()
	return pause
}

// BenchmarkQpidFailover reports the median and the worst of pauseOfQpid. Each run has a fresh cluster. They share a JVM,
// so only the first loads the client's classes for reconnecting.
func BenchmarkQpidFailover(b *testing.B) {
	java := qpid.serve(b, nil)
	for _, event := range ownNodeEvents {
		b.Run(event.name, func(b *testing.B) {
			var gaps []float64
			for b.Loop() {
				cluster := harness.Start(b, harness.Options{})
				gaps = append(gaps, pauseOfQpid(b, java, cluster, event.inject).Seconds()*1000)
				cluster.KillAll()
			}
			b.Logf("gaps in ms: %.0f", gaps)
			b.ReportMetric(0, "ns/op") // hides it
			b.ReportMetric(median(gaps), "median-gap-ms")
			b.ReportMetric(250, "target-ms")
			b.ReportMetric(slices.Max(gaps), "worst-gap-ms")
		})
	}
}

func median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
