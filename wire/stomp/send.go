package stomp

import (
	"errors"
	"fmt"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/session"
)

const (
	// maxProducers is how many a sender keeps. STOMP has no frame that closes one.
	maxProducers = 256
	// maxTemporaries bounds the temporary destinations of one connection.
	maxTemporaries = 1024
)

// sender is a JMS session with a producer for each destination that it has lately sent to.
type sender struct {
	session   int64
	producers map[message.Destination]int64
}

func (c *connection) newSender(mode session.AckMode) (*sender, error) {
	id, err := c.session.CreateSession(mode)
	return &sender{session: id, producers: map[message.Destination]int64{}}, err
}

func (c *connection) producer(s *sender, d message.Destination) (int64, error) {
	if id, known := s.producers[d]; known {
		return id, nil
	}
	if len(s.producers) >= maxProducers {
		for victim, id := range s.producers {
			c.session.RemoveProducer(id)
			delete(s.producers, victim)
			break
		}
	}
	if err := c.createIfOwn(d); err != nil {
		return 0, err
	}
	id, err := c.session.AddProducer(c.ctx, s.session, d)
	if err == nil {
		s.producers[d] = id
	}
	return id, err
}

// createIfOwn makes one of the connection's temporary destinations, the first time that it is named.
func (c *connection) createIfOwn(d message.Destination) error {
	if !c.names.owns(d) || c.temporaries[d] {
		return nil
	}
	if len(c.temporaries) >= maxTemporaries {
		return fmt.Errorf("%w: a connection may have %d temporary destinations", session.ErrFull, maxTemporaries)
	}
	if c.temporaries == nil {
		c.temporaries = map[message.Destination]bool{}
	}
	c.temporaries[d] = true
	return c.session.CreateDestination(c.ctx, d)
}

func (c *connection) send(d *debt, f *fields) (err error) {
	m := &c.message
	defer func() { m.Body = nil }() // or an idle connection would pin it
	if err := c.names.readMessage(m, f.Frame, c.ids.Next(time.Now())); err != nil {
		return err
	}
	tx, err := c.transactionOf(f)
	if err != nil {
		return err
	}
	s, request := c.plain, session.Send{Message: m}
	if tx != nil {
		s, request.Transaction = tx.sender, tx.id
	}
	// A responder cannot know that its asker has gone. That is not worth its connection,
	// and the request with it, unless the client would rely on the reply being stored.
	expendable := m.Destination.Temporary() && (d.receipt == "" || tx != nil)
	if request.Producer, err = c.producer(s, m.Destination); expendable && c.missedAsker(err) {
		c.answer(d, nil)
		return nil
	} else if err != nil {
		return err
	}
	if err := c.createIfOwn(m.ReplyTo); err != nil {
		return err
	}
	c.session.Send(request, func(err error) {
		if expendable && c.missedAsker(err) {
			err = nil
		} else if err != nil {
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
