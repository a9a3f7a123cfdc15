package partition

import (
	"context"

	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition/watch"
)

// A drain asks the leader to say when it has nothing more for a consumer. It comes with the consumer's credit, so it is
// not in the log, and is repeated to each new leader. The answer takes three steps:
//
//  1. While it builds a round, the dispatcher finds that no ready message is for the consumer. It ends the credit.
//  2. The round commits or, if it is empty, a majority confirms the leader. So that state lacked no confirmed send.
//  3. The stream sends a DrainedEvent behind the consumer's deliveries.
//
// A drain waits while there are messages and no credit for them. Its node then renews the credit or ends the drain.

// drain is a consumer's request, under the number that its node gave it.
type drain struct {
	consumer state.ConsumerKey
	id       uint64
}

// setDrain follows setCredit. Zero ends the consumer's drain.
func (d *dispatcher) setDrain(consumer state.ConsumerKey, id uint64) {
	if f := d.receivers[consumer]; f != nil {
		if f.drain = id; id != 0 {
			f.queue.draining = true
			d.markDirty(f.queue)
		}
	} else if id != 0 {
		d.drained = append(d.drained, drain{consumer, id})
	}
}

// finishDrain is for a receiver that can be given nothing now.
func (d *dispatcher) finishDrain(f *receiver) {
	if f != nil && f.drain != 0 {
		d.drained = append(d.drained, drain{f.consumer, f.drain})
		f.drain, f.limit = 0, f.delivered
	}
}

// finishDrains finishes those that need no search. The queue stays dirty while another can make progress.
func (d *dispatcher) finishDrains(q *queueReceivers, supply state.Supply) {
	// Messages that are returning in steps hold up their queue, but are not gone.
	at, due := d.state.NextDue()
	withheld := supply.Allowance == 0 && (!due || at > d.state.Time())
	q.draining = false
	for _, list := range [...][]*receiver{q.plain, q.selective} {
		for _, f := range list {
			switch {
			case f.drain == 0:
			case withheld || supply.Allowance > 0 && supply.Ready == 0 || supply.Exclusive && f.consumer != supply.Sole,
				supply.Grouped && supply.Allowance > 0 && f.search == nil && d.onlyBusyGroups(f):
				d.finishDrain(f)
			default:
				if q.draining = true; f.hasCredit() {
					d.markDirty(q)
				}
			}
		}
	}
}

// onlyBusyGroups reports whether all the messages that a grant would look at belong to other consumers' groups.
func (d *dispatcher) onlyBusyGroups(f *receiver) bool {
	seen := 0
	for r := range d.state.Queues.Ready(f.queue.id, 0) {
		if _, _, busy := d.state.Consumers.Peek(f.consumer, r.SortKey); !busy {
			return false
		} else if seen++; seen == state.GroupLookahead {
			break
		}
	}
	return true
}

// commit returns nil once the round is applied, and this node is known to have led when it was built.
func (l *Leader) commit(ctx context.Context, r *round) error {
	if len(r.entries) == 0 && len(r.drained) > 0 {
		return l.term.Confirm(ctx)
	}
	return l.term.Propose(ctx, r.entries...)
}

// pushDrained has the answer to a drain sent at the end of the consumer's turn.
func (s *Stream) pushDrained(d drain) {
	view, _ := s.leader.state.Consumers.View(d.consumer)
	s.unsent.add(d.consumer.ID, cursor{sent: view.Delivered.Number})
	c := s.unsent.cursors[d.consumer.ID]
	c.drained = d.id
	s.unsent.cursors[d.consumer.ID] = c
	watch.Wake(s.ready)
}
