// Package message is the JMS message model that every layer shares: identifiers,
// destinations, typed properties, and the form in which a message is stored.
//
// The stored form and ID.Fingerprint are part of the data format and never
// change meaning. A message that passes Validate can be delivered to any client.
//
// Strings are UTF-8. Java strings may hold unpaired surrogates, which UTF-8
// cannot; in properties these keep their three-byte encoding so that they
// survive the trip.
package message

import (
	"errors"
	"fmt"
	"math"
	"unicode/utf8"
)

// Limits on one message, in bytes.
const (
	// MaxBodySize bounds the body.
	MaxBodySize = 64 << 20
	// MaxHeadSize bounds the stored form of everything but the body.
	MaxHeadSize = 256 << 10
	// MaxHeaderTextSize bounds the sender's ID, the correlation ID and the type.
	MaxHeaderTextSize = math.MaxInt16
	// MaxPropertyTextSize bounds a property's name and its string value, as
	// Java encodes them.
	MaxPropertyTextSize = math.MaxUint16
)

// JMS priorities run from 0 to MaxPriority.
const (
	DefaultPriority = 4
	MaxPriority     = 9
)

// ErrTooLarge is wrapped by the error for a message that exceeds a size limit.
var ErrTooLarge = errors.New("message too large")

// BodyKind says how a body is to be read.
type BodyKind uint8

// The JMS message types.
const (
	TextBody BodyKind = iota + 1
	BytesBody
	MapBody
	StreamBody
	ObjectBody
	NoBody
)

func (k BodyKind) String() string {
	if k < TextBody || k > NoBody {
		return fmt.Sprintf("BodyKind(%d)", uint8(k))
	}
	return [...]string{"text", "bytes", "map", "stream", "object", "none"}[k-TextBody]
}

// Encoding names the form in which a protocol writes messages. The numbers are stored.
type Encoding uint8

const (
	// JMS is the fields of Message and nothing else, with map and stream bodies in Java serialization.
	// OpenMQ's protocol, STOMP and HTTP use it.
	JMS Encoding = iota
	// AMQP is the sections of an AMQP 1.0 message.
	AMQP

	lastEncoding = AMQP
)

// Message is one JMS message, without the state of any delivery of it.
type Message struct {
	ID            ID
	Destination   Destination
	ReplyTo       Destination // zero for none
	CorrelationID string
	Type          string
	Priority      uint8
	Persistent    bool
	Compressed    bool  // Body is a zlib stream
	Packed        bool  // Body is in the form of package compress; no client sees that
	Expiration    int64 // epoch milliseconds, 0 for never
	DeliveryTime  int64 // epoch milliseconds, 0 for at once
	Properties    Properties
	BodyKind      BodyKind
	Body          []byte

	// SenderID is the ID that the sender gave, as JMS shows it, if that is not of the form of ID. It need not be unique.
	SenderID string
	// RequestID is set if CorrelationID is the ID of a message that has a SenderID. It is the correlation ID that this
	// sender waits for.
	RequestID string
	// Encoding is the sender's. Unless it is JMS, Envelope has what the sender wrote around the body, in a layout that
	// belongs to package wire/body. The fields above then repeat what the broker needs of it.
	Encoding Encoding
	Envelope []byte
	// BodyEncoding is JMS also for plain text or bytes, which are the same in every encoding.
	BodyEncoding Encoding
}

// MessageID returns JMSMessageID as the sender knows it.
func (m *Message) MessageID() string {
	if m.SenderID != "" {
		return m.SenderID
	}
	return m.ID.String()
}

// Validate reports the first thing that makes m unfit to store and deliver.
// The error wraps ErrTooLarge if a size limit is the cause.
func (m *Message) Validate() error {
	if m.Priority > MaxPriority {
		return fmt.Errorf("priority %d is not between 0 and %d", m.Priority, MaxPriority)
	}
	if m.BodyKind < TextBody || m.BodyKind > NoBody {
		return fmt.Errorf("unknown body kind %d", m.BodyKind)
	}
	if err := m.Destination.Validate(); err != nil {
		return err
	}
	if m.ReplyTo != (Destination{}) {
		if err := m.ReplyTo.Validate(); err != nil {
			return fmt.Errorf("reply-to: %w", err)
		}
	}
	if err := validateHeaderText("correlation ID", m.CorrelationID); err != nil {
		return err
	}
	if err := validateHeaderText("message ID", m.SenderID); err != nil {
		return err
	}
	if err := validateHeaderText("type", m.Type); err != nil {
		return err
	}
	for i := range m.Properties {
		if err := m.Properties[i].validate(); err != nil {
			return err
		}
	}
	if size := m.HeadSize(); size > MaxHeadSize {
		return tooLarge("headers and properties", size, MaxHeadSize)
	}
	if len(m.Body) > MaxBodySize {
		return tooLarge("body", len(m.Body), MaxBodySize)
	}
	return nil
}

func validateHeaderText(what, text string) error {
	if len(text) > MaxHeaderTextSize {
		return tooLarge(what, len(text), MaxHeaderTextSize)
	}
	if text != "" && !utf8.ValidString(text) {
		return fmt.Errorf("%s is not valid UTF-8", what)
	}
	return nil
}

func tooLarge(what string, size, limit int) error {
	return fmt.Errorf("%w: %s of %d bytes, and the limit is %d", ErrTooLarge, what, size, limit)
}
