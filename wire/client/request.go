package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// NewTemporaryQueue makes a queue that anyone can send to and only this Conn can
// consume from. It outlasts reconnects, and ends with the Conn.
func (c *Conn) NewTemporaryQueue(ctx context.Context) (Destination, error) {
	return c.newTemporary(ctx, Queue(message.TemporaryPrefix+"queue/"+rand.Text()+"/0/1"))
}

// NewTemporaryTopic is NewTemporaryQueue for a topic.
func (c *Conn) NewTemporaryTopic(ctx context.Context) (Destination, error) {
	return c.newTemporary(ctx, Topic(message.TemporaryPrefix+"topic/"+rand.Text()+"/0/1"))
}

func (c *Conn) newTemporary(ctx context.Context, d Destination) (Destination, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.usable(); err != nil {
		return Destination{}, err
	}
	if err := c.retry(ctx, func(sock *socket) error { return cmp.Or(sock.createDestination(ctx, d), sock.err) }); err != nil {
		return Destination{}, err
	}
	c.temporaries = append(c.temporaries, d)
	return d, nil
}

// DeleteTemporary deletes one of this Conn's temporary destinations and its
// messages. It fails with [ErrInUse] while the destination has a consumer.
func (c *Conn) DeleteTemporary(ctx context.Context, d Destination) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := cmp.Or(c.usable(), require(slices.Contains(c.temporaries, d), "not a temporary destination of this connection")); err != nil {
		return err
	}
	for _, s := range c.sessions {
		if slices.ContainsFunc(s.consumers, func(consumer *Consumer) bool { return consumer.destination == d }) {
			return ErrInUse
		}
	}
	if r, err := c.call(ctx, packet.New(packet.DestroyDestination).SetTarget(d.d)); err != nil && r.status() != packet.StatusNotFound {
		return err
	}
	c.temporaries = without(c.temporaries, d)
	return nil
}

// Reply sends reply to the request's ReplyTo, with the request's correlation ID
// or, if it has none, its message ID. It is otherwise like [Session.Send].
func (s *Session) Reply(ctx context.Context, request, reply *Message, options ...SendOption) (MessageID, error) {
	if request == nil || reply == nil || request.ReplyTo.IsZero() {
		return MessageID{}, invalid("a reply needs a message, and a request that has a ReplyTo")
	}
	correlated := *reply
	correlated.CorrelationID = cmp.Or(request.CorrelationID, request.ID.String())
	return s.Send(ctx, request.ReplyTo, &correlated, options...)
}

// Requester sends requests to one destination and waits for their replies on a
// temporary queue. Concurrent calls take turns.
type Requester struct {
	session  *Session
	producer *Producer
	replies  *Consumer
	turn     chan struct{}
}

// NewRequester returns a requester with a session of its own. The options apply
// to every request.
func (c *Conn) NewRequester(ctx context.Context, to Destination, options ...SendOption) (*Requester, error) {
	session, err := c.NewSession(ctx, DupsOKAck)
	if err != nil {
		return nil, err
	}
	r := &Requester{session: session, turn: make(chan struct{}, 1)}
	var queue Destination
	if r.producer, err = session.NewProducer(ctx, to, options...); err == nil {
		queue, err = c.NewTemporaryQueue(ctx)
	}
	if err == nil {
		r.replies, err = session.NewConsumer(ctx, queue)
	}
	if err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		session.release()
		c.dropTemporary(queue)
		return nil, err
	}
	return r, nil
}

// dropTemporary deletes d without waiting. In an outage it is left for the
// broker to delete when the Conn ends.
func (c *Conn) dropTemporary(d Destination) {
	if c.socket != nil && slices.Contains(c.temporaries, d) {
		c.socket.ask(packet.New(packet.DestroyDestination).SetTarget(d.d), nil)
	}
	c.temporaries = without(c.temporaries, d)
}

// Request sends m and returns the reply: the first message whose correlation ID
// is m's message ID or m's correlation ID, for which a unique one is sent if it
// is empty. Other messages, such as late replies, are dropped. Once the request
// is sent, an error matches [ErrOutcomeUnknown].
func (r *Requester) Request(ctx context.Context, m *Message, options ...SendOption) (*Message, error) {
	if m == nil {
		return nil, invalid("the message is nil")
	}
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	request := *m
	request.ReplyTo, request.CorrelationID = r.replies.destination, cmp.Or(m.CorrelationID, rand.Text())
	id, err := r.producer.Send(ctx, &request, options...)
	if err != nil {
		return nil, err
	}
	for {
		reply, err := r.replies.Receive(ctx)
		if err != nil {
			return nil, unknown(err)
		}
		if reply.CorrelationID == request.CorrelationID || reply.CorrelationID == id.String() {
			return reply, nil
		}
	}
}

// Close closes the requester's session and deletes its queue.
func (r *Requester) Close() error {
	err := r.session.Close()
	c := r.session.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropTemporary(r.replies.destination)
	return err
}
