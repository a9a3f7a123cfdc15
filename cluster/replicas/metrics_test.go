package replicas

import (
	"testing"
	"time"

	dto "github.com/prometheus/client_model/go"
)

func TestALatencyCountsInTheBucketOfItsBound(t *testing.T) {
	latencies := newLatencyHistogram()
	for _, d := range []time.Duration{0, time.Millisecond, time.Millisecond + 1, time.Hour} {
		latencies.Observe(d.Seconds())
	}
	var sample dto.Metric
	if err := latencies.Write(&sample); err != nil {
		t.Fatal(err)
	}
	h := sample.GetHistogram()
	upTo := func(bucket int) uint64 { return h.GetBucket()[bucket].GetCumulativeCount() }
	if h.GetSampleCount() != 4 || upTo(2) != 1 || upTo(3) != 2 || upTo(len(h.GetBucket())-1) != 3 {
		t.Errorf("the histogram is %v", h)
	}
}
