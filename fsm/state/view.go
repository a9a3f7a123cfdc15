package state

import (
	"cmp"
	"iter"
	"slices"
)

// QueueStats describes a queue, or a subscription if Topic is set.
type QueueStats struct {
	// Name is the queue's name, or the subscription's key if it has one.
	Name  string
	Topic string
	// Held counts messages with consumers, and those acknowledged in a transaction not yet finished.
	Ready, Held, Scheduled int
	Consumers              int
	Bytes                  uint64
	Totals                 Totals
}

// Stats describes the point-to-point queues, oldest first.
func (x *Queues) Stats() []QueueStats {
	s := (*State)(x)
	return s.stats(false)
}

// SubscriptionStats describes the subscriptions, oldest first.
func (x *Queues) SubscriptionStats() []QueueStats {
	s := (*State)(x)
	return s.stats(true)
}

func (s *State) stats(subscriptions bool) []QueueStats {
	var all []QueueStats
	for _, q := range sorted(s.queues) {
		if !q.deleted && subscriptions == (q.subscription != nil) {
			all = append(all, q.stats())
		}
	}
	return all
}

func (q *queue) stats() QueueStats {
	stats := QueueStats{
		Name: q.name, Ready: q.ready.count, Scheduled: q.scheduled,
		Held: q.depth - q.ready.count - q.scheduled, Bytes: q.bytes, Totals: q.totals,
	}
	if q.subscription != nil {
		stats.Name, stats.Topic = q.subscription.Key, q.subscription.Topic
	}
	for _, c := range q.consumers {
		if !c.closed {
			stats.Consumers++
		}
	}
	return stats
}

// Counts counts those prepared here, the commits that participants may
// not have finished, and the XA transactions that wait for their manager.
func (x *Transactions) Counts() (prepared, decided, global int) {
	s := (*State)(x)
	return len(s.prepared), len(s.decisions), len(s.globals)
}

// Supply is what a leader needs to know to plan a queue's deliveries.
type Supply struct {
	Ready int
	// Allowance is how many more messages the settings let out, and Paced says that acknowledgements raise it.
	Allowance      int
	InOrder, Paced bool
	// Grouped says that some group is tied to a consumer, or waits for a retry.
	Grouped bool
	// Cold says that it holds more messages than its max_in_memory.
	Cold bool
	// Sole is the only consumer to serve, if Exclusive is set.
	Exclusive bool
	Sole      ConsumerKey
}

// Supply describes what a queue could deliver.
func (x *Queues) Supply(id QueueID) Supply {
	s := (*State)(x)
	q := s.queues[id]
	if q == nil {
		return Supply{}
	}
	supply := Supply{Ready: q.ready.count, Allowance: q.allowance(), Paced: q.policy.paced(), Grouped: len(q.groups)+len(q.retryingGroups) > 0}
	supply.InOrder, supply.Cold = q.policy.InOrder, q.policy.MaxInMemory > 0 && int64(q.depth) > q.policy.MaxInMemory
	if c := q.sole(); c != nil {
		supply.Exclusive, supply.Sole = true, c.key()
	}
	return supply
}

// Ready yields a queue's ready messages in order, from a place on.
func (x *Queues) Ready(id QueueID, from SortKey) iter.Seq[Record] {
	s := (*State)(x)
	if q := s.queues[id]; q != nil {
		return q.ready.from(from.key())
	}
	return func(func(Record) bool) {}
}

// Peek looks at the message at a place in a consumer's queue. It reports whether
// the message is ready, and if so whether its group is tied to another consumer.
func (x *Consumers) Peek(k ConsumerKey, place SortKey) (r Record, ready, busy bool) {
	s := (*State)(x)
	c := s.consumer(k)
	if c == nil {
		return Record{}, false, false
	}
	if r, ready = c.queue.ready.get(place.key()); !ready {
		return Record{}, false, false
	}
	owner := c.queue.owner(r)
	return r, true, owner != nil && owner != c
}

// Browse returns up to limit unacknowledged messages of a point-to-point queue,
// from a place on. Those in consumers' buffers count: they are not consumed yet.
func (x *Queues) Browse(name string, from SortKey, limit int) []Record {
	s := (*State)(x)
	q := s.named[name]
	if q == nil {
		return nil
	}
	var page []Record
	for r := range q.ready.from(from.key()) {
		if len(page) == limit {
			break
		}
		page = append(page, r)
	}
	for _, c := range q.consumers {
		for h := range c.held.all() {
			if h.Record.SortKey >= from {
				page = append(page, h.Record)
			}
		}
	}
	slices.SortFunc(page, func(a, b Record) int { return cmp.Compare(a.SortKey, b.SortKey) })
	return page[:min(len(page), limit)]
}

// Find returns the messages at the given places of a point-to-point queue that are still unacknowledged.
func (x *Queues) Find(name string, places []SortKey) []Record {
	s := (*State)(x)
	q := s.named[name]
	if q == nil {
		return nil
	}
	held := map[SortKey]Record{}
	for _, c := range q.consumers {
		for h := range c.held.all() {
			held[h.Record.SortKey] = h.Record
		}
	}
	var found []Record
	for _, place := range places {
		if r, ok := q.ready.get(place.key()); ok {
			found = append(found, r)
		} else if r, ok := held[place]; ok {
			found = append(found, r)
		}
	}
	return found
}
