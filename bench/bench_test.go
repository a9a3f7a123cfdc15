package bench

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// BenchmarkThreeNodes gives each load a fresh cluster, and reports the median
// of its runs. Latencies are from send to receipt.
func BenchmarkThreeNodes(b *testing.B) {
	for _, load := range []struct{ name, flags string }{
		{"pipelined-1KiB", "--count 200000"},
		{"4x4-1KiB", "--count 200000 --producers 4 --consumers 4"},
		{"pipelined-64KiB", "--count 5000 --size 64KiB --window 100"},
		{"5000-a-second-1KiB", "--duration 3s --rate 5000"},
		{"one-at-a-time-1KiB", "--duration 2s --window 1"},
	} {
		b.Run(load.name, func(b *testing.B) {
			c := harness.Start(b, harness.Options{})
			args := append([]string{"bench", "--json", "--address", c.AddressList()}, strings.Fields(load.flags)...)
			samples := map[string][]float64{}
			for b.Loop() {
				var report struct {
					Rate    float64                    `json:"messages_per_second"`
					Latency struct{ P50, P99 float64 } `json:"end_to_end_ms"`
				}
				result := harness.Run(b, "", args...)
				if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil || result.Code != 0 {
					b.Fatalf("%+v: %v", result, err)
				}
				samples["msgs/s"] = append(samples["msgs/s"], report.Rate)
				samples["p50-ms"] = append(samples["p50-ms"], report.Latency.P50)
				samples["p99-ms"] = append(samples["p99-ms"], report.Latency.P99)
			}
			b.ReportMetric(0, "ns/op") // hides it
			for unit, values := range samples {
				b.ReportMetric(median(values), unit)
			}
		})
	}
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
