package state

import (
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
)

const hourMillis = 3_600_000

// Totals count what has happened to a queue's messages. See QueueStats for the tags.
type Totals struct {
	Enqueued     uint64 `cbor:"1,keyasint,omitempty"`
	Acknowledged uint64 `cbor:"2,keyasint,omitempty"`
	Redelivered  uint64 `cbor:"3,keyasint,omitempty"`
	Expired      uint64 `cbor:"4,keyasint,omitempty"`
	Dead         uint64 `cbor:"5,keyasint,omitempty"`
	// Dropped counts what a setting gave up: messages that drop_oldest removed, transient ones
	// that were not kept, expired or dead ones whose target is "drop", and expired or overflowed
	// ones from elsewhere that this queue had no capacity for. It also counts the refused sends that were Unwatched.
	Dropped    uint64 `cbor:"7,keyasint,omitempty"`
	Duplicates uint64 `cbor:"6,keyasint,omitempty"`
	// Purged and Moved count what an operator removed. Moved includes redriven messages, and counts none that returned.
	Purged uint64 `cbor:"8,keyasint,omitempty"`
	Moved  uint64 `cbor:"9,keyasint,omitempty"`
}

func (t *Totals) fields() [9]*uint64 {
	return [...]*uint64{&t.Enqueued, &t.Acknowledged, &t.Redelivered, &t.Expired, &t.Dead, &t.Duplicates, &t.Dropped, &t.Purged, &t.Moved}
}

// minus may wrap around below zero. A later subtraction of the result is still right.
func (t Totals) minus(other Totals) Totals {
	for i, field := range t.fields() {
		*field -= *other.fields()[i]
	}
	return t
}

func (t *Totals) code(f *codec.Coder) {
	for _, field := range t.fields() {
		f.Fields(field)
	}
}

// Hour is what happened in the hour from Start, in epoch milliseconds.
type Hour struct {
	Start  int64
	Totals Totals
}

func (h *Hour) code(f *codec.Coder) { f.Fields(&h.Start, h.Totals.code) }

// closeHour adds the hour that has just ended to each queue's history. It takes the difference of the totals, so the
// history adds no work for a message.
func (qs *Queues) closeHour(now int64) {
	for _, q := range qs.byID {
		q.hours, q.hourBase = q.withHour(q.hours, qs.env.now), q.totals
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
func (qs *Queues) History(id QueueID, now int64) []Hour {
	q := qs.byID[id]
	if q == nil {
		return nil
	}
	return q.recent(q.withHour(slices.Clone(q.hours), qs.env.now), max(now, qs.env.now))
}

// Reset sets the totals at an address to zero, or clears their history, or both. Neither changes the other.
type Reset struct {
	Address           Address
	Counters, History bool
}

func (*Reset) operation()            {}
func (c *Reset) code(f *codec.Coder) { f.Fields(c.Address.code, &c.Counters, &c.History) }

func (c *Reset) apply(s *State, _ invocation) Result {
	queues := s.Queues.at(c.Address)
	if len(queues) == 0 && c.Address.Subscription != "" {
		return Result{Status: NoSubscription}
	}
	for _, q := range queues {
		if c.History {
			q.hours, q.hourBase = nil, q.totals
		}
		if c.Counters {
			q.totals, q.hourBase = Totals{}, q.hourBase.minus(q.totals)
		}
	}
	if p := s.Policies.byDestination[c.Address.Destination]; p != nil && c.Counters && c.Address.Subscription == "" {
		p.keys.Evicted = 0
	}
	return Result{}
}
