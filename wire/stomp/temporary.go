package stomp

import (
	"fmt"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/fifo"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/session"
)

// maxTemporaries bounds the temporary destinations of one connection.
const maxTemporaries = 1024

// temporaries are a connection's own temporary destinations. STOMP has no frame that deletes one, and a client may use
// a new one for each request. So at the limit, the one that the client unsubscribed from longest ago is deleted.
type temporaries struct {
	// inUse has them all. It is false for those in unused.
	inUse map[message.Destination]bool
	// unused are those that no frame has named since their last subscription ended, oldest first.
	unused []message.Destination
}

// createIfOwn makes one of the connection's temporary destinations, the first time that it is named.
func (c *connection) createIfOwn(d message.Destination) error {
	if !c.names.owns(d) {
		return nil
	}
	own := &c.temporaries
	if inUse, exists := own.inUse[d]; exists {
		if !inUse {
			own.inUse[d], own.unused = true, slices.DeleteFunc(own.unused, func(other message.Destination) bool { return other == d })
		}
		return nil
	}
	if len(own.inUse) >= maxTemporaries {
		if len(own.unused) == 0 {
			if err := c.endAnsweredSubscription(); err != nil {
				return err
			}
		}
		if len(own.unused) == 0 {
			return fmt.Errorf("%w: a connection may use %d temporary destinations at once", session.ErrFull, maxTemporaries)
		}
		oldest := own.unused[0]
		delete(own.inUse, oldest)
		own.unused = own.unused[1:]
		if err := c.session.DestroyDestination(c.ctx, oldest); err != nil {
			return err
		}
	}
	own.inUse[d] = true
	return c.session.CreateDestination(c.ctx, d)
}

// noteUnsubscribed marks d as unused, if it is one of the temporaries and no subscription to it remains.
func (own *temporaries) noteUnsubscribed(d message.Destination, remaining *subscriptions) {
	if own.inUse[d] && remaining.find(func(s *subscription) bool { return s.options.Destination == d }) == nil {
		own.inUse[d], own.unused = false, append(own.unused, d)
	}
}

// On RabbitMQ a reply-to that names a temporary queue subscribes to it. ActiveMQ's clients send a SUBSCRIBE,
// perhaps only after the request, and may ignore what comes before that. To serve both, such a reply-to starts an
// implicit subscription, which leaves its messages unacknowledged. If a SUBSCRIBE follows, they come again.

const (
	// subscribeGrace is how long after a connection's first such request its replies wait.
	// So a client that subscribes straight after the request gets no reply twice.
	subscribeGrace = 500 * time.Millisecond

	// Beyond these, an implicit subscription's oldest messages are acknowledged.
	maxKeptReplies    = 10_000
	maxKeptReplyBytes = 16 << 20
)

// replies is how a connection gets the messages of its temporary queues.
type replies struct {
	implicit []*subscription // oldest first
	// explicit says that the client has subscribed to a temporary destination itself, which RabbitMQ's clients cannot do.
	explicit bool
	graceEnd time.Time
}

// subscribeToReplies starts the implicit subscription for a SEND's reply-to, if it needs one.
func (c *connection) subscribeToReplies(d message.Destination) error {
	r := &c.replies
	if r.explicit || d.Kind != message.Queue || !c.names.owns(d) {
		return nil
	}
	name := c.names.format(d)
	if s := c.subscriptions.byID[name]; s != nil {
		s.answered.Store(false)
		return nil
	}
	s := &subscription{id: name, destination: name, implicit: true}
	s.subscribeOptions = subscribeOptions{options: session.ReceiverOptions{Destination: d}, mode: ackAuto, prefetch: defaultPrefetch}
	if err := c.openSubscription(s); err != nil {
		return err
	}
	// Under a setting such as max_depth or in_order, a reply that was kept would block the next.
	credit := s.credit()
	if s.receiver.AcksMayWait() {
		s.kept, credit = new(keptReplies), session.Credit{Messages: session.Unlimited}
	}
	c.subscriptions.add(s)
	if r.implicit = append(r.implicit, s); r.graceEnd.IsZero() {
		r.graceEnd = time.Now().Add(subscribeGrace)
	}
	// This does nothing if the subscription has ended by then.
	time.AfterFunc(time.Until(r.graceEnd), func() { s.receiver.SetCredit(credit) })
	return nil
}

// endImplicitSubscriptions is for a client that subscribes to a temporary destination itself.
func (c *connection) endImplicitSubscriptions() error {
	for c.replies.explicit = true; len(c.replies.implicit) > 0; {
		if err := c.endSubscription(c.replies.implicit[0]); err != nil {
			return err
		}
	}
	return nil
}

// endAnsweredSubscription ends the oldest implicit subscription that has had a reply since its last request, if there is one.
func (c *connection) endAnsweredSubscription() error {
	i := slices.IndexFunc(c.replies.implicit, func(s *subscription) bool { return s.answered.Load() })
	if i < 0 {
		return nil
	}
	return c.endSubscription(c.replies.implicit[i])
}

// keptReplies are the messages that an implicit subscription leaves unacknowledged. Only deliver uses it.
type keptReplies struct {
	order fifo.Queue[keptReply]
	bytes int
}

type keptReply struct {
	tag  session.Tag
	size int
}

// add keeps a delivery, and appends to due the oldest ones that are now too many.
func (k *keptReplies) add(due []session.Tag, d *session.Delivery) []session.Tag {
	k.order.Push(keptReply{d.Tag, d.Size})
	for k.bytes += d.Size; k.order.Len() > maxKeptReplies || k.bytes > maxKeptReplyBytes; {
		oldest := k.order.Pop()
		due, k.bytes = append(due, oldest.tag), k.bytes-oldest.size
	}
	return due
}
