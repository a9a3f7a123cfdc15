package message

import (
	"fmt"
	"math"
	"strconv"
)

// ValueKind is the Java type of a property.
type ValueKind uint8

// The kinds of value, numbered as on the wire.
const (
	BoolKind ValueKind = iota + 1
	ByteKind
	ShortKind
	IntKind
	LongKind
	FloatKind
	DoubleKind
	StringKind
	ObjectKind
)

func (k ValueKind) String() string {
	if k > ObjectKind {
		return fmt.Sprintf("ValueKind(%d)", uint8(k))
	}
	return [...]string{"absent", "boolean", "byte", "short", "int", "long", "float", "double", "string", "object"}[k]
}

// Value is an immutable, typed property value. The zero Value is absent. Two
// values are == when kind and bits agree. An accessor that does not suit the
// kind returns zero.
type Value struct {
	kind ValueKind
	bits uint64
	text string
}

// Bool returns a Java boolean.
func Bool(v bool) Value {
	if v {
		return Value{kind: BoolKind, bits: 1}
	}
	return Value{kind: BoolKind}
}

// Byte returns a Java byte.
func Byte(v int8) Value { return Value{kind: ByteKind, bits: uint64(v)} }

// Short returns a Java short.
func Short(v int16) Value { return Value{kind: ShortKind, bits: uint64(v)} }

// Int returns a Java int.
func Int(v int32) Value { return Value{kind: IntKind, bits: uint64(v)} }

// Long returns a Java long.
func Long(v int64) Value { return Value{kind: LongKind, bits: uint64(v)} }

// Float returns a Java float.
func Float(v float32) Value { return Value{kind: FloatKind, bits: uint64(math.Float32bits(v))} }

// Double returns a Java double.
func Double(v float64) Value { return Value{kind: DoubleKind, bits: math.Float64bits(v)} }

// String returns a Java string.
func String(v string) Value { return Value{kind: StringKind, text: v} }

// Object returns a serialized Java object, which is never interpreted. It copies v.
func Object(v []byte) Value { return Value{kind: ObjectKind, text: string(v)} }

// Kind returns the type of v, or 0 if it is absent.
func (v Value) Kind() ValueKind { return v.kind }

// Bool returns a boolean.
func (v Value) Bool() bool { return v.kind == BoolKind && v.bits != 0 }

// Int returns a byte, short, int or long.
func (v Value) Int() int64 {
	if v.kind < ByteKind || v.kind > LongKind {
		return 0
	}
	return int64(v.bits)
}

// Float returns a float or a double.
func (v Value) Float() float64 {
	switch v.kind {
	case FloatKind:
		return float64(v.Float32())
	case DoubleKind:
		return math.Float64frombits(v.bits)
	default:
		return 0
	}
}

// Float32 returns a float with its exact bits, which widening may change in a NaN.
func (v Value) Float32() float32 {
	if v.kind != FloatKind {
		return 0
	}
	return math.Float32frombits(uint32(v.bits))
}

// Text returns a string.
func (v Value) Text() string {
	if v.kind != StringKind {
		return ""
	}
	return v.text
}

// Object returns a copy of a serialized object.
func (v Value) Object() []byte {
	if v.kind != ObjectKind {
		return nil
	}
	return []byte(v.text)
}

// String formats a value of any kind for people to read.
func (v Value) String() string {
	switch v.kind {
	case BoolKind:
		return strconv.FormatBool(v.Bool())
	case ByteKind, ShortKind, IntKind, LongKind:
		return strconv.FormatInt(v.Int(), 10)
	case FloatKind:
		return strconv.FormatFloat(v.Float(), 'g', -1, 32)
	case DoubleKind:
		return strconv.FormatFloat(v.Float(), 'g', -1, 64)
	case StringKind:
		return v.text
	case ObjectKind:
		return fmt.Sprintf("<object of %d bytes>", len(v.text))
	default:
		return "<absent>"
	}
}
