// Package frame is the codec of AMQP 1.0's frames: the performatives, the SASL exchange, and the types inside them.
// It knows nothing of a connection's state. The sections of a message belong to wire/body.
//
// Invariants:
//
//   - A frame's size is checked before its memory is allocated, and decoding allocates no more than a multiple of that size.
//   - Every error about a frame's content is an [*Error], with the condition that the specification gives it.
//   - Transfers, dispositions and flows are decoded and encoded without allocating.
package frame

import (
	"encoding/binary"
)

// The protocol headers, with which a connection and its SASL exchange begin.
const (
	Header     = "AMQP\x00\x01\x00\x00"
	SASLHeader = "AMQP\x03\x01\x00\x00"
)

const (
	// Heartbeat is a frame without a body.
	Heartbeat = "\x00\x00\x00\x08\x02\x00\x00\x00"
	// MinSize is the frame size that every peer must accept.
	MinSize = 512

	headerSize = 8
)

// Type says which protocol a frame belongs to.
type Type uint8

// The types of frame.
const (
	AMQP Type = iota
	SASL
)

// Frame is a frame that has been read.
type Frame struct {
	Type    Type
	Channel uint16
	// Body is the performative and any payload. It is empty in a heartbeat.
	Body []byte
}

// Body is a performative, or the body of a SASL frame.
type Body interface {
	descriptor() uint64
	code(*coder)
}

// Append appends a frame. The methods of the same name do that for the frequent ones without allocating.
func Append(dst []byte, channel uint16, body Body) []byte {
	c := beginFrame(dst, channel, body.descriptor())
	body.code(&c)
	return c.endFrame(len(dst), 0)
}

func beginFrame(dst []byte, channel uint16, descriptor uint64) coder {
	kind := AMQP
	if descriptor >= codeSASLMechanisms {
		kind = SASL
	}
	return newEncoder(binary.BigEndian.AppendUint16(append(dst, 0, 0, 0, 0, headerSize/4, byte(kind)), channel), descriptor)
}

func (c *coder) endFrame(start, payload int) []byte {
	dst := c.end()
	binary.BigEndian.PutUint32(dst[start:], uint32(len(dst)-start+payload))
	return dst
}

// Decoder decodes the bodies of frames. It uses the memory of a transfer, a disposition and a flow again.
type Decoder struct {
	coder       coder
	transfer    Transfer
	disposition Disposition
	flow        Flow
}

// Decode returns a frame's performative and what follows it. The payload, and the byte slices in a
// transfer or a disposition, point into the frame.
func (d *Decoder) Decode(f Frame) (body Body, payload []byte, _ error) {
	v, payload, err := first(f.Body)
	if err != nil {
		return nil, nil, err
	}
	descriptor, list := v.Descriptor(descriptors)
	if body = d.newBody(descriptor); body == nil {
		return nil, nil, Errorf(DecodeError, "a frame's body is not a performative")
	} else if (descriptor >= codeSASLMechanisms) != (f.Type == SASL) {
		return nil, nil, Errorf(FramingError, "%s came in a frame of type %d", names[descriptor], f.Type)
	}
	d.coder = newDecoder(descriptor, list)
	body.code(&d.coder)
	failure := d.coder.err
	if d.coder = (coder{}); failure != nil {
		return nil, nil, failure
	}
	return body, payload, nil
}

func (d *Decoder) newBody(descriptor uint64) Body {
	switch descriptor {
	case codeTransfer:
		d.transfer = Transfer{}
		return &d.transfer
	case codeDisposition:
		d.disposition = Disposition{}
		return &d.disposition
	case codeFlow:
		d.flow = Flow{}
		return &d.flow
	case codeOpen:
		return new(Open)
	case codeBegin:
		return new(Begin)
	case codeAttach:
		return new(Attach)
	case codeDetach:
		return new(Detach)
	case codeEnd:
		return new(End)
	case codeClose:
		return new(Close)
	case codeSASLMechanisms:
		return new(SASLMechanisms)
	case codeSASLInit:
		return new(SASLInit)
	case codeSASLChallenge:
		return new(SASLChallenge)
	case codeSASLResponse:
		return new(SASLResponse)
	case codeSASLOutcome:
		return new(SASLOutcome)
	}
	return nil
}

// Name returns the specification's name of a performative.
func Name(body Body) string { return names[body.descriptor()] }
