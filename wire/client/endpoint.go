package client

import (
	"cmp"
	"context"
	"time"

	"github.com/quoratemq/quorate/partition/watch"
)

// endpoint is what a Producer and a Consumer have in common.
type endpoint struct {
	registration
	session     *Session
	destination Destination
	err         error // why it was released

	backlog backlog      // its unconfirmed sends or acknowledgements
	changed watch.Signal // a waiting Send or Receive may now go on, or must now fail
}

func (e *endpoint) usable() error {
	if e.closed {
		return cmp.Or(e.session.conn.err, e.err, ErrClosed)
	}
	return e.session.usable()
}

// prepareOpen creates the destination if that is needed, and reports whether the endpoint is still to be opened.
func (e *endpoint) prepareOpen(ctx context.Context, sock *socket) (bool, error) {
	if !e.destination.IsTemporary() && !e.released {
		if err := sock.createDestination(ctx, e.destination); err != nil {
			return false, err
		}
	}
	return !e.released && !e.session.released, nil
}

func (e *endpoint) markReleased(cause error) {
	e.closed, e.released, e.err = true, true, cmp.Or(e.err, cause)
	e.changed.Notify()
}

// flush takes the lock.
func (e *endpoint) flush(ctx context.Context, limit time.Duration) error {
	c := e.session.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	return e.backlog.flush(ctx, c, limit)
}

// close takes the lock, flushes, and then calls release, all within the close timeout.
func (e *endpoint) close(release func(context.Context) *request) error {
	c := e.session.conn
	ctx, cancel := c.closeContext()
	defer cancel()
	c.mu.Lock()
	defer c.mu.Unlock()
	e.closed = true
	e.changed.Notify()
	err := e.backlog.flush(ctx, c, 0)
	awaitRelease(ctx, release(ctx))
	e.backlog.failure = nil // err already reports the operations that the release has failed
	return err
}
