package message

import (
	"errors"
	"strconv"
)

// ErrUnknownType is ParseValue's answer to a name that is no type's.
var ErrUnknownType = errors.New("not one of string, boolean, byte, short, int, long, float and double")

// ParseValue reads text as a value of the kind with that name. An object has no text.
func ParseValue(kind, text string) (Value, error) {
	switch kind {
	case "string":
		return String(text), nil
	case "boolean":
		b, err := strconv.ParseBool(text)
		return Bool(b), err
	case "byte":
		n, err := strconv.ParseInt(text, 10, 8)
		return Byte(int8(n)), err
	case "short":
		n, err := strconv.ParseInt(text, 10, 16)
		return Short(int16(n)), err
	case "int":
		n, err := strconv.ParseInt(text, 10, 32)
		return Int(int32(n)), err
	case "long":
		n, err := strconv.ParseInt(text, 10, 64)
		return Long(n), err
	case "float":
		x, err := strconv.ParseFloat(text, 32)
		return Float(float32(x)), err
	case "double":
		x, err := strconv.ParseFloat(text, 64)
		return Double(x), err
	}
	return Value{}, ErrUnknownType
}
