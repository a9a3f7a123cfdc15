package client

import (
	"encoding/base64"
	"math"
	"strconv"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/openmq/javaser"
)

// ValueKind is the JMS type of a [Value].
type ValueKind uint8

// Properties cannot be null, char or bytes. Map and stream bodies cannot hold an object.
const (
	NullKind ValueKind = iota
	BoolKind
	ByteKind
	ShortKind
	CharKind
	IntKind
	LongKind
	FloatKind
	DoubleKind
	StringKind
	BytesKind
	ObjectKind
)

// String returns the name of the type, such as "long".
func (k ValueKind) String() string {
	names := [...]string{"null", "boolean", "byte", "short", "char", "int", "long", "float", "double", "string", "bytes", "object"}
	if int(k) < len(names) {
		return names[k]
	}
	return "ValueKind(" + strconv.Itoa(int(k)) + ")"
}

// Value is a property, or an item of a map or stream body. It is immutable and
// can be compared with ==. The zero Value is null. An accessor that does not
// suit the kind returns zero.
type Value struct {
	kind   ValueKind
	number int64 // an integer, or the bits of a float64
	data   string
}

// BoolValue returns a JMS boolean.
func BoolValue(v bool) Value {
	if v {
		return Value{kind: BoolKind, number: 1}
	}
	return Value{kind: BoolKind}
}

// ByteValue returns a JMS byte.
func ByteValue(v int8) Value { return Value{kind: ByteKind, number: int64(v)} }

// ShortValue returns a JMS short.
func ShortValue(v int16) Value { return Value{kind: ShortKind, number: int64(v)} }

// CharValue returns a JMS char, which is one UTF-16 code unit.
func CharValue(v uint16) Value { return Value{kind: CharKind, number: int64(v)} }

// IntValue returns a JMS int.
func IntValue(v int32) Value { return Value{kind: IntKind, number: int64(v)} }

// LongValue returns a JMS long.
func LongValue(v int64) Value { return Value{kind: LongKind, number: v} }

// FloatValue returns a JMS float.
func FloatValue(v float32) Value {
	return Value{kind: FloatKind, number: int64(math.Float64bits(float64(v)))}
}

// DoubleValue returns a JMS double.
func DoubleValue(v float64) Value { return Value{kind: DoubleKind, number: int64(math.Float64bits(v))} }

// StringValue returns a JMS string.
func StringValue(v string) Value { return Value{kind: StringKind, data: v} }

// BytesValue returns a copy of v as a byte array.
func BytesValue(v []byte) Value { return Value{kind: BytesKind, data: string(v)} }

// ObjectValue returns a copy of a serialized Java object, which is never interpreted.
func ObjectValue(serialized []byte) Value { return Value{kind: ObjectKind, data: string(serialized)} }

// Kind returns the type of v.
func (v Value) Kind() ValueKind { return v.kind }

// Bool returns a boolean.
func (v Value) Bool() bool { return v.kind == BoolKind && v.number != 0 }

// Int returns a byte, short, char, int or long.
func (v Value) Int() int64 {
	if v.kind < ByteKind || v.kind > LongKind {
		return 0
	}
	return v.number
}

// Float returns a float or a double.
func (v Value) Float() float64 {
	if v.kind != FloatKind && v.kind != DoubleKind {
		return 0
	}
	return math.Float64frombits(uint64(v.number))
}

// Bytes returns a copy of a byte array or of a serialized object.
func (v Value) Bytes() []byte {
	if v.kind != BytesKind && v.kind != ObjectKind {
		return nil
	}
	return []byte(v.data)
}

// String returns a string as it is, null as "", bytes and objects in Base64, and
// other kinds as they are usually printed.
func (v Value) String() string {
	switch v.kind {
	case NullKind, StringKind:
		return v.data
	case BoolKind:
		return strconv.FormatBool(v.Bool())
	case CharKind:
		return string(rune(v.number))
	case FloatKind:
		return strconv.FormatFloat(v.Float(), 'g', -1, 32)
	case DoubleKind:
		return strconv.FormatFloat(v.Float(), 'g', -1, 64)
	case BytesKind, ObjectKind:
		return base64.StdEncoding.EncodeToString(v.Bytes())
	default:
		return strconv.FormatInt(v.number, 10)
	}
}

// property converts v, if a property can hold it.
func (v Value) property() (message.Value, bool) {
	switch v.kind {
	case BoolKind:
		return message.Bool(v.Bool()), true
	case ByteKind:
		return message.Byte(int8(v.number)), true
	case ShortKind:
		return message.Short(int16(v.number)), true
	case IntKind:
		return message.Int(int32(v.number)), true
	case LongKind:
		return message.Long(v.number), true
	case FloatKind:
		return message.Float(float32(v.Float())), true
	case DoubleKind:
		return message.Double(v.Float()), true
	case StringKind:
		return message.String(v.data), true
	case ObjectKind:
		return message.Object(v.Bytes()), true
	default:
		return message.Value{}, false
	}
}

func valueOfProperty(v message.Value) Value {
	switch v.Kind() {
	case message.BoolKind:
		return BoolValue(v.Bool())
	case message.ByteKind:
		return ByteValue(int8(v.Int()))
	case message.ShortKind:
		return ShortValue(int16(v.Int()))
	case message.IntKind:
		return IntValue(int32(v.Int()))
	case message.LongKind:
		return LongValue(v.Int())
	case message.FloatKind:
		return FloatValue(v.Float32())
	case message.DoubleKind:
		return DoubleValue(v.Float())
	case message.StringKind:
		return StringValue(v.Text())
	default:
		return ObjectValue(v.Object())
	}
}

// item converts v for a map or stream body.
func (v Value) item() (javaser.Value, error) {
	switch v.kind {
	case NullKind:
		return javaser.Value{}, nil
	case BoolKind:
		return javaser.Bool(v.Bool()), nil
	case ByteKind:
		return javaser.Byte(int8(v.number)), nil
	case ShortKind:
		return javaser.Short(int16(v.number)), nil
	case CharKind:
		return javaser.Char(uint16(v.number)), nil
	case IntKind:
		return javaser.Int(int32(v.number)), nil
	case LongKind:
		return javaser.Long(v.number), nil
	case FloatKind:
		return javaser.Float(float32(v.Float())), nil
	case DoubleKind:
		return javaser.Double(v.Float()), nil
	case StringKind:
		return javaser.String(v.data), nil
	case BytesKind:
		return javaser.Bytes(v.Bytes()), nil
	default:
		return javaser.Value{}, invalid("a map or stream body cannot hold a value of kind %v", v.kind)
	}
}

// itemReader converts the items of one body. It copies each byte array once,
// however often the body refers back to it, so that memory follows the body's size.
type itemReader map[*byte]Value

func (arrays itemReader) value(v javaser.Value) Value {
	switch v.Kind() {
	case javaser.BoolKind:
		return BoolValue(v.Bool())
	case javaser.ByteKind:
		return ByteValue(int8(v.Int()))
	case javaser.ShortKind:
		return ShortValue(int16(v.Int()))
	case javaser.CharKind:
		return CharValue(uint16(v.Int()))
	case javaser.IntKind:
		return IntValue(int32(v.Int()))
	case javaser.LongKind:
		return LongValue(v.Int())
	case javaser.FloatKind:
		return FloatValue(float32(v.Float()))
	case javaser.DoubleKind:
		return DoubleValue(v.Float())
	case javaser.StringKind:
		return StringValue(v.Text())
	case javaser.BytesKind:
		b := v.Bytes()
		if len(b) == 0 {
			return BytesValue(nil)
		}
		if _, copied := arrays[&b[0]]; !copied {
			arrays[&b[0]] = BytesValue(b)
		}
		return arrays[&b[0]]
	default:
		return Value{}
	}
}
