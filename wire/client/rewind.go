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
	s.rewind(s.disown(ErrReturned), nil)
	return s.settled(ctx)
}

func (s *Session) settled(ctx context.Context) error {
	return s.conn.untilWithin(ctx, s.conn.config.ackTimeout, &s.changed, func() bool { return s.settling == 0 })
}

// rewind returns to the broker the seen messages and all prefetched ones, which
// would otherwise overtake them, and rolls back tx if it is not nil. Deliveries
// are stopped meanwhile, so that none is in flight.
func (s *Session) rewind(seen []*delivery, tx *transaction) {
	l := s.link
	if s.released {
		return
	}
	s.settling++
	s.returning = append(s.returning, seen...)
	l.ask(s.packet(packet.Stop), func(*request) {
		s.settling--
		s.returning = slices.Delete(s.returning, 0, len(seen))
		s.wake()
		if l.err != nil || s.released {
			return
		}
		if tx != nil && tx.link != l {
			tx = nil
		}
		var unseen []*delivery
		for _, c := range s.consumers {
			unseen = append(unseen, c.discardFrom(l)...)
		}
		l.redeliver(unseen, false, tx)
		l.redeliver(seen, true, tx)
		if tx != nil {
			l.post(tx.packet(packet.RollbackTransaction))
		}
		for _, c := range s.consumers {
			c.last = nil // or OpenMQ would take what it delivers again for seen
			c.refill()
		}
		for s.stops++; s.halts == 0 && s.stops > 0; s.stops-- {
			l.post(s.packet(packet.Start))
		}
	})
}

// redeliver returns those of the deliveries that this link holds.
func (l *link) redeliver(deliveries []*delivery, seen bool, tx *transaction) {
	p := packet.New(packet.Redeliver).SetBool(packet.JMQSetRedelivered, seen)
	if tx != nil {
		p.TransactionID = tx.id
		p.SetLong(packet.JMQTransactionID, tx.id)
	}
	for chunk := range slices.Chunk(deliveries, maxAckBatch) {
		p.Body = p.Body[:0]
		for _, d := range chunk {
			if d.link == l {
				p.Body = packet.Pair{ConsumerID: d.holder.id, MessageID: d.id.id}.Append(p.Body)
			}
		}
		if len(p.Body) > 0 {
			l.post(p)
		}
	}
}
