package clock

import "time"

// origin anchors the beat to the monotonic clock, and phase to the time of day as it was then.
var (
	origin = time.Now()
	phase  = time.Duration(origin.UnixNano()) % time.Hour
)

// Next returns a channel that fires at the next multiple of period, which may be at once.
// Waking up is most of what an idle node does. Periodic work that waits here shares
// its wake-ups with all other, and with that of nodes whose clocks agree.
func Next(period time.Duration) <-chan time.Time {
	return time.After(untilNext(period, time.Now()))
}

func untilNext(period time.Duration, now time.Time) time.Duration {
	return period - (phase+now.Sub(origin))%period
}
