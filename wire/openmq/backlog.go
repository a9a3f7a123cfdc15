package openmq

import (
	"context"
	"sync"
	"sync/atomic"
)

// backlog counts unwritten bytes, and lets their sources wait while there are more than maxBacklog.
type backlog struct {
	atomic.Int64

	mu   sync.Mutex
	room chan struct{} // closed when the count shrinks; nil if nobody waits
}

func (b *backlog) shrink(size int) {
	if size == 0 || b.Add(-int64(size))+int64(size) <= maxBacklog {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.room != nil {
		close(b.room)
		b.room = nil
	}
}

func (b *backlog) awaitRoom(ctx context.Context) error {
	for b.Load() > maxBacklog {
		b.mu.Lock()
		if b.room == nil {
			b.room = make(chan struct{})
		}
		room := b.room
		b.mu.Unlock()
		if b.Load() <= maxBacklog { // it shrank before there was a channel to close
			break
		}
		select {
		case <-room:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}
