package state

import (
	"math"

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
	// Places, if any, are the messages that the consumer's selector matched.
	// Without them the consumer takes its turn at the head of the queue.
	SortKeys []SortKey
}

func (g Grant) append(dst []byte) []byte {
	return appendList(g.Limit.Append(g.Consumer.append(dst)), g.SortKeys, func(p SortKey, dst []byte) []byte {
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

// Below reports whether a consumer at p may be given another message under limit.
func (p Position) Below(limit Position) bool { return p.Number < limit.Number && p.Bytes < limit.Bytes }

// group ties the messages of one JMSXGroupID to a consumer for as long as any
// can still come back: it is held, or acknowledged in an unfinished transaction.
// If the owner goes first, nobody gets the group until that transaction ends.
type group struct {
	owner    *consumer
	inFlight int
}

func (q *queue) tie(c *consumer, r Record) {
	if r.Group == 0 {
		return
	}
	if q.groups[r.Group] == nil {
		q.groups[r.Group] = &group{owner: c}
	}
	q.groups[r.Group].inFlight++
}

func (s *State) untie(q *queue, r Record) {
	g := q.groups[r.Group]
	if g == nil {
		return
	}
	if g.inFlight--; g.inFlight == 0 {
		delete(q.groups, r.Group)
		s.observer.Deliverable(q.id)
	}
}

// owner returns the only consumer that may be given r, or nil if any may.
func (q *queue) owner(r Record) *consumer {
	switch {
	case r.Group == 0:
	case q.retryingGroups[r.Group] > 0:
		return nobody
	case q.groups[r.Group] != nil:
		return q.groups[r.Group].owner
	}
	return nil
}

// paced reports whether the end of one delivery can allow another.
func (p *policy) paced() bool { return p.InOrder || p.MaxUnacked > 0 }

// allowance returns how many more messages q's settings let out.
func (q *queue) allowance() int {
	p, out := q.policy, q.depth-q.ready.count-q.scheduled
	switch {
	case p.Suspended:
		return 0
	case p.InOrder:
		return max(1-out-q.retrying, 0)
	case p.MaxUnacked > 0:
		return max(int(p.MaxUnacked)-out, 0)
	}
	return math.MaxInt
}

// sole returns the only consumer that an exclusive queue serves, or nil if any may be served.
func (q *queue) sole() *consumer {
	if q.policy.Dispatch == settings.Exclusive {
		for _, c := range q.consumers {
			if !c.closed {
				return c
			}
		}
	}
	return nil
}

func (s *State) deliver(id QueueID, grants []Grant) {
	q := s.queues[id]
	if q == nil {
		return
	}
	var turns []*consumer
	sole := q.sole()
	limits := make(map[*consumer]Position, len(grants))
	for _, g := range grants {
		switch c := s.consumer(g.Consumer); {
		case c == nil || c.closed || c.queue != q || sole != nil && c != sole:
		case len(g.SortKeys) > 0:
			s.deliverChosen(c, g)
		default:
			turns, limits[c] = append(turns, c), g.Limit
		}
	}
	s.deal(q, turns, limits)
}

func (s *State) deliverChosen(c *consumer, g Grant) {
	q := c.queue
	for _, place := range g.SortKeys {
		r, ready := q.ready.get(place.key())
		if !ready || !c.delivered.Below(g.Limit) || q.allowance() == 0 || s.expireIfDue(q, r) {
			continue
		}
		if owner := q.owner(r); owner == nil || owner == c {
			s.hand(c, r)
		}
	}
}

// deal gives the ready messages, in order, to the consumers in turn.
func (s *State) deal(q *queue, turns []*consumer, limits map[*consumer]Position) {
	var cursor SortKey
	for turn, skipped := 0, 0; len(turns) > 0 && skipped < GroupLookahead && q.allowance() > 0; {
		turn %= len(turns)
		if next := turns[turn]; !next.delivered.Below(limits[next]) {
			turns = append(turns[:turn], turns[turn+1:]...)
			continue
		}
		r, ok := q.ready.ceiling(cursor.key())
		if !ok {
			return
		}
		switch owner := q.owner(r); {
		case s.expireIfDue(q, r):
			if s.spent.expired++; s.spent.expired >= timedPerEntry {
				s.observer.Deliverable(q.id)
				return
			}
		case owner == nil:
			s.hand(turns[turn], r)
			turn++
		case owner.delivered.Below(limits[owner]):
			s.hand(owner, r)
		default:
			cursor = r.SortKey + 1
			skipped++
		}
	}
}

// hand moves a ready record to a consumer.
func (s *State) hand(c *consumer, r Record) {
	q := c.queue
	s.takeReady(q, r)
	if r.Deliveries > 0 {
		q.totals.Redelivered++
	}
	if r.Deliveries < math.MaxUint16 {
		r.Deliveries++
	}
	c.delivered.Number++
	c.delivered.Bytes += s.size(r)
	h := Unacked{Position: c.delivered, Record: r, At: s.now}
	c.hold(h)
	q.lastDelivered = s.now
	if q.policy.AckTimeout > 0 && q.alarm == 0 && s.timesAcks() {
		s.moveAlarm(q, s.now+q.policy.AckTimeout.Milliseconds())
	}
	q.tie(c, r)
	s.observer.Delivered(c.key(), h)
}

func (c *consumer) hold(h Unacked) {
	c.held.insertAt(key{minor: h.Number}, &h)
	c.queue.track(h.Record, c.key(), h.Number)
}

// unhold ends a holding. The caller decides what becomes of its record.
func (c *consumer) unhold(h Unacked) {
	if first := c.held.front(); first != nil && first.Number == h.Number {
		c.held.dropFront()
	} else {
		c.held.remove(h.key())
	}
	c.queue.track(h.Record, ConsumerKey{}, 0)
}
