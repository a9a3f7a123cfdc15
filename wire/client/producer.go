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
	endpoint
	defaults sendConfig

	slab     *payloadSlab  // for its next message
	sequence *sendSequence // that of its latest numbered send
	bytes    int           // in the backlog
	credit   int           // sends that the broker allows; negative for any
	users    int           // calls of Session.Send that are using it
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
	p := &Producer{endpoint: endpoint{session: s, destination: to}, defaults: defaults}
	err := s.conn.retry(ctx, func(sock *socket) error { return p.open(ctx, sock) })
	if err = cmp.Or(s.usable(), err); err != nil {
		p.release(err)
		return nil, err
	}
	return p, nil
}

func (p *Producer) open(ctx context.Context, sock *socket) error {
	s := p.session
	if wanted, err := p.prepareOpen(ctx, sock); !wanted {
		return err
	}
	return sock.ask(s.packet(packet.AddProducer).SetTarget(p.destination.d), func(r *request) {
		if r.err != nil {
			return
		}
		if p.socket == nil {
			s.producers = append(s.producers, p)
		}
		p.socket, p.id, p.credit = sock, r.reply.Int(packet.JMQProducerID), creditIn(r.reply)
		sock.producers[p.id] = p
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
	return p.flush(ctx, p.session.conn.config.asyncSendTimeout)
}

// Close flushes the producer, for at most the close timeout, and returns what
// Flush does. Sends that are still unconfirmed then fail. Closing again does nothing.
func (p *Producer) Close() error {
	return p.close(func(context.Context) *request { return p.release(p.session.conn.withOutage(ErrClosed)) })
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
	if err := config.fill(draft, m, p.destination, c.jmsxProperties); err != nil {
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
	s.id.id = c.ids.Next(now)
	s.message.ID, s.message.Expiration, s.message.DeliveryTime = s.id.id, after(now, s.ttl), after(now, s.delay)
	if s.tx = p.session.tx; s.tx != nil {
		s.tx.add()
		if c.config.jmsx&JMSXProducerTXID != 0 {
			s.message.Properties.Set("JMSXProducerTXID", message.String(s.tx.name()))
		}
	}
	if p.credit > 0 {
		p.credit--
		s.creditOn, s.lastCredit = p.socket, p.credit == 0
	}
	p.backlog.count++
	p.bytes += s.size
	c.unsent.Push(s)
	if c.socket != nil {
		c.socket.dispatch(s)
	}
	return nil
}

// release ends the producer at once, and returns the request that tells the
// broker, if one is needed.
func (p *Producer) release(cause error) *request {
	s, sock := p.session, p.socket
	p.markReleased(cause)
	s.producers = without(s.producers, p)
	if s.cached[p.destination] == p {
		delete(s.cached, p.destination)
	}
	if p.backlog.count > 0 {
		s.conn.failUnsent(cause, func(other *send) bool { return other.producer == p })
	}
	if sock == nil || sock.producers[p.id] != p {
		return nil
	}
	for number, inFlight := range sock.sends {
		if inFlight.producer == p {
			delete(sock.sends, number)
			inFlight.finish(unknown(cause))
		}
	}
	delete(sock.producers, p.id)
	return sock.ask(packet.New(packet.DeleteProducer).SetLong(packet.JMQProducerID, p.id), nil)
}

// maxCachedProducers is how many idle producers a session keeps for Send.
const maxCachedProducers = 64

// Send sends one message as [Producer.Send] does, through a producer that the
// session makes and keeps for a while. It suits destinations that vary.
func (s *Session) Send(ctx context.Context, to Destination, m *Message, options ...SendOption) (MessageID, error) {
	p, err := s.cachedProducer(ctx, to)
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

func (s *Session) cachedProducer(ctx context.Context, to Destination) (*Producer, error) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if s.cached[to] == nil {
		p, err := s.newProducer(ctx, to, defaultSendConfig)
		if err != nil {
			return nil, err
		}
		for _, idle := range s.cached {
			if len(s.cached) >= maxCachedProducers && idle.users == 0 && idle.backlog.count == 0 {
				idle.release(ErrClosed)
				s.unreported.note(idle.backlog.failure)
			}
		}
		if s.cached[to] == nil {
			s.cached[to] = p
		} else {
			p.release(ErrClosed) // another call made one meanwhile
		}
	}
	p := s.cached[to]
	p.users++
	return p, nil
}
