package state

import (
	"cmp"
	"iter"
	"slices"
)

// Selection is the messages that were ready or scheduled in one queue at one moment. It stays true
// wherever they go in that queue, and on every replica, since it names them by where their bodies
// are in the log. A message that arrives later lies beyond its ranges. One that was in process, or
// in an unfinished transaction or an outbox, lies between them. So a backlog usually takes one range.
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
	queues   map[QueueID]*inventoried
	origins  map[Address]*inventoried
	schedule ordered[scheduled]
	outboxes []ordered[OutboxEntry]
}

type inventoried struct {
	ready ordered[Record]
	// away is the bodies of the messages that are not waiting in the queue, and may be later.
	away []uint64
}

// Inventory captures the queues that Queues.At has just given.
func (s *State) Inventory(ids []QueueID) *Inventory {
	inv := &Inventory{queues: map[QueueID]*inventoried{}, origins: map[Address]*inventoried{}, schedule: s.schedule.freeze()}
	for _, id := range ids {
		q := s.queues[id]
		one := &inventoried{ready: q.ready.freeze()}
		for _, c := range q.consumers {
			for h := range c.held.all() {
				one.away = append(one.away, h.Record.Body.position())
			}
		}
		inv.queues[id], inv.origins[q.address()] = one, one
	}
	for _, tx := range s.unfinished() {
		for _, m := range slices.Concat(tx.sends, tx.acks) {
			if one := inv.queues[m.queue]; one != nil {
				one.away = append(one.away, m.record.Body.position())
			}
		}
	}
	for _, box := range s.outboxes {
		if box.has(func(from sender) bool { return from.reason.byOperator() }) {
			inv.outboxes = append(inv.outboxes, box.letters.freeze())
		}
	}
	return inv
}

// Waiting yields the ready and the scheduled records, each with its queue.
func (inv *Inventory) Waiting() iter.Seq2[QueueID, Record] {
	return func(yield func(QueueID, Record) bool) {
		for id, one := range sorted(inv.queues) {
			for r := range one.ready.all() {
				if !yield(id, r) {
					return
				}
			}
		}
		for m := range inv.schedule.all() {
			if inv.queues[m.queue] != nil && !yield(m.queue, m.record) {
				return
			}
		}
	}
}

// Selections returns those of the queues that have waiting records, oldest queue first. It may be called once.
func (inv *Inventory) Selections() (all []Selection) {
	for i := range inv.outboxes {
		for letter := range inv.outboxes[i].all() {
			if one := inv.origins[letter.Origin]; one != nil && letter.Reason.byOperator() {
				one.away = append(one.away, letter.Record.Body.position())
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
