package state

import (
	"iter"
	"maps"
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
)

// What a leader and operators ask about queues. Times are in epoch milliseconds, and zero means never.

// At returns the queues at an address, oldest first. The zero address gives all.
func (qs *Queues) At(a Address) (ids []QueueID) {
	if a == (Address{}) {
		return slices.DeleteFunc(slices.Sorted(maps.Keys(qs.byID)), func(id QueueID) bool { return !qs.Live(id) })
	}
	for _, q := range qs.at(a) {
		ids = append(ids, q.id)
	}
	return ids
}

// Live reports whether a queue exists and has not been deleted.
func (qs *Queues) Live(id QueueID) bool {
	q := qs.byID[id]
	return q != nil && !q.deleted
}

// Address returns the address of a queue that exists.
func (qs *Queues) Address(id QueueID) Address { return qs.byID[id].address() }

// Settings returns what a queue obeys, which is read-only.
func (qs *Queues) Settings(id QueueID) *settings.Settings {
	if q := qs.byID[id]; q != nil {
		return &q.policy.Settings
	}
	return &defaultPolicy.Settings
}

// Subscribed reports whether the subscription with an address's key exists, and still covers its topic.
func (qs *Queues) Subscribed(a Address) bool {
	q := qs.byKey[a.Subscription]
	return q != nil && message.MatchTopic(q.subscription.Topic, a.Destination.Name)
}

// Empty reports whether d is a queue without messages, or a topic without subscriptions.
func (qs *Queues) Empty(d message.Destination) bool {
	return !slices.ContainsFunc(qs.at(Address{Destination: d}), func(q *queue) bool { return q.depth+q.reserved > 0 || q.subscription != nil })
}

// LastSerial returns the serial of the latest SortKey. Messages that arrive later have a higher one.
func (qs *Queues) LastSerial() uint64 { return qs.arrivals.serial }

// QueueStats describes a queue, or a subscription if Topic is set. One reply between nodes can hold
// 100,000 of them, so the fields travel under numbers, which must never change, and only if they are not zero.
type QueueStats struct {
	// Name is the queue's name, or the subscription's key if it has one.
	Name  string `cbor:"1,keyasint,omitempty"`
	Topic string `cbor:"2,keyasint,omitempty"`
	// Held counts messages with consumers, and those acknowledged in a transaction not yet finished.
	Ready     int    `cbor:"3,keyasint,omitempty"`
	Held      int    `cbor:"4,keyasint,omitempty"`
	Scheduled int    `cbor:"5,keyasint,omitempty"`
	Consumers int    `cbor:"6,keyasint,omitempty"`
	Bytes     uint64 `cbor:"7,keyasint,omitempty"`
	Totals    Totals `cbor:"8,keyasint"`
}

// Stats describes the point-to-point queues, oldest first.
func (qs *Queues) Stats() []QueueStats { return qs.stats(false) }

// SubscriptionStats describes the subscriptions, oldest first.
func (qs *Queues) SubscriptionStats() []QueueStats { return qs.stats(true) }

func (qs *Queues) stats(subscriptions bool) []QueueStats {
	var all []QueueStats
	for _, q := range sorted(qs.byID) {
		if !q.deleted && subscriptions == (q.subscription != nil) {
			all = append(all, q.stats())
		}
	}
	return all
}

func (q *queue) stats() QueueStats {
	stats := QueueStats{
		Name: q.name, Ready: q.ready.Len(), Scheduled: q.scheduled,
		Held: q.depth - q.waiting(), Bytes: q.bytes, Totals: q.totals,
	}
	if q.subscription != nil {
		stats.Name, stats.Topic = q.subscription.Key, q.subscription.Topic
	}
	for c := range q.consumers.All() {
		if !c.closed {
			stats.Consumers++
		}
	}
	return stats
}

// QueueDetails is what QueueStats leaves out.
type QueueDetails struct {
	ID QueueID `cbor:",omitempty"`
	// These describe a subscription.
	Durable, Shared           bool   `cbor:",omitempty"`
	Selector, ClientID, Owner string `cbor:",omitempty"`
	// Oldest is about when the oldest message that is ready or with a consumer arrived, or became due.
	Oldest                      int64 `cbor:",omitempty"`
	LastEnqueued, LastDelivered int64 `cbor:",omitempty"`
	// DuplicateKeys counts the keys that the destination remembers, and KeysEvicted those forgotten early.
	DuplicateKeys int    `cbor:",omitempty"`
	KeysEvicted   uint64 `cbor:",omitempty"`
}

// Describe returns the stats of a Live queue.
func (qs *Queues) Describe(id QueueID) (QueueStats, QueueDetails) {
	q := qs.byID[id]
	d := QueueDetails{
		ID: id, LastEnqueued: q.lastEnqueued, LastDelivered: q.lastDelivered,
		DuplicateKeys: q.policy.keys.Len(), KeysEvicted: q.policy.keys.Evicted,
	}
	if sub := q.subscription; sub != nil {
		d.Durable, d.Shared, d.Selector, d.ClientID, d.Owner = sub.Durable, sub.Shared, sub.Selector, sub.ClientID, sub.Owner
	}
	oldest, ok := q.oldestReady()
	for _, u := range q.unacked() {
		if !ok || u.Record.SortKey.Serial() < oldest.SortKey.Serial() {
			oldest, ok = u.Record, true
		}
	}
	if ok {
		d.Oldest = qs.arrivals.timeOf(oldest.SortKey)
	}
	return q.stats(), d
}

// ReadySince returns about when a queue's oldest ready message arrived, or zero.
func (qs *Queues) ReadySince(id QueueID) int64 {
	if r, ok := qs.byID[id].oldestReady(); ok {
		return qs.arrivals.timeOf(r.SortKey)
	}
	return 0
}

// Idle yields, in no order, the queues that hold messages and have passed their idle_timeout
// with no consumer and no send, each with the time of its last use. It yields a queue once for each
// such time, unless the queue Sheds.
func (qs *Queues) Idle(now int64) iter.Seq2[QueueID, int64] {
	return func(yield func(QueueID, int64) bool) {
		for _, q := range qs.nonEmpty() {
			if q.depth == 0 || !q.idle(now) {
				q.idleSince = 0
			} else if q.idleSince != q.lastUsed() || !q.policy.StoreTransient {
				if q.idleSince = q.lastUsed(); !yield(q.id, q.idleSince) {
					return
				}
			}
		}
	}
}

// Sheds reports whether a queue is idle and set not to store transient messages.
func (qs *Queues) Sheds(id QueueID, now int64) bool {
	q := qs.byID[id]
	return q != nil && !q.policy.StoreTransient && q.idle(now)
}

// LeastStored is a lower bound on the bytes of live bodies. Subscriptions may share theirs, so only the largest counts.
func (qs *Queues) LeastStored() int64 {
	var queued, subscribed uint64
	for _, q := range qs.nonEmpty() {
		if q.subscription == nil {
			queued += q.bytes
		} else {
			subscribed = max(subscribed, q.bytes)
		}
	}
	return int64(queued + subscribed)
}

// Supply is what a leader needs to know to plan a queue's deliveries.
type Supply struct {
	Ready int
	// Allowance is how many more messages the settings allow, and Paced says that acknowledgements raise it.
	Allowance      int
	InOrder, Paced bool
	// Grouped says that some group is pinned to a consumer, or waits for a retry.
	Grouped bool
	// Cold says that it holds more messages than its max_in_memory.
	Cold bool
	// Sole is the only consumer to serve, if Exclusive is set.
	Exclusive bool
	Sole      ConsumerKey
}

// Supply describes what a queue could deliver.
func (qs *Queues) Supply(id QueueID) Supply {
	q := qs.byID[id]
	if q == nil {
		return Supply{}
	}
	supply := Supply{Ready: q.ready.Len(), Allowance: q.allowance(), Paced: q.policy.paced(), Grouped: len(q.groups)+len(q.retryingGroups) > 0}
	supply.InOrder, supply.Cold = q.policy.InOrder, q.policy.MaxInMemory > 0 && int64(q.depth) > q.policy.MaxInMemory
	if c := q.exclusiveConsumer(); c != nil {
		supply.Exclusive, supply.Sole = true, c.key
	}
	return supply
}

// Ready yields a queue's ready messages in order, from a SortKey on.
func (qs *Queues) Ready(id QueueID, from SortKey) iter.Seq[Record] {
	if q := qs.byID[id]; q != nil {
		return q.ready.From(from.OrderKey())
	}
	return func(func(Record) bool) {}
}

// SuspendedTopics returns, in order, the suspended topics that a wildcard subscription covers.
func (qs *Queues) SuspendedTopics(id QueueID) (topics []string) {
	if q := qs.byID[id]; q != nil && q.subscription != nil && q.subscription.wildcard() {
		for _, topic := range qs.policies.suspended {
			if message.MatchTopic(q.subscription.Topic, topic) {
				topics = append(topics, topic)
			}
		}
	}
	return topics
}
