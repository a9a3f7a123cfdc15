package session

import (
	"time"

	"github.com/quoratemq/quorate/fsm/state"
)

// drainPause separates the checks of a drain whose messages wait at this node.
const drainPause = 5 * time.Millisecond

// drain is a client's request to get what is available now, and to be told when that is all.
type drain struct{ done func() }

// SetLinkCredit is SetCredit for a protocol in which the client counts the deliveries too, and renews its credit only
// when it has had them. current returns the credit that is left. It runs under the lock, so no delivery comes in between.
//
// Such credit cannot be cut to the FlowLimit. If it is larger, that limits the unsettled deliveries instead.
//
// With drains, the receiver gets what is available, as far as its credit goes. The rest of the credit
// is then taken away, and drained is called under the lock. The next call cancels that.
func (r *Receiver) SetLinkCredit(current func() (messages int, drains bool), drained func()) {
	r.pipe.mu.Lock()
	defer r.pipe.mu.Unlock()
	messages, drains := current()
	if r.credit, r.drain = (Credit{Messages: messages}), nil; r.flowLimit > 0 && messages > r.flowLimit {
		r.credit.maxUnsettled = r.flowLimit
	}
	if r.feed(); !drains || r.closed {
		return
	}
	d := &drain{done: drained}
	if r.drain = d; r.credit.Messages == 0 {
		r.finishDrain(d)
	} else {
		r.askLeader(func() { r.finishDrain(d) })
	}
}

// askLeader calls then once the partitions have used the receiver's credit. A grant is in the round
// of the first probe at the latest, and its deliveries are on their way before the second is answered.
func (r *Receiver) askLeader(then func()) {
	all := newJoin(func(error) { then() })
	for _, c := range r.consumers {
		answered, probe := all.expect(), probeOf(deadMessageQueue)
		r.pipe.submit(c.partition, probe, func(state.Result) { r.pipe.submit(c.partition, probe, answered) })
	}
	all.finish(nil)
}

func (r *Receiver) finishDrain(d *drain) {
	switch {
	case r.drain != d || r.closed:
	case len(r.buffer) > 0 && r.available() != 0 && r.flowing() && !r.dispatcher.suspects.holdBack(&r.buffer[0]):
		r.pipe.after(drainPause, func() { r.finishDrain(d) })
	default:
		r.credit, r.drain = Credit{}, nil
		r.feed()
		d.done()
	}
}
