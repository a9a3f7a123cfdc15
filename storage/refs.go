package storage

import (
	"fmt"
	"iter"
	"sort"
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
	dst = appendUints(dst, e.index, uint64(len(e.spans)))
	var end uint32
	for _, s := range e.spans {
		dst = appendUints(dst, uint64(s.offset-end), uint64(s.length))
		end = s.end()
	}
	return dst
}

// decode reuses e's spans and returns the bytes that it consumed.
func (e *liveEntry) decode(d *decoder) []byte {
	start := d.rest
	e.index, e.spans = d.uint(), e.spans[:0]
	var end uint32
	for i := range d.count() {
		gap, length := uint32(d.upTo(MaxEntrySize)), uint32(d.upTo(MaxEntrySize))
		if length == 0 || (gap == 0 && i > 0) || end+gap+length > MaxEntrySize {
			d.fail()
			break
		}
		e.spans = append(e.spans, span{offset: end + gap, length: length, packed: e.liveBytes()})
		end += gap + length
	}
	if e.index == 0 || len(e.spans) == 0 {
		d.fail()
	}
	return start[:len(start)-len(d.rest)]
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
func groupRefs(refs iter.Seq[Ref]) iter.Seq[*liveEntry] {
	return func(yield func(*liveEntry) bool) {
		var e liveEntry
		for r := range refs {
			if r.Index != e.index {
				if len(e.spans) > 0 && !yield(&e) {
					return
				}
				e.index, e.spans = r.Index, e.spans[:0]
			}
			if n := len(e.spans); n > 0 && r.Offset <= e.spans[n-1].end() {
				last := &e.spans[n-1]
				last.length = max(last.end(), r.Offset+r.Length) - last.offset
			} else {
				e.spans = append(e.spans, span{offset: r.Offset, length: r.Length, packed: e.liveBytes()})
			}
		}
		if len(e.spans) > 0 {
			yield(&e)
		}
	}
}
