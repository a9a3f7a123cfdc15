package state

import (
	"slices"

	"github.com/quoratemq/quorate/fsm/format"
)

// State is one partition's replicated state. It connects the parts, and runs what needs several of them.
type State struct {
	Clients      *Clients
	Transactions *Transactions
	Consumers    *Consumers
	Outboxes     *Outboxes
	Queues       *Queues
	Policies     *Policies
	Bodies       *Bodies

	store       *messageStore
	inbox       *inbox
	temporaries *temporaries
	arrivals    *arrivals
	env         *env

	// These spare each Send an allocation.
	targets []*queue
	decoder Decoder
}

// New returns an empty state.
func New() *State {
	e := &env{version: format.V2, observer: NopObserver}
	s := &State{env: e, arrivals: &arrivals{env: e}, temporaries: newTemporaries(e), inbox: newInbox(e), Bodies: newBodies(), Policies: newPolicies(e)}
	s.Queues = newQueues(e, s.arrivals, s.temporaries, s.Policies)
	s.Outboxes = newOutboxes(e, s.Bodies, s.Queues)
	s.store = newMessageStore(e, s.arrivals, s.Bodies, s.Queues, s.Outboxes)
	s.Consumers = newConsumers(e, s.Bodies, s.Queues, s.store)
	s.Transactions = newTransactions(e, s.Bodies, s.Policies, s.Queues, s.store)
	s.Clients = newClients(e, s.temporaries, s.Queues, s.Consumers, s.Transactions)
	return s
}

// Observe sets the observer; nil removes it.
func (s *State) Observe(o Observer) {
	if o == nil {
		o = NopObserver
	}
	s.env.observer = o
}

// Version is the version of the last Configure or Delete of a destination.
type Version struct {
	Number  uint64
	Deleted bool
}

// Time returns the time of the latest entry, in epoch milliseconds.
func (s *State) Time() int64 { return s.env.now }

// advance moves time forward, never back, and handles what has come due.
func (s *State) advance(now int64) {
	if now/hourMillis > s.env.now/hourMillis {
		s.Queues.closeHour(now)
	}
	s.env.now = max(s.env.now, now)
	s.store.clearDeleted()
	s.Consumers.failOverdue()
	s.store.releaseDue()
	s.store.expireDue()
}

// NextDue returns the time at which an entry, even an empty one, would release, expire, fail or discard a message.
func (s *State) NextDue() (at int64, ok bool) {
	if s.store.clearing.Len() > 0 {
		return 0, true
	}
	if m, delayed := s.store.schedule.First(); delayed {
		at, ok = m.due, true
	}
	if e, expiring := s.store.expiries.First(); expiring && (!ok || e.at < at) {
		at, ok = e.at, true
	}
	if a, set := s.Consumers.ackTimers.First(); set && (!ok || a.at < at) {
		at, ok = a.at, true
	}
	return at, ok
}

// cleanup forgets what is remembered for a limited time and has passed it.
func (s *State) cleanup() {
	s.env.cleanups++
	s.temporaries.cleanup()
	s.Clients.cleanup()
	s.Policies.cleanup()
	s.Outboxes.cleanup()
	s.Transactions.cleanup()
}

// NeedsCleanup reports whether the state remembers anything that a later Cleanup would forget.
func (s *State) NeedsCleanup() bool {
	ts := s.Transactions
	return len(s.temporaries.former)+len(s.Clients.byID)+len(s.Policies.tombstones)+len(s.Outboxes.jobs) > 0 ||
		len(ts.prepared)+len(ts.decisions)+len(ts.aborted)+len(ts.xa)+len(ts.xaOutcomes) > 0 || s.Policies.DuplicateKeys() > 0
}

// Usage counts the messages in all queues, subscriptions and outboxes. One that several hold counts for each.
func (s *State) Usage() (messages, bytes int64) {
	for _, q := range s.Queues.byID {
		messages, bytes = messages+int64(q.depth), bytes+int64(q.bytes)
	}
	for _, box := range s.Outboxes.byRoute {
		messages, bytes = messages+int64(box.entries.Len()), bytes+int64(box.bytes)
	}
	return messages, bytes
}

// Messages counts the messages in lasting queues, durable subscriptions and outboxes.
func (s *State) Messages() uint64 {
	n := 0
	for _, box := range s.Outboxes.byRoute {
		n += box.entries.Len()
	}
	for _, q := range s.Queues.byID {
		if q.lasting() {
			n += q.depth
		}
	}
	return uint64(n)
}

// Records yields every record that belongs to a queue, in no order: ready, scheduled, with a consumer, or sent or
// acknowledged in an unfinished transaction. It leaves out the outboxes.
func (s *State) Records(yield func(QueueID, Record) bool) {
	others := slices.Collect(s.store.schedule.All())
	for _, tx := range s.Clients.unfinishedTransactions() {
		others = append(append(others, tx.sends...), tx.acks...)
	}
	for id, q := range s.Queues.byID {
		for _, u := range q.unacked() {
			others = append(others, queuedRecord{queue: id, record: u.Record})
		}
		for r := range q.ready.All() {
			if !yield(id, r) {
				return
			}
		}
	}
	for _, m := range others {
		if s.Queues.byID[m.queue] != nil && !yield(m.queue, m.record) {
			return
		}
	}
}
