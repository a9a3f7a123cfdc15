package partition

import (
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/selector"
	"github.com/quoratemq/quorate/fsm/state"
)

const (
	// searchTime bounds what selectors may add to one round, so that a long
	// search delays no other consumer by more than this.
	searchTime = time.Millisecond
	// A round that brings selectors many messages is long anyway. It gives them more time, or they would fall behind.
	searchTimePerSend = 10 * time.Microsecond
	maxSearchTime     = 8 * time.Millisecond
	// maxGrants and maxChosen keep one queue's deliveries well inside an entry.
	maxGrants = 8192
	maxChosen = 16384
)

// dispatcher knows which consumers want messages, and which queues may have some for them.
type dispatcher struct {
	feeds  map[state.ConsumerKey]*feed
	queues map[state.QueueID]*queueFeeds
	dirty  []*queueFeeds
}

// feed is a consumer whose node has stated its credit.
type feed struct {
	consumer         state.ConsumerKey
	queue            *queueFeeds
	delivered, limit state.Position
	search           *search // nil if it takes whatever is next
}

func (f *feed) hungry() bool { return f.delivered.Below(f.limit) }

func (f *feed) eligible(supply state.Supply) bool {
	return f.hungry() && (!supply.Exclusive || f.consumer == supply.Sole)
}

type queueFeeds struct {
	id               state.QueueID
	plain, selective []*feed
	searches         selector.Index[*search]
	// The consumers that go first in the next round.
	plainTurn, selectiveTurn int
	dirty, cold              bool
	expected                 int // sends in the round being composed
	// suspended is the state's Queues.SuspendedTopics, as of its count of suspensions.
	suspended   []string
	suspensions uint64
}

// add files a feed. It needs a search if it has a selector, or must pass over a suspended topic's messages.
func (q *queueFeeds) add(f *feed, compiled *selector.Selector) {
	if f.search = nil; compiled == nil && len(q.suspended) == 0 {
		q.plain = append(q.plain, f)
		return
	}
	f.search = newSearch(compiled)
	q.selective = append(q.selective, f)
	q.searches.Add(compiled, f.search)
}

// grant records a consumer's credit. Nodes may still state it for one that has closed.
func (l *Leader) grant(consumer state.ConsumerKey, limit state.Position) {
	f := l.feeds[consumer]
	if f == nil {
		if f = l.addFeed(consumer); f == nil {
			return
		}
	}
	if f.limit = limit; f.hungry() {
		l.markDirty(f.queue)
	}
}

func (l *Leader) addFeed(consumer state.ConsumerKey) *feed {
	view, ok := l.p.state.Consumers.View(consumer)
	if !ok || view.Closed {
		return nil
	}
	compiled, err := selector.Compile(view.Selector)
	if err != nil {
		l.p.config.Logger.Error("a consumer's node accepted a selector that this node cannot read", "error", err)
		return nil
	}
	q := l.queues[view.Queue]
	if q == nil {
		q = &queueFeeds{id: view.Queue}
		l.queues[q.id] = q
	}
	f := &feed{consumer: consumer, queue: q, delivered: view.Delivered}
	l.feeds[consumer] = f
	q.add(f, compiled)
	return f
}

func (d *dispatcher) dropFeed(consumer state.ConsumerKey) {
	f := d.feeds[consumer]
	if f == nil {
		return
	}
	delete(d.feeds, consumer)
	q, same := f.queue, func(other *feed) bool { return other == f }
	q.plain, q.selective = slices.DeleteFunc(q.plain, same), slices.DeleteFunc(q.selective, same)
	if f.search != nil {
		q.searches.Remove(f.search.selector, f.search)
	}
	if len(q.plain)+len(q.selective) == 0 {
		delete(d.queues, q.id)
	} else {
		// The round in flight may have offered messages to this consumer alone.
		d.markDirty(q)
	}
}

func (d *dispatcher) markDirty(q *queueFeeds) {
	if q != nil && !q.dirty {
		q.dirty = true
		d.dirty = append(d.dirty, q)
	}
}

// expect notes that the round sends to a queue, so that a waiting consumer gets the message in the same commit.
func (d *dispatcher) expect(queue state.QueueID) {
	if q := d.queues[queue]; q != nil {
		q.expected++
		d.markDirty(q)
	}
}

// dispatch adds deliveries for the queues that have changed. A queue that
// delivers nothing stays clean until it changes again, so no state can spin.
func (l *Leader) dispatch(r *round, now time.Time) {
	queues := l.dirty
	l.dirty = nil
	allowed := searchTime
	for _, q := range queues {
		q.dirty = false
		l.followSuspensions(q)
		supply := l.p.state.Queues.Supply(q.id)
		q.cold = supply.Cold
		var chosen, turns []state.Grant
		if len(q.selective) > 0 && supply.Ready > 0 && supply.Allowance > 0 {
			allowed = min(allowed+time.Duration(q.expected)*searchTimePerSend, maxSearchTime)
			chosen = l.choose(q, supply, now.Add(allowed))
		}
		if available := min(supply.Ready+q.expected, supply.Allowance); available > 0 {
			turns = q.takeTurns(supply, available)
		}
		q.expected = 0
		// Choices apply before turns, and could use up a small allowance every time.
		if supply.Paced && len(chosen) > 0 && len(turns) > 0 && (supply.InOrder || q.selectiveTurn/len(q.selective)%2 == 0) {
			r.entry(0).Deliver(q.id, turns)
			turns = nil
		}
		if chosen = append(chosen, turns...); len(chosen) > 0 {
			r.entry(0).Deliver(q.id, chosen)
		}
	}
}

// takeTurns returns grants for consumers without a selector, in rotation.
func (q *queueFeeds) takeTurns(supply state.Supply, available int) (grants []state.Grant) {
	var served []int
	for i := range q.plain {
		// With groups, any consumer may be the only one that can take a message.
		if len(grants) == maxGrants || len(served) == available && !supply.Grouped {
			break
		}
		if at := (q.plainTurn + i) % len(q.plain); q.plain[at].eligible(supply) {
			grants = append(grants, state.Grant{Consumer: q.plain[at].consumer, Limit: q.plain[at].limit})
			served = append(served, at)
		}
	}
	if len(grants) > 0 {
		q.plainTurn = served[(available-1)%len(served)] + 1
	}
	return grants
}

// choose searches for the consumers with selectors, and returns grants for what it finds.
func (l *Leader) choose(q *queueFeeds, supply state.Supply, deadline time.Time) []state.Grant {
	var grants []state.Grant
	chosen, groups := map[state.SortKey]struct{}{}, map[uint32]*feed{}
	occupied := occupiedLanes(l.p.state, q.id)
	q.selectiveTurn++
	for i := range q.selective {
		f := q.selective[(q.selectiveTurn+i)%len(q.selective)]
		if !f.eligible(supply) {
			continue
		}
		want := int(min(f.limit.Number-f.delivered.Number, uint64(min(maxChosen, supply.Allowance)-len(chosen))))
		places, complete := f.search.find(hunt{p: l.p, feed: f, want: want, occupied: &occupied, taken: chosen, groups: groups, deadline: deadline})
		if len(places) > 0 {
			grants = append(grants, state.Grant{Consumer: f.consumer, Limit: f.limit, SortKeys: places})
			// They may expire or be consumed before the grant applies, and the next matches must follow.
			l.markDirty(q)
		}
		if !complete || len(grants) == maxGrants {
			l.markDirty(q)
			break
		}
	}
	return grants
}
