package storage

import (
	"encoding/binary"
	"fmt"
	"iter"
	"sort"

	"github.com/quoratemq/quorate/fsm/codec"
)

// Ref names bytes inside the Data of the Raft entry Index. It is the same on every replica.
type Ref struct {
	Index          uint64
	Offset, Length uint32
}

func (r Ref) gone() error {
	return fmt.Errorf("entry %d, %d bytes at %d: %w", r.Index, r.Length, r.Offset, ErrBodyGone)
}

// span is a live range of an entry's Data.
type span struct {
	offset, length uint32
	packed         uint32 // where it starts once the entry's spans are laid end to end
}

func (s span) end() uint32 { return s.offset + s.length }

// liveEntry lists the live ranges of one entry: at least one, ascending, not touching.
type liveEntry struct {
	index uint64
	spans []span
}

func (e *liveEntry) ref(s span) Ref { return Ref{Index: e.index, Offset: s.offset, Length: s.length} }

func (e *liveEntry) liveBytes() uint32 {
	if len(e.spans) == 0 {
		return 0
	}
	last := e.spans[len(e.spans)-1]
	return last.packed + last.length
}

func (e *liveEntry) append(dst []byte) []byte {
	dst = codec.AppendUints(dst, e.index, uint64(len(e.spans)))
	var end uint32
	for _, s := range e.spans {
		dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(s.offset-end)), uint64(s.length))
		end = s.end()
	}
	return dst
}

// decode reuses e's spans and returns the bytes that it consumed.
func (e *liveEntry) decode(d *codec.Reader) []byte {
	start := d.Rest()
	e.index = d.Uint()
	count := d.Count()
	// A snapshot has millions of spans. Reading the usual form in line, without d, is three times as fast.
	p, at, spans := d.Rest(), 0, e.spans[:0]
	var end, packed uint64
	for len(spans) < count {
		var gap, length uint64
		if at+2 < len(p) && p[at] < 0x80 && p[at+1] >= 0x80 && p[at+2] < 0x80 { // a one-byte gap and a two-byte length
			gap, length, at = uint64(p[at]), uint64(p[at+1]&0x7f)|uint64(p[at+2])<<7, at+3
		} else {
			d.Next(at)
			gap, length = d.UpTo(MaxEntrySize), d.UpTo(MaxEntrySize)
			p, at = d.Rest(), 0
		}
		if length == 0 || gap == 0 && len(spans) > 0 || end+gap+length > MaxEntrySize {
			break
		}
		spans = append(spans, span{offset: uint32(end + gap), length: uint32(length), packed: uint32(packed)})
		end, packed = end+gap+length, packed+length
	}
	d.Next(at)
	if e.spans = spans; e.index == 0 || count == 0 || len(spans) < count {
		d.Fail("malformed refs")
	}
	return start[:len(start)-d.Len()]
}

// locate returns where ref starts among the packed spans.
func (e *liveEntry) locate(ref Ref) (uint32, bool) {
	i := sort.Search(len(e.spans), func(i int) bool { return e.spans[i].offset > ref.Offset }) - 1
	if i < 0 || uint64(ref.Offset)+uint64(ref.Length) > uint64(e.spans[i].end()) {
		return 0, false
	}
	return e.spans[i].packed + ref.Offset - e.spans[i].offset, true
}

// groupRefs yields sorted refs by entry, joining those that repeat, overlap or
// touch. The yielded value is reused.
func groupRefs(refs []Ref) iter.Seq[*liveEntry] {
	return func(yield func(*liveEntry) bool) {
		var e liveEntry
		for i := 0; i < len(refs); {
			index, spans, packed := refs[i].Index, e.spans[:0], uint32(0)
			for i < len(refs) && refs[i].Index == index {
				start, end := refs[i].Offset, refs[i].Offset+refs[i].Length
				for i++; i < len(refs) && refs[i].Index == index && refs[i].Offset <= end; i++ {
					end = max(end, refs[i].Offset+refs[i].Length)
				}
				spans = append(spans, span{offset: start, length: end - start, packed: packed})
				packed += end - start
			}
			if e.index, e.spans = index, spans; !yield(&e) {
				return
			}
		}
	}
}
