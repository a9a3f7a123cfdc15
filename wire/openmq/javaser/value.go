// Package javaser reads and writes the part of Java object serialization that
// OpenMQ uses for map and stream message bodies and for the Hashtable bodies of
// control packets: null, strings, byte arrays and boxed primitives.
//
// Nothing is ever instantiated from a class name. Any class outside that subset
// is an error, and decoding takes time and memory in proportion to its input.
package javaser

import "math"

// Kind is the Java type of a Value.
type Kind uint8

// The kinds of value. The zero Kind is Java's null.
const (
	NullKind Kind = iota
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
)

// Value is one Java value. The zero Value is null.
type Value struct {
	kind  Kind
	bits  uint64 // a primitive as it is on the wire, zero-extended
	text  string
	bytes []byte
}

// Entry is one key and value of a map or table.
type Entry struct {
	Key   string
	Value Value
}

// Bool returns a java.lang.Boolean.
func Bool(b bool) Value {
	if b {
		return Value{kind: BoolKind, bits: 1}
	}
	return Value{kind: BoolKind}
}

// Byte returns a java.lang.Byte.
func Byte(n int8) Value { return Value{kind: ByteKind, bits: uint64(uint8(n))} }

// Short returns a java.lang.Short.
func Short(n int16) Value { return Value{kind: ShortKind, bits: uint64(uint16(n))} }

// Char returns a java.lang.Character, which is one UTF-16 code unit.
func Char(c uint16) Value { return Value{kind: CharKind, bits: uint64(c)} }

// Int returns a java.lang.Integer.
func Int(n int32) Value { return Value{kind: IntKind, bits: uint64(uint32(n))} }

// Long returns a java.lang.Long.
func Long(n int64) Value { return Value{kind: LongKind, bits: uint64(n)} }

// Float returns a java.lang.Float.
func Float(f float32) Value { return Value{kind: FloatKind, bits: uint64(math.Float32bits(f))} }

// Double returns a java.lang.Double.
func Double(f float64) Value { return Value{kind: DoubleKind, bits: math.Float64bits(f)} }

// String returns a java.lang.String. Bytes that are not UTF-8 are written as U+FFFD.
func String(s string) Value { return Value{kind: StringKind, text: s} }

// Bytes returns a byte[]. It does not copy b.
func Bytes(b []byte) Value { return Value{kind: BytesKind, bytes: b} }

// Kind returns the value's Java type.
func (v Value) Kind() Kind { return v.kind }

// Bool reports whether v is the Boolean true.
func (v Value) Bool() bool { return v.kind == BoolKind && v.bits != 0 }

// Int returns a Byte, Short, Character, Integer or Long, and 0 for other kinds.
func (v Value) Int() int64 {
	switch v.kind {
	case ByteKind:
		return int64(int8(v.bits))
	case ShortKind:
		return int64(int16(v.bits))
	case IntKind:
		return int64(int32(v.bits))
	case CharKind, LongKind:
		return int64(v.bits)
	default:
		return 0
	}
}

// Float returns a Float or Double, and 0 for other kinds.
func (v Value) Float() float64 {
	switch v.kind {
	case FloatKind:
		return float64(math.Float32frombits(uint32(v.bits)))
	case DoubleKind:
		return math.Float64frombits(v.bits)
	default:
		return 0
	}
}

// Text returns a String, and "" for other kinds.
func (v Value) Text() string { return v.text }

// Bytes returns a byte[], and nil for other kinds. The caller must not change it.
func (v Value) Bytes() []byte { return v.bytes }

// Lookup returns the value of key. As in Java, the last of equal keys wins.
func Lookup(entries []Entry, key string) (Value, bool) {
	for i := len(entries) - 1; i >= 0; i-- {
		if entries[i].Key == key {
			return entries[i].Value, true
		}
	}
	return Value{}, false
}
