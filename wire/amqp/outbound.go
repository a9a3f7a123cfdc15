package amqp

import (
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/amqp/frame"
	"github.com/quoratemq/quorate/wire/body"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/session"
)

// maxKeptHead bounds the buffer that a connection keeps for encoding deliveries.
const maxKeptHead = 4 << 10

// outbound is the part of a consumer and of a browser that spends the client's credit.
type outbound struct {
	*link
	// settled says that deliveries are settled as they are sent.
	settled bool
	// byDefault is the outcome of a delivery that the client ends without one.
	byDefault session.Outcome
	// maxSize is the largest message that the client takes, or zero for any.
	maxSize uint64

	// The rest needs the lock.
	// draining says that the client waits to be told that there are no more messages.
	draining bool
	// fresh says that its last flow has yet to reach its receiver.
	fresh bool
	// waiting counts its deliveries that wait for the session's window. A flow must not pass them, so it may be due.
	waiting           int
	flowDue, drainDue bool
}

func newOutbound(l *link, request *frame.Attach) role {
	out := outbound{link: l, settled: request.SenderMode == frame.Settled, byDefault: session.Interrupted, maxSize: request.MaxMessageSize}
	source := request.Source
	if l.conn.client.settlesSeen || source != nil && outcomeOf(&source.DefaultOutcome) == session.Released {
		out.byDefault = session.Released
	}
	if source == nil {
		return &consumer{outbound: out}
	}
	options, err := l.conn.readSource(l.name, source)
	if err == nil && options.Destination.Kind == message.Queue && source.DistributionMode == copyMode {
		out.settled = request.SenderMode != frame.Unsettled
		return &browser{outbound: out, options: options}
	}
	return &consumer{outbound: out, options: options, refusal: err}
}

// defaultOutcome returns byDefault as a source states it.
func (out *outbound) defaultOutcome() frame.State {
	if out.byDefault == session.Released {
		return frame.State{Outcome: frame.Released}
	}
	return frame.State{Outcome: frame.Modified, DeliveryFailed: true}
}

func (out *outbound) abandon() {}

func (out *outbound) transfer(*frame.Transfer, []byte) error {
	return sessionErrorf(frame.IllegalState, "a transfer came on a link on which the client receives")
}

func (out *outbound) halt() { out.session.withdraw(out) }

// takeFlow applies the client's flow. It reports false if that has ended the link.
func (out *outbound) takeFlow(f *frame.Flow) bool {
	if !f.Properties.Get("txn-id").IsNull() {
		out.fail(frame.Errorf(frame.NotImplemented, "messages cannot be acquired in a transaction; settle them in one"))
		return false
	}
	out.conn.mu.Lock()
	defer out.conn.mu.Unlock()
	if f.LinkCredit.Set {
		out.credit = remaining(f.LinkCredit.Value, f.DeliveryCount.Value, out.count)
	}
	out.draining, out.fresh = f.Drain, true
	return !out.stopped
}

// echo states the link's credit, behind all that it has been used for.
func (out *outbound) echo() {
	out.conn.locked(func() {
		out.flowDue = true
		out.sendDueFlow()
	})
}

// drained gives up the rest of the credit, if the client has asked for that. It needs the lock.
func (out *outbound) drained() {
	if out.draining {
		out.draining, out.drainDue = false, true
		out.count, out.credit = out.count+out.credit, 0
		out.sendDueFlow()
	}
}

// sendDueFlow needs the lock.
func (out *outbound) sendDueFlow() {
	if (out.flowDue || out.drainDue) && out.waiting == 0 && out.answered && !out.stopped {
		out.sendFlow(out.drainDue)
		out.flowDue, out.drainDue = false, false
	}
}

// deliver sends a message, for one credit.
func (out *outbound) deliver(d *session.Delivery) {
	c := out.conn
	c.mu.Lock()
	t := transfer{from: out, tag: d.Tag, size: d.Size}
	t.parts[0], t.parts[1], t.parts[2] = body.AppendAMQP(c.head[:0], d.Message, d.Count-1, time.Now().UnixMilli(), c.addressOf)
	if cap(t.parts[0]) <= maxKeptHead {
		c.head = t.parts[0]
	}
	tooLarge := out.maxSize > 0 && uint64(t.left()) > out.maxSize
	if out.stopped || tooLarge {
		out.discard(d.Size)
	} else {
		out.count, out.credit = out.count+1, max(out.credit, 1)-1
		if out.session.deliver(t); out.credit == 0 {
			out.drained()
		}
	}
	c.mu.Unlock()
	if tooLarge {
		out.fail(frame.Errorf(frame.MessageSizeExceeded, "the next message has %d bytes, and the link's max-message-size is %d", t.left(), out.maxSize))
	}
}

// discard reports a delivery that will not be sent as written. It goes back unseen when the receiver closes. It needs the lock.
func (out *outbound) discard(size int) { out.conn.out.deliver(size, func(*conn.Batch) {}) }
