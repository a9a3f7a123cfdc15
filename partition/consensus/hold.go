package consensus

import (
	"context"
	"errors"
	"sync"
	"time"
)

// ErrHoldLapsed means that a Hold ended by itself, so the Machine may have moved on.
var ErrHoldLapsed = errors.New("the hold lapsed before it was released")

// Hold keeps a group's Machine where it is. Proposals wait; none fails for it.
// It exists only in the leader's memory, and ends by itself.
type Hold struct {
	term   *Term
	lapse  *time.Timer
	resume func()
}

// Hold lets the proposals under way finish and keeps later ones waiting, until
// Release or until limit has passed since the call. It fails unless this node leads.
func (g *Group) Hold(ctx context.Context, limit time.Duration) (*Hold, error) {
	t := g.leadingTerm()
	if t == nil {
		return nil, ErrNotLeader
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if err := t.pause(ctx); err != nil {
		return nil, err
	}
	last, err := t.submit(ctx, barrier)
	if err == nil {
		err = t.await(ctx, last)
	}
	if err != nil {
		t.resume()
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

// Cancel ends the hold, if it still stands, and proves nothing.
func (h *Hold) Cancel() {
	h.lapse.Stop()
	h.resume()
}

// Barrier is Term.Barrier in the current Term. It fails unless this node leads.
func (g *Group) Barrier(ctx context.Context) error {
	t := g.leadingTerm()
	if t == nil {
		return ErrNotLeader
	}
	return t.Barrier(ctx)
}
