package state

import (
	"cmp"
	"slices"
)

// The model's jobs, withdrawals and selections.
const modelJobs = 3

type modelJob struct {
	taken, returned int
	cancelled       bool
	usedAt          uint64
}

func (m *model) job(id JobID) *modelJob {
	j := cmp.Or(m.jobs[id], new(modelJob))
	if id != 0 {
		m.jobs[id] = j
	}
	return j
}

func (m *modelMessage) alive() bool { return m.death.Reason == Moved || m.death.Reason == Redriven }

func (m *model) cancelled(x *modelMessage) bool { return m.job(x.death.Job).cancelled }

func (m *model) entries(route Route) []*modelMessage {
	entries := where(m.in(nil, dead), func(x *modelMessage) bool { return x.route == route })
	slices.SortFunc(entries, func(a, b *modelMessage) int { return cmp.Compare(a.death.Position, b.death.Position) })
	return entries
}

func (m *model) entriesOf(id JobID) []*modelMessage {
	return where(m.in(nil, dead), func(x *modelMessage) bool { return x.death.Job == id })
}

func (m *model) cleanupJobs() {
	for id, j := range m.jobs {
		if len(m.entriesOf(id)) > 0 {
			j.usedAt = m.cleanups
		} else if m.cleanups >= j.usedAt+120 {
			delete(m.jobs, id)
		}
	}
}

// origin returns the queue that an entry came from, or a later one at its address.
func (m *model) origin(x *modelMessage) *modelQueue {
	origin := x.death.Origin
	if q := cmp.Or(m.queueKeyed(origin.Subscription), m.queueNamed(origin.Destination.Name)); q != nil && q.address() == origin {
		return q
	}
	return nil
}

func (m *model) forwarded(x *modelMessage) {
	if x.phase = ended; x.death.Job != 0 && m.origin(x) != nil {
		m.origin(x).totals.Moved++
	}
}

func (m *model) withdraw(c *Withdraw) Status {
	if _, used := m.deaths[c.Route]; !used || m.epochs[c.Route] != c.Ends {
		return Stale
	}
	m.epochs[c.Route]++
	var withdrawn []*modelMessage
	for _, x := range m.entries(c.Route) {
		switch {
		case x.death.Position <= c.Position:
			m.forwarded(x)
		case c.TargetGone || m.cancelled(x):
			withdrawn = append(withdrawn, x)
		default:
			x.death.Position -= uint64(len(withdrawn))
		}
	}
	m.deaths[c.Route] -= uint64(len(withdrawn))
	for _, x := range withdrawn {
		j, origin := m.job(x.death.Job), x.death.Origin
		j.returned, j.usedAt = j.returned+1, m.cleanups
		x.route = Route{Address: Address{Destination: deadMessageQueue}, Expendable: c.Route.Expendable}
		switch home := m.origin(x); {
		case !x.alive():
		case home == nil:
			x.count, x.death = 0, OutboxEntry{Reason: Undeliverable, At: x.death.At, Origin: origin}
		case x.death.Job == 0 && x.death.Reason == Moved && origin.Receives():
			x.route.Address = origin
		default:
			if x.queue, x.phase = home, waiting; x.death.Due != 0 {
				m.postpone(x, x.death.Due)
			}
			continue
		}
		m.deaths[x.route]++
		x.death.Position = m.deaths[x.route]
	}
	return OK
}

func (g *generator) withdraw() Command {
	moves := Route{Address: Address{Destination: queueNamed("r")}}
	route := pick(g, moves, moves, cmp.Or(pick(g, g.m.routes()...), moves))
	return &Withdraw{
		Route: route, Ends: g.m.epochs[route] + pick[uint64](g, 0, 0, 0, 0, 1),
		Position: pick(g, 0, g.Uint64N(g.m.deaths[route]+1)), TargetGone: g.oneIn(2),
	}
}

func (r *trial) compareJobs() {
	for id := JobID(1); id <= modelJobs; id++ {
		got, j, waiting := r.steady.Outboxes.Job(id), cmp.Or(r.m.jobs[id], new(modelJob)), len(r.m.entriesOf(id))
		got.Routes = nil
		expect(r, "job", got, JobProgress{Done: j.taken - j.returned - waiting, Waiting: waiting, Returned: j.returned, Cancelled: j.cancelled})
	}
	counted := 0
	for _, t := range r.steady.Outboxes.Counts() {
		counted += t.Entries
	}
	expect(r, "entries in transit", counted, len(r.m.in(nil, dead)))
}

// compareSelection checks that a selection has exactly the messages that were waiting when it was taken.
func (r *trial) compareSelection() {
	for _, q := range where(r.m.queues, func(q *modelQueue) bool { return q.id == r.selection.Queue && !q.deleted }) {
		for _, record := range r.steady.Inventory([]QueueID{q.id}).Waiting() {
			x := find(r.m.in(q, waiting, delayed), func(x *modelMessage) bool { return x.sortKey() == record.SortKey })
			expect(r, "whether a message is selected", r.selection.Has(record), slices.Contains(r.selected, x))
		}
	}
	if q := pick(r.g, r.m.queues...); q != nil && !q.deleted && r.g.oneIn(10) {
		r.selection, r.selected = Selection{Queue: q.id}, r.m.in(q, waiting, delayed)
		for _, r.selection = range r.steady.Inventory([]QueueID{q.id}).Selections() {
			expect(r, "the selected queue", r.selection.Queue, q.id)
		}
	}
}
