package main

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/quoratemq/quorate/partition/clock"
)

const (
	// leastHeadroom is the garbage that a heap of this size or more may gather between collections.
	leastHeadroom = 32 << 20
	// leastGCPercent takes over for large heaps.
	leastGCPercent = 20
)

// paceCollector shrinks the garbage collector's headroom as the heap grows, until
// ctx ends. By default a backlog would take twice its size; but it holds no
// pointers, so collecting more often costs little. GOGC turns this off.
func paceCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for percent := 100; ; {
		select {
		case <-ctx.Done():
			return
		case <-clock.Next(time.Second / 2):
		}
		metrics.Read(live)
		if want := gcPercent(live[0].Value.Uint64()); want != percent {
			percent = want
			debug.SetGCPercent(percent)
		}
	}
}

func gcPercent(live uint64) int {
	return max(int(100*leastHeadroom/max(live, leastHeadroom)), leastGCPercent)
}
