package loadgen

import (
	"context"
	"time"
)

// pacer holds a producer to a fixed rate.
type pacer struct {
	clock func() time.Duration
	gap   float64 // nanoseconds between turns; 0 for no pacing
	woke  time.Duration
}

func (p *pacer) due(turn int64) time.Duration { return time.Duration(float64(turn) * p.gap) }

// wait sleeps until a turn is due and returns the time from which its latency
// counts. That is when it was due, so that a stall shows in every message that
// it held up; only the lateness of this process's own timer is left out.
func (p *pacer) wait(ctx context.Context, turn int64, now time.Duration) time.Duration {
	if p.gap == 0 {
		return now
	}
	if early := p.due(turn) - now; early > 0 {
		select {
		case <-time.After(early):
		case <-ctx.Done():
		}
		p.woke = p.clock()
	}
	return max(p.due(turn), p.woke)
}
