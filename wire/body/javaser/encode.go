package javaser

import (
	"encoding/binary"
	"math"

	"github.com/quoratemq/quorate/fsm/message"
)

// AppendStream appends the body of a stream message. No values make no body.
// Here and in the other Append functions, no value may be of message.ObjectKind.
func AppendStream(dst []byte, values []message.Value) []byte {
	if len(values) == 0 {
		return dst
	}
	e := encoder{out: append(dst, streamHeader...)}
	for _, v := range values {
		e.value(v)
	}
	return e.out
}

// AppendMap appends the body of a map message: a java.util.HashMap.
func AppendMap(dst []byte, entries []Entry) []byte { return appendTable(dst, hashMap, entries) }

// AppendHashtable appends a java.util.Hashtable. Java refuses one that holds a null.
func AppendHashtable(dst []byte, entries []Entry) []byte { return appendTable(dst, hashtable, entries) }

func appendTable(dst []byte, c *class, entries []Entry) []byte {
	const loadFactor, threshold, buckets = 0.75, 12, 16
	e := encoder{out: append(dst, streamHeader...)}
	e.instance(tagObject, c)
	e.out = binary.BigEndian.AppendUint32(e.out, math.Float32bits(loadFactor))
	e.out = binary.BigEndian.AppendUint32(e.out, threshold)
	e.out = binary.BigEndian.AppendUint32(append(e.out, tagBlock, 8), buckets)
	e.out = binary.BigEndian.AppendUint32(e.out, uint32(len(entries)))
	for _, entry := range entries {
		e.text(entry.Key)
		e.value(entry.Value)
	}
	return append(e.out, tagEndBlock)
}

// encoder refers back to class descriptors, each of which is some ten times
// the size of the number it describes, but never to values.
type encoder struct {
	out     []byte
	handles uint32
	classes map[*class]uint32
}

func (e *encoder) value(v message.Value) {
	switch v.Kind() {
	case message.NullKind:
		e.out = append(e.out, tagNull)
	case message.StringKind:
		e.text(v.Text())
	case message.BytesKind:
		e.instance(tagArray, classOfKind[message.BytesKind])
		e.out = append(binary.BigEndian.AppendUint32(e.out, uint32(v.Len())), v.Bytes()...)
	default:
		c := classOfKind[v.Kind()]
		e.instance(tagObject, c)
		for i := c.kind.Width() - 1; i >= 0; i-- {
			e.out = append(e.out, byte(message.Bits(v)>>(8*i)))
		}
	}
}

func (e *encoder) instance(tag byte, c *class) {
	e.out = append(e.out, tag)
	e.class(c)
	e.handles++
}

func (e *encoder) class(c *class) {
	if c == nil {
		e.out = append(e.out, tagNull)
		return
	}
	if handle, ok := e.classes[c]; ok {
		e.out = binary.BigEndian.AppendUint32(append(e.out, tagReference), firstHandle+handle)
		return
	}
	if e.classes == nil {
		e.classes = make(map[*class]uint32)
	}
	e.classes[c] = e.handles
	e.handles++
	e.out = binary.BigEndian.AppendUint16(append(e.out, tagClass), uint16(len(c.name)))
	e.out = append(append(e.out, c.name...), c.layout...)
	e.class(c.super)
}

func (e *encoder) text(s string) {
	e.handles++
	encoded := AppendModifiedUTF8(make([]byte, 0, len(s)), s)
	if len(encoded) <= math.MaxUint16 {
		e.out = binary.BigEndian.AppendUint16(append(e.out, tagString), uint16(len(encoded)))
	} else {
		e.out = binary.BigEndian.AppendUint64(append(e.out, tagLongString), uint64(len(encoded)))
	}
	e.out = append(e.out, encoded...)
}
