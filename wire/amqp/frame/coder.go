package frame

import (
	"bytes"
	"math"
	"unicode/utf8"

	"github.com/quoratemq/quorate/wire/amqp/value"
)

// Optional is a field that may be null, and has no default.
type Optional[T any] struct {
	Value T
	Set   bool
}

// Some returns an Optional that is set.
func Some[T any](v T) Optional[T] { return Optional[T]{v, true} }

// Map is a map whose keys are symbols.
type Map []Entry

// Entry is a key with its encoded value.
type Entry struct {
	Key   string
	Value []byte
}

// Get returns the value of a key, or null.
func (m Map) Get(key string) value.Value {
	for _, e := range m {
		if e.Key == key {
			v, _, _ := first(e.Value) // it was checked with its frame
			return v
		}
	}
	return value.Value{}
}

// Append appends the map as a value.
func (m Map) Append(dst []byte) []byte {
	dst, start := value.Begin(dst)
	for _, e := range m {
		dst = append(value.AppendSymbol(dst, e.Key), e.Value...)
	}
	return value.EndMap(dst, start, len(m))
}

func first(data []byte) (value.Value, []byte, error) {
	r := value.NewReader(data)
	v, err := r.Next()
	if err != nil {
		return v, nil, Errorf(DecodeError, "%v", err)
	}
	return v, r.Rest(), nil
}

// coder encodes or decodes the fields of one described list, so that each type lists them once. Each method takes the
// next field. A field with its default value is encoded as null, and nulls at the end are left out.
type coder struct {
	decoding  bool
	mandatory bool // the next field must not be null
	count     int  // of the fields so far

	descriptor uint64
	elements   value.Elements
	err        *Error

	dst []byte
	// start is where the list begins. It has kept fields without the last nulls, and those end at keptEnd.
	start, kept, keptEnd int
}

func newDecoder(descriptor uint64, list value.Value) coder {
	c := coder{decoding: true, descriptor: descriptor, elements: list.Elements()}
	if list.Kind() != value.List {
		c.elements, c.err = value.Elements{}, Errorf(DecodeError, "%s must be a list, and is a %v", names[descriptor], list.Kind())
	}
	return c
}

func newEncoder(dst []byte, descriptor uint64) coder {
	dst, start := value.Begin(value.AppendDescriptor(dst, descriptor))
	return coder{dst: dst, start: start, keptEnd: len(dst)}
}

func (c *coder) end() []byte { return value.EndList(c.dst[:c.keptEnd], c.start, c.kept) }

func (c *coder) required() *coder {
	c.mandatory = true
	return c
}

func (c *coder) fail(condition, fault string) {
	if c.err == nil {
		c.err = Errorf(condition, "field %d of %s %s", c.count, names[c.descriptor], fault)
	}
}

func (c *coder) wrongType(want string) { c.fail(DecodeError, "must be of the type "+want) }

// next moves to the next field. When decoding, it returns that and whether it is not null.
// When encoding, it reports whether the caller must append the field and then call put.
func (c *coder) next(set bool) (v value.Value, present bool) {
	mandatory := c.mandatory
	c.count, c.mandatory = c.count+1, false
	if !c.decoding {
		if !set && !mandatory {
			c.dst = value.AppendNull(c.dst)
		}
		return v, set || mandatory
	}
	if v = c.elements.Next(); v.IsNull() && mandatory {
		c.fail(InvalidField, "is mandatory")
	}
	return v, !v.IsNull()
}

func (c *coder) put(dst []byte) { c.dst, c.kept, c.keptEnd = dst, c.count, len(dst) }

// skip passes over a field that has no meaning here.
func (c *coder) skip() { c.next(false) }

func (c *coder) bool(b *bool) {
	switch v, present := c.next(*b); {
	case !present:
	case !c.decoding:
		c.put(value.AppendBool(c.dst, *b))
	case v.Kind() != value.Boolean:
		c.wrongType("boolean")
	default:
		*b, _ = v.Bool()
	}
}

type unsigned interface {
	~uint8 | ~uint16 | ~uint32 | ~uint64
}

// optional codes an unsigned number. It accepts one of another type if that fits.
func optional[T unsigned](c *coder, n *Optional[T]) {
	v, present := c.next(n.Set)
	switch most := uint64(^T(0)); {
	case !present:
	case c.decoding:
		number, ok := v.Uint()
		if *n = Some(T(number)); !ok || number > most {
			c.wrongType("of an unsigned number")
		}
	case most == math.MaxUint8:
		c.put(value.AppendUbyte(c.dst, uint8(n.Value)))
	case most == math.MaxUint16:
		c.put(value.AppendUshort(c.dst, uint16(n.Value)))
	case most == math.MaxUint32:
		c.put(value.AppendUint(c.dst, uint32(n.Value)))
	default:
		c.put(value.AppendUlong(c.dst, uint64(n.Value)))
	}
}

func number[T unsigned](c *coder, n *T, byDefault T) {
	field := Optional[T]{*n, !c.decoding && *n != byDefault}
	if optional(c, &field); c.decoding {
		if *n = byDefault; field.Set {
			*n = field.Value
		}
	}
}

// binary codes a field for which nil is null. It does not copy.
func (c *coder) binary(b *[]byte) {
	switch v, present := c.next(*b != nil); {
	case !present:
	case !c.decoding:
		c.put(value.AppendBinary(c.dst, *b))
	case v.Kind() != value.Binary:
		c.wrongType("binary")
	default:
		*b, _ = v.Bytes()
	}
}

// text accepts a string for a symbol and the reverse, since clients in dynamic languages mix them up.
func (c *coder) text(v value.Value) string {
	text, _ := v.Bytes()
	if kind := v.Kind(); kind != value.String && kind != value.Symbol || !utf8.Valid(text) {
		c.wrongType("string or symbol, in UTF-8")
		return ""
	}
	return string(text)
}

func (c *coder) string(s *string) {
	if v, present := c.next(*s != ""); present && c.decoding {
		*s = c.text(v)
	} else if present {
		c.put(value.AppendString(c.dst, *s))
	}
}

func (c *coder) symbol(s *string) {
	if v, present := c.next(*s != ""); present && c.decoding {
		*s = c.text(v)
	} else if present {
		c.put(value.AppendSymbol(c.dst, *s))
	}
}

// symbols codes a field that may have one symbol or several.
func (c *coder) symbols(all *[]string) {
	switch v, present := c.next(len(*all) > 0); {
	case !present:
	case !c.decoding:
		c.put(value.AppendSymbols(c.dst, *all))
	case v.Kind() != value.Array && v.Kind() != value.List:
		*all = []string{c.text(v)}
	default:
		for e := v.Elements(); e.Len() > 0 && c.err == nil; {
			*all = append(*all, c.text(e.Next()))
		}
	}
}

func (c *coder) fields(m *Map) {
	switch v, present := c.next(len(*m) > 0); {
	case !present:
	case !c.decoding:
		c.put(m.Append(c.dst))
	case v.Kind() != value.Map:
		c.wrongType("map")
	default:
		for e := v.Elements(); e.Len() > 0 && c.err == nil; {
			*m = append(*m, Entry{c.text(e.Next()), bytes.Clone(e.Next().Raw())})
		}
	}
}

// nonEmpty decodes whether a field that is a map has entries.
func (c *coder) nonEmpty(has *bool) {
	if v, present := c.next(false); present {
		e := v.Elements()
		*has = e.Len() > 0
	}
}

// enter starts a field that is a described list. It returns the coder of that list and its
// descriptor, which is 0 for null. Otherwise the caller codes the list's fields and calls leave.
func (c *coder) enter(set bool, descriptor uint64) (coder, uint64) {
	v, present := c.next(set)
	if !present {
		return coder{}, 0
	} else if !c.decoding {
		return newEncoder(c.dst, descriptor), descriptor
	}
	descriptor, list := v.Descriptor(descriptors)
	if descriptor == 0 {
		c.fail(DecodeError, "has a type that is not known")
	}
	return newDecoder(descriptor, list), descriptor
}

func (c *coder) leave(inner *coder) {
	if !c.decoding {
		c.put(inner.end())
	} else if c.err == nil {
		c.err = inner.err
	}
}
