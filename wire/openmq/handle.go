package openmq

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/openmq/packet"
	"github.com/quoratemq/quorate/wire/session"
)

// scratch is reused from one request to the next.
type scratch struct {
	message message.Message
	pairs   []packet.Pair
	tags    []session.Tag
	ids     []message.ID
}

// handle acts on one request. An error means that the packet broke the protocol,
// and ends the connection; a request that is only refused gets an answer.
func (c *connection) handle(r request, p *packet.Packet) error {
	switch p.Type {
	case packet.TextMessage, packet.BytesMessage, packet.MapMessage,
		packet.StreamMessage, packet.ObjectMessage, packet.PlainMessage:
		c.send(r, p, nil)
	case packet.Acknowledge, packet.Redeliver:
		return c.settle(r, p)
	case packet.ResumeFlow:
		c.resumeFlow(r, p)
	case packet.AddConsumer:
		c.addConsumer(r, p)
	case packet.DeleteConsumer:
		return c.deleteConsumer(r, p)
	case packet.Browse:
		c.browse(r, p)
	case packet.Deliver:
		return c.deliverBrowsed(r, p)

	case packet.AddProducer:
		id, destination := p.Int(packet.JMQSessionID), p.Target()
		r.wait(func(ctx context.Context) {
			id, err := c.sessions.newProducer(ctx, id, destination)
			r.finishWith(r.success().SetLong(packet.JMQProducerID, id), err)
		})
	case packet.DeleteProducer:
		c.sessions.removeProducer(p.Int(packet.JMQProducerID))
		r.finish(nil)

	case packet.CreateDestination:
		destination := p.Target()
		r.await(func(ctx context.Context) error { return c.session.CreateDestination(ctx, destination) })
	case packet.DestroyDestination:
		destination := p.Target()
		r.await(func(ctx context.Context) error { return c.session.DestroyDestination(ctx, destination) })
	case packet.VerifyDestination:
		destination, selector := p.Target(), c.selectorIn(p)
		r.await(func(ctx context.Context) error { return c.session.VerifyDestination(ctx, destination, selector) })

	case packet.CreateSession:
		c.createSession(r, p)
	case packet.DestroySession:
		id := p.Int(packet.JMQSessionID)
		r.await(func(ctx context.Context) error { return c.sessions.close(ctx, id) })
	case packet.Start, packet.Stop:
		if id := p.Int(packet.JMQSessionID); id == 0 {
			c.session.SetStarted(p.Type == packet.Start)
		} else if s, err := c.sessions.find(id); err == nil {
			s.SetStarted(p.Type == packet.Start)
		}
		r.finish(nil)

	case packet.StartTransaction, packet.EndTransaction, packet.PrepareTransaction,
		packet.CommitTransaction, packet.RollbackTransaction, packet.VerifyTransaction:
		return c.handleTransaction(r, p)
	case packet.RecoverTransaction:
		c.recoverXA(r, p)

	case packet.SetClientID:
		// An application server names a namespace when its instances share the ID.
		id, shared := p.Text(packet.JMQClientID), p.Bool(packet.JMQShare) || p.Has(packet.JMQNamespace)
		r.await(func(ctx context.Context) error { return c.session.SetClientID(ctx, id, shared) })
	case packet.GenerateUID:
		reply := r.success()
		reply.Body = binary.BigEndian.AppendUint64(nil, uint64(session.NewConnectionID()))
		r.finishWith(reply, nil)
	case packet.GetLicense: // Java clients before 6.1 ask at every connect
		r.finishWith(r.success().SetText(packet.EnableFailover, "true"), nil)
	case packet.Ping:
		r.finish(nil)
	case packet.Goodbye:
		c.closeOnRequest(r)
	case packet.Hello, packet.Authenticate:
		return errors.New("the client has already logged in")
	default:
		return c.handleUnsupported(r)
	}
	return nil
}

func (c *connection) handleUnsupported(r request) error {
	isRequest := r.kind%2 == 0
	switch {
	case r.kind == packet.InfoRequest && !r.wantsReply:
		c.out.Logger.Warn("ignoring a consumer event listener: they are not supported")
	case isRequest && r.wantsReply:
		r.refuse(packet.StatusNotImplemented, fmt.Errorf("%v is not supported", r.kind))
	default:
		return errors.New("not a request that a client may send")
	}
	return nil
}

// ackModes is indexed by JMQAckMode, which a transacted session leaves out.
var ackModes = map[int64]session.AckMode{
	0:                    session.Transacted,
	packet.AckModeAuto:   session.AutoAck,
	packet.AckModeClient: session.ClientAck,
	packet.AckModeDupsOK: session.DupsOK,
	packet.AckModeNone:   session.NoAck,
}

func (c *connection) createSession(r request, p *packet.Packet) {
	mode, known := ackModes[p.Int(packet.JMQAckMode)]
	if !known {
		r.refuse(packet.StatusBadRequest, fmt.Errorf("unknown acknowledgement mode %d", p.Int(packet.JMQAckMode)))
		return
	}
	c.sessionsCreated++
	s, err := c.session.NewSession(mode)
	if err != nil {
		r.finish(err)
		return
	}
	c.sessions.add(s)
	r.finishWith(r.success().SetLong(packet.JMQSessionID, s.ID()), nil)
}

// send stores a message or, if refusal is not nil, answers with that.
func (c *connection) send(r request, p *packet.Packet, refusal error) {
	m := &c.scratch.message
	*m = p.Message()
	if !c.extended {
		packet.RestoreNames(m.Properties)
	}
	send := session.Send{
		Transaction: c.transactionOf(p),
		Sequence:    p.Sequence,
		Floor:       p.Floor,
		ResentSince: uint64(p.ResentSince),
		Unwatched:   c.extended && p.Flags.Has(packet.FlagUnwatched),
		Message:     m,
	}
	switch sender := c.sessions.producer(p.ProducerID, m.Destination); {
	case refusal != nil:
		c.session.Refuse(sender, send, refusal, r.done())
	case sender == nil:
		c.session.Refuse(nil, send, session.UnknownID("producer", p.ProducerID), r.done())
	default:
		sender.Send(send, r.done())
	}
	m.Body = nil // or an idle connection would pin it
}
