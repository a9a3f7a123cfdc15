package client

import (
	"context"
	"slices"

	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// Recover gives back every message that the session has received and not
// acknowledged. They are delivered again in order and marked as redelivered,
// and acknowledging the old copies fails with [ErrReturned]. This happens even
// if ctx ends first.
func (s *Session) Recover(ctx context.Context) error {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if err := s.usable(); err != nil {
		return err
	}
	if s.mode == Transacted || s.tx != nil {
		return invalid("a session in a transaction cannot recover; roll back instead")
	}
	s.returnDeliveries(s.failUnacked(ErrReturned), nil)
	return s.settled(ctx)
}

func (s *Session) settled(ctx context.Context) error {
	return s.conn.until(ctx, s.conn.config.ackTimeout, &s.changed, func() bool { return s.settling == 0 })
}

// returnDeliveries returns the seen messages to the broker, and rolls back tx if it is not nil. It also returns all
// prefetched messages, which would otherwise overtake the seen ones. Deliveries are stopped meanwhile, so that none is
// in flight.
func (s *Session) returnDeliveries(seen []*delivery, tx *transaction) {
	sock := s.socket
	if s.released {
		return
	}
	s.settling++
	s.returning = append(s.returning, seen...)
	sock.ask(s.packet(packet.Stop), func(*request) {
		s.settling--
		s.returning = slices.Delete(s.returning, 0, len(seen))
		s.wake()
		if sock.err != nil || s.released {
			return
		}
		if tx != nil && tx.socket != sock {
			tx = nil
		}
		var unseen []*delivery
		for _, c := range s.consumers {
			unseen = append(unseen, c.discard(func(m *Message) bool { return m.delivery.socket == sock })...)
		}
		sock.redeliver(unseen, false, tx)
		sock.redeliver(seen, true, tx)
		if tx != nil {
			sock.post(tx.packet(packet.RollbackTransaction))
		}
		for _, c := range s.consumers {
			c.last = nil // otherwise OpenMQ would count the messages that it delivers again as seen
			c.refill()
		}
		for s.stops++; s.xaRollbacks == 0 && s.stops > 0; s.stops-- {
			sock.post(s.packet(packet.Start))
		}
	})
}

// redeliver returns to the broker those of the deliveries that came on this socket.
func (sock *socket) redeliver(deliveries []*delivery, seen bool, tx *transaction) {
	p := packet.New(packet.Redeliver).SetBool(packet.JMQSetRedelivered, seen)
	if tx != nil {
		p.TransactionID = tx.id
		p.SetLong(packet.JMQTransactionID, tx.id)
	}
	for chunk := range slices.Chunk(deliveries, maxAckBatch) {
		p.Body = nil
		for _, d := range chunk {
			if d.socket == sock {
				p.Body = packet.Pair{ConsumerID: d.deliveredBy.id, MessageID: d.id.id}.Append(p.Body)
			}
		}
		if len(p.Body) > 0 {
			sock.post(p)
		}
	}
}
