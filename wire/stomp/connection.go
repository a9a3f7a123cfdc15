package stomp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/auth"
	"github.com/quoratemq/quorate/wire/internal/messageid"
	"github.com/quoratemq/quorate/wire/session"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

const (
	// drainTimeout is how long a connection that is sent away waits for the answers that it is owed.
	drainTimeout = time.Second
	// maxReasonSize bounds the text of an ERROR, which may quote the client.
	maxReasonSize = 2 << 10
)

// frameLimits leave room for the escapes of the largest head that can be stored.
var frameLimits = frame.Limits{Head: 2 * message.MaxHeadSize, Headers: 1024, Body: message.MaxBodySize}

// connection is one client. It implements session.Client.
type connection struct {
	server    *Server
	socket    *socket
	transport transport
	peer      auth.Peer
	logger    hclog.Logger
	out       outbox

	// ctx ends with the connection. Only the first cause counts.
	ctx context.Context
	end context.CancelCauseFunc

	// These are set by the login, before the writer starts.
	seated    bool // it counts towards the node's limit
	session   *session.Connection
	version   frame.Version
	names     namespace
	user      string
	heartBeat time.Duration // the longest that the client will go without bytes, if not zero

	// These belong to the reader.
	in           *frame.Reader
	ids          messageid.Source
	message      message.Message
	plain        *sender
	transactions map[string]*transaction
	spare        []*sender // of transactions that have ended
	transacted   []*subscription
	temporaries  temporaries
	replies      replies
	misnamedAck  bool // has been logged

	subscriptions subscriptions
	head          frame.Frame // belongs to Deliver
	browsers      sync.WaitGroup
	listings      atomic.Int32 // the browsers that are under way

	dismissed   atomic.Bool // for reasons that are not the client's
	refused     atomic.Bool
	missedReply atomic.Bool
}

func newConnection(s *Server, socket *socket, t transport, peer auth.Peer) *connection {
	c := &connection{
		server: s, socket: socket, transport: t, peer: peer,
		logger: s.config.Logger.With("remote", socket.RemoteAddr().String()),
		in:     frame.NewReader(t, loginLimits),
	}
	c.ctx, c.end = context.WithCancelCause(context.Background())
	c.out.end, c.out.wake = c.end, make(chan struct{}, 1)
	return c
}

// serve runs the connection, as its reader, until every goroutine of it has ended.
func (c *connection) serve() {
	context.AfterFunc(c.ctx, c.socket.close)
	defer c.out.close()
	err := c.logIn()
	var writer sync.WaitGroup
	writer.Go(c.writeFrames)
	if err == nil {
		err = c.readFrames()
	}
	switch {
	case errors.Is(err, errLeaving):
		_, _ = io.Copy(io.Discard, c.transport) // until the client, or the linger timeout, closes
	case errors.Is(err, io.EOF) && c.session != nil:
		// A client that has closed only its own half still gets its receipts.
		c.session.Stop(0)
		c.out.leave(nil, drainTimeout)
	default:
		c.end(err)
	}
	writer.Wait()
	c.end(err)
	c.browsers.Wait()
	c.endSession()
	if c.seated {
		c.server.config.Broker.ConnectionLimit().Leave()
	}
	c.logEnd(context.Cause(c.ctx))
}

// endSession does nothing the second time.
func (c *connection) endSession() {
	switch {
	case c.session == nil:
	case c.dismissed.Load():
		c.session.Evict()
	default:
		c.session.Abandon()
	}
}

func (c *connection) logEnd(cause error) {
	_, socketFailed := errors.AsType[*net.OpError](cause)
	if errors.Is(cause, errLeaving) || errors.Is(cause, io.EOF) || errors.Is(cause, net.ErrClosed) || socketFailed {
		c.logger.Debug("connection closed", "cause", cause)
	} else {
		c.logger.Warn("closing connection", "error", cause)
	}
}

// dismiss sends the client away, after waiting up to patience for the answers that it is owed.
// It is quiet: clients retry all through an outage, which the node logs once.
func (c *connection) dismiss(reason error, patience time.Duration) {
	c.dismissed.Store(true)
	c.out.leave(errorFrame(reason, ""), patience)
}

func errorFrame(reason error, receipt string) *frame.Frame {
	text := reason.Error()
	if len(text) > maxReasonSize {
		text = strings.ToValidUTF8(text[:maxReasonSize], "") + "..."
	}
	f := frame.New(frame.Error, "message", text, headerContentType, "text/plain;charset=utf-8")
	if receipt != "" {
		f.Add("receipt-id", receipt)
	}
	f.Body = []byte(text)
	return f
}

// answer gives a frame's outcome. STOMP has no refusal that leaves the connection open.
func (c *connection) answer(d *debt, err error) {
	switch {
	case err == nil:
		c.out.settle(d, nil)
	case errors.Is(err, errLeaving):
	case errors.Is(err, session.ErrUnknown) || c.ctx.Err() != nil:
		c.out.leave(nil, 0)
	default:
		if !c.refused.Swap(true) {
			c.logger.Warn("refusing a frame, which closes its connection", "error", err)
		}
		c.out.settle(d, errorFrame(err, d.receipt))
	}
}

func (c *connection) readFrames() error {
	var f frame.Frame
	for {
		err := c.readFrame(&f)
		if err != nil && !badFrame(err) {
			return err
		}
		receipt := f.Get(headerReceipt)
		if len(receipt) > maxLabelSize {
			receipt, err = "", fmt.Errorf("the receipt header has %d bytes, and the limit is %d", len(receipt), maxLabelSize)
		}
		d := c.out.owe(receipt)
		if d == nil {
			return errLeaving
		}
		if err == nil {
			if err = c.handle(d, &f); err != nil {
				err = fmt.Errorf("%s: %w", f.Command, err)
			}
		}
		if err != nil {
			c.answer(d, err)
			return errLeaving
		}
		if err := c.out.awaitRoom(c.ctx); err != nil {
			return err
		}
		if c.session.Admit(c.ctx) != nil {
			return errLeaving // whatever ended the session has seen to the rest
		}
	}
}

func badFrame(err error) bool {
	return errors.Is(err, frame.ErrMalformed) || errors.Is(err, frame.ErrTooLarge)
}

func (c *connection) readFrame(f *frame.Frame) error {
	if err := c.in.ReadHead(f); err != nil {
		return err
	}
	if c.version == frame.V10 {
		trimPadding(f)
	}
	c.in.Limits.Body = loginLimits.Body
	if f.Command == frame.Send {
		c.in.Limits.Body = frameLimits.Body
		if d, err := c.names.parse((&fields{Frame: f}).qualifiedDestination(headerDestinationType)); err == nil {
			c.in.Limits.Body = c.session.BodyLimit(d)
		}
	}
	return c.in.ReadBody(f)
}

// handle acts on one frame. Unless it returns an error, it sees to the answer.
func (c *connection) handle(d *debt, received *frame.Frame) (err error) {
	f := &fields{Frame: received}
	switch f.Command {
	case frame.Send:
		return c.send(d, f)
	case frame.Ack:
		return c.acknowledge(d, f)
	case frame.Nack:
		return c.reject(d, f)
	case frame.Subscribe:
		return c.subscribe(d, f)
	case frame.Unsubscribe:
		err = c.unsubscribe(d, f)
	case frame.Begin:
		err = c.begin(f)
	case frame.Commit, frame.Abort:
		err = c.conclude(d, f)
	case frame.Disconnect:
		return c.disconnect(d)
	case frame.Connect, frame.Stomp:
		return errors.New("the client has already logged in")
	default:
		return errors.New("only a server sends this frame")
	}
	if err == nil {
		c.answer(d, nil)
	}
	return err
}

// disconnect is answered once all earlier frames are, and the client's messages are back in their queues.
func (c *connection) disconnect(d *debt) error {
	c.session.Stop(0)
	c.out.leave(nil, session.RequestTimeout)
	if err := c.out.awaitTurn(c.ctx, d); err != nil {
		return err
	}
	if err := c.out.awaitWritten(c.ctx); err != nil {
		return err
	}
	c.answer(d, c.session.Close(c.ctx))
	return errLeaving
}

// Throttle has no frame to send. A client that outruns the cluster is held by Admit.
func (c *connection) Throttle(bool) {}

// Drop closes the connection, leaving frames unanswered.
func (c *connection) Drop(cause error) {
	if errors.Is(cause, session.ErrEvicted) {
		c.dismiss(cause, 0)
	} else {
		c.end(cause)
	}
}
