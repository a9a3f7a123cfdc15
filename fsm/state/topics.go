package state

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/ordered"
	"github.com/quoratemq/quorate/fsm/selector"
)

const (
	// noLimit is for a search that must be complete, whatever it costs.
	noLimit = time.Duration(math.MaxInt64)

	// MaxSelectorLoad bounds what a usual message costs in the selectors of one topic, and again in those of all wildcards.
	// A subscription may take 1/loadShare of what is left. So costly ones are refused first, and leave room for others.
	MaxSelectorLoad, loadShare = 20 * time.Millisecond, 4
)

// topics finds the subscriptions that a published message is for, in a time that follows the matches. It is not in
// snapshots, and its layout depends on the replica's history. So what it finds is sorted before it is used. Of its
// estimates of time only the loads decide what an entry does, and those depend on the subscriptions alone.
type topics struct {
	byName       map[string]*subscriberSet // by topic or pattern
	patterns     message.PatternTree[*subscriberSet]
	wildcardLoad time.Duration // of all the sets in patterns

	// These spare each message an allocation.
	sets    []*subscriberSet
	scratch message.Message
}

// subscriberSet is the subscriptions to one topic or one pattern. It is never empty.
type subscriberSet struct {
	name      string
	queues    ordered.Set[*queue] // oldest first
	selectors selector.Index[*queue]
	load      time.Duration // zero for a pattern
	full      QueueID       // the last that a CheckCapacity found full; it only saves time
}

// OrderKey implements ordered.Item.
func (q *queue) OrderKey() ordered.Key { return q.id.OrderKey() }

// load returns the most that the subscription adds to the cost of a usual message that it does not get.
func (sub *subscription) load() (load time.Duration) {
	if !sub.selector.Indexed() {
		load = sub.selector.UsualCost()
	}
	if sub.wildcard() {
		load += message.DeepPatternCost(sub.Topic, selector.UsualLength)
	}
	return load
}

// loadOf returns the sum that a subscription counts towards.
func (ts *topics) loadOf(sub *subscription) *time.Duration {
	if sub.wildcard() {
		return &ts.wildcardLoad
	} else if set := ts.byName[sub.Topic]; set != nil {
		return &set.load
	}
	return new(time.Duration)
}

// admits reports whether there is room for a new subscription. Producers must not pay for one that costs too much.
func (ts *topics) admits(sub *subscription) bool {
	return sub.load()*loadShare <= max(MaxSelectorLoad-*ts.loadOf(sub), 0)
}

func (ts *topics) add(q *queue) {
	sub := q.subscription
	set := ts.byName[sub.Topic]
	if set == nil {
		set = &subscriberSet{name: sub.Topic}
		if ts.byName[sub.Topic] = set; sub.wildcard() {
			ts.patterns.Add(sub.Topic, set)
		}
	}
	if sub.rank = uint64(q.id); sub.wildcard() {
		sub.rank |= 1 << 63
	}
	set.queues.Insert(q)
	*ts.loadOf(sub) += sub.load()
	sub.indexed = set.selectors.Add(sub.selector, q)
}

func (ts *topics) remove(q *queue) {
	sub := q.subscription
	set := ts.byName[sub.Topic]
	set.selectors.Remove(sub.indexed)
	*ts.loadOf(sub) -= sub.load()
	if set.queues.Remove(q.OrderKey()); set.queues.Len() == 0 {
		if delete(ts.byName, sub.Topic); sub.wildcard() {
			ts.patterns.Remove(sub.Topic)
		}
	}
}

// at returns the subscriptions to exactly one topic or pattern, oldest first.
func (ts *topics) at(name string) []*queue {
	if set := ts.byName[name]; set != nil {
		return slices.Collect(set.queues.All())
	}
	return nil
}

// covering returns the sets that cover a topic, in no order, and the time that it takes to find them. They are not
// all there if that passes limit. The slice is valid until the next call.
func (ts *topics) covering(topic message.Destination, limit time.Duration) (_ []*subscriberSet, cost time.Duration) {
	clear(ts.sets)
	ts.sets = ts.sets[:0]
	if !ts.patterns.Empty() && !topic.Temporary() {
		ts.sets, cost = ts.patterns.Matching(ts.sets, topic.Name, limit)
	}
	// Nodes send to no pattern, but if one did, that would match itself.
	if set := ts.byName[topic.Name]; set != nil && !slices.Contains(ts.sets, set) {
		ts.sets = append(ts.sets, set)
	}
	return ts.sets, cost
}

// candidates yields, in no order, the subscriptions of some sets that select p, and maybe others.
func candidates(sets []*subscriberSet, p *publication) iter.Seq[*queue] {
	return func(yield func(*queue) bool) {
		for _, set := range sets {
			var m *message.Message
			if set.selectors.Reads() {
				m = p.message()
			}
			for q := range set.selectors.Candidates(m) {
				if !q.draining() && !yield(q) {
					return
				}
			}
		}
	}
}

// route appends the subscriptions that get a send to targets, which is empty: first the topic's own and then those to
// wildcards, each oldest first.
func (ts *topics) route(targets []*queue, c *Send, connection uint64) []*queue {
	sets, _ := ts.covering(c.Destination, noLimit)
	p := publication{data: c.Data, connection: connection, clientID: c.ClientID, scratch: &ts.scratch}
	for q := range candidates(sets, &p) {
		if q.subscription.selects(&p) {
			targets = append(targets, q)
		}
	}
	slices.SortFunc(targets, func(a, b *queue) int { return cmp.Compare(a.subscription.rank, b.subscription.rank) })
	return targets
}

// publication is a message on its way to subscriptions. It is decoded only if a selector asks.
type publication struct {
	data       []byte
	connection uint64
	clientID   string
	scratch    *message.Message
	decoded    bool
}

// message returns the headers and the properties.
func (p *publication) message() *message.Message {
	if !p.decoded && p.scratch.Decode(p.data) != nil {
		*p.scratch = message.Message{}
	}
	p.decoded, p.scratch.Body = true, nil // the body would pin its entry
	return p.scratch
}

func (sub *subscription) selects(p *publication) bool {
	if sub.NoLocal && (sub.Key == "" && sub.connection == p.connection || sub.Key != "" && sub.ClientID == p.clientID) {
		return false
	}
	return sub.selector == nil || sub.selector.Matches(p.message())
}
