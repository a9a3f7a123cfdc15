package state

import (
	"iter"

	"github.com/quoratemq/quorate/fsm/message"
)

// Footprint is what a queue or a subscription keeps on disk: its messages that are ready, scheduled or with a
// consumer, and the sends and acknowledgements of unfinished transactions.
type Footprint struct {
	Queue           QueueID
	Destination     message.Destination
	Messages, Bytes int64
	// Consumed says that it has an open consumer, and Acknowledged is its total.
	Consumed     bool
	Acknowledged uint64
	// NonDurable says that it is a subscription that ends with its consumers.
	NonDurable bool
}

// Footprints yields, in no order, the queues that hold messages and can get more.
func (qs *Queues) Footprints() iter.Seq[Footprint] {
	return func(yield func(Footprint) bool) {
		for _, q := range qs.nonEmpty() {
			sub := q.subscription
			if q.deleted || sub != nil && q.draining() {
				continue
			}
			if !yield(Footprint{
				Queue: q.id, Destination: q.address().Destination, Messages: int64(q.depth + q.reserved), Bytes: int64(q.bytes + q.reservedBytes),
				Consumed: q.active(), Acknowledged: q.totals.Acknowledged, NonDurable: sub != nil && !sub.Durable,
			}) {
				return
			}
		}
	}
}

// Withheld reports whether the broker keeps a queue's messages from its consumers, who then cannot acknowledge any.
func (qs *Queues) Withheld(id QueueID) bool {
	q := qs.byID[id]
	return q.policy.Suspended || q.depth == q.scheduled || q.retrying > 0 && (q.policy.InOrder || len(q.retryingGroups) > 0) ||
		len(qs.SuspendedTopics(id)) > 0
}

// Footprints returns the messages and bytes in all outboxes, by the destination that they have left.
func (ob *Outboxes) Footprints() map[message.Destination]Footprint {
	all := map[message.Destination]Footprint{}
	for _, box := range ob.byRoute {
		for from, entries := range box.counts {
			d := from.origin.Destination
			all[d] = Footprint{Destination: d, Messages: all[d].Messages + int64(entries), Bytes: all[d].Bytes + int64(box.groupBytes[from])}
		}
	}
	return all
}
