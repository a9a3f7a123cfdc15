package amqp

import (
	"errors"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/amqp/frame"
	"github.com/quoratemq/quorate/wire/body"
	"github.com/quoratemq/quorate/wire/session"
)

// producer is a link on which a client sends messages. Without a sender it is the anonymous relay, and each message has its own address.
type producer struct {
	inbound
	sender *session.Sender
	jmsID  string // see producerIDOf
}

func newProducer(l *link, request *frame.Attach) *producer {
	p := &producer{inbound: newInbound(l, request), jmsID: producerIDOf(request)}
	p.take = p.store
	return p
}

func (p *producer) open(request, answer *frame.Attach) (err error) {
	c, target := p.conn, request.Target
	answer.MaxMessageSize = maxMessageSize
	switch {
	case target == nil:
		return frame.Errorf(frame.InvalidField, "a link that sends needs a target")
	case target.Dynamic:
		answer.Target, err = p.createTemporary(target)
		p.destination = p.temporary
	case target.Address == "":
		answer.Target = &frame.Terminus{}
		return nil
	default:
		p.destination, err = c.resolveTarget(target.Address, kindOf(target))
		answer.Target = &frame.Terminus{Address: target.Address, Capabilities: []string{capabilityOf(p.destination)}}
	}
	if err != nil {
		return err
	} else if target.Dynamic { // which exists, and most likely gets nothing on this link
		p.sender = p.session.jms.LazySender(p.destination)
		return nil
	}
	p.sender, err = p.session.jms.NewSender(c.ctx, p.destination)
	return err
}

func (p *producer) store(d delivery, payload []byte) error {
	c, m := p.conn, &p.conn.message
	if !c.out.Accept(0) {
		return nil // it stays unsettled, so the client sends it to the next node
	}
	defer func() { m.Body = nil }() // or an idle connection would pin it
	to, kind, err := body.ParseAMQP(m, payload, c.ids.Next(time.Now()), c.resolveReplyTo)
	switch {
	case errors.Is(err, message.ErrTooLarge):
	case err != nil:
		err = frame.Errorf(frame.DecodeError, "%v", err)
	case p.sender == nil:
		m.Destination, err = c.resolveTarget(string(to), kind)
	default:
		m.Destination = p.destination
	}
	send, done := session.Send{Message: m, Unwatched: d.settled}, func(err error) { p.reply(d, err) }
	if err == nil && !d.settled && d.transaction == nil {
		send.Producer, send.Sequence = p.jmsID, sequenceOf(m.SenderID, p.jmsID)
	}
	switch {
	case err != nil:
		done(err)
	case d.transaction != nil:
		send.Transaction = d.transaction.Transaction
		d.transaction.jms.Send(send, done)
	case p.sender == nil:
		p.session.jms.Send(send, done)
	default:
		p.sender.Send(send, done)
	}
	return nil
}

func (p *producer) close(bool) error {
	if p.awaitAnswers(); p.sender != nil {
		p.sender.Close()
	}
	return nil
}
