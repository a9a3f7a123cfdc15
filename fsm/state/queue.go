package state

import (
	"math"

	"github.com/quoratemq/quorate/fsm/settings"
)

// QueueID names a queue or a subscription within its partition. It is never reused.
type QueueID uint64

// queue is a point-to-point queue, or the messages of one subscription.
type queue struct {
	id           QueueID
	name         string        // empty for a subscription
	subscription *subscription // nil for a point-to-point queue
	// deleted queues linger, taking nothing in, until they are cleared and their consumers have settled.
	deleted  bool
	searched Cursor // how far clearing has come in the schedule
	policy   *policy

	ready     ordered[Record]
	consumers []*consumer // oldest first; closed ones too, while they hold messages
	groups    map[uint32]*group
	returned  ordered[location] // the records that a late acknowledgement may name

	scheduled int
	depth     int // all records: ready, scheduled, held, or acknowledged in a transaction
	bytes     uint64
	// What transactions have staged for it.
	reserved      int
	reservedBytes uint64
	// The scheduled records that wait to be redelivered.
	retrying       int
	retryingGroups map[uint32]int
	alarm          int64 // zero if none is set

	totals   Totals
	hours    []Hour
	hourBase Totals // totals as the current hour began

	lastEnqueued, lastDelivered, lastClosed int64
}

// location says where a returned message is now. The number is zero unless a consumer holds it.
// Fingerprints repeat: a wildcard producer gives one ID to its message in every topic.
type location struct {
	fingerprint uint64
	place       SortKey
	consumer    ConsumerKey
	number      uint64
}

func (at location) key() key { return key{major: at.fingerprint, minor: uint64(at.place)} }

func newQueue(id QueueID, name string, sub *subscription) *queue {
	return &queue{id: id, name: name, subscription: sub, groups: map[uint32]*group{}, retryingGroups: map[uint32]int{}}
}

func (s *State) createQueue(name string, sub *subscription) *queue {
	s.lastQueue++
	q := newQueue(s.lastQueue, name, sub)
	s.register(q)
	return q
}

// register makes q reachable. Queues must be registered oldest first.
func (s *State) register(q *queue) {
	s.queues[q.id] = q
	sub := q.subscription
	if q.deleted {
		q.policy = ordinaryPolicy
		return
	}
	q.policy = s.policyOf(q.address().Destination)
	switch {
	case sub == nil:
		s.named[q.name] = q
		return
	case sub.wildcard():
		s.wildcards = append(s.wildcards, q)
	default:
		s.topics[sub.Topic] = append(s.topics[sub.Topic], q)
	}
	if sub.Key != "" {
		s.subscriptions[sub.Key] = q
	}
}

func (s *State) unregister(q *queue) {
	sub := q.subscription
	switch {
	case sub == nil:
		delete(s.named, q.name)
		return
	case sub.wildcard():
		s.wildcards = without(s.wildcards, q)
	case len(s.topics[sub.Topic]) == 1:
		delete(s.topics, sub.Topic)
	default:
		s.topics[sub.Topic] = without(s.topics[sub.Topic], q)
	}
	delete(s.subscriptions, sub.Key)
}

func (s *State) namedQueue(name string) *queue {
	if q := s.named[name]; q != nil {
		return q
	}
	return s.createQueue(name, nil)
}

// enqueue admits a new record, at once or when it is due.
func (s *State) enqueue(q *queue, r Record, due int64) {
	p, size := q.policy, s.size(r)
	q.totals.Enqueued++
	q.lastEnqueued = s.now
	if p.MaxInMemory > 0 && int64(q.depth) >= p.MaxInMemory {
		if s.noteCold(r); !p.StoreTransient && r.Transient() {
			q.totals.Dropped++
			s.release(r)
			return
		}
	}
	q.depth++
	q.bytes += size
	if r.SortKey = s.nextPlace(r); s.mustWait(due) {
		s.postpone(q, r, due)
	} else {
		s.makeReady(q, r)
	}
	if p.WhenFull == settings.DropOldest {
		s.pushOut(q, size)
	}
}

func (s *State) makeReady(q *queue, r Record) {
	q.ready.insertAt(r.SortKey.key(), &r)
	q.track(r, ConsumerKey{}, 0)
	if r.Expires > 0 {
		s.expiries.insert(expiry{at: r.Expires, queue: q.id, place: r.SortKey})
	}
	s.observer.Deliverable(q.id)
}

func (s *State) takeReady(q *queue, r Record) {
	if first := q.ready.front(); first != nil && first.SortKey == r.SortKey {
		q.ready.dropFront()
	} else {
		q.ready.remove(r.key())
	}
	if r.Expires > 0 {
		s.expiries.remove(expiry{at: r.Expires, place: r.SortKey}.key())
	}
}

// leave takes a record off q's books. The caller releases it or passes it on.
func (s *State) leave(q *queue, r Record) {
	if q.policy.paced() {
		s.observer.Deliverable(q.id)
	}
	if r.Failures == math.MaxUint8 {
		delete(s.moreFailures, r.SortKey)
	}
	q.depth--
	q.bytes -= s.size(r)
	if r.flags&flagReturned != 0 {
		q.returned.remove(location{fingerprint: r.Fingerprint, place: r.SortKey}.key())
	}
}

func (s *State) discard(q *queue, r Record) {
	s.leave(q, r)
	s.release(r)
}

// track notes which delivery, if any, a returned record is out on.
func (q *queue) track(r Record, holder ConsumerKey, number uint64) {
	if r.flags&flagReturned != 0 {
		q.returned.insert(location{fingerprint: r.Fingerprint, place: r.SortKey, consumer: holder, number: number})
	}
}
