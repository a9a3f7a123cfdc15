package state

import (
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
)

// Findings is what Reopen did, and what it could not make sure of.
type Findings struct {
	// Committed and RolledBack count the unfinished transactions that it ended.
	Committed, RolledBack int
	// Waiting counts the prepared XA transactions, which stay for their manager.
	Waiting int
	// Doubts and DeadLetters matter only if the states were not of one instant.
	Doubts      []Suspect
	DeadLetters []Mismatch
}

// Mismatch is a partition whose outboxes disagree with their targets.
type Mismatch struct {
	Source uint32
	// Lost dead letters had left the outbox and are not in the queue's copy.
	// Doubled ones had reached the queue, and may still be in their own queue too.
	Lost, Doubled uint64
}

// Reopen turns the states of all of a cluster's partitions, by number, into
// those that a new cluster starts from. A nil state is a lost partition. The
// states may stand at different points; then each should Remember as much of its log as it can.
//
// Afterwards no node or consumer holds anything, and no transaction is open but
// prepared XA ones. Every message counts as delivered at least once, since the
// old cluster may have gone on to deliver it.
func Reopen(states map[uint32]*State) Findings {
	var found Findings
	present := map[uint32]*State{}
	for id, s := range sorted(states) {
		if s != nil {
			present[id] = s
			s.endSessions()
		}
	}
	newInquest(states).settle(&found)
	found.DeadLetters = realignOutboxes(present)
	for _, s := range present {
		s.history = nil
		s.markDelivered()
		s.forgetVersions()
		for xid, outcome := range s.concluded {
			outcome.branches = nil // the inquest has finished them
			s.concluded[xid] = outcome
		}
	}
	return found
}

func (s *State) endSessions() {
	for id := range sorted(s.sessions) {
		s.endSession(id)
	}
	for _, c := range sorted(s.clients) {
		s.destroyTemporaries(c)
	}
	clear(s.clients) // a connection cannot be resumed in another cluster
}

// realignOutboxes drops the letters that their targets have, and numbers the rest from 1.
func realignOutboxes(states map[uint32]*State) (mismatches []Mismatch) {
	received := map[inlet]receipt{}
	for _, s := range states {
		for from, last := range s.transferred {
			other := received[from]
			received[from] = receipt{position: max(other.position, last.position), firstLeg: max(other.firstLeg, last.firstLeg), leg: max(other.leg, last.leg)}
		}
		clear(s.transferred)
	}
	for id, s := range sorted(states) {
		found := Mismatch{Source: id}
		for from, last := range received {
			if from.source == id && s.outboxes[from.route] == nil {
				found.Doubled += last.position
			}
		}
		for route, box := range s.outboxes {
			last := received[inlet{source: id, route: route}]
			position := last.position
			if handed := box.tail - uint64(box.letters.count); position < handed {
				found.Lost += handed - position
			} else if min(last.firstLeg, last.leg) > box.leg.Number {
				// Letters came after a seal that this copy has not seen. A Withdraw may have given them the positions of these.
				found.Doubled, position = found.Doubled+position-handed, handed
			} else if position > box.tail {
				found.Doubled += position - box.tail
			}
			s.dropTransferred(route, position)
			box.tail, box.leg = 0, TargetEpoch{}
			box.letters.rewrite(func(d *OutboxEntry) {
				box.tail++
				d.Position = box.tail
			})
		}
		if found.Lost+found.Doubled > 0 {
			mismatches = append(mismatches, found)
		}
	}
	return mismatches
}

// forgetVersions lets the new cluster's settings in, whose versions count from the start again.
func (s *State) forgetVersions() {
	clear(s.retired)
	s.lapsed = 0
	for _, p := range s.policies {
		p.version = 0
	}
}

func (s *State) markDelivered() {
	mark := func(r *Record) { r.Deliveries = max(r.Deliveries, 1) }
	for _, q := range s.queues {
		q.ready.rewrite(mark)
	}
	s.schedule.rewrite(func(m *scheduled) { mark(&m.record) })
	for _, tx := range s.prepared {
		for i := range tx.sends {
			mark(&tx.sends[i].record)
		}
	}
}

// rewrite visits every item in order. The change must keep them in that order.
func (o *ordered[T]) rewrite(change func(*T)) {
	for b := range o.blocks {
		o.blocks[b].own()
		for i := range o.blocks[b].items {
			change(&o.blocks[b].items[i])
			o.top = o.blocks[b].items[i].key()
		}
	}
}

// Time returns the time of the latest entry, in epoch milliseconds.
func (s *State) Time() int64 { return s.now }

// Messages counts the messages in lasting queues, durable subscriptions and outboxes.
func (s *State) Messages() uint64 {
	n := 0
	for _, box := range s.outboxes {
		n += box.letters.count
	}
	for _, q := range s.queues {
		if q.lasting() {
			n += q.depth
		}
	}
	return uint64(n)
}

func (q *queue) lasting() bool {
	if q.subscription != nil {
		return !q.deleted && q.subscription.Durable
	}
	return !q.deleted && !message.Destination{Kind: message.Queue, Name: q.name}.Temporary()
}

// Destinations returns the lasting queues and the topics of durable subscriptions, wildcards aside.
func (s *State) Destinations() []message.Destination {
	var all []message.Destination
	for _, q := range s.queues {
		switch {
		case !q.lasting():
		case q.subscription == nil:
			all = append(all, message.Destination{Kind: message.Queue, Name: q.name})
		case !q.subscription.wildcard():
			all = append(all, q.subscription.destination())
		}
	}
	slices.SortFunc(all, compareDestinations)
	return slices.Compact(all)
}

// CopyWildcardsFrom gives the stand-in for a lost partition the durable wildcard subscriptions
// that another has, without their messages. They would otherwise miss what its topics get from now on.
func (s *State) CopyWildcardsFrom(other *State) {
	for _, q := range other.wildcards {
		if q.lasting() && s.subscriptions[q.subscription.Key] == nil {
			s.createQueue("", new(*q.subscription))
		}
	}
}

// Empty reports whether d is a queue without messages, or a topic without subscriptions.
func (x *Queues) Empty(d message.Destination) bool {
	s := (*State)(x)
	return !slices.ContainsFunc(s.at(Address{Destination: d}), func(q *queue) bool { return q.depth+q.reserved > 0 || q.subscription != nil })
}

// DistinctRefs is Refs in the log's order, without repeats.
func (snap *Snapshot) DistinctRefs() []Ref {
	refs := snap.Refs()
	slices.SortFunc(refs, compareRefs)
	return slices.Compact(refs)
}
