package frame

import "github.com/quoratemq/quorate/wire/amqp/value"

// Terminus is a link's source or target.
type Terminus struct {
	// Coordinator makes a target the coordinator of transactions, which has only Capabilities.
	Coordinator bool

	Address string
	// Durable is 0 for none, 1 for configuration and 2 for unsettled-state.
	Durable           uint32
	ExpiryPolicy      string
	Dynamic           bool
	DynamicProperties Map
	Capabilities      []string

	// These are for a source.
	DistributionMode string
	Filters          Map
	DefaultOutcome   State
	Outcomes         []string
}

func (c *coder) terminus(field **Terminus, want uint64) {
	t, descriptor := *field, want
	if t != nil && t.Coordinator {
		descriptor = codeCoordinator
	}
	inner, descriptor := c.enter(t != nil, descriptor)
	if descriptor == 0 {
		return
	} else if descriptor != want && (descriptor != codeCoordinator || want != codeTarget) {
		c.wrongType(names[want])
		return
	}
	if c.decoding {
		t = &Terminus{Coordinator: descriptor == codeCoordinator}
		*field = t
	}
	if !t.Coordinator {
		inner.string(&t.Address)
		number(&inner, &t.Durable, 0)
		inner.symbol(&t.ExpiryPolicy)
		inner.skip() // timeout
		inner.bool(&t.Dynamic)
		inner.fields(&t.DynamicProperties)
	}
	if descriptor == codeSource {
		inner.symbol(&t.DistributionMode)
		inner.fields(&t.Filters)
		inner.state(&t.DefaultOutcome)
		inner.symbols(&t.Outcomes)
	}
	inner.symbols(&t.Capabilities)
	c.leave(&inner)
}

// Filter is what an entry of a source's Filters asks for.
type Filter uint8

// The filters of JMS. They are known by their descriptors, since each client has its own keys.
const (
	UnknownFilter Filter = iota
	SelectorFilter
	NoLocalFilter
)

// Filter interprets the entry of a source's Filters. text is that of a selector.
func (e Entry) Filter() (kind Filter, text string) {
	v, _, _ := first(e.Value) // it was checked with its frame
	switch descriptor, described := v.Descriptor(descriptors); {
	case descriptor == codeNoLocal:
		return NoLocalFilter, ""
	case descriptor == codeSelector && described.Kind() == value.String:
		selector, _ := described.Bytes()
		return SelectorFilter, string(selector)
	}
	return UnknownFilter, ""
}

// Selector returns a selector as an entry of Filters, under the key that Qpid JMS uses.
func Selector(text string) Entry {
	return Entry{"jms-selector", value.AppendString(value.AppendDescriptor(nil, codeSelector), text)}
}

// NoLocal returns the no-local filter as an entry of Filters.
func NoLocal() Entry {
	c := newEncoder(nil, codeNoLocal)
	return Entry{"no-local", c.end()}
}

// IsDeleteOnClose reports whether a dynamic node's lifetime-policy is delete-on-close.
func IsDeleteOnClose(policy value.Value) bool {
	descriptor, _ := policy.Descriptor(descriptors)
	return descriptor == codeDeleteOnClose
}

// DeleteOnClose returns that lifetime-policy as an entry of DynamicProperties.
func DeleteOnClose() Entry {
	c := newEncoder(nil, codeDeleteOnClose)
	return Entry{"lifetime-policy", c.end()}
}
