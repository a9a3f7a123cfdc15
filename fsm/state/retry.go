package state

import (
	"math"
	"slices"

	"github.com/quoratemq/quorate/fsm/format"
)

// A failed message waits out its redelivery delay in the schedule. It keeps its place,
// and meanwhile holds back its group, or its whole queue if that is in_order.

// nobody owns the groups that wait for a retry.
var nobody = &consumer{closed: true}

// failures returns how often r has failed. A record has room only for the usual counts.
func (s *State) failures(r Record) int64 {
	if r.Failures < math.MaxUint8 {
		return int64(r.Failures)
	}
	return math.MaxUint8 + s.moreFailures[r.SortKey]
}

func (s *State) exhausted(q *queue, r Record) bool {
	return q.policy.RedeliveryLimit >= 0 && s.failures(r) >= q.policy.RedeliveryLimit
}

// delay returns the milliseconds that a message waits after so many failures.
func (p *policy) delay(failures int64) int64 {
	wait, most := float64(p.RedeliveryDelay.Milliseconds()), float64(p.RedeliveryMaxDelay.Milliseconds())
	// The ceiling limits growth; it does not shorten the first wait.
	most = max(most, wait)
	// Each product is rounded on its own, where math.Pow differs between processors.
	for factor, n := p.RedeliveryMultiplier, failures-1; n > 0 && wait > 0 && wait < most; n >>= 1 {
		if n&1 == 1 {
			wait = float64(wait * factor)
		}
		factor = float64(factor * factor)
	}
	return int64(min(wait, most))
}

func (s *State) requeue(q *queue, r Record, how Disposition) {
	if how == Unseen {
		r.Deliveries--
	} else {
		r.flags |= flagReturned
	}
	if how == Failed {
		if r.Failures < math.MaxUint8 {
			r.Failures++
		} else {
			s.moreFailures[r.SortKey]++
		}
		if wait := q.policy.delay(s.failures(r)); wait > 0 {
			s.postpone(q, r, s.now+wait)
			s.observer.Deliverable(q.id)
			return
		}
	}
	s.makeReady(q, r)
	s.observer.Requeued(q.id, r.SortKey)
}

// postpone puts a record in the schedule, for no longer than it has to live.
func (s *State) postpone(q *queue, r Record, due int64) {
	if r.Expires > 0 {
		due = min(due, r.Expires)
	}
	s.schedule.insert(scheduled{due: due, queue: q.id, record: r})
	q.countScheduled(r, 1)
	q.track(r, ConsumerKey{}, 0)
}

func (s *State) takeScheduled(q *queue, m scheduled) {
	s.schedule.remove(m.key())
	q.countScheduled(m.record, -1)
}

func (q *queue) countScheduled(r Record, change int) {
	if q.scheduled += change; r.Failures == 0 {
		return
	}
	if q.retrying += change; r.Group == 0 {
		return
	}
	if q.retryingGroups[r.Group] += change; q.retryingGroups[r.Group] == 0 {
		delete(q.retryingGroups, r.Group)
	}
}

// timesAcks reports whether the state itself enforces ack_timeout, from the moment of delivery. It did
// in version 1, whose logs must replay as they ran. Since then the consumer's node does.
func (s *State) timesAcks() bool { return s.entryVersion == format.V1 }

// alarm says when to look for a queue's holdings that have passed its ack_timeout.
// It is not moved when they are acknowledged, so acknowledging costs nothing.
type alarm struct {
	at    int64
	queue QueueID
}

func (a alarm) key() key { return key{major: uint64(a.at), minor: uint64(a.queue)} }

func (s *State) moveAlarm(q *queue, at int64) {
	s.alarms.remove(alarm{at: q.alarm, queue: q.id}.key())
	if q.alarm = at; at != 0 {
		s.alarms.insert(alarm{at: at, queue: q.id})
	}
}

func (s *State) setAlarm(q *queue) {
	var at int64
	if timeout := q.policy.AckTimeout.Milliseconds(); timeout > 0 && !q.deleted && s.timesAcks() {
		for _, c := range q.consumers {
			if h, ok := c.held.first(); ok && (at == 0 || h.At+timeout < at) {
				at = h.At + timeout
			}
		}
	}
	s.moveAlarm(q, at)
}

// recoverOverdue fails the deliveries that have passed their queue's ack_timeout.
func (s *State) recoverOverdue() {
	for budget := timedPerEntry; budget > 0; budget-- {
		a, ok := s.alarms.first()
		if !ok || a.at > s.now {
			return
		}
		q := s.queues[a.queue]
		for _, c := range slices.Clone(q.consumers) {
			var overdue Range
			for h := range c.held.all() {
				if budget == 0 || !s.timesAcks() || h.At+q.policy.AckTimeout.Milliseconds() > s.now {
					break
				}
				overdue.Last, budget = h.Number, budget-1
			}
			if overdue.Last > 0 {
				s.settle(c, []Range{overdue}, Failed, nil)
				s.demote(c)
				s.reapConsumer(c)
			}
		}
		s.setAlarm(q)
	}
}
