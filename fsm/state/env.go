package state

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/quoratemq/quorate/fsm/format"
)

const (
	// CleanupMillis is how much of a leader's monotonic time passes between two Cleanup operations.
	CleanupMillis = 30_000
	// RememberedCleanups is how long resends, commits and fences are remembered: an hour, unless there are too many.
	RememberedCleanups = 120

	// timedPerEntry bounds the delays, the expiries and the deleted messages that one entry handles.
	timedPerEntry = 4096
	// maxScanned bounds how many records of the schedule or of outboxes one listing, or one entry, looks through.
	maxScanned = 1 << 16
)

// env is what every part knows of the entry that is being applied.
type env struct {
	// An entry keeps the meaning that its version gave it, so a change to what an existing command does depends on this.
	version  format.Version
	now      int64  // in epoch milliseconds
	cleanups uint64 // counts Cleanup operations: a coarse clock that no jump of the wall clock can move
	spent    effort
	observer Observer
}

// effort counts the records that the current entry has handled, for each kind of work that has a bound per entry.
type effort struct{ dropped, discarded, searched, expired, settled, destroyed int }

// aged reports whether at least so many cleanups have run since the one with the number since.
func (e *env) aged(since, cleanups uint64) bool { return e.cleanups-since >= cleanups }

// Observer learns, in log order, what applying entries did. It must not change the state.
type Observer interface {
	// Applied reports the result of a session's command, which is valid only during the call.
	Applied(session SessionID, sequence uint64, command Command, result Result)
	// Operated reports the result of a leader's own operation.
	Operated(token uint64, result Result)
	// Delivered reports that a message was delivered to a consumer.
	Delivered(consumer ConsumerKey, unacked Unacked)
	// SessionEnded reports that a session expired or was replaced.
	SessionEnded(session SessionID)
	// ConsumerClosed reports that a consumer takes no more deliveries.
	ConsumerClosed(consumer ConsumerKey)
	// Deliverable reports that a queue may have something new to deliver.
	Deliverable(queue QueueID)
	// Requeued reports that a message is ready again under the SortKey that it had.
	Requeued(queue QueueID, sortKey SortKey)
	// WorkPending reports that there may be new outbox entries or AbandonedTransactions.
	WorkPending()
}

// NopObserver ignores everything. An observer that wants only some events can embed it.
var NopObserver Observer = nopObserver{}

type nopObserver struct{}

func (nopObserver) Applied(SessionID, uint64, Command, Result) {}
func (nopObserver) Operated(uint64, Result)                    {}
func (nopObserver) Delivered(ConsumerKey, Unacked)             {}
func (nopObserver) SessionEnded(SessionID)                     {}
func (nopObserver) ConsumerClosed(ConsumerKey)                 {}
func (nopObserver) Deliverable(QueueID)                        {}
func (nopObserver) Requeued(QueueID, SortKey)                  {}
func (nopObserver) WorkPending()                               {}

// sorted walks a map in key order, as every replica must. The loop body may delete entries.
func sorted[K cmp.Ordered, V any](m map[K]V) iter.Seq2[K, V] { return sortedBy(m, cmp.Compare[K]) }

func sortedBy[K comparable, V any](m map[K]V, compare func(a, b K) int) iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for _, k := range slices.SortedFunc(maps.Keys(m), compare) {
			if v, ok := m[k]; ok && !yield(k, v) {
				return
			}
		}
	}
}

func without[T comparable](list []T, item T) []T {
	return slices.DeleteFunc(list, func(other T) bool { return other == item })
}
