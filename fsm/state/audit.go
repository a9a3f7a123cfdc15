package state

import (
	"errors"
	"maps"
	"math"
)

// Audit recounts a state from its records, compares every counter and index with that, and returns the first broken
// invariant. It takes time in proportion to the state. Only tests and builds with the tag "faults" call it. It is a
// function and not a method, so the linker leaves it out of other builds.
func Audit(s *State) error {
	a := &auditor{s: s, tallies: map[QueueID]*tally{}, sortKeys: map[SortKey]bool{}, users: map[Ref]int{}, noted: map[uint64]int{}, refs: map[Ref]bool{}}
	for id := range s.Queues.byID {
		a.tallies[id] = &tally{inFlight: map[uint32]int{}, retryingGroups: map[uint32]int{}}
	}
	for _, check := range []func(){a.records, a.connections, a.queues, a.bodies, a.xa} {
		if check(); a.broken != "" {
			return errors.New("broken invariant: " + a.broken)
		}
	}
	return nil
}

type auditor struct {
	s                                  *State
	broken                             string
	tallies                            map[QueueID]*tally
	sortKeys                           map[SortKey]bool
	users                              map[Ref]int    // of chunked bodies
	noted                              map[uint64]int // the users of topic notes
	refs                               map[Ref]bool
	expiries, ackTimers, extraFailures int
}

// tally is what a queue's counters should be.
type tally struct {
	depth, scheduled, returned, reserved, retrying int
	bytes, reservedBytes                           uint64
	retryingGroups, inFlight                       map[uint32]int
}

func (a *auditor) xa() {
	s := a.s
	branches := 0
	for xid, g := range s.Transactions.xa {
		_, concluded := s.Transactions.xaOutcomes[xid]
		a.require(!concluded && (!g.prepared || !g.rollbackOnly), "an XID has one state")
		for _, b := range g.branches {
			a.require(s.Transactions.enlisted[b.Tx], "a branch is enlisted")
			branches++
		}
	}
	a.require(branches == len(s.Transactions.enlisted), "only branches are enlisted")
}

func (a *auditor) require(ok bool, rule string) bool {
	if !ok && a.broken == "" {
		a.broken = rule
	}
	return ok
}

func (a *auditor) body(r Record) {
	a.refs[r.Body] = true
	if r.flags&flagNoted != 0 {
		a.noted[r.Body.position()]++
	}
	if r.flags&flagChunked != 0 {
		a.require(a.s.Bodies.chunked[r.Body] != nil, "a chunked record has its parts")
		a.users[r.Body]++
	}
}

// size gives zero once an invariant is broken, since the record may lack its parts.
func (a *auditor) size(r Record) uint64 {
	if a.broken != "" {
		return 0
	}
	return a.s.Bodies.size(r)
}

func (a *auditor) unique(r Record) {
	a.require(!a.sortKeys[r.SortKey], "a record is in one place")
	a.sortKeys[r.SortKey] = true
	a.body(r)
}

// count tallies a record that belongs to a queue, and is part of a delivery if number is not zero.
func (a *auditor) count(q *queue, r Record, holder ConsumerKey, number uint64) *tally {
	a.unique(r)
	b := a.tallies[q.id]
	b.depth++
	if r.Failures == math.MaxUint8 && a.s.store.extraFailures[r.SortKey] > 0 {
		a.extraFailures++
	}
	b.bytes += a.size(r)
	if r.flags&flagReturned != 0 {
		want := location{fingerprint: r.Fingerprint, sortKey: r.SortKey, consumer: holder, number: number}
		got, _ := q.returned.Get(want.OrderKey())
		a.require(got == want, "a returned record is indexed where it is")
		b.returned++
	}
	return b
}

func (a *auditor) records() {
	s := a.s
	for _, q := range s.Queues.byID {
		for r := range q.ready.All() {
			a.count(q, r, ConsumerKey{}, 0)
			if want := (expiry{at: r.Expires, queue: q.id, sortKey: r.SortKey}); r.Expires != 0 {
				got, _ := s.store.expiries.Get(want.OrderKey())
				a.require(got == want, "a ready record's expiry is indexed")
				a.expiries++
			}
		}
		for c := range q.consumers.All() {
			for u := range c.unacked.All() {
				a.count(q, u.Record, c.key, u.Number).inFlight[u.Record.Group]++
				a.require(u.Number <= c.delivered.Number && u.Record.Deliveries > 0, "an unacknowledged record was delivered")
				a.require(u.Record.Group == 0 || q.groups[u.Record.Group] != nil && q.groups[u.Record.Group].owner == c, "a group is held by its owner alone")
				timeout := q.policy.AckTimeout.Milliseconds()
				a.require(timeout == 0 || !s.Consumers.timesAcks() || q.ackTimer != 0 && q.ackTimer <= u.At+timeout, "a timer fires before a delivery is overdue")
			}
		}
	}
	a.settlements()
	a.require(a.expiries == s.store.expiries.Len(), "only ready records await expiry")
	for m := range s.store.schedule.All() {
		if !a.require(s.Queues.byID[m.queue] != nil, "a delayed record has a queue") {
			continue
		}
		b := a.count(s.Queues.byID[m.queue], m.record, ConsumerKey{}, 0)
		if b.scheduled++; m.record.Failures > 0 {
			b.retrying++
			b.retryingGroups[m.record.Group]++
		}
	}
	for _, box := range s.Outboxes.byRoute {
		position, bytes := box.tail-uint64(box.entries.Len()), uint64(0)
		counts, groupBytes := map[entryGroup]int{}, map[entryGroup]uint64{}
		for d := range box.from(0) {
			counts[d.group()]++
			a.require(d.Job == 0 || s.Outboxes.jobs[d.Job] != nil && s.Outboxes.Job(d.Job).Done >= 0, "a job lasts as long as its entries, and counts them")
			position++
			a.require(d.Position == position, "an outbox has no gaps")
			a.body(d.Record)
			bytes += a.size(d.Record)
			groupBytes[d.group()] += a.size(d.Record)
		}
		a.require(bytes == box.bytes && maps.Equal(groupBytes, box.groupBytes), "an outbox's bytes add up")
		a.require(maps.Equal(counts, box.counts), "every entry is counted in its group")
	}
	for _, tx := range s.Transactions.prepared {
		a.require(!tx.doomed, "a doomed transaction is never prepared")
	}
	for _, tx := range s.Clients.unfinishedTransactions() {
		a.transaction(tx)
	}
}

func (a *auditor) settlements() {
	settling := 0
	for id, q := range a.s.Queues.byID {
		returning := 0
		for _, st := range q.settlements {
			if a.require(st.len() > 0, "a settlement has records"); st.how != Consumed {
				returning++
			}
			for r := range st.records() {
				// The index still names the delivery that has ended. Nothing reads it before the settlement is over.
				at, _ := q.returned.Get(location{fingerprint: r.Fingerprint, sortKey: r.SortKey}.OrderKey())
				a.count(q, r, at.consumer, at.number).inFlight[r.Group]++
			}
		}
		_, listed := a.s.store.settling.Get(id.OrderKey())
		if a.require(listed == (len(q.settlements) > 0) && returning == q.returning, "settlements are counted"); listed {
			settling++
		}
	}
	a.require(settling == a.s.store.settling.Len(), "only queues that exist are settled")
}

func (a *auditor) transaction(tx *transaction) {
	for _, m := range tx.sends {
		a.body(m.record)
		if b := a.tallies[m.queue]; b != nil {
			b.reserved, b.reservedBytes = b.reserved+1, b.reservedBytes+a.size(m.record)
		}
	}
	for _, m := range tx.acks {
		if q := a.s.Queues.byID[m.queue]; q != nil {
			a.count(q, m.record, ConsumerKey{}, 0).inFlight[m.record.Group]++
		} else {
			a.unique(m.record)
		}
	}
}

func (a *auditor) connections() {
	s := a.s
	claims := map[string]int{}
	var connections, consumers, temporaries int
	for _, sess := range s.Clients.sessions {
		for handle, conn := range sess.connections {
			a.require(conn.session == sess && conn.handle == handle, "a connection is filed under its handle")
			a.require(s.Clients.byID[conn.client.id] == conn.client && conn.client.conn == conn, "a client has one live epoch")
			for id, c := range conn.consumers {
				a.require(c.conn == conn && c.key == ConsumerKey{sess.id, id} && s.Consumers.byKey[c.key] == c && !c.done(), "a consumer is open or holds something")
				listed, _ := c.queue.consumers.Get(c.OrderKey())
				a.require(s.Queues.byID[c.queue.id] == c.queue && listed == c, "a consumer is on its queue")
			}
			for _, name := range conn.claims {
				claims[name]++
			}
			for _, ref := range conn.chunks {
				a.refs[ref] = true
			}
			consumers += len(conn.consumers)
		}
		connections += len(sess.connections)
	}
	a.require(consumers == len(s.Consumers.byKey), "every consumer has a connection")
	for _, c := range s.Clients.byID {
		if c.conn != nil {
			connections--
		}
		for d := range c.temporaries {
			owner, exists := s.temporaries.owners[d]
			a.require(exists && owner == c.id, "a temporary destination has one owner")
			temporaries++
		}
	}
	for c := range s.Clients.leaving.All() {
		a.require(s.Clients.byID[c.id] == c && c.conn == nil, "only an absent client's temporary destinations are being deleted")
	}
	for _, q := range s.Queues.byID {
		consumers -= q.consumers.Len()
	}
	a.require(connections == 0 && consumers == 0 && temporaries == len(s.temporaries.owners), "nothing outlives its owner")
	a.require(maps.EqualFunc(claims, s.Clients.claims, func(n int, c *claim) bool {
		return n == c.holders && (c.shared || n == 1)
	}), "claims count their holders")
}

func (a *auditor) queues() {
	s := a.s
	for d, p := range s.Policies.byDestination {
		_, keyed := s.Policies.keyed[d]
		a.require(keyed || p.keys.Len() == 0, "a destination with duplicate keys is listed")
	}
	indexed := len(s.Queues.byName) + len(s.Queues.byKey)
	for _, set := range s.Queues.topics.byName {
		a.require(set.queues.Len() > 0, "a topic without subscriptions takes no memory")
		indexed += set.queues.Len()
	}
	for id, q := range s.Queues.byID {
		b, sub := a.tallies[id], q.subscription
		a.require(q.depth == b.depth && q.bytes == b.bytes && q.scheduled == b.scheduled, "a queue's stats add up")
		a.require(q.listed || q.depth+q.reserved == 0, "a queue that holds something is listed")
		a.require(q.returned.Len() == b.returned, "only returned records are indexed")
		a.require(q.reserved == b.reserved && q.reservedBytes == b.reservedBytes, "only staged sends reserve capacity")
		delete(b.retryingGroups, 0)
		a.require(q.retrying == b.retrying && maps.Equal(q.retryingGroups, b.retryingGroups), "retries are counted")
		if _, set := s.Consumers.ackTimers.Get(ackTimer{at: q.ackTimer, queue: id}.OrderKey()); set {
			a.ackTimers++
		} else {
			a.require(q.ackTimer == 0, "an ack timer is indexed")
		}
		delete(b.inFlight, 0)
		a.require(maps.EqualFunc(b.inFlight, q.groups, func(n int, g *group) bool { return n == g.inFlight }),
			"groups count what is in flight")
		if q.deleted {
			_, listed := s.store.clearing.Get(id.OrderKey())
			a.require(listed == (q.waiting() > 0) && (listed || q.consumers.Len()+len(q.settlements) > 0) && !q.active(), "a deleted queue stays only to be emptied")
			continue
		}
		a.require(q.policy == s.Policies.of(q.address().Destination) && !s.Queues.gone(q.address().Destination), "a queue has its destination's settings")
		// Dropped overlaps the other totals, and a Reset leaves the depth: only then can they add up to more.
		n := q.totals
		accounted := n.Acknowledged + n.Expired + n.Dead + n.Dropped + n.Purged + n.Moved + uint64(q.depth)
		for _, t := range s.Outboxes.Counts() {
			if t.Job != 0 && t.Origin == q.address() {
				accounted += uint64(t.Entries)
			}
		}
		a.require(n.Enqueued <= accounted, "no message vanishes")
		if indexed--; sub == nil {
			a.require(s.Queues.byName[q.name] == q && !s.temporaries.missing(q.address().Destination), "a queue is found by its name")
			continue
		}
		if set := s.Queues.topics.byName[sub.Topic]; a.require(set != nil, "a subscription's topic is known") {
			found, _ := set.queues.Get(q.OrderKey())
			a.require(found == q, "a subscription is found by its topic")
		}
		a.require(sub.Durable || q.active(), "only a durable subscription outlives its consumers")
		if sub.Key != "" {
			a.require(s.Queues.byKey[sub.Key] == q, "a subscription is found by its key")
			indexed--
		}
	}
	for id := range s.store.clearing.All() {
		a.require(s.Queues.byID[id] != nil && s.Queues.byID[id].deleted, "only deleted queues are cleared")
	}
	a.require(indexed == 0 && a.ackTimers == s.Consumers.ackTimers.Len(), "only live queues are indexed")
	a.require(a.extraFailures == len(s.store.extraFailures), "only live records have failures kept")
}

func (a *auditor) bodies() {
	for note := range a.s.Bodies.topicNotes.All() {
		a.require(a.noted[note.body] == note.users, "a topic's note counts its records")
	}
	a.require(len(a.noted) == a.s.Bodies.topicNotes.Len(), "a noted record has its note")
	a.require(maps.EqualFunc(a.users, a.s.Bodies.chunked, func(n int, b *chunkedBody) bool { return n == b.users }),
		"chunked bodies count their records")
	for _, body := range a.s.Bodies.chunked {
		for _, ref := range body.parts {
			a.refs[ref] = true
		}
	}
	kept := map[Ref]bool{}
	for ref := range a.s.Snapshot().EachRef {
		kept[ref] = true
	}
	a.require(maps.Equal(kept, a.refs), "a snapshot keeps exactly the bodies in use")
}
