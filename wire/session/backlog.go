package session

import (
	"context"
	"time"
)

// A client is asked to pause when its unanswered commands pass pauseBytes. Only
// one that goes on regardless is no longer read from.
const (
	resumeBytes = 8 << 20
	pauseBytes  = 16 << 20
	stallBytes  = 48 << 20

	// commandOverhead makes many small commands count for the memory that they take.
	commandOverhead = 160

	// reminderInterval spaces the writes that find out whether a stalled client is still there.
	reminderInterval = 10 * time.Second
)

// backlog is what a connection has submitted and had no answer to.
type backlog struct {
	backlogBytes int
	// excused is the largest send in a lobby. However large, it must not stop the
	// reader, since the acknowledgements that would make room for it come that way.
	excused int
	paused  bool
	drained chan struct{} // closed when a stalled reader may go on
}

func sizeOf(commands [][]byte) int {
	size := 0
	for _, command := range commands {
		size += len(command) + commandOverhead
	}
	return size
}

func (c *Connection) grow(size int) {
	if c.backlogBytes += size; c.backlogBytes > pauseBytes && !c.paused && !c.over {
		c.paused = true
		c.client.Throttle(true)
	}
}

func (c *Connection) shrink(size int) {
	if c.backlogBytes -= size; c.backlogBytes < resumeBytes && c.paused {
		c.paused = false
		c.client.Throttle(false)
	}
	if c.drained != nil && c.backlogBytes-c.excused <= stallBytes {
		close(c.drained)
		c.drained = nil
	}
}

// Admit is for the front end's reader, after each request. It returns at once
// unless the client has ignored Throttle, and then waits for its backlog to fall.
func (c *Connection) Admit(ctx context.Context) error {
	c.mu.Lock()
	if c.backlogBytes-c.excused > stallBytes && c.drained == nil {
		c.drained = make(chan struct{})
	}
	drained := c.drained
	c.mu.Unlock()
	if drained == nil {
		return nil
	}
	for {
		select {
		case <-drained:
			return nil
		case <-c.alive.Done():
			return context.Cause(c.alive)
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(reminderInterval):
			c.mu.Lock()
			if c.paused && len(c.lobbies) > 0 {
				c.client.Throttle(true)
			}
			c.mu.Unlock()
		}
	}
}
