package state

import "slices"

// A deleted queue is out of reach at once, but its backlog goes in steps, so that a
// million messages stall nobody. It lingers until they have gone and its consumers have settled.

func (id QueueID) key() key { return key{minor: uint64(id)} }

// waiting counts the records that no consumer or transaction holds.
func (q *queue) waiting() int { return q.ready.count + q.scheduled }

func (s *State) deleteQueue(q *queue) {
	s.unregister(q)
	q.deleted, q.policy = true, ordinaryPolicy
	s.moveAlarm(q, 0)
	if q.waiting() > 0 {
		s.clearing.insert(q.id)
		s.clear(q)
	}
	for _, c := range slices.Clone(q.consumers) {
		s.closeConsumer(c)
	}
	s.reap(q)
}

func (s *State) reap(q *queue) {
	if q.deleted && len(q.consumers)+q.waiting() == 0 {
		delete(s.queues, q.id)
	}
}

// clearDeleted goes on with the backlogs that earlier entries left.
func (s *State) clearDeleted() {
	for id, ok := s.clearing.first(); ok && s.clear(s.queues[id]); {
		id, ok = s.clearing.first()
	}
}

// clear discards as much of a deleted queue's backlog as the entry still may, and reports whether that was all.
func (s *State) clear(q *queue) bool {
	for ; q.ready.count > 0 && s.spent.discarded < timedPerEntry; s.spent.discarded++ {
		r, _ := q.ready.first()
		s.takeReady(q, r)
		s.discardWaiting(q, r)
	}
	// All queues share the schedule, so this one's records have to be searched for.
	var own []scheduled
	for m := range s.schedule.from(q.searched.key()) {
		if len(own) == q.scheduled || s.spent.discarded == timedPerEntry || s.spent.searched == scheduleStride {
			break
		}
		q.searched = Cursor{Due: m.due, SortKey: m.record.SortKey + 1}
		if s.spent.searched++; m.queue == q.id {
			own = append(own, m)
			s.spent.discarded++
		}
	}
	for _, m := range own {
		s.takeScheduled(q, m)
		s.discardWaiting(q, m.record)
	}
	return q.waiting() == 0
}

// discardWaiting ends a deleted queue's record that has just been taken from its ready list or the schedule.
func (s *State) discardWaiting(q *queue, r Record) {
	if s.discard(q, r); q.waiting() == 0 {
		s.clearing.remove(q.id.key())
		s.reap(q)
	}
}
