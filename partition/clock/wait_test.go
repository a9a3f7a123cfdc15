package clock

import (
	"testing"
	"time"
)

func TestTicksOfAllPeriodsFallOnMultiplesOfTheTimeOfDay(t *testing.T) {
	for _, period := range []time.Duration{125 * time.Millisecond, 500 * time.Millisecond, 2 * time.Second} {
		for elapsed := time.Duration(0); elapsed < 5*time.Second; elapsed += 77 * time.Millisecond {
			now := origin.Add(elapsed)
			if wait := untilNext(period, now); wait <= 0 || wait > period || now.Add(wait).UnixNano()%int64(period) != 0 {
				t.Fatalf("at %v the next tick of %v is in %v", now, period, wait)
			}
		}
	}
}
