package body

import (
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/quoratemq/quorate/fsm/message"
)

// The properties that a message gains when its consumer has another encoding than its sender.
const (
	// SenderIDProperty has the sender's ID, for a consumer that can only be given the broker's.
	SenderIDProperty = "JMS_QUORATE_MESSAGE_ID"
	// ErrorProperty says why a body is given as bytes and not converted.
	ErrorProperty = "JMS_QUORATE_BODY_ERROR"
)

// Conversion is what a body needs before a consumer can have it. The zero Conversion is none.
type Conversion struct {
	from, to   message.Encoding
	kind       message.BodyKind
	compressed bool
}

// Adapt changes an unpacked message for a consumer that reads the given encoding. It does all that is cheap, and returns
// the rest. Unless that is zero, the caller must pass the result of its Run to its Finish.
func Adapt(m *message.Message, to message.Encoding) Conversion {
	if m.Encoding == to {
		return Conversion{}
	}
	if m.Encoding, m.Envelope = message.JMS, m.Envelope[:0]; to == message.JMS {
		for i := range m.Properties {
			m.Properties[i].Value = visible(m.Properties[i].Value)
		}
		if m.SenderID != "" {
			m.Properties.Set(SenderIDProperty, message.String(m.SenderID))
		}
	}
	c := Conversion{from: m.BodyEncoding, to: to, kind: m.BodyKind, compressed: m.Compressed}
	if c.kind == message.NoBody && len(m.Body) > 0 {
		m.BodyKind, c.kind = message.BytesBody, message.BytesBody
	}
	if c.from == to || c.from == message.JMS && !c.compressed && !c.structured() && c.fitsKind(m.Body) {
		return Conversion{}
	}
	return c
}

func (c Conversion) structured() bool {
	return c.kind == message.MapBody || c.kind == message.StreamBody
}

func (c Conversion) fitsKind(content []byte) bool {
	return c.kind != message.TextBody || utf8.Valid(content)
}

// String differs between conversions that can give different results for the same bytes.
func (c Conversion) String() string { return fmt.Sprint(c.from, c.to, c.kind, c.compressed) }

// Run converts a body. It reports false, with ErrTooLarge, if that needs more than limit bytes.
func (c Conversion) Run(data []byte, limit int) (_ []byte, fits bool, err error) {
	if c.compressed && len(data) > 0 {
		data, err = Inflate(data, limit)
	}
	switch {
	case err != nil:
	case c.from == message.AMQP:
		data, err = fromAMQP(c.kind, data, limit)
	case c.structured():
		data, err = toAMQP(c.kind, data, limit)
	case !c.fitsKind(data):
		err = errors.New("it is not UTF-8")
	}
	if err == nil && len(data) > limit {
		err = ErrTooLarge
	}
	if err != nil {
		data = nil
	}
	return data, !errors.Is(err, ErrTooLarge), err
}

// Finish gives m the result of Run. After an error m keeps its body, as bytes, and gains the reason.
// The consumer then decides what becomes of it.
func (c Conversion) Finish(m *message.Message, result []byte, err error) {
	if m.Compressed, m.BodyEncoding = false, message.JMS; err != nil {
		m.BodyKind = message.BytesBody
		m.Properties.Delete(contentTypeProperty)
		m.Properties.Set(ErrorProperty, message.String(Unconverted(c.kind, err)))
		return
	}
	if m.Body = result; c.structured() {
		m.BodyEncoding = c.to
	}
}

// Unconverted is the reason that goes with a body that could not be converted.
func Unconverted(kind message.BodyKind, err error) string {
	return fmt.Sprintf("this %v message is given as it is stored: %v", kind, err)
}
