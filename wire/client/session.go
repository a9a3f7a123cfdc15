package client

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/quoratemq/quorate/partition/watch"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// AckMode says how a session's messages are acknowledged.
type AckMode uint8

const (
	// AutoAck acknowledges each message before Receive returns it, at the cost
	// of a round trip for each persistent one.
	AutoAck AckMode = iota + 1
	// ClientAck leaves each message to [Message.Ack] or [Message.AckAsync].
	ClientAck
	// DupsOKAck acknowledges each message as Receive returns it, without
	// waiting. If the process dies, the last few may be delivered again.
	DupsOKAck
	// Transacted makes sends and receipts take effect together, at [Session.Commit].
	Transacted
)

// Session groups producers and consumers under one acknowledgement mode and one
// transaction. It is safe for concurrent use, but work that overlaps a Commit or
// Rollback may fall on either side of it.
type Session struct {
	conn *Conn
	mode AckMode
	registration

	producers  []*Producer
	consumers  []*Consumer
	cached     map[Destination]*Producer // the producers that Send made
	unreported backlog                   // the failures of those that were released without a Close, for Close to report

	tx          *transaction
	suspended   map[XID]*transaction
	settling    int          // commits and calls of returnDeliveries in progress, which new work waits for
	returning   []*delivery  // seen messages that returnDeliveries has not yet returned to the broker
	xaRollbacks int          // XA rollbacks in progress, which keep deliveries stopped
	stops       int          // STOPs on this socket that still need a START, since OpenMQ counts them
	deleting    int          // consumers that the broker has yet to remove
	changed     watch.Signal // one of the above, or closed, changed
}

// registration is what the broker knows of a session, producer or consumer.
type registration struct {
	socket   *socket // where it was last opened
	id       int64
	closed   bool // it takes no new work
	released bool // it is not to be opened again
}

// NewSession opens a session.
func (c *Conn) NewSession(ctx context.Context, mode AckMode) (*Session, error) {
	if mode < AutoAck || mode > Transacted {
		return nil, invalid("unknown acknowledgement mode %d", mode)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	s := &Session{conn: c, mode: mode, cached: make(map[Destination]*Producer), suspended: make(map[XID]*transaction)}
	err := c.usable()
	if err == nil {
		err = c.retry(ctx, func(sock *socket) error { return s.open(ctx, sock) })
	}
	if err = cmp.Or(err, c.usable()); err != nil {
		s.release()
		return nil, err
	}
	return s, nil
}

func (s *Session) open(ctx context.Context, sock *socket) error {
	return sock.ask(s.withAckMode(packet.New(packet.CreateSession)), func(r *request) {
		if r.err != nil {
			return
		}
		if s.socket == nil {
			s.conn.sessions = append(s.conn.sessions, s)
		}
		if s.socket, s.id, s.stops = sock, r.reply.Int(packet.JMQSessionID), 0; s.released {
			s.release()
		}
	}).wait(ctx)
}

func (s *Session) withAckMode(p *packet.Packet) *packet.Packet {
	if s.mode == Transacted {
		return p
	}
	modes := [...]int32{AutoAck: packet.AckModeAuto, ClientAck: packet.AckModeClient, DupsOKAck: packet.AckModeDupsOK}
	return p.SetInt(packet.JMQAckMode, modes[s.mode])
}

func (s *Session) packet(t packet.Type) *packet.Packet {
	return packet.New(t).SetLong(packet.JMQSessionID, s.id)
}

// reopen restores the session on a new socket. If the broker refuses a producer or consumer for good, only that one
// fails.
func (s *Session) reopen(ctx context.Context, sock *socket) error {
	if s.released {
		return nil
	}
	if err := s.open(ctx, sock); err != nil {
		return err
	}
	for _, c := range slices.Clone(s.consumers) {
		if err := c.open(ctx, sock); sock.refusedForGood(ctx, err) {
			c.release(err)
			s.unreported.note(c.backlog.failure)
		} else if err != nil && !c.released {
			return err
		}
	}
	for _, p := range slices.Clone(s.producers) {
		if err := p.open(ctx, sock); sock.refusedForGood(ctx, err) {
			p.release(err)
			s.unreported.note(p.backlog.failure)
		} else if err != nil && !p.released {
			return err
		}
	}
	return nil
}

func (s *Session) usable() error {
	if s.conn.err == nil && s.closed {
		return ErrClosed
	}
	return s.conn.err
}

// wake makes every call that waits on the session check its condition again.
func (s *Session) wake() {
	s.changed.Notify()
	for _, p := range s.producers {
		p.changed.Notify()
	}
	for _, c := range s.consumers {
		c.changed.Notify()
	}
}

// Close closes the session's producers and consumers as their own Close does,
// rolls back its transaction, and returns its unacknowledged messages to the
// broker. Closing again does nothing.
func (s *Session) Close() error {
	ctx, cancel := s.conn.closeContext()
	defer cancel()
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if s.closed {
		return nil
	}
	return s.conn.closeSessions(ctx, []*Session{s})
}

func (c *Conn) closeSessions(ctx context.Context, sessions []*Session) error {
	for _, s := range sessions {
		s.closed = true
		s.wake()
	}
	var errs []error
	var last []*request
	for _, s := range sessions {
		for _, p := range slices.Clone(s.producers) {
			errs = append(errs, p.backlog.flush(ctx, c, 0))
		}
		for _, consumer := range slices.Clone(s.consumers) {
			errs = append(errs, consumer.backlog.flush(ctx, c, 0))
		}
		errs = append(errs, s.unreported.flush(ctx, c, 0), s.settled(ctx))
		if tx := s.tx; tx != nil && !tx.socket.extended {
			s.rollBackOnClose() // OpenMQ counts a delivery twice if its consumer goes first
		}
		for _, consumer := range slices.Clone(s.consumers) {
			consumer.release(c.withOutage(ErrClosed))
		}
	}
	for _, s := range sessions {
		// The broker may work on requests side by side, and must learn which
		// messages were never seen before the session returns them all.
		_ = c.until(ctx, 0, &s.changed, func() bool { return s.deleting == 0 })
		if !s.released {
			last = append(last, s.release())
		}
	}
	for _, r := range last {
		awaitRelease(ctx, r)
	}
	return errors.Join(errs...)
}

// awaitRelease waits until the broker has released something, so that its name and messages are free when Close
// returns. A failure needs no report, since the broker releases it anyway when the socket closes. r may be nil.
func awaitRelease(ctx context.Context, r *request) {
	if r != nil {
		_ = r.wait(ctx)
	}
}

// release ends the session at once, and returns the request that tells the broker.
func (s *Session) release() *request {
	c, sock := s.conn, s.socket
	s.closed, s.released = true, true
	c.sessions = without(c.sessions, s)
	if sock == nil {
		return nil
	}
	cause := c.withOutage(ErrClosed)
	for _, p := range slices.Clone(s.producers) {
		p.release(cause)
	}
	for _, consumer := range slices.Clone(s.consumers) {
		consumer.release(cause)
	}
	s.rollBackOnClose()
	// After a reconnect, the broker may have redelivered this session's message through another session's consumer.
	sock.redeliver(slices.DeleteFunc(s.failUnacked(cause), func(d *delivery) bool { return d.deliveredBy.session == s }), true, nil)
	for d := range c.sources.deliveries() {
		if d.deliveredBy.session == s {
			d.socket = nil
		}
	}
	s.wake()
	return sock.ask(s.packet(packet.DestroySession), nil)
}

func without[T comparable](items []T, item T) []T {
	return slices.DeleteFunc(items, func(other T) bool { return other == item })
}
