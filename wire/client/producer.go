package client

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// Producer sends to one destination. Messages of one priority leave the
// destination in the order in which their sends were accepted.
type Producer struct {
	session     *Session
	destination Destination
	defaults    sendConfig
	registration
	err error // why it was released

	slab    *payloadSlab // for its next message
	stream  *stream      // that of its latest numbered send
	backlog backlog
	bytes   int    // in the backlog
	credit  int    // sends that the broker allows; negative for any
	changed signal // a send may now fit, or must now fail
	users   int    // calls of Session.Send that are using it
}

// NewProducer returns a producer for a destination, which the broker creates if
// it is missing and its settings allow. The options apply to every send.
func (s *Session) NewProducer(ctx context.Context, to Destination, options ...SendOption) (*Producer, error) {
	defaults, err := defaultSendConfig.with(options)
	if err != nil {
		return nil, err
	}
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	return s.newProducer(ctx, to, defaults)
}

func (s *Session) newProducer(ctx context.Context, to Destination, defaults sendConfig) (*Producer, error) {
	if err := cmp.Or(to.validate(), s.usable()); err != nil {
		return nil, err
	}
	p := &Producer{session: s, destination: to, defaults: defaults}
	err := s.conn.retry(ctx, func(l *link) error { return p.open(ctx, l) })
	if err = cmp.Or(s.usable(), err); err != nil {
		p.release(err)
		return nil, err
	}
	return p, nil
}

func (p *Producer) open(ctx context.Context, l *link) error {
	s := p.session
	if !p.destination.IsTemporary() && !p.released {
		if err := l.createDestination(ctx, p.destination); err != nil {
			return err
		}
	}
	if p.released || s.released {
		return nil
	}
	return l.ask(s.packet(packet.AddProducer).SetTarget(p.destination.d), func(r *request) {
		if r.err != nil {
			return
		}
		if p.link == nil {
			s.producers = append(s.producers, p)
		}
		p.link, p.id, p.credit = l, r.reply.Int(packet.JMQProducerID), creditIn(r.reply)
		l.producers[p.id] = p
		if p.released || s.released {
			p.release(ErrClosed)
		}
	}).wait(ctx)
}

// Destination returns where the producer sends.
func (p *Producer) Destination() Destination { return p.destination }

// Send sends m and waits until the broker confirms it, through any reconnects.
// If ctx ends first, a message that has not left this process is withdrawn;
// otherwise the error matches [ErrOutcomeUnknown]. The ID is valid in that case
// too. In a transaction, nothing is stored before Commit.
//
// As in OpenMQ, Send does not wait for a non-persistent message: Flush reports
// its failure, and SendAsync gives its outcome. [WithSendWait] changes that.
func (p *Producer) Send(ctx context.Context, m *Message, options ...SendOption) (MessageID, error) {
	var draft payload
	s, err := p.prepare(&draft, m, options)
	if err != nil {
		return MessageID{}, err
	}
	c := p.session.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	s.watched = c.config.sendWait.applies(draft.message.Persistent)
	if err := p.admit(ctx, s, &draft); err != nil || !s.watched {
		return s.id, err
	}
	if err := s.await(ctx); err != nil {
		if s.written() {
			return s.id, unknown(err)
		}
		c.failUnsent(err, func(other *send) bool { return other == s })
	}
	return s.id, s.err
}

// SendAsync queues a copy of m and returns without waiting for the broker. It
// blocks only while the send window is full or a transaction is being begun, and
// ctx bounds only that. After an error nothing was sent. A send that fails does
// not stop those queued behind it.
func (p *Producer) SendAsync(ctx context.Context, m *Message, options ...SendOption) (*Confirmation, error) {
	var draft payload
	s, err := p.prepare(&draft, m, options)
	if err != nil {
		return nil, err
	}
	s.async = true
	p.session.conn.mu.Lock()
	defer p.session.conn.mu.Unlock()
	if err := p.admit(ctx, s, &draft); err != nil {
		return nil, err
	}
	return &s.Confirmation, nil
}

// Flush waits until no send is unconfirmed. It returns the first failure since
// the last Flush among the sends that no call of Send waited for, or the first
// unknown outcome if there is one.
func (p *Producer) Flush(ctx context.Context) error {
	c := p.session.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	return p.backlog.flushWithin(ctx, c, c.config.asyncSendTimeout)
}

// Close flushes the producer, for at most the close timeout, and returns what
// Flush does. Sends that are still unconfirmed then fail. Closing again does nothing.
func (p *Producer) Close() error {
	c := p.session.conn
	ctx, cancel := c.closeContext()
	defer cancel()
	c.mu.Lock()
	defer c.mu.Unlock()
	p.closed = true
	p.changed.broadcast()
	err := p.backlog.flush(ctx, c)
	awaitRelease(ctx, p.release(c.withOutage(ErrClosed)))
	p.backlog.failure = nil // err covers what the release gave up
	return err
}

// prepare does the part of a send that needs no lock.
func (p *Producer) prepare(draft *payload, m *Message, options []SendOption) (*send, error) {
	config, err := p.defaults.with(options)
	if err != nil {
		return nil, err
	}
	c := p.session.conn
	config = c.config.forced.over(config, p.destination)
	s := &send{Confirmation: Confirmation{conn: c}, producer: p}
	if err := config.fill(draft, m, p.destination, c.stamps); err != nil {
		return nil, err
	}
	s.size = draft.message.HeadSize() + len(draft.message.Body)
	return s, nil
}

// admit waits until s fits the window, and queues it.
func (p *Producer) admit(ctx context.Context, s *send, draft *payload) error {
	c := p.session.conn
	for {
		if err := cmp.Or(p.usable(), c.interrupted(ctx)); err != nil {
			return err
		}
		ready, err := p.session.prepareWork()
		if err != nil {
			return err
		}
		fits := p.backlog.count < c.config.windowCount && p.bytes+s.size <= c.config.windowBytes
		if ready && p.credit != 0 && (fits || p.backlog.count == 0) {
			break
		}
		if err := c.wait(ctx, &p.changed); err != nil {
			return err
		}
	}
	now := time.Now()
	s.payload = p.keep(draft)
	s.id.id = c.ids.next(now)
	s.message.ID, s.message.Expiration, s.message.DeliveryTime = s.id.id, after(now, s.ttl), after(now, s.delay)
	if s.tx = p.session.tx; s.tx != nil {
		s.tx.add()
		if c.config.jmsx&JMSXProducerTXID != 0 {
			s.message.Properties.Set("JMSXProducerTXID", message.String(s.tx.name()))
		}
	}
	if p.credit > 0 {
		p.credit--
		s.creditOn, s.lastCredit = p.link, p.credit == 0
	}
	p.backlog.count++
	p.bytes += s.size
	c.unsent.Push(s)
	if c.link != nil {
		c.link.dispatch(s)
	}
	return nil
}

func (p *Producer) usable() error {
	if p.closed {
		return cmp.Or(p.session.conn.err, p.err, ErrClosed)
	}
	return p.session.usable()
}

// release ends the producer at once, and returns the request that tells the
// broker, if one is needed.
func (p *Producer) release(cause error) *request {
	s, l := p.session, p.link
	p.closed, p.released, p.err = true, true, cmp.Or(p.err, cause)
	p.changed.broadcast()
	s.producers = without(s.producers, p)
	if s.borrowed[p.destination] == p {
		delete(s.borrowed, p.destination)
	}
	if p.backlog.count > 0 {
		s.conn.failUnsent(cause, func(other *send) bool { return other.producer == p })
	}
	if l == nil || l.producers[p.id] != p {
		return nil
	}
	for number, inFlight := range l.sends.all() {
		if inFlight.producer == p {
			l.sends.take(number)
			inFlight.finish(unknown(cause))
		}
	}
	delete(l.producers, p.id)
	return l.ask(packet.New(packet.DeleteProducer).SetLong(packet.JMQProducerID, p.id), nil)
}

// maxBorrowed is how many idle producers a session keeps for Send.
const maxBorrowed = 64

// Send sends one message as [Producer.Send] does, through a producer that the
// session makes and keeps for a while. It suits destinations that vary.
func (s *Session) Send(ctx context.Context, to Destination, m *Message, options ...SendOption) (MessageID, error) {
	p, err := s.borrow(ctx, to)
	if err != nil {
		return MessageID{}, fmt.Errorf("%v: %w", to, err)
	}
	defer func() {
		s.conn.mu.Lock()
		defer s.conn.mu.Unlock()
		p.users--
	}()
	return p.Send(ctx, m, options...)
}

func (s *Session) borrow(ctx context.Context, to Destination) (*Producer, error) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if s.borrowed[to] == nil {
		p, err := s.newProducer(ctx, to, defaultSendConfig)
		if err != nil {
			return nil, err
		}
		for _, idle := range s.borrowed {
			if len(s.borrowed) >= maxBorrowed && idle.users == 0 && idle.backlog.count == 0 {
				idle.release(ErrClosed)
				s.orphans.note(idle.backlog.failure)
			}
		}
		if s.borrowed[to] == nil {
			s.borrowed[to] = p
		} else {
			p.release(ErrClosed) // another call made one meanwhile
		}
	}
	p := s.borrowed[to]
	p.users++
	return p, nil
}
