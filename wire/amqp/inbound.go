package amqp

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/amqp/frame"
	"github.com/quoratemq/quorate/wire/amqp/value"
	"github.com/quoratemq/quorate/wire/internal/conn"
)

const (
	// A link's credit and its unanswered deliveries together make its window. That begins at firstWindow, and is then
	// as many of its recent messages as fit in windowBytes, up to maxWindow. So a producer
	// at a full queue runs out of credit long before the connection's reader has to stop.
	firstWindow = 32
	maxWindow   = 1000
	windowBytes = 4 << 20

	// maxMessageSize leaves room for the other sections beside the largest body.
	maxMessageSize = message.MaxBodySize + message.MaxHeadSize
	maxTagSize     = 32
	// detachTimeout is how long a detach waits for the link's deliveries to be answered. They may be waiting for a full queue.
	detachTimeout = 5 * time.Second
)

var errLinkGone = errors.New("one of its messages came on a link that had been detached")

// delivery is a message that the client has sent, without its payload.
type delivery struct {
	transaction *transaction
	id          uint32
	// settled says that the client wants no answer, and second that it settles first.
	settled, second bool
	tagSize         uint8
	tag             [maxTagSize]byte
}

// inbound is the part of a producer and of a coordinator that gives credit, puts deliveries together, and answers them.
type inbound struct {
	*link
	// take acts on a whole delivery, and has it answered. The payload is valid only during the call.
	take func(d delivery, payload []byte) error
	// destination is where its messages go, if that is known. It is set by open.
	destination message.Destination
	senderMode  frame.SenderMode
	second      bool
	// rejects says that the client understands the outcome rejected.
	rejects bool

	// These belong to the reader. partial is set between the first and the last transfer of current.
	current delivery
	partial *assembly

	// These need the lock. window is zero until the link has started.
	window, unanswered int
	// recentSize follows the size of its messages, up at once and down slowly.
	recentSize int
}

func newInbound(l *link, request *frame.Attach) inbound {
	l.count = request.InitialDeliveryCount.Value
	// Proton lists no outcomes, and expects all of them.
	rejects := request.Source == nil || len(request.Source.Outcomes) == 0 || slices.Contains(request.Source.Outcomes, frame.Rejected.Symbol())
	return inbound{link: l, senderMode: request.SenderMode, second: request.ReceiverMode == frame.Second, rejects: rejects}
}

func (in *inbound) start() {
	in.conn.locked(func() {
		if in.window, in.credit = firstWindow, firstWindow; !in.stopped {
			in.sendFlow(false)
		}
		in.conn.changed.Notify()
	})
}

func (in *inbound) halt() {}

func (in *inbound) abandon() {
	in.conn.assemblies.discard(in.partial)
	in.partial = nil
}

func (in *inbound) flow(f *frame.Flow) {
	in.conn.mu.Lock()
	defer in.conn.mu.Unlock()
	if skipped := f.DeliveryCount.Value - in.count; f.DeliveryCount.Set && int32(skipped) > 0 { // a sender may give credit up
		in.count, in.credit = f.DeliveryCount.Value, in.credit-min(in.credit, skipped)
	}
	if in.window > 0 && !in.stopped && !in.topUp() && f.Echo {
		in.sendFlow(false)
	}
}

// topUp gives credit once half of the window is free, and reports whether it did.
// It never takes credit back, which some clients mistake for a huge amount. It needs the lock.
func (in *inbound) topUp() bool {
	window := firstWindow
	if in.conn.throttled {
		window = 1
	} else if in.recentSize > 0 {
		window = min(max(windowBytes/in.recentSize, 2), maxWindow)
	}
	if in.stopped || int(in.credit)+in.unanswered > min(window, in.window)/2 {
		return false
	}
	in.window, in.credit = window, uint32(window-in.unanswered)
	in.sendFlow(false)
	return true
}

func (in *inbound) transfer(t *frame.Transfer, payload []byte) error {
	if usable, err := in.spendCredit(); !usable {
		// The client does not know yet that the link has failed, and must not commit without this message.
		if tx, _ := in.conn.findTransaction(t.State.Transaction); tx != nil {
			in.conn.locked(func() { tx.doom(errLinkGone) })
		}
		in.abandon()
		return err
	}
	fault := in.checkTransfer(t)
	if fault == nil && !t.Aborted && (t.More || in.partial != nil) {
		if in.partial == nil {
			in.partial = new(assembly)
		}
		fault = in.conn.assemblies.add(in.partial, payload)
	}
	switch {
	case fault != nil:
		if in.abandon(); in.current.transaction != nil {
			in.conn.locked(func() { in.current.transaction.doom(fault) })
		}
		in.fail(fault)
	case t.Aborted:
		in.abandon()
		in.conn.locked(func() { in.topUp() })
	case !t.More:
		if in.partial != nil {
			var err error
			if payload, err = in.conn.assemblies.join(in.partial, in.destination); err != nil {
				return err
			}
			in.abandon()
		} else if len(payload) == 0 {
			in.fail(frame.Errorf(frame.NotImplemented, "a delivery must have a message"))
			return nil
		}
		in.conn.locked(func() {
			in.unanswered, in.recentSize = in.unanswered+1, max(len(payload), in.recentSize-in.recentSize/16)
		})
		return in.take(in.current, payload)
	}
	return nil
}

// spendCredit counts a delivery at its first transfer. It reports whether the link takes the transfer.
func (in *inbound) spendCredit() (usable bool, _ error) {
	c, overran := in.conn, false
	spend := func() bool {
		if usable = !in.stopped; usable && in.window > 0 && in.partial == nil {
			overran = in.credit == 0
			in.count, in.credit = in.count+1, max(in.credit, 1)-1
		}
		return in.stopped || in.window > 0
	}
	c.mu.Lock()
	started := spend()
	c.mu.Unlock()
	// A client may send without waiting for its attach to be answered.
	if !started && c.await(c.ctx, spend) != nil {
		return false, conn.ErrClosing
	}
	if overran {
		in.fail(frame.Errorf(frame.TransferLimitExceeded, "the link has no credit"))
	}
	return usable && !overran, nil
}

// checkTransfer takes what a transfer says about its delivery.
func (in *inbound) checkTransfer(t *frame.Transfer) error {
	d := &in.current
	if in.partial == nil {
		*d = delivery{id: t.DeliveryID.Value, settled: in.senderMode == frame.Settled, second: in.second}
		d.tagSize = uint8(copy(d.tag[:], t.DeliveryTag))
	}
	d.settled = d.settled || t.Settled
	d.second = d.second && (!t.ReceiverMode.Set || t.ReceiverMode.Value == frame.Second)
	if t.State.Transaction != nil {
		var err error
		if d.transaction, err = in.conn.findTransaction(t.State.Transaction); err != nil {
			return err
		}
	}
	switch first := in.partial == nil; {
	case first && (!t.DeliveryID.Set || t.DeliveryTag == nil):
		return frame.Errorf(frame.InvalidField, "the first transfer of a delivery needs a delivery-id and a delivery-tag")
	case len(t.DeliveryTag) > maxTagSize:
		return frame.Errorf(frame.InvalidField, "a delivery-tag may have %d bytes", maxTagSize)
	case t.DeliveryID.Set && t.DeliveryID.Value != d.id:
		return frame.Errorf(frame.InvalidField, "delivery %d began before delivery %d of the same link had ended", t.DeliveryID.Value, d.id)
	case t.MessageFormat.Value != 0:
		return frame.Errorf(frame.NotImplemented, "message-format %d is not known", t.MessageFormat.Value)
	case t.ReceiverMode.Value != frame.First && !in.second:
		return frame.Errorf(frame.InvalidField, "a transfer's rcv-settle-mode must be first, as that of its link is")
	case t.Resume:
		return frame.Errorf(frame.NotImplemented, "a delivery cannot be resumed")
	}
	return nil
}

// reply answers a delivery that the Queue has accepted as a request.
func (in *inbound) reply(d delivery, err error) {
	c := in.conn
	if err != nil || d.settled || d.second || d.transaction != nil {
		in.answer(d, frame.State{Outcome: frame.Accepted}, err)
		c.out.Reply(0, nil)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if in.unanswered--; in.released {
		c.out.Reply(0, nil)
		return
	}
	c.out.replyAccepted(in.session.channel, d.id)
	in.noteAnswer()
}

// answer gives a delivery's outcome, which is rejected if there is an error. A client that cannot be told
// that loses the link instead. Only in a transaction can a settled delivery wait: the commit will fail.
func (in *inbound) answer(d delivery, state frame.State, err error) {
	c := in.conn
	if c.endsConnection(err) {
		return
	}
	if err != nil {
		reason := *refusal(err)
		reason.Info = frame.Map{{Key: "delivery-tag", Value: value.AppendBinary(nil, d.tag[:d.tagSize])}}
		state = frame.State{Outcome: frame.Rejected, Error: c.out.fit(&reason)}
	}
	told := !d.settled && (err == nil || in.rejects)
	if err != nil && !told && (!d.settled || d.transaction == nil) {
		in.fail(state.Error)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if tx := d.transaction; tx != nil {
		tx.doom(err)
		state.Transaction = tx.id[:]
	}
	if in.unanswered--; told && !in.released {
		answer := frame.Disposition{Receiver: true, First: d.id, Last: d.id, Settled: !d.second, State: state}
		c.out.sendEncoded(func(b *conn.Batch) { b.Data = answer.Append(b.Data, in.session.channel) })
	}
	in.noteAnswer()
}

// noteAnswer needs the lock.
func (in *inbound) noteAnswer() {
	if in.topUp(); in.stopped && in.unanswered == 0 {
		in.conn.changed.Notify()
	}
}

// awaitAnswers lets the link's deliveries be answered before its detach is.
func (in *inbound) awaitAnswers() {
	ctx, cancel := context.WithTimeout(in.conn.ctx, detachTimeout)
	defer cancel()
	_ = in.conn.await(ctx, func() bool { return in.unanswered == 0 }) // the others stay unsettled, and so in doubt
}
