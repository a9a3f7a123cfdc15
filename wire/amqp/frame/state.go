package frame

// Outcome is the type of a delivery's state. Zero is none.
type Outcome uint8

// The outcomes, by their descriptors. Received only reports progress.
const (
	Received Outcome = 0x23
	Accepted Outcome = 0x24
	Rejected Outcome = 0x25
	Released Outcome = 0x26
	Modified Outcome = 0x27
	Declared Outcome = 0x33
)

// Symbol returns the name by which a source lists the outcome.
func (o Outcome) Symbol() string { return "amqp:" + names[uint64(o)] + ":list" }

// State is the state of a delivery. The zero State is null.
type State struct {
	Outcome Outcome
	// Transaction is the new one with Declared. With anything else it makes this a transactional state, unless it is nil.
	Transaction []byte
	// Error may go with Rejected, and the flags with Modified.
	Error                             *Error
	DeliveryFailed, UndeliverableHere bool
}

func (c *coder) state(s *State) {
	descriptor := uint64(s.Outcome)
	if s.Transaction != nil && s.Outcome != Declared {
		descriptor = codeTransactional
	}
	inner, descriptor := c.enter(descriptor != 0, descriptor)
	if descriptor != codeTransactional {
		c.outcome(&inner, descriptor, s)
		return
	}
	inner.required().binary(&s.Transaction)
	outcome, descriptor := inner.enter(s.Outcome != 0, uint64(s.Outcome))
	inner.outcome(&outcome, descriptor, s)
	c.leave(&inner)
}

// outcome codes the list that enter has returned.
func (c *coder) outcome(inner *coder, descriptor uint64, s *State) {
	switch descriptor {
	case 0:
		return
	case uint64(Received), uint64(Accepted), uint64(Released):
	case uint64(Rejected):
		inner.error(&s.Error)
	case uint64(Modified):
		inner.bool(&s.DeliveryFailed)
		inner.bool(&s.UndeliverableHere)
	case uint64(Declared):
		inner.required().binary(&s.Transaction)
	default:
		c.wrongType("delivery-state")
		return
	}
	s.Outcome = Outcome(descriptor)
	c.leave(inner)
}
