package javaser

import (
	"errors"
	"fmt"
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
)

// MaxValues is the most keys and values that one body may hold. A null takes
// one byte on the wire, so the size of the input alone bounds memory too loosely.
const MaxValues = 1 << 20

// ErrMalformed is wrapped by every decoding error.
var ErrMalformed = errors.New("malformed or unsupported Java serialization")

// DecodeStream decodes the body of a stream message.
func DecodeStream(data []byte) ([]message.Value, error) {
	if len(data) == 0 {
		return nil, nil
	}
	d := newDecoder(data)
	var values []message.Value
	for d.more() {
		values = append(values, d.value())
	}
	return values, d.err
}

// DecodeMap decodes a HashMap or Hashtable with string keys, in the order written.
func DecodeMap(data []byte) ([]Entry, error) {
	d := newDecoder(data)
	d.expect(string(rune(tagObject)), "an object")
	if c := d.class(); c != hashMap && c != hashtable {
		d.fail("expected a HashMap or Hashtable")
	}
	d.handles = append(d.handles, handle{})
	d.take(8) // load factor and threshold
	d.expect(string([]byte{tagBlock, 8}), "the size of the map")
	d.take(4) // buckets
	var entries []Entry
	for count := d.unsigned(4); count > 0 && d.err == nil; count-- {
		key := d.value()
		if key.Kind() != message.StringKind {
			d.fail("a key is not a string")
		}
		entries = append(entries, Entry{key.Text(), d.value()})
	}
	d.expect(string(rune(tagEndBlock)), "the end of the map")
	if d.more() {
		d.fail("bytes follow the map")
	}
	return entries, d.err
}

// handle is what a back-reference names: a class, a value, or neither for the map itself.
type handle struct {
	class *class
	value message.Value
}

// decoder keeps its first error, after which every read yields zero.
type decoder struct {
	data    []byte
	offset  int
	values  int
	handles []handle
	err     error
}

func newDecoder(data []byte) *decoder {
	d := &decoder{data: data}
	d.expect(streamHeader, "the stream header")
	return d
}

func (d *decoder) more() bool { return d.err == nil && d.offset < len(d.data) }

func (d *decoder) fail(problem string) {
	if d.err == nil {
		d.err = fmt.Errorf("%w: %s at byte %d", ErrMalformed, problem, d.offset)
	}
}

func (d *decoder) take(n uint64) []byte {
	if n > uint64(len(d.data)-d.offset) {
		d.fail("the body ends early")
	}
	if d.err != nil {
		return nil
	}
	start := d.offset
	d.offset += int(n)
	return d.data[start:d.offset:d.offset]
}

func (d *decoder) unsigned(width int) (n uint64) {
	for _, b := range d.take(uint64(width)) {
		n = n<<8 | uint64(b)
	}
	return n
}

func (d *decoder) expect(want, what string) {
	if string(d.take(uint64(len(want)))) != want {
		d.fail("expected " + what)
	}
}

func (d *decoder) reference() handle {
	index := d.unsigned(4) - firstHandle
	if index >= uint64(len(d.handles)) {
		d.fail("a reference names nothing")
		return handle{}
	}
	return d.handles[index]
}

func (d *decoder) value() message.Value {
	if d.values++; d.values > MaxValues {
		d.fail(fmt.Sprintf("more than %d values", MaxValues))
	}
	var v message.Value
	switch tag := d.unsigned(1); tag {
	case tagNull:
		return v
	case tagReference:
		if v = d.reference().value; v.Kind() == message.NullKind {
			d.fail("a reference does not name a value")
		}
		return v
	case tagString:
		v = message.String(d.text(d.unsigned(2)))
	case tagLongString:
		v = message.String(d.text(d.unsigned(8)))
	case tagArray:
		if d.class() != classOfKind[message.BytesKind] {
			d.fail("an array is not a byte array")
		}
		v = message.Bytes(d.take(d.unsigned(4)))
	case tagObject:
		c := d.class()
		if c == nil || c.kind.Width() == 0 {
			d.fail("an object is not a boxed primitive")
			return v
		}
		v = message.FromBits(c.kind, d.unsigned(c.kind.Width()))
	default:
		d.fail(fmt.Sprintf("unknown tag %#02x", tag))
	}
	d.handles = append(d.handles, handle{value: v})
	return v
}

// class reads a class descriptor, and returns nil for null.
func (d *decoder) class() *class {
	c, described := d.descriptor()
	for sub := c; described; sub = sub.super {
		var super *class
		if super, described = d.descriptor(); super != sub.super {
			d.fail(sub.name + " has the wrong superclass")
			return nil
		}
	}
	return c
}

// descriptor reads one descriptor of a chain. A superclass follows if described is true.
func (d *decoder) descriptor() (c *class, described bool) {
	switch d.unsigned(1) {
	case tagNull:
	case tagReference:
		if c = d.reference().class; c == nil {
			d.fail("a reference does not name a class")
		}
	case tagClass:
		name := d.take(d.unsigned(2))
		if c = classOfName[string(name)]; c == nil {
			d.fail(fmt.Sprintf("class %.100q is not supported", name))
			return nil, false
		}
		d.expect(c.layout, "the standard fields of "+c.name)
		d.handles = append(d.handles, handle{class: c})
		return c, true
	default:
		d.fail("expected a class descriptor")
	}
	return c, false
}

// text reads modified UTF-8. A lone surrogate, which Go cannot hold, becomes U+FFFD.
func (d *decoder) text(size uint64) string {
	data := d.take(size)
	text, valid := DecodeModifiedUTF8(data, false)
	// Java cannot read the four-byte sequences of standard UTF-8.
	if !valid || slices.ContainsFunc(data, func(b byte) bool { return b >= 0xF0 }) {
		d.fail("a string is not modified UTF-8")
	}
	return text
}
