package partition

import (
	"context"

	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/partition/watch"
)

// This file is the API for Config.WhileLeading, through which package cluster/forward forwards outboxes and
// ends abandoned transactions.

// ID returns the partition's number.
func (l *Leader) ID() uint32 { return l.config.ID }

// Memory returns the node's budget.
func (l *Leader) Memory() *memory.Budget { return l.config.Memory }

// Changed returns a channel that closes when UnfinishedTransactions or Backlogs may next have something new.
func (l *Leader) Changed() <-chan struct{} { return l.workPending.Next() }

// UnfinishedTransactions returns the transactions that their clients' nodes have abandoned half-way.
func (l *Leader) UnfinishedTransactions() (inDoubt []state.InDoubtTx, committed []state.Branch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	inDoubt, committed = l.state.AbandonedTransactions()
	// Only what is still unfinished keeps its count.
	attempts := map[state.TxID]int64{}
	for _, d := range inDoubt {
		attempts[d.Tx] = l.attempts[d.Tx]
	}
	for _, b := range committed {
		attempts[b.Tx] = l.attempts[b.Tx]
	}
	l.attempts = attempts
	return inDoubt, committed
}

// Unresolved notes a failed attempt to end a transaction, which counts towards recovery_retries.
func (l *Leader) Unresolved(tx state.TxID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.attempts[tx]++
}

// Backlogs describes the outboxes that are not empty.
func (l *Leader) Backlogs() []state.Backlog {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state.Outboxes.Backlogs()
}

// OutboxEntry is a message in an outbox, with its stored form.
type OutboxEntry struct {
	state.OutboxEntry
	// Forward goes into the send, so that the target can drop repeats.
	Forward state.Forward
	// Data is read-only, unless it is over MaxCommandSize: then it was put together from parts for this caller.
	Data []byte
}

// TargetEpoch says where an outbox may be sent.
func (l *Leader) TargetEpoch(route state.Route) state.TargetEpoch {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state.Outboxes.TargetEpoch(route)
}

// Seal returns the command that makes an epoch's target partition refuse further entries of that epoch.
func (l *Leader) Seal(route state.Route, epoch state.TargetEpoch) *state.Seal {
	return &state.Seal{Source: l.config.ID, Incarnation: l.config.Incarnation, TargetEpoch: epoch.Number, Route: route}
}

// Operate applies a state.Retarget or a state.Withdraw. It fails with ErrStale or ErrNotLeader.
func (l *Leader) Operate(ctx context.Context, op state.Operation) error {
	return errorOf(l.operate(ctx, op))
}

// refusedEntry is the outbox entry that a full target last refused.
type refusedEntry struct{ epoch, position uint64 }

// TargetFull notes that a target was too full for an entry.
func (l *Leader) TargetFull(route state.Route, t state.Forward) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.refused[route] = refusedEntry{epoch: t.TargetEpoch, position: t.Position}
}

// awaitsCapacity reports whether an outbox's first entry was refused by a full target.
func (l *Leader) awaitsCapacity(route state.Route) bool {
	for first := range l.state.Outboxes.Entries(route, 0) {
		return l.refused[route] == refusedEntry{epoch: l.state.Outboxes.TargetEpoch(route).Number, position: first.Position}
	}
	return false
}

// OutboxEntries returns up to limit entries of an outbox, after a position that its target has committed. It
// returns none once the given target epoch has ended. It calls admit with the size of their messages before it reads any.
func (l *Leader) OutboxEntries(route state.Route, epoch state.TargetEpoch, after uint64, limit int, admit func(size int) error) ([]OutboxEntry, error) {
	var entries []OutboxEntry
	var bodies []body
	size := 0
	l.mu.Lock()
	for entry := range l.state.Outboxes.Entries(route, after) {
		if len(entries) == limit || size >= PageBytes || l.state.Outboxes.TargetEpoch(route) != epoch {
			break
		}
		if entry.Origin.Destination.Wildcard() {
			entry.Origin.Destination = l.state.Bodies.TopicOf(entry.Record, entry.Origin.Destination)
		}
		forward := state.Forward{
			Source: l.config.ID, Incarnation: l.config.Incarnation, TargetEpoch: epoch.Number, Position: entry.Position,
			First: len(entries) == 0, Subscription: route.Subscription, Expendable: route.Expendable,
		}
		b := bodyOf(l.state, entry.Record)
		entries, bodies = append(entries, OutboxEntry{OutboxEntry: entry, Forward: forward}), append(bodies, b)
		size += int(b.first.Length) + b.restSize()
	}
	l.mu.Unlock()

	err := admit(size)
	for i := 0; i < len(entries) && err == nil; i++ {
		entries[i].Data, err = l.bodies.read(bodies[i])
	}
	return entries, err
}

// Forwarded drops an outbox up to a position, with the next round.
func (l *Leader) Forwarded(route state.Route, position uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.forwarded[route] = max(l.forwarded[route], position)
	watch.Wake(l.wake)
}
