package state

import (
	"iter"
	"slices"

	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/ordered"
)

// One command can end a million deliveries: an acknowledgement, a commit, or the end of a connection or a session. An
// entry disposes of some of their records itself, and leaves the rest to later entries. Meanwhile those count as held.
// If they are to return, their queue delivers nothing, so that no later message overtakes them.

const (
	// settledPerEntry is how many records an entry disposes of before it leaves any.
	settledPerEntry = 4 * timedPerEntry
	// minSettlement is the fewest that are worth leaving.
	minSettlement = 64
)

// settlement is records of one queue whose deliveries have ended in the same way. They are in one of two forms,
// because a copy into the other would take the time that it is there to save.
type settlement struct {
	how        Disposition
	deliveries ordered.Set[Unacked]
	acks       []queuedRecord
}

func (st *settlement) len() int { return st.deliveries.Len() + len(st.acks) }

func (st *settlement) records() iter.Seq[Record] {
	return func(yield func(Record) bool) {
		for u := range st.deliveries.All() {
			if !yield(u.Record) {
				return
			}
		}
		for _, m := range st.acks {
			if !yield(m.record) {
				return
			}
		}
	}
}

func (st *settlement) takeFirst() (r Record) {
	if first := st.deliveries.Front(); first != nil {
		r = first.Record
		st.deliveries.DropFront()
	} else {
		r, st.acks = st.acks[0].record, st.acks[1:]
	}
	return r
}

// settlesLater reports whether so many records should be left to later entries. In version 1 none were.
func (ms *messageStore) settlesLater(records uint64) bool {
	return ms.env.spent.settled >= settledPerEntry && records >= minSettlement && ms.env.version >= format.V2
}

// settle disposes of a record whose delivery has ended.
func (ms *messageStore) settle(q *queue, r Record, how Disposition) {
	ms.env.spent.settled++
	ms.unpinGroup(q, r)
	ms.dispose(q, r, how)
}

// settleLater leaves records, of which there is at least one, to later entries.
func (ms *messageStore) settleLater(q *queue, st *settlement) {
	if q.settlements = append(q.settlements, st); st.how != Consumed {
		q.returning++
	}
	ms.settling.Insert(q.id)
}

// settleSome goes on with the settlements that earlier entries left, for up to limit records.
func (ms *messageStore) settleSome(limit int) {
	for ; limit > 0 && ms.settling.Len() > 0; limit-- {
		ms.settleNext(ms.queues.byID[*ms.settling.Front()])
	}
}

// settleNext disposes of the first record of a queue's settlements.
func (ms *messageStore) settleNext(q *queue) {
	st := q.settlements[0]
	if ms.settle(q, st.takeFirst(), st.how); st.len() > 0 {
		return
	}
	if q.settlements = slices.Delete(q.settlements, 0, 1); st.how != Consumed {
		q.returning--
		ms.env.observer.Deliverable(q.id)
	}
	if len(q.settlements) == 0 {
		ms.settling.Remove(q.id.OrderKey())
		ms.queues.removeIfDone(q)
	}
}
