package session

import (
	"context"
	"time"
)

const (
	// FreeExpansion is the size to which a front end may convert one body at a time without Expand.
	FreeExpansion = reserve
	// maxExpanding bounds the bodies that are growing, whose size is not yet known.
	maxExpanding = 2
)

// Expand is for a front end whose form of a delivery is far larger than the stored one. It
// waits until the node has memory and calls convert. The size that this returns counts
// towards ClientMemory until release is called.
func (c *Connection) Expand(convert func() (size int)) (release func(), _ error) {
	m := &c.broker.memory
	for !m.beginExpanding() {
		select {
		case <-time.After(retryPause):
			c.Written(0) // the wait is not the client's doing
		case <-c.alive.Done():
			return nil, context.Cause(c.alive)
		}
	}
	defer func() { <-m.expanding }()
	size := convert()
	m.expanded.Add(int64(size))
	c.Written(-size)
	return func() {
		m.expanded.Add(-int64(size))
		c.Written(size)
	}, nil
}

// beginExpanding holds a caller back only for other expanded bodies, which are soon written
// or their clients closed. The rest of the memory may be held by those that wait here.
func (m *memory) beginExpanding() bool {
	select {
	case m.expanding <- struct{}{}:
	case <-time.After(reliefInterval):
		return false
	}
	if m.over() && m.expanded.Load() > 0 {
		<-m.expanding
		return false
	}
	return true
}
