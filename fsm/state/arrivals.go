package state

import (
	"sort"

	"github.com/quoratemq/quorate/fsm/codec"
)

const (
	// The arrival time of a young message is known to markMillis. That of an old one is known to one part in
	// markShare of its age, so that maxMarks cover any span.
	markMillis = 100
	markShare  = 32
	maxMarks   = 2048
)

// arrivals numbers the partition's messages as they arrive, and samples the time of those numbers.
// That gives every message an age without a field in its record.
type arrivals struct {
	env    *env
	serial uint64 // the last one used in a SortKey
	marks  []mark // oldest first
}

// mark says that the messages from a serial on arrived at a time or later.
type mark struct {
	serial uint64
	at     int64
}

func (m *mark) code(f *codec.Coder) { f.Fields(&m.serial, &m.at) }

// nextSortKey returns the SortKey at the tail of a record's priority level.
func (ar *arrivals) nextSortKey(r Record) SortKey {
	ar.serial++
	if n := len(ar.marks); n == 0 || ar.env.now-ar.marks[n-1].at >= markMillis {
		if n >= maxMarks {
			ar.thin()
		}
		ar.marks = append(ar.marks, mark{serial: ar.serial, at: ar.env.now})
	}
	return sortKeyOf(r.SortKey.priority(), ar.serial)
}

// thin drops each mark whose neighbours are close enough to each other, given their age.
func (ar *arrivals) thin() {
	kept, last := ar.marks[:1], len(ar.marks)-1
	for i := 1; i < last; i++ {
		if next := ar.marks[i+1]; next.at-kept[len(kept)-1].at > (ar.env.now-next.at)/markShare {
			kept = append(kept, ar.marks[i])
		}
	}
	kept = append(kept, ar.marks[last])
	ar.marks = kept
}

// timeOf returns about when a message got its SortKey, and never a later time.
func (ar *arrivals) timeOf(p SortKey) int64 {
	after := sort.Search(len(ar.marks), func(i int) bool { return ar.marks[i].serial > p.Serial() })
	if after == 0 {
		return 0
	}
	return ar.marks[after-1].at
}
