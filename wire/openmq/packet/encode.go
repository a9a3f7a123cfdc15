package packet

import (
	"encoding/binary"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/body/javaser"
)

var zeros [HeaderSize]byte

// Append appends the whole packet. It fails, returning dst as it was, if a
// string or the packet is too long for the format or a property has no value;
// a packet made from a valid message never does.
func (p *Packet) Append(dst []byte) ([]byte, error) {
	dst, err := p.AppendHead(dst)
	if err != nil {
		return dst, err
	}
	return append(dst, p.Body...), nil
}

// AppendHead is Append without the body, which the caller must write next.
func (p *Packet) AppendHead(dst []byte) ([]byte, error) {
	start := len(dst)
	out, err := p.appendItems(append(dst, zeros[:]...))
	if err != nil {
		return dst, err
	}
	propertiesOffset := len(out) - start
	if out, err = appendProperties(out, p.Properties); err != nil {
		return dst, err
	}
	head := out[start:]
	if len(head) > MaxHeadSize {
		return dst, &SizeError{Part: "head", Size: len(head), Limit: MaxHeadSize}
	}
	if len(p.Body) > math.MaxInt32-len(head) {
		return dst, &SizeError{Part: "body", Size: len(p.Body), Limit: math.MaxInt32 - len(head)}
	}
	copy(head, Magic)
	binary.BigEndian.PutUint16(head[atVersion:], formatVersion)
	binary.BigEndian.PutUint16(head[atType:], uint16(p.Type))
	binary.BigEndian.PutUint32(head[atSize:], uint32(len(head)+len(p.Body)))
	binary.BigEndian.PutUint64(head[atExpiration:], uint64(p.Expiration))
	copy(head[atID:], p.ID[:])
	binary.BigEndian.PutUint32(head[atPropertiesOffset:], uint32(propertiesOffset))
	binary.BigEndian.PutUint32(head[atPropertiesSize:], uint32(len(head)-propertiesOffset))
	head[atPriority] = p.Priority
	binary.BigEndian.PutUint16(head[atFlags:], uint16(p.Flags))
	binary.BigEndian.PutUint64(head[atCID:], uint64(p.CID))
	return out, nil
}

// okReply is a successful reply with its type and number left to fill in.
var okReply, _ = NewReply(0, 0, StatusOK).Append(nil)

// AppendOK appends NewReply(request, cid, StatusOK), which answers every send
// and acknowledgement, without building it.
func AppendOK(dst []byte, request Type, cid int64) []byte {
	start := len(dst)
	dst = append(dst, okReply...)
	binary.BigEndian.PutUint16(dst[start+atType:], uint16(request.Reply()))
	binary.BigEndian.PutUint64(dst[start+atCID:], uint64(cid))
	return dst
}

func (p *Packet) appendItems(dst []byte) ([]byte, error) {
	start := len(dst)
	dst = appendLongItem(dst, itemTransactionID, p.TransactionID)
	dst = appendLongItem(dst, itemProducerID, p.ProducerID)
	dst = appendLongItem(dst, itemDeliveryTime, p.DeliveryTime)
	dst = appendLongItem(dst, itemResentSince, p.ResentSince)
	if p.DeliveryCount != 0 {
		dst = binary.BigEndian.AppendUint32(appendItemHead(dst, itemDeliveryCount, 4), uint32(p.DeliveryCount))
	}
	if p.Sequence != 0 {
		dst = binary.BigEndian.AppendUint64(appendItemHead(dst, itemNumbering, 16), p.Sequence)
		dst = binary.BigEndian.AppendUint64(dst, p.Floor)
	}
	for item, text := range [...]string{
		itemDestination:      p.Destination,
		itemCorrelationID:    p.CorrelationID,
		itemReplyTo:          p.ReplyTo,
		itemJMSType:          p.JMSType,
		itemDestinationClass: p.DestinationClass,
		itemReplyToClass:     p.ReplyToClass,
	} {
		if text == "" {
			continue
		}
		// The Java client writes these as modified UTF-8 but reads them as strict
		// UTF-8 with a signed length, and loses a message that has anything else.
		if !utf8.ValidString(text) {
			text = strings.ToValidUTF8(text, "\uFFFD")
		}
		var escape string
		if item == itemDestination || item == itemReplyTo {
			escape = escapeOf(text)
		}
		size := len(escape) + len(text)
		if size > message.MaxHeaderTextSize {
			return nil, &SizeError{Part: "header string", Size: size, Limit: message.MaxHeaderTextSize}
		}
		dst = append(append(appendItemHead(dst, uint16(item), size), escape...), text...)
	}
	if len(dst) == start {
		return dst, nil
	}
	dst = binary.BigEndian.AppendUint16(dst, itemEnd)
	return append(dst, zeros[:4-(len(dst)-start)%4]...), nil
}

func appendItemHead(dst []byte, item uint16, size int) []byte {
	return binary.BigEndian.AppendUint32(dst, uint32(item)<<16|uint32(size))
}

func appendLongItem(dst []byte, item uint16, v int64) []byte {
	if v == 0 {
		return dst
	}
	return binary.BigEndian.AppendUint64(appendItemHead(dst, item, 8), uint64(v))
}

func appendProperties(dst []byte, properties message.Properties) ([]byte, error) {
	if len(properties) == 0 {
		return dst, nil
	}
	dst = binary.BigEndian.AppendUint32(dst, propertiesVersion)
	dst = binary.BigEndian.AppendUint32(dst, uint32(len(properties)))
	for i := range properties {
		name, value := properties[i].Name, properties[i].Value
		if message.PropertyCode(value) == 0 {
			return nil, fmt.Errorf("property %.64q has no value", name)
		}
		var nameFits, valueFits bool
		dst, nameFits = appendUTF(dst, name)
		dst, valueFits = appendValue(dst, value)
		if !nameFits || !valueFits {
			return nil, fmt.Errorf("%w: property %.64q has a name or value of more than %d bytes",
				message.ErrTooLarge, name, message.MaxPropertyTextSize)
		}
	}
	return dst, nil
}

func appendValue(dst []byte, v message.Value) (_ []byte, fits bool) {
	dst = binary.BigEndian.AppendUint16(dst, uint16(message.PropertyCode(v)))
	switch v.Kind() {
	case message.StringKind:
		return appendUTF(dst, v.Text())
	case message.ObjectKind:
		return append(binary.BigEndian.AppendUint32(dst, uint32(v.Len())), v.Bytes()...), true
	}
	for i := v.Kind().Width() - 1; i >= 0; i-- {
		dst = append(dst, byte(message.Bits(v)>>(8*i)))
	}
	return dst, true
}

// appendUTF appends s as Java's writeUTF does, and reports whether it fits.
func appendUTF(dst []byte, s string) (_ []byte, fits bool) {
	start := len(dst)
	dst = javaser.AppendModifiedUTF8(append(dst, 0, 0), s)
	size := len(dst) - start - 2
	binary.BigEndian.PutUint16(dst[start:], uint16(size))
	return dst, size <= math.MaxUint16
}

// AddBodySize changes an encoded head, so that it announces size more bytes of body.
func AddBodySize(head []byte, size int) {
	binary.BigEndian.PutUint32(head[atSize:], binary.BigEndian.Uint32(head[atSize:])+uint32(size))
}
