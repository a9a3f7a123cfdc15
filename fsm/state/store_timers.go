package state

import "github.com/quoratemq/quorate/fsm/ordered"

// What happens to records as time passes. One entry does a bounded amount of each kind, and NextDue asks for more.

// postpone puts a record in the schedule, for no longer than it has to live.
func (ms *messageStore) postpone(q *queue, r Record, due int64) {
	if r.Expires > 0 {
		due = min(due, r.Expires)
	}
	ms.schedule.Insert(queuedRecord{due: due, queue: q.id, record: r})
	q.countScheduled(r, 1)
	q.track(r, ConsumerKey{}, 0)
}

func (ms *messageStore) takeScheduled(q *queue, m queuedRecord) {
	ms.schedule.Remove(m.OrderKey())
	q.countScheduled(m.record, -1)
}

// mustWait reports whether a new message belongs in the schedule. One that is already due does, if it would overtake
// others that releaseDue has not reached yet.
func (ms *messageStore) mustWait(due int64) bool {
	first := ms.schedule.Front()
	return due > ms.env.now || first != nil && first.due <= due
}

// releaseDue makes the scheduled records ready whose time has come.
func (ms *messageStore) releaseDue() {
	for range timedPerEntry {
		m, ok := ms.schedule.First()
		if !ok || m.due > ms.env.now {
			return
		}
		q := ms.queues.byID[m.queue]
		if ms.takeScheduled(q, m); q.deleted {
			ms.discardWaiting(q, m.record)
			continue
		}
		if m.record.Failures > 0 {
			ms.env.observer.Requeued(q.id, m.record.SortKey)
		} else {
			// It joins the tail, behind the messages that became ready while it waited.
			m.record.SortKey = ms.arrivals.nextSortKey(m.record)
		}
		ms.makeReady(q, m.record)
	}
}

// expiry indexes a ready record that has a time to live.
type expiry struct {
	at      int64
	queue   QueueID
	sortKey SortKey
}

func (e expiry) OrderKey() ordered.Key {
	return ordered.Key{Major: uint64(e.at), Minor: uint64(e.sortKey)}
}

func (ms *messageStore) expireDue() {
	for range timedPerEntry {
		e, ok := ms.expiries.First()
		if !ok || e.at > ms.env.now {
			return
		}
		q := ms.queues.byID[e.queue]
		r, _ := q.ready.Get(e.sortKey.OrderKey())
		ms.expireIfDue(q, r)
	}
}

// expireIfDue dead-letters a ready record whose time has run out.
func (ms *messageStore) expireIfDue(q *queue, r Record) bool {
	if r.Expires == 0 || r.Expires > ms.env.now {
		return false
	}
	if ms.takeReady(q, r); q.deleted {
		ms.discardWaiting(q, r)
	} else {
		ms.deadLetter(q, r, Expired)
	}
	return true
}

// startClearing begins to discard a deleted queue's backlog. That goes in steps, so that a million messages stall nobody.
func (ms *messageStore) startClearing(q *queue) {
	if q.waiting() > 0 {
		ms.clearing.Insert(q.id)
		ms.clear(q)
	}
}

// clearDeleted goes on discarding the backlogs that earlier entries left.
func (ms *messageStore) clearDeleted() {
	for id, ok := ms.clearing.First(); ok && ms.clear(ms.queues.byID[id]); {
		id, ok = ms.clearing.First()
	}
}

// clear discards as much of a deleted queue's backlog as one entry may, and reports whether that was all.
func (ms *messageStore) clear(q *queue) bool {
	for ; q.ready.Len() > 0 && ms.env.spent.discarded < timedPerEntry; ms.env.spent.discarded++ {
		r, _ := q.ready.First()
		ms.takeReady(q, r)
		ms.discardWaiting(q, r)
	}
	// All queues share the schedule, so this one's records have to be searched for.
	var own []queuedRecord
	for m := range ms.schedule.From(q.searched.OrderKey()) {
		if len(own) == q.scheduled || ms.env.spent.discarded == timedPerEntry || ms.env.spent.searched == maxScanned {
			break
		}
		q.searched = Cursor{Due: m.due, SortKey: m.record.SortKey + 1}
		if ms.env.spent.searched++; m.queue == q.id {
			own = append(own, m)
			ms.env.spent.discarded++
		}
	}
	for _, m := range own {
		ms.takeScheduled(q, m)
		ms.discardWaiting(q, m.record)
	}
	return q.waiting() == 0
}

// discardWaiting ends a deleted queue's record that has just been taken from its ready list or the schedule.
func (ms *messageStore) discardWaiting(q *queue, r Record) {
	if ms.discard(q, r); q.waiting() == 0 {
		ms.clearing.Remove(q.id.OrderKey())
		ms.queues.removeIfDone(q)
	}
}
