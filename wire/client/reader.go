package client

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// readLoop never waits for the application, so replies always get through.
func (sock *socket) readLoop() error {
	var p packet.Packet
	for {
		if err := sock.reader.Read(&p); err != nil {
			return err
		}
		var m *Message
		if p.Type.IsMessage() {
			m = messageOf(&p, sock.reader.KeepBody(&p))
			m.delivery = &delivery{Confirmation: Confirmation{conn: sock.conn, id: m.ID}, size: sizeOf(&p)}
		}
		sock.conn.mu.Lock()
		switch {
		case sock.err != nil:
			sock.conn.mu.Unlock()
			return nil
		case m != nil:
			sock.onMessage(&p, m)
		default:
			sock.onControl(&p)
		}
		sock.conn.mu.Unlock()
	}
}

func (sock *socket) onMessage(p *packet.Packet, m *Message) {
	if consumer := sock.consumers[p.CID]; consumer != nil {
		consumer.accept(m, p.Flags.Has(packet.FlagCreditSpent))
	} else if page := sock.pages[p.CID]; page != nil {
		page.accept(m, p.Flags.Has(packet.FlagLast))
	}
	if p.Flags.Has(packet.FlagConnectionFlow) {
		sock.flowPaused = true
		sock.resumeConnectionFlow()
	}
}

// resumeConnectionFlow asks the broker for more messages, if the connection's flow count is used up and the consumers'
// buffers are below the connection's limit.
func (sock *socket) resumeConnectionFlow() {
	if !sock.flowPaused {
		return
	}
	if config := &sock.conn.config; config.limitBuffered {
		buffered := 0
		for _, consumer := range sock.consumers {
			buffered += consumer.prefetch.count
		}
		if buffered >= config.maxBuffered {
			return
		}
	}
	sock.flowPaused = false
	sock.post(packet.New(packet.ResumeFlow))
}

func (sock *socket) onControl(p *packet.Packet) {
	sock.revision = max(sock.revision, p.Int(packet.QuorateRevision))
	switch p.Type {
	case packet.SendReply:
		sock.onSendReply(p)
	case packet.AcknowledgeReply:
		if batch := sock.acks[p.CID]; batch != nil {
			delete(sock.acks, p.CID)
			sock.onAckReply(batch, refusal(p))
		}
	case packet.ResumeFlow:
		if !p.Has(packet.JMQProducerID) {
			sock.credit = creditIn(p)
			sock.wakeWriter()
		} else if producer := sock.producers[p.Int(packet.JMQProducerID)]; producer != nil {
			producer.credit = creditIn(p)
			producer.changed.Notify()
		}
	case packet.Ping:
		if p.WantsReply() {
			sock.post(packet.NewReply(packet.Ping, p.CID, packet.StatusOK))
		}
	case packet.DeleteConsumer:
		if consumer := sock.consumers[p.Int(packet.JMQConsumerID)]; consumer != nil {
			delete(sock.consumers, consumer.id) // so that release does not tell the broker
			consumer.release(cmp.Or(refusal(p), ErrClosed))
			consumer.session.unreported.note(consumer.backlog.failure)
		}
	case packet.Info:
		sock.conn.addresses.replace(sock.address, p, sock.extended)
	case packet.Goodbye:
		// The broker hangs up once it has answered what it can.
		if sock.goodbye = goodbyeReason(p); p.Bool(packet.JMQExit) {
			sock.fail(sock.goodbye)
		}
	default:
		if r := sock.requests[p.CID]; r != nil {
			delete(sock.requests, p.CID)
			reply := *p
			reply.Properties, reply.Body = slices.Clone(p.Properties), sock.reader.KeepBody(p)
			r.finish(&reply, refusal(p))
		}
	}
}

// goodbyeReason returns the reason in a broker's GOODBYE.
func goodbyeReason(p *packet.Packet) error {
	cause := cmp.Or(errorOfCause[p.Text(packet.QuorateCause)], errHungUp)
	if p.Bool(packet.JMQExit) {
		cause = errFinalGoodbye
	}
	if reason := p.Text(packet.JMQGoodbyeReasonString); reason != "" {
		return fmt.Errorf("%w: %s", cause, reason)
	}
	return cause
}
