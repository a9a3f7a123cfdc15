package loadgen

import (
	"math"
	"math/bits"
	"time"
)

// precisionBits gives each doubling of a duration 128 buckets, so a percentile
// is at most 0.8% too high.
const precisionBits = 7

// histogram counts durations in constant memory. It is not safe for concurrent use.
type histogram struct {
	counts [64 << precisionBits]int64
	total  int64
	max    time.Duration
}

func (h *histogram) record(d time.Duration) {
	d = max(d, 0)
	shift := max(bits.Len64(uint64(d))-precisionBits-1, 0)
	h.counts[shift<<precisionBits+int(d>>shift)]++
	h.total++
	h.max = max(h.max, d)
}

// percentile returns a duration that p percent of those recorded do not exceed.
func (h *histogram) percentile(p float64) time.Duration {
	wanted := int64(math.Ceil(p * float64(h.total) / 100))
	var seen int64
	for i := range h.counts {
		if seen += h.counts[i]; seen >= wanted {
			shift := max(i>>precisionBits-1, 0)
			return min(time.Duration(i-shift<<precisionBits+1)<<shift-1, h.max)
		}
	}
	return h.max
}

// Latencies are percentiles, in milliseconds.
type Latencies struct {
	P50  float64 `json:"p50"`
	P90  float64 `json:"p90"`
	P99  float64 `json:"p99"`
	P999 float64 `json:"p99_9"`
	Max  float64 `json:"max"`
}

func (h *histogram) latencies() Latencies {
	ms := func(p float64) float64 { return float64(h.percentile(p).Microseconds()) / 1000 }
	return Latencies{P50: ms(50), P90: ms(90), P99: ms(99), P999: ms(99.9), Max: ms(100)}
}
