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

// sortRefs is a merge sort whose runs are packed as varints. It drops empty refs.
func sortRefs(refs iter.Seq[Ref]) (iter.Seq[Ref], error) {
	var (
		runs     runHeap
		pending  []Ref
		scratch  []byte
		unsorted bool
	)
	flush := func() {
		if unsorted {
			slices.SortFunc(pending, compareRefs)
		}
		scratch = packRun(scratch[:0], pending)
		if r := (&refRun{rest: decoder{rest: slices.Clone(scratch)}}); r.advance() {
			runs = append(runs, r)
		}
		pending, unsorted = pending[:0], false
	}
	for r := range refs {
		if r.Length == 0 {
			continue
		}
		if r.Index == 0 || uint64(r.Offset)+uint64(r.Length) > MaxEntrySize {
			return nil, fmt.Errorf("no entry can hold ref %+v", r)
		}
		unsorted = unsorted || len(pending) > 0 && compareRefs(pending[len(pending)-1], r) > 0
		if pending = append(pending, r); len(pending) == runRefs {
			flush()
		}
	}
	flush()
	return func(yield func(Ref) bool) {
		for heap.Init(&runs); len(runs) > 0; {
			run, more := heap.Pop(&runs).(*refRun), true
			// A queue is mostly in order, so one run usually stays ahead to its end.
			for ; more && (len(runs) == 0 || compareRefs(run.head, runs[0].head) <= 0); more = run.advance() {
				if !yield(run.head) {
					return
				}
			}
			if more {
				heap.Push(&runs, run)
			}
		}
	}, nil
}

func packRun(dst []byte, sorted []Ref) []byte {
	var last Ref
	for _, r := range sorted {
		if r.Index != last.Index {
			last.Offset = 0
		}
		dst = appendUints(dst, r.Index-last.Index, uint64(r.Offset-last.Offset), uint64(r.Length))
		last = r
	}
	return dst
}

// refRun reads what packRun wrote.
type refRun struct {
	head Ref
	rest decoder
}

func (r *refRun) advance() bool {
	if r.rest.done() {
		return false
	}
	if step := r.rest.uint(); step > 0 {
		r.head = Ref{Index: r.head.Index + step}
	}
	r.head.Offset += uint32(r.rest.uint())
	r.head.Length = uint32(r.rest.uint())
	return true
}

type runHeap []*refRun

func (h *runHeap) Len() int           { return len(*h) }
func (h *runHeap) Less(i, j int) bool { return compareRefs((*h)[i].head, (*h)[j].head) < 0 }
func (h *runHeap) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *runHeap) Push(run any)       { *h = append(*h, run.(*refRun)) }

func (h *runHeap) Pop() any {
	last := len(*h) - 1
	run := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return run
}
