package carrier

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/quoratemq/quorate/partition/watch"
)

var (
	errAborted    = errors.New("the other end aborted the tunnel")
	errPeerClosed = errors.New("the other end closed the tunnel")
)

// Conn is one end of an HTTP tunnel. The HTTP code moves frames with Accept and
// Outgoing, and the protocol above sees a [net.Conn]. It has no goroutine of its own.
type Conn struct {
	id            int32
	local, remote net.Addr

	mu                          sync.Mutex
	changed                     watch.Signal
	in                          receiver
	out                         sender
	writeClosed, closed         bool
	err                         error // why no more frames move
	pollPeriod                  time.Duration
	readDeadline, writeDeadline time.Time
}

// NewConn returns an end of the tunnel with that ID.
func NewConn(id int32, local, remote net.Addr) *Conn {
	return &Conn{id: id, local: local, remote: remote, in: receiver{offered: firstWindow}, out: sender{window: firstWindow}}
}

// wait releases the lock until something changes, until is reached or done is
// closed. The last two may be zero.
func (c *Conn) wait(until time.Time, done <-chan struct{}) {
	changed := c.changed.Next()
	c.mu.Unlock()
	defer c.mu.Lock()
	var due <-chan time.Time
	if !until.IsZero() {
		due = time.After(time.Until(until))
	}
	select {
	case <-changed:
	case <-due:
	case <-done:
	}
}

func (c *Conn) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	c.changed.Notify()
}

// LimitBuffer has Read and Write ask grow before the tunnel holds more than a few frames in their direction.
func (c *Conn) LimitBuffer(grow func(size int) bool) {
	c.update(func() { c.in.grow, c.out.grow = grow, grow })
}

// Accept takes a frame from the other end, and keeps its body.
func (c *Conn) Accept(f Frame) {
	c.update(func() {
		switch f.Kind {
		case Data, Close, Option:
			if name, seconds := f.option(); name == optionPollPeriod {
				c.pollPeriod = time.Duration(max(seconds, 0)) * time.Second
			}
			if c.err == nil {
				c.in.accept(f)
			}
		case Ack:
			c.out.acknowledge(f)
		case Abort, Shutdown, Rejected:
			c.err = cmp.Or(c.err, errAborted)
		}
	})
}

// Outgoing waits for frames to send: an Ack, up to limit numbered ones, or both.
// It returns none if ctx ends first, and an error once the tunnel has failed.
func (c *Conn) Outgoing(ctx context.Context, limit int) ([]Frame, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		if c.err != nil {
			return nil, c.err
		}
		var frames []Frame
		if c.in.ackDue {
			frames = append(frames, c.in.ack())
		}
		resendAt := time.Time{}
		if !c.in.closed {
			frames = c.out.take(frames, limit, time.Now())
			resendAt = c.out.resendAt
		}
		if len(frames) > 0 || ctx.Err() != nil {
			for i := range frames {
				frames[i].Tunnel = c.id
			}
			return frames, nil
		}
		c.wait(resendAt, ctx.Done())
	}
}

// CurrentAck returns an Ack with the present state, even if none is due.
func (c *Conn) CurrentAck() Frame {
	c.mu.Lock()
	defer c.mu.Unlock()
	ack := c.in.ack()
	ack.Tunnel = c.id
	return ack
}

// PollPeriod returns how long the other end said that it pauses between polls, or 0.
func (c *Conn) PollPeriod() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pollPeriod
}

// AnnounceTimeout tells a Java client to give up once its polls have failed for
// that long. It would otherwise poll a dead node for ever.
func (c *Conn) AnnounceTimeout(timeout time.Duration) {
	c.update(func() { c.out.add(Option, optionBody(optionTimeout, int32(timeout/time.Second))) })
}

// Fail ends the tunnel because the HTTP requests that carry it have failed. What has arrived can still be read.
func (c *Conn) Fail(cause error) { c.update(func() { c.err = cmp.Or(c.err, cause) }) }

// CloseAndDrain is Close, and then waits until nothing is left to send, the other end is gone, or the time-out ends.
func (c *Conn) CloseAndDrain(timeout time.Duration) {
	_ = c.Close() // never fails
	c.mu.Lock()
	defer c.mu.Unlock()
	for deadline := time.Now().Add(timeout); len(c.out.queue) > 0 && !c.in.closed && c.err == nil && !expired(deadline); {
		c.wait(deadline, nil)
	}
}

func expired(deadline time.Time) bool { return !deadline.IsZero() && !time.Now().Before(deadline) }

func (c *Conn) Read(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(p) > 0 {
		switch {
		case c.closed:
			return 0, net.ErrClosed
		case expired(c.readDeadline):
			return 0, os.ErrDeadlineExceeded
		}
		ackDue := c.in.ackDue
		n := c.in.read(p)
		if c.in.ackDue != ackDue {
			c.changed.Notify()
		}
		switch {
		case n > 0:
			return n, nil
		case c.in.closed:
			return 0, io.EOF
		case c.err != nil:
			return 0, c.err
		}
		c.wait(c.readDeadline, nil)
	}
	return 0, nil
}

// Write returns once p is queued. Calls must not overlap.
func (c *Conn) Write(p []byte) (n int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		switch {
		case c.writeClosed:
			return n, net.ErrClosed
		case c.in.closed:
			return n, errPeerClosed
		case c.err != nil:
			return n, c.err
		case expired(c.writeDeadline):
			return n, os.ErrDeadlineExceeded
		}
		if queued := c.out.write(p[n:]); queued > 0 {
			n += queued
			c.changed.Notify()
		}
		if n == len(p) {
			return n, nil
		}
		c.wait(c.writeDeadline, nil)
	}
}

// CloseWrite ends the other end's reading, after what has been written.
func (c *Conn) CloseWrite() error {
	c.update(func() {
		if !c.writeClosed {
			c.writeClosed = true
			c.out.add(Close, nil)
		}
	})
	return nil
}

// Close does not wait: see CloseAndDrain.
func (c *Conn) Close() error {
	c.update(func() { c.closed = true })
	return c.CloseWrite()
}

// LocalAddr returns the address of the socket that opened the tunnel.
func (c *Conn) LocalAddr() net.Addr { return c.local }

// RemoteAddr returns the address of the socket that opened the tunnel.
func (c *Conn) RemoteAddr() net.Addr { return c.remote }

// SetDeadline implements [net.Conn].
func (c *Conn) SetDeadline(t time.Time) error {
	c.update(func() { c.readDeadline, c.writeDeadline = t, t })
	return nil
}

// SetReadDeadline implements [net.Conn].
func (c *Conn) SetReadDeadline(t time.Time) error {
	c.update(func() { c.readDeadline = t })
	return nil
}

// SetWriteDeadline implements [net.Conn].
func (c *Conn) SetWriteDeadline(t time.Time) error {
	c.update(func() { c.writeDeadline = t })
	return nil
}
