package session

import (
	"context"
)

// Unlimited is the Credit.Messages of a client that never renews its credit.
const Unlimited = -1

// Credit is how much more a receiver may be sent. To pull one message, give a credit of one and call Drain.
type Credit struct {
	// Messages is cut to the receiver's FlowLimit, unless it is Unlimited.
	Messages int
	// Bytes, if not zero, limits the sum of Delivery.Size too. The last message may pass it.
	Bytes int
	// Window makes these the limits of what is unsettled, so that settling a delivery gives its credit back.
	// Otherwise each delivery spends its credit for good.
	Window bool
}

// credit is a Credit, less what has been spent.
type credit struct {
	Credit
	spentBytes int
}

// available returns how many deliveries may be made now, or Unlimited.
func (c *credit) available(u *unsettled) int {
	messages, spentBytes := c.Messages, c.spentBytes
	if c.Window {
		if spentBytes = u.awaitedBytes; messages != Unlimited {
			messages = max(messages-u.awaited, 0)
		}
	}
	switch {
	case c.Bytes == 0 || messages == 0:
		return messages
	case spentBytes < c.Bytes:
		return 1 // nobody knows the size of the next
	}
	return 0
}

func (c *credit) spend(size int) {
	if c.spentBytes += size; !c.Window && c.Messages > 0 {
		c.Messages--
	}
}

// SetCredit replaces the receiver's credit, which begins at zero.
func (r *Receiver) SetCredit(c Credit) {
	r.pipe.mu.Lock()
	defer r.pipe.mu.Unlock()
	if c.Messages = max(c.Messages, Unlimited); r.flowLimit > 0 {
		c.Messages = min(c.Messages, r.flowLimit)
	}
	r.credit = credit{Credit: c}
	r.feed()
}

// Drain waits until the partitions have answered the receiver's credit with the messages that were ready, and then
// takes the unused credit away. It returns how many of those messages still wait for the socket. With a selector,
// a match that is far back in a long queue may be missed, since its leader searches only a little in each round.
func (r *Receiver) Drain(ctx context.Context) (waiting int, err error) {
	// The first round trip takes the credit to the leaders, and what they deal out for it arrives before the second's result.
	for i := 0; i < 2 && err == nil; i++ {
		_, err = r.pipe.callEach(ctx, probeOf(r.options.Destination), r.partitions()...)
	}
	r.pipe.mu.Lock()
	defer r.pipe.mu.Unlock()
	if waiting = len(r.buffer); r.credit.Messages != Unlimited {
		waiting = min(waiting, r.credit.available(&r.unsettled))
	}
	r.credit = credit{Credit: Credit{Messages: waiting}}
	r.feed()
	return waiting, err
}

// FlowLimit returns the most messages that the receiver's client should buffer, or zero for any number.
func (r *Receiver) FlowLimit() int {
	r.pipe.mu.Lock()
	defer r.pipe.mu.Unlock()
	return r.flowLimit
}

// AcksMayWait reports whether nothing in the broker waits for the receiver's
// acknowledgements, so that its client may hold them briefly and send them together.
func (r *Receiver) AcksMayWait() bool {
	r.pipe.mu.Lock()
	defer r.pipe.mu.Unlock()
	s := r.target.settings
	return !s.InOrder && s.MaxUnacked == 0 && !r.target.limited() && s.AckTimeout == 0
}
