package openmq

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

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
	// maxWriteSize is how much a client must take within the stall timeout.
	maxWriteSize = 1 << 20
	// drainTimeout is how long a node that is shutting down waits for the replies it owes.
	drainTimeout = time.Second
	// lingerTimeout is how long a client has to read its last packets. Closing at
	// once, with its requests unread, would reset the connection and lose them.
	lingerTimeout = time.Second
)

// connection is one client's socket. It implements session.Client.
type connection struct {
	server *Server
	socket net.Conn
	logger hclog.Logger
	out    outbox

	// ctx ends with the connection. Only the first cause counts.
	ctx context.Context
	end context.CancelCauseFunc

	// These are set by the handshake, and then greeted is: to the addresses that
	// the client was last told.
	session         *session.Connection
	highlyAvailable bool
	extended        bool // it speaks Quorate's extensions
	followsList     bool // it takes new address lists, and moves on when dismissed
	mustSeat        bool // it cannot be sent on from a full node
	seated          bool // it has taken one of the node's seats
	acksEarly       bool // see session.AcknowledgeEarly
	tolerated       bool // it came while the node was draining, and cannot be redirected
	loggedIn        atomic.Pointer[time.Time]
	greeted         atomic.Pointer[advice]

	toldRevision atomic.Uint64 // the latest QuorateRevision in a reply

	// These belong to the reader.
	in      *packet.Reader
	scratch scratch
	waiting chan struct{} // holds a token for each request that runs beside the reader
	helpers sync.WaitGroup

	sessionsCreated int // the reader's too

	writeDeadline time.Time // the writer's

	browsing  chan struct{}      // holds a token for each request that is browsing
	dismissed chan time.Duration // carries the time allowed for the replies owed
}

func newConnection(s *Server, socket net.Conn, first []byte) *connection {
	c := &connection{
		server:    s,
		socket:    socket,
		logger:    s.config.Logger.With("remote", socket.RemoteAddr().String()),
		in:        packet.NewReader(io.MultiReader(bytes.NewReader(first), socket), maxLoginPacketSize),
		waiting:   make(chan struct{}, maxWaiting),
		browsing:  make(chan struct{}, maxBrowsing),
		dismissed: make(chan time.Duration, 1),
	}
	c.ctx, c.end = context.WithCancelCause(context.Background())
	c.out.fail, c.out.wake = c.end, make(chan struct{}, 1)
	return c
}

// serve runs the connection, as its reader, until every goroutine of it has ended.
func (c *connection) serve() {
	c.helpers.Go(c.writePackets)
	c.helpers.Go(c.closeSocketAtEnd)
	err := c.handshake()
	if err == nil {
		err = c.readRequests()
	}
	if errors.Is(err, errLeaving) {
		c.readToEnd()
	}
	c.end(err)
	switch {
	case c.session == nil:
	case c.out.leaving.Load():
		c.session.Evict()
	default:
		c.session.Abandon()
	}
	c.helpers.Wait()
	c.logEnd(context.Cause(c.ctx))
}

// readToEnd reads until the client, or the linger timeout, closes. It takes no more
// requests, but still hears which acknowledged messages have reached the application.
func (c *connection) readToEnd() {
	for p := new(packet.Packet); c.session != nil && c.read(p) == nil; {
		if p.Type == packet.PingReply {
			c.session.AnswerArrived(p.CID)
		}
	}
	_, _ = io.Copy(io.Discard, c.socket)
}

// errLeaving ends a connection whose last packet has been chosen.
var errLeaving = errors.New("the connection was closed in order")

func (c *connection) logEnd(cause error) {
	_, socketFailed := errors.AsType[*net.OpError](cause)
	if errors.Is(cause, errLeaving) || errors.Is(cause, io.EOF) || socketFailed {
		c.logger.Debug("connection closed", "cause", cause)
	} else {
		c.logger.Warn("closing connection", "error", cause)
	}
}

// dismiss ends the connection in order: it takes no more requests, waits up to
// patience for the replies that are owed, and sends farewell if it is not nil.
func (c *connection) dismiss(farewell *packet.Packet, patience time.Duration) {
	if c.out.leave(farewell) {
		c.dismissed <- patience
	}
}

// closeSocketAtEnd is what interrupts a reader or a writer that is blocked.
func (c *connection) closeSocketAtEnd() {
	defer c.out.wakeWriter() // to see that the connection has ended
	defer c.socket.Close()
	select {
	case patience := <-c.dismissed:
		c.pause(patience)
		c.out.forgive()
		c.pause(lingerTimeout)
		c.end(errLeaving)
	case <-c.ctx.Done():
	}
}

// pause waits for d, or until the connection ends.
func (c *connection) pause(d time.Duration) {
	select {
	case <-time.After(d):
	case <-c.ctx.Done():
	}
}

func (c *connection) readRequests() error {
	var p packet.Packet
	for {
		if err := c.readRequest(&p); err != nil {
			return err
		}
		p.Body = nil // an idle connection must not pin a large body
		if err := c.out.awaitRoom(c.ctx); err != nil {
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
	screened, _ := errors.AsType[*packet.ScreenedError](err)
	if err != nil && oversized == nil && screened == nil {
		return err
	}
	if p.Type == packet.PingReply && err == nil { // which counts even while the connection is leaving
		c.session.AnswerArrived(p.CID)
		return nil
	}
	r, ok := c.accept(p)
	switch {
	case !ok:
		return errLeaving
	case screened != nil:
		c.session.Refuse(c.sendOf(p), screened, r.done())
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
	c.session.Refuse(c.sendOf(p), cause, r.finish)
	return nil
}

// screen refuses a large message that its destination would, before it is read.
func (c *connection) screen(p *packet.Packet, bodySize int) error {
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

func (c *connection) writePackets() {
	for {
		if <-c.out.wake; c.ctx.Err() != nil {
			return
		}
		b, last := c.out.take()
		if b != nil {
			if err := b.writeTo(c.write); err != nil {
				c.end(err)
				return
			}
			if b.delivered > 0 {
				c.session.Written(b.delivered)
			}
			c.out.release(b)
		}
		if last {
			// The Java client reconnects on the end of the stream, not on GOODBYE.
			if socket, ok := c.socket.(interface{ CloseWrite() error }); ok {
				_ = socket.CloseWrite() // the linger timeout closes it anyway
			}
			return
		}
	}
}

func (c *connection) write(data []byte) error {
	timeout := c.server.config.stallTimeout
	for piece := range slices.Chunk(data, maxWriteSize) {
		// Moving a deadline costs a good part of a small write, so it is set a little late and seldom.
		if time.Until(c.writeDeadline) < timeout {
			c.writeDeadline = time.Now().Add(timeout + timeout/32)
			_ = c.socket.SetWriteDeadline(c.writeDeadline) // fails only if writing will
		}
		if _, err := c.socket.Write(piece); errors.Is(err, os.ErrDeadlineExceeded) {
			return fmt.Errorf("the client has stopped reading for %v", timeout)
		} else if err != nil {
			return err
		}
		if len(piece) == maxWriteSize && c.greeted.Load() != nil {
			c.session.Written(0) // or a slow reader of a large message would pass for a stalled one
		}
	}
	return nil
}

// Throttle uses the connection's credit, never a producer's: a Java producer
// that is out of credit when its connection fails can stay blocked for ever.
func (c *connection) Throttle(paused bool) {
	credit := int32(packet.Unlimited)
	if paused {
		credit = 0
	}
	c.out.send(packet.New(packet.ResumeFlow).SetInt(packet.JMQSize, credit))
}

// Drop closes the socket, leaving requests unanswered. A client that was evicted is told why.
func (c *connection) Drop(cause error) {
	if !errors.Is(cause, session.ErrEvicted) {
		c.end(cause)
		return
	}
	c.logger.Warn("closing connection", "error", cause)
	c.dismiss(goodbye(packet.GoodbyeError, cause.Error()), 0)
}
