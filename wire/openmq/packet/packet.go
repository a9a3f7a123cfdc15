// Package packet encodes and decodes the OpenMQ client protocol, for the broker
// and the Go client alike. It holds no connection state and imports only the
// message model and javaser.
//
// A packet is a 72-byte header, variable items, properties and a body; numbers
// are big-endian. Decoding never panics, and allocates in proportion to the bytes
// that have arrived, never to the sizes that they claim.
package packet

import (
	"errors"

	"github.com/quoratemq/quorate/fsm/message"
)

const (
	// Magic begins every packet.
	Magic = "\x1b\xff\xe3\xc2"
	// HeaderSize is the size of the fixed header, and so of the smallest packet.
	HeaderSize = 72
	// MaxHeadSize bounds all that precedes the body. The head of every valid
	// message fits, although this encoding takes more space than the stored one.
	MaxHeadSize = 4 * message.MaxHeadSize
	// MaxSize is the size limit that admits every valid message.
	MaxSize = MaxHeadSize + message.MaxBodySize

	formatVersion     = 301
	propertiesVersion = 1
	controlPriority   = 5
)

// Offsets in the fixed header.
const (
	atVersion          = 4
	atType             = 6
	atSize             = 8
	atExpiration       = 12
	atID               = 20
	atPropertiesOffset = 52
	atPropertiesSize   = 56
	atPriority         = 60
	atEncryption       = 61
	atFlags            = 62
	atCID              = 64
)

// Types of variable item.
const (
	itemEnd              = 0
	itemDestination      = 1
	itemCorrelationID    = 3
	itemReplyTo          = 4
	itemJMSType          = 5
	itemDestinationClass = 6
	itemReplyToClass     = 7
	itemTransactionID    = 8
	itemProducerID       = 9
	itemDeliveryTime     = 10
	itemDeliveryCount    = 11
	itemNumbering        = 0x5101
	itemResentSince      = 0x5102
)

// ErrMalformed is wrapped by the error for bytes that break the protocol.
var ErrMalformed = errors.New("malformed packet")

// Packet is one request, reply or message.
type Packet struct {
	Type       Type
	Flags      Flags
	Priority   uint8
	CID        int64 // the request's number, or the consumer's ID in a delivery
	ID         message.ID
	Expiration int64

	// The variable items; zero means absent. The item that overrides
	// JMSMessageID is dropped, because a message that is sent again would keep the old ID.
	// Destination and ReplyTo are real names, which the encoding escapes for Java.
	Destination      string
	DestinationClass string
	ReplyTo          string
	ReplyToClass     string
	CorrelationID    string
	JMSType          string
	TransactionID    int64
	ProducerID       int64
	DeliveryTime     int64
	DeliveryCount    int32
	// Sequence numbers a send, from 1, so that a resend is stored once. Floor is
	// the lowest Sequence that still awaits its reply. Both are Quorate's own.
	Sequence, Floor uint64
	// ResentSince marks a resend. It is the lowest QuorateRevision that the client knew when it wrote an earlier copy.
	ResentSince int64

	Properties message.Properties
	Body       []byte
}

// New returns a control packet. Its setters return it, so that they chain.
func New(t Type) *Packet { return &Packet{Type: t, Priority: controlPriority} }

// NewReply returns the reply to the request with that type and number.
func NewReply(request Type, cid int64, status Status) *Packet {
	p := New(request.Reply())
	p.CID = cid
	return p.SetInt(JMQStatus, int32(status))
}

// WantsReply reports whether the sender of a request waits for an answer.
func (p *Packet) WantsReply() bool { return p.Flags.Has(FlagWantsReply) }

// Status returns JMQStatus, or 0 if there is none.
func (p *Packet) Status() Status { return Status(p.Int(JMQStatus)) }

// Has reports whether p has the property.
func (p *Packet) Has(name string) bool { return p.value(name).Kind() != 0 }

// Bool returns a boolean property, or false.
func (p *Packet) Bool(name string) bool { return p.value(name).Bool() }

// Int returns an integer property of any width, or 0.
func (p *Packet) Int(name string) int64 { return p.value(name).Int() }

// Text returns a string property, or "".
func (p *Packet) Text(name string) string { return p.value(name).Text() }

func (p *Packet) value(name string) message.Value {
	v, _ := p.Properties.Get(name)
	return v
}

// SetBool sets a boolean property.
func (p *Packet) SetBool(name string, v bool) *Packet { return p.set(name, message.Bool(v)) }

// SetInt sets a 32-bit property. The Java client accepts only the exact width.
func (p *Packet) SetInt(name string, v int32) *Packet { return p.set(name, message.Int(v)) }

// SetLong sets a 64-bit property.
func (p *Packet) SetLong(name string, v int64) *Packet { return p.set(name, message.Long(v)) }

// SetText sets a string property.
func (p *Packet) SetText(name, v string) *Packet { return p.set(name, message.String(v)) }

func (p *Packet) set(name string, v message.Value) *Packet {
	p.Properties.Set(name, v)
	return p
}

// SetTarget sets JMQDestination and JMQDestType, by which a request names a destination.
func (p *Packet) SetTarget(d message.Destination) *Packet {
	destType := int32(DestTypeTopic)
	if d.Kind == message.Queue {
		destType = DestTypeQueue
	}
	if d.Temporary() {
		destType |= DestTypeTemporary
	}
	return p.SetText(JMQDestination, escapeOf(d.Name)+d.Name).SetInt(JMQDestType, destType)
}

// Target returns what SetTarget set, without validating it.
func (p *Packet) Target() message.Destination {
	d := message.Destination{Name: realName(p.Text(JMQDestination))}
	switch p.Int(JMQDestType) & (DestTypeQueue | DestTypeTopic) {
	case DestTypeQueue:
		d.Kind = message.Queue
	case DestTypeTopic:
		d.Kind = message.Topic
	}
	return d
}
