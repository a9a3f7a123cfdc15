package listener

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"
)

type poolLimits struct {
	connections, unused int
	unusedTimeout       time.Duration
}

// pool holds connections with the same settings. At its limit it gives one to several users at once, so that no
// listener waits for another to stop.
type pool struct {
	dial   func(context.Context) (connection, error)
	limits poolLimits
	// dialLock is held to dial. It is also held to close a connection that has a client ID, since a dial meanwhile
	// would find the ID in use.
	dialLock chan struct{}
	named    bool
	watchers *sync.WaitGroup

	mu    sync.Mutex
	conns []*pooled // the unused among them are in the order of their last use
}

type pooled struct {
	connection
	users   int
	retired bool          // it is not in the pool, and its last user closes it
	taken   chan struct{} // closed when it ceases to be unused
}

func (p *pool) acquire(ctx context.Context) (*pooled, error) {
	select {
	case p.dialLock <- struct{}{}:
		defer func() { <-p.dialLock }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	p.retire(func(c *pooled) bool { return ended(c) })
	if c := p.reuse(); c != nil {
		return c, nil
	}
	conn, err := p.dial(ctx)
	if err != nil {
		return nil, err
	}
	c := &pooled{connection: conn, users: 1}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conns = append(p.conns, c)
	return c, nil
}

// reuse returns an existing connection, or nil if a new one should be dialled.
func (p *pool) reuse() *pooled {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range slices.Backward(p.conns) {
		if c.users == 0 {
			close(c.taken)
			c.users++
			return c
		}
	}
	if len(p.conns) < p.limits.connections {
		return nil
	}
	c := slices.MinFunc(p.conns, func(a, b *pooled) int { return cmp.Compare(a.users, b.users) })
	c.users++
	return c
}

// retire takes the connections that match out of the pool. It closes those that have no user, and leaves each of the
// others to its last user.
func (p *pool) retire(match func(*pooled) bool) {
	p.mu.Lock()
	unused := p.remove(match)
	p.mu.Unlock()
	closeQuietly(unused...)
}

// remove is retire for a caller that holds the lock. It returns the connections to close once the lock is released.
func (p *pool) remove(match func(*pooled) bool) (unused []*pooled) {
	p.conns = slices.DeleteFunc(p.conns, func(c *pooled) bool {
		if c.retired = match(c); c.retired && c.users == 0 {
			close(c.taken)
			unused = append(unused, c)
		}
		return c.retired
	})
	return unused
}

func (p *pool) release(c *pooled) {
	if p.named && !ended(c) {
		p.dialLock <- struct{}{}
		defer func() { <-p.dialLock }()
	}
	closeQuietly(p.removeUser(c)...)
}

// removeUser returns the connections that must now be closed.
func (p *pool) removeUser(c *pooled) []*pooled {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.users--; c.users > 0 {
		return nil
	}
	if c.retired {
		return []*pooled{c}
	}
	p.conns = append(slices.DeleteFunc(p.conns, func(other *pooled) bool { return other == c }), c)
	taken := make(chan struct{})
	c.taken = taken
	p.watchers.Go(func() { p.expire(c, taken) })

	unused := slices.DeleteFunc(slices.Clone(p.conns), func(other *pooled) bool { return other.users > 0 })
	surplus := unused[:max(0, len(unused)-p.limits.unused)]
	return p.remove(func(other *pooled) bool { return slices.Contains(surplus, other) })
}

// expire closes c unless it is taken within the time-out.
func (p *pool) expire(c *pooled, taken chan struct{}) {
	select {
	case <-taken:
	case <-time.After(p.limits.unusedTimeout):
		p.retire(func(other *pooled) bool { return other == c && c.users == 0 && c.taken == taken })
	}
}

func (p *pool) empty() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.conns) == 0
}
