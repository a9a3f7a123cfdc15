package stomp

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/body"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/session"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

// subscription has a JMS session to itself, so that ending it gives back what it holds.
type subscription struct {
	id, destination string // as the client wrote them
	subscribeOptions
	session *session.Session
	// It has either a receiver or a browser, and source is the ID of that.
	receiver *session.Receiver
	browser  *browser
	source   int64

	// implicit says that a reply-to made it, and kept is set if it leaves its messages unacknowledged. See replies.
	implicit bool
	kept     *keptReplies
	answered atomic.Bool // it is implicit, and has had a message since a SEND last named it

	// These belong to the reader, and are for a transacted one.
	tx    *transaction // nil between transactions
	acked bool         // in tx
}

// takesAcks reports whether its messages stay unacknowledged once they are written.
func (s *subscription) takesAcks() bool { return s.mode != ackAuto || s.kept != nil }

func (s *subscription) credit() session.Credit {
	return session.Credit{Messages: s.prefetch, Bytes: s.window, Window: true}
}

// subscriptions are a connection's. They belong to its reader.
type subscriptions struct {
	byID     map[string]*subscription
	bySource map[int64]*subscription
}

func (all *subscriptions) add(s *subscription) { all.byID[s.id], all.bySource[s.source] = s, s }

// find returns the matching subscription with the lowest ID, or nil.
func (all *subscriptions) find(matches func(*subscription) bool) (found *subscription) {
	for _, s := range all.byID {
		if matches(s) && (found == nil || s.id < found.id) {
			found = s
		}
	}
	return found
}

func (c *connection) subscribe(r *request, f *fields) error {
	s := &subscription{subscribeOptions: c.headers.readSubscribe(f), id: f.subscriptionID(c.version), destination: f.Get(headerDestination)}
	tx, err := c.transactions.named(f)
	if f.check(err); f.err != nil {
		return f.err
	}
	if c.names.owns(s.options.Destination) {
		if err := c.endImplicitSubscriptions(); err != nil {
			return err
		}
	}
	if old := c.subscriptions.byID[s.id]; old != nil {
		if old.subscribeOptions != s.subscribeOptions || s.browsing {
			return fmt.Errorf("subscription %q already exists", s.id)
		}
		c.receipts.answer(r, nil) // the same subscription exists already
		return nil
	}
	if err := c.createIfOwn(s.options.Destination); err != nil {
		return err
	}
	if err := c.openSubscription(s); err != nil {
		return err
	}
	if s.browsing {
		return c.browse(r, s)
	}
	if s.tx = tx; s.transacted {
		c.transactions.transacted = append(c.transactions.transacted, s)
	}
	c.subscriptions.add(s)
	c.receipts.answer(r, nil)
	s.receiver.SetCredit(s.credit())
	return nil
}

// openSubscription gives a subscription its session and, unless it is browsing, its receiver.
func (c *connection) openSubscription(s *subscription) (err error) {
	// In auto mode too: a message is acknowledged once it has been written, and not before.
	if s.session, err = c.session.NewSession(session.ClientAck); err != nil || s.browsing {
		return err
	}
	if s.receiver, err = s.session.NewReceiver(c.ctx, s.options, func(d *session.Delivery) { c.deliver(s, &c.head, d) }); err == nil {
		s.source = s.receiver.ID()
	}
	return err
}

// unsubscribe ends a subscription. Naming a durable one deletes that, whether or not it is open.
// To end one that does not exist is not an error, because the result is what the client asked for.
func (c *connection) unsubscribe(r *request, f *fields) error {
	s := c.subscriptions.byID[f.Get(headerID)]
	if destination := f.Get(headerDestination); f.Get(headerID) == "" && destination != "" {
		if s = c.subscriptions.byID[destination]; s == nil {
			s = c.subscriptions.find(func(s *subscription) bool { return s.destination == destination })
		}
	} else if durableName(f) == "" {
		f.required(headerID)
	}
	durable := c.headers.durableToDelete(f, s, r.receipt != "")
	if f.err != nil {
		return f.err
	}
	usesDurable := func(s *subscription) bool { return s.options.Durable && s.options.Subscription == durable }
	if s == nil {
		s = c.subscriptions.find(usesDurable)
	}
	for ; s != nil; s = c.subscriptions.find(usesDurable) {
		if err := c.endSubscription(s); err != nil {
			return err
		}
	}
	if durable == "" {
		return nil
	}
	// An unknown name is refused if a receipt is wanted. The receipt would hide a wrong name or client ID while the real subscription grows.
	if err := c.session.Unsubscribe(c.ctx, durable); r.receipt != "" || !errors.Is(err, session.ErrNoSubscription) {
		return err
	}
	return nil
}

func (c *connection) endSubscription(s *subscription) error {
	s.session.SetStarted(false)
	if s.browsing {
		s.browser.stop()
	} else if s.mode == ackAuto { // a message that is still unwritten would be both delivered and requeued
		if err := c.out.AwaitWritten(c.ctx); err != nil {
			return err
		}
	}
	delete(c.subscriptions.byID, s.id)
	delete(c.subscriptions.bySource, s.source)
	same := func(other *subscription) bool { return other == s }
	c.transactions.transacted = slices.DeleteFunc(c.transactions.transacted, same)
	c.replies.implicit = slices.DeleteFunc(c.replies.implicit, same)
	c.temporaries.noteUnsubscribed(s.options.Destination, &c.subscriptions)
	return s.session.Close(c.ctx)
}

// deliver queues a message for a subscription. It builds the frame in head, whose memory it uses again.
func (c *connection) deliver(s *subscription, head *frame.Frame, d *session.Delivery) {
	if s.implicit {
		s.answered.Store(true)
	}
	head.Command, head.Headers = frame.Message, head.Headers[:0]
	head.Add(headerSubscription, s.id)
	head.Add(headerMessageID, d.Message.ID.String())
	if s.takesAcks() && c.version >= frame.V12 {
		head.Add(headerAck, ackHeader(s.source, d.Tag.Number))
	}
	c.names.addMessageHeaders(head, d.Message, d.Count)
	if d.Message.BodyKind == message.BytesBody {
		if reason, failed := d.Message.Properties.Get(body.ErrorProperty); failed {
			head.Add(headerBodyError, reason.String())
		}
	}
	c.out.Deliver(d.Size, func(b *conn.Batch) {
		m := d.Message
		c.out.encodeMessage(b, head, storedBody{kind: m.BodyKind, compressed: m.Compressed, data: m.Body}, c.session)
		if s.kept != nil {
			b.AutoAck = s.kept.add(b.AutoAck, d)
		} else if s.mode == ackAuto && !s.browsing {
			b.AutoAck = append(b.AutoAck, d.Tag)
		}
	})
}
