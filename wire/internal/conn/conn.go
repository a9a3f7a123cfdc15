package conn

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cluster/admission"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/auth"
	"github.com/quoratemq/quorate/wire/session"
)

// Handler is a front end's side of one connection.
type Handler interface {
	// Serve is the connection's reader. It logs the client in and handles its requests. If it returns ErrClosing,
	// the connection finishes closing in order. Any other error ends the connection at once, and is logged.
	Serve() error
}

// Session is what the runtime needs of a session.Connection.
type Session interface {
	Attach(session.Socket)
	Reserve(to message.Destination, size int) error
	ReserveWanted() bool
	Admit(context.Context) error
	Written(size int)
	Settle(session.Settlement, session.Done)
	Evict()
	Abandon()
}

// Conn is one client's connection. Its methods are safe for concurrent use, unless they say that they are for the reader.
type Conn struct {
	Queue
	Peer   auth.Peer
	Logger hclog.Logger // names the client's address in each line

	socket        *socket
	transport     Transport
	requests      requests
	loginDeadline time.Time
	loginTimeout  time.Duration
	ctx           context.Context
	tasks         sync.WaitGroup
	session       atomic.Pointer[Session]
	pieces        atomic.Int64 // of long writes, so far
	dismissed     atomic.Bool
	counted       bool // in Options.Limit
}

func newConn(options *Options, s *socket, peer auth.Peer) *Conn {
	c := &Conn{
		Queue: Queue{options: options, wake: make(chan struct{}, 1)},
		Peer:  peer, Logger: options.Logger.With("remote", s.RemoteAddr().String()),
		socket: s, transport: s, loginDeadline: time.Now().Add(options.LoginTimeout), loginTimeout: options.LoginTimeout,
	}
	c.ctx, c.end = context.WithCancelCause(context.Background())
	// Without reports of progress, the session would take a slow reader of a large message for a stalled one.
	s.stallTimeout, s.progress = options.StallTimeout, func() {
		c.pieces.Add(1)
		c.reportWritten(0, nil)
	}
	return c
}

// LoginDeadline returns the time at which reads start to fail, unless LoggedIn has been called.
func (c *Conn) LoginDeadline() time.Time { return c.loginDeadline }

// ExtendLogin moves the login deadline to a time from now. It is for the reader, once CountInLimit has succeeded.
func (c *Conn) ExtendLogin(timeout time.Duration) {
	c.loginDeadline, c.loginTimeout = time.Now().Add(timeout), timeout
	_ = c.socket.SetReadDeadline(c.loginDeadline) // if this fails, so does the next read
}

// CountInLimit counts the connection, once, in the node's connection limit until it ends. It reports false if the node is full;
// force lets it in a little longer. The reader calls it only after a successful login, so that strangers cannot fill the node.
func (c *Conn) CountInLimit(force bool) bool {
	if !c.counted && c.options.Limit.Take(force) {
		c.counted = true
		admission.TicketOf(c.socket.LocalAddr()).LoggedIn()
	}
	return c.counted
}

// LoggedIn gives the connection its session, and lifts the login deadline. The runtime tells the session what has been
// written, and ends it with the connection. From now on the client may be silent for maxSilence, or for ever if that is zero.
// It is for the reader.
func (c *Conn) LoggedIn(s Session, maxSilence time.Duration) {
	s.Attach(session.Socket{Context: c.ctx, Stalled: c.socket.stalled})
	c.session.Store(&s)
	c.socket.silence = maxSilence
	_ = c.socket.SetReadDeadline(time.Time{}) // if this fails, so does the next read
}

// Context returns a context that ends with the connection.
func (c *Conn) Context() context.Context { return c.ctx }

// Go runs a task beside the reader. The task must return when the Context ends. It is for the reader.
func (c *Conn) Go(task func()) { c.tasks.Go(task) }

// Dismiss is Close for a reason that no message can have caused, such as a shutdown.
// The messages that the client has not acknowledged are then not suspected of having killed it.
func (c *Conn) Dismiss(closingFrame Encoder, grace time.Duration) {
	c.dismissed.Store(true)
	c.Close(closingFrame, grace)
}

// End closes the socket at once, and leaves requests unanswered. The first cause is the one that is logged.
// It takes no lock, so an Encoder may call it.
func (c *Conn) End(cause error) { c.end(cause) }

// run returns when everything that belongs to the connection has ended.
func (c *Conn) run(h Handler) {
	context.AfterFunc(c.ctx, func() {
		c.stop()
		_ = c.socket.Close() // interrupts a reader or a writer that is blocked
	})
	var writer sync.WaitGroup
	writer.Go(func() {
		if err := c.writeBatches(); err != nil {
			c.end(err)
		}
	})
	_ = c.socket.SetReadDeadline(c.loginDeadline) // if this fails, so does the first read
	err := h.Serve()
	if errors.Is(err, ErrClosing) {
		// Closing a socket that has unread data resets the connection, and the client would lose our last frames.
		_, _ = io.Copy(io.Discard, c.transport)
		writer.Wait()
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("no login within %v", c.loginTimeout)
	}
	c.end(err)
	writer.Wait()
	c.endSession()
	c.tasks.Wait()
	if c.counted {
		c.options.Limit.Leave()
	}
	c.logEnd(context.Cause(c.ctx))
}

func (c *Conn) writeBatches() error {
	for last := false; !last; {
		if <-c.wake; c.ctx.Err() != nil {
			return nil
		}
		var b *Batch
		if b, last = c.take(); b == nil {
			continue
		}
		if err := b.writeTo(c.transport); err != nil {
			return err
		}
		if b.delivered > 0 {
			c.reportWritten(b.delivered, b.AutoAck)
		}
		c.release(b)
	}
	if c.options.EndSessionFirst {
		c.endSession()
	}
	// Errors no longer matter: Options.CloseTimeout closes the socket in any case.
	if c.closingFrame != nil {
		var b Batch
		c.closingFrame(&b)
		_ = b.writeTo(c.transport)
	}
	_ = c.transport.CloseWrite() // some clients reconnect only at the end of the stream, not at the closing frame
	return nil
}

func (c *Conn) reportWritten(size int, autoAck []session.Tag) {
	if s := c.session.Load(); s != nil {
		if len(autoAck) > 0 {
			(*s).Settle(session.Settlement{Tags: autoAck, Outcome: session.Accepted}, nil)
		}
		(*s).Written(size)
	}
}

// endSession may be called twice. The session ignores the second call.
func (c *Conn) endSession() {
	switch s := c.session.Load(); {
	case s == nil:
	case c.dismissed.Load():
		(*s).Evict()
	default:
		(*s).Abandon()
	}
}

func (c *Conn) logEnd(cause error) {
	_, socketFailed := errors.AsType[*net.OpError](cause)
	if errors.Is(cause, ErrClosing) || errors.Is(cause, io.EOF) || errors.Is(cause, net.ErrClosed) || socketFailed {
		c.Logger.Debug("connection closed", "cause", cause)
	} else {
		c.Logger.Warn("closing connection", "error", cause)
	}
}

// maxReasonSize bounds the text of a refusal, which may quote the client.
const maxReasonSize = 2 << 10

// Shorten cuts the reason for a refusal to a size that fits in a frame of any protocol.
func Shorten(reason string) string {
	if len(reason) <= maxReasonSize {
		return reason
	}
	return strings.ToValidUTF8(reason[:maxReasonSize], "") + "..."
}
