package clock

import "time"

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

func untilNext(period time.Duration, now time.Time) time.Duration {
	return period - ((phase+now.Sub(origin))%period+period)%period // a test's fake time lies before origin
}
