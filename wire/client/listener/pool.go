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

// pool lends connections that are alike. At its limit it lends one to several
// users at once, so that nobody waits for a listener to stop.
type pool struct {
	dial   func(context.Context) (connection, error)
	limits poolLimits
	// turn is held to dial, and to close a connection that has a client ID, since
	// the next dial would find the ID in use.
	turn     chan struct{}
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
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	for _, dead := range p.remove(func(c *pooled) bool { return ended(c) }) {
		letGo(dead)
	}
	if c := p.lend(); c != nil {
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

// lend returns nil if a new connection is called for.
func (p *pool) lend() *pooled {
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

// remove retires the connections that match, and returns those of them that the
// caller must close because they have no user.
func (p *pool) remove(match func(*pooled) bool) (unused []*pooled) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conns = slices.DeleteFunc(p.conns, func(c *pooled) bool {
		if c.retired = match(c); c.retired && c.users == 0 {
			close(c.taken)
			unused = append(unused, c)
		}
		return c.retired
	})
	return unused
}

// retire has a lent connection lent no more.
func (p *pool) retire(c *pooled) { p.remove(func(other *pooled) bool { return other == c }) }

func (p *pool) release(c *pooled) {
	if p.named && !ended(c) {
		p.turn <- struct{}{}
		defer func() { <-p.turn }()
	}
	for _, surplus := range p.giveBack(c) {
		letGo(surplus)
	}
}

// giveBack returns the connections that are now to be closed.
func (p *pool) giveBack(c *pooled) []*pooled {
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
	for _, old := range surplus {
		close(old.taken)
	}
	p.conns = slices.DeleteFunc(p.conns, func(other *pooled) bool { return slices.Contains(surplus, other) })
	return surplus
}

// expire closes c unless it is taken within the time-out.
func (p *pool) expire(c *pooled, taken chan struct{}) {
	select {
	case <-taken:
	case <-time.After(p.limits.unusedTimeout):
		for _, old := range p.remove(func(other *pooled) bool { return other == c && c.users == 0 && c.taken == taken }) {
			letGo(old)
		}
	}
}

// drain closes the unused connections.
func (p *pool) drain() {
	for _, c := range p.remove(func(c *pooled) bool { return c.users == 0 }) {
		letGo(c)
	}
}

func (p *pool) empty() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.conns) == 0
}
