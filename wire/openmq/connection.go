package openmq

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/openmq/packet"
	"github.com/quoratemq/quorate/wire/session"
)

const (
	// maxWaiting bounds the requests of one connection that wait for the cluster
	// side by side. A client has at most one for each of its sessions.
	maxWaiting = 1024
	// maxBrowsing bounds those of them that list or fetch a queue's messages.
	maxBrowsing = 4
	// maxSkippedSize is the largest oversized message that is worth reading past.
	maxSkippedSize = 4 * packet.MaxSize
)

// connection translates one client's packets. It implements conn.Handler.
type connection struct {
	server *Server
	out    writer
	ctx    context.Context // ends with the connection
	logger hclog.Logger

	// These are set by the handshake, and then greeted is: to the addresses that
	// the client was last told.
	session         *session.Connection
	highlyAvailable bool
	extended        bool // it speaks Quorate's extensions
	followsList     bool // it takes new address lists, and moves on when dismissed
	mustSeat        bool // it cannot be sent on from a full node
	acksEarly       bool // see session.Settlement.Early
	tolerated       bool // it came while the node was draining, and cannot be redirected
	loggedIn        atomic.Pointer[time.Time]
	greeted         atomic.Pointer[advice]

	toldRevision atomic.Uint64 // the latest QuorateRevision in a reply

	sessions  *sessions
	consumers *consumers
	browsers  browsers
	chunk     chunk

	// These belong to the reader.
	in      *packet.Reader
	scratch scratch
	waiting chan struct{} // holds a token for each request that runs beside the reader

	sessionsCreated int // the reader's too

	browsing chan struct{} // holds a token for each request that is browsing
}

func (s *Server) newConnection(c *conn.Conn) *connection {
	return &connection{
		server: s, out: writer{c}, ctx: c.Context(), logger: c.Logger,
		in:        packet.NewReader(c, maxLoginPacketSize),
		waiting:   make(chan struct{}, maxWaiting),
		sessions:  newSessions(),
		consumers: &consumers{byID: map[int64]*session.Receiver{}},
		browsing:  make(chan struct{}, maxBrowsing),
	}
}

// Serve logs the client in and handles its requests.
func (c *connection) Serve() error {
	err := c.handshake()
	if err == nil {
		err = c.readRequests()
	}
	if errors.Is(err, conn.ErrClosing) {
		c.readToEnd()
	}
	return err
}

// Written has nothing to do: in this protocol, writing a message does not acknowledge it.
func (c *connection) Written(*conn.Batch) {}

// readToEnd reads until the client, or the linger timeout, closes. It takes no more
// requests, but still hears which acknowledged messages have reached the application.
func (c *connection) readToEnd() {
	for p := new(packet.Packet); c.session != nil && c.read(p) == nil; {
		if p.Type == packet.PingReply {
			c.session.AnswerArrived(uint64(p.CID))
		}
	}
}

func (c *connection) readRequests() error {
	var p packet.Packet
	for {
		if err := c.readRequest(&p); err != nil {
			return err
		}
		p.Body = nil // an idle connection must not pin a large body
		if err := c.out.AwaitCapacity(c.ctx); err != nil {
			return err
		}
		if err := c.session.Admit(c.ctx); err != nil {
			return err
		}
	}
}

func (c *connection) readRequest(p *packet.Packet) error {
	err := c.read(p)
	oversized, _ := errors.AsType[*packet.SizeError](err)
	refused, _ := errors.AsType[*packet.PrecheckError](err)
	if err != nil && oversized == nil && refused == nil {
		return err
	}
	if p.Type == packet.PingReply && err == nil { // which counts even while the connection is leaving
		c.session.AnswerArrived(uint64(p.CID))
		return nil
	}
	r, ok := c.accept(p)
	switch {
	case !ok:
		return conn.ErrClosing
	case refused != nil:
		c.send(r, p, refused)
		return nil
	case oversized != nil:
		err = c.refuseOversized(r, p, oversized)
	default:
		err = c.handle(r, p)
	}
	if err != nil {
		return fmt.Errorf("%v: %w", p.Type, err)
	}
	return nil
}

// refuseOversized keeps the connection if a reply can tell the client what was lost.
func (c *connection) refuseOversized(r request, p *packet.Packet, cause *packet.SizeError) error {
	if !p.Type.IsMessage() || !r.wantsReply || cause.Size > maxSkippedSize {
		return cause
	}
	if err := c.in.ReadItems(p); err != nil {
		return fmt.Errorf("%w: %w", cause, err)
	}
	c.send(r, p, cause)
	return nil
}

// precheck refuses a large message that its destination would, before it is read.
func (c *connection) precheck(p *packet.Packet, bodySize int) error {
	destination := p.Message().Destination
	if limit := c.session.BodyLimit(destination); bodySize > limit {
		return session.BodyTooLarge(destination, bodySize, limit)
	}
	return nil
}

func (c *connection) read(p *packet.Packet) error {
	err := c.in.Read(p)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("truncated packet: the client closed the connection in the middle of it")
	}
	return err
}

// throttle uses the connection's credit, never a producer's: a Java producer
// that is out of credit when its connection fails can stay blocked for ever.
func (c *connection) throttle(paused bool) {
	credit := int32(packet.Unlimited)
	if paused {
		credit = 0
	}
	c.out.send(packet.New(packet.ResumeFlow).SetInt(packet.JMQSize, credit))
}

// drop closes the socket, leaving requests unanswered. A client that was evicted is told why.
func (c *connection) drop(cause error) {
	if !errors.Is(cause, session.ErrEvicted) {
		c.out.End(cause)
		return
	}
	c.logger.Warn("closing connection", "error", cause)
	c.out.dismiss(goodbye(packet.GoodbyeError, cause.Error()), 0)
}
