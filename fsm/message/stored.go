package message

import (
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
)

// The stored form is: version, flags, body kind, priority, ID, destination, the
// optional fields that the flags announce, properties, body.
const (
	plainVersion = 1
	// nativeVersion has the encodings, SenderID, RequestID and Envelope before the body. Only a message that has one of them gets it.
	nativeVersion = 2

	// decimalCode is the stored code of DecimalKind, which no packet has. The others are those of PropertyCode.
	decimalCode = 10
)

const (
	isPersistent byte = 1 << iota
	isCompressed
	hasReplyTo
	hasCorrelationID
	hasType
	hasExpiration
	hasDeliveryTime
	isPacked // the last flag: a further one needs a new version
)

// Append appends the stored form of m.
func (m *Message) Append(dst []byte) []byte {
	dst = slices.Grow(dst, m.HeadSize()+len(m.Body))
	return append(m.AppendHead(dst), m.Body...)
}

// AppendHead appends the stored form up to the body, which follows it as it is.
func (m *Message) AppendHead(dst []byte) []byte {
	flags, version := m.flags(), m.version()
	dst = append(dst, version, flags, byte(m.BodyKind), m.Priority)
	dst = append(dst, m.ID[:]...)
	dst = m.Destination.Append(dst)
	if flags&hasReplyTo != 0 {
		dst = m.ReplyTo.Append(dst)
	}
	if flags&hasCorrelationID != 0 {
		dst = codec.AppendString(dst, m.CorrelationID)
	}
	if flags&hasType != 0 {
		dst = codec.AppendString(dst, m.Type)
	}
	if flags&hasExpiration != 0 {
		dst = codec.AppendInt(dst, m.Expiration)
	}
	if flags&hasDeliveryTime != 0 {
		dst = codec.AppendInt(dst, m.DeliveryTime)
	}
	dst = codec.AppendCount(dst, len(m.Properties))
	for i := range m.Properties {
		p := &m.Properties[i]
		dst = append(codec.AppendString(dst, p.Name), storedCode(p.Value))
		switch p.Value.kind {
		case StringKind, ObjectKind, DecimalKind:
			dst = codec.AppendString(dst, p.Value.text)
		case DoubleKind:
			dst = codec.AppendWord(dst, p.Value.bits)
		default:
			dst = codec.AppendInt(dst, int64(p.Value.bits))
		}
	}
	if version == nativeVersion {
		dst = append(dst, byte(m.Encoding), byte(m.BodyEncoding))
		dst = codec.AppendBytes(codec.AppendString(codec.AppendString(dst, m.SenderID), m.RequestID), m.Envelope)
	}
	return dst
}

func (m *Message) version() byte {
	if m.Encoding == JMS && m.BodyEncoding == JMS && len(m.SenderID)+len(m.RequestID)+len(m.Envelope) == 0 {
		return plainVersion
	}
	return nativeVersion
}

func storedCode(v Value) byte {
	if v.kind == DecimalKind {
		return decimalCode
	}
	return PropertyCode(v)
}

// HeadSize returns the number of bytes that AppendHead appends.
func (m *Message) HeadSize() int {
	flags := m.flags()
	size := 4 + len(m.ID) + 1 + stringSize(m.Destination.Name) + uintSize(uint64(len(m.Properties)))
	if flags&hasReplyTo != 0 {
		size += 1 + stringSize(m.ReplyTo.Name)
	}
	if flags&hasCorrelationID != 0 {
		size += stringSize(m.CorrelationID)
	}
	if flags&hasType != 0 {
		size += stringSize(m.Type)
	}
	if flags&hasExpiration != 0 {
		size += intSize(m.Expiration)
	}
	if flags&hasDeliveryTime != 0 {
		size += intSize(m.DeliveryTime)
	}
	for i := range m.Properties {
		p := &m.Properties[i]
		size += stringSize(p.Name) + 1
		switch p.Value.kind {
		case StringKind, ObjectKind, DecimalKind:
			size += stringSize(p.Value.text)
		case DoubleKind:
			size += 8
		default:
			size += intSize(int64(p.Value.bits))
		}
	}
	if m.version() == nativeVersion {
		size += 2 + stringSize(m.SenderID) + stringSize(m.RequestID) + uintSize(uint64(len(m.Envelope))) + len(m.Envelope)
	}
	return size
}

// BodySize returns the size of a stored message's body as its producer sent it, or 0 if it
// cannot be read. start holds at least the head of a stored form of size bytes.
func BodySize(start []byte, size int) int {
	var m Message
	switch {
	case m.Decode(start) != nil:
		return 0
	case m.Packed:
		return m.PackedSize()
	}
	return len(m.Body) + size - len(start)
}

// PackedSize returns the size that a packed body states for its content.
func (m *Message) PackedSize() int { return int(min(codec.NewReader(m.Body).Uint(), math.MaxInt32)) }

// Transient reports whether a stored message is not persistent, without decoding it.
func Transient(stored []byte) bool { return flagsAre(stored, isPersistent, 0) }

// Packed reports whether a stored message's body is packed, without decoding it.
func Packed(stored []byte) bool { return flagsAre(stored, isPacked, isPacked) }

// SentTo reports whether d is a stored message's destination, without decoding the rest.
func SentTo(stored []byte, d Destination) bool {
	r := codec.NewReader(stored)
	r.Next(4 + len(ID{}))
	return DestinationKind(r.Byte()) == d.Kind && string(r.Bytes()) == d.Name
}

func flagsAre(stored []byte, mask, want byte) bool {
	return len(stored) > 1 && (stored[0] == plainVersion || stored[0] == nativeVersion) && stored[1]&mask == want
}

func uintSize(v uint64) int   { return (bits.Len64(v|1) + 6) / 7 }
func intSize(v int64) int     { return uintSize(uint64(v<<1) ^ uint64(v>>63)) }
func stringSize(s string) int { return uintSize(uint64(len(s))) + len(s) }

func (m *Message) flags() byte {
	return codec.FlagIf(m.Persistent, isPersistent) |
		codec.FlagIf(m.Compressed, isCompressed) |
		codec.FlagIf(m.Packed, isPacked) |
		codec.FlagIf(m.ReplyTo != Destination{}, hasReplyTo) |
		codec.FlagIf(m.CorrelationID != "", hasCorrelationID) |
		codec.FlagIf(m.Type != "", hasType) |
		codec.FlagIf(m.Expiration != 0, hasExpiration) |
		codec.FlagIf(m.DeliveryTime != 0, hasDeliveryTime)
}

// Decode replaces m with the message stored in data. Body aliases data; nothing
// else does. The old Properties and Envelope are overwritten in place and equal strings are
// kept, so decoding similar messages into one Message allocates nothing.
//
// Any prefix that holds the head decodes, with as much of the body as is there.
// After an error, which wraps codec.ErrMalformed, m holds nothing of use.
func (m *Message) Decode(data []byte) error {
	r := codec.NewReader(data)
	version := r.Byte()
	if version != plainVersion && version != nativeVersion {
		r.Fail(fmt.Sprintf("unknown version %d", version))
	}
	flags := r.Byte()
	m.Persistent, m.Compressed, m.Packed = flags&isPersistent != 0, flags&isCompressed != 0, flags&isPacked != 0
	m.BodyKind, m.Priority = BodyKind(r.Byte()), r.Byte()
	copy(m.ID[:], r.Next(len(m.ID)))
	m.Destination = readDestination(r, true, m.Destination)
	m.ReplyTo = readDestination(r, flags&hasReplyTo != 0, m.ReplyTo)
	m.CorrelationID = readText(r, flags&hasCorrelationID != 0, m.CorrelationID)
	m.Type = readText(r, flags&hasType != 0, m.Type)
	m.Expiration, m.DeliveryTime = 0, 0
	if flags&hasExpiration != 0 {
		m.Expiration = r.Int()
	}
	if flags&hasDeliveryTime != 0 {
		m.DeliveryTime = r.Int()
	}
	m.Properties = readProperties(r, m.Properties)
	m.Encoding, m.BodyEncoding, m.SenderID, m.RequestID, m.Envelope = JMS, JMS, "", "", m.Envelope[:0]
	if version == nativeVersion {
		m.readNative(r)
	}
	m.Body = nil
	if r.Len() > 0 {
		m.Body = r.Next(r.Len())
	}
	if err := r.Err(); err != nil {
		return fmt.Errorf("stored message: %w", err)
	}
	return nil
}

func (m *Message) readNative(r *codec.Reader) {
	m.Encoding, m.BodyEncoding = Encoding(r.Byte()), Encoding(r.Byte())
	if max(m.Encoding, m.BodyEncoding) > lastEncoding {
		r.Fail("unknown encoding")
	}
	m.SenderID, m.RequestID = string(r.Bytes()), string(r.Bytes())
	m.Envelope = append(m.Envelope, r.Bytes()...)
}

func readText(r *codec.Reader, present bool, old string) string {
	if !present {
		return ""
	}
	if text := r.Bytes(); string(text) != old {
		return string(text)
	}
	return old
}

func readDestination(r *codec.Reader, present bool, old Destination) Destination {
	if !present {
		return Destination{}
	}
	return Destination{Kind: DestinationKind(r.Byte()), Name: readText(r, true, old.Name)}
}

func readProperties(r *codec.Reader, ps Properties) Properties {
	count := r.Count()
	ps = ps[:0]
	for i := 0; i < count && r.Err() == nil; i++ {
		ps = slices.Grow(ps, 1)[:i+1]
		ps[i].Name = readText(r, true, ps[i].Name)
		ps[i].Value = readValue(r, ps[i].Value.text)
	}
	return ps
}

func readValue(r *codec.Reader, oldText string) Value {
	code := r.Byte()
	v := Value{kind: PropertyKind(uint64(code))}
	if code == decimalCode {
		v.kind = DecimalKind
	}
	switch v.kind {
	case NullKind:
		r.Fail("unknown property kind")
	case StringKind, ObjectKind, DecimalKind:
		v.text = readText(r, true, oldText)
	case DoubleKind:
		v.bits = r.Word()
	default:
		v.bits = uint64(r.Int())
		if FromBits(v.kind, v.bits).bits != v.bits || v.kind == FloatKind && v.bits > math.MaxUint32 {
			r.Fail("property value out of range")
		}
	}
	return v
}
