package bridge

import (
	"maps"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

func clientDestination(d message.Destination) client.Destination {
	switch d.Kind {
	case message.Queue:
		return client.Queue(d.Name)
	case message.Topic:
		return client.Topic(d.Name)
	}
	return client.Destination{}
}

// toClientMessage converts m for the Go client. javaNames escapes the property names that are not Java identifiers,
// which OpenMQ's applications cannot use.
func toClientMessage(m *message.Message, javaNames bool) (*client.Message, []client.SendOption) {
	out := client.NewEncodedMessage(client.BodyKind(m.BodyKind%message.NoBody), m.Body, m.Compressed)
	out.CorrelationID, out.Type, out.ReplyTo = m.CorrelationID, m.Type, clientDestination(m.ReplyTo)
	out.Properties = make(client.Properties, len(m.Properties))
	for _, p := range m.Properties {
		if javaNames {
			p.Name = packet.JavaName(p.Name)
		}
		out.Properties[p.Name] = clientValue(p.Value)
	}
	var ttl time.Duration
	if m.Expiration != 0 { // a message that has just expired gets 1 ms, since zero means no limit
		ttl = max(time.Until(time.UnixMilli(m.Expiration)), time.Millisecond)
	}
	return out, []client.SendOption{
		client.WithPriority(int(m.Priority)), client.WithPersistence(m.Persistent), client.WithTTL(ttl), client.WithCompression(m.Compressed),
	}
}

// fromClientMessage converts what the Go client has received.
func fromClientMessage(in *client.Message, javaNames bool) *sourceMessage {
	m := &message.Message{
		CorrelationID: in.CorrelationID, Type: in.Type, BodyKind: message.BodyKind(in.Kind()),
		Priority: uint8(min(max(in.Priority, 0), message.MaxPriority)), Persistent: in.Persistent,
	}
	if in.Kind() == client.NoBody {
		m.BodyKind = message.NoBody
	}
	if !in.Expiration.IsZero() {
		m.Expiration = in.Expiration.UnixMilli()
	}
	if in.ReplyTo.IsQueue() {
		m.ReplyTo = message.Destination{Kind: message.Queue, Name: in.ReplyTo.Name()}
	} else if in.ReplyTo.IsTopic() {
		m.ReplyTo = message.Destination{Kind: message.Topic, Name: in.ReplyTo.Name()}
	}
	m.Body, m.Compressed = in.EncodedBody(), in.Compressed()
	m.Properties = make(message.Properties, 0, len(in.Properties)+2)
	for _, name := range slices.Sorted(maps.Keys(in.Properties)) {
		if value := storedValue(in.Properties[name]); value.Kind() != 0 {
			m.Properties = append(m.Properties, message.Property{Name: name, Value: value})
		}
	}
	if javaNames {
		packet.RestoreNames(m.Properties)
	}
	id := in.ID.String()
	return &sourceMessage{Message: m, id: id, key: id, published: in.Timestamp.UnixMilli()}
}

func clientValue(v message.Value) client.Value {
	switch v.Kind() {
	case message.BoolKind:
		return client.BoolValue(v.Bool())
	case message.ByteKind:
		return client.ByteValue(int8(v.Int()))
	case message.ShortKind:
		return client.ShortValue(int16(v.Int()))
	case message.IntKind:
		return client.IntValue(int32(v.Int()))
	case message.LongKind:
		return client.LongValue(v.Int())
	case message.FloatKind:
		return client.FloatValue(v.Float32())
	case message.DoubleKind:
		return client.DoubleValue(v.Float())
	case message.ObjectKind:
		return client.ObjectValue(v.Object())
	default:
		return client.StringValue(v.Text())
	}
}

// storedValue returns the zero Value for the kinds that no property has.
func storedValue(v client.Value) message.Value {
	switch v.Kind() {
	case client.BoolKind:
		return message.Bool(v.Bool())
	case client.ByteKind:
		return message.Byte(int8(v.Int()))
	case client.ShortKind:
		return message.Short(int16(v.Int()))
	case client.IntKind:
		return message.Int(int32(v.Int()))
	case client.LongKind:
		return message.Long(v.Int())
	case client.FloatKind:
		return message.Float(float32(v.Float()))
	case client.DoubleKind:
		return message.Double(v.Float())
	case client.StringKind:
		return message.String(v.String())
	case client.ObjectKind:
		return message.Object(v.Bytes())
	default:
		return message.Value{}
	}
}
