package session

// Unlimited is the Credit.Messages of a client that never renews its credit.
const Unlimited = -1

// Credit is how much more a receiver may be sent.
type Credit struct {
	// Messages is cut to the receiver's FlowLimit, unless it is Unlimited.
	Messages int
	// Window makes that the limit of what is unsettled, so that settling a delivery gives its credit back.
	// Otherwise each delivery spends its credit for good.
	Window bool
	// Bytes, if not zero, also limits the sum of Delivery.Size in a window. The last message may pass it.
	Bytes int

	// maxUnsettled, if not zero, is a window beside credit that is spent for good. See SetLinkCredit.
	maxUnsettled int
	link         bool // it is from SetLinkCredit
}

// available returns how many deliveries may be made now, or Unlimited.
func (r *Receiver) available() int {
	c, u := r.credit, &r.unsettled
	if c.Window && c.Messages != Unlimited {
		c.Messages = max(c.Messages-u.awaited, 0)
	} else if c.maxUnsettled > 0 {
		c.Messages = min(c.Messages, max(c.maxUnsettled-u.awaited, 0))
	}
	switch {
	case u.count > 0 && !r.pipe.footprint.canRecord():
		return 0 // until it settles one
	case c.Bytes == 0 || c.Messages == 0:
		return c.Messages
	case u.awaitedBytes < c.Bytes:
		return 1 // nobody knows the size of the next
	}
	return 0
}

// SetCredit replaces the receiver's credit, which begins at zero.
func (r *Receiver) SetCredit(c Credit) {
	r.pipe.mu.Lock()
	defer r.pipe.mu.Unlock()
	if c.Messages = max(c.Messages, Unlimited); r.flowLimit > 0 {
		c.Messages = min(c.Messages, r.flowLimit)
	}
	r.credit = c
	r.feed()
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
