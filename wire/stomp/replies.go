package stomp

import (
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/session"
)

// On RabbitMQ a reply-to that names a temporary queue subscribes to it. ActiveMQ's clients send a SUBSCRIBE,
// perhaps only after the request, and may ignore what comes before that. To serve both, such a reply-to starts an
// implicit subscription, which leaves its messages unacknowledged. If a SUBSCRIBE follows, they come again.

const (
	// subscribeGrace is how long after a connection's first such request its replies wait.
	// A client that subscribes straight after the request so gets none twice.
	subscribeGrace = 500 * time.Millisecond

	// Beyond these, an implicit subscription's oldest messages are acknowledged.
	maxKeptReplies    = 10_000
	maxKeptReplyBytes = 16 << 20
)

// replies is how a connection gets the messages of its temporary queues.
type replies struct {
	implicit []*subscription // oldest first
	// explicit says that the client has subscribed to a temporary destination itself, as none of RabbitMQ's can.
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
	if s := c.subscriptions.named(name); s != nil {
		s.answered.Store(false)
		return nil
	}
	s := &subscription{id: name, destination: name, implicit: true}
	s.terms = terms{options: session.ConsumerOptions{Destination: d}, mode: ackAuto, prefetch: defaultPrefetch}
	if err := c.openSubscription(s); err != nil {
		return err
	}
	// Under a setting such as max_depth or in_order, a reply that was kept would hold up the next.
	s.keeps = c.session.AcksMayGather(s.consumer)
	c.subscriptions.add(s)
	if r.implicit = append(r.implicit, s); r.graceEnd.IsZero() {
		r.graceEnd = time.Now().Add(subscribeGrace)
	}
	// This does nothing if the subscription has ended by then.
	time.AfterFunc(time.Until(r.graceEnd), func() { c.session.Grant(s.consumer, s.prefetch) })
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

// dueOnceWritten returns what to acknowledge now that these automatic deliveries have been written.
func (all *subscriptions) dueOnceWritten(written []session.Ref) []session.Ref {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.keeping == 0 {
		return written
	}
	var due []session.Ref
	for _, ref := range written {
		s := all.byConsumer[ref.Consumer]
		if s == nil || !s.keeps {
			due = append(due, ref)
			continue
		}
		for u := &s.unsettled; u.order.Len() > maxKeptReplies || u.bytes > maxKeptReplyBytes; {
			due = append(due, session.Ref{Consumer: s.consumer, ID: u.remove(u.order.Front())})
		}
	}
	return due
}
