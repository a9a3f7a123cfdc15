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
	// leastHeadroom is the garbage that a large or busy heap may gather between collections.
	leastHeadroom = 32 << 20
	// mostGrowth is a multiple of the live heap. It is low because the heap may leap before the next look at it.
	mostGrowth = 3
	// leastGCPercent takes over for large heaps.
	leastGCPercent = 20
)

// paceCollector sets the garbage collector's headroom until ctx ends. By default a backlog
// would take twice its size; but it holds no pointers, so collecting more often costs little.
// A small heap under load would be collected many times a second, and gets more. GOGC turns this off.
func paceCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(heap)
	for percent := 100; ; {
		select {
		case <-ctx.Done():
			return
		case <-clock.Next(time.Second / 2):
		}
		before := heap[1].Value.Uint64()
		metrics.Read(heap)
		if want := gcPercent(heap[0].Value.Uint64(), heap[1].Value.Uint64()-before); want != percent {
			percent = want
			debug.SetGCPercent(percent)
		}
	}
}

// gcPercent is for a heap of live bytes that has lately allocated so many more.
func gcPercent(live, allocated uint64) int {
	if live < leastHeadroom {
		// In whole steps, since each change stops the world.
		return 100 * int(min(max((min(allocated, leastHeadroom)+live/2)/max(live, 1), 1), mostGrowth))
	}
	return max(int(100*leastHeadroom/live), leastGCPercent)
}
