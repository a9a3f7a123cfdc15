package client

import (
	"fmt"
	"slices"

	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// Read notes every arrival of bytes, so that a large message is not taken for silence.
func (l *link) Read(p []byte) (int, error) {
	n, err := l.socket.Read(p)
	l.heardAt.Store(int64(l.age()))
	return n, err
}

// readLoop never waits for the application, so replies always get through.
func (l *link) readLoop() error {
	var p packet.Packet
	for {
		if err := l.reader.Read(&p); err != nil {
			return err
		}
		var m *Message
		if p.Type.IsMessage() {
			m = messageOf(&p, l.reader.KeepBody(&p))
			m.delivery = &delivery{Confirmation: Confirmation{conn: l.conn, id: m.ID}, size: sizeOf(&p)}
		}
		l.conn.mu.Lock()
		switch {
		case l.err != nil:
			l.conn.mu.Unlock()
			return nil
		case m != nil:
			l.onMessage(&p, m)
		default:
			l.onControl(&p)
		}
		l.conn.mu.Unlock()
	}
}

func (l *link) onMessage(p *packet.Packet, m *Message) {
	if consumer := l.consumers[p.CID]; consumer != nil {
		consumer.accept(m, p.Flags.Has(packet.FlagCreditSpent))
	} else if page := l.pages[p.CID]; page != nil {
		page.accept(m, p.Flags.Has(packet.FlagLast))
	}
	if p.Flags.Has(packet.FlagConnectionFlow) {
		l.chunkSpent = true
		l.resumeChunks()
	}
}

// resumeChunks asks for the connection's next chunk of messages, if the broker
// waits for that and there is room.
func (l *link) resumeChunks() {
	if !l.chunkSpent {
		return
	}
	if config := &l.conn.config; config.limitBuffered {
		buffered := 0
		for _, consumer := range l.consumers {
			buffered += consumer.prefetch.count
		}
		if buffered >= config.maxBuffered {
			return
		}
	}
	l.chunkSpent = false
	l.post(packet.New(packet.ResumeFlow))
}

func (l *link) onControl(p *packet.Packet) {
	l.revision = max(l.revision, p.Int(packet.QuorateRevision))
	switch p.Type {
	case packet.SendReply:
		l.onSendReply(p)
	case packet.AcknowledgeReply:
		if batch := l.acks[p.CID]; batch != nil {
			delete(l.acks, p.CID)
			l.onAckReply(batch, refusal(p))
		}
	case packet.ResumeFlow:
		if !p.Has(packet.JMQProducerID) {
			l.credit = creditIn(p)
			l.wakeWriter()
		} else if producer := l.producers[p.Int(packet.JMQProducerID)]; producer != nil {
			producer.credit = creditIn(p)
			producer.changed.broadcast()
		}
	case packet.Ping:
		if p.WantsReply() {
			l.post(packet.NewReply(packet.Ping, p.CID, packet.StatusOK))
		}
	case packet.Info:
		l.learn(p)
	case packet.Goodbye:
		// The broker hangs up once it has answered what it can.
		if l.farewell = farewell(p); p.Bool(packet.JMQExit) {
			l.fail(l.farewell)
		}
	default:
		if r := l.requests[p.CID]; r != nil {
			delete(l.requests, p.CID)
			reply := *p
			reply.Properties, reply.Body = slices.Clone(p.Properties), l.reader.KeepBody(p)
			r.finish(&reply, refusal(p))
		}
	}
}

// farewell returns the reason in a broker's GOODBYE.
func farewell(p *packet.Packet) error {
	cause := errorOfCause[p.Text(packet.QuorateCause)]
	switch {
	case p.Bool(packet.JMQExit):
		cause = errDismissed
	case cause == nil:
		cause = errHungUp
	}
	if reason := p.Text(packet.JMQGoodbyeReasonString); reason != "" {
		return fmt.Errorf("%w: %s", cause, reason)
	}
	return cause
}
