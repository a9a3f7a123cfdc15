package bench

import (
	"encoding/json"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// topology is a running cluster, with its nodes' roles in the probe's partition.
type topology struct {
	*harness.Cluster
	leader   *harness.Node
	follower *harness.Node
	outsider *harness.Node // holds no replica; nil in a cluster of three
}

func (s topology) viaLeader() string   { return s.leader.Address }
func (s topology) viaFollower() string { return s.follower.Address }
func (s topology) viaOutsider() string { return s.outsider.Address }

func (s topology) kill()   { s.leader.Kill() }
func (s topology) freeze() { s.leader.Pause() }
func (s topology) cut()    { s.Cut(s.leader) }

// roll restarts each node as an operator would: the next goes once the last is ready.
func (s topology) roll() {
	for _, node := range s.Nodes {
		node.Stop()
		node.Start()
		node.WaitReady()
	}
}

// BenchmarkFailover reports the longest gap between confirmed sends around one
// event: its median over the runs, and its worst. Each run has a fresh cluster.
// A run fails if the client sees an error, or loses, repeats or reorders a message.
func BenchmarkFailover(b *testing.B) {
	const ms = time.Millisecond
	for _, event := range []struct {
		name    string
		options harness.Options
		address func(topology) string
		inject  func(topology)
		moves   bool // the client must change nodes; otherwise it must not
		target  time.Duration
	}{
		{"leader-killed", harness.Options{}, topology.viaFollower, topology.kill, false, 150 * ms},
		{"leader-killed-of-five", harness.Options{Nodes: 5}, topology.viaOutsider, topology.kill, false, 150 * ms},
		{"own-node-killed", harness.Options{}, topology.viaLeader, topology.kill, true, 250 * ms},
		{"leader-frozen", harness.Options{}, topology.viaFollower, topology.freeze, false, 1500 * ms},
		{"leader-frozen-of-five", harness.Options{Nodes: 5}, topology.viaOutsider, topology.freeze, false, 1500 * ms},
		{"leader-cut-off", harness.Options{Proxied: true}, topology.viaFollower, topology.cut, false, 1500 * ms},
		{"rolling-restart", harness.Options{}, topology.viaLeader, topology.roll, true, 100 * ms},
	} {
		b.Run(event.name, func(b *testing.B) {
			var gaps []float64
			for b.Loop() {
				s := startTopology(b, event.options)
				p := startProbe(b, event.address(s))
				p.awaitMore()
				if leader := harness.PartitionOf(s.follower.Status(), probeQueue).Leader; leader != s.leader.Name {
					b.Fatalf("the lead went from %s to %q with no cause", s.leader.Name, leader)
				}
				p.forgetGaps()
				event.inject(s)
				p.awaitMore()
				gaps = append(gaps, float64(p.finish())/float64(ms))
				if breaks := p.breaks.Load(); breaks > 0 != event.moves {
					b.Errorf("the client lost %d sockets", breaks)
				}
				s.KillAll()
			}
			b.Logf("gaps in ms: %.0f", gaps)
			b.ReportMetric(0, "ns/op") // hides it
			b.ReportMetric(median(gaps), "median-gap-ms")
			b.ReportMetric(float64(event.target/ms), "target-ms")
			b.ReportMetric(slices.Max(gaps), "worst-gap-ms")
		})
	}
}

// startSteady starts a cluster and waits until no leader has a reason to move.
func startSteady(b *testing.B, options harness.Options) *harness.Cluster {
	b.Helper()
	c := harness.Start(b, options)
	wait.For(b, "the leaders to settle", func() bool {
		s := c.Nodes[0].Status()
		return s.Controller.Settled && !slices.ContainsFunc(s.Partitions, func(p api.Partition) bool {
			return p.Leader == "" || p.Leader != p.PreferredLeader
		})
	})
	return c
}

func startTopology(b *testing.B, options harness.Options) topology {
	b.Helper()
	s := topology{Cluster: startSteady(b, options)}
	startProbe(b, s.AddressList()).finish() // creates the queue
	partition := harness.PartitionOf(s.Nodes[0].Status(), probeQueue)
	for _, node := range s.Nodes {
		switch {
		case node.Name == partition.Leader:
			s.leader = node
		case slices.Contains(partition.Replicas, node.Name):
			s.follower = node
		default:
			s.outsider = node
		}
	}
	if s.leader == nil {
		b.Fatalf("the probe's partition has no leader: %+v", partition)
	}
	return s
}

// BenchmarkElectionsUnderFullLoad saturates every partition, and fails if any
// group holds an election. It is no test because a machine that is busy with
// other work can starve a leader for a whole election timeout.
func BenchmarkElectionsUnderFullLoad(b *testing.B) {
	for _, load := range []struct {
		size   string
		window int
	}{{"1KiB", 5000}, {"1MiB", 16}} {
		b.Run(load.size, func(b *testing.B) {
			c := startSteady(b, harness.Options{})
			before, rate := sumOfTerms(c), 0.0
			for b.Loop() {
				var loads []*harness.Process
				for _, node := range c.Nodes { // each new queue goes to the partition that has the fewest
					loads = append(loads, harness.Spawn(b, harness.Command{Args: []string{
						"bench", "--json", "--address", node.Address, "--duration", "3s",
						"--size", load.size, "--window", strconv.Itoa(load.window), "--producers", "2", "--consumers", "2",
					}}))
				}
				for _, load := range loads {
					var report struct {
						Rate float64 `json:"messages_per_second"`
					}
					result := load.Wait()
					if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil || result.Code != 0 {
						b.Fatalf("%+v: %v", result, err)
					}
					rate += report.Rate
				}
			}
			elections := sumOfTerms(c) - before
			if elections > 0 {
				b.Errorf("%d elections were held", elections)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(rate/float64(b.N), "msgs/s")
			b.ReportMetric(float64(elections), "elections")
		})
	}
}

func sumOfTerms(c *harness.Cluster) uint64 {
	status := c.Nodes[0].Status()
	sum := status.Metadata.Term
	for _, partition := range status.Partitions {
		sum += partition.Term
	}
	return sum
}
