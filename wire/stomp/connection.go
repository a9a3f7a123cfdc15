package stomp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/internal/messageid"
	"github.com/quoratemq/quorate/wire/session"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

// frameLimits allow for the escapes of the largest head that can be stored.
var frameLimits = frame.Limits{Head: 2 * message.MaxHeadSize, Headers: 1024, Body: message.MaxBodySize}

// connection translates one client's frames. It implements conn.Handler.
type connection struct {
	server   *Server
	out      writer
	receipts receipts
	ctx      context.Context // ends with the connection

	// These are set by the login.
	session *session.Connection
	version frame.Version
	names   namespace
	headers headerReader

	// These belong to the reader.
	in            *frame.Reader
	ids           messageid.Source
	message       message.Message // reused for each SEND
	plain         *senders        // for sends outside transactions
	transactions  transactions
	subscriptions subscriptions
	temporaries   temporaries
	replies       replies
	misnamedAck   bool // a warning about the id of an ACK has been logged

	head         frame.Frame  // reused for deliveries, which the session makes one at a time
	browsers     atomic.Int32 // how many are running
	droppedReply atomic.Bool  // a warning about a dropped reply has been logged
}

func (s *Server) newConnection(base *conn.Conn) *connection {
	c := &connection{
		server: s, out: writer{Conn: base}, ctx: base.Context(), in: frame.NewReader(base, loginLimits),
		subscriptions: subscriptions{byID: map[string]*subscription{}, bySource: map[int64]*subscription{}},
		transactions:  transactions{byName: map[string]*transaction{}},
		temporaries:   temporaries{inUse: map[message.Destination]bool{}},
	}
	c.receipts.out = &c.out
	return c
}

// Serve logs the client in and handles its frames.
func (c *connection) Serve() error {
	err := c.logIn()
	if err == nil {
		err = c.readFrames()
	}
	if errors.Is(err, io.EOF) && c.session != nil {
		// A client that has closed only its own half of the socket still gets its receipts.
		c.session.SetStarted(false)
		c.out.Close(nil, conn.DrainTimeout)
		return conn.ErrClosing
	}
	return err
}

func (c *connection) readFrames() error {
	var f frame.Frame
	c.in.Memory = frameMemory{Conn: c.out.Conn, names: c.names, frame: &f}
	for {
		err := c.readFrame(&f)
		if err != nil && !badFrame(err) {
			return err
		}
		receipt := f.Get(headerReceipt)
		if len(receipt) > maxLabelSize {
			receipt, err = "", fmt.Errorf("the receipt header has %d bytes, and the limit is %d", len(receipt), maxLabelSize)
		}
		r := c.receipts.accept(receipt)
		if r == nil {
			return conn.ErrClosing
		}
		if err == nil {
			if err = c.handle(r, &f); err != nil {
				err = fmt.Errorf("%s: %w", f.Command, err)
			}
		}
		if err != nil {
			c.receipts.answer(r, err)
			return conn.ErrClosing
		}
		f.Body = nil // an idle connection must not pin a large body
		if err := c.out.FinishRequest(); err != nil {
			return err
		}
	}
}

// conversionFactor is about how many times its size a body of JSON takes while it is converted.
const conversionFactor = 4

// frameMemory gives a frame.Reader its memory.
type frameMemory struct {
	*conn.Conn
	names namespace
	frame *frame.Frame // the one that is being read
}

func (m frameMemory) ReserveBody(size int) error {
	to, err := m.names.parse((&fields{Frame: m.frame}).qualifiedDestination(headerDestinationType))
	if err != nil {
		to = message.Destination{} // it is refused once it has been read
	}
	if kind := strings.ToLower(m.frame.Get(headerBodyKind)); kind == "map" || kind == "stream" {
		size *= conversionFactor
	}
	return m.Reserve(to, size)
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

// handle acts on one frame. Unless it returns an error, it answers the frame, now or later.
func (c *connection) handle(r *request, received *frame.Frame) (err error) {
	f := &fields{Frame: received}
	switch f.Command {
	case frame.Send:
		return c.send(r, f)
	case frame.Ack, frame.Nack:
		return c.settle(r, f)
	case frame.Subscribe:
		return c.subscribe(r, f)
	case frame.Unsubscribe:
		err = c.unsubscribe(r, f)
	case frame.Begin:
		err = c.transactions.begin(f, c.session)
	case frame.Commit, frame.Abort:
		err = c.endTransaction(r, f)
	case frame.Disconnect:
		return c.disconnect(r)
	case frame.Connect, frame.Stomp:
		return errors.New("the client has already logged in")
	default:
		return errors.New("only a server sends this frame")
	}
	if err == nil {
		c.receipts.answer(r, nil)
	}
	return err
}

// disconnect is answered once all earlier frames are, and the client's messages are back in their queues.
func (c *connection) disconnect(r *request) error {
	c.session.SetStarted(false)
	c.out.Close(nil, session.RequestTimeout)
	if err := c.out.AwaitOthersAnswered(c.ctx); err != nil {
		return err
	}
	if err := c.out.AwaitWritten(c.ctx); err != nil {
		return err
	}
	c.receipts.answer(r, c.session.Close(c.ctx))
	return conn.ErrClosing
}

// drop closes the connection, leaving frames unanswered.
func (c *connection) drop(cause error) {
	if errors.Is(cause, session.ErrEvicted) {
		c.out.dismiss(cause, 0)
	} else {
		c.out.End(cause)
	}
}
