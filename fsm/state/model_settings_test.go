package state

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
)

// The model's settings and operations. Its duplicate keys are all the property "id".
const modelKeyWindow, modelMaxKeys = 15, 2

type modelConfig struct {
	Configure
	deleted   bool
	deletedAt uint64
	keys      []modelKey
}

type modelKey struct {
	id string
	at int64
}

func (q *modelQueue) address() Address {
	if q.name == "" {
		return Address{Destination: topicNamed(q.sub.Topic), Subscription: q.sub.Key}
	}
	return Address{Destination: queueNamed(q.name)}
}

func (m *model) config(d message.Destination) *modelConfig {
	c := m.configs[d]
	if c == nil || c.deleted && m.cleanups >= c.deletedAt+2880 {
		return &modelConfig{Configure: Configure{Settings: settings.DefaultFor(d)}}
	}
	return c
}

func (m *model) settings(q *modelQueue) *settings.Settings {
	return &m.config(q.address().Destination).Settings
}

func (m *model) at(d message.Destination) []*modelQueue {
	return where(m.queues, func(q *modelQueue) bool { return !q.deleted && q.address().Destination == d })
}

func (m *model) configure(c *Configure) {
	old := m.config(c.Destination)
	if c.Version <= old.Version {
		return
	}
	fresh := &modelConfig{Configure: *c}
	if m.configs[c.Destination] = fresh; c.Settings.DuplicateKey != "" && c.Settings.DuplicateDetection != settings.NoDetection {
		fresh.keys = old.keys
	}
	if c.Destination.Kind == message.Queue {
		m.needQueue(c.Destination.Name)
	}
}

func (m *model) delete(c *Delete) Status {
	old, queues := m.config(c.Destination), m.at(c.Destination)
	concerned := func(x *modelMessage) bool { return slices.Contains(queues, x.queue) }
	switch {
	case old.deleted:
	case c.Version <= old.Version:
		return Stale
	case c.IfEmpty && (slices.ContainsFunc(m.in(nil, staged, waiting, delayed, held, acknowledged), concerned) ||
		slices.ContainsFunc(m.in(nil, dead), func(x *modelMessage) bool { return x.alive() && x.death.Origin.Destination == c.Destination }) ||
		slices.ContainsFunc(queues, func(q *modelQueue) bool { return q.sub.Durable })):
		return InUse
	case slices.ContainsFunc(m.transactions, func(tx *modelTx) bool { return tx.prepared && slices.ContainsFunc(tx.work, concerned) }):
		return InDoubt
	}
	for _, q := range queues {
		m.deleteQueue(q)
	}
	m.configs[c.Destination] = &modelConfig{
		Configure: Configure{Version: max(c.Version, old.Version), Settings: settings.Default()}, deleted: true, deletedAt: m.cleanups,
	}
	return OK
}

func (m *model) remove(c *Remove) Result {
	removed := 0
	for _, at := range c.Messages {
		x := find(m.messages, func(x *modelMessage) bool {
			return x.queue.id == c.Queue && x.sortKey() == at.SortKey && (x.phase == waiting || x.phase == delayed && x.Due == at.Due)
		})
		if x == nil || m.jobs[c.Job] != nil && m.jobs[c.Job].cancelled {
			continue
		}
		removed++
		var due int64
		if m.job(c.Job).taken++; x.phase == delayed {
			due = x.Due
		}
		switch x.phase = ended; c.Reason {
		case Purged:
			x.queue.totals.Purged++
		case Shed:
			x.queue.totals.Dropped++
		default:
			m.post(x, Route{Address: c.Target}, c.Reason)
			if x.death.Job, x.death.Due = c.Job, due; c.Job == 0 || m.origin(x) == nil {
				x.queue.totals.Moved++
			}
		}
	}
	live := slices.ContainsFunc(m.queues, func(q *modelQueue) bool { return q.id == c.Queue && !q.deleted })
	if live && (m.jobs[c.Job] == nil || !m.jobs[c.Job].cancelled) {
		m.job(c.Job).usedAt = m.cleanups
	}
	return Result{Data: []byte{byte(removed)}}
}

func (m *model) post(x *modelMessage, route Route, reason Disposition) {
	m.deaths[route]++
	x.phase, x.route = dead, route
	x.death = OutboxEntry{Position: m.deaths[route], Reason: reason, At: m.now, Origin: x.queue.address()}
}

func (m *model) target(q *modelQueue, reason Disposition) message.Destination {
	switch s := m.settings(q); {
	case reason == Expired:
		return s.ExpiryDestination
	case reason == Overflowed && s.DeadLetter == q.address().Destination:
		return message.Destination{}
	default:
		return s.DeadLetter
	}
}

func (m *model) kill(x *modelMessage, reason Disposition) {
	target, totals := m.target(x.queue, reason), &x.queue.totals
	if reason == Expired {
		totals.Expired++
	} else if reason != Overflowed {
		totals.Dead++
	}
	if target.Name == "" || reason == Overflowed {
		totals.Dropped++
	}
	if x.phase = ended; target.Name != "" {
		m.post(x, Route{Address: Address{Destination: target}, Expendable: reason == Expired || reason == Overflowed}, reason)
	}
}

// over reports whether q's messages in some phases, with so many more, pass its limits.
func (m *model) over(q *modelQueue, messages, bytes int64, phases ...phase) bool {
	for _, x := range m.in(q, append(phases, waiting, delayed, held, acknowledged)...) {
		messages, bytes = messages+1, bytes+int64(len(x.Data))
	}
	s := m.settings(q)
	return s.MaxDepth > 0 && messages > s.MaxDepth || s.MaxBytes > 0 && bytes > s.MaxBytes
}

func (m *model) admits(q *modelQueue, c *Send) Status {
	s, size, forwarded := m.settings(q), int64(len(c.Data)), c.Forward.Position != 0
	switch {
	case !m.over(q, 1, size, staged) || forwarded && len(m.in(q, staged, waiting, delayed, held, acknowledged)) == 0:
		return OK
	case !forwarded && s.MaxBytes > 0 && size > s.MaxBytes:
		return TooLarge
	case s.WhenFull == settings.Block && c.CanWait:
		return Blocked
	case s.WhenFull != settings.DropOldest, c.Due > m.now && len(m.in(q, waiting)) == 0,
		c.Forward.Expendable && m.target(q, Overflowed).Name != "":
		return Full
	}
	return OK
}

func (m *model) enqueue(x *modelMessage) {
	q, s := x.queue, m.settings(x.queue)
	if x.phase = ended; q.deleted {
		return
	}
	q.totals.Enqueued++
	if !s.StoreTransient && s.MaxInMemory > 0 && int64(len(m.in(q, waiting, delayed, held, acknowledged))) >= s.MaxInMemory {
		if stored := new(message.Message); stored.Decode(x.Data) == nil && !stored.Persistent {
			q.totals.Dropped++
			return
		}
	}
	waits := x.Due > m.now || slices.ContainsFunc(m.in(nil, delayed), func(other *modelMessage) bool { return other.Due <= x.Due })
	if m.arrive(x); waits {
		m.postpone(x, x.Due)
	}
	for s.WhenFull == settings.DropOldest && m.over(q, 0, 0) && len(m.in(q, waiting)) > 0 {
		m.kill(slices.MinFunc(m.in(q, waiting), func(a, b *modelMessage) int { return cmp.Compare(a.arrival, b.arrival) }), Overflowed)
	}
}

func (m *model) postpone(x *modelMessage, due int64) {
	x.phase, x.Due = delayed, min(due, cmp.Or(x.Expires, due))
}

func (m *model) capacity(l *modelConn, c *CheckCapacity) Result {
	free := int64(math.MaxInt32)
	for _, q := range m.at(c.Destination) {
		if s := m.settings(q); s.WhenFull == settings.Block {
			if m.over(q, 1, 0, staged) {
				return Result{Status: Blocked}
			} else if s.MaxDepth > 0 {
				free = s.MaxDepth - int64(len(m.in(q, staged, waiting, delayed, held, acknowledged)))
			}
		}
	}
	l.blocked = without(l.blocked, c.Destination)
	return counted(int(free))
}

// keyOf returns a send's duplicate key, if its destination looks for one.
func (m *model) keyOf(c *Send) string {
	var stored message.Message
	s := m.config(c.Destination).Settings
	if s.DuplicateKey == "" || s.DuplicateDetection == settings.NoDetection || c.Forward.Position != 0 || stored.Decode(c.Data) != nil {
		return ""
	}
	id, _ := stored.Properties.Get("id")
	return id.Text()
}

func (m *model) seen(d message.Destination, id string) bool {
	return slices.ContainsFunc(m.config(d).keys, func(k modelKey) bool { return k.id == id && m.now < k.at+modelKeyWindow })
}

func (m *model) remember(d message.Destination, id string) {
	if c := m.config(d); id != "" && c.Settings.DuplicateKey != "" && c.Settings.DuplicateDetection != settings.NoDetection {
		c.keys = append(c.keys, modelKey{id: id, at: m.now})
		c.keys = c.keys[max(len(c.keys)-modelMaxKeys, 0):]
	}
}

// retrying returns q's messages that wait out a redelivery delay.
func (m *model) retrying(q *modelQueue) []*modelMessage {
	return where(m.in(q, delayed), func(x *modelMessage) bool { return x.failures > 0 })
}

func (m *model) mayDeliver(q *modelQueue) bool {
	s, out := m.settings(q), int64(len(m.in(q, held, acknowledged)))
	return !s.Suspended && (!s.InOrder || out == 0 && len(m.retrying(q)) == 0) && (s.MaxUnacked == 0 || out < s.MaxUnacked)
}

func (g *generator) configurable() message.Destination {
	return pick(g, queueNamed("q"), queueNamed("q"), queueNamed("q"), queueNamed("r"), topicNamed("t.a"), topicNamed("t.*"))
}

func (g *generator) version(d message.Destination) uint64 {
	return max(g.m.config(d).Version+pick[uint64](g, 0, 2, 2, 2, 2), 1) - 1
}

func (g *generator) configure(*modelConn) Command {
	d, s := g.configurable(), settings.Default()
	s.DuplicateWindow, s.DuplicateMaxKeys = modelKeyWindow*time.Millisecond, modelMaxKeys
	s.WhenFull, s.RedeliveryMultiplier, s.RedeliveryMaxDelay = settings.WhenFull(g.IntN(3)), 2, 12*time.Millisecond
	target := func() message.Destination { return pick(g, message.Destination{}, queueNamed("r"), queueNamed("q")) }
	for _, change := range []func(){
		func() { s.MaxDepth = 1 + g.Int64N(5) },
		func() { s.MaxBytes = 50 + g.Int64N(250) },
		func() { s.MaxMessageSize = 2 + g.Int64N(8) },
		func() { s.MaxInMemory, s.StoreTransient = 1+g.Int64N(3), g.oneIn(3) },
		func() { s.RedeliveryLimit = g.Int64N(4) - 1 },
		func() { s.RedeliveryDelay = 4 * time.Millisecond },
		func() { s.DeadLetter = target() },
		func() { s.ExpiryDestination = target() },
		func() { s.AckTimeout = time.Duration(1+g.IntN(20)) * time.Millisecond },
		func() { s.MaxUnacked = 1 + g.Int64N(3) },
		func() { s.InOrder = g.oneIn(2) },
		func() { s.Dispatch = settings.Exclusive },
		func() { s.Suspended = g.oneIn(3) },
		func() { s.DuplicateKey, s.DuplicateDetection = "id", settings.Detection(g.IntN(3)) },
	} {
		if g.oneIn(3) {
			change()
		}
	}
	return &Configure{Destination: d, Version: g.version(d), Settings: s}
}

func (g *generator) operation(*modelConn) Command {
	d := g.configurable()
	switch g.IntN(12) {
	case 0:
		return &Delete{Destination: d, Version: g.version(d), IfEmpty: g.oneIn(2)}
	case 1:
		return &Reset{Address: Address{Destination: d}, Counters: true}
	case 2, 3, 4:
		return &CheckCapacity{Destination: queueNamed(pick(g, "q", "r")), Messages: 1}
	case 5:
		return &CancelJob{Job: JobID(1 + g.IntN(modelJobs))}
	case 6, 7:
		return g.withdraw()
	}
	c := &Remove{Queue: QueueID(1 + g.IntN(len(g.m.queues)+1)), Reason: pick(g, Purged, Shed, Moved, Redriven), Job: JobID(g.IntN(modelJobs + 1))}
	if c.Reason.byOperator() {
		c.Target = Address{Destination: queueNamed("r")}
	}
	for _, x := range g.m.in(nil, waiting, delayed, held, acknowledged) {
		if len(c.Messages) < 100 && g.oneIn(2) {
			c.Messages = append(c.Messages, Cursor{Due: x.Due, SortKey: x.sortKey()})
		}
	}
	return c
}

// compareListings pages through one queue in each phase.
func (r *trial) compareListings(q *modelQueue) {
	later := r.m.in(q, delayed)
	slices.SortStableFunc(later, func(a, b *modelMessage) int { return cmp.Compare(a.Due, b.Due) })
	for phase, want := range [][]*modelMessage{PhaseReady: r.m.in(q, waiting), PhaseScheduled: later, PhaseHeld: r.m.in(q, held, acknowledged)} {
		var got []Record
		for from, more := (Cursor{}), true; more; {
			var page []ListedMessage
			page, from, more = r.steady.List(q.id, Phase(phase), from, 2)
			for _, listed := range page {
				got = append(got, listed.Record)
			}
		}
		r.compareRecords("listing", got, want)
	}
}
