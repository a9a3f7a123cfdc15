package state

import (
	"cmp"
	"hash/fnv"
	"math"
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/ordered"
)

// Cursor is a position in a listing of messages, whose zero value is the start.
// For a message that is ready or held, Due is zero.
type Cursor struct {
	Due     int64
	SortKey SortKey
}

// OrderKey implements ordered.Item.
func (c Cursor) OrderKey() ordered.Key {
	return ordered.Key{Major: uint64(c.Due), Minor: uint64(c.SortKey)}
}

func (c *Cursor) code(f *codec.Coder) { f.Fields(&c.Due, codec.Word(&c.SortKey)) }

// Phase is where a message stands in its queue.
type Phase uint8

// The phases. A held message is with a consumer, or acknowledged in a transaction that has not finished.
// An outgoing one is in an outbox and has left the queue, and an incoming one is in an outbox for it.
const (
	PhaseReady Phase = iota
	PhaseScheduled
	PhaseHeld
	PhaseOutgoing
	PhaseIncoming
)

// ListedMessage is a message in a listing.
type ListedMessage struct {
	Cursor Cursor
	Record Record
	// Arrived is about when it got its SortKey.
	Arrived int64
	// Holder and DeliveredAt are set while a consumer holds it.
	Holder      ConsumerKey
	DeliveredAt int64
	// Origin and Target are set while it is in an outbox.
	Origin, Target Address
}

// List returns up to limit of a queue's messages in a phase, from a cursor on: scheduled ones by
// their time, and the others in queue order. If there may be more, next is where to go on.
func (s *State) List(id QueueID, phase Phase, from Cursor, limit int) (page []ListedMessage, next Cursor, more bool) {
	q := s.Queues.byID[id]
	switch {
	case q == nil:
	case phase == PhaseReady:
		for r := range q.ready.From(from.SortKey.OrderKey()) {
			if page = append(page, ListedMessage{Cursor: Cursor{SortKey: r.SortKey}, Record: r}); len(page) > limit {
				break
			}
		}
	case phase == PhaseHeld:
		page = s.listHeld(q, from.SortKey, limit+1)
	case q.scheduled > 0:
		examined := 0
		for m := range s.store.schedule.From(from.OrderKey()) {
			at := Cursor{Due: m.due, SortKey: m.record.SortKey}
			if examined++; examined > maxScanned || len(page) == limit && m.queue == id {
				next, more = at, true
				break
			}
			if m.queue == id {
				page = append(page, ListedMessage{Cursor: at, Record: m.record})
			}
		}
	}
	if len(page) > limit {
		page, next, more = page[:limit], page[limit].Cursor, true
	}
	for i := range page {
		page[i].Arrived = s.arrivals.timeOf(page[i].Record.SortKey)
	}
	return page, next, more
}

// listHeld returns the held messages with the lowest SortKeys. They are kept in no common order, so it looks at all of
// them, but takes memory only in proportion to limit.
func (s *State) listHeld(q *queue, from SortKey, limit int) (page []ListedMessage) {
	below := SortKey(math.MaxUint64)
	trim := func() {
		slices.SortFunc(page, func(a, b ListedMessage) int { return cmp.Compare(a.Cursor.SortKey, b.Cursor.SortKey) })
		if len(page) > limit {
			page, below = page[:limit], page[limit].Cursor.SortKey
		}
	}
	offer := func(m ListedMessage) {
		if m.Cursor.SortKey = m.Record.SortKey; m.Cursor.SortKey >= from && m.Cursor.SortKey < below {
			if page = append(page, m); len(page) > 2*limit {
				trim()
			}
		}
	}
	for c, u := range q.unacked() {
		offer(ListedMessage{Record: u.Record, Holder: c.key, DeliveredAt: u.At})
	}
	for _, tx := range s.Clients.unfinishedTransactions() {
		for _, m := range tx.acks {
			if m.queue == q.id {
				offer(ListedMessage{Record: m.record})
			}
		}
	}
	trim()
	return page
}

// listOrder orders the outboxes in a listing. It serves as a Cursor's Due, and is negative so that it cannot be taken
// for a time.
func (route Route) listOrder() int64 {
	hash := fnv.New64a()
	_, _ = hash.Write(codec.Append(nil, route.code)) // a hash never fails
	return int64(hash.Sum64() | 1<<63)
}

// List is State.List for PhaseOutgoing and PhaseIncoming. The queue at the address need not exist.
func (ob *Outboxes) List(a Address, phase Phase, from Cursor, limit int) (page []ListedMessage, next Cursor, more bool) {
	var routes []Route
	for route, box := range ob.byRoute {
		concerned := phase == PhaseIncoming && a.Covers(route.Address) ||
			phase == PhaseOutgoing && box.has(func(from entryGroup) bool { return a.Covers(from.origin) })
		if concerned && (from.Due == 0 || route.listOrder() >= from.Due) {
			routes = append(routes, route)
		}
	}
	slices.SortFunc(routes, func(a, b Route) int { return cmp.Compare(a.listOrder(), b.listOrder()) })
	examined := 0
	for _, route := range routes {
		rank, start := route.listOrder(), uint64(0)
		if rank == from.Due {
			start = uint64(from.SortKey)
		}
		for entry := range ob.byRoute[route].from(start) {
			at := Cursor{Due: rank, SortKey: SortKey(entry.Position)}
			if examined++; examined > maxScanned || len(page) == limit {
				return page, at, true
			}
			if phase == PhaseIncoming || a.Covers(entry.Origin) {
				page = append(page, ListedMessage{Cursor: at, Record: entry.Record, Arrived: entry.At, Origin: entry.Origin, Target: route.Address})
			}
		}
	}
	return page, Cursor{}, false
}

// Browse returns up to limit unacknowledged messages of a point-to-point queue, from a SortKey on. It includes those in
// consumers' buffers, which are not consumed yet.
func (qs *Queues) Browse(name string, from SortKey, limit int) []Record {
	q := qs.byName[name]
	if q == nil {
		return nil
	}
	var page []Record
	below := SortKey(math.MaxUint64)
	for r := range q.ready.From(from.OrderKey()) {
		if len(page) == limit {
			below = r.SortKey
			break
		}
		page = append(page, r)
	}
	trim := func() {
		slices.SortFunc(page, func(a, b Record) int { return cmp.Compare(a.SortKey, b.SortKey) })
		if len(page) > limit {
			page, below = page[:limit], page[limit].SortKey
		}
	}
	for _, u := range q.unacked() {
		if key := u.Record.SortKey; key >= from && key < below {
			if page = append(page, u.Record); len(page) > 2*limit {
				trim()
			}
		}
	}
	trim()
	return page
}

// Extent returns how many messages Browse has for a queue, an upper bound of their size, and the serial of the next to arrive.
func (s *State) Extent(name string) (messages int, size, nextSerial uint64) {
	if q := s.Queues.byName[name]; q != nil {
		messages, size = q.ready.Len(), q.bytes
		for c := range q.consumers.All() {
			messages += c.unacked.Len()
		}
	}
	return messages, size, s.store.arrivals.serial + 1
}
