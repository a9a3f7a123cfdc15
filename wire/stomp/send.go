package stomp

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/session"
)

// maxSenders is how many senders one session keeps. STOMP has no frame that closes one.
const maxSenders = 256

// senders is a JMS session with a sender for each destination that it has lately sent to.
type senders struct {
	session *session.Session
	open    map[message.Destination]*session.Sender
}

func newSenders(c *session.Connection, mode session.AckMode) (*senders, error) {
	s, err := c.NewSession(mode)
	return &senders{session: s, open: map[message.Destination]*session.Sender{}}, err
}

// to returns the sender for a destination. At the limit it closes any other.
func (all *senders) to(ctx context.Context, d message.Destination) (*session.Sender, error) {
	if s := all.open[d]; s != nil {
		return s, nil
	}
	if len(all.open) >= maxSenders {
		for other, s := range all.open {
			s.Close()
			delete(all.open, other)
			break
		}
	}
	s, err := all.session.NewSender(ctx, d)
	if err == nil {
		all.open[d] = s
	}
	return s, err
}

func (c *connection) send(r *request, f *fields) error {
	m := &c.message
	defer func() { m.Body = nil }() // or an idle connection would pin it
	duplicateID, err := c.headers.readSend(m, f.Frame, c.ids.Next(time.Now()))
	if err != nil {
		return err
	}
	tx, err := c.transactions.named(f)
	if err != nil {
		return err
	}
	from, send := c.plain, session.Send{Message: m, DuplicateID: duplicateID}
	if tx != nil {
		from, send.Transaction = tx.senders, tx.Transaction
		if send.DuplicateID, err = tx.duplicateID(duplicateID); err != nil {
			return err
		}
	}
	// A client that answers a request cannot know that the requester has gone. An ERROR would close its connection, and the
	// request would be delivered again. So such a reply is dropped, unless a receipt would say that it was stored.
	droppable := m.Destination.Temporary() && (r.receipt == "" || tx != nil)
	var sender *session.Sender
	if err = c.createIfOwn(m.Destination); err == nil {
		sender, err = from.to(c.ctx, m.Destination)
	}
	if droppable && c.dropsReply(err) {
		c.receipts.answer(r, nil)
		return nil
	} else if err != nil {
		return err
	}
	if err := c.createIfOwn(m.ReplyTo); err != nil {
		return err
	}
	if err := c.subscribeToReplies(m.ReplyTo); err != nil {
		return err
	}
	sender.Send(send, func(err error) {
		switch {
		case err == nil || droppable && c.dropsReply(err):
			err = nil
		case errors.Is(err, session.ErrDuplicateIDUnused):
			err = fmt.Errorf("SEND: %s: %w", headerDuplicateID, err)
		default:
			err = fmt.Errorf("SEND: %w", err)
		}
		c.receipts.answer(r, err)
	})
	return nil
}

// dropsReply reports whether a reply was refused because its temporary destination has gone, and counts it if so.
func (c *connection) dropsReply(err error) bool {
	if !errors.Is(err, session.ErrNoDestination) {
		return false
	}
	c.server.droppedReplies.Add(1)
	if !c.droppedReply.Swap(true) {
		c.out.Logger.Warn("dropped a reply to a temporary destination that does not exist; later ones of its connection are only counted")
	}
	return true
}
