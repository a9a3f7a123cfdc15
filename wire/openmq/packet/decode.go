package packet

import (
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"math"
	"unicode/utf8"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/body/javaser"
)

func malformed(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrMalformed, fmt.Sprintf(format, args...))
}

// layout is where the parts of a packet begin, and its size.
type layout struct{ properties, body, size int }

// decodeHeader resets p to what the fixed header holds.
func (p *Packet) decodeHeader(header []byte) (layout, error) {
	if string(header[:len(Magic)]) != Magic {
		return layout{}, malformed("it starts with %x, not %x", header[:len(Magic)], Magic)
	}
	if version := binary.BigEndian.Uint16(header[atVersion:]); version != formatVersion {
		return layout{}, malformed("format version %d, and only %d is spoken", version, formatVersion)
	}
	if header[atEncryption] != 0 {
		return layout{}, malformed("unknown encryption %d", header[atEncryption])
	}
	size := int64(binary.BigEndian.Uint32(header[atSize:]))
	properties := int64(binary.BigEndian.Uint32(header[atPropertiesOffset:]))
	body := properties + int64(binary.BigEndian.Uint32(header[atPropertiesSize:]))
	if properties < HeaderSize || body > size || size > math.MaxInt32 {
		return layout{}, malformed("properties at bytes %d to %d of %d", properties, body, size)
	}
	*p = Packet{
		Type:       Type(binary.BigEndian.Uint16(header[atType:])),
		Flags:      Flags(binary.BigEndian.Uint16(header[atFlags:])),
		Priority:   header[atPriority],
		CID:        int64(binary.BigEndian.Uint64(header[atCID:])),
		ID:         message.ID(header[atID:]),
		Expiration: int64(binary.BigEndian.Uint64(header[atExpiration:])),
		Properties: p.Properties[:0],
	}
	return layout{int(properties), int(body), int(size)}, nil
}

func (p *Packet) decodeItems(data []byte, names *nameCache) error {
	for c := (cursor{data: data}); len(c.data) > 0; {
		item := c.uint(2)
		if item == itemEnd && !c.short {
			break
		}
		value := c.sized(2)
		if c.short {
			return malformed("the variable items are cut short")
		}
		if err := p.decodeItem(item, value, names); err != nil {
			return err
		}
	}
	return nil
}

func (p *Packet) decodeItem(item uint64, value []byte, names *nameCache) (err error) {
	number := cursor{data: value}
	switch item { // other types are dropped
	case itemDestination:
		p.Destination, err = names.decode(value, false)
		p.Destination = realName(p.Destination)
	case itemDestinationClass:
		p.DestinationClass, err = names.decode(value, false)
	case itemReplyTo:
		p.ReplyTo, err = names.decode(value, false)
		p.ReplyTo = realName(p.ReplyTo)
	case itemReplyToClass:
		p.ReplyToClass, err = names.decode(value, false)
	case itemJMSType:
		p.JMSType, err = names.decode(value, false)
	case itemCorrelationID:
		p.CorrelationID, err = decodeUTF(value, false)
	case itemTransactionID:
		p.TransactionID = int64(number.uint(8))
	case itemProducerID:
		p.ProducerID = int64(number.uint(8))
	case itemDeliveryTime:
		p.DeliveryTime = int64(number.uint(8))
	case itemDeliveryCount:
		p.DeliveryCount = int32(number.uint(4))
	case itemNumbering:
		if p.Sequence, p.Floor = number.uint(8), number.uint(8); p.Sequence == 0 {
			return malformed("a send is numbered 0")
		}
	case itemResentSince:
		p.ResentSince = int64(number.uint(8))
	}
	if number.short {
		return malformed("variable item %d has only %d bytes", item, len(value))
	}
	return err
}

func (p *Packet) decodeProperties(data []byte, names *nameCache) error {
	if len(data) == 0 {
		return nil
	}
	c := cursor{data: data}
	if version := c.uint(4); version != propertiesVersion {
		return malformed("properties of version %d", version)
	}
	for count := c.uint(4); count > 0 && !c.short; count-- {
		name, err := names.decode(c.sized(2), true)
		if err != nil {
			return err
		}
		value, err := c.value()
		if err != nil {
			return err
		}
		p.Properties = append(p.Properties, message.Property{Name: name, Value: value})
	}
	if c.short {
		return malformed("the properties are cut short")
	}
	return nil
}

// cursor reads from the front of data. Past the end it gives zeros and sets short.
type cursor struct {
	data  []byte
	short bool
}

func (c *cursor) next(n uint64) []byte {
	if n > uint64(len(c.data)) {
		c.data, c.short = nil, true
		return nil
	}
	head := c.data[:n]
	c.data = c.data[n:]
	return head
}

func (c *cursor) uint(width uint64) (v uint64) {
	for _, b := range c.next(width) {
		v = v<<8 | uint64(b)
	}
	return v
}

// sized reads a length of the given width, then that many bytes.
func (c *cursor) sized(width uint64) []byte { return c.next(c.uint(width)) }

func (c *cursor) value() (message.Value, error) {
	code := c.uint(2)
	switch kind := message.PropertyKind(code); {
	case kind == message.StringKind:
		text, err := decodeUTF(c.sized(2), true)
		return message.String(text), err
	case kind == message.ObjectKind:
		return message.Object(c.sized(4)), nil
	case kind == message.NullKind && !c.short:
		return message.Value{}, malformed("a property of unknown type %d", code)
	default:
		return message.FromBits(kind, c.uint(uint64(kind.Width()))), nil
	}
}

func decodeUTF(data []byte, keepUnpaired bool) (string, error) {
	if text, valid := javaser.DecodeModifiedUTF8(data, keepUnpaired); valid {
		return text, nil
	}
	return "", malformed("a string is not UTF-8")
}

// nameCache saves an allocation for each string that recurs on a connection:
// destinations, classes and property names.
type nameCache [64][2]string

const maxCachedName = 128

var nameSeed = maphash.MakeSeed()

func (c *nameCache) decode(data []byte, keepUnpaired bool) (string, error) {
	if len(data) > maxCachedName {
		return decodeUTF(data, keepUnpaired)
	}
	// A slot holds two names, so that two names with the same hash do not keep evicting each other.
	slot := &c[maphash.Bytes(nameSeed, data)%uint64(len(c))]
	for _, name := range slot {
		if name == string(data) {
			return name, nil
		}
	}
	name, err := decodeUTF(data, keepUnpaired)
	if utf8.Valid(data) { // standard UTF-8 means the same in headers and properties
		slot[0], slot[1] = name, slot[0]
	}
	return name, err
}
