package message

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/quoratemq/quorate/fsm/codec"
)

// ValueKind is the JMS type of a Value.
type ValueKind uint8

// The kinds of value. The Go client exports these numbers. A property cannot be null, a char or bytes.
// An item of a map or stream body cannot be an object.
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
	// DecimalKind is a property whose number no Java primitive holds exactly. No client sees this kind.
	DecimalKind
)

// propertyKinds is indexed by the code that a property's type has on disk and in OpenMQ's packets. propertyCodes is its inverse.
var (
	propertyKinds = [...]ValueKind{1: BoolKind, ByteKind, ShortKind, IntKind, LongKind, FloatKind, DoubleKind, StringKind, ObjectKind}
	propertyCodes = [...]byte{BoolKind: 1, ByteKind: 2, ShortKind: 3, IntKind: 4, LongKind: 5, FloatKind: 6, DoubleKind: 7, StringKind: 8, ObjectKind: 9, DecimalKind: 0}
)

// PropertyCode returns the code of a value's type, or 0 if no packet's property can have that type.
func PropertyCode(v Value) byte { return propertyCodes[v.kind] }

// PropertyKind returns the kind that has this code, or NullKind if none has.
func PropertyKind(code uint64) ValueKind {
	if code >= uint64(len(propertyKinds)) {
		return NullKind
	}
	return propertyKinds[code]
}

// String returns the name of the type, such as "long".
func (k ValueKind) String() string {
	if k > DecimalKind {
		return fmt.Sprintf("ValueKind(%d)", uint8(k))
	}
	return kindNames[k]
}

var kindNames = []string{"null", "boolean", "byte", "short", "char", "int", "long", "float", "double", "string", "bytes", "object", "decimal"}

var widths = [...]int{BoolKind: 1, ByteKind: 1, ShortKind: 2, CharKind: 2, IntKind: 4, LongKind: 8, FloatKind: 4, DoubleKind: 8}

// Width returns how many bytes Java writes for a primitive of this kind. It returns 0 for the other kinds.
func (k ValueKind) Width() int {
	if int(k) >= len(widths) {
		return 0
	}
	return widths[k]
}

// Value is a property, or an item of a map or stream body. It is immutable, and two values are == when their kinds
// and bits agree. The zero Value is null, which for a property means absent. An accessor that does not suit the kind returns zero.
type Value struct {
	kind ValueKind
	bits uint64
	text string
}

// Bool returns a Java boolean.
func Bool(v bool) Value { return Value{kind: BoolKind, bits: codec.FlagIf[uint64](v, 1)} }

// Byte returns a Java byte.
func Byte(v int8) Value { return Value{kind: ByteKind, bits: uint64(v)} }

// Short returns a Java short.
func Short(v int16) Value { return Value{kind: ShortKind, bits: uint64(v)} }

// Char returns a Java char, which is one UTF-16 code unit.
func Char(v uint16) Value { return Value{kind: CharKind, bits: uint64(v)} }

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

// Bytes returns a Java byte array. It copies v.
func Bytes(v []byte) Value { return Value{kind: BytesKind, text: string(v)} }

// Object returns a serialized Java object, which is never interpreted. It copies v.
func Object(v []byte) Value { return Value{kind: ObjectKind, text: string(v)} }

// Decimal returns a number that is kept as its text, in the syntax of strconv.ParseFloat.
func Decimal(text string) Value { return Value{kind: DecimalKind, text: text} }

// FromBits returns the primitive that Java writes as the low kind.Width() bytes of bits. It is the inverse of Bits.
func FromBits(kind ValueKind, bits uint64) Value {
	switch unused := 64 - 8*kind.Width(); kind {
	case BoolKind:
		return Bool(bits != 0)
	case ByteKind, ShortKind, IntKind:
		bits = uint64(int64(bits<<unused) >> unused) // extends the sign
	}
	return Value{kind: kind, bits: bits}
}

// Bits returns a number whose low Kind().Width() bytes are a primitive as Java writes it.
func Bits(v Value) uint64 { return v.bits }

// Kind returns the type of v.
func (v Value) Kind() ValueKind { return v.kind }

// Bool returns a boolean.
func (v Value) Bool() bool { return v.kind == BoolKind && v.bits != 0 }

// Int returns a byte, short, char, int or long.
func (v Value) Int() int64 {
	if v.kind >= ByteKind && v.kind <= LongKind {
		return int64(v.bits)
	}
	return 0
}

// Float returns a float, a double, or the double that is nearest to a decimal.
func (v Value) Float() float64 {
	switch v.kind {
	case FloatKind:
		return float64(math.Float32frombits(uint32(v.bits)))
	case DoubleKind:
		return math.Float64frombits(v.bits)
	case DecimalKind:
		x, _ := strconv.ParseFloat(v.text, 64) // one that is out of range is an infinity
		return x
	default:
		return 0
	}
}

// Text returns a string.
func (v Value) Text() string {
	if v.kind != StringKind {
		return ""
	}
	return v.text
}

// Bytes returns a copy of a byte array or of a serialized object.
func (v Value) Bytes() []byte {
	if v.kind != BytesKind && v.kind != ObjectKind {
		return nil
	}
	return []byte(v.text)
}

// Len returns the size in bytes of a string, a byte array or a serialized object.
func (v Value) Len() int { return len(v.text) }

// String returns a string as it is, null as "", bytes and objects in Base64, and other kinds as they are usually printed.
func (v Value) String() string {
	switch v.kind {
	case NullKind, StringKind, DecimalKind:
		return v.text
	case BoolKind:
		return strconv.FormatBool(v.Bool())
	case CharKind:
		return string(rune(v.bits))
	case FloatKind, DoubleKind:
		return strconv.FormatFloat(v.Float(), 'g', -1, 8*v.kind.Width())
	case BytesKind, ObjectKind:
		return base64.StdEncoding.EncodeToString(v.Bytes())
	default:
		return strconv.FormatInt(v.Int(), 10)
	}
}

// ErrUnknownType is ParseValue's error for a name that is not that of a type with a text form.
var ErrUnknownType = errors.New("not one of string, boolean, byte, short, int, long, float and double")

// ParseValue reads text as a value of the kind with that name. An object has no text.
func ParseValue(kindName, text string) (Value, error) {
	switch kind := ValueKind(slices.Index(kindNames, kindName)); kind {
	case StringKind:
		return String(text), nil
	case BoolKind:
		b, err := strconv.ParseBool(text)
		return Bool(b), err
	case ByteKind, ShortKind, IntKind, LongKind:
		n, err := strconv.ParseInt(text, 10, 8*kind.Width())
		return FromBits(kind, uint64(n)), err
	case FloatKind:
		x, err := strconv.ParseFloat(text, 32)
		return Float(float32(x)), err
	case DoubleKind:
		x, err := strconv.ParseFloat(text, 64)
		return Double(x), err
	default:
		return Value{}, ErrUnknownType
	}
}
