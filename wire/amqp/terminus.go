package amqp

import (
	"cmp"
	"slices"
	"strings"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/amqp/frame"
	"github.com/quoratemq/quorate/wire/amqp/value"
	"github.com/quoratemq/quorate/wire/internal/address"
	"github.com/quoratemq/quorate/wire/session"
)

// This file has the JMS mapping of sources and targets.

const (
	sharedCapability = "shared"
	globalCapability = "global"
	copyMode         = "copy"
	neverExpires     = "never"
	// durableState is the durability with which Qpid JMS asks for a durable subscription.
	durableState = 2
)

var outcomes = []string{frame.Accepted.Symbol(), frame.Rejected.Symbol(), frame.Released.Symbol(), frame.Modified.Symbol()}

// kindOf returns the kind of destination that a terminus states, or zero.
func kindOf(t *frame.Terminus) message.DestinationKind {
	for _, capability := range t.Capabilities {
		switch strings.TrimPrefix(capability, "temporary-") {
		case "queue":
			return message.Queue
		case "topic":
			return message.Topic
		}
	}
	return 0
}

func capabilityOf(d message.Destination) string {
	if d.Temporary() {
		return "temporary-" + d.Kind.String()
	}
	return d.Kind.String()
}

// createTemporary makes the node that a dynamic terminus asks for, and returns the terminus that names it.
func (l *link) createTemporary(t *frame.Terminus) (*frame.Terminus, error) {
	policy, modes := t.DynamicProperties.Get("lifetime-policy"), t.DynamicProperties.Get("supported-dist-modes")
	switch {
	case t.Address != "":
		return nil, frame.Errorf(frame.InvalidField, "the broker chooses the address of a dynamic node")
	case !policy.IsNull() && policy.Kind() != value.Described:
		return nil, frame.Errorf(frame.InvalidField, "lifetime-policy must be a described type")
	case !policy.IsNull() && !frame.IsDeleteOnClose(policy):
		return nil, frame.Errorf(frame.NotImplemented, "the only lifetime-policy is delete-on-close")
	case !modes.IsNull() && modes.Kind() != value.Symbol && modes.Kind() != value.String && modes.Kind() != value.Array:
		return nil, frame.Errorf(frame.InvalidField, "supported-dist-modes must be symbols")
	}
	kind := kindOf(t)
	if kind == 0 && modes.Is(copyMode) {
		kind = message.Topic
	}
	d := newTemporary(cmp.Or(kind, message.Queue))
	if err := l.conn.session.CreateDestination(l.conn.ctx, d); err != nil {
		return nil, err
	}
	l.temporary = d
	return &frame.Terminus{
		Address: d.Name, Dynamic: true, DynamicProperties: frame.Map{frame.DeleteOnClose()}, Capabilities: []string{capabilityOf(d)},
	}, nil
}

func (l *link) deleteTemporary() error {
	if l.temporary.Name == "" {
		return nil
	}
	return l.conn.session.DestroyDestination(l.conn.ctx, l.temporary)
}

// readSource returns what a source asks for. The destination of a dynamic one has only its kind.
func (c *connection) readSource(linkName string, source *frame.Terminus) (o session.ReceiverOptions, err error) {
	for _, entry := range source.Filters {
		switch kind, text := entry.Filter(); {
		case kind == frame.NoLocalFilter:
			o.NoLocal = true
		case kind == frame.SelectorFilter && o.Selector == "":
			o.Selector = text
		default:
			return o, frame.Errorf(frame.NotImplemented, "filter %.64q: a source takes one JMS selector, and no-local", entry.Key)
		}
	}
	if source.Dynamic {
		return o, nil
	}
	o.Shared = slices.Contains(source.Capabilities, sharedCapability)
	kind := kindOf(source)
	if kind == 0 && o.Shared {
		kind = message.Topic
	}
	switch o.Destination, o.Subscription, err = c.resolve(source.Address, address.Use{Kind: kind, Source: true}); {
	case err != nil:
	case o.Subscription != "": // as on Artemis, where any number of clients can name it
		o.Durable, o.Shared, o.Global = true, true, true
	case o.Destination.Kind == message.Queue: // its messages are kept in any case, whatever the terminus says
		o.Shared, o.NoLocal = false, false
	case source.Durable > 0 || o.Shared:
		o.Durable, o.Subscription = source.Durable > 0, subscriptionOf(linkName)
		o.Global = o.Shared && slices.Contains(source.Capabilities, globalCapability)
	}
	return o, err
}

// subscriptionOf leaves out what makes the names of a subscription's links differ.
func subscriptionOf(linkName string) string {
	name, _, _ := strings.Cut(linkName, "|")
	return name
}

// describeSource returns the source of a link that has been given what it asked for. asked may be nil.
func describeSource(o session.ReceiverOptions, asked *frame.Terminus) *frame.Terminus {
	t := &frame.Terminus{Address: address.Format(o.Destination), Capabilities: []string{capabilityOf(o.Destination)}, Outcomes: outcomes}
	if o.Durable {
		t.Durable, t.ExpiryPolicy = durableState, neverExpires
	}
	if o.Destination.Kind == message.Topic {
		t.DistributionMode = copyMode
	}
	if o.Shared {
		t.Capabilities = append(t.Capabilities, sharedCapability)
	}
	if o.Global {
		t.Capabilities = append(t.Capabilities, globalCapability)
	}
	if asked == nil {
		if o.Selector != "" {
			t.Filters = append(t.Filters, frame.Selector(o.Selector))
		}
		if o.NoLocal {
			t.Filters = append(t.Filters, frame.NoLocal())
		}
		return t
	}
	t.Address = cmp.Or(asked.Address, t.Address) // Proton fails a link whose address differs
	t.Filters = slices.DeleteFunc(slices.Clone(asked.Filters), func(e frame.Entry) bool {
		kind, _ := e.Filter()
		return kind == frame.NoLocalFilter && !o.NoLocal
	})
	return t
}
