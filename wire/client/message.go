package client

import (
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// MessageID identifies a message. IDs can be compared with ==.
type MessageID struct{ id message.ID }

// String returns JMSMessageID as Java clients print it, or "" for the zero ID.
func (id MessageID) String() string {
	if id == (MessageID{}) {
		return ""
	}
	return id.id.String()
}

// Properties are the values of a message that selectors can test.
type Properties map[string]Value

// Message is a JMS message. The zero Message has no body; the New functions make
// one that has. Sending never changes a Message, so one can be sent many times,
// and a received one can be sent on.
type Message struct {
	// The sender sets these.
	CorrelationID string
	Type          string
	ReplyTo       Destination
	Properties    Properties

	// These describe a received message. A send ignores them and takes each
	// [SendOption] instead.
	ID            MessageID
	Destination   Destination
	Timestamp     time.Time
	Expiration    time.Time // zero for never
	DeliveryTime  time.Time // zero unless delivery was delayed
	Priority      int
	Persistent    bool
	Redelivered   bool
	DeliveryCount int // 1 the first time

	kind       BodyKind
	compressed bool
	body       []byte    // as it travels
	delivery   *delivery // nil unless a Consumer received it
}

// SetProperty sets one property, making the map if there is none.
func (m *Message) SetProperty(name string, value Value) {
	if m.Properties == nil {
		m.Properties = make(Properties)
	}
	m.Properties[name] = value
}

// messageOf copies all of a packet but its body, which the caller gives up.
func messageOf(p *packet.Packet, body []byte) *Message {
	wire := p.Message()
	m := &Message{
		CorrelationID: wire.CorrelationID,
		Type:          wire.Type,
		ReplyTo:       Destination{wire.ReplyTo},
		ID:            MessageID{wire.ID},
		Destination:   Destination{wire.Destination},
		Timestamp:     timeOf(wire.ID.Timestamp()),
		Expiration:    timeOf(wire.Expiration),
		DeliveryTime:  timeOf(wire.DeliveryTime),
		Priority:      int(wire.Priority),
		Persistent:    wire.Persistent,
		Redelivered:   p.Flags.Has(packet.FlagRedelivered),
		DeliveryCount: int(p.DeliveryCount),
		kind:          BodyKind(wire.BodyKind % message.NoBody),
		compressed:    wire.Compressed,
		body:          body,
	}
	for _, property := range wire.Properties {
		m.SetProperty(property.Name, property.Value)
	}
	return m
}

func timeOf(millis int64) time.Time {
	if millis == 0 {
		return time.Time{}
	}
	return time.UnixMilli(millis)
}

// sizeOf estimates the memory that a message takes, for windows and buffers.
func sizeOf(p *packet.Packet) int {
	size := packet.HeaderSize + len(p.Body) + len(p.CorrelationID) + len(p.JMSType)
	for _, property := range p.Properties {
		size += 8 + len(property.Name) + len(property.Value.Text())
	}
	return size
}
