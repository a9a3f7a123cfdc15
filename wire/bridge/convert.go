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
		out.Properties[p.Name] = p.Value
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
		if value := in.Properties[name]; message.PropertyCode(value) != 0 {
			m.Properties = append(m.Properties, message.Property{Name: name, Value: value})
		}
	}
	if javaNames {
		packet.RestoreNames(m.Properties)
	}
	id := in.ID.String()
	return &sourceMessage{Message: m, id: id, key: id, published: in.Timestamp.UnixMilli()}
}
