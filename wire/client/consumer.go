package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/quoratemq/quorate/fsm/fifo"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// Consumer receives from one queue or topic, and fetches ahead into a buffer
// that is ordered by priority. Several goroutines may receive from it at once.
type Consumer struct {
	endpoint
	config consumerConfig
	source *source

	prefetch prefetch
	last     *delivery // the last one given to the application

	unsentAcks  fifo.Queue[*delivery]
	ackRequests int  // packets that await their reply
	listed      bool // in Conn.withAcks
	linger      ackLinger
}

// NewConsumer starts receiving from a destination, which the broker creates if
// it is missing and its settings allow.
func (s *Session) NewConsumer(ctx context.Context, from Destination, options ...ConsumerOption) (*Consumer, error) {
	c := &Consumer{endpoint: endpoint{session: s, destination: from}, config: consumerConfig{threshold: s.conn.config.flowThreshold}}
	c.linger.timer = s.conn.newTimer(c.endAckLinger)
	if !s.conn.config.onDemand {
		c.config.prefetch = s.conn.config.flowLimit
	}
	for _, option := range options {
		option(&c.config)
	}
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if err := cmp.Or(c.config.validate(from, s.conn.config.clientID), s.usable()); err != nil {
		return nil, err
	}
	if from.IsTemporary() && !slices.Contains(s.conn.temporaries, from) { // OpenMQ leaves this to its clients
		return nil, fmt.Errorf("%w: only the connection that made a temporary destination can consume from it", ErrForbidden)
	}
	err := s.conn.retry(ctx, func(sock *socket) error { return c.open(ctx, sock) })
	if err = cmp.Or(s.usable(), err); err != nil {
		c.release(err)
		return nil, err
	}
	return c, nil
}

func (c *Consumer) open(ctx context.Context, sock *socket) error {
	s := c.session
	if wanted, err := c.prepareOpen(ctx, sock); !wanted {
		return err
	}
	credit := c.prefetch.restart(c.config.prefetch)
	return sock.ask(c.addPacket(sock, credit), func(r *request) {
		if r.err != nil {
			return
		}
		if c.socket == nil {
			s.consumers = append(s.consumers, c)
			s.conn.sources.join(c)
		}
		c.socket, c.id = sock, r.reply.Int(packet.JMQConsumerID)
		sock.consumers[c.id], c.linger.allowed = c, r.reply.Bool(packet.QuorateGatherAcks)
		if allowed := creditIn(r.reply); allowed > 0 && (sock.extended || allowed < credit) { // OpenMQ may only echo the credit
			c.prefetch.limit = min(c.prefetch.limit, allowed)
		}
		if c.released || s.released {
			c.release(ErrClosed)
		}
	}).wait(ctx)
}

func (c *Consumer) addPacket(sock *socket, credit int) *packet.Packet {
	p := c.session.withAckMode(c.session.packet(packet.AddConsumer)).
		SetTarget(c.destination.d).
		SetInt(packet.JMQSize, int32(credit)).
		SetBool(packet.JMQNoLocal, c.config.noLocal).
		SetBool(packet.JMQReconnect, false).
		SetBool(packet.JMQShare, c.sharesByClientID())
	if sock.extended {
		p.SetBool(packet.QuorateEndAlone, true)
	}
	if c.socket != nil {
		p.SetLong(packet.JMQOldConsumerID, c.id)
	}
	if c.config.selector != "" {
		p.SetText(packet.JMQSelector, c.config.selector)
	}
	if c.config.shared {
		p.SetBool(packet.JMQJMSShare, true)
	}
	if c.config.durable {
		p.SetText(packet.JMQDurableName, c.config.subscription)
	} else if c.config.shared {
		p.SetText(packet.JMQSharedSubscriptionName, c.config.subscription)
	}
	return p
}

// Destination returns where the consumer receives from.
func (c *Consumer) Destination() Destination { return c.destination }

// Buffered returns how many messages have been fetched and not yet received.
func (c *Consumer) Buffered() int {
	c.session.conn.mu.Lock()
	defer c.session.conn.mu.Unlock()
	return c.prefetch.count
}

// Receive waits for the next message, through any reconnects. An error means
// that no message was consumed. If the broker has ended the consumer, it is
// [ErrNotFound] for a deleted destination, or [ErrStuck].
//
// With [AutoAck] it also waits until the acknowledgement of a persistent message
// is confirmed. If ctx ends or the acknowledgement fails meanwhile, the message
// is returned all the same, since it may never come again; [Message.Ack] then
// tells how the acknowledgement ends.
func (c *Consumer) Receive(ctx context.Context) (*Message, error) {
	s := c.session
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	for {
		m, err := c.next(ctx)
		if err != nil {
			return nil, err
		}
		d := m.delivery
		c.markReceived(d)
		awaited := s.tx == nil && s.mode == AutoAck && s.conn.config.ackWait.applies(m.Persistent)
		if s.tx != nil || s.mode != ClientAck {
			d.acknowledge(awaited || s.tx != nil)
		}
		s.conn.config.stampReceived(m, s.tx)
		if awaited && d.await(ctx) == nil && errors.Is(d.err, ErrReturned) && !c.private() {
			continue // the broker will deliver it again, so returning it here would be a duplicate
		}
		return m, nil
	}
}

func (c *Consumer) next(ctx context.Context) (*Message, error) {
	s := c.session
	for {
		if err := cmp.Or(c.usable(), s.conn.interrupted(ctx), s.transactionFailure()); err != nil {
			return nil, err
		}
		if c.prefetch.count > 0 && s.settling == 0 && c.backlog.count < maxUnconfirmedAcks {
			ready, err := s.prepareWork()
			if err != nil {
				return nil, err
			}
			if ready {
				if m := c.pop(); m != nil {
					return m, nil
				}
			}
		}
		c.prefetch.waiting++
		if c.prefetch.onDemand {
			c.refill()
		}
		err := s.conn.wait(ctx, &c.changed)
		c.prefetch.waiting--
		if err != nil {
			return nil, err
		}
	}
}

// private reports whether the consumer has a subscription that ends with it.
func (c *Consumer) private() bool {
	return c.destination.IsTopic() && c.config.subscription == "" && !c.sharesByClientID()
}

func (c *Consumer) sharesByClientID() bool {
	return c.session.conn.config.sharedClientID && c.destination.IsTopic() && !c.destination.IsTemporary() && !c.config.shared
}

// Flush waits until no acknowledgement is unconfirmed. It returns the first
// failure since the last Flush among those begun by [Message.AckAsync], or the
// first unknown outcome if there is one.
func (c *Consumer) Flush(ctx context.Context) error {
	return c.flush(ctx, c.session.conn.config.ackTimeout)
}

// Close flushes the consumer, for at most the close timeout, and returns what
// Flush does. Messages fetched ahead go back unmarked. Those received and not
// acknowledged stay with the session, and can be acknowledged until it closes or
// reconnects. Closing again does nothing.
func (c *Consumer) Close() error {
	return c.close(func(ctx context.Context) *request {
		// A Recover or Rollback in progress returns its messages first, which keeps their order.
		_ = c.session.settled(ctx)
		return c.release(c.session.conn.withOutage(ErrClosed))
	})
}

// release ends the consumer at once, and returns the request that tells the
// broker, if one is needed.
func (c *Consumer) release(cause error) *request {
	s, sock := c.session, c.socket
	c.markReleased(cause)
	s.consumers = without(s.consumers, c)
	if sock == nil {
		return nil
	}
	c.discard(func(*Message) bool { return true })
	var r *request
	if sock.consumers[c.id] == c {
		delete(sock.consumers, c.id)
		s.deleting++
		r = sock.ask(c.deletePacket(), func(*request) {
			s.deleting--
			s.changed.Notify()
		})
	}
	sock.resumeConnectionFlow()
	c.failAcks(cause)
	c.linger.active = false
	c.linger.timer.Stop()
	c.source.leave(c)
	return r
}

// deletePacket tells the broker which messages the application has seen.
func (c *Consumer) deletePacket() *packet.Packet {
	p := packet.New(packet.DeleteConsumer).SetLong(packet.JMQConsumerID, c.id).SetBool(packet.JMQBlock, true)
	switch {
	case c.socket.extended:
		p.SetBool(packet.QuorateSeen, true)
		outside := slices.DeleteFunc(c.source.inOrder(), func(d *delivery) bool { return d.tx != nil })
		for _, d := range slices.Concat(c.session.returning, outside, c.session.consumedInTransactions()) {
			if d.socket == c.socket && d.deliveredBy == c {
				p.Body = packet.AppendIDs(p.Body, d.id.id)
			}
		}
	case c.last != nil && c.last.socket == c.socket:
		p.SetInt(packet.JMQBodyType, packet.BodyTypeMessageID)
		p.SetBool(packet.JMQLastDeliveredIDInTransaction, c.last.tx != nil)
		p.Body = packet.AppendIDs(nil, c.last.id.id)
	default:
		p.SetInt(packet.JMQBodyType, packet.BodyTypeNone).SetBool(packet.JMQRedeliverAll, true)
	}
	return p
}

// Unsubscribe deletes a durable subscription and its messages. It fails with
// [ErrInUse] while the subscription has a consumer.
func (s *Session) Unsubscribe(ctx context.Context, name string) error {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if err := cmp.Or(require(name != "", "the subscription has no name"), s.usable()); err != nil {
		return err
	}
	repeated := false
	return s.conn.retry(ctx, func(sock *socket) error {
		r := sock.ask(packet.New(packet.DeleteConsumer).SetText(packet.JMQDurableName, name), nil)
		err := r.wait(ctx)
		if repeated && r.status() == packet.StatusNotFound {
			return nil
		}
		repeated = repeated || r.written
		return err
	})
}
