package session

import (
	"slices"

	"github.com/quoratemq/quorate/fsm/fifo"
)

// drain is a client's request to get what is available now, and to be told when that is all.
type drain struct {
	receiver *Receiver
	done     func() // nil unless one is under way
}

// drainState is a consumer's part in its receiver's drain.
type drainState struct {
	// number names the drain to the leader. It is zero until the connection's earlier commands have taken effect.
	number, last uint64
	// waits counts the results that it waits for. answered says that the leader has nothing more.
	waits    int
	answered bool
	// restarted says that a later drain began during that wait, and may have more commands ahead of it.
	restarted bool
}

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
	if r.credit, r.drain.done = (Credit{Messages: messages, link: true}), nil; r.flowLimit > 0 && messages > r.flowLimit {
		r.credit.maxUnsettled = r.flowLimit
	}
	if drains {
		r.drain.done = drained
	}
	r.drain.restart()
	r.feed()
}

// restart forgets the leaders' answers. If there is a drain, the next feed asks them again.
func (d *drain) restart() {
	for _, c := range d.receiver.consumers {
		c.drain.number, c.drain.answered = 0, false
		c.drain.restarted = true
		c.startDrain()
	}
}

// startDrain numbers a drain once the channel's commands so far are answered, since they may send or return messages.
func (c *consumer) startDrain() {
	d := &c.drain
	if c.receiver.drain.done == nil || d.waits > 0 {
		return
	}
	for _, list := range [...]*fifo.Queue[submission]{&c.channel.awaited, &c.channel.overtaking} {
		if d.restarted && list.Len() > 0 {
			last := &list.Items()[list.Len()-1]
			earlier := last.after
			d.waits++
			last.after = func() {
				if earlier != nil {
					earlier()
				}
				d.waits--
				c.startDrain()
				c.receiver.feed()
			}
		}
	}
	if d.restarted = false; d.waits == 0 {
		d.last++
		d.number = d.last
	}
}

// finish ends the drain, if there is one and nothing more can be delivered now.
func (d *drain) finish() {
	r := d.receiver
	switch {
	case d.done == nil:
		return
	case r.available() == 0 || !r.flowing():
	case len(r.buffer) > 0:
		if !r.dispatcher.suspects.awaitsClient(&r.buffer[0]) {
			return
		}
	case slices.ContainsFunc(r.consumers, func(c *consumer) bool { return !c.drain.answered }):
		return
	}
	done := d.done
	r.credit, d.done = Credit{link: true}, nil
	d.restart()
	done()
}

// hasSurplus reports whether messages wait here that a client has withdrawn its credit for, and that others could take.
func (r *Receiver) hasSurplus() bool {
	return len(r.buffer) > 0 && r.credit.link && r.credit.Messages == 0 && (r.queue != "" || r.subscription != "")
}
