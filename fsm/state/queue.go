package state

import (
	"iter"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/ordered"
)

// QueueID names a queue or a subscription within its partition. It is never reused.
type QueueID uint64

// OrderKey implements ordered.Item.
func (id QueueID) OrderKey() ordered.Key { return ordered.Key{Minor: uint64(id)} }

// queue is a point-to-point queue, or the messages of one subscription.
type queue struct {
	id           QueueID
	name         string        // empty for a subscription
	subscription *subscription // nil for a point-to-point queue
	// A deleted queue takes nothing in, and stays until it is cleared and its consumers have settled.
	deleted  bool
	searched Cursor // how far clearing has come in the schedule
	policy   *policy

	ready     ordered.Set[Record]
	consumers ordered.Set[*consumer] // oldest first; closed ones too, while they hold messages
	lastRank  uint64
	groups    map[uint32]*group
	returned  ordered.Set[location] // the records that a late acknowledgement may name

	settlements []*settlement // oldest first
	returning   int           // those of them that do not consume their records

	scheduled int
	depth     int // all records: ready, scheduled, held, or acknowledged in a transaction
	bytes     uint64
	// The sends to it that are staged, which means in an unfinished transaction.
	reserved      int
	reservedBytes uint64
	// The scheduled records that wait to be redelivered.
	retrying       int
	retryingGroups map[uint32]int
	ackTimer       int64 // zero if none is set

	totals   Totals
	hours    []Hour
	hourBase Totals // totals as the current hour began

	lastEnqueued, lastDelivered, lastClosed int64

	// These are not in snapshots, and no entry depends on them.
	listed    bool  // it is in Queues.holding
	idleSince int64 // its last use, when Queues.Idle last gave it
}

// location says where a returned message is now, for a LateAck. number is zero unless a consumer has it. Fingerprints
// can repeat: a wildcard producer gives one ID to its message in every topic.
type location struct {
	fingerprint uint64
	sortKey     SortKey
	consumer    ConsumerKey
	number      uint64
}

func (at location) OrderKey() ordered.Key {
	return ordered.Key{Major: at.fingerprint, Minor: uint64(at.sortKey)}
}

func newQueue(id QueueID, name string, sub *subscription) *queue {
	return &queue{id: id, name: name, subscription: sub, groups: map[uint32]*group{}, retryingGroups: map[uint32]int{}}
}

// track notes which delivery, if any, a returned record is now part of.
func (q *queue) track(r Record, holder ConsumerKey, number uint64) {
	if r.flags&flagReturned != 0 {
		q.returned.Insert(location{fingerprint: r.Fingerprint, sortKey: r.SortKey, consumer: holder, number: number})
	}
}

// Address names a queue; a subscription, by its key; or, with a topic and no key, all of that topic's subscriptions.
type Address struct {
	Destination  message.Destination
	Subscription string
}

func (a *Address) code(f *codec.Coder) { f.Fields(a.Destination.Code, &a.Subscription) }

func (q *queue) address() Address {
	if q.subscription != nil {
		return Address{Destination: q.subscription.destination(), Subscription: q.subscription.Key}
	}
	return Address{Destination: message.Destination{Kind: message.Queue, Name: q.name}}
}

// Receives reports whether messages can be forwarded to a: a queue or topic that is not temporary, or a subscription to
// one.
func (a Address) Receives() bool {
	d := a.Destination
	return d.Name != "" && !d.Temporary() && !d.Wildcard() && (d.Kind == message.Topic || a.Subscription == "")
}

// Covers reports whether a names other, or is the topic of which other is a subscription.
func (a Address) Covers(other Address) bool {
	if a.Subscription != "" {
		return a.Subscription == other.Subscription
	}
	return a.Destination == other.Destination
}

// waiting counts the records that no consumer or transaction holds.
func (q *queue) waiting() int { return q.ready.Len() + q.scheduled }

// active reports whether q has a consumer that is open.
func (q *queue) active() bool {
	for c := range q.consumers.All() {
		if !c.closed {
			return true
		}
	}
	return false
}

// lasting reports whether q outlives connections.
func (q *queue) lasting() bool {
	if q.subscription != nil {
		return !q.deleted && q.subscription.Durable
	}
	return !q.deleted && !message.Destination{Kind: message.Queue, Name: q.name}.Temporary()
}

func (q *queue) lastUsed() int64 { return max(q.lastEnqueued, q.lastClosed) }

func (q *queue) idle(now int64) bool {
	timeout := q.policy.IdleTimeout.Milliseconds()
	return timeout > 0 && now-q.lastUsed() >= timeout && !q.active()
}

// unacked yields the deliveries that the queue's consumers have not settled, and as nobody's those in its settlements.
func (q *queue) unacked() iter.Seq2[*consumer, Unacked] {
	return func(yield func(*consumer, Unacked) bool) {
		for c := range q.consumers.All() {
			for u := range c.unacked.All() {
				if !yield(c, u) {
					return
				}
			}
		}
		for _, st := range q.settlements {
			for r := range st.records() {
				if !yield(nobody, Unacked{Record: r}) {
					return
				}
			}
		}
	}
}

// oldestReady returns the ready record that arrived first, whatever its priority.
func (q *queue) oldestReady() (oldest Record, ok bool) {
	for from := SortKey(0); ; {
		r, more := q.ready.Ceiling(from.OrderKey())
		if !more {
			return oldest, ok
		}
		if !ok || r.SortKey.Serial() < oldest.SortKey.Serial() {
			oldest, ok = r, true
		}
		from = LevelStart(r.SortKey.Level() + 1)
	}
}

func (q *queue) countScheduled(r Record, change int) {
	if q.scheduled += change; r.Failures == 0 {
		return
	}
	if q.retrying += change; r.Group == 0 {
		return
	}
	if q.retryingGroups[r.Group] += change; q.retryingGroups[r.Group] == 0 {
		delete(q.retryingGroups, r.Group)
	}
}

// target returns where q's messages go when they are dead-lettered for a reason, or zero if they are dropped.
func (q *queue) target(reason Disposition) message.Destination {
	target := q.policy.DeadLetter
	if reason == Expired {
		target = q.policy.ExpiryDestination
	}
	if reason == Overflowed && target == q.address().Destination {
		return message.Destination{}
	}
	return target
}

// draining reports whether q is the subscription of a bridge that has been removed.
func (q *queue) draining() bool { return q.subscription.bridge && len(q.policy.PushTo) == 0 }

// neededByBridge reports whether deleting the subscription q would keep a bridge from copying some message.
func (q *queue) neededByBridge() bool {
	return q.subscription.bridge && (!q.draining() || q.depth+q.reserved > 0)
}
