package client

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/body"
	"github.com/quoratemq/quorate/wire/body/javaser"
)

// MaxBodySize is the most bytes that a body may have, compressed or not.
const MaxBodySize = message.MaxBodySize

// BodyKind is the JMS type of a message.
type BodyKind uint8

// The six JMS message types.
const (
	NoBody BodyKind = iota
	TextBody
	BytesBody
	MapBody
	StreamBody
	ObjectBody
)

// String returns "none", "text", "bytes", "map", "stream" or "object".
func (k BodyKind) String() string {
	names := [...]string{"none", "text", "bytes", "map", "stream", "object"}
	if int(k) < len(names) {
		return names[k]
	}
	return "BodyKind(" + strconv.Itoa(int(k)) + ")"
}

// NewTextMessage returns a text message. Java reads the text as UTF-8, and "" as null.
func NewTextMessage(text string) *Message { return &Message{kind: TextBody, body: []byte(text)} }

// NewBytesMessage returns a bytes message that refers to body. Each send copies it.
func NewBytesMessage(body []byte) *Message { return &Message{kind: BytesBody, body: body} }

// NewObjectMessage returns an object message that refers to a serialized Java
// object, which is never interpreted.
func NewObjectMessage(serialized []byte) *Message {
	return &Message{kind: ObjectBody, body: serialized}
}

var errObjectItem = invalid("a map or stream body cannot hold a value of kind %v", ObjectKind)

// NewMapMessage returns a map message.
func NewMapMessage(values map[string]Value) (*Message, error) {
	if len(values) > javaser.MaxValues/2 {
		return nil, fmt.Errorf("%w: a map holds at most %d entries", ErrTooLarge, javaser.MaxValues/2)
	}
	entries := make([]javaser.Entry, 0, len(values))
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if values[key].Kind() == ObjectKind {
			return nil, errObjectItem
		}
		entries = append(entries, javaser.Entry{Key: key, Value: values[key]})
	}
	return &Message{kind: MapBody, body: javaser.AppendMap(nil, entries)}, nil
}

// NewStreamMessage returns a stream message.
func NewStreamMessage(values ...Value) (*Message, error) {
	if len(values) > javaser.MaxValues {
		return nil, fmt.Errorf("%w: a stream holds at most %d values", ErrTooLarge, javaser.MaxValues)
	}
	if slices.ContainsFunc(values, func(v Value) bool { return v.Kind() == ObjectKind }) {
		return nil, errObjectItem
	}
	return &Message{kind: StreamBody, body: javaser.AppendStream(nil, values)}, nil
}

// Kind returns the type of the body.
func (m *Message) Kind() BodyKind { return m.kind }

// Compressed reports whether the body arrived compressed. The methods that read
// the body inflate it, on every call.
func (m *Message) Compressed() bool { return m.compressed }

// Body returns the bytes of a body of any kind, which may be the message's own
// memory. It fails only if a compressed body is corrupt or too large.
func (m *Message) Body() ([]byte, error) {
	if !m.compressed || len(m.body) == 0 {
		return m.body, nil
	}
	inflated, err := body.Inflate(m.body, MaxBodySize)
	switch {
	case errors.Is(err, body.ErrTooLarge):
		return nil, fmt.Errorf("%w: the body inflates to more than %d bytes", ErrTooLarge, MaxBodySize)
	case err != nil:
		return nil, invalid("compressed body: %v", err)
	}
	return inflated, nil
}

// Text returns the body of a text message.
func (m *Message) Text() (string, error) {
	data, err := m.bodyOfKind(TextBody)
	return string(data), err
}

// Map decodes the body of a map message.
func (m *Message) Map() (map[string]Value, error) {
	data, err := m.bodyOfKind(MapBody)
	if err != nil {
		return nil, err
	}
	entries, err := javaser.DecodeMap(data)
	if err != nil {
		return nil, invalid("map body: %v", err)
	}
	return javaser.ToMap(entries), nil
}

// Stream decodes the body of a stream message.
func (m *Message) Stream() ([]Value, error) {
	data, err := m.bodyOfKind(StreamBody)
	if err != nil {
		return nil, err
	}
	items, err := javaser.DecodeStream(data)
	if err != nil {
		return nil, invalid("stream body: %v", err)
	}
	return append([]Value{}, items...), nil // not nil, even if it is empty
}

func (m *Message) bodyOfKind(want BodyKind) ([]byte, error) {
	if m.kind != want {
		return nil, invalid("the body is of kind %v, not %v", m.kind, want)
	}
	return m.Body()
}

// NewEncodedMessage returns a message that refers to a body as it travels, for
// code that passes messages on without parsing them. A compressed body is a zlib
// stream, and is sent inflated unless the send has [WithCompression].
func NewEncodedMessage(kind BodyKind, body []byte, compressed bool) *Message {
	return &Message{kind: kind, body: body, compressed: compressed}
}

// EncodedBody returns the body as it travels: a zlib stream if the message is
// [Message.Compressed]. It is the message's own memory.
func (m *Message) EncodedBody() []byte { return m.body }
