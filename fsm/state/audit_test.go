package state

import (
	"maps"
	"math"
	"slices"
)

// auditor recounts a state from its records, and compares every counter and index with that.
type auditor struct {
	t                           reporter
	s                           *State
	books                       map[QueueID]*books
	places                      map[SortKey]bool
	users                       map[Ref]int
	noted                       map[uint64]int
	refs                        map[Ref]bool
	expiries, alarms, saturated int
}

type books struct {
	depth, scheduled, returned int
	reserved, retrying         int
	bytes, reservedBytes       uint64
	retryingGroups             map[uint32]int
	inFlight                   map[uint32]int
}

func audit(t reporter, s *State) {
	t.Helper()
	a := &auditor{t: t, s: s, books: map[QueueID]*books{}, places: map[SortKey]bool{}, users: map[Ref]int{}, noted: map[uint64]int{}, refs: map[Ref]bool{}}
	for id := range s.queues {
		a.books[id] = &books{inFlight: map[uint32]int{}, retryingGroups: map[uint32]int{}}
	}
	a.records()
	a.connections()
	a.queues()
	a.bodies()
	branches := 0
	for xid, g := range s.globals {
		_, concluded := s.concluded[xid]
		a.require(!concluded && (!g.prepared || !g.rollbackOnly), "an XID has one state")
		for _, b := range g.branches {
			_, enlisted := s.enlisted[b.Tx]
			a.require(enlisted, "a branch is enlisted")
			branches++
		}
	}
	a.require(branches == len(s.enlisted), "only branches are enlisted")
}

func (a *auditor) require(ok bool, rule string) {
	if !ok {
		a.t.Fatalf("broken invariant: %s", rule)
	}
}

func (a *auditor) body(r Record) {
	a.refs[r.Body] = true
	if r.flags&flagNoted != 0 {
		a.noted[r.Body.position()]++
	}
	if r.flags&flagChunked != 0 {
		a.require(a.s.chunked[r.Body] != nil, "a chunked record has its parts")
		a.users[r.Body]++
	}
}

func (a *auditor) placed(r Record) {
	a.require(!a.places[r.SortKey], "a record is in one place")
	a.places[r.SortKey] = true
	a.body(r)
}

// booked counts a record that is on a queue's books, and out on a delivery if number is not zero.
func (a *auditor) booked(q *queue, r Record, holder ConsumerKey, number uint64) *books {
	a.placed(r)
	b := a.books[q.id]
	b.depth++
	if r.Failures == math.MaxUint8 && a.s.moreFailures[r.SortKey] > 0 {
		a.saturated++
	}
	b.bytes += a.s.size(r)
	if r.flags&flagReturned != 0 {
		want := location{fingerprint: r.Fingerprint, place: r.SortKey, consumer: holder, number: number}
		got, _ := q.returned.get(want.key())
		a.require(got == want, "a returned record is indexed where it is")
		b.returned++
	}
	return b
}

func (a *auditor) records() {
	s := a.s
	for _, q := range s.queues {
		for r := range q.ready.all() {
			a.booked(q, r, ConsumerKey{}, 0)
			if want := (expiry{at: r.Expires, queue: q.id, place: r.SortKey}); r.Expires != 0 {
				got, _ := s.expiries.get(want.key())
				a.require(got == want, "a ready record's expiry is indexed")
				a.expiries++
			}
		}
		for _, c := range q.consumers {
			for h := range c.held.all() {
				a.booked(q, h.Record, c.key(), h.Number).inFlight[h.Record.Group]++
				a.require(h.Number <= c.delivered.Number && h.Record.Deliveries > 0, "a holding was delivered")
				a.require(h.Record.Group == 0 || q.groups[h.Record.Group].owner == c, "a group is held by its owner alone")
				timeout := q.policy.AckTimeout.Milliseconds()
				a.require(timeout == 0 || !s.timesAcks() || q.alarm != 0 && q.alarm <= h.At+timeout, "an alarm rings before a holding is overdue")
			}
		}
	}
	a.require(a.expiries == s.expiries.count, "only ready records await expiry")
	for m := range s.schedule.all() {
		a.require(s.queues[m.queue] != nil, "a delayed record has a queue")
		b := a.booked(s.queues[m.queue], m.record, ConsumerKey{}, 0)
		if b.scheduled++; m.record.Failures > 0 {
			b.retrying++
			b.retryingGroups[m.record.Group]++
		}
	}
	for _, box := range s.outboxes {
		position, bytes := box.tail-uint64(box.letters.count), uint64(0)
		senders := map[sender]int{}
		for d := range box.letters.all() {
			senders[d.sender()]++
			a.require(d.Job == 0 || s.jobs[d.Job] != nil && s.Outboxes.Job(d.Job).Done >= 0, "a job lasts as long as its letters, and counts them")
			position++
			a.require(d.Position == position, "an outbox has no gaps")
			a.body(d.Record)
			bytes += s.size(d.Record)
		}
		a.require(bytes == box.bytes, "an outbox's bytes add up")
		a.require(maps.Equal(senders, box.senders), "every letter is counted by its sender")
	}
	for _, tx := range s.prepared {
		a.require(!tx.doomed, "a doomed transaction is never prepared")
		a.transaction(tx)
	}
}

func (a *auditor) transaction(tx *transaction) {
	for _, m := range tx.sends {
		a.body(m.record)
		if b := a.books[m.queue]; b != nil {
			b.reserved, b.reservedBytes = b.reserved+1, b.reservedBytes+a.s.size(m.record)
		}
	}
	for _, m := range tx.acks {
		if q := a.s.queues[m.queue]; q != nil {
			a.booked(q, m.record, ConsumerKey{}, 0).inFlight[m.record.Group]++
		} else {
			a.placed(m.record)
		}
	}
}

func (a *auditor) connections() {
	s := a.s
	claims := map[string]int{}
	var connections, consumers, temporaries int
	for _, sess := range s.sessions {
		own := 0
		for handle, conn := range sess.connections {
			a.require(conn.session == sess && conn.handle == handle, "a connection is filed under its handle")
			a.require(s.clients[conn.client.id] == conn.client && conn.client.conn == conn, "a client has one live epoch")
			for id, c := range conn.consumers {
				a.require(c.conn == conn && sess.consumers[id] == c && !c.gone(), "a consumer is open or holds something")
				a.require(s.queues[c.queue.id] == c.queue && slices.Contains(c.queue.consumers, c), "a consumer is on its queue")
			}
			for _, name := range conn.claims {
				claims[name]++
			}
			for _, ref := range conn.chunks {
				a.refs[ref] = true
			}
			for _, tx := range conn.open {
				a.transaction(tx)
			}
			own += len(conn.consumers)
		}
		a.require(own == len(sess.consumers), "a session's consumers have connections")
		connections, consumers = connections+len(sess.connections), consumers+own
	}
	for _, c := range s.clients {
		if c.conn != nil {
			connections--
		}
		for d := range c.temporaries {
			owner, exists := s.temporaries[d]
			a.require(exists && owner == c.id, "a temporary destination has one owner")
			temporaries++
		}
	}
	for _, q := range s.queues {
		consumers -= len(q.consumers)
	}
	a.require(connections == 0 && consumers == 0 && temporaries == len(s.temporaries), "nothing outlives its owner")
	a.require(maps.EqualFunc(claims, s.claims, func(n int, c *claim) bool {
		return n == c.holders && (c.shared || n == 1)
	}), "claims count their holders")
}

func (a *auditor) queues() {
	s := a.s
	indexed := len(s.named) + len(s.wildcards) + len(s.subscriptions)
	for _, list := range s.topics {
		a.require(len(list) > 0, "a topic without subscriptions takes no memory")
		indexed += len(list)
	}
	for id, q := range s.queues {
		b, sub := a.books[id], q.subscription
		a.require(q.depth == b.depth && q.bytes == b.bytes && q.scheduled == b.scheduled, "a queue's figures add up")
		a.require(q.returned.count == b.returned, "only returned records are indexed")
		a.require(q.reserved == b.reserved && q.reservedBytes == b.reservedBytes, "only staged sends reserve room")
		delete(b.retryingGroups, 0)
		a.require(q.retrying == b.retrying && maps.Equal(q.retryingGroups, b.retryingGroups), "retries are counted")
		if _, set := s.alarms.get(alarm{at: q.alarm, queue: id}.key()); set {
			a.alarms++
		} else {
			a.require(q.alarm == 0, "an alarm is indexed")
		}
		delete(b.inFlight, 0)
		a.require(maps.EqualFunc(b.inFlight, q.groups, func(n int, g *group) bool { return n == g.inFlight }),
			"groups count what is in flight")
		if q.deleted {
			_, listed := s.clearing.get(id.key())
			a.require(listed == (q.waiting() > 0) && (listed || len(q.consumers) > 0) && !q.active(), "a deleted queue only lingers")
			continue
		}
		a.require(q.policy == s.policyOf(q.address().Destination) && !s.gone(q.address().Destination), "a queue has its destination's settings")
		// Dropped overlaps the other totals, and a Reset leaves the depth: only then can they add up to more.
		n := q.totals
		accounted := n.Acknowledged + n.Expired + n.Dead + n.Dropped + n.Purged + n.Moved + uint64(q.depth)
		for _, t := range s.Outboxes.Counts() {
			if t.Job != 0 && t.Origin == q.address() {
				accounted += uint64(t.Letters)
			}
		}
		a.require(n.Enqueued <= accounted, "no message vanishes")
		if indexed--; sub == nil {
			a.require(s.named[q.name] == q && !s.missing(queueNamed(q.name)), "a queue is found by its name")
			continue
		}
		a.require(slices.Contains(s.topics[sub.Topic], q) || slices.Contains(s.wildcards, q), "a subscription is found by its topic")
		a.require(sub.Durable || q.active(), "only a durable subscription outlives its consumers")
		if sub.Key != "" {
			a.require(s.subscriptions[sub.Key] == q, "a subscription is found by its key")
			indexed--
		}
	}
	for id := range s.clearing.all() {
		a.require(s.queues[id] != nil && s.queues[id].deleted, "only deleted queues are cleared")
	}
	a.require(indexed == 0 && a.alarms == s.alarms.count, "only live queues are indexed")
	a.require(a.saturated == len(s.moreFailures), "only live records have failures kept")
}

func (a *auditor) bodies() {
	for note := range a.s.topicNotes.all() {
		a.require(a.noted[note.body] == note.users, "a topic's note counts its records")
	}
	a.require(len(a.noted) == a.s.topicNotes.count, "a noted record has its note")
	a.require(maps.EqualFunc(a.users, a.s.chunked, func(n int, b *chunkedBody) bool { return n == b.users }),
		"chunked bodies count their records")
	for _, body := range a.s.chunked {
		for _, ref := range body.parts {
			a.refs[ref] = true
		}
	}
	kept := map[Ref]bool{}
	for _, ref := range a.s.Snapshot().Refs() {
		kept[ref] = true
	}
	a.require(maps.Equal(kept, a.refs), "a snapshot keeps exactly the bodies in use")
}
