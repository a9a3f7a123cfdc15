package state

import (
	"cmp"
	"iter"
	"slices"

	"github.com/quoratemq/quorate/fsm/ordered"
)

// Selection is the messages that were ready or scheduled in one queue at one moment. It names them by the positions of
// their bodies in the log, so it is the same on every replica, and stays right when they move within the queue. A
// message that arrives later lies beyond its ranges. One that was with a consumer, in an unfinished transaction or in
// an outbox lies between them. So a backlog usually takes one range.
type Selection struct {
	Queue  QueueID
	Bodies []Range // in order
}

// Has reports whether a record of the selection's queue belongs to it.
func (sel *Selection) Has(r Record) bool {
	position := r.Body.position()
	at, _ := slices.BinarySearchFunc(sel.Bodies, position, func(g Range, p uint64) int { return cmp.Compare(g.Last, p) })
	return at < len(sel.Bodies) && sel.Bodies[at].First <= position
}

// Inventory is the messages of some queues at one moment. Taking it does
// not copy their backlogs, and entries may be applied while it is in use.
type Inventory struct {
	queues   map[QueueID]*queueInventory
	origins  map[Address]*queueInventory
	schedule ordered.Set[queuedRecord]
	outboxes []ordered.Set[OutboxEntry]
}

type queueInventory struct {
	ready ordered.Set[Record]
	// away is the bodies of the messages that are not waiting in the queue, and may be later.
	away []uint64
}

// Inventory captures the queues that Queues.At has just given.
func (s *State) Inventory(ids []QueueID) *Inventory {
	inv := &Inventory{queues: map[QueueID]*queueInventory{}, origins: map[Address]*queueInventory{}, schedule: s.store.schedule.Freeze()}
	for _, id := range ids {
		q := s.Queues.byID[id]
		one := &queueInventory{ready: q.ready.Freeze()}
		for _, u := range q.unacked() {
			one.away = append(one.away, u.Record.Body.position())
		}
		inv.queues[id], inv.origins[q.address()] = one, one
	}
	for _, tx := range s.Clients.unfinishedTransactions() {
		for _, m := range slices.Concat(tx.sends, tx.acks) {
			if one := inv.queues[m.queue]; one != nil {
				one.away = append(one.away, m.record.Body.position())
			}
		}
	}
	for _, box := range s.Outboxes.byRoute {
		if box.has(func(from entryGroup) bool { return from.reason.byOperator() }) {
			inv.outboxes = append(inv.outboxes, box.entries.Freeze())
		}
	}
	return inv
}

// Waiting yields the ready and the scheduled records, each with its queue.
func (inv *Inventory) Waiting() iter.Seq2[QueueID, Record] {
	return func(yield func(QueueID, Record) bool) {
		for id, one := range sorted(inv.queues) {
			for r := range one.ready.All() {
				if !yield(id, r) {
					return
				}
			}
		}
		for m := range inv.schedule.All() {
			if inv.queues[m.queue] != nil && !yield(m.queue, m.record) {
				return
			}
		}
	}
}

// Selections returns those of the queues that have waiting records, oldest queue first. It may be called once.
func (inv *Inventory) Selections() (all []Selection) {
	for i := range inv.outboxes {
		for entry := range inv.outboxes[i].All() {
			if one := inv.origins[entry.Origin]; one != nil && entry.Reason.byOperator() {
				one.away = append(one.away, entry.Record.Body.position())
			}
		}
	}
	// The waiting records between two that are away share a range. No body is at position zero.
	between := map[QueueID][]Range{}
	for id, one := range inv.queues {
		slices.Sort(one.away)
		between[id] = make([]Range, len(one.away)+1)
	}
	for id, r := range inv.Waiting() {
		position := r.Body.position()
		at, _ := slices.BinarySearch(inv.queues[id].away, position)
		g := &between[id][at]
		g.First, g.Last = min(cmp.Or(g.First, position), position), max(g.Last, position)
	}
	for id, ranges := range sorted(between) {
		if ranges = without(ranges, Range{}); len(ranges) > 0 {
			all = append(all, Selection{Queue: id, Bodies: ranges})
		}
	}
	return all
}
