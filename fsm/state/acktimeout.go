package state

import (
	"slices"

	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/ordered"
)

// timesAcks reports whether the state itself enforces ack_timeout, from the moment of delivery. It did
// in version 1, whose logs must replay as they ran. Since then the consumer's node does.
func (cs *Consumers) timesAcks() bool { return cs.env.version == format.V1 }

// ackTimer says when to look for a queue's deliveries that have passed its ack_timeout. It is not moved when they are
// acknowledged, so it adds no work to an acknowledgement.
type ackTimer struct {
	at    int64
	queue QueueID
}

func (a ackTimer) OrderKey() ordered.Key {
	return ordered.Key{Major: uint64(a.at), Minor: uint64(a.queue)}
}

func (cs *Consumers) moveAckTimer(q *queue, at int64) {
	cs.ackTimers.Remove(ackTimer{at: q.ackTimer, queue: q.id}.OrderKey())
	if q.ackTimer = at; at != 0 {
		cs.ackTimers.Insert(ackTimer{at: at, queue: q.id})
	}
}

func (cs *Consumers) resetAckTimer(q *queue) {
	var at int64
	if timeout := q.policy.AckTimeout.Milliseconds(); timeout > 0 && !q.deleted && cs.timesAcks() {
		for c := range q.consumers.All() {
			if u, ok := c.unacked.First(); ok && (at == 0 || u.At+timeout < at) {
				at = u.At + timeout
			}
		}
	}
	cs.moveAckTimer(q, at)
}

// failOverdue fails the deliveries that have passed their queue's ack_timeout.
func (cs *Consumers) failOverdue() {
	for budget := timedPerEntry; budget > 0; budget-- {
		a, ok := cs.ackTimers.First()
		if !ok || a.at > cs.env.now {
			return
		}
		q := cs.queues.byID[a.queue]
		for _, c := range slices.Collect(q.consumers.All()) {
			var overdue Range
			for u := range c.unacked.All() {
				if budget == 0 || !cs.timesAcks() || u.At+q.policy.AckTimeout.Milliseconds() > cs.env.now {
					break
				}
				overdue.Last, budget = u.Number, budget-1
			}
			if overdue.Last > 0 {
				cs.settle(c, []Range{overdue}, Failed, nil)
				cs.demote(c)
				cs.removeIfDone(c)
			}
		}
		cs.resetAckTimer(q)
	}
}
