package stomp

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/internal/messageid"
	"github.com/quoratemq/quorate/wire/session"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

var errNotAwaited = errors.New("no such message awaits acknowledgement on this connection; if it was delivered, it may come again")

// ackHeader returns the ack header of a MESSAGE: the ID of its receiver or browser, and the number of its tag.
// Those IDs are unique, so a header from an earlier connection names nothing here.
func ackHeader(source int64, number uint64) string {
	var buffer [48]byte
	return string(strconv.AppendUint(append(strconv.AppendInt(buffer[:0], source, 10), '/'), number, 10))
}

// findAwaited returns the delivery that an ACK or a NACK names. number is zero if the client does not have that to settle.
// It also takes a message's ID in place of its ack header, as programs written for 1.1 send it.
func (c *connection) findAwaited(f *fields) (s *subscription, number uint64) {
	if _, byMessageID := f.Lookup(headerMessageID); c.version < frame.V12 || byMessageID && f.Get(headerID) == "" {
		return c.subscriptions.findMessage(f.Get(headerSubscription), f.required(headerMessageID))
	}
	id := f.required(headerID)
	before, after, _ := strings.Cut(id, "/")
	if source, err := strconv.ParseInt(before, 10, 64); err == nil {
		number, _ = strconv.ParseUint(after, 10, 64) // zero names nothing
		if s = c.subscriptions.bySource[source]; s == nil || !s.awaits(number) {
			return s, 0
		}
		return s, number
	}
	if !strings.HasPrefix(id, "ID:") && !c.misnamedAck && f.err == nil {
		c.misnamedAck = true
		c.out.Logger.Warn("the id of an ACK or NACK is not the ack header of a MESSAGE, so it settles nothing; later ones of its connection are not logged")
	}
	return c.subscriptions.findMessage(f.Get(headerSubscription), id)
}

// findMessage is findAwaited for a message ID. It searches all subscriptions if none is named.
func (all *subscriptions) findMessage(subscription, messageID string) (*subscription, uint64) {
	id, valid := messageid.Parse(messageID)
	if s := all.byID[subscription]; subscription != "" || !valid {
		if s == nil || !valid {
			return s, 0
		}
		return s, s.oldest(id)
	}
	for _, s := range all.byID {
		if number := s.oldest(id); number != 0 {
			return s, number
		}
	}
	return nil, 0
}

func (s *subscription) awaits(number uint64) bool {
	if s.browsing {
		return s.browser.find(func(b browsed) bool { return b.number == number }) != 0
	}
	return s.takesAcks() && s.receiver.Awaits(number)
}

// oldest returns the number of the oldest awaited delivery of a message, or zero.
func (s *subscription) oldest(id message.ID) uint64 {
	switch {
	case s.browsing:
		return s.browser.find(func(b browsed) bool { return b.id == id })
	case s.takesAcks():
		return s.receiver.Find(make([]session.Tag, 0, 1), []message.ID{id}, false)[0].Number
	}
	return 0
}

// settle acts on an ACK or a NACK. A NACK counts a failure and has the message delivered again, or else sends it to the dead message queue.
//
// One that names nothing, as after a reconnect, is not worth closing the connection:
// the message comes again. It is refused only if the client would rely on it.
func (c *connection) settle(r *request, f *fields) error {
	settlement := session.Settlement{Outcome: session.Accepted}
	if f.Command == frame.Nack {
		if settlement.Outcome = session.Failed; !f.flag("requeue", true) {
			settlement.Outcome = session.Rejected
		}
	}
	tx, err := c.transactions.named(f)
	f.check(err)
	s, number := c.findAwaited(f)
	joins := s != nil && s.transacted && f.Command == frame.Ack
	if joins && tx == nil {
		tx = s.tx
	}
	switch {
	case f.err != nil:
		return f.err
	case number == 0 && (tx != nil || r.receipt != ""):
		return errNotAwaited
	case number == 0 || s.browsing:
		if number != 0 {
			s.browser.settle(number, s.mode == ackClient)
		}
		c.receipts.answer(r, nil)
		return nil
	case joins && tx == nil:
		return fmt.Errorf("subscription %q was made in a transaction, so its ACK needs one: send BEGIN first", s.id)
	case tx != nil && settlement.Outcome == session.Rejected:
		return errors.New("requeue:false cannot be part of a transaction")
	case tx != nil:
		settlement.Transaction, s.acked = tx.Transaction, s.acked || joins
	}
	settlement.Tags, settlement.Cumulative = []session.Tag{{Receiver: s.receiver, Number: number}}, s.mode == ackClient
	c.session.Settle(settlement, func(err error) {
		if r.receipt == "" && errors.Is(err, session.ErrStale) { // the broker has taken it back
			err = nil
		}
		c.receipts.answer(r, err)
	})
	return nil
}
