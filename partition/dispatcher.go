package partition

import (
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/selector"
	"github.com/quoratemq/quorate/fsm/state"
)

const (
	// searchTime bounds what selectors may add to one round, so that a long
	// search delays no other consumer by more than this.
	searchTime = time.Millisecond
	// A round with many sends is long anyway. Selectors get more time in it, or they would fall behind the producers.
	searchTimePerSend = 10 * time.Microsecond
	maxSearchTime     = 8 * time.Millisecond
	// maxGrants and maxChosen keep one queue's deliveries well inside an entry.
	maxGrants = 8192
	maxChosen = 16384
	// maxTopicDeliveries is where a round stops serving the subscriptions to one topic. The rest go first in the next.
	maxTopicDeliveries = 4096
	// maxDeliveries is the same for one queue, and for all the queues together that have more than smallSupply ready.
	maxDeliveries, smallSupply = 32768, 64
	// fewQueues are served without counting by topic.
	fewQueues = 16
)

// dispatcher chooses deliveries. It knows which consumers have credit, and which queues are dirty: changed since
// it last looked. For each dirty queue it adds grants to the round. A grant names a consumer and its credit limit,
// and the state machine hands out the queue's next messages when it applies it. Only for a consumer with a selector
// does the grant also name the messages, because the state machine cannot read bodies; see search.
type dispatcher struct {
	state     *state.State
	bodies    bodyStore
	logger    hclog.Logger
	receivers map[state.ConsumerKey]*receiver
	queues    map[state.QueueID]*queueReceivers
	dirty     []*queueReceivers
	drained   []drain // for the next round to answer
}

func (d *dispatcher) hasWork() bool { return len(d.dirty)+len(d.drained) > 0 }

// receiver is a consumer whose node has sent its credit.
type receiver struct {
	consumer         state.ConsumerKey
	queue            *queueReceivers
	delivered, limit state.Position
	search           *search // nil if it takes whatever is next
	at               int     // in its queue's plain or selective
	drain            uint64  // see ConsumerPosition
	excludes         bool    // see state.ConsumerView
}

func (f *receiver) hasCredit() bool { return f.delivered.Below(f.limit) }

func (f *receiver) eligible(supply state.Supply) bool {
	return f.hasCredit() && (!supply.Exclusive || f.consumer == supply.Sole)
}

// queueReceivers is one queue's receivers, without and with a search.
type queueReceivers struct {
	id               state.QueueID
	topic            string // of a subscription
	plain, selective []*receiver
	searches         selector.Index[*search]
	// requeued are the messages that are ready again, and that the searches have yet to hear of.
	requeued []state.SortKey
	// The consumers that go first in the next round.
	plainTurn, selectiveTurn int
	dirty, cold              bool
	draining                 bool // one of them may have a drain
	expected                 int  // sends in the round being built
	// suspended is the state's Queues.SuspendedTopics, as of its count of suspensions.
	suspended   []string
	suspensions uint64
}

// add adds a receiver. It needs a search if it has a selector, or must skip a suspended topic's messages or excluded ones.
func (q *queueReceivers) add(f *receiver, compiled *selector.Selector) {
	if f.search = nil; compiled == nil && len(q.suspended) == 0 && !f.excludes {
		f.at, q.plain = len(q.plain), append(q.plain, f)
		return
	}
	f.search = newSearch(compiled)
	f.at, q.selective = len(q.selective), append(q.selective, f)
	f.search.indexed = q.searches.Add(compiled, f.search)
}

// remove puts the last receiver in the place of f.
func (q *queueReceivers) remove(f *receiver) {
	list := &q.plain
	if f.search != nil {
		list = &q.selective
		q.searches.Remove(f.search.indexed)
	}
	last := len(*list) - 1
	(*list)[f.at], (*list)[last].at = (*list)[last], f.at
	*list = slices.Delete(*list, last, last+1)
}

// setCredit records a consumer's credit. A node may still send it for a consumer that has closed.
func (d *dispatcher) setCredit(consumer state.ConsumerKey, limit state.Position) {
	f := d.receivers[consumer]
	if f == nil {
		if f = d.addReceiver(consumer); f == nil {
			return
		}
	}
	if f.limit = limit; f.hasCredit() {
		d.markDirty(f.queue)
	}
}

func (d *dispatcher) addReceiver(consumer state.ConsumerKey) *receiver {
	view, ok := d.state.Consumers.View(consumer)
	if !ok || view.Closed {
		return nil
	}
	compiled, err := selector.Compile(view.Selector)
	if err != nil {
		d.logger.Error("a consumer's node accepted a selector that this node cannot read", "error", err)
		return nil
	}
	q := d.queues[view.Queue]
	if q == nil {
		q = &queueReceivers{id: view.Queue}
		if to := d.state.Queues.Address(q.id).Destination; to.Kind == message.Topic {
			q.topic = to.Name
		}
		d.queues[q.id] = q
	}
	f := &receiver{consumer: consumer, queue: q, delivered: view.Delivered, excludes: view.Excludes}
	d.receivers[consumer] = f
	q.add(f, compiled)
	return f
}

func (d *dispatcher) dropReceiver(consumer state.ConsumerKey) {
	f := d.receivers[consumer]
	if f == nil {
		return
	}
	delete(d.receivers, consumer)
	q := f.queue
	if q.remove(f); len(q.plain)+len(q.selective) == 0 {
		delete(d.queues, q.id)
	} else {
		// The round in flight may have offered messages to this consumer alone.
		d.markDirty(q)
	}
}

func (d *dispatcher) markDirty(q *queueReceivers) {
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

// dispatch adds grants for the dirty queues. A queue that delivers nothing stays clean until it changes again,
// so the leader never proposes in a busy loop.
func (d *dispatcher) dispatch(r *round, now time.Time) {
	queues := d.dirty
	d.dirty = nil
	allowed := searchTime
	var served map[string]int // deliveries, by topic
	if len(queues) > fewQueues {
		served = map[string]int{}
	}
	var later []*queueReceivers
	total := 0
	for _, q := range queues {
		if served[q.topic] >= maxTopicDeliveries || total >= maxDeliveries && d.state.Queues.Supply(q.id).Ready > smallSupply {
			q.expected, later = 0, append(later, q)
			continue
		}
		q.dirty = false
		q.revisitRequeued()
		d.followSuspensions(q)
		supply := d.state.Queues.Supply(q.id)
		q.cold = supply.Cold
		if q.draining {
			d.finishDrains(q, supply)
		}
		var chosen, turns []state.Grant
		if len(q.selective) > 0 && supply.Ready > 0 && supply.Allowance > 0 {
			allowed = min(allowed+time.Duration(q.expected)*searchTimePerSend, maxSearchTime)
			chosen = d.choose(q, supply, &searchClock{deadline: now.Add(allowed)})
		}
		if available := min(supply.Ready+q.expected, supply.Allowance); available > 0 {
			turns = q.takeTurns(supply, available)
			granted := d.limitGrants(turns, available)
			if total += granted; served != nil && q.topic != "" {
				served[q.topic] += granted
			}
		}
		q.expected = 0
		// The selectors' grants are applied first. Where only a few messages may be unacknowledged, they could take
		// them all every time. So there the other consumers go first in every second rotation, and always if the
		// queue delivers in order.
		if supply.Paced && len(chosen) > 0 && len(turns) > 0 && (supply.InOrder || q.selectiveTurn/len(q.selective)%2 == 0) {
			r.entry(0).Deliver(q.id, turns)
			turns = nil
		}
		if chosen = append(chosen, turns...); len(chosen) > 0 {
			r.entry(0).Deliver(q.id, chosen)
		}
	}
	if len(later) > 0 {
		d.dirty = append(later, d.dirty...)
	}
}

// limitGrants lowers one queue's grants so that they allow about maxDeliveries, and returns how many they can make.
func (d *dispatcher) limitGrants(grants []state.Grant, available int) (granted int) {
	if available <= smallSupply {
		return available * min(len(grants), 1)
	}
	for i := range grants {
		delivered, limit := d.receivers[grants[i].Consumer].delivered.Number, &grants[i].Limit.Number
		credit := min(*limit-delivered, maxDeliveries)
		if available > maxDeliveries {
			credit = min(credit, uint64(maxDeliveries/len(grants)))
			*limit = delivered + credit
		}
		granted += int(credit)
	}
	return min(granted, available)
}

// takeTurns returns grants for consumers without a selector, in rotation.
func (q *queueReceivers) takeTurns(supply state.Supply, available int) (grants []state.Grant) {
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
func (d *dispatcher) choose(q *queueReceivers, supply state.Supply, clock *searchClock) []state.Grant {
	var grants []state.Grant
	chosen, groups := map[state.SortKey]struct{}{}, map[uint32]*receiver{}
	occupied := occupiedLevels(d.state, q.id)
	q.selectiveTurn++
	for i := range q.selective {
		f := q.selective[(q.selectiveTurn+i)%len(q.selective)]
		if !f.eligible(supply) {
			continue
		}
		want := int(min(f.limit.Number-f.delivered.Number, uint64(min(maxChosen, supply.Allowance)-len(chosen))))
		keys, complete := f.search.find(searchStep{state: d.state, bodies: d.bodies, receiver: f, want: want, occupied: &occupied, taken: chosen, groups: groups, searchClock: clock})
		if len(keys) > 0 {
			grants = append(grants, state.Grant{Consumer: f.consumer, Limit: f.limit, SortKeys: keys})
			// They may expire or be consumed before the grant applies, and the next matches must follow.
			d.markDirty(q)
		} else if complete && want > 0 {
			d.finishDrain(f)
		}
		if !complete || len(grants) == maxGrants {
			d.markDirty(q)
			break
		}
	}
	return grants
}

// followSuspensions gives the consumers of a wildcard subscription a search while it covers a suspended topic,
// so that they skip that topic's messages. Afterwards they go back to plain rotation.
func (d *dispatcher) followSuspensions(q *queueReceivers) {
	if q.suspensions == d.state.Policies.Suspensions() {
		return
	}
	q.suspensions = d.state.Policies.Suspensions()
	suspended := d.state.Queues.SuspendedTopics(q.id)
	if slices.Equal(suspended, q.suspended) {
		return
	}
	// A subscription's consumers have no selectors of their own, so nothing is lost by starting afresh.
	receivers := slices.Concat(q.plain, q.selective)
	*q = queueReceivers{id: q.id, topic: q.topic, dirty: q.dirty, draining: q.draining, expected: q.expected, suspensions: q.suspensions, suspended: suspended}
	for _, f := range receivers {
		q.add(f, nil)
	}
}

// followExclusions gives a consumer a search once it has excluded a message, so that it can pass that.
func (d *dispatcher) followExclusions(consumer state.ConsumerKey) {
	f := d.receivers[consumer]
	if view, _ := d.state.Consumers.View(consumer); f == nil || !view.Excludes {
		return
	}
	if f.excludes = true; f.search == nil {
		f.queue.remove(f)
		f.queue.add(f, nil)
	}
	d.markDirty(f.queue)
}

// withholds reports whether the messages of a topic are kept from q's consumers.
// Given a pattern, it reports whether those of any topic that matches are.
func (q *queueReceivers) withholds(topic message.Destination) bool {
	if topic.Wildcard() {
		return slices.ContainsFunc(q.suspended, func(name string) bool { return message.MatchTopic(topic.Name, name) })
	}
	_, found := slices.BinarySearch(q.suspended, topic.Name)
	return found && topic.Kind == message.Topic
}
