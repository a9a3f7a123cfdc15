package codec

import (
	"slices"

	"github.com/quoratemq/quorate/fsm/format"
)

// Coder either writes values or reads them. A type lists its fields once, in a method that serves both directions, so
// its encoder and its decoder cannot disagree:
//
//	func (c *Claim) code(f *codec.Coder) { f.Fields(&c.Name, &c.Shared) }
//
// While writing, such a method must change nothing. A Coder allocates, so the paths that every
// message takes use the Append functions and a Reader directly.
type Coder struct {
	In  *Reader // nil while writing
	Out []byte

	version format.Version // that is written; zero means the latest
}

// Append appends fields, which are as for Coder.Fields.
func Append(dst []byte, fields ...any) []byte { return AppendAs(format.Latest, dst, fields...) }

// AppendAs is Append in an encoding of some version; see Coder.Has.
func AppendAs(version format.Version, dst []byte, fields ...any) []byte {
	f := Coder{Out: dst, version: version}
	f.Fields(fields...)
	return f.Out
}

// Fields reverses Append.
func (r *Reader) Fields(fields ...any) { (&Coder{In: r}).Fields(fields...) }

// Fields writes or reads fields in order. Each is one of:
//
//   - *bool or *byte, as one byte
//   - *uint32, *uint64 or *int (from 0 to 2³²-1), as an unsigned varint; or *int64, as a signed one
//   - *string, *[]byte, *[]string or *[]uint32, after its length
//   - func(*Coder), such as another type's method, or a result of Byte, Uint, Word, List or Value
//
// Any other type is a bug in the caller, and panics.
func (f *Coder) Fields(fields ...any) {
	for _, field := range fields {
		switch v := field.(type) {
		case func(*Coder):
			v(f)
		case *bool:
			code(f, v, AppendBool, (*Reader).Bool)
		case *byte:
			Byte(v)(f)
		case *uint32:
			Uint(v)(f)
		case *uint64:
			code(f, v, AppendUint, (*Reader).Uint)
		case *int:
			code(f, v, AppendCount, func(r *Reader) int { return int(r.Uint32()) })
		case *int64:
			code(f, v, AppendInt, (*Reader).Int)
		case *string:
			code(f, v, AppendString, (*Reader).Text)
		case *[]byte:
			code(f, v, AppendBytes, func(r *Reader) []byte { return slices.Clone(r.Bytes()) })
		case *[]string:
			List(v, func(item *string, f *Coder) { f.Fields(item) })(f)
		case *[]uint32:
			List(v, func(item *uint32, f *Coder) { f.Fields(item) })(f)
		default:
			panic("codec: a field of an unknown type") // to print the field would move every field to the heap
		}
	}
}

func code[T any](f *Coder, v *T, write func([]byte, T) []byte, read func(*Reader) T) {
	if f.Reading() {
		*v = read(f.In)
	} else {
		f.Out = write(f.Out, *v)
	}
}

// Value codes a field whose type has its own append method and read function.
func Value[T any](v *T, write func(T, []byte) []byte, read func(*Reader) T) func(*Coder) {
	return func(f *Coder) { code(f, v, func(dst []byte, v T) []byte { return write(v, dst) }, read) }
}

// Byte codes a field as one byte.
func Byte[T ~uint8](v *T) func(*Coder) {
	return Value(v, func(v T, dst []byte) []byte { return append(dst, byte(v)) }, func(r *Reader) T { return T(r.Byte()) })
}

// Word codes a field in eight bytes.
func Word[T ~uint64](v *T) func(*Coder) {
	return func(f *Coder) {
		if f.Reading() {
			*v = T(f.In.Word())
		} else {
			f.Out = AppendWord(f.Out, uint64(*v))
		}
	}
}

// Uint codes a field of any integer type as an unsigned varint. It fails on a number that the type cannot hold.
func Uint[T ~uint8 | ~uint32 | ~uint64 | ~int | ~int64](v *T) func(*Coder) {
	return func(f *Coder) {
		if !f.Reading() {
			f.Out = AppendUint(f.Out, uint64(*v))
		} else if n := f.In.Uint(); f.Check(uint64(T(n)) == n, "number out of range") {
			*v = T(n)
		}
	}
}

// List codes a list after its length. When reading, it grows with the items read, not with the length claimed.
func List[T any](list *[]T, item func(*T, *Coder)) func(*Coder) {
	return func(f *Coder) {
		n := len(*list)
		code(f, &n, AppendCount, (*Reader).Count)
		for i := 0; i < n && (!f.Reading() || f.In.Err() == nil); i++ {
			if f.Reading() {
				*list = append(*list, *new(T))
			}
			item(&(*list)[i], f)
		}
	}
}

// Reading reports which direction f has.
func (f *Coder) Reading() bool { return f.In != nil }

// Present codes whether an optional part follows, and returns that. When reading, its argument is ignored.
func (f *Coder) Present(follows bool) bool {
	f.Fields(&follows)
	return follows
}

// Has reports whether the encoding has the fields that a version added.
func (f *Coder) Has(v format.Version) bool {
	if f.Reading() {
		return f.In.Version() >= v
	}
	return f.version == 0 || f.version >= v
}

// Require is Reader.Require when reading.
func (f *Coder) Require(v format.Version) {
	if f.Reading() {
		f.In.Require(v)
	}
}

// Check fails the input for a reason unless ok, which it returns. It has no effect when writing.
func (f *Coder) Check(ok bool, reason string) bool {
	if !ok && f.Reading() {
		f.In.Fail(reason)
	}
	return ok
}
