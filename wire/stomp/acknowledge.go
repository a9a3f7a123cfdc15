package stomp

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/quoratemq/quorate/wire/session"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

var errNotAwaited = errors.New("no such message awaits acknowledgement on this connection; if it was delivered, it may come again")

// ackID returns the ack header of a MESSAGE. Consumers are numbered uniquely, so one
// from an earlier connection names nothing here.
func ackID(consumer, aborts int64, messageID string) string {
	if aborts > 0 {
		return fmt.Sprintf("%d.%d/%s", consumer, aborts, messageID)
	}
	return strconv.FormatInt(consumer, 10) + "/" + messageID
}

// readClaim also takes a message's ID in place of its ack header, as programs written for 1.1 send it.
func (c *connection) readClaim(f *fields) claim {
	if _, byMessageID := f.Lookup(headerMessageID); c.version < frame.V12 || byMessageID && f.Get(headerID) == "" {
		return claim{subscription: f.Get(headerSubscription), messageID: f.required(headerMessageID)}
	}
	id := f.required(headerID)
	numbers, messageID, _ := strings.Cut(id, "/")
	consumer, aborts, _ := strings.Cut(numbers, ".")
	named := claim{messageID: messageID}
	var err error
	if named.consumer, err = strconv.ParseInt(consumer, 10, 64); err == nil && aborts != "" {
		named.aborts, err = strconv.ParseInt(aborts, 10, 64)
	}
	if err == nil {
		return named
	}
	if !strings.HasPrefix(id, "ID:") && !c.misnamedAck {
		c.misnamedAck = true
		c.logger.Warn("the id of an ACK or NACK is not the ack header of a MESSAGE, so it settles nothing; later ones of its connection are not logged")
	}
	return claim{subscription: f.Get(headerSubscription), messageID: id}
}

// claimed returns the deliveries that an ACK or a NACK settles, and its transaction.
//
// One that names nothing, as after a reconnect, is not worth a connection: the
// message comes again. It is refused only if the client would rely on it.
func (c *connection) claimed(d *request, f *fields) ([]session.Ref, *transaction, error) {
	tx, err := c.transactionOf(f)
	f.check(err)
	named := c.readClaim(f)
	if f.err != nil {
		return nil, nil, f.err
	}
	s, refs := c.subscriptions.settle(named)
	joins := s != nil && s.transacted && f.Command == frame.Ack
	if joins && tx == nil {
		tx = s.tx
	}
	switch {
	case refs == nil && (tx != nil || d.receipt != ""):
		return nil, nil, errNotAwaited
	case refs == nil:
	case s.browsing:
		s.browser.wake()
		return nil, nil, nil
	case joins && tx == nil:
		return nil, nil, fmt.Errorf("subscription %q was made in a transaction, so its ACK needs one: send BEGIN first", s.id)
	case joins:
		s.acked = true
	}
	return refs, tx, nil
}

func (c *connection) acknowledge(d *request, f *fields) error {
	refs, tx, err := c.claimed(d, f)
	if err != nil {
		return err
	}
	var within int64
	if tx != nil {
		within = tx.id
	}
	c.session.Acknowledge(refs, within, c.answerSettlement(d))
	// In a transaction too, which could otherwise hold no more messages than the prefetch.
	c.replenish(refs)
	return nil
}

// reject counts a failure against messages and has them delivered again, or else sends them to the dead message queue.
func (c *connection) reject(d *request, f *fields) error {
	requeue := f.flag("requeue", true)
	refs, tx, err := c.claimed(d, f)
	switch {
	case err != nil:
		return err
	case tx != nil && !requeue:
		return errors.New("requeue:false cannot be part of a transaction")
	case !requeue:
		c.session.DeadLetter(refs, false, c.answerSettlement(d))
	case tx != nil:
		tx.rejected = append(tx.rejected, refs...)
		c.answer(d, nil)
	default:
		c.session.Redeliver(refs, true)
		c.answer(d, nil)
	}
	c.replenish(refs)
	return nil
}

// answerSettlement is as lenient as claimed with a delivery that the broker has taken back.
func (c *connection) answerSettlement(d *request) session.Done {
	return func(err error) {
		if d.receipt == "" && errors.Is(err, session.ErrStale) {
			err = nil
		}
		c.answer(d, err)
	}
}
