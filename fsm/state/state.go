package state

import (
	"cmp"
	"slices"

	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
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
	Refusals     *Refusals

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
	s := &State{env: e, arrivals: &arrivals{env: e}}
	s.temporaries = &temporaries{env: e, owners: map[message.Destination]uint64{}, former: map[string][]formerName{}, users: map[uint64][]userCount{}}
	s.inbox = &inbox{env: e, receipts: map[ForwardSource]Receipt{}}
	s.Refusals = &Refusals{backlogged: map[message.Destination]bool{}}
	s.Bodies = &Bodies{chunked: map[Ref]*chunkedBody{}}
	s.Policies = &Policies{
		env: e, byDestination: map[message.Destination]*policy{}, keyed: map[message.Destination]struct{}{},
		tombstones: map[message.Destination]tombstone{},
	}
	s.Queues = &Queues{
		env: e, arrivals: s.arrivals, temporaries: s.temporaries, policies: s.Policies,
		byID: map[QueueID]*queue{}, byName: map[string]*queue{}, byKey: map[string]*queue{},
		topics: topics{byName: map[string]*subscriberSet{}},
	}
	s.Outboxes = &Outboxes{env: e, bodies: s.Bodies, queues: s.Queues, byRoute: map[Route]*outbox{}, jobs: map[JobID]*job{}}
	s.store = &messageStore{env: e, arrivals: s.arrivals, bodies: s.Bodies, queues: s.Queues, outboxes: s.Outboxes, extraFailures: map[SortKey]int64{}}
	s.Consumers = &Consumers{env: e, bodies: s.Bodies, queues: s.Queues, store: s.store, byKey: map[ConsumerKey]*consumer{}}
	s.Transactions = &Transactions{
		env: e, bodies: s.Bodies, policies: s.Policies, queues: s.Queues, store: s.store,
		prepared: map[TxID]*transaction{}, decisions: map[TxID]*decision{}, aborted: map[TxID]uint64{},
		xa: map[string]*xaTransaction{}, enlisted: map[TxID]bool{}, xaOutcomes: map[string]xaOutcome{},
	}
	s.Clients = &Clients{
		env: e, temporaries: s.temporaries, queues: s.Queues, consumers: s.Consumers, transactions: s.Transactions,
		sessions: map[SessionID]*session{}, byID: map[uint64]*client{}, claims: map[string]*claim{}, producers: newProducers(),
	}
	return s
}

// Observe sets the observer; nil removes it.
func (s *State) Observe(o Observer) { s.env.observer = cmp.Or(o, NopObserver) }

// Version returns the version of the latest entry, or of the snapshot if none has followed it.
func (s *State) Version() format.Version { return s.env.version }

// Time returns the time of the latest entry, in epoch milliseconds.
func (s *State) Time() int64 { return s.env.now }

// advance moves time forward, never back, and handles what has come due.
func (s *State) advance(now int64) {
	if now/hourMillis > s.env.now/hourMillis {
		s.Queues.closeHour(now)
	}
	s.env.now = max(s.env.now, now)
	s.Clients.destroyLeft()
	s.store.clearDeleted()
	s.store.settleSome(timedPerEntry)
	s.Consumers.failOverdue()
	s.store.releaseDue()
	s.store.expireDue()
}

// NextDue returns the time at which an entry, even an empty one, would release, expire, fail, settle or discard a
// message, or delete a temporary destination.
func (s *State) NextDue() (at int64, ok bool) {
	if s.store.clearing.Len()+s.store.settling.Len()+s.Clients.leaving.Len() > 0 {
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
	return len(s.temporaries.former)+len(s.Clients.byID)+len(s.Policies.tombstones)+len(s.Outboxes.jobs) > 0 || s.Clients.forgot.some() ||
		s.Clients.producers.count() > 0 ||
		len(ts.prepared)+len(ts.decisions)+len(ts.aborted)+len(ts.xa)+len(ts.xaOutcomes) > 0 || s.Policies.DuplicateKeys() > 0
}

// Usage counts the messages in all queues, subscriptions and outboxes. One that several hold counts for each.
func (s *State) Usage() (messages, bytes int64) {
	for _, q := range s.Queues.nonEmpty() {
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

// EachRecord visits every record that belongs to a queue, in no order: ready, scheduled, with a consumer, or sent or
// acknowledged in an unfinished transaction. It leaves out the outboxes.
func (s *State) EachRecord(visit func(QueueID, Record)) {
	for id, q := range s.Queues.byID {
		for r := range q.ready.All() {
			visit(id, r)
		}
		for _, u := range q.unacked() {
			visit(id, u.Record)
		}
	}
	others := slices.Collect(s.store.schedule.All())
	for _, tx := range s.Clients.unfinishedTransactions() {
		others = append(append(others, tx.sends...), tx.acks...)
	}
	for _, m := range others {
		if s.Queues.byID[m.queue] != nil {
			visit(m.queue, m.record)
		}
	}
}
