package storage

import (
	"cmp"
	"container/heap"
	"fmt"
	"iter"
	"slices"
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
		runs         runHeap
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
			run = appendBytes(run, encoded)
		}
		if r := (&refRun{rest: decoder{rest: slices.Clone(run)}}); r.advance() {
			runs = append(runs, r)
		}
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
	rest  decoder
}

func (r *refRun) advance() bool {
	if r.rest.done() {
		return false
	}
	r.head = r.rest.bytes()
	r.index = (&decoder{rest: r.head}).uint()
	return true
}

type runHeap []*refRun

// merge empties the heap. What it yields is valid until it goes on.
func (h *runHeap) merge(yield func([]byte) bool) {
	var (
		parts  [][]byte
		joiner entryJoiner
	)
	for heap.Init(h); len(*h) > 0; {
		parts = parts[:0]
		for index := (*h)[0].index; len(*h) > 0 && (*h)[0].index == index; {
			if parts = append(parts, (*h)[0].head); (*h)[0].advance() {
				heap.Fix(h, 0)
			} else {
				heap.Pop(h)
			}
		}
		if !yield(joiner.join(parts)) {
			return
		}
	}
}

func (h *runHeap) Len() int           { return len(*h) }
func (h *runHeap) Less(i, j int) bool { return (*h)[i].index < (*h)[j].index }
func (h *runHeap) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *runHeap) Push(run any)       { *h = append(*h, run.(*refRun)) }

func (h *runHeap) Pop() any {
	last := len(*h) - 1
	run := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return run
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
		j.part.decode(&decoder{rest: part})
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
