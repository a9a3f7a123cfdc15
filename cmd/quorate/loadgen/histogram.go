package loadgen

import (
	"math"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// histogram counts durations in constant memory, to three digits. It is not safe for concurrent use.
type histogram struct{ *hdrhistogram.Histogram }

func newHistogram() histogram { return histogram{hdrhistogram.New(1, math.MaxInt64, 3)} }

func (h histogram) record(d time.Duration) { _ = h.RecordValue(int64(max(d, 0))) } // it is in range

// percentile returns a duration that p percent of those recorded do not exceed.
func (h histogram) percentile(p float64) time.Duration {
	// The library takes the nearest rank, which may be below p percent.
	total := float64(h.TotalCount())
	return time.Duration(h.ValueAtPercentile(100 * math.Ceil(p*total/100) / total))
}

// Latencies are percentiles, in milliseconds.
type Latencies struct {
	P50  float64 `json:"p50"`
	P90  float64 `json:"p90"`
	P99  float64 `json:"p99"`
	P999 float64 `json:"p99_9"`
	Max  float64 `json:"max"`
}

func (h histogram) latencies() Latencies {
	ms := func(p float64) float64 { return float64(h.percentile(p).Microseconds()) / 1000 }
	return Latencies{P50: ms(50), P90: ms(90), P99: ms(99), P999: ms(99.9), Max: ms(100)}
}
