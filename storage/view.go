package storage

import (
	"iter"
	"math"
	"slices"
)

// view is the in-memory form of a manifest. It is immutable, except that the
// active segment grows.
type view struct {
	first    uint64      // the log's first index; 0 if no segment is in the log
	segments []segment   // oldest first; those in the log come last
	packs    []*dataFile // oldest first
	snapshot *snapshot   // the newest; nil if there is none
	received received
}

type segmentState uint8

const (
	segmentActive  segmentState = iota // takes appends
	segmentSealed                      // in the log
	segmentRetired                     // kept only for its bodies
)

type segment struct {
	*dataFile
	state segmentState
	limit uint64 // entries beyond it were truncated and do not count
}

func (s segment) last() uint64 { return min(s.limit, s.lastStored()) }

func activeSegment(f *dataFile) segment {
	return segment{dataFile: f, state: segmentActive, limit: math.MaxUint64}
}

func (v *view) clone() *view {
	return &view{first: v.first, segments: slices.Clone(v.segments), packs: slices.Clone(v.packs), snapshot: v.snapshot, received: v.received}
}

// bounds returns the log's first and last index, or zeros if it is empty.
func (v *view) bounds() (first, last uint64) {
	if v.first == 0 {
		return 0, 0
	}
	if last = v.segments[len(v.segments)-1].last(); last < v.first {
		return 0, 0
	}
	return v.first, last
}

func (v *view) active() *dataFile {
	if n := len(v.segments); n > 0 && v.segments[n-1].state == segmentActive {
		return v.segments[n-1].dataFile
	}
	return nil
}

func (v *view) snapshotIndex() uint64 {
	if v.snapshot == nil {
		return 0
	}
	return v.snapshot.meta.Index
}

// holders yields the files with a record for index, the most trusted first.
func (v *view) holders(index uint64) iter.Seq[*dataFile] {
	return func(yield func(*dataFile) bool) {
		for _, f := range slices.Backward(v.packs) {
			if _, ok := f.position(index); ok && !yield(f) {
				return
			}
		}
		for _, s := range slices.Backward(v.segments) {
			if index >= s.first && index <= s.last() && !yield(s.dataFile) {
				return
			}
		}
	}
}

func (v *view) holds(index uint64) bool {
	for range v.holders(index) {
		return true
	}
	return false
}

// logSegment returns the segment with the log's entry at index, or nil.
func (v *view) logSegment(index uint64) *dataFile {
	if first, last := v.bounds(); first == 0 || index < first || index > last {
		return nil
	}
	for _, s := range slices.Backward(v.segments) {
		if index >= s.first {
			return s.dataFile
		}
	}
	return nil
}

func (v *view) files() []*dataFile {
	files := slices.Clone(v.packs)
	for _, s := range v.segments {
		files = append(files, s.dataFile)
	}
	return files
}

// bodyFiles returns the files that are needed only for their live bodies. A pack that reaches past the newest
// snapshot is not among them: it belongs to a snapshot that is still being received.
func (v *view) bodyFiles() []*dataFile {
	files := slices.DeleteFunc(slices.Clone(v.packs), func(f *dataFile) bool { return f.lastStored() > v.snapshotIndex() })
	for _, s := range v.segments {
		if s.state == segmentRetired {
			files = append(files, s.dataFile)
		}
	}
	return files
}

// The methods below edit a clone before it is committed.

func (v *view) markSealed() {
	if f := v.active(); f != nil {
		v.segments[len(v.segments)-1] = segment{dataFile: f, state: segmentSealed, limit: f.lastStored()}
	}
}

func (v *view) dropFiles(ids map[uint64]bool) {
	v.segments = slices.DeleteFunc(v.segments, func(s segment) bool { return ids[s.id] })
	v.packs = slices.DeleteFunc(v.packs, func(f *dataFile) bool { return ids[f.id] })
}

// dropPrefix starts the log at first, which it must hold.
func (v *view) dropPrefix(first uint64) {
	v.first = first
	for i, s := range v.segments {
		if s.last() < first {
			v.segments[i].state = segmentRetired
		}
	}
}

// dropSuffix ends the log at last, which it must hold.
func (v *view) dropSuffix(last uint64) {
	v.markSealed()
	v.segments = slices.DeleteFunc(v.segments, func(s segment) bool {
		return s.state != segmentRetired && s.first > last
	})
	v.segments[len(v.segments)-1].limit = last
}

// dropLog empties the log, keeping as bodies the entries that the snapshot may list.
func (v *view) dropLog() {
	v.markSealed()
	v.first = 0
	for i, s := range v.segments {
		v.segments[i].state, v.segments[i].limit = segmentRetired, min(s.limit, v.snapshotIndex())
	}
	v.segments = slices.DeleteFunc(v.segments, func(s segment) bool { return s.limit < s.first })
}
