package session

import (
	"context"
	"time"

	"github.com/quoratemq/quorate/partition/clock"
)

// A partition's leader paces the sends to a topic that costs much; see route's pacing.go.

// paced reports whether the connection's sends to a partition are held back.
func (p *pipeline) paced(partition uint32) bool {
	ch := p.channels[partition]
	return ch != nil && ch.Paced()
}

// pacedUntil returns the last time when some of the connection's sends were paced. That is now while they are.
func (p *pipeline) pacedUntil(now time.Time) (last time.Time) {
	for _, ch := range p.opened {
		if until := ch.PacedUntil(now); until.After(last) {
			last = until
		}
	}
	return last
}

// bounded gives a request RequestTimeout, which starts again for as long as the connection's sends are paced. The
// request may be waiting behind them, and the partition is then at work.
func (p *pipeline) bounded(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	timer := time.AfterFunc(RequestTimeout, func() {
		for {
			var left time.Duration
			p.locked(func() { now := time.Now(); left = p.pacedUntil(now).Add(RequestTimeout).Sub(now) })
			if left <= 0 || !clock.Sleep(ctx, left) {
				cancel(errTimeout)
				return
			}
		}
	})
	return ctx, func() {
		timer.Stop()
		cancel(nil)
	}
}
