package state

import (
	"iter"
	"slices"

	"github.com/quoratemq/quorate/fsm/dedup"
	"github.com/quoratemq/quorate/fsm/message"
)

// Queues finds the point-to-point queues and the subscriptions. Every one is in byID until it has been deleted and
// emptied. The other indexes have exactly those that are not deleted, and each of those has its destination's policy.
type Queues struct {
	env         *env
	arrivals    *arrivals
	temporaries *temporaries
	policies    *Policies

	lastID  QueueID
	byID    map[QueueID]*queue
	byName  map[string]*queue // point-to-point queues
	byKey   map[string]*queue // subscriptions; private ones have no key
	topics  topics
	holding holdingList
}

// holdingList has every queue with a record or a staged send, and maybe others; see Queues.nonEmpty.
type holdingList []*queue

// note must be called when a queue gets a record or a staged send.
func (l *holdingList) note(q *queue) {
	if !q.listed {
		q.listed, *l = true, append(*l, q)
	}
}

// nonEmpty returns the queues that have a record or a staged send, in no order, so that periodic work skips the others.
// Empty ones leave the list only here, which spares a busy queue that work for each message.
func (qs *Queues) nonEmpty() []*queue {
	qs.holding = slices.DeleteFunc(qs.holding, func(q *queue) bool {
		q.listed = q.depth+q.reserved > 0 && (!q.deleted || qs.byID[q.id] == q)
		return !q.listed
	})
	return qs.holding
}

func (qs *Queues) create(name string, sub *subscription) *queue {
	qs.lastID++
	q := newQueue(qs.lastID, name, sub)
	qs.register(q)
	return q
}

// register makes q reachable.
func (qs *Queues) register(q *queue) {
	if qs.byID[q.id] = q; q.depth > 0 {
		qs.holding.note(q)
	}
	sub := q.subscription
	if q.deleted {
		q.policy = defaultPolicy
		return
	}
	q.policy = qs.policies.of(q.address().Destination)
	if sub == nil {
		qs.byName[q.name] = q
		return
	}
	if qs.topics.add(q); sub.Key != "" {
		qs.byKey[sub.Key] = q
	}
}

func (qs *Queues) unregister(q *queue) {
	if q.subscription == nil {
		delete(qs.byName, q.name)
		return
	}
	qs.topics.remove(q)
	delete(qs.byKey, q.subscription.Key)
}

// open returns the point-to-point queue with a name, which it creates if need be.
func (qs *Queues) open(name string) *queue {
	if q := qs.byName[name]; q != nil {
		return q
	}
	return qs.create(name, nil)
}

// rekey gives a subscription another key.
func (qs *Queues) rekey(q *queue, key string) {
	delete(qs.byKey, q.subscription.Key)
	q.subscription.Key, qs.byKey[key] = key, q
}

// removeIfDone forgets a deleted queue once it has no consumer, no settlement and no waiting record.
func (qs *Queues) removeIfDone(q *queue) {
	if q.deleted && q.consumers.Len()+len(q.settlements)+q.waiting() == 0 {
		delete(qs.byID, q.id)
	}
}

// at returns the live queues at an address, oldest first. The slice is the caller's.
func (qs *Queues) at(a Address) []*queue {
	var q *queue
	switch d := a.Destination; {
	case a.Subscription != "":
		q = qs.byKey[a.Subscription]
	case d.Kind == message.Queue:
		q = qs.byName[d.Name]
	default:
		return qs.topics.at(d.Name)
	}
	if q == nil {
		return nil
	}
	return []*queue{q}
}

// origin returns the queue that is now at an outbox entry's origin, or nil.
func (qs *Queues) origin(origin Address) *queue {
	if queues := qs.at(origin); len(queues) == 1 && queues[0].address() == origin && (origin.Subscription != "" || queues[0].subscription == nil) {
		return queues[0]
	}
	return nil
}

// subscribers yields the subscriptions that cover a topic, whatever their selectors, in no order.
func (qs *Queues) subscribers(topic message.Destination) iter.Seq[*queue] {
	return func(yield func(*queue) bool) {
		sets, _ := qs.topics.covering(topic, noLimit)
		for _, set := range sets {
			for q := range set.queues.All() {
				if !q.draining() && !yield(q) {
					return
				}
			}
		}
	}
}

// gone reports whether d has been deleted, or belongs to another partition; see Policies.
func (qs *Queues) gone(d message.Destination) bool {
	if _, deleted := qs.policies.tombstones[d]; deleted || qs.policies.lapsed == 0 {
		return deleted
	}
	if qs.policies.byDestination[d] != nil || d.Temporary() || d.Wildcard() {
		return false
	}
	if d.Kind == message.Queue {
		return qs.byName[d.Name] == nil
	}
	return qs.topics.byName[d.Name] == nil
}

// absent reports whether the partition takes no messages for d, and so cannot count them either.
func (qs *Queues) absent(d message.Destination) bool {
	return qs.temporaries.missing(d) || qs.gone(d)
}

// setPolicy is Policies.set, and also reports the wildcard subscriptions that a suspended or resumed topic affects.
func (qs *Queues) setPolicy(d message.Destination, p *policy) {
	if qs.policies.set(d, p) {
		for q := range qs.subscribers(d) {
			if q.subscription.wildcard() {
				qs.env.observer.Deliverable(q.id)
			}
		}
	}
}

// ownPolicy returns a policy that the caller may write to. A destination without settings gets its own copy of the
// defaults.
func (qs *Queues) ownPolicy(d message.Destination) *policy {
	if qs.policies.byDestination[d] == nil {
		p := &policy{Settings: qs.policies.of(d).Settings}
		qs.setPolicy(d, p)
		for _, q := range qs.at(Address{Destination: d}) {
			q.policy = p
		}
	}
	return qs.policies.byDestination[d]
}

func (qs *Queues) rememberKeys(d message.Destination, keys sendKeys) {
	for _, key := range [...]dedup.Digest{keys.configured, keys.given} {
		if key != (dedup.Digest{}) {
			p := qs.ownPolicy(d)
			if p.keys.Len() == 0 {
				qs.policies.keyed[d] = struct{}{}
			}
			p.remember(key, qs.env.now)
		}
	}
}
