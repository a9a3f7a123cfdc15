package serve

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/quoratemq/quorate/partition/clock"
)

const (
	// minHeadroom is the garbage that a large or busy heap may accumulate between collections.
	minHeadroom = 32 << 20
	// maxGrowth limits the headroom to a multiple of the live heap. It is low because the heap may grow fast between two samples.
	maxGrowth = 3
	// minGCPercent is the headroom of very large heaps.
	minGCPercent = 20
)

// paceCollector sets the garbage collector's headroom until ctx ends. With Go's default, a large
// backlog would take twice its size. A backlog holds no pointers, so collecting it more often costs little.
// A small heap under load would be collected many times a second, so it gets more headroom.
// Setting GOGC turns this off.
func paceCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(heap)
	for percent := 100; clock.SleepAligned(ctx, time.Second/2); {
		before := heap[1].Value.Uint64()
		metrics.Read(heap)
		if want := gcPercent(heap[0].Value.Uint64(), heap[1].Value.Uint64()-before); want != percent {
			percent = want
			debug.SetGCPercent(percent)
		}
	}
}

// gcPercent returns the GOGC for a heap, given its live bytes and the bytes allocated since the last sample.
func gcPercent(live, allocated uint64) int {
	if live < minHeadroom {
		// In whole steps, since each change stops the world.
		return 100 * int(min(max((min(allocated, minHeadroom)+live/2)/max(live, 1), 1), maxGrowth))
	}
	return max(int(100*minHeadroom/live), minGCPercent)
}
