package partition

import (
	"crypto/sha256"
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
)

// Queries reads a replica's state and changes nothing. A query that returns an error needs the leader, and fails
// with ErrNotLeader on another replica. The others answer from what this replica has applied, which may lag.
type Queries struct{ m *machine }

// Stats is what a replica has applied so far.
type Stats struct {
	Queues, Subscriptions []state.QueueStats
	// Unfinished counts transactions that are prepared, or decided and not yet finished everywhere.
	Unfinished int
}

// Stats describes the replica's queues.
func (qs Queries) Stats() Stats {
	qs.m.mu.Lock()
	defer qs.m.mu.Unlock()
	s := qs.m.state
	prepared, decided, _ := s.Transactions.Counts()
	return Stats{Queues: s.Queues.Stats(), Subscriptions: s.Queues.SubscriptionStats(), Unfinished: prepared + decided}
}

// Digest hashes the replica's state. Replicas that have applied the same entries agree on it.
func (qs Queries) Digest() [sha256.Size]byte {
	qs.m.mu.Lock()
	snapshot := qs.m.state.Snapshot()
	qs.m.mu.Unlock()
	return snapshot.Digest()
}

// Versions says which settings and deletions this replica has applied.
func (qs Queries) Versions() map[message.Destination]state.Version {
	qs.m.mu.Lock()
	defer qs.m.mu.Unlock()
	return qs.m.state.Policies.Versions()
}

// VersionOf is the Number that Versions has for one destination.
func (qs Queries) VersionOf(d message.Destination) uint64 {
	qs.m.mu.Lock()
	defer qs.m.mu.Unlock()
	return qs.m.state.Policies.VersionOf(d)
}

// Retirements describes the tombstones of deleted destinations; see state.Policies.Tombstones.
func (qs Queries) Retirements() (some bool, lapsed uint64) {
	qs.m.mu.Lock()
	defer qs.m.mu.Unlock()
	return qs.m.state.Policies.Tombstones()
}

// Unsubscribed returns those of some subscriptions that do not exist here.
func (qs Queries) Unsubscribed(subscriptions []state.Address) (gone []state.Address, err error) {
	err = qs.m.leading(func(l *Leader) { gone = slices.DeleteFunc(slices.Clone(subscriptions), l.state.Queues.Subscribed) })
	return gone, err
}

// Transits counts the messages in outboxes.
func (qs Queries) Transits() (all []state.OutboxCount, err error) {
	err = qs.m.leading(func(l *Leader) { all = l.state.Outboxes.Counts() })
	return all, err
}
