package body

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"math/big"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/amqp/value"
	"github.com/quoratemq/quorate/wire/body/javaser"
)

// This file converts values, and map and stream bodies, between AMQP and JMS.

var errNotSimple = errors.New("JMS has only simple values")

// itemOf returns the JMS value that holds v without loss.
func itemOf(v value.Value) (message.Value, error) {
	signed, _ := v.Int()
	unsigned, _ := v.Uint()
	data, _ := v.Bytes()
	switch x, _ := v.Float(); v.Kind() {
	case value.Null:
		return message.Value{}, nil
	case value.Boolean:
		b, _ := v.Bool()
		return message.Bool(b), nil
	case value.Byte:
		return message.Byte(int8(signed)), nil
	case value.Short:
		return message.Short(int16(signed)), nil
	case value.Int:
		return message.Int(int32(signed)), nil
	case value.Long, value.Timestamp:
		return message.Long(signed), nil
	case value.Ubyte:
		return message.Short(int16(unsigned)), nil
	case value.Ushort:
		return message.Int(int32(unsigned)), nil
	case value.Uint, value.Ulong:
		if unsigned > math.MaxInt64 {
			return message.Decimal(strconv.FormatUint(unsigned, 10)), nil
		}
		return message.Long(int64(unsigned)), nil
	case value.Float:
		return message.Float(float32(x)), nil
	case value.Double:
		return message.Double(x), nil
	case value.Decimal32, value.Decimal64, value.Decimal128:
		return message.Decimal(decimalText(data)), nil
	case value.Char:
		if signed < 0 || signed > math.MaxUint16 {
			return message.String(string(rune(signed))), nil
		}
		return message.Char(uint16(signed)), nil
	case value.UUID:
		return message.String(uuidText(data)), nil
	case value.String, value.Symbol:
		return message.String(string(data)), nil
	case value.Binary:
		return message.Bytes(data), nil
	default:
		return message.Value{}, fmt.Errorf("it holds a value of type %v, and %w", v.Kind(), errNotSimple)
	}
}

// decimalText prints a decimal of IEEE 754 whose significand is a binary integer, with all its digits.
func decimalText(data []byte) string {
	size, sign := 8*len(data), ""
	exponentBits, digits := size/16+6, 9*size/32-2
	bias := 3<<(exponentBits-3) + digits - 2
	if data[0]&0x80 != 0 {
		sign = "-"
	}
	if data[0]&0x7C == 0x7C {
		return "NaN"
	} else if data[0]&0x78 == 0x78 {
		return sign + "Infinity"
	}
	// A significand that begins with the bits 100 leaves them out, and its exponent comes two bits later.
	significandBits, implied := size-1-exponentBits, int64(0)
	if data[0]&0x60 == 0x60 {
		significandBits, implied = significandBits-2, 4
	}
	unit := new(big.Int).Lsh(big.NewInt(1), uint(significandBits))
	high, significand := new(big.Int).DivMod(new(big.Int).SetBytes(data), unit, new(big.Int))
	exponent := int(high.Int64()&(1<<exponentBits-1)) - bias
	text := significand.Add(significand, unit.Mul(unit, big.NewInt(implied))).String()
	if len(text) > digits { // the standard reads it as zero
		text = "0"
	}
	switch {
	case exponent == 0:
		return sign + text
	case exponent > 0 || exponent < -digits:
		return fmt.Sprintf("%s%sE%+d", sign, text, exponent)
	}
	text = strings.Repeat("0", max(1-exponent-len(text), 0)) + text
	return sign + text[:len(text)+exponent] + "." + text[len(text)+exponent:]
}

// appendItem appends a JMS value as AMQP's type of the same name. A serialized object is a binary.
func appendItem(dst []byte, v message.Value) []byte {
	switch v.Kind() {
	case message.NullKind:
		return value.AppendNull(dst)
	case message.BoolKind:
		return value.AppendBool(dst, v.Bool())
	case message.ByteKind:
		return value.AppendByte(dst, int8(v.Int()))
	case message.ShortKind:
		return value.AppendShort(dst, int16(v.Int()))
	case message.CharKind:
		return value.AppendChar(dst, rune(v.Int()))
	case message.IntKind:
		return value.AppendInt(dst, int32(v.Int()))
	case message.LongKind:
		return value.AppendLong(dst, v.Int())
	case message.FloatKind:
		return value.AppendFloat(dst, float32(v.Float()))
	case message.DoubleKind:
		return value.AppendDouble(dst, v.Float())
	case message.BytesKind, message.ObjectKind:
		return value.AppendBinary(dst, v.Bytes())
	default:
		return appendText(dst, v.String())
	}
}

// appendText replaces what is not UTF-8, such as half of a surrogate pair. Clients would refuse the whole message for it.
func appendText(dst []byte, text string) []byte {
	if !utf8.ValidString(text) {
		text = strings.ToValidUTF8(text, string(utf8.RuneError))
	}
	return value.AppendString(dst, text)
}

// sectionValues yields what each of some sections holds. They were checked when they arrived.
func sectionValues(sections []byte) iter.Seq[value.Value] {
	return func(yield func(value.Value) bool) {
		for r := value.NewReader(sections); len(r.Rest()) > 0; {
			v, err := r.Next()
			if _, inner, _ := v.Described(); err != nil || !yield(inner) {
				return
			}
		}
	}
}

// fromAMQP converts body sections to the JMS body of their kind.
func fromAMQP(kind message.BodyKind, sections []byte, limit int) (data []byte, err error) {
	if len(sections) > limit {
		return nil, ErrTooLarge
	}
	if kind != message.MapBody && kind != message.StreamBody {
		data = make([]byte, 0, len(sections))
		for v := range sectionValues(sections) {
			content, _ := v.Bytes()
			data = append(data, content...)
		}
		return data, nil
	}
	items, err := itemsOf(sections, limit)
	if err != nil {
		return nil, err
	}
	if kind == message.StreamBody {
		return javaser.AppendStream(nil, items), nil
	}
	entries := make([]javaser.Entry, len(items)/2)
	for i := range entries {
		if items[2*i].Kind() != message.StringKind {
			return nil, errors.New("it has a key that is not a string")
		}
		entries[i] = javaser.Entry{Key: items[2*i].Text(), Value: items[2*i+1]}
	}
	return javaser.AppendMap(nil, entries), nil
}

// itemBytes is about the memory that one value takes while it is converted. It may take a single byte in its body.
const itemBytes = 64

// itemsOf returns the elements of some sections: a map's keys and values in turn, and a simple value alone.
func itemsOf(sections []byte, limit int) (items []message.Value, _ error) {
	for v := range sectionValues(sections) {
		elements := v.All()
		if kind := v.Kind(); kind != value.List && kind != value.Map && kind != value.Array {
			elements = func(yield func(value.Value) bool) { yield(v) }
		}
		for element := range elements {
			item, err := itemOf(element)
			switch {
			case err != nil:
				return nil, err
			case len(items) == javaser.MaxValues:
				return nil, fmt.Errorf("it has more than %d keys and values", javaser.MaxValues)
			case len(items)*itemBytes > limit:
				return nil, ErrTooLarge
			}
			items = append(items, visible(item))
		}
	}
	return items, nil
}

// visible returns a value as clients of JMS get it.
func visible(v message.Value) message.Value {
	if v.Kind() == message.DecimalKind {
		return message.String(v.String())
	}
	return v
}

// toAMQP converts an inflated map or stream body to its section.
func toAMQP(kind message.BodyKind, data []byte, limit int) ([]byte, error) {
	if kind == message.StreamBody {
		items, err := javaser.DecodeStream(data)
		dst, start := value.Begin(value.AppendDescriptor(nil, sequenceSection))
		for i := 0; i < len(items) && err == nil; i++ {
			dst, err = appendWithin(dst, items[i], limit)
		}
		return value.EndList(dst, start, len(items)), err
	}
	var entries []javaser.Entry
	var err error
	if len(data) > 0 {
		entries, err = javaser.DecodeMap(data)
	}
	dst, start := value.Begin(value.AppendDescriptor(nil, valueSection))
	// Java writes a repeated key once, so hashing the keys could take far longer than their bytes suggest.
	keyBytes := 0
	for _, e := range entries {
		if keyBytes += len(e.Key); keyBytes > limit {
			return nil, ErrTooLarge
		}
	}
	unwritten := javaser.ToMap(entries) // AMQP forbids equal keys
	pairs := len(unwritten)
	for i := 0; i < len(entries) && err == nil; i++ {
		if v, first := unwritten[entries[i].Key]; first {
			delete(unwritten, entries[i].Key)
			dst, err = appendWithin(appendText(dst, entries[i].Key), v, limit)
		}
	}
	return value.EndMap(dst, start, pairs), err
}

func appendWithin(dst []byte, v message.Value, limit int) ([]byte, error) {
	if len(dst)+v.Len() > limit {
		return dst, ErrTooLarge
	}
	return appendItem(dst, v), nil
}
