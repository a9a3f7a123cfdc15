package loadgen

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestPercentilesMatchSorting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		samples := rapid.SliceOfN(rapid.Int64Range(0, int64(24*time.Hour)), 1, 300).Draw(t, "samples")
		h := newHistogram()
		for _, sample := range samples {
			h.record(time.Duration(sample))
		}

		slices.Sort(samples)
		for _, p := range []int{1, 50, 90, 99, 100} {
			exact := samples[(p*len(samples)+99)/100-1]
			if got := int64(h.percentile(float64(p))); got < exact || got > exact+exact/128 {
				t.Fatalf("p%d = %d, want %d or up to 0.8%% more", p, got, exact)
			}
		}
	})
}
