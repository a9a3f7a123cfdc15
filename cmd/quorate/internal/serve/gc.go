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
	// unmanaged is about what the process has beside the memory of Go's runtime: its code, and what a collection lags behind.
	unmanaged = 48 << 20
)

// paceCollector sets the garbage collector's headroom until ctx ends. With Go's default, a large
// backlog would take twice its size. A backlog holds no pointers, so collecting it more often costs little.
// A small heap under load would be collected many times a second, so it gets more headroom.
// A burst can multiply the heap between two samples, so the runtime also has a limit that follows the node's budget.
// Setting GOGC turns the first off, and GOMEMLIMIT the second.
func paceCollector(ctx context.Context, budget int64) {
	setsPercent, setsLimit := os.Getenv("GOGC") == "", os.Getenv("GOMEMLIMIT") == ""
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/allocs:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(heap)
	for percent, limit := 100, int64(0); ; {
		if want := memoryLimit(budget, heap[0].Value.Uint64()+heap[2].Value.Uint64()); setsLimit && want != limit {
			limit = want
			debug.SetMemoryLimit(limit)
		}
		if !clock.SleepAligned(ctx, time.Second/2) {
			return
		}
		before := heap[1].Value.Uint64()
		metrics.Read(heap)
		if want := gcPercent(heap[0].Value.Uint64(), heap[1].Value.Uint64()-before); setsPercent && want != percent {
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

// memoryLimit returns the runtime's soft limit. The index of messages is outside the budget, and a limit
// near what is live would make the collector run all the time. So it stays well above that, in large steps.
func memoryLimit(budget int64, live uint64) int64 {
	const step = 2 * minHeadroom
	return max(budget-unmanaged, int64(live+live/3)/step*step+step)
}
