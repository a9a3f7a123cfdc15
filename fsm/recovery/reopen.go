// Package recovery works on the partition states of a cluster that has stopped, for verify, restore and recover.
// A running node never uses it.
//
// The states may stand at different points of their logs, and some may be lost. Reopen never undoes committed work.
// What it cannot make consistent, it reports.
package recovery

import (
	"maps"
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
)

// Partition is what is left of one partition.
type Partition struct {
	State *state.State // nil if it is lost
	// History is needed only if the partitions may stand at different points. It should cover as much of the log as it can.
	History *History
}

// Findings is what Reopen did, and what it could not make sure of.
type Findings struct {
	// Committed and RolledBack count the unfinished transactions that it ended.
	Committed, RolledBack int
	// Waiting counts the prepared XA transactions, which stay for their manager.
	Waiting int
	// Doubts and DeadLetters matter only if the states were not of one instant.
	Doubts      []Suspect
	DeadLetters []Mismatch
}

// Mismatch is a partition whose outboxes disagree with their targets.
type Mismatch struct {
	Source uint32
	// Lost messages had left the outbox and are not in the target's copy.
	// Doubled ones had reached the target, and may still be in their own queue too.
	Lost, Doubled uint64
}

// Reopen turns the states of all of a cluster's partitions, by number, into those that a new cluster starts from.
//
// Afterwards no node or consumer holds anything, and the only transactions are prepared XA ones. Every message counts
// as delivered at least once, since the old cluster may have gone on to deliver it.
func Reopen(partitions map[uint32]Partition) Findings {
	a := &analysis{partitions: partitions, transactions: map[state.TxID]*evidence{}}
	for _, id := range slices.Sorted(maps.Keys(partitions)) {
		if p := partitions[id]; p.State != nil {
			a.surviving = append(a.surviving, id)
			p.State.Observe(nil)
			state.Offline(p.State).EndSessions()
			a.collect(id, p)
		}
	}
	a.finishTransactions()
	a.alignOutboxes()
	for _, id := range a.surviving {
		editor := state.Offline(partitions[id].State)
		editor.MarkDelivered()
		editor.ForgetCluster()
	}
	return a.found
}

// analysis is one run of Reopen.
type analysis struct {
	partitions   map[uint32]Partition
	surviving    []uint32 // in order
	transactions map[state.TxID]*evidence
	found        Findings
}

// alignOutboxes drops the entries that their targets have, and numbers the rest from 1.
func (a *analysis) alignOutboxes() {
	received := map[state.ForwardSource]state.Receipt{}
	for _, id := range a.surviving {
		for from, last := range a.partitions[id].State.Receipts() {
			other := received[from]
			received[from] = state.Receipt{
				Position: max(other.Position, last.Position), FirstEpoch: max(other.FirstEpoch, last.FirstEpoch), Epoch: max(other.Epoch, last.Epoch),
			}
		}
	}
	for _, id := range a.surviving {
		s, found := a.partitions[id].State, Mismatch{Source: id}
		tails := s.Outboxes.LastPositions()
		for from, last := range received {
			if _, known := tails[from.Route]; from.Partition == id && !known {
				found.Doubled += last.Position
			}
		}
		for route, tail := range tails {
			last := received[state.ForwardSource{Partition: id, Route: route}]
			position := last.Position
			if forwarded := tail - uint64(s.Outboxes.Waiting(route)); position < forwarded {
				found.Lost += forwarded - position
			} else if min(last.FirstEpoch, last.Epoch) > s.Outboxes.TargetEpoch(route).Number {
				// Messages came after a seal that this copy has not seen. A Withdraw may have given them the positions of these.
				found.Doubled, position = found.Doubled+position-forwarded, forwarded
			} else if position > tail {
				found.Doubled += position - tail
			}
			state.Offline(s).RenumberOutbox(route, position)
		}
		if found.Lost+found.Doubled > 0 {
			a.found.DeadLetters = append(a.found.DeadLetters, found)
		}
	}
}

// Destinations returns, in order, a state's queues and the topics of its durable subscriptions, other than temporary
// queues and wildcards.
func Destinations(s *state.State) (all []message.Destination) {
	for _, id := range s.Queues.At(state.Address{}) {
		d := s.Queues.Address(id).Destination
		if _, details := s.Queues.Describe(id); d.Kind == message.Queue && !d.Temporary() || details.Durable && !d.Wildcard() {
			all = append(all, d)
		}
	}
	slices.SortFunc(all, message.Destination.Compare)
	return slices.Compact(all)
}
