package partition

import (
	"context"

	"github.com/quoratemq/quorate/fsm/state"
)

// What a leader's Duties use to finish work that involves other partitions.

// ID returns the partition's number.
func (l *Leader) ID() uint32 { return l.p.config.ID }

// Partition returns the replica that leads.
func (l *Leader) Partition() *Partition { return l.p }

// Changed receives when Errands or Backlogs may have something new.
func (l *Leader) Changed() <-chan struct{} { return l.errand }

// AbandonedTransactions returns the transactions that their drivers have left unfinished.
func (l *Leader) UnfinishedTransactions() (doubts []state.InDoubtTx, committed []state.Branch) {
	l.p.mu.Lock()
	defer l.p.mu.Unlock()
	doubts, committed = l.p.state.AbandonedTransactions()
	// Only what is still unfinished keeps its count.
	attempts := map[state.TxID]int64{}
	for _, d := range doubts {
		attempts[d.Tx] = l.attempts[d.Tx]
	}
	for _, b := range committed {
		attempts[b.Tx] = l.attempts[b.Tx]
	}
	l.attempts = attempts
	return doubts, committed
}

// Unresolved notes a failed attempt to end a transaction, which counts towards recovery_retries.
func (l *Leader) Unresolved(tx state.TxID) {
	l.p.mu.Lock()
	defer l.p.mu.Unlock()
	l.attempts[tx]++
}

// Backlogs describes the outboxes that hold letters.
func (l *Leader) Backlogs() []state.Backlog {
	l.p.mu.Lock()
	defer l.p.mu.Unlock()
	return l.p.state.Outboxes.Backlogs()
}

// OutboxEntry is a message in an outbox, with its stored form.
type OutboxEntry struct {
	state.OutboxEntry
	// Forward is what to send it under.
	Forward state.Forward
	Data    []byte
}

// TargetEpoch says where an outbox may be sent.
func (l *Leader) TargetEpoch(route state.Route) state.TargetEpoch {
	l.p.mu.Lock()
	defer l.p.mu.Unlock()
	return l.p.state.Outboxes.TargetEpoch(route)
}

// Seal returns the command that ends a leg in its partition.
func (l *Leader) Seal(route state.Route, leg state.TargetEpoch) *state.Seal {
	return &state.Seal{Source: l.p.config.ID, Incarnation: l.p.config.Incarnation, TargetEpoch: leg.Number, Route: route}
}

// Retarget begins an outbox's next leg. It fails with ErrStale or ErrNotLeader.
func (l *Leader) Retarget(ctx context.Context, s state.Retarget) error {
	return l.p.perform(ctx, &s, ErrInUse)
}

// Withdraw takes letters out of an outbox again. It fails with ErrStale or ErrNotLeader.
func (l *Leader) Withdraw(ctx context.Context, w state.Withdraw) error {
	return l.p.perform(ctx, &w, ErrInUse)
}

// refusedLetter is the one that a route's target last had no room for.
type refusedLetter struct{ leg, position uint64 }

// TargetFull notes that a target was too full for a letter.
func (l *Leader) TargetFull(route state.Route, t state.Forward) {
	l.p.mu.Lock()
	defer l.p.mu.Unlock()
	l.noRoom[route] = refusedLetter{leg: t.TargetEpoch, position: t.Position}
}

// awaitsRoom reports whether a route's first letter was refused for want of room.
func (l *Leader) awaitsRoom(route state.Route) bool {
	for first := range l.p.state.Outboxes.Entries(route, 0) {
		return l.noRoom[route] == refusedLetter{leg: l.p.state.Outboxes.TargetEpoch(route).Number, position: first.Position}
	}
	return false
}

// OutboxEntries returns up to limit letters of an outbox, after a position up to which its target
// has committed it. They are for the partition of a leg, and there are none once that is over.
func (l *Leader) OutboxEntries(route state.Route, leg state.TargetEpoch, after uint64, limit int) ([]OutboxEntry, error) {
	var letters []OutboxEntry
	var bodies []body
	l.p.mu.Lock()
	for letter := range l.p.state.Outboxes.Entries(route, after) {
		if len(letters) == limit || l.p.state.Outboxes.TargetEpoch(route) != leg {
			break
		}
		if letter.Origin.Destination.Wildcard() {
			letter.Origin.Destination = l.p.state.Bodies.TopicOf(letter.Record, letter.Origin.Destination)
		}
		transfer := state.Forward{
			Source: l.p.config.ID, Incarnation: l.p.config.Incarnation, TargetEpoch: leg.Number, Position: letter.Position,
			First: len(letters) == 0, Subscription: route.Subscription, Expendable: route.Expendable,
		}
		letters, bodies = append(letters, OutboxEntry{OutboxEntry: letter, Forward: transfer}), append(bodies, l.p.bodyOf(letter.Record))
	}
	l.p.mu.Unlock()

	size := 0
	for i := range letters {
		if size >= pageBytes {
			return letters[:i], nil
		}
		data, err := l.p.read(bodies[i])
		if err != nil {
			return nil, err
		}
		letters[i].Data, size = data, size+len(data)
	}
	return letters, nil
}

// Forwarded drops an outbox up to a position, with the next round.
func (l *Leader) Forwarded(route state.Route, position uint64) {
	l.p.mu.Lock()
	defer l.p.mu.Unlock()
	l.transferred[route] = max(l.transferred[route], position)
	signal(l.wake)
}
