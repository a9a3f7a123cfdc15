package value

import (
	"iter"
	"math"
	"slices"
)

// Value is one encoded value that a [Reader] has checked. The zero Value is null.
//
// It has no more than four words, so that the compiler keeps it in registers.
type Value struct {
	// data begins with the constructor, which is any descriptors and then the format code, and ends with the body.
	// The elements of an array share their constructor, so the earlier ones lie in between.
	data                    []byte
	constructorSize, bodyAt uint32
}

func (v Value) body() []byte { return v.data[v.bodyAt:] }

// code returns the first byte of the encoding.
func (v Value) code() byte {
	if len(v.data) == 0 {
		return codeNull
	}
	return v.data[0]
}

// Kind returns the type of the value.
func (v Value) Kind() Kind {
	if v.code() == codeDescribed {
		return Described
	}
	return kinds[v.code()]
}

// IsNull says whether the value is null.
func (v Value) IsNull() bool { return v.code() == codeNull }

// Raw returns the whole encoding. It is a part of the bytes that were read, except for an element of
// an array, which is copied behind its constructor.
func (v Value) Raw() []byte {
	switch {
	case len(v.data) == 0:
		return []byte{codeNull}
	case v.constructorSize == v.bodyAt:
		return slices.Clip(v.data)
	}
	return slices.Concat(v.data[:v.constructorSize], v.body())
}

// Bool returns a boolean.
func (v Value) Bool() (b, ok bool) {
	return v.code() == codeTrue || v.code() == codeBoolean && v.body()[0] != 0, v.Kind() == Boolean
}

// Uint returns a ubyte, ushort, uint or ulong.
func (v Value) Uint() (uint64, bool) {
	if kind := v.Kind(); kind < Ubyte || kind > Ulong {
		return 0, false
	}
	return unsigned(v.body()), true
}

// Int returns a byte, short, int or long; a char as its code point; or a timestamp in milliseconds
// since 1970.
func (v Value) Int() (int64, bool) {
	if kind := v.Kind(); (kind < Byte || kind > Long) && kind != Char && kind != Timestamp {
		return 0, false
	}
	unused := 64 - 8*len(v.body())
	return int64(unsigned(v.body())) << unused >> unused, true
}

// Float returns a float or a double.
func (v Value) Float() (float64, bool) {
	switch v.code() {
	case codeFloat:
		return float64(math.Float32frombits(uint32(unsigned(v.body())))), true
	case codeDouble:
		return math.Float64frombits(unsigned(v.body())), true
	}
	return 0, false
}

// Bytes returns the content of a binary, string, symbol, uuid or decimal, without copying it. The
// UTF-8 of a string has not been checked.
func (v Value) Bytes() ([]byte, bool) {
	switch v.Kind() {
	case Binary, String, Symbol:
		return slices.Clip(v.body()[width(v.code()):]), true
	case UUID, Decimal32, Decimal64, Decimal128:
		return slices.Clip(v.body()), true
	default:
		return nil, false
	}
}

// Is says whether the value is a string or a symbol with this text.
func (v Value) Is(text string) bool {
	kind := v.Kind()
	return (kind == String || kind == Symbol) && string(v.body()[width(v.code()):]) == text
}

// Described returns the two parts of a described value.
func (v Value) Described() (descriptor, described Value, ok bool) {
	if v.code() != codeDescribed {
		return Value{}, Value{}, false
	}
	descriptor = cut(v.data[1:])
	n := uint32(1 + len(descriptor.data))
	return descriptor, Value{v.data[n:], v.constructorSize - n, v.bodyAt - n}, true
}

// Descriptor returns the number of a described value's descriptor, and the value behind it. A
// descriptor that is a symbol is looked up in names. The number is 0 for one that is not there, and for
// a value that is not described.
func (v Value) Descriptor(names map[string]uint64) (uint64, Value) {
	descriptor, described, _ := v.Described()
	switch descriptor.Kind() {
	case Ulong:
		return unsigned(descriptor.body()), described
	case Symbol:
		name, _ := descriptor.Bytes()
		return names[string(name)], described
	default:
		return 0, described
	}
}

// Elements is what is left of a list, a map or an array. A map's keys and values take turns.
type Elements struct {
	data []byte
	left int
	// In an array, data begins with the constructor, and the next element is at next.
	constructorSize, next int
}

// Elements returns the elements of a list, a map or an array. Any other value has none.
func (v Value) Elements() Elements {
	code := v.code()
	if code < codeList8 {
		return Elements{}
	}
	n := width(code)
	e := Elements{left: int(unsigned(v.body()[n : 2*n])), data: v.body()[2*n:]}
	if kinds[code] == Array && e.left > 0 {
		e.constructorSize = constructorSize(e.data)
		e.next = e.constructorSize
	}
	return e
}

// Len returns how many elements are left.
func (e *Elements) Len() int { return e.left }

// Next returns the next element. After the last it returns null, which is what a list's missing
// fields mean.
func (e *Elements) Next() (v Value) {
	switch {
	case e.left == 0:
		return Value{}
	case e.constructorSize > 0:
		v = cutBody(e.data, e.constructorSize, e.next)
		e.next = len(v.data)
	default:
		v = cut(e.data)
		e.data = e.data[len(v.data):]
	}
	e.left--
	return v
}

// All yields the elements of a list, a map or an array.
func (v Value) All() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		for e := v.Elements(); e.left > 0; {
			if !yield(e.Next()) {
				return
			}
		}
	}
}

// Pairs yields the keys and values of a map, in the order of the encoding. Any other value has none.
func (v Value) Pairs() iter.Seq2[Value, Value] {
	return func(yield func(Value, Value) bool) {
		for e := v.Elements(); e.left > 0 && v.Kind() == Map; {
			if !yield(e.Next(), e.Next()) {
				return
			}
		}
	}
}
