package state

import "github.com/quoratemq/quorate/fsm/codec"

// headWriter encodes a snapshot's first frame and notes the bodies that it mentions.
// headReader must mirror it field by field.
type headWriter struct {
	data []byte
	refs []Ref
}

func (w *headWriter) uints(values ...uint64) {
	for _, v := range values {
		w.data = codec.AppendUint(w.data, v)
	}
}

func (w *headWriter) count(n int)      { w.data = codec.AppendCount(w.data, n) }
func (w *headWriter) text(text string) { w.data = codec.AppendString(w.data, text) }
func (w *headWriter) flag(v bool)      { w.data = codec.AppendBool(w.data, v) }
func (w *headWriter) driver(d driver)  { w.uints(d.connection, d.epoch, d.since, uint64(d.at)) }

func (w *headWriter) parts(refs []Ref) {
	w.data = appendList(w.data, refs, Ref.append)
	w.refs = append(w.refs, refs...)
}

func (w *headWriter) state(s *State) {
	w.uints(uint64(s.now), s.sweeps, s.serial, uint64(s.lastQueue))
	w.data = appendList(w.data, s.marks, mark.append)
	w.policies(s)
	w.transfers(s)
	w.count(len(s.moreFailures))
	for place, n := range sorted(s.moreFailures) {
		w.uints(uint64(place), uint64(n))
	}
	w.count(len(s.chunked))
	for first, body := range sortedBy(s.chunked, compareRefs) {
		w.data = first.append(w.data)
		w.parts(body.parts)
		w.uints(uint64(body.users))
	}
	w.count(len(s.claims))
	for name, c := range sorted(s.claims) {
		w.text(name)
		w.flag(c.shared)
	}
	w.count(len(s.sessions))
	for _, sess := range sorted(s.sessions) {
		w.session(sess)
	}
	w.count(len(s.clients))
	for _, c := range sorted(s.clients) {
		w.client(c)
	}
	w.count(len(s.queues))
	for _, q := range sorted(s.queues) {
		w.queue(q)
	}
	w.twoPhase(s)
	w.xa(s)
}

func (w *headWriter) policies(s *State) {
	w.count(len(s.policies))
	for d, p := range sortedBy(s.policies, compareDestinations) {
		w.data = p.Append(appendDestination(w.data, d))
		w.uints(p.version, p.keys.evicted)
	}
	w.count(len(s.retired))
	for d, r := range sortedBy(s.retired, compareDestinations) {
		w.data = appendDestination(w.data, d)
		w.uints(r.version, r.at)
	}
}

func (w *headWriter) transfers(s *State) {
	w.count(len(s.outboxes))
	for route, box := range sortedBy(s.outboxes, compareRoutes) {
		w.data = route.append(w.data)
		w.uints(box.tail, box.leg.Number, uint64(box.leg.Partition))
	}
	w.count(len(s.transferred))
	for from, last := range sortedBy(s.transferred, compareInlets) {
		w.data = from.route.append(w.data)
		w.uints(uint64(from.source), last.incarnation, last.position, last.firstLeg, last.leg)
	}
}

func (w *headWriter) session(sess *session) {
	w.uints(uint64(sess.id))
	w.text(sess.node)
	w.uints(sess.applied)
	w.count(len(sess.results))
	for _, kept := range sess.results {
		w.uints(kept.Sequence)
		w.data = kept.Result.Append(w.data)
	}
}

func (w *headWriter) client(c *client) {
	w.uints(c.id, c.epoch, c.leftAt)
	w.flag(c.resumed)
	w.count(len(c.windows))
	for k, window := range sortedBy(c.windows, compareWindowKeys) {
		w.data = appendDestination(w.data, k.destination)
		w.text(k.via)
		w.uints(window.last, window.usedAt)
		w.data = appendList(w.data, window.refused, Range.append)
	}
	w.count(len(c.commits))
	for k, mark := range sortedBy(c.commits, compareSlotKeys) {
		w.uints(k.epoch, k.slot, mark.serial, mark.at)
	}
	w.count(len(c.temporaries))
	for d := range sortedBy(c.temporaries, compareDestinations) {
		w.data = appendDestination(w.data, d)
	}
	if w.flag(c.conn != nil); c.conn != nil {
		w.connection(c.conn)
	}
}

func (w *headWriter) connection(conn *connection) {
	w.uints(uint64(conn.session.id), conn.handle)
	w.data = appendList(w.data, conn.claims, appendText)
	w.parts(conn.chunks)
	w.count(len(conn.blocked))
	for _, d := range conn.blocked {
		w.data = appendDestination(w.data, d)
	}
	w.count(len(conn.open))
	for serial, tx := range sorted(conn.open) {
		w.uints(serial)
		w.transaction(tx)
	}
}

func (w *headWriter) transaction(tx *transaction) {
	for _, list := range [][]scheduled{tx.sends, tx.acks} {
		w.data = appendList(w.data, list, scheduled.append)
		for _, m := range list {
			w.refs = append(w.refs, m.record.Body)
		}
	}
	w.data = appendList(w.data, tx.keys, stagedKey.append)
	w.flag(tx.doomed)
	w.uints(uint64(tx.cause), uint64(tx.coordinator))
	w.driver(tx.driver)
}

func (w *headWriter) queue(q *queue) {
	w.uints(uint64(q.id))
	w.text(q.name)
	if w.flag(q.subscription != nil); q.subscription != nil {
		w.data = q.subscription.append(w.data)
		w.uints(q.subscription.connection)
	}
	if w.flag(q.deleted); q.deleted {
		w.data = q.searched.append(w.data)
	}
	w.uints(uint64(q.depth), q.bytes)
	w.uints(uint64(q.lastEnqueued), uint64(q.lastDelivered), uint64(q.lastClosed), uint64(q.alarm))
	w.data = appendList(q.hourBase.Append(q.totals.Append(w.data)), q.hours, Hour.append)
	w.count(len(q.consumers))
	for _, c := range q.consumers {
		w.consumer(c)
	}
	w.count(len(q.groups))
	for id, g := range sorted(q.groups) {
		w.uints(uint64(id), uint64(g.inFlight))
		if w.flag(!g.owner.gone()); !g.owner.gone() {
			w.data = g.owner.key().append(w.data)
		}
	}
}

func (w *headWriter) consumer(c *consumer) {
	w.uints(c.conn.client.id, c.id)
	w.text(c.selector)
	w.flag(c.closed)
	w.data = c.delivered.Append(w.data)
	w.count(c.held.count)
	for h := range c.held.all() {
		w.data = codec.AppendInt(h.Record.append(h.Append(w.data)), h.At)
		w.refs = append(w.refs, h.Record.Body)
	}
}

func (w *headWriter) twoPhase(s *State) {
	w.count(len(s.prepared))
	for id, tx := range sortedBy(s.prepared, compareTxIDs) {
		w.data = id.append(w.data)
		w.transaction(tx)
	}
	w.count(len(s.decisions))
	for id, d := range sortedBy(s.decisions, compareTxIDs) {
		w.data = Branch{Tx: id, Participants: d.participants}.append(w.data)
		w.driver(d.driver)
	}
	w.count(len(s.tombstones))
	for id, since := range sortedBy(s.tombstones, compareTxIDs) {
		w.data = id.append(w.data)
		w.uints(since)
	}
}

func (w *headWriter) xa(s *State) {
	w.count(len(s.globals))
	for xid, g := range sorted(s.globals) {
		w.text(xid)
		w.data = appendList(w.data, g.branches, Branch.append)
		w.flag(g.prepared)
		w.flag(g.rollbackOnly)
		w.uints(g.since, uint64(g.began))
	}
	w.count(len(s.concluded))
	for xid, outcome := range sorted(s.concluded) {
		w.text(xid)
		w.flag(outcome.committed)
		w.flag(outcome.untold)
		w.uints(outcome.at)
		w.data = appendList(w.data, outcome.branches, Branch.append)
	}
}
