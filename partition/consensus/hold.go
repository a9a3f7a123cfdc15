package consensus

import (
	"context"
	"errors"
	"sync"
	"time"
)

// ErrHoldLapsed means that a Hold timed out, so the Machine may have changed.
var ErrHoldLapsed = errors.New("the hold lapsed before it was released")

// Hold pauses a group's proposals, so that a backup can capture several groups at one moment. Proposals wait,
// and do not fail. A Hold exists only in the leader's memory, and times out by itself.
type Hold struct {
	term   *Term
	lapse  *time.Timer
	resume func()
}

// Hold lets the proposals under way finish and keeps later ones waiting, until
// Release or until limit has passed since the call. It fails unless this node leads.
func (g *Group) Hold(ctx context.Context, limit time.Duration) (*Hold, error) {
	t := g.Leading()
	if t == nil {
		return nil, ErrNotLeader
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if err := t.drain(ctx); err != nil {
		return nil, err
	}
	end, _ := ctx.Deadline()
	h := &Hold{term: t, resume: sync.OnceFunc(t.resume)}
	h.lapse = time.AfterFunc(time.Until(end), h.resume)
	return h, nil
}

// Release ends the hold. Nil proves that the group, under any leader, committed
// no command between Hold's return and this call. Call it once.
func (h *Hold) Release(ctx context.Context) error {
	intact := h.lapse.Stop()
	h.resume()
	if !intact {
		return ErrHoldLapsed
	}
	return h.term.Barrier(ctx)
}

// Cancel ends the hold, if it has not ended, without the check that Release makes.
func (h *Hold) Cancel() {
	h.lapse.Stop()
	h.resume()
}

// Barrier is Term.Barrier in the current Term. It fails unless this node leads.
func (g *Group) Barrier(ctx context.Context) error {
	t := g.Leading()
	if t == nil {
		return ErrNotLeader
	}
	return t.Barrier(ctx)
}
