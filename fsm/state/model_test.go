package state

import (
	"bytes"
	"cmp"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// TestModel runs random entries through the model and two replicas, one of which
// restarts from snapshots and is given only summaries. Each entry comes from a seed of its own, and a seed of
// zero does nothing, so that a failure shrinks to the entries that matter.
func TestModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		seed := rapid.Uint64().Draw(t, "seed")
		r := &trial{T: t, m: newModel(), steady: newReplica(), restarted: newReplica()}
		r.steady.apply(t, NewEntry(r.m.now, 0).Bytes())
		r.restarted.apply(t, NewEntry(r.m.now, 0).Bytes())
		r.g = newGenerator(r.m, seed)
		for i, step := range rapid.SliceOfN(rapid.Uint32(), 150, 150).Draw(t, "entries") {
			if step != 0 {
				r.g.Rand = rand.New(rand.NewPCG(seed+uint64(i), uint64(step)))
				r.step()
			}
		}
		r.compareReplicas()
	})
}

type trial struct {
	*rapid.T
	m                 *model
	g                 *generator
	steady, restarted *replica

	entry   *Entry
	results []KeptResult // what the model expects of the entry

	// A snapshot that is written only after later entries, and what it held when it was taken.
	frozen      *Snapshot
	frozenBytes []byte

	// A selection from some entries ago, and the messages that were waiting then.
	selection Selection
	selected  []*modelMessage
}

func expect[T any](r *trial, what string, got, want T) {
	if !reflect.DeepEqual(got, want) {
		r.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func (r *trial) step() {
	g, m := r.g, r.m
	now := m.now + pick[int64](g, 0, 0, 1, 3, 9, -20)
	r.entry, r.results = NewEntry(now, 0), nil
	r.Logf("entry at %d", now)
	waited := m.in(nil, waiting)
	shut := where(m.queues, func(q *modelQueue) bool { return !m.mayDeliver(q) })
	m.advance(now)
	for range 1 + g.IntN(3) {
		r.operate()
	}
	r.steady.apply(r, r.entry.Bytes())
	r.restarted.apply(r, summarized(r, r.steady.State, r.entry.Bytes()))
	expect(r, "what the restarted replica's observer heard", r.restarted.heard, r.steady.heard)
	r.compareEvents(waited)
	for _, q := range shut {
		if !q.deleted && m.mayDeliver(q) && !slices.Contains(r.steady.deliverable, q.id) {
			r.Fatalf("the observer did not hear that queue %d may deliver again", q.id)
		}
	}
	r.compareViews()
	audit(r, r.restarted.State)
	if g.oneIn(12) {
		r.compareReplicas()
		r.restarted.restart(r)
		r.frozen = r.steady.Snapshot()
		r.frozenBytes = written(r, r.frozen)
	}
}

func (r *trial) compareReplicas() {
	expect(r, "digest", r.restarted.Snapshot().Digest(), r.steady.Snapshot().Digest())
	if r.frozen != nil {
		expect(r, "a snapshot written after later entries", written(r, r.frozen), r.frozenBytes)
	}
}

// operate adds one operation to the entry, and applies it to the model.
func (r *trial) operate() {
	g, m := r.g, r.m
	switch n := g.IntN(200); {
	case len(m.sessions) < 2 || n == 0:
		opened := &modelSession{id: SessionID(g.Uint64N(6)), node: pick(g, "n1", "n2", "n3")}
		r.Logf("open session %d for %s", opened.id, opened.node)
		r.entry.OpenSession(opened.id, opened.node)
		m.endSessions(func(s *modelSession) bool { return s.id == opened.id || s.node == opened.node })
		m.sessions = append(m.sessions, opened)
	case n < 3:
		id := SessionID(g.Uint64N(6))
		r.Logf("expire session %d", id)
		r.entry.ExpireSession(id)
		m.endSessions(func(s *modelSession) bool { return s.id == id })
	case n < 10:
		times := pick(g, 1, 1, 1, 2, 19, 20, 100, 119)
		r.Logf("cleanup %d times", times)
		for range times {
			r.entry.Cleanup()
			m.cleanup()
		}
	case n < 16:
		route := cmp.Or(pick(g, m.routes()...), failedRoute)
		position := g.Uint64N(m.deaths[route] + 1)
		r.Logf("forwarded %d to %v", position, route)
		r.entry.Forwarded(route, position)
		for _, x := range where(m.messages, func(x *modelMessage) bool { return x.phase == dead && x.route == route && x.death.Position <= position }) {
			m.forwarded(x)
		}
	case n < 70:
		id, grants := g.grants()
		r.Logf("deliver from queue %d: %+v", id, grants)
		r.entry.Deliver(id, grants)
		m.deliver(id, grants)
	default:
		r.commands(pick(g, m.sessions...))
	}
}

func (r *trial) commands(sess *modelSession) {
	g := r.g
	first, confirmed := sess.applied+1, g.Uint64N(sess.applied+1)
	if g.oneIn(10) {
		first = max(first+g.Uint64N(5), 4) - 3
	}
	sess.kept = where(sess.kept, func(k KeptResult) bool { return k.Sequence > confirmed })
	var encoded [][]byte
	for i := range 1 + g.Uint64N(4) {
		handle, command := g.command(sess)
		r.Logf("session %d, number %d, handle %d: %s", sess.id, first+i, handle, described{command})
		if command == nil {
			encoded = append(encoded, append(AppendCommand(nil, handle, &Disconnect{}), 0))
		} else {
			encoded = append(encoded, AppendCommand(nil, handle, command))
		}
		if first+i != sess.applied+1 {
			continue
		}
		sess.applied++
		result := KeptResult{Sequence: sess.applied, Result: r.m.run(sess, handle, command)}
		if r.results = append(r.results, result); result.Result.Status != OK || result.Result.Data != nil {
			sess.kept = append(sess.kept, result)
		}
	}
	r.entry.Commands(sess.id, first, confirmed, sanitized(encoded))
}

func (r *trial) compareRecords(what string, got []Record, want []*modelMessage) {
	if len(got) != len(want) {
		r.Fatalf("%s: got %d messages, want %d", what, len(got), len(want))
	}
	for i, x := range want {
		r.compareRecord(what, got[i], x)
		if data := r.steady.stored(got[i]); !bytes.Equal(data, x.Data) {
			r.Fatalf("%s: got body %q, want %q", what, data, x.Data)
		}
	}
}

func (r *trial) compareRecord(what string, got Record, x *modelMessage) {
	want := Record{
		SortKey: x.sortKey(), Fingerprint: x.Fingerprint, Expires: x.Expires, Group: x.Group,
		Deliveries: uint16(x.count), Failures: uint8(x.failures), Body: got.Body, flags: got.flags,
	}
	expect(r, what+": suspicion", got.Suspicion().Level(), x.suspicion)
	expect(r, what+": accusation", got.Suspicion().Accused(), x.accused)
	if got != want || !bytes.HasPrefix(x.Data, r.steady.read(got.Body)) {
		r.Fatalf("%s:\n got %+v\nwant %+v with body %q", what, got, want, x.Data)
	}
}

// compareEvents checks what the observer heard. waited is what was ready before the entry.
func (r *trial) compareEvents(waited []*modelMessage) {
	heard := r.steady.heard
	expect(r, "results", heard.results, r.results)
	expect(r, "number of deliveries", len(heard.deliveries), len(r.m.deliveries))
	for i, want := range r.m.deliveries {
		got := heard.deliveries[i]
		expect(r, "consumer of a delivery", got.consumer, want.consumer)
		expect(r, "position of a delivery", got.Position, want.Position)
		r.compareRecord("delivery", got.Record, &want.modelMessage)
	}
	// A leader that is not told leaves a message lying.
	for _, x := range where(r.m.messages, func(x *modelMessage) bool { return x.phase == waiting && !slices.Contains(waited, x) }) {
		if !slices.Contains(heard.deliverable, x.queue.id) || x.holder != nil && !slices.Contains(heard.requeued, x.sortKey()) {
			r.Fatalf("the observer did not hear that %q is ready", x.Data)
		}
	}
}

func (r *trial) compareViews() {
	s, m := r.steady, r.m
	expect(r, "queues", s.Queues.Stats(), m.stats(false))
	expect(r, "subscriptions", s.Queues.SubscriptionStats(), m.stats(true))
	for _, q := range where(m.queues, func(q *modelQueue) bool { return !q.deleted }) {
		r.compareRecords("ready", slices.Collect(s.Queues.Ready(q.id, 0)), m.in(q, waiting))
	}
	if q := pick(r.g, m.queues...); q != nil && q.name != "" && !q.deleted {
		r.compareBrowsing(q)
	}
	if q := pick(r.g, m.queues...); q != nil && !q.deleted {
		r.compareListings(q)
	}
	for _, c := range m.consumers {
		r.compareConsumer(c.key)
	}
	var backlogs []Backlog
	for _, route := range m.routes() {
		var outbox []Record
		entries := m.entries(route)
		for d := range s.Outboxes.Entries(route, 0) {
			if outbox, d.Record = append(outbox, d.Record), (Record{}); len(outbox) <= len(entries) {
				expect(r, "outbox entry", d, entries[len(outbox)-1].death)
			}
		}
		if r.compareRecords("outbox", outbox, entries); len(entries) > 0 {
			backlogs = append(backlogs, Backlog{
				Route: route, Entries: len(entries), Last: m.deaths[route], Since: entries[0].death.At,
				Alive: slices.ContainsFunc(entries, (*modelMessage).alive), Cancelled: slices.ContainsFunc(entries, m.cancelled),
			})
		}
	}
	expect(r, "backlogs", s.Outboxes.Backlogs(), backlogs)
	r.compareJobs()
	r.compareSelection()

	expect(r, "number of sessions", len(s.Clients.Sessions()), len(m.sessions))
	for _, sess := range m.sessions {
		applied, kept, _ := s.Clients.Progress(sess.id)
		expect(r, "commands applied", applied, sess.applied)
		expect(r, "kept results", append([]KeptResult(nil), kept...), sess.kept)
	}
	doubts, committed := s.AbandonedTransactions()
	wantDoubts, wantCommitted := m.abandoned()
	expect(r, "doubts", doubts, wantDoubts)
	expect(r, "commits to announce", committed, wantCommitted)
	prepared, decided, global := s.Transactions.Counts()
	expect(r, "transactions", [...]int{prepared, decided, global}, [...]int{
		len(where(m.transactions, func(tx *modelTx) bool { return tx.prepared })), len(m.decisions),
		len(where(m.globals, func(g *modelGlobal) bool { return g.outcome == InDoubt })),
	})
	at, ok := s.NextDue()
	if wantAt, wantOK := m.nextDue(); at != wantAt || ok != wantOK {
		r.Fatalf("next due: got %d %t, want %d %t", at, ok, wantAt, wantOK)
	}
}

func (r *trial) compareBrowsing(q *modelQueue) {
	var from SortKey
	for _, x := range r.m.in(nil, waiting, held, acknowledged, delayed) {
		if r.g.oneIn(3) {
			from = pick(r.g, from, x.sortKey())
		}
	}
	page := where(r.m.in(q, waiting, held), func(x *modelMessage) bool { return x.sortKey() >= from })
	r.compareRecords("browse", r.steady.Queues.Browse(q.name, from, 3), page[:min(len(page), 3)])
}

func (r *trial) compareConsumer(k ConsumerKey) {
	c := r.m.consumer(k)
	view, ok := r.steady.Consumers.View(k)
	if expect(r, "whether a consumer exists", ok, c != nil); c == nil {
		return
	}
	expect(r, "consumer", view, ConsumerView{Queue: c.queue.id, Closed: c.closed, Delivered: c.Position})
	var unacked []Record
	for h := range r.steady.Consumers.Unacked(k, 0) {
		unacked = append(unacked, h.Record)
	}
	r.compareRecords("unacked", unacked, r.m.heldBy(c))
	if x := pick(r.g, r.m.in(c.queue, waiting, held)...); x != nil {
		_, ready, busy := r.steady.Consumers.Peek(k, x.sortKey())
		wantReady := x.phase == waiting
		expect(r, "offer", [...]bool{ready, busy}, [...]bool{wantReady, wantReady && cmp.Or(r.m.groupOwner(x), c) != c})
	}
}
