// Package codec holds the primitives of Quorate's own binary encodings:
// varints, fixed 64-bit words and length-prefixed bytes. A Coder combines them
// into encodings that are described once for both directions.
//
// A Reader never panics and never allocates more than its input holds. Its
// first error sticks and every later read gives zero, so a decoder reads all
// its fields and checks once.
package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/quoratemq/quorate/fsm/format"
)

// ErrMalformed is wrapped by every error that a Reader reports.
var ErrMalformed = errors.New("malformed encoding")

const endsEarly = "input ends early"

// AppendUint appends v as an unsigned varint.
func AppendUint(dst []byte, v uint64) []byte { return binary.AppendUvarint(dst, v) }

// AppendUints is AppendUint for several values.
func AppendUints(dst []byte, values ...uint64) []byte {
	for _, v := range values {
		dst = AppendUint(dst, v)
	}
	return dst
}

// AppendInt appends v as a signed varint.
func AppendInt(dst []byte, v int64) []byte { return binary.AppendVarint(dst, v) }

// AppendWord appends v in eight bytes, which suits random identifiers.
func AppendWord(dst []byte, v uint64) []byte { return binary.BigEndian.AppendUint64(dst, v) }

// AppendCount appends a length for Reader.Count.
func AppendCount(dst []byte, n int) []byte { return AppendUint(dst, uint64(n)) }

// AppendBool appends v as one byte.
func AppendBool(dst []byte, v bool) []byte {
	if v {
		return append(dst, 1)
	}
	return append(dst, 0)
}

// FlagIf returns flag if on is true, and else zero.
func FlagIf[T byte | uint64](on bool, flag T) T {
	if on {
		return flag
	}
	return 0
}

// AppendBytes appends v after its length.
func AppendBytes(dst, v []byte) []byte { return append(AppendCount(dst, len(v)), v...) }

// AppendString appends v after its length.
func AppendString(dst []byte, v string) []byte { return append(AppendCount(dst, len(v)), v...) }

// AppendList appends the items after their count.
func AppendList[T any](dst []byte, list []T, appendOne func([]byte, T) []byte) []byte {
	dst = AppendCount(dst, len(list))
	for _, item := range list {
		dst = appendOne(dst, item)
	}
	return dst
}

// Reader decodes a byte slice from its start.
type Reader struct {
	data []byte
	pos  int
	err  error

	version format.Version
}

// NewReader returns a Reader over data, which it does not copy.
func NewReader(data []byte) *Reader { return &Reader{data: data, version: format.Latest} }

// Err returns the first failure, if any.
func (r *Reader) Err() error { return r.err }

// Finish is Err, and also fails if input is left over.
func (r *Reader) Finish() error {
	if r.Len() > 0 {
		r.Fail("unexpected trailing bytes")
	}
	return r.err
}

// Fail records that the caller found a value it cannot accept.
func (r *Reader) Fail(reason string) {
	if r.err == nil {
		r.err = fmt.Errorf("%w: %s at byte %d", ErrMalformed, reason, r.pos)
	}
	r.pos = len(r.data)
}

// Len returns the number of unread bytes; it is zero after a failure.
func (r *Reader) Len() int { return len(r.data) - r.pos }

// Rest returns the unread bytes, and leaves them unread.
func (r *Reader) Rest() []byte { return r.data[r.pos:] }

// Offset returns the number of bytes read.
func (r *Reader) Offset() int { return r.pos }

// Next returns the next n bytes without copying them.
func (r *Reader) Next(n int) []byte {
	if n < 0 || n > r.Len() {
		r.Fail(endsEarly)
		return nil
	}
	r.pos += n
	return r.data[r.pos-n : r.pos : r.pos]
}

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if r.pos < len(r.data) {
		r.pos++
		return r.data[r.pos-1]
	}
	r.Fail(endsEarly)
	return 0
}

// Bool reads what AppendBool wrote.
func (r *Reader) Bool() bool {
	b := r.Byte()
	if b > 1 {
		r.Fail("not a boolean")
	}
	return b == 1
}

// Word reads what AppendWord wrote.
func (r *Reader) Word() uint64 {
	if b := r.Next(8); len(b) == 8 {
		return binary.BigEndian.Uint64(b)
	}
	return 0
}

// Uint reads what AppendUint wrote.
func (r *Reader) Uint() uint64 {
	v, n := binary.Uvarint(r.data[r.pos:])
	if n <= 0 {
		r.Fail("bad varint")
		return 0
	}
	r.pos += n
	return v
}

// UpTo is Uint for a value that must not be above limit.
func (r *Reader) UpTo(limit uint64) uint64 {
	v := r.Uint()
	if v > limit {
		r.Fail("number out of range")
		return 0
	}
	return v
}

// Uint32 is Uint for a value that must fit in 32 bits.
func (r *Reader) Uint32() uint32 { return uint32(r.UpTo(math.MaxUint32)) }

// Int reads what AppendInt wrote.
func (r *Reader) Int() int64 {
	v, n := binary.Varint(r.data[r.pos:])
	if n <= 0 {
		r.Fail("bad varint")
		return 0
	}
	r.pos += n
	return v
}

// Count reads the length of a list whose elements take at least a byte each.
// It refuses a length that the remaining input cannot hold.
func (r *Reader) Count() int {
	n := r.Uint()
	if n > uint64(r.Len()) {
		r.Fail("length exceeds the input")
		return 0
	}
	return int(n)
}

// Bytes reads what AppendBytes wrote, without copying it.
func (r *Reader) Bytes() []byte { return r.Next(r.Count()) }

// Text reads what AppendString wrote.
func (r *Reader) Text() string { return string(r.Bytes()) }

// ReadList reads what AppendList wrote. It grows with the items read, not with the count claimed.
func ReadList[T any](r *Reader, readOne func(*Reader) T) (list []T) {
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		list = append(list, readOne(r))
	}
	return list
}
