package client

import "github.com/quoratemq/quorate/fsm/message"

// ValueKind is the JMS type of a [Value]. Its String method returns the name of the type, such as "long".
type ValueKind = message.ValueKind

// Properties cannot be null, char or bytes. Map and stream bodies cannot hold an object.
const (
	NullKind   = message.NullKind
	BoolKind   = message.BoolKind
	ByteKind   = message.ByteKind
	ShortKind  = message.ShortKind
	CharKind   = message.CharKind
	IntKind    = message.IntKind
	LongKind   = message.LongKind
	FloatKind  = message.FloatKind
	DoubleKind = message.DoubleKind
	StringKind = message.StringKind
	BytesKind  = message.BytesKind
	ObjectKind = message.ObjectKind
)

// Value is a property, or an item of a map or stream body. It is immutable and
// can be compared with ==. The zero Value is null. An accessor that does not
// suit the kind returns zero. The accessors are:
//
//	Kind() ValueKind
//	Bool() bool
//	Int() int64      a byte, short, char, int or long
//	Float() float64  a float or a double
//	Bytes() []byte   a copy of a byte array or of a serialized object
//	String() string  a string as it is, null as "", bytes and objects in Base64, the rest as usually printed
type Value = message.Value

// BoolValue returns a JMS boolean.
func BoolValue(v bool) Value { return message.Bool(v) }

// ByteValue returns a JMS byte.
func ByteValue(v int8) Value { return message.Byte(v) }

// ShortValue returns a JMS short.
func ShortValue(v int16) Value { return message.Short(v) }

// CharValue returns a JMS char, which is one UTF-16 code unit.
func CharValue(v uint16) Value { return message.Char(v) }

// IntValue returns a JMS int.
func IntValue(v int32) Value { return message.Int(v) }

// LongValue returns a JMS long.
func LongValue(v int64) Value { return message.Long(v) }

// FloatValue returns a JMS float.
func FloatValue(v float32) Value { return message.Float(v) }

// DoubleValue returns a JMS double.
func DoubleValue(v float64) Value { return message.Double(v) }

// StringValue returns a JMS string.
func StringValue(v string) Value { return message.String(v) }

// BytesValue returns a copy of v as a byte array.
func BytesValue(v []byte) Value { return message.Bytes(v) }

// ObjectValue returns a copy of a serialized Java object, which is never interpreted.
func ObjectValue(serialized []byte) Value { return message.Object(serialized) }
