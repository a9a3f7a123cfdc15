package stomp

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/quoratemq/quorate/wire/session"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

// ackSeparator joins a consumer and a message ID into an ack header. Consumers
// are numbered uniquely, so one from an earlier connection names nothing here.
const ackSeparator = "/"

var errNotAwaited = errors.New("no such message awaits acknowledgement on this connection; if it was delivered, it may come again")

// claimed returns the deliveries that an ACK or a NACK settles, and its transaction.
//
// One that comes too late, as after a reconnect, is not worth a connection: the
// message comes again. It is refused only if the client would rely on it.
func (c *connection) claimed(d *debt, f *fields) ([]session.Ref, *transaction, error) {
	tx, err := c.transactionOf(f)
	f.check(err)
	var named claim
	if _, byMessageID := f.Lookup(headerMessageID); c.version < frame.V12 || byMessageID && f.Get(headerID) == "" {
		named = claim{subscription: f.Get(headerSubscription), messageID: f.required(headerMessageID)}
	} else {
		id := f.required(headerID)
		consumer, messageID, _ := strings.Cut(id, ackSeparator)
		if named.consumer, err = strconv.ParseInt(consumer, 10, 64); err != nil {
			f.check(fmt.Errorf("id is %.64q, and must be the ack header of a MESSAGE", id))
		}
		named.messageID = messageID
	}
	if f.err != nil {
		return nil, nil, f.err
	}
	refs := c.subscriptions.settle(named)
	if refs == nil && (tx != nil || d.receipt != "") {
		return nil, nil, errNotAwaited
	}
	return refs, tx, nil
}

func (c *connection) acknowledge(d *debt, f *fields) error {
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
func (c *connection) reject(d *debt, f *fields) error {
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
func (c *connection) answerSettlement(d *debt) session.Done {
	return func(err error) {
		if d.receipt == "" && errors.Is(err, session.ErrStale) {
			err = nil
		}
		c.answer(d, err)
	}
}
