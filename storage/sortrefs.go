package storage

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
)

// runRefs is how many refs are sorted at a time.
const runRefs = 32 << 10

func compareRefs(a, b Ref) int {
	if a.Index != b.Index {
		return cmp.Compare(a.Index, b.Index)
	}
	return cmp.Compare(a.Offset, b.Offset)
}

// sortRefs is a merge sort that drops empty refs, and yields the rest by entry, as liveEntry.append
// encodes them. Its runs are in that form already, so that most entries are encoded once and never decoded.
func sortRefs(refs iter.Seq[Ref]) (iter.Seq[[]byte], error) {
	var (
		runs         runQueue
		pending      []Ref
		last         Ref
		run, encoded []byte
		unsorted     bool
	)
	flush := func() {
		if unsorted {
			slices.SortFunc(pending, compareRefs)
		}
		run = run[:0]
		for e := range groupRefs(pending) {
			encoded = e.append(encoded[:0])
			run = codec.AppendBytes(run, encoded)
		}
		runs.advance(&refRun{rest: codec.NewReader(slices.Clone(run))})
		pending, last, unsorted = pending[:0], Ref{}, false
	}
	for r := range refs {
		if r.Length == 0 {
			continue
		}
		if r.Index == 0 || uint64(r.Offset)+uint64(r.Length) > MaxEntrySize {
			return nil, fmt.Errorf("no entry can hold ref %+v", r)
		}
		if r.Index < last.Index || r.Index == last.Index && r.Offset < last.Offset {
			unsorted = true
		}
		if pending, last = append(pending, r), r; len(pending) == runRefs {
			flush()
		}
	}
	flush()
	return runs.merge, nil
}

// refRun is encoded entries in order, each after its length.
type refRun struct {
	head  []byte
	index uint64 // of head
	rest  *codec.Reader
}

// runQueue holds runs by their next entries, the lowest last.
type runQueue []*refRun

// advance moves a run to its next entry and queues it, unless it has none.
func (q *runQueue) advance(r *refRun) {
	if r.rest.Len() == 0 {
		return
	}
	r.head = r.rest.Bytes()
	r.index = codec.NewReader(r.head).Uint()
	at, _ := slices.BinarySearchFunc(*q, r.index, func(other *refRun, index uint64) int { return cmp.Compare(index, other.index) })
	*q = slices.Insert(*q, at, r)
}

// merge empties the queue. What it yields is valid until it goes on.
func (q *runQueue) merge(yield func([]byte) bool) {
	var (
		parts  [][]byte
		joiner entryJoiner
	)
	for len(*q) > 0 {
		lowest := (*q)[len(*q)-1]
		index := lowest.index
		*q, parts = (*q)[:len(*q)-1], append(parts, lowest.head)
		q.advance(lowest)
		if len(*q) > 0 && (*q)[len(*q)-1].index == index {
			continue // another run lists more of this entry
		}
		if !yield(joiner.join(parts)) {
			return
		}
		parts = parts[:0]
	}
}

// entryJoiner holds the buffers for putting together what several runs list of one entry.
type entryJoiner struct {
	part    liveEntry
	refs    []Ref
	encoded []byte
}

func (j *entryJoiner) join(parts [][]byte) []byte {
	if len(parts) == 1 {
		return parts[0]
	}
	j.refs = j.refs[:0]
	for _, part := range parts {
		j.part.decode(codec.NewReader(part))
		for _, s := range j.part.spans {
			j.refs = append(j.refs, j.part.ref(s))
		}
	}
	slices.SortFunc(j.refs, compareRefs)
	for e := range groupRefs(j.refs) {
		j.encoded = e.append(j.encoded[:0])
	}
	return j.encoded
}
