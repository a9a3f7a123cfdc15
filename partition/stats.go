package partition

import (
	"runtime"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
)

const (
	// StallTime is how long a queue must have both ready messages and an idle consumer to count as Stalled.
	StallTime = 10 * time.Second

	// MaxTransactions bounds the answer of Transactions.
	MaxTransactions = 10_000

	// statsPerStep is how many queues are described while the partition's mutex is held.
	statsPerStep = 1024
)

// Reason is why a queue delivers nothing.
type Reason string

// The reasons.
const (
	ReasonEmpty          Reason = "empty"           // it has no message that is ready or scheduled
	ReasonDelayed        Reason = "delayed"         // its messages, or the one that is next in order, wait for their time
	ReasonSuspended      Reason = "suspended"       // the setting
	ReasonTopicSuspended Reason = "topic-suspended" // its ready messages came through a wildcard, from suspended topics
	ReasonNoConsumer     Reason = "no-consumer"     // none is open
	ReasonNoCredit       Reason = "no-credit"       // none that may be served asks for more
	ReasonMaxUnacked     Reason = "max-unacked"     // that many await acknowledgement
	ReasonInOrder        Reason = "in-order"        // the one before has not been acknowledged
	ReasonBusyGroup      Reason = "busy-group"      // the groups of the ready messages are with other consumers, or wait for a retry
	ReasonNoMatch        Reason = "no-match"        // no selector matches a ready message
)

// StatsQuery chooses the queues and subscriptions to describe. The zero Address means all.
type StatsQuery struct {
	Address state.Address
	History bool
	// NoReasons leaves out the Reasons, which are most of the answer for an idle queue.
	NoReasons bool
}

// DestinationStats describes one queue or subscription.
type DestinationStats struct {
	state.QueueStats
	state.QueueDetails
	// Receivers counts the consumers that have credit.
	Receivers int          `cbor:",omitempty"`
	History   []state.Hour `cbor:",omitempty"`
	// Reasons is empty while messages flow, or should.
	Reasons []Reason `cbor:",omitempty"`
	// Stalled says that messages have been ready for StallTime and none was delivered, though a
	// consumer holds nothing and no setting, selector or group prevents it.
	Stalled bool `cbor:",omitempty"`
	// Refusal is state.NoSpace or state.Backlogged while its sends are refused for want of disk space.
	Refusal state.Status `cbor:",omitempty"`
}

// DestinationStats describes queues and subscriptions, oldest first. Entries are applied between its steps.
func (qs Queries) DestinationStats(q StatsQuery) (all []DestinationStats, err error) {
	var ids []state.QueueID
	step := func(l *Leader) {
		now, count := l.term.Wall(time.Now()).UnixMilli(), min(len(ids), statsPerStep)
		for _, id := range ids[:count] {
			if !l.state.Queues.Live(id) {
				continue
			}
			f := l.stats(id, now)
			if q.History {
				f.History = l.state.Queues.History(id, now)
			}
			if q.NoReasons {
				f.Reasons = nil
			}
			all = append(all, f)
		}
		ids = ids[count:]
	}
	err = qs.m.leading(func(l *Leader) {
		ids = l.state.Queues.At(q.Address)
		all = slices.Grow(all, len(ids))
		step(l)
	})
	for len(ids) > 0 && err == nil {
		runtime.Gosched() // lets a waiter have the mutex
		err = qs.m.leading(step)
	}
	return all, err
}

// Refusal returns DestinationStats.Refusal, also for a topic that has no subscription of its own.
func (qs Queries) Refusal(d message.Destination) (status state.Status, err error) {
	err = qs.m.leading(func(l *Leader) { status = l.state.Refusals.Of(d) })
	return status, err
}

// demand sums up a queue's open consumers.
type demand struct {
	receivers int
	// Of those that may be served:
	plain, selective, idle bool // one has credit and no selector; one has credit and a selector; one has nothing unacknowledged
	matched                bool // a selector has found a message, which is not delivered yet
	searching              bool // a selector has not seen every message
}

func (l *Leader) demandOf(id state.QueueID, supply state.Supply) (d demand) {
	for _, s := range l.state.Consumers.Of(id) {
		f := l.dispatcher.receivers[s.Key]
		if f != nil && f.hasCredit() {
			d.receivers++
		}
		if s.Closed || supply.Exclusive && s.Key != supply.Sole {
			continue
		}
		d.idle = d.idle || s.Held == 0
		switch {
		case f == nil || !f.hasCredit():
		case f.search == nil:
			d.plain = true
		default:
			matched, searching := f.search.progress(l.state, f)
			d.selective, d.matched, d.searching = true, d.matched || matched, d.searching || searching
		}
	}
	return d
}

func (l *Leader) stats(id state.QueueID, now int64) (f DestinationStats) {
	s := l.state
	f.QueueStats, f.QueueDetails = s.Queues.Describe(id)
	supply := s.Queues.Supply(id)
	d := l.demandOf(id, supply)
	f.Receivers, f.Refusal = d.receivers, s.Refusals.Of(s.Queues.Address(id).Destination)
	because := func(reason Reason, holds bool) {
		if holds {
			f.Reasons = append(f.Reasons, reason)
		}
	}
	config := s.Queues.Settings(id)
	paused := supply.Allowance == 0 && !config.Suspended
	offered := f.Ready > 0 && supply.Allowance > 0
	because(ReasonSuspended, config.Suspended)
	because(ReasonEmpty, f.Ready+f.Scheduled == 0)
	because(ReasonDelayed, f.Ready == 0 && f.Scheduled > 0 || paused && f.Held == 0)
	because(ReasonNoConsumer, f.Consumers == 0)
	because(ReasonNoCredit, f.Consumers > 0 && !d.plain && !d.selective)
	because(ReasonInOrder, paused && config.InOrder && f.Held > 0)
	because(ReasonMaxUnacked, paused && !config.InOrder)
	because(ReasonBusyGroup, offered && supply.Grouped && (d.plain || d.matched))
	passedOver := offered && d.selective && !d.plain && !d.matched && !d.searching
	because(ReasonNoMatch, passedOver && f.Topic == "")
	because(ReasonTopicSuspended, passedOver && f.Topic != "")

	// A queue without credit may still be stalled, because lost credit looks the same as none.
	excused := slices.ContainsFunc(f.Reasons, func(r Reason) bool { return r != ReasonNoCredit })
	f.Stalled = d.idle && !excused && now-max(f.LastDelivered, s.Queues.ReadySince(id)) >= StallTime.Milliseconds()
	return f
}

// Subscriber is a consumer. One with Credit is a receiver.
type Subscriber struct {
	state.Subscriber
	// Subscription is the key of the one that it consumes from, if any.
	Subscription string
	// Credit is how many more messages its node asks for.
	Credit uint64
}

// Subscribers lists the consumers at an address. The zero Address means all.
func (qs Queries) Subscribers(a state.Address) (all []Subscriber, err error) {
	err = qs.m.leading(func(l *Leader) {
		for _, id := range l.state.Queues.At(a) {
			for _, s := range l.state.Consumers.Of(id) {
				listed := Subscriber{Subscriber: s, Subscription: l.state.Queues.Address(id).Subscription}
				if f := l.dispatcher.receivers[s.Key]; f != nil && f.hasCredit() {
					listed.Credit = f.limit.Number - f.delivered.Number
				}
				all = append(all, listed)
			}
		}
	})
	return all, err
}

// Transaction is this partition's part in a transaction that is past its prepare.
type Transaction struct {
	state.Unfinished
	// Attempts counts the present leader's failed attempts to end it.
	Attempts int64
	// Stuck says that those have reached recovery_retries. The leader goes on trying.
	Stuck bool
}

// Transactions lists the oldest MaxTransactions.
func (qs Queries) Transactions() (all []Transaction, err error) {
	err = qs.m.leading(func(l *Leader) {
		for _, u := range l.state.Transactions.List(MaxTransactions) {
			attempts := l.attempts[u.Tx]
			all = append(all, Transaction{Unfinished: u, Attempts: attempts, Stuck: attempts > 0 && attempts >= u.Retries})
		}
	})
	return all, err
}
