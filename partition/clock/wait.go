// Package clock is where a node reads the wall clock (the time of day) when a decision depends on it. A build
// with the tag "faults" can make that clock jump. Intervals use the monotonic clock, which never jumps.
// The package also has the waits that loops share: Sleep, Backoff, and the aligned timers Next and SleepAligned.
package clock

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/quoratemq/quorate/partition/watch"
)

// Backoff returns pauses that double from first up to longest, without jitter.
func Backoff(first, longest time.Duration) *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: first, Multiplier: 2, MaxInterval: longest}
}

// Sleep reports whether d passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	return watch.Wait(ctx, time.After(d))
}

// origin is the start of the process on the monotonic clock, and phase is the time of day at that moment.
var (
	origin = time.Now()
	phase  = time.Duration(origin.UnixNano()) % time.Hour
)

// Next returns a channel that fires at the next multiple of period, which may be at once. Most of the CPU time
// of an idle node goes into waking up. Periodic work that waits here wakes together with all other such work,
// also on other nodes if their clocks agree.
func Next(period time.Duration) <-chan time.Time {
	return time.After(untilNext(period, time.Now()))
}

// SleepAligned is Sleep until the time at which Next would fire.
func SleepAligned(ctx context.Context, period time.Duration) bool {
	return Sleep(ctx, untilNext(period, time.Now()))
}

func untilNext(period time.Duration, now time.Time) time.Duration {
	return period - ((phase+now.Sub(origin))%period+period)%period // a test's fake time lies before origin
}
