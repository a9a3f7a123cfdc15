package amqp

import (
	"cmp"
	"slices"

	"github.com/quoratemq/quorate/wire/amqp/frame"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/session"
)

// unsettled is a delivery that the client has yet to settle.
type unsettled struct {
	from *outbound
	tag  session.Tag
}

// settlements joins the settled dispositions that arrive together, since clients send one for each message. It belongs to the reader.
type settlements struct{ session.Settlement }

func (all *settlements) add(c *session.Connection, tag session.Tag, outcome session.Outcome, tx *session.Transaction) {
	if outcome != all.Outcome || tx != all.Transaction {
		all.flush(c)
	}
	all.Tags, all.Outcome, all.Transaction = append(all.Tags, tag), outcome, tx
}

func (all *settlements) flush(c *session.Connection) { all.settle(c, nil) }

// settle is flush for a caller that wants the outcome.
func (all *settlements) settle(c *session.Connection, done session.Done) {
	if len(all.Tags) > 0 {
		c.Settle(all.Settlement, done)
		clear(all.Tags)
		all.Tags = all.Tags[:0]
	} else if done != nil {
		done(nil)
	}
}

// outcomeOf returns what a state means. Zero leaves that to the link's default outcome.
func outcomeOf(state *frame.State) session.Outcome {
	switch {
	case state.Outcome == frame.Accepted:
		return session.Accepted
	case state.Outcome == frame.Rejected:
		return session.Rejected
	case state.UndeliverableHere:
		return session.NotHere
	case state.DeliveryFailed:
		return session.Failed
	case state.Outcome == frame.Released || state.Outcome == frame.Modified:
		return session.Released
	}
	return 0
}

func (s *amqpSession) disposition(d *frame.Disposition) error {
	c, outcome := s.conn, outcomeOf(&d.State)
	if !d.Receiver || outcome == 0 && !d.Settled && (d.State.Outcome != 0 || d.State.Transaction != nil) {
		return nil // it settles one of its own sends, which we have forgotten, or reports progress
	}
	var named *transaction
	var tx *session.Transaction
	if d.State.Transaction != nil {
		var err error
		if named, err = c.findTransaction(d.State.Transaction); err != nil {
			return sessionError{refusal(err)}
		}
		switch outcome {
		case session.Rejected:
			c.locked(func() { named.doom(errRejectedInTransaction) })
			outcome, tx = session.Failed, named.Transaction
		case session.Accepted, session.Failed:
			tx = named.Transaction
		default: // the message goes back, however the transaction ends
		}
	}
	if !d.Settled {
		c.settlements.flush(c.session)
	}
	var buffer [1]unsettled
	list, someReturned := s.takeUnsettled(buffer[:0], d.First, d.Last)
	var late error
	if someReturned && outcome == session.Accepted {
		if late = errReturned; named != nil {
			c.locked(func() { named.doom(late) })
		}
	}
	for _, u := range list {
		c.settlements.add(c.session, u.tag, cmp.Or(outcome, u.from.byDefault), tx)
	}
	if !d.Settled {
		s.confirm(d, late)
	}
	return nil
}

var (
	errRejectedInTransaction = frame.Errorf(frame.NotImplemented, "the outcome rejected cannot be part of a transaction")
	errReturned              = frame.Errorf(frame.PreconditionFailed, "a message was accepted after its link had ended, and has gone back to its queue")
)

// takeUnsettled removes the deliveries in a range, and appends them in order. The range may be far larger than their number.
// someReturned says that others in it may have gone back with their link.
func (s *amqpSession) takeUnsettled(list []unsettled, first, last uint32) (_ []unsettled, someReturned bool) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	take := func(id uint32) {
		if u, known := s.unsettled[id]; known {
			list = append(list, u)
			delete(s.unsettled, id)
		}
	}
	switch span := last - first; {
	case int32(span) < 0 && last < first: // it does not wrap, but runs backwards
	case uint64(span) < uint64(len(s.unsettled)):
		for i := range span + 1 {
			take(first + i)
		}
	default:
		for id := range s.unsettled {
			if id-first <= span {
				take(id)
			}
		}
		sortByTag(list)
	}
	return list, s.hasReturned && uint64(len(list)) <= uint64(last-first)
}

func sortByTag(list []unsettled) {
	slices.SortFunc(list, func(a, b unsettled) int { return cmp.Compare(a.tag.Number, b.tag.Number) })
}

// confirm settles deliveries for a client that waits for that, once their outcome is stored.
func (s *amqpSession) confirm(d *frame.Disposition, late error) {
	c := s.conn
	if !c.out.Accept(0) {
		return // the outcome takes effect, but the connection closes without an answer
	}
	answer := frame.Disposition{First: d.First, Last: d.Last, Settled: true, State: d.State}
	answer.State.Transaction, answer.State.Error = slices.Clone(d.State.Transaction), nil
	c.settlements.settle(c.session, func(err error) {
		defer c.out.Reply(0, nil)
		if c.endsConnection(err) {
			return
		} else if err = cmp.Or(err, late); err != nil {
			answer.State = frame.State{Outcome: frame.Rejected, Error: c.out.fit(refusal(err)), Transaction: answer.State.Transaction}
		}
		c.locked(func() {
			if !s.ended {
				c.out.sendEncoded(func(b *conn.Batch) { b.Data = answer.Append(b.Data, s.channel) })
			}
		})
	})
}

// returnUnsettled gives back what the client has left unsettled on a link that has stopped, or on every link if that is nil.
func (s *amqpSession) returnUnsettled(from *outbound) {
	var list []unsettled
	s.conn.locked(func() {
		for id, u := range s.unsettled {
			if from == nil || u.from == from {
				list, s.hasReturned = append(list, u), true
				delete(s.unsettled, id)
			}
		}
	})
	sortByTag(list)
	var all settlements
	for _, u := range list {
		all.add(s.conn.session, u.tag, u.from.byDefault, nil)
	}
	all.flush(s.conn.session)
}
