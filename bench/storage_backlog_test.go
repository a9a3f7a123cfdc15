package bench

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/storage"
	"github.com/quoratemq/quorate/wire/client"
)

const backlogQueue, backlogBodySize = "backlog", 256

// BenchmarkStorageBacklog reports a node's peak memory for each message of a
// backlog, how long it takes from killing all nodes under load until a message is
// sent and one received, and the send rate on top of it against that into an empty queue.
func BenchmarkStorageBacklog(b *testing.B) {
	for _, full := range []int{1_000_000, 10_000_000} {
		b.Run(strconv.Itoa(scaled(full)), func(b *testing.B) {
			once(b, func() {
				c, count := harness.Start(b, harness.Options{}), scaled(full)
				session := openSession(b, c.AddressList())
				idle := memory(b, c, "VmRSS")
				fill(b, session, backlogQueue, count, backlogBodySize)
				report(b, "B/message", (memory(b, c, "VmHWM")-idle-storage.DefaultCacheBytes)/float64(count), 100)
				timeRestart(b, c)
				compareRates(b, c, count)
			})
		})
	}
}

// groupFiles returns a node's files that end in suffix, of all its groups.
func groupFiles(b *testing.B, node *harness.Node, suffix string) []string {
	paths, err := filepath.Glob(filepath.Join(node.DataDir, "*", "*"+suffix))
	harness.Check(b, err)
	return paths
}

func totalSize(paths []string) (bytes float64) {
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			bytes += float64(info.Size())
		}
	}
	return bytes
}

// finishedSnapshots returns the first snapshot of each group. A second is one that the kill has cut short.
func finishedSnapshots(b *testing.B, node *harness.Node) []string {
	return slices.CompactFunc(groupFiles(b, node, ".snap"), func(x, y string) bool { return filepath.Dir(x) == filepath.Dir(y) })
}

func timeRestart(b *testing.B, c *harness.Cluster) {
	c.KillAll()
	stored, indexes := largest(c, diskUse), map[*harness.Node]float64{}
	for _, node := range c.Nodes {
		// A snapshot is read twice: to verify it, and to restore it.
		indexes[node] = 2*totalSize(finishedSnapshots(b, node)) + totalSize(groupFiles(b, node, ".outline"))
	}
	start := time.Now()
	c.RestartAll()
	session := openSession(b, c.AddressList())
	fill(b, session, backlogQueue, 1, 1)
	consumer, err := session.NewConsumer(b.Context(), client.Queue(backlogQueue))
	harness.Check(b, err)
	ctx, cancel := context.WithTimeout(b.Context(), wait.Timeout)
	defer cancel()
	_, err = consumer.Receive(ctx)
	harness.Check(b, err)
	report(b, "restart-s", time.Since(start).Seconds(), 10)
	b.ReportMetric(largest(c, func(node *harness.Node) float64 { return cpuSeconds(b, node) }), "restart-cpu-s")
	harness.Check(b, consumer.Close())
	c.WaitReady() // so that the slowest node's reading counts too
	read := func(node *harness.Node) float64 { return number(b, procFields(b, node, "io", "rchar:")[0]) }
	b.ReportMetric(memory(b, c, "VmHWM")/mebibyte, "restart-peak-MiB")
	b.ReportMetric(stored/mebibyte, "stored-MiB")
	b.ReportMetric(largest(c, read)/mebibyte, "restart-read-MiB")
	b.ReportMetric(largest(c, func(node *harness.Node) float64 { return read(node) - indexes[node] })/mebibyte, "read-beyond-indexes-MiB")
}

// sender adds up the turns of one cluster.
type sender struct {
	cluster *harness.Cluster
	session *client.Session

	messages, seconds, busy float64
}

func (s *sender) rate() float64 { return s.messages / s.seconds }

// cpu returns the microseconds that the nodes spend on a message, which other load disturbs less.
func (s *sender) cpu() float64 { return s.busy * 1e6 / s.messages }

// compareRates sends in short turns to the cluster with the backlog and to one whose queue
// is purged after each, since a machine's speed drifts. It runs from the end of one
// snapshot of the backlog to the end of a later one, and charges their whole time to the backlog.
func compareRates(b *testing.B, c *harness.Cluster, count int) {
	turn := min(count/20, 100_000)
	other := harness.Start(b, harness.Options{})
	full, empty := sender{cluster: c, session: openSession(b, c.AddressList())}, sender{cluster: other, session: openSession(b, other.AddressList())}
	send := func(s *sender) { fill(b, s.session, backlogQueue, turn, backlogBodySize) }
	purge := func() {
		if result := harness.Run(b, "", "queue", "purge", backlogQueue, "--yes", "--address", other.AddressList()); result.Code != 0 {
			b.Fatalf("cannot purge: %+v", result)
		}
	}
	send(&empty) // to warm it up
	purge()
	time.Sleep(3 * time.Second) // a partition that has gone quiet starts its snapshot by then
	awaitSnapshots(b, c)

	busyAtStart := clusterCPU(b, c)
	for before, done := snapshotNames(b, c), false; !done; {
		start := time.Now()
		send(&full)
		awaitSnapshots(b, c)
		full.messages, full.seconds = full.messages+float64(turn), full.seconds+time.Since(start).Seconds()
		now := snapshotNames(b, c)
		if renewedAll(before, now) {
			before, done = now, full.messages >= float64(count/4)
		}

		busy := clusterCPU(b, other)
		start = time.Now()
		send(&empty)
		seconds := time.Since(start).Seconds()
		busy = clusterCPU(b, other) - busy
		if purge(); slices.EqualFunc(now, snapshotNames(b, c), slices.Equal) {
			empty.messages, empty.seconds, empty.busy = empty.messages+float64(turn), empty.seconds+seconds, empty.busy+busy
		} else { // the backlog took the turn for a snapshot
			full.seconds += time.Since(start).Seconds()
		}
	}
	full.busy = clusterCPU(b, c) - busyAtStart
	report(b, "%-of-empty-rate", 100*full.rate()/empty.rate(), 80)
	b.ReportMetric(full.messages, "compared-msgs")
	b.ReportMetric(full.cpu(), "cpu-µs/msg")
	b.ReportMetric(empty.cpu(), "empty-cpu-µs/msg")
	b.ReportMetric(empty.rate(), "empty-msgs/s")
}

func snapshotNames(b *testing.B, c *harness.Cluster) (byNode [][]string) {
	for _, node := range c.Nodes {
		byNode = append(byNode, groupFiles(b, node, ".snap"))
	}
	return byNode
}

func renewedAll(before, now [][]string) bool {
	for i := range now {
		if slices.Equal(before[i], now[i]) {
			return false
		}
	}
	return true
}

// awaitSnapshots returns when no group has two: one that is being written, and the last.
func awaitSnapshots(b *testing.B, c *harness.Cluster) {
	wait.For(b, "the snapshots to end", func() bool {
		return !slices.ContainsFunc(c.Nodes, func(node *harness.Node) bool {
			return len(finishedSnapshots(b, node)) < len(groupFiles(b, node, ".snap"))
		})
	})
}
