// Package dialect knows how brokers differ in their STOMP. The protocol leaves
// open how destinations are named, what a body's type is, and how a subscription
// is made durable, and each broker ignores the headers of the others. So a wrong
// guess loses messages without an error. The package does no I/O.
package dialect

import (
	"strconv"
	"strings"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

// Product is a kind of broker.
type Product uint8

// The products. For Other, only what the specification of STOMP promises is assumed.
const (
	Other Product = iota
	Quorate
	ActiveMQ
	Artemis
	RabbitMQ
	OpenMQ
)

// Recognize returns the product that the server header of a CONNECTED frame names.
func Recognize(server string) Product {
	switch {
	case strings.HasPrefix(server, "Quorate/"):
		return Quorate
	case strings.Contains(server, "Artemis"):
		return Artemis
	case strings.HasPrefix(server, "ActiveMQ/"):
		return ActiveMQ
	case strings.Contains(server, "RabbitMQ"):
		return RabbitMQ
	case strings.Contains(server, "OpenMQ") || strings.Contains(server, "Message Queue"):
		return OpenMQ
	}
	return Other
}

// jms reports whether the product is a JMS broker other than Quorate. Those take a body for text if it has no
// content-length.
func (p Product) jms() bool { return p == ActiveMQ || p == Artemis || p == OpenMQ }

// Transacts reports whether the product confirms each SEND of a transaction before its COMMIT.
// RabbitMQ confirms the COMMIT first, when nothing is stored yet, and its transactions are not atomic.
func (p Product) Transacts() bool { return p == Quorate || p.jms() }

// CutsAtNUL reports whether the product sends a text without its length, even if it has a NUL in it.
func (p Product) CutsAtNUL() bool { return p == ActiveMQ }

// AcksCumulatively reports whether an ACK is to cover all messages before it.
// OpenMQ answers an individual ACK with an ERROR.
func (p Product) AcksCumulatively(v frame.Version) bool { return p == OpenMQ || v == frame.V10 }

// Prefix returns what goes before the name of a destination. Artemis has none unless it
// is configured, and would make /queue/a a topic that drops what it is sent.
func (p Product) Prefix(kind message.DestinationKind) string {
	if p == Artemis {
		return ""
	}
	return "/" + kind.String() + "/"
}

// Name returns a destination's name with the product's wildcard for the rest of a name.
func (p Product) Name(d message.Destination) string {
	if stem, wild := strings.CutSuffix(d.Name, ">"); wild && d.Wildcard() && (p == Artemis || p == RabbitMQ) {
		return stem + "*.#" // # alone would also match no word at all
	}
	return d.Name
}

func routingType(kind message.DestinationKind) string {
	if kind == message.Topic {
		return "MULTICAST"
	}
	return "ANYCAST"
}

// Subscription is a consumer at a broker. That of a topic is durable.
type Subscription struct {
	// Name is its ID on the connection, and its durable name.
	Name        string
	Kind        message.DestinationKind
	Destination string
	// Messages and Bytes are how much the broker may send ahead.
	Messages, Bytes int
}

// Subscribe returns the frame that starts a subscription.
func (p Product) Subscribe(s Subscription, v frame.Version) *frame.Frame {
	f := frame.New(frame.Subscribe, "id", s.Name, "destination", s.Destination, "ack", "client-individual")
	if p.AcksCumulatively(v) {
		f.Headers[2].Value = "client"
	}
	switch p {
	case Artemis:
		f.Add("subscription-type", routingType(s.Kind))
		f.Add("consumer-window-size", strconv.Itoa(s.Bytes))
	case ActiveMQ:
		f.Add("activemq.prefetchSize", strconv.Itoa(s.Messages))
	default:
		f.Add("prefetch-count", strconv.Itoa(s.Messages))
	}
	if s.Kind == message.Topic {
		p.addDurable(f, s.Name)
	}
	return f
}

// Unsubscribe returns the frames that end a topic's subscription and delete it.
func (p Product) Unsubscribe(s Subscription) []*frame.Frame {
	remove := frame.New(frame.Unsubscribe, "id", s.Name, "destination", s.Destination)
	if p.addDurable(remove, s.Name); p == ActiveMQ { // it deletes none that is in use
		return []*frame.Frame{frame.New(frame.Unsubscribe, "id", s.Name), remove}
	}
	return []*frame.Frame{remove}
}

// addDurable gives an unknown broker the headers of all. RabbitMQ can be configured to hide its name.
func (p Product) addDurable(f *frame.Frame, name string) {
	if p == ActiveMQ || p == Other {
		f.Add("activemq.subscriptionName", name)
	}
	if p == RabbitMQ || p == Other {
		f.Add("durable", "true")
		f.Add("auto-delete", "false")
		f.Add("x-queue-name", name)
	}
	if p != ActiveMQ && p != RabbitMQ {
		f.Add("durable-subscriber-name", name)
	}
}
