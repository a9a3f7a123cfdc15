package bench

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness"
)

// BenchmarkSteady keeps one queue at full load for ten minutes (at -scale 1), through snapshots and
// compaction. It prints each tenth of that, and compares the last three with the three after the first.
func BenchmarkSteady(b *testing.B) {
	const parts, survivors = 10, 100
	once(b, func() {
		// One partition, so that the survivors lie among the load.
		c := harness.Start(b, harness.Options{Config: "partitions = 1" + widePrefetch})
		session, series := openSession(b, c.Nodes[0].Address), map[string][]float64{}
		for range parts {
			// These stay, so that compaction has something to move.
			fill(b, session, "survivors", survivors, 1<<10)
			part := runShapeFor(b, c, plainQueue(c.Nodes[0].Address, "steady"), pipelined, time.Duration(scaled(int(time.Minute))))
			part["disk-MiB"] = largest(c, diskUse) / mebibyte
			for unit, value := range part {
				series[unit] = append(series[unit], value)
			}
		}
		for _, unit := range []string{"msgs/s", "cpu-µs/msg", "resident-MiB", "disk-MiB"} {
			values := series[unit]
			b.Logf("%s: %.1f", unit, values)
			b.ReportMetric(100*median(slices.Clone(values[parts-3:]))/median(slices.Clone(values[1:4])), "%-of-early-"+unit)
			b.ReportMetric(median(values), unit)
		}
		for _, node := range c.Nodes {
			// A pack is made only after a snapshot.
			if packs, _ := filepath.Glob(filepath.Join(node.DataDir, "*", "*.pack")); len(packs) == 0 {
				b.Errorf("%s never compacted its log; raise -scale", node.Name)
			}
		}
		drain(b, c, "survivors", parts*survivors)
	})
}
