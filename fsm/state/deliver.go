package state

import (
	"math"
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/settings"
)

// GroupLookahead is how many messages of busy groups one delivery looks past.
// It bounds the work that a stalled group's backlog can cause.
const GroupLookahead = 10_000

// Grant is a leader's choice to feed a consumer.
type Grant struct {
	Consumer ConsumerKey
	// Limit is where deliveries stop. The last message may pass its Bytes.
	Limit Position
	// SortKeys, if any, are the messages that the consumer's selector matched.
	// Without them the consumer takes its turn at the head of the queue.
	SortKeys []SortKey
}

func appendGrant(dst []byte, g Grant) []byte {
	return codec.AppendList(g.Limit.Append(g.Consumer.append(dst)), g.SortKeys, func(dst []byte, p SortKey) []byte {
		return codec.AppendWord(dst, uint64(p))
	})
}

func readGrant(r *codec.Reader) Grant {
	return Grant{
		Consumer: readConsumerKey(r),
		Limit:    ReadPosition(r),
		SortKeys: codec.ReadList(r, func(r *codec.Reader) SortKey { return SortKey(r.Word()) }),
	}
}

// deliver moves a queue's ready messages to the consumers that the leader chose. The leader planned the grants before
// this entry was applied, so one that no longer fits the state is ignored.
func (cs *Consumers) deliver(id QueueID, grants []Grant) {
	q := cs.queues.byID[id]
	if q == nil {
		return
	}
	var turns []*consumer
	sole := q.exclusiveConsumer()
	limits := make(map[*consumer]Position, len(grants))
	for _, g := range grants {
		switch c := cs.byKey[g.Consumer]; {
		case c == nil || c.closed || c.queue != q || sole != nil && c != sole:
		case len(g.SortKeys) > 0:
			cs.deliverChosen(c, g)
		case len(c.excluded) > 0:
		default:
			turns, limits[c] = append(turns, c), g.Limit
		}
	}
	cs.deliverInTurn(q, turns, limits)
}

func (cs *Consumers) deliverChosen(c *consumer, g Grant) {
	q := c.queue
	for _, sortKey := range g.SortKeys {
		r, ready := q.ready.Get(sortKey.OrderKey())
		if !ready || c.excluded[sortKey] || !c.delivered.Below(g.Limit) || q.allowance() == 0 || cs.store.expireIfDue(q, r) {
			continue
		}
		if owner := q.groupOwner(r); owner == nil || owner == c {
			cs.deliverOne(c, r)
		}
	}
}

// deliverInTurn gives the ready messages, in order, to the consumers in round-robin.
func (cs *Consumers) deliverInTurn(q *queue, turns []*consumer, limits map[*consumer]Position) {
	var cursor SortKey
	for turn, skipped := 0, 0; len(turns) > 0 && skipped < GroupLookahead && q.allowance() > 0; {
		turn %= len(turns)
		if next := turns[turn]; !next.delivered.Below(limits[next]) {
			turns = slices.Delete(turns, turn, turn+1)
			continue
		}
		r, ok := q.ready.Ceiling(cursor.OrderKey())
		if !ok {
			return
		}
		switch owner := q.groupOwner(r); {
		case cs.store.expireIfDue(q, r):
			if cs.env.spent.expired++; cs.env.spent.expired >= timedPerEntry {
				cs.env.observer.Deliverable(q.id)
				return
			}
		case owner == nil:
			cs.deliverOne(turns[turn], r)
			turn++
		case owner.delivered.Below(limits[owner]):
			cs.deliverOne(owner, r)
		default:
			cursor = r.SortKey + 1
			skipped++
		}
	}
}

// deliverOne moves a ready record to a consumer.
func (cs *Consumers) deliverOne(c *consumer, r Record) {
	q := c.queue
	cs.store.takeReady(q, r)
	if r.Deliveries > 0 {
		q.totals.Redelivered++
	}
	if r.Deliveries < math.MaxUint16 {
		r.Deliveries++
	}
	c.delivered.Number++
	c.delivered.Bytes += cs.bodies.size(r)
	u := Unacked{Position: c.delivered, Record: r, At: cs.env.now}
	c.addUnacked(u)
	q.lastDelivered = cs.env.now
	if q.policy.AckTimeout > 0 && q.ackTimer == 0 && cs.timesAcks() {
		cs.moveAckTimer(q, cs.env.now+q.policy.AckTimeout.Milliseconds())
	}
	q.pinGroup(c, r)
	cs.env.observer.Delivered(c.key, u)
}

// paced reports whether the settings limit the unacknowledged deliveries, so that the end of one can allow another.
func (p *policy) paced() bool { return p.InOrder || p.MaxUnacked > 0 }

// allowance returns how many more deliveries q's settings allow now.
func (q *queue) allowance() int {
	p, out := q.policy, q.depth-q.waiting()
	switch {
	case p.Suspended || q.returning > 0:
		return 0
	case p.InOrder:
		return max(1-out-q.retrying, 0)
	case p.MaxUnacked > 0:
		return max(int(p.MaxUnacked)-out, 0)
	}
	return math.MaxInt
}

// exclusiveConsumer returns the only consumer that an exclusive queue serves, or nil if any may be served.
func (q *queue) exclusiveConsumer() *consumer {
	if q.policy.Dispatch == settings.Exclusive {
		for c := range q.consumers.All() {
			if !c.closed {
				return c
			}
		}
	}
	return nil
}

// group pins the messages of one JMSXGroupID to a consumer for as long as any can still return: it is unacknowledged,
// or acknowledged in an unfinished transaction. If the consumer ends first, nobody gets the group until that
// transaction ends.
type group struct {
	owner    *consumer
	inFlight int
}

// nobody owns the groups that no consumer may be given.
var nobody = &consumer{closed: true}

func (q *queue) pinGroup(c *consumer, r Record) {
	if r.Group == 0 {
		return
	}
	if q.groups[r.Group] == nil {
		q.groups[r.Group] = &group{owner: c}
	}
	q.groups[r.Group].inFlight++
}

func (ms *messageStore) unpinGroup(q *queue, r Record) {
	g := q.groups[r.Group]
	if g == nil {
		return
	}
	if g.inFlight--; g.inFlight == 0 {
		delete(q.groups, r.Group)
		ms.env.observer.Deliverable(q.id)
	}
}

// groupOwner returns the only consumer that may be given r, or nil if any may.
func (q *queue) groupOwner(r Record) *consumer {
	switch {
	case r.Group == 0:
	case q.retryingGroups[r.Group] > 0:
		return nobody
	case q.groups[r.Group] != nil:
		return q.groups[r.Group].owner
	}
	return nil
}
