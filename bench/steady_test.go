package bench

import (
	"testing"
	"time"

	"github.com/quoratemq/quorate/cmd/quorate/loadgen"
	"github.com/quoratemq/quorate/jepsen/harness"
)

// BenchmarkSteady keeps one queue at full load for ten minutes (at -scale 1),
// through snapshots and compaction, and prints each tenth of that.
func BenchmarkSteady(b *testing.B) {
	const parts = 10
	once(b, func() {
		c, shape := harness.Start(b, harness.Options{Config: widePrefetch}), pipelined
		shape.Duration, shape.Patience = time.Duration(scaled(int(time.Minute))), harness.Patience
		var rates, resident []float64
		for range parts {
			// These stay, so that compaction has something to move.
			fill(b, openSession(b, c.Nodes[0].Address), "survivors", 100, 1<<10)
			result, err := loadgen.Run(b.Context(), plainQueue(c.Nodes[0].Address, "steady"), shape)
			check(b, err)
			rates, resident = append(rates, result.Rate()), append(resident, memory(b, c, "VmRSS")/mebibyte)
		}
		b.Logf("messages a second: %.0f", rates)
		b.Logf("resident MiB: %.0f", resident)
		b.ReportMetric(largest(c, diskUse)/mebibyte, "disk-MiB")
		b.ReportMetric(100*median(rates[parts/2:])/median(rates[:parts/2]), "%-of-first-half-rate")
		b.ReportMetric(100*median(resident[parts/2:])/median(resident[:parts/2]), "%-of-first-half-memory")
	})
}
