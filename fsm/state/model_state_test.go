package state

import (
	"cmp"
	"maps"
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
)

// model says what the state should do, as plainly as it can be said. Every
// message is in one slice, nothing is indexed, stats are counted
// when they are asked for, and what is remembered carries its age.
type model struct {
	now      int64
	cleanups uint64
	serial   uint64

	sessions    []*modelSession
	clients     []*modelClient
	conns       []*modelConn
	consumers   []*modelConsumer
	queues      []*modelQueue
	messages    []*modelMessage
	temporaries []modelTemporary
	claims      []modelClaim
	deaths      map[Route]uint64
	received    map[ForwardSource]uint64
	jobs        map[JobID]*modelJob
	epochs      map[Route]uint64
	configs     map[message.Destination]*modelConfig

	transactions []*modelTx
	decisions    []modelDecision
	refusals     []modelRefusal
	globals      []*modelGlobal

	deliveries []modelDelivery // of the current entry
}

func newModel() *model {
	return &model{
		now: 100, deaths: map[Route]uint64{}, received: map[ForwardSource]uint64{}, configs: map[message.Destination]*modelConfig{},
		jobs: map[JobID]*modelJob{}, epochs: map[Route]uint64{},
	}
}

func (m *model) routes() []Route { return slices.SortedFunc(maps.Keys(m.deaths), compareRoutes) }

type phase int

const (
	ended phase = iota
	staged
	delayed
	waiting
	held
	acknowledged // in a transaction
	dead
)

type modelMessage struct {
	Send
	phase           phase
	queue           *modelQueue
	arrival         uint64
	count, failures int
	suspicion       int
	accused         bool
	seen            bool // it has come back from an application
	holder          *modelConsumer
	number          uint64
	route           Route
	death           OutboxEntry
}

func (m *modelMessage) sortKey() SortKey { return SortKey(uint64(9-m.Priority)<<60 + m.arrival) }

type modelQueue struct {
	id      QueueID
	name    string
	sub     Subscription
	creator uint64
	deleted bool
	totals  Totals
}

type modelConsumer struct {
	key    ConsumerKey
	conn   *modelConn
	queue  *modelQueue
	closed bool
	Position
}

type modelDelivery struct {
	consumer ConsumerKey
	Position
	modelMessage
}

func where[T any](list []T, test func(T) bool) (matches []T) {
	for _, item := range list {
		if test(item) {
			matches = append(matches, item)
		}
	}
	return matches
}

func find[T any](list []*T, test func(*T) bool) *T {
	if i := slices.IndexFunc(list, test); i >= 0 {
		return list[i]
	}
	return nil
}

// in returns the messages in some phases, of one queue or of all, in the order that they would leave.
func (m *model) in(q *modelQueue, phases ...phase) []*modelMessage {
	list := where(m.messages, func(x *modelMessage) bool { return slices.Contains(phases, x.phase) && (q == nil || x.queue == q) })
	slices.SortFunc(list, func(a, b *modelMessage) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.arrival, b.arrival))
	})
	return list
}

func (m *model) heldBy(c *modelConsumer) []*modelMessage {
	list := where(m.messages, func(x *modelMessage) bool { return x.phase == held && x.holder == c })
	slices.SortFunc(list, func(a, b *modelMessage) int { return cmp.Compare(a.number, b.number) })
	return list
}

func (m *model) consumer(k ConsumerKey) *modelConsumer {
	return find(m.consumers, func(c *modelConsumer) bool { return c.key == k && (!c.closed || len(m.heldBy(c)) > 0) })
}

func (m *model) openConsumers(q *modelQueue) []*modelConsumer {
	return where(m.consumers, func(c *modelConsumer) bool { return c.queue == q && !c.closed })
}

func (m *model) queueNamed(name string) *modelQueue {
	return find(m.queues, func(q *modelQueue) bool { return !q.deleted && name != "" && q.name == name })
}

func (m *model) queueKeyed(key string) *modelQueue {
	return find(m.queues, func(q *modelQueue) bool { return !q.deleted && key != "" && q.sub.Key == key })
}

func (m *model) addQueue(q *modelQueue) *modelQueue {
	m.queues = append(m.queues, q)
	q.id = QueueID(len(m.queues))
	return q
}

func (m *model) needQueue(name string) *modelQueue {
	if q := m.queueNamed(name); q != nil {
		return q
	}
	return m.addQueue(&modelQueue{name: name})
}

func (m *model) deleteQueue(q *modelQueue) {
	q.deleted = true
	for _, x := range m.in(q, waiting, delayed) {
		x.phase = ended
	}
	for _, c := range m.openConsumers(q) {
		c.closed = true
	}
}

func (m *model) closeConsumer(c *modelConsumer) {
	c.closed = true
	if q := c.queue; q.name == "" && !q.sub.Durable && len(m.openConsumers(q)) == 0 {
		m.deleteQueue(q)
	}
}

func (m *model) arrive(x *modelMessage) {
	m.serial++
	x.arrival, x.phase = m.serial, waiting
}

func (m *model) stale(x *modelMessage) bool { return x.Expires > 0 && x.Expires <= m.now }

func (m *model) advance(now int64) {
	m.now, m.deliveries = max(m.now, now), nil
	m.messages = where(m.messages, func(x *modelMessage) bool { return x.phase != ended })
	due := where(m.in(nil, delayed), func(x *modelMessage) bool { return x.Due <= m.now })
	slices.SortStableFunc(due, func(a, b *modelMessage) int { return cmp.Compare(a.Due, b.Due) })
	for _, x := range due {
		if x.phase = waiting; x.failures == 0 {
			m.arrive(x)
		}
	}
	expired := where(m.in(nil, waiting), m.stale)
	slices.SortStableFunc(expired, func(a, b *modelMessage) int { return cmp.Compare(a.Expires, b.Expires) })
	for _, x := range expired {
		m.kill(x, Expired)
	}
}

// end ends a delivery.
func (m *model) end(x *modelMessage, how Disposition) {
	s := m.settings(x.queue)
	limit := s.RedeliveryLimit
	if how >= Suspected {
		if how = m.suspect(x, how); limit >= 0 {
			limit += 16
		}
	}
	fatal := how == Expired || how == Undeliverable || how == Failed && limit >= 0 && int64(x.failures) >= limit
	switch {
	case how == Consumed:
		x.phase = ended
		x.queue.totals.Acknowledged++
	case x.queue.deleted:
		x.phase = ended
	case fatal && m.target(x.queue, how) != x.queue.address().Destination:
		m.kill(x, how)
	case how == Unseen:
		x.phase = waiting
		x.count--
	default:
		x.phase, x.seen = waiting, true
		if how == Failed {
			x.failures++
		}
		if how == Failed && s.RedeliveryDelay > 0 {
			m.postpone(x, m.now+min(4<<min(x.failures-1, 3), int64(12)))
		}
	}
}

// suspect notes a failure that x shared, and says whether that counts as Failed.
func (m *model) suspect(x *modelMessage, how Disposition) Disposition {
	was, limit := x.suspicion, m.settings(x.queue).RedeliveryLimit
	switch x.accused = how == Accused; {
	case how == Cleared:
		x.suspicion = 0
	case how != FailedTogether:
		x.suspicion = min(was+1, 6)
	case x.failures >= 4 || limit >= 0 && int64(x.failures) >= limit:
		x.suspicion = max(was, 2)
	}
	if how == Suspected && was < 6 {
		return Interrupted
	}
	return Failed
}

func (m *model) groupOwner(x *modelMessage) *modelConsumer {
	if x.Group != 0 && slices.ContainsFunc(m.retrying(x.queue), func(other *modelMessage) bool { return other.Group == x.Group }) {
		return new(modelConsumer)
	}
	for _, other := range m.messages {
		if x.Group != 0 && other.Group == x.Group && other.queue == x.queue && (other.phase == held || other.phase == acknowledged) {
			return other.holder
		}
	}
	return nil
}

func (m *model) give(x *modelMessage, c *modelConsumer) {
	if x.count++; x.count > 1 {
		x.queue.totals.Redelivered++
	}
	c.Number++
	c.Bytes += uint64(len(x.Data))
	x.phase, x.holder, x.number = held, c, c.Number
	m.deliveries = append(m.deliveries, modelDelivery{consumer: c.key, Position: c.Position, modelMessage: *x})
}

func (m *model) deliver(id QueueID, grants []Grant) {
	var line []*modelConsumer
	var q *modelQueue
	limits := map[*modelConsumer]Position{}
	wants := func(c *modelConsumer, limit Position) bool { return c.Number < limit.Number && c.Bytes < limit.Bytes }
	for _, g := range grants {
		c := m.consumer(g.Consumer)
		if c == nil || c.closed || c.queue.id != id || m.settings(c.queue).Dispatch == settings.Exclusive && m.openConsumers(c.queue)[0] != c {
			continue
		}
		if q = c.queue; len(g.SortKeys) == 0 {
			line, limits[c] = append(line, c), g.Limit
		}
		for _, sortKey := range g.SortKeys {
			switch x := find(m.in(q, waiting), func(x *modelMessage) bool { return x.sortKey() == sortKey }); {
			case x == nil || !wants(c, g.Limit) || !m.mayDeliver(q):
			case m.stale(x):
				m.kill(x, Expired)
			case cmp.Or(m.groupOwner(x), c) == c:
				m.give(x, c)
			}
		}
	}
	for _, x := range m.in(q, waiting) {
		line = where(line, func(c *modelConsumer) bool { return wants(c, limits[c]) })
		switch owner := m.groupOwner(x); {
		case len(line) == 0 || !m.mayDeliver(q):
			return
		case m.stale(x):
			m.kill(x, Expired)
		case owner == nil:
			m.give(x, line[0])
			line = append(line[1:], line[0])
		case slices.Contains(line, owner):
			m.give(x, owner)
		}
	}
}

// subscribers looks at every subscription.
func (m *model) subscribers(from *modelClient, c *Send) []*modelQueue {
	var stored message.Message
	_ = stored.Decode(c.Data) // what cannot be decoded has no properties
	_, coloured := stored.Properties.Get("colour")
	var size float64
	if v, _ := stored.Properties.Get("size"); v.Kind() == message.FloatKind || v.Kind() == message.DoubleKind {
		size = v.Float()
	} else {
		size = float64(v.Int())
	}
	takes := func(q *modelQueue) bool {
		local := q.creator == from.id
		if q.sub.Key != "" {
			local = q.sub.ClientID == c.ClientID
		}
		return !q.deleted && (!q.sub.NoLocal || !local) && (q.sub.Selector == "" || modelSelectors[q.sub.Selector](coloured, size))
	}
	topic := c.Destination.Name
	exact := where(m.queues, func(q *modelQueue) bool { return q.sub.Topic == topic })
	wild := where(m.queues, func(q *modelQueue) bool {
		return topicNamed(q.sub.Topic).Wildcard() && message.MatchTopic(q.sub.Topic, topic)
	})
	return where(append(exact, wild...), takes)
}

func (m *model) stats(subscriptions bool) (all []QueueStats) {
	for _, q := range m.queues {
		if q.deleted || subscriptions != (q.name == "") {
			continue
		}
		stats := QueueStats{Name: q.name + q.sub.Key, Topic: q.sub.Topic, Consumers: len(m.openConsumers(q)), Totals: q.totals}
		for _, x := range m.in(q, waiting, delayed, held, acknowledged) {
			stats.Bytes += uint64(len(x.Data))
			switch x.phase {
			case waiting:
				stats.Ready++
			case delayed:
				stats.Scheduled++
			default:
				stats.Held++
			}
		}
		all = append(all, stats)
	}
	return all
}

func (m *model) nextDue() (at int64, ok bool) {
	var times []int64
	for _, x := range m.messages {
		if x.phase == delayed {
			times = append(times, x.Due)
		} else if x.phase == waiting && x.Expires > 0 {
			times = append(times, x.Expires)
		}
	}
	if len(times) == 0 {
		return 0, false
	}
	return slices.Min(times), true
}
