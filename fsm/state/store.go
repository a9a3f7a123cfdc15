package state

import (
	"math"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/ordered"
	"github.com/quoratemq/quorate/fsm/settings"
)

// messageStore moves records into, within and out of queues. It keeps each queue's counters, and its own indexes, in
// step with them: a record is in expiries exactly while it is ready and has a time to live.
type messageStore struct {
	env      *env
	arrivals *arrivals
	bodies   *Bodies
	queues   *Queues
	outboxes *Outboxes

	schedule      ordered.Set[queuedRecord] // the delayed records of all queues, by due time
	expiries      ordered.Set[expiry]
	clearing      ordered.Set[QueueID] // deleted queues that still have waiting records
	settling      ordered.Set[QueueID] // the queues that have settlements
	extraFailures map[SortKey]int64    // beyond the 255 that a record can count
}

// enqueue admits a new record, at once or when it is due.
func (ms *messageStore) enqueue(q *queue, r Record, due int64) {
	p, size := q.policy, ms.bodies.size(r)
	q.totals.Enqueued++
	q.lastEnqueued = ms.env.now
	if p.MaxInMemory > 0 && int64(q.depth) >= p.MaxInMemory {
		if ms.bodies.noteCold(r); !p.StoreTransient && r.Transient() {
			q.totals.Dropped++
			ms.bodies.release(r)
			return
		}
	}
	ms.queues.holding.note(q)
	q.depth++
	q.bytes += size
	if r.SortKey = ms.arrivals.nextSortKey(r); ms.mustWait(due) {
		ms.postpone(q, r, due)
	} else {
		ms.makeReady(q, r)
	}
	if p.WhenFull == settings.DropOldest {
		ms.dropOldest(q, size)
	}
}

func (ms *messageStore) makeReady(q *queue, r Record) {
	q.ready.InsertAt(r.SortKey.OrderKey(), &r)
	q.track(r, ConsumerKey{}, 0)
	if r.Expires > 0 {
		ms.expiries.Insert(expiry{at: r.Expires, queue: q.id, sortKey: r.SortKey})
	}
	ms.env.observer.Deliverable(q.id)
}

func (ms *messageStore) takeReady(q *queue, r Record) {
	if first := q.ready.Front(); first != nil && first.SortKey == r.SortKey {
		q.ready.DropFront()
	} else {
		q.ready.Remove(r.OrderKey())
	}
	if r.Expires > 0 {
		ms.expiries.Remove(expiry{at: r.Expires, sortKey: r.SortKey}.OrderKey())
	}
}

// leave stops counting a record in q. The caller releases the record, or passes it to an outbox.
func (ms *messageStore) leave(q *queue, r Record) {
	if q.policy.paced() {
		ms.env.observer.Deliverable(q.id)
	}
	if r.Failures == math.MaxUint8 {
		delete(ms.extraFailures, r.SortKey)
	}
	q.depth--
	q.bytes -= ms.bodies.size(r)
	if r.flags&flagReturned != 0 {
		q.returned.Remove(location{fingerprint: r.Fingerprint, sortKey: r.SortKey}.OrderKey())
	}
}

// discard ends a record that is neither ready, scheduled nor with a consumer.
func (ms *messageStore) discard(q *queue, r Record) {
	ms.leave(q, r)
	ms.bodies.release(r)
}

// takeAt takes the ready or scheduled record at a cursor, if there is one.
func (ms *messageStore) takeAt(q *queue, at Cursor) (r Record, due int64, ok bool) {
	if r, ok := q.ready.Get(at.SortKey.OrderKey()); ok {
		ms.takeReady(q, r)
		return r, 0, true
	}
	m, ok := ms.schedule.Get(at.OrderKey())
	if !ok || m.queue != q.id {
		return Record{}, 0, false
	}
	ms.takeScheduled(q, m)
	return m.record, m.due, true
}

// readmit undoes leave, whatever the queue's limits.
func (ms *messageStore) readmit(q *queue, r Record, due int64) {
	ms.queues.holding.note(q)
	q.depth++
	if q.bytes += ms.bodies.size(r); due != 0 {
		ms.postpone(q, r, due)
		return
	}
	ms.makeReady(q, r)
	ms.env.observer.Requeued(q.id, r.SortKey)
}

// dropOldest brings a drop_oldest queue back within its limits after a message of a size has arrived. It always frees
// as much as that message took. A limit that was lowered may take several entries to reach.
func (ms *messageStore) dropOldest(q *queue, size uint64) {
	p := q.policy
	for freed := uint64(0); p.MaxDepth > 0 && int64(q.depth) > p.MaxDepth || p.MaxBytes > 0 && q.bytes > uint64(p.MaxBytes); {
		r, ok := q.oldestReady()
		if !ok || freed > size && ms.env.spent.dropped >= timedPerEntry {
			return
		}
		freed, ms.env.spent.dropped = freed+ms.bodies.size(r)+1, ms.env.spent.dropped+1
		ms.takeReady(q, r)
		ms.deadLetter(q, r, Overflowed)
	}
}

// reserve keeps capacity for a transaction's send, so that its commit cannot find the queue full.
func (ms *messageStore) reserve(q *queue, r Record) {
	ms.queues.holding.note(q)
	q.reserved++
	q.reservedBytes += ms.bodies.size(r)
}

func (ms *messageStore) unreserve(m queuedRecord) {
	if q := ms.queues.byID[m.queue]; q != nil {
		q.reserved--
		q.reservedBytes -= ms.bodies.size(m.record)
	}
}

// deadLetter passes a record to the outbox of q's dead-letter or expiry destination, or drops it if there is none.
func (ms *messageStore) deadLetter(q *queue, r Record, reason Disposition) {
	target := q.target(reason)
	drop := target == message.Destination{}
	switch reason {
	case Expired:
		q.totals.Expired++
	case Overflowed:
	default:
		q.totals.Dead++
	}
	if drop || reason == Overflowed {
		q.totals.Dropped++
	}
	if ms.leave(q, r); drop {
		ms.bodies.release(r)
		return
	}
	route := Route{Address: Address{Destination: target}, Expendable: reason == Expired || reason == Overflowed}
	ms.outboxes.post(route, OutboxEntry{Reason: reason, Origin: q.address(), Record: r})
}
