package value

import (
	"encoding/binary"
	"math"
)

var be = binary.BigEndian

// AppendNull appends null.
func AppendNull(dst []byte) []byte { return append(dst, codeNull) }

// AppendBool appends a boolean.
func AppendBool(dst []byte, b bool) []byte {
	if b {
		return append(dst, codeTrue)
	}
	return append(dst, codeFalse)
}

// AppendUbyte appends a ubyte.
func AppendUbyte(dst []byte, n uint8) []byte { return append(dst, codeUbyte, n) }

// AppendUshort appends a ushort.
func AppendUshort(dst []byte, n uint16) []byte { return be.AppendUint16(append(dst, codeUshort), n) }

// AppendUint appends a uint.
func AppendUint(dst []byte, n uint32) []byte {
	switch {
	case n == 0:
		return append(dst, codeUint0)
	case n <= math.MaxUint8:
		return append(dst, codeSmallUint, byte(n))
	}
	return be.AppendUint32(append(dst, codeUint), n)
}

// AppendUlong appends a ulong.
func AppendUlong(dst []byte, n uint64) []byte {
	switch {
	case n == 0:
		return append(dst, codeUlong0)
	case n <= math.MaxUint8:
		return append(dst, codeSmallUlong, byte(n))
	}
	return be.AppendUint64(append(dst, codeUlong), n)
}

// AppendByte appends a signed byte.
func AppendByte(dst []byte, n int8) []byte { return append(dst, codeByte, byte(n)) }

// AppendShort appends a short.
func AppendShort(dst []byte, n int16) []byte {
	return be.AppendUint16(append(dst, codeShort), uint16(n))
}

// AppendInt appends an int.
func AppendInt(dst []byte, n int32) []byte {
	if int32(int8(n)) == n {
		return append(dst, codeSmallInt, byte(n))
	}
	return be.AppendUint32(append(dst, codeInt), uint32(n))
}

// AppendLong appends a long.
func AppendLong(dst []byte, n int64) []byte {
	if int64(int8(n)) == n {
		return append(dst, codeSmallLong, byte(n))
	}
	return be.AppendUint64(append(dst, codeLong), uint64(n))
}

// AppendFloat appends a float.
func AppendFloat(dst []byte, f float32) []byte {
	return be.AppendUint32(append(dst, codeFloat), math.Float32bits(f))
}

// AppendDouble appends a double.
func AppendDouble(dst []byte, f float64) []byte {
	return be.AppendUint64(append(dst, codeDouble), math.Float64bits(f))
}

// AppendChar appends a char.
func AppendChar(dst []byte, r rune) []byte { return be.AppendUint32(append(dst, codeChar), uint32(r)) }

// AppendTimestamp appends a timestamp, given in milliseconds since 1970.
func AppendTimestamp(dst []byte, millis int64) []byte {
	return be.AppendUint64(append(dst, codeTimestamp), uint64(millis))
}

// AppendUUID appends a uuid.
func AppendUUID(dst []byte, id [16]byte) []byte { return append(append(dst, codeUUID), id[:]...) }

// AppendBinary appends a binary.
func AppendBinary[T ~string | ~[]byte](dst []byte, b T) []byte {
	return append(AppendBinaryHeader(dst, len(b)), b...)
}

// AppendString appends a string.
func AppendString[T ~string | ~[]byte](dst []byte, s T) []byte {
	return append(AppendStringHeader(dst, len(s)), s...)
}

// AppendSymbol appends a symbol.
func AppendSymbol[T ~string | ~[]byte](dst []byte, s T) []byte {
	return append(appendSize(dst, codeSymbol8, len(s)), s...)
}

// AppendBinaryHeader appends all of a binary but its content, so that a large one need not be copied.
func AppendBinaryHeader(dst []byte, size int) []byte { return appendSize(dst, codeBinary8, size) }

// AppendStringHeader appends all of a string but its content.
func AppendStringHeader(dst []byte, size int) []byte { return appendSize(dst, codeString8, size) }

func appendSize(dst []byte, code byte, size int) []byte {
	if size <= math.MaxUint8 {
		return append(dst, code, byte(size))
	}
	return be.AppendUint32(append(dst, code+wide), uint32(size))
}

// AppendDescriptor appends a numeric descriptor. The value that it describes must follow.
func AppendDescriptor(dst []byte, descriptor uint64) []byte {
	return AppendUlong(append(dst, codeDescribed), descriptor)
}

// AppendSymbols appends an array of symbols.
func AppendSymbols[T ~string](dst []byte, symbols []T) []byte {
	dst, start := Begin(dst)
	dst = append(dst, codeSymbol8+wide)
	for _, s := range symbols {
		dst = append(be.AppendUint32(dst, uint32(len(s))), s...)
	}
	return end(dst, start, codeArray8, len(symbols))
}

// compoundHeader is the length of a format code with a four-byte size and count.
const compoundHeader = 9

// Begin starts a list or a map. Append its elements, and then call [EndList] or [EndMap] with start.
func Begin(dst []byte) (_ []byte, start int) {
	return append(dst, make([]byte, compoundHeader)...), len(dst)
}

// EndList completes a list of count elements. It may move them, so positions behind start change.
func EndList(dst []byte, start, count int) []byte {
	if count == 0 {
		return append(dst[:start], codeList0)
	}
	return end(dst, start, codeList8, count)
}

// EndMap completes a map with this many pairs of a key and a value. It may move them.
func EndMap(dst []byte, start, pairs int) []byte { return end(dst, start, codeMap8, 2*pairs) }

func end(dst []byte, start int, code byte, count int) []byte {
	elements := dst[start+compoundHeader:]
	if len(elements) < math.MaxUint8 {
		return append(append(dst[:start], code, byte(len(elements)+1), byte(count)), elements...)
	}
	dst[start] = code + wide
	be.PutUint32(dst[start+1:], uint32(len(elements)+4))
	be.PutUint32(dst[start+5:], uint32(count))
	return dst
}
