package openmq

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/openmq/packet"
	"github.com/quoratemq/quorate/wire/session"
)

const (
	// maxWaiting bounds the requests of one connection that wait for the cluster
	// at the same time. A client has at most one for each of its sessions.
	maxWaiting = 1024
	// maxBrowsing bounds those of them that list or fetch a queue's messages.
	maxBrowsing = 4
	// keptProperties is the longest list of properties that is reused for the next packet.
	keptProperties = 128
	// maxSkippedSize is the largest oversized message that is read and discarded. A larger one ends the connection.
	maxSkippedSize = 4 * packet.MaxSize
)

// connection translates one client's packets. It implements conn.Handler.
type connection struct {
	server *Server
	out    writer
	ctx    context.Context // ends with the connection

	// The login sets these.
	capabilities
	session    *session.Connection
	redirector atomic.Pointer[redirector]

	// These are safe for concurrent use.
	sessions     *sessions
	consumers    *consumers
	browsers     browsers
	chunk        chunk
	toldRevision atomic.Uint64       // the latest QuorateRevision in a reply
	waiting      *semaphore.Weighted // counts the requests that run beside the reader
	browsing     *semaphore.Weighted // counts those of them that are browsing

	// These belong to the reader.
	in              *packet.Reader
	scratch         scratch
	sessionsCreated int
}

func (s *Server) newConnection(c *conn.Conn) *connection {
	return &connection{
		server: s, out: writer{c}, ctx: c.Context(),
		in:        packet.NewReader(c, maxLoginPacketSize),
		waiting:   semaphore.NewWeighted(maxWaiting),
		sessions:  newSessions(),
		consumers: &consumers{byID: map[int64]*session.Receiver{}},
		browsing:  semaphore.NewWeighted(maxBrowsing),
	}
}

// Serve logs the client in and handles its requests.
func (c *connection) Serve() error {
	err := c.logIn()
	if err == nil {
		err = c.readRequests()
	}
	if errors.Is(err, conn.ErrClosing) {
		c.readToEnd()
	}
	return err
}

// logIn runs the handshake and opens the session. Nothing reaches the cluster before the
// password has been checked, so an attempt that is abandoned leaves no trace.
func (c *connection) logIn() (err error) {
	h := handshake{server: c.server, out: c.out, in: c.in}
	if err := h.run(); err != nil {
		return err
	}
	c.capabilities, c.chunk.size = h.client, h.client.chunkSize
	callbacks := session.Client{Drop: c.drop, Throttle: c.throttle, Probe: func() { c.throttle(true) }, Ready: c.chunk.ready}
	if c.session, err = c.server.config.Broker.Connect(h.options, callbacks); err != nil {
		return h.refuseLogin(err)
	}
	c.out.LoggedIn(c.session, 0)
	c.in.Limit, c.in.Precheck, c.in.Memory = packet.MaxSize, c.precheck, c.out.Conn
	c.out.Send(func(b *conn.Batch) {
		// In one step with the reply, so that the redirector's packets cannot come before it.
		c.redirector.Store(h.newRedirector())
		c.out.encode(b, packet.NewReply(packet.Authenticate, h.loginCID, packet.StatusOK))
	})
	return nil
}

// readToEnd reads until the socket closes. It takes no more requests, but still tells the
// session of each PING_REPLY, which shows that an acknowledged message has reached the application.
func (c *connection) readToEnd() {
	c.in.Limit = maxLoginPacketSize // anything larger is skipped, and needs no memory
	for p := new(packet.Packet); c.session != nil; {
		if err := readPacket(c.in, p); err != nil && !errors.Is(err, message.ErrTooLarge) {
			return
		}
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
		if cap(p.Properties) > keptProperties {
			p.Properties, c.scratch.message.Properties = nil, nil
		}
		if err := c.out.FinishRequest(); err != nil {
			return err
		}
	}
}

func (c *connection) readRequest(p *packet.Packet) error {
	err := readPacket(c.in, p)
	oversized, _ := errors.AsType[*packet.SizeError](err)
	refused, _ := errors.AsType[*packet.PrecheckError](err)
	if err != nil && oversized == nil && refused == nil {
		return err
	}
	if p.Type == packet.PingReply && err == nil { // which counts even while the connection is closing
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

// refuseOversized keeps the connection open if a reply can tell the client which message was refused.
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

// precheck refuses a message that is too large for its destination, before its body is read.
func (c *connection) precheck(p *packet.Packet, bodySize int) error {
	destination := p.Message().Destination
	if limit := c.session.BodyLimit(destination); bodySize > limit {
		return session.BodyTooLarge(destination, bodySize, limit)
	}
	return nil
}

func readPacket(in *packet.Reader, p *packet.Packet) error {
	err := in.Read(p)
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
	c.out.Logger.Warn("closing connection", "error", cause)
	// A client that reconnected by itself would hide from its application that messages were dropped.
	c.out.dismiss(goodbye(packet.GoodbyeError, cause.Error()).SetBool(packet.JMQExit, errors.Is(cause, session.ErrStuck)), 0)
}

// closeGrace is how long the other threads of a closing Java client have to send a request that shows that they are active.
const closeGrace = 50 * time.Millisecond

// closeOnRequest acts on the client's GOODBYE. The Java client stops reading at the reply, and
// any other thread then waits two minutes for its own reply. The end of the stream wakes all threads,
// and close still succeeds. So the reply is left out if another request is unanswered.
func (c *connection) closeOnRequest(r request) {
	manyThreads := !c.extended && c.sessionsCreated > 1
	r.wait(func(ctx context.Context) {
		err := c.session.Close(ctx)
		if err == nil && manyThreads {
			_ = clock.Sleep(ctx, closeGrace) // an error means that the connection has ended
		}
		if err != nil || c.extended || c.out.Pending() <= 1 {
			r.finish(err)
		}
		c.out.dismiss(nil, 0)
	})
}
