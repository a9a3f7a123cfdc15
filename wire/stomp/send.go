package stomp

import (
	"errors"
	"fmt"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/session"
)

// maxProducers is how many a sender keeps. STOMP has no frame that closes one.
const maxProducers = 256

// sender is a JMS session with a producer for each destination that it has lately sent to.
type sender struct {
	session   *session.Session
	producers map[message.Destination]*session.Sender
}

func (c *connection) newSender(mode session.AckMode) (*sender, error) {
	s, err := c.session.NewSession(mode)
	return &sender{session: s, producers: map[message.Destination]*session.Sender{}}, err
}

func (c *connection) producer(s *sender, d message.Destination) (*session.Sender, error) {
	if err := c.createIfOwn(d); err != nil || s.producers[d] != nil {
		return s.producers[d], err
	}
	if len(s.producers) >= maxProducers {
		for victim, p := range s.producers {
			p.Close()
			delete(s.producers, victim)
			break
		}
	}
	p, err := s.session.NewSender(c.ctx, d)
	if err == nil {
		s.producers[d] = p
	}
	return p, err
}

func (c *connection) send(d *request, f *fields) error {
	m := &c.message
	defer func() { m.Body = nil }() // or an idle connection would pin it
	duplicateID, err := c.readSend(f.Frame, c.ids.Next(time.Now()))
	if err != nil {
		return err
	}
	tx, err := c.transactionOf(f)
	if err != nil {
		return err
	}
	s, request := c.plain, session.Send{Message: m, DuplicateID: duplicateID}
	if tx != nil {
		s, request.Transaction = tx.sender, tx.Transaction
		if request.DuplicateID, err = tx.duplicateID(duplicateID); err != nil {
			return err
		}
	}
	// A responder cannot know that its asker has gone. That is not worth its connection,
	// and the request with it, unless the client would rely on the reply being stored.
	expendable := m.Destination.Temporary() && (d.receipt == "" || tx != nil)
	producer, err := c.producer(s, m.Destination)
	if expendable && c.missedAsker(err) {
		c.answer(d, nil)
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
	producer.Send(request, func(err error) {
		switch {
		case err == nil || expendable && c.missedAsker(err):
			err = nil
		case errors.Is(err, session.ErrDuplicateIDUnused):
			err = fmt.Errorf("SEND: %s: %w", headerDuplicateID, err)
		default:
			err = fmt.Errorf("SEND: %w", err)
		}
		c.answer(d, err)
	})
	return nil
}

// missedAsker reports whether a reply was refused because its temporary destination has gone, and counts it if so.
func (c *connection) missedAsker(err error) bool {
	missed := errors.Is(err, session.ErrNoDestination)
	if missed {
		c.server.droppedReplies.Add(1)
	}
	if missed && !c.missedReply.Swap(true) {
		c.logger.Warn("dropped a reply to a temporary destination that does not exist; later ones of its connection are only counted")
	}
	return missed
}
