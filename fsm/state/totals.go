package state

import (
	"slices"
	"sort"

	"github.com/quoratemq/quorate/fsm/codec"
)

const (
	hourMillis = 3_600_000

	// markMillis is how exactly the arrival of a young message is known. That of an old one
	// is known to one part in markShare of its age, so that maxMarks cover any span.
	markMillis = 100
	markShare  = 32
	maxMarks   = 2048
)

// Totals count what has happened to a queue's messages.
type Totals struct {
	Enqueued, Acknowledged, Redelivered, Expired, Dead, Duplicates uint64
	// Dropped counts what a setting gave up: messages that drop_oldest pushed out, transient ones
	// that were not kept, expired or dead ones whose target is "drop", and expired or pushed-out
	// ones from elsewhere that this queue had no room for. It also counts the refused sends that were Unwatched.
	Dropped uint64
	// Purged and Moved count what an operator removed. Moved includes redriven messages, and counts none that returned.
	Purged, Moved uint64
}

func (t *Totals) fields() [9]*uint64 {
	return [...]*uint64{&t.Enqueued, &t.Acknowledged, &t.Redelivered, &t.Expired, &t.Dead, &t.Duplicates, &t.Dropped, &t.Purged, &t.Moved}
}

// minus may wrap around, which a later subtraction undoes.
func (t Totals) minus(other Totals) Totals {
	for i, field := range t.fields() {
		*field -= *other.fields()[i]
	}
	return t
}

// Append appends the encoding of t.
func (t Totals) Append(dst []byte) []byte {
	for _, field := range t.fields() {
		dst = codec.AppendUint(dst, *field)
	}
	return dst
}

// ReadTotals reverses Totals.Append.
func ReadTotals(r *codec.Reader) (t Totals) {
	for _, field := range t.fields() {
		*field = r.Uint()
	}
	return t
}

// Hour is what happened in the hour from Start, in epoch milliseconds.
type Hour struct {
	Start  int64
	Totals Totals
}

func (h Hour) append(dst []byte) []byte { return h.Totals.Append(codec.AppendInt(dst, h.Start)) }
func readHour(r *codec.Reader) Hour     { return Hour{Start: r.Int(), Totals: ReadTotals(r)} }

// closeHour files each queue's counts as the clock leaves an hour for now. Counting so costs a message nothing.
func (s *State) closeHour(now int64) {
	for _, q := range s.queues {
		q.hours, q.hourBase = q.withHour(q.hours, s.now), q.totals
		q.trimHours(now)
	}
}

func (q *queue) withHour(hours []Hour, during int64) []Hour {
	if q.totals == q.hourBase {
		return hours
	}
	return append(hours, Hour{Start: during - during%hourMillis, Totals: q.totals.minus(q.hourBase)})
}

func (q *queue) trimHours(now int64) { q.hours = q.recent(q.hours, now) }

func (q *queue) recent(hours []Hour, now int64) []Hour {
	return slices.DeleteFunc(hours, func(h Hour) bool { return now-h.Start >= q.policy.CounterHistoryDays*24*hourMillis })
}

// History returns the hours in which something happened to a queue, oldest first, as they stand at a time.
func (x *Queues) History(id QueueID, now int64) []Hour {
	s := (*State)(x)
	q := s.queues[id]
	if q == nil {
		return nil
	}
	return q.recent(q.withHour(slices.Clone(q.hours), s.now), max(now, s.now))
}

// mark says that the messages from a serial on arrived at a time or later.
// Marks give every message an age without a byte in its record.
type mark struct {
	serial uint64
	at     int64
}

func (m mark) append(dst []byte) []byte {
	return codec.AppendInt(codec.AppendUint(dst, m.serial), m.at)
}
func readMark(r *codec.Reader) mark { return mark{serial: r.Uint(), at: r.Int()} }

// nextPlace gives a record its place at the tail of its priority.
func (s *State) nextPlace(r Record) SortKey {
	s.serial++
	if n := len(s.marks); n == 0 || s.now-s.marks[n-1].at >= markMillis {
		if n >= maxMarks {
			s.thinMarks()
		}
		s.marks = append(s.marks, mark{serial: s.serial, at: s.now})
	}
	return placeOf(r.SortKey.priority(), s.serial)
}

// thinMarks drops each mark whose neighbours are close enough for their age.
func (s *State) thinMarks() {
	kept, last := s.marks[:1], len(s.marks)-1
	for i := 1; i < last; i++ {
		if next := s.marks[i+1]; next.at-kept[len(kept)-1].at > (s.now-next.at)/markShare {
			kept = append(kept, s.marks[i])
		}
	}
	kept = append(kept, s.marks[last])
	s.marks = kept
}

// arrival returns about when a message took its place: never later than it did.
func (s *State) arrival(p SortKey) int64 {
	after := sort.Search(len(s.marks), func(i int) bool { return s.marks[i].serial > p.Serial() })
	if after == 0 {
		return 0
	}
	return s.marks[after-1].at
}
