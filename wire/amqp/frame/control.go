package frame

import "github.com/quoratemq/quorate/wire/amqp/value"

// Control is a message to the coordinator of transactions: a declare, or else a discharge.
type Control struct {
	Declare bool
	// Global says that a declare names a distributed transaction. It is never encoded.
	Global      bool
	Transaction []byte
	Fail        bool
}

func (m *Control) code(c *coder) {
	if m.Declare {
		_, m.Global = c.next(false)
		return
	}
	c.required().binary(&m.Transaction)
	c.bool(&m.Fail)
}

// Append appends the message, as the payload of a transfer.
func (m Control) Append(dst []byte) []byte {
	descriptor := uint64(codeDischarge)
	if m.Declare {
		descriptor = codeDeclare
	}
	c := newEncoder(value.AppendDescriptor(dst, codeValueSection), descriptor)
	m.code(&c)
	return c.end()
}

// DecodeControl finds the body of a message to the coordinator. Transaction points into the payload.
func DecodeControl(payload []byte) (m Control, _ error) {
	for len(payload) > 0 {
		section, rest, err := first(payload)
		if payload = rest; err != nil {
			return m, err
		}
		kind, body := section.Descriptor(descriptors)
		descriptor, list := body.Descriptor(descriptors)
		if m.Declare = descriptor == codeDeclare; kind != codeValueSection || !m.Declare && descriptor != codeDischarge {
			continue
		}
		c := newDecoder(descriptor, list)
		if m.code(&c); c.err != nil {
			return m, c.err
		}
		return m, nil
	}
	return m, Errorf(DecodeError, "a message to the coordinator must have an amqp-value that is a declare or a discharge")
}
