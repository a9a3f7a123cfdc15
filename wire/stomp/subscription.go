package stomp

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/quoratemq/quorate/wire/session"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

const (
	defaultPrefetch = 1000
	maxPrefetch     = 1 << 16
)

// ackMode is the ack header of a SUBSCRIBE.
type ackMode string

const (
	ackAuto       ackMode = "auto"
	ackClient     ackMode = "client"
	ackIndividual ackMode = "client-individual"
)

// subscription has a JMS session to itself, so that ending it gives back what it holds.
type subscription struct {
	id, destination   string // as the client wrote them
	mode              ackMode
	session, consumer int64
	unsettled         unsettled
}

func durableName(f *fields) string {
	return cmp.Or(f.Get("durable-subscriber-name"), f.Get("activemq.subscriptionName"))
}

// subscriptionID allows for 1.0, where a subscription needs no ID and is then known by its destination.
func (c *connection) subscriptionID(f *fields) string {
	if c.version == frame.V10 && f.Get(headerID) == "" {
		return f.label(headerDestination)
	}
	return f.label(headerID)
}

func (c *connection) consumerOptions(f *fields) session.ConsumerOptions {
	destination, err := c.names.parse(f.required(headerDestination))
	f.check(err)
	durable, shared := durableName(f), f.Get("shared-subscription-name")
	if durable != "" && shared != "" {
		f.check(errors.New("a subscription has one name: use shared:true to share a durable one"))
	}
	if f.flag("browser", false) {
		f.check(errors.New("browser is not supported: a subscription consumes its messages"))
	}
	return session.ConsumerOptions{
		Destination:  destination,
		Selector:     f.Get("selector"),
		NoLocal:      f.flag("no-local", f.flag("activemq.noLocal", false)),
		Subscription: cmp.Or(durable, shared),
		Durable:      durable != "",
		Shared:       f.flag("shared", false) || shared != "",
	}
}

func (c *connection) subscribe(d *debt, f *fields) (err error) {
	options := c.consumerOptions(f)
	s := &subscription{id: c.subscriptionID(f), destination: f.Get(headerDestination), mode: cmp.Or(ackMode(f.Get(headerAck)), ackAuto)}
	prefetch := f.number("activemq.prefetchSize", f.number("prefetch-count", defaultPrefetch, 1, math.MaxInt32), 1, math.MaxInt32)
	switch {
	case f.err != nil:
		return f.err
	case s.mode != ackAuto && s.mode != ackClient && s.mode != ackIndividual:
		return fmt.Errorf("ack is %.32q, and must be %s, %s or %s", s.mode, ackAuto, ackClient, ackIndividual)
	case c.subscriptions.named(s.id) != nil:
		return fmt.Errorf("subscription %q already exists", s.id)
	}
	if err := c.createIfOwn(options.Destination); err != nil {
		return err
	}
	// In auto mode too: a message is acknowledged once it has been written, and not before.
	if s.session, err = c.session.CreateSession(session.ClientAck); err != nil {
		return err
	}
	options.Session = s.session
	if s.consumer, err = c.session.AddConsumer(c.ctx, options); err != nil {
		return err
	}
	c.subscriptions.add(s)
	c.answer(d, nil)
	c.session.Grant(s.consumer, int(min(prefetch, maxPrefetch)))
	return nil
}

// unsubscribe ends a subscription. Naming a durable one deletes that, whether or not it is open.
func (c *connection) unsubscribe(f *fields) error {
	durable, id := durableName(f), c.subscriptionID(f)
	s := c.subscriptions.named(id)
	if s == nil && c.version == frame.V10 && f.Get(headerID) == "" {
		s = c.subscriptions.to(id)
	}
	switch {
	case s == nil && durable == "":
		return cmp.Or(f.err, fmt.Errorf("there is no subscription %q", id))
	case s != nil:
		if err := c.endSubscription(s); err != nil {
			return err
		}
	}
	if durable != "" {
		return c.session.Unsubscribe(c.ctx, durable)
	}
	return nil
}

func (c *connection) endSubscription(s *subscription) error {
	c.session.Stop(s.session)
	if s.mode == ackAuto { // or what is about to be written would also go back
		if err := c.out.awaitWritten(c.ctx); err != nil {
			return err
		}
	}
	c.subscriptions.remove(s)
	return c.session.DestroySession(c.ctx, s.session)
}

// Deliver queues a message for a subscription.
func (c *connection) Deliver(d *session.Delivery) {
	id := d.Message.ID.String()
	s := c.subscriptions.deliver(d, id)
	head := &c.head
	head.Command, head.Headers = frame.Message, head.Headers[:0]
	head.Add(headerSubscription, s.id)
	head.Add(headerMessageID, id)
	if s.mode != ackAuto && c.version >= frame.V12 {
		head.Add(headerAck, strconv.FormatInt(s.consumer, 10)+ackSeparator+id)
	}
	c.names.addMessageHeaders(head, d.Message, d.Count)
	c.out.deliver(head, d, s.mode == ackAuto)
}
