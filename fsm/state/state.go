package state

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
)

// State is one partition's replicated state.
type State struct {
	Bodies       *Bodies
	Policies     *Policies
	Queues       *Queues
	Consumers    *Consumers
	Clients      *Clients
	Outboxes     *Outboxes
	Transactions *Transactions
	observer     Observer
	history      *chronicle // nil unless Remember was called; not part of a snapshot

	// entryVersion is that of the entry being applied. An entry keeps the meaning that its
	// version gave it, so a change to what an existing command does depends on this.
	entryVersion format.Version

	now       int64  // the latest entry's time, in epoch milliseconds
	sweeps    uint64 // a coarse clock that no wall-clock jump can move
	serial    uint64 // the last one used in a Place
	lastQueue QueueID
	marks     []mark // oldest first

	sessions map[SessionID]*session
	clients  map[uint64]*client
	claims   map[string]*claim

	queues        map[QueueID]*queue
	named         map[string]*queue   // point-to-point queues
	subscriptions map[string]*queue   // by key; private subscriptions have none
	topics        map[string][]*queue // subscriptions by exact topic, oldest first
	wildcards     []*queue            // oldest first
	temporaries   map[message.Destination]uint64
	namesakes     namesakes

	policies   map[message.Destination]*policy
	pessimists int // how many of them are pessimistic
	retired    map[message.Destination]retirement
	lapsed     uint64 // the highest version that has left retired

	suspended   []string // the suspended topics, in order
	suspensions uint64   // counts the changes of that; not part of a snapshot
	topicNotes  ordered[topicNote]

	alarms       ordered[alarm]
	moreFailures map[SortKey]int64 // beyond what a record can count
	schedule     ordered[scheduled]
	expiries     ordered[expiry]
	clearing     ordered[QueueID] // deleted queues that still have a backlog
	chunked      map[Ref]*chunkedBody

	outboxes    map[Route]*outbox
	transferred map[inlet]receipt
	jobs        map[JobID]*job

	prepared   map[TxID]*transaction
	decisions  map[TxID]*decision
	tombstones map[TxID]uint64 // aborted on request, with the sweep when
	globals    map[string]*global
	enlisted   map[TxID]struct{}
	concluded  map[string]conclusion

	// These last for one entry.
	spent   effort
	targets []*queue
	cold    []uint64
	unread  []unread
	scratch message.Message
	decoder Decoder
}

// effort counts the records that one entry has dealt with, where their number has a bound.
type effort struct{ pushedOut, discarded, searched, expired int }

// New returns an empty state.
func New() *State {
	s := &State{
		observer:      unobserved{},
		entryVersion:  format.V2,
		sessions:      map[SessionID]*session{},
		clients:       map[uint64]*client{},
		claims:        map[string]*claim{},
		queues:        map[QueueID]*queue{},
		named:         map[string]*queue{},
		subscriptions: map[string]*queue{},
		topics:        map[string][]*queue{},
		temporaries:   map[message.Destination]uint64{},
		namesakes:     newNamesakes(),
		chunked:       map[Ref]*chunkedBody{},
		policies:      map[message.Destination]*policy{},
		retired:       map[message.Destination]retirement{},
		moreFailures:  map[SortKey]int64{},
		outboxes:      map[Route]*outbox{},
		transferred:   map[inlet]receipt{},
		jobs:          map[JobID]*job{},
		prepared:      map[TxID]*transaction{},
		decisions:     map[TxID]*decision{},
		tombstones:    map[TxID]uint64{},
		globals:       map[string]*global{},
		enlisted:      map[TxID]struct{}{},
		concluded:     map[string]conclusion{},
	}
	s.Bodies = (*Bodies)(s)
	s.Policies = (*Policies)(s)
	s.Queues = (*Queues)(s)
	s.Consumers = (*Consumers)(s)
	s.Clients = (*Clients)(s)
	s.Outboxes = (*Outboxes)(s)
	s.Transactions = (*Transactions)(s)
	return s
}

// Observer learns, in log order, what applying entries did. It must not change the state.
type Observer interface {
	// Applied reports the result of a session's command.
	Applied(session SessionID, sequence uint64, command Command, result Result)
	// Operated reports the result of a leader's own operation.
	Operated(token uint64, result Result)
	// Delivered reports that a consumer now holds a message.
	Delivered(consumer ConsumerKey, holding Unacked)
	// SessionEnded reports that a session expired or was replaced.
	SessionEnded(session SessionID)
	// ConsumerClosed reports that a consumer takes no more deliveries.
	ConsumerClosed(consumer ConsumerKey)
	// Deliverable reports that a queue may have something new to deliver.
	Deliverable(queue QueueID)
	// Requeued reports that a message is ready again at an old place.
	Requeued(queue QueueID, place SortKey)
	// WorkPending reports that an outbox or AbandonedTransactions may have something new.
	WorkPending()
}

// Observe sets the observer; nil removes it.
func (s *State) Observe(o Observer) {
	if o == nil {
		o = unobserved{}
	}
	s.observer = o
}

type unobserved struct{}

func (unobserved) Applied(SessionID, uint64, Command, Result) {}
func (unobserved) Operated(uint64, Result)                    {}
func (unobserved) Delivered(ConsumerKey, Unacked)             {}
func (unobserved) SessionEnded(SessionID)                     {}
func (unobserved) ConsumerClosed(ConsumerKey)                 {}
func (unobserved) Deliverable(QueueID)                        {}
func (unobserved) Requeued(QueueID, SortKey)                  {}
func (unobserved) WorkPending()                               {}

// sorted walks a map in key order. The loop body may delete entries.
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
