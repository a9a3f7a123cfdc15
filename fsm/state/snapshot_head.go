package state

import (
	"cmp"
	"maps"
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/dedup"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/selector"
)

// headCoder writes or reads a snapshot's first frame. While it reads, it also rebuilds the indexes that a snapshot
// leaves out. This layout is frozen: new state goes into a section; see snapshot_sections.go.
type headCoder struct {
	*codec.Coder
	s      *State
	gaps   []headGap
	refs   []Ref    // the bodies that the frame mentions, outside the gaps
	queues []*queue // in the order of the frame, which is also that of their ready lists
}

func (h *headCoder) state() {
	s := h.s
	h.Fields(codec.Uint(&s.env.now), &s.env.cleanups, &s.arrivals.serial, codec.Uint(&s.Queues.lastID), codec.List(&s.arrivals.marks, (*mark).code))
	objects(h, s.Policies.byDestination, message.Destination.Compare, func(d *message.Destination, p *policy) {
		if h.Fields(d.Code, p.Code, &p.version, &p.keys.Evicted); h.Reading() {
			s.Policies.set(*d, p)
		}
	})
	table(h, s.Policies.tombstones, message.Destination.Compare, func(d *message.Destination, t *tombstone) {
		h.Fields(d.Code, &t.version, &t.at)
	})
	objects(h, s.Outboxes.byRoute, compareRoutes, func(route *Route, box *outbox) {
		h.Fields(route.code, &box.tail, &box.epoch.Number, &box.epoch.Partition)
	})
	table(h, s.inbox.receipts, compareSources, func(from *ForwardSource, last *Receipt) {
		if h.Fields(from.Route.code, &from.Partition, &last.Incarnation, &last.Position, &last.FirstEpoch); h.Has(format.V2) {
			h.Fields(&last.Epoch)
		}
	})
	table(h, s.store.extraFailures, cmp.Compare, func(key *SortKey, n *int64) { h.Fields(codec.Uint(key), codec.Uint(n)) })
	objects(h, s.Bodies.chunked, compareRefs, func(first *Ref, body *chunkedBody) {
		h.Fields(first.code, codec.List(&body.parts, h.part), codec.Uint(&body.users))
	})
	objects(h, s.Clients.claims, cmp.Compare, func(name *string, c *claim) { h.Fields(name, &c.shared) })
	objects(h, s.Clients.sessions, cmp.Compare, h.session)
	objects(h, s.Clients.byID, cmp.Compare, h.client)
	var last QueueID
	objects(h, s.Queues.byID, cmp.Compare, func(id *QueueID, q *queue) {
		h.Fields(codec.Uint(id))
		h.Check(*id > last, "queues are out of order")
		last, h.queues = *id, append(h.queues, q)
		h.queue(*id, q)
	})
	h.transactions(s.Transactions)
}

func (h *headCoder) part(ref *Ref, f *codec.Coder) {
	ref.code(f)
	h.refs = append(h.refs, *ref)
}

func (h *headCoder) session(id *SessionID, sess *session) {
	if h.Fields(codec.Uint(id)); h.Reading() {
		*sess = *newSession(*id, "")
	}
	h.Fields(&sess.node, &sess.applied, codec.List(&sess.results, func(kept *KeptResult, f *codec.Coder) {
		f.Fields(&kept.Sequence, codec.Value(&kept.Result, Result.Append, ReadResult))
	}))
}

func (h *headCoder) client(id *uint64, c *client) {
	if h.Fields(id); h.Reading() {
		*c = *newClient(*id)
	}
	h.Fields(&c.epoch, &c.leftAt, &c.resumed)
	objects(h, c.windows, compareWindowKeys, func(k *windowKey, w *sendWindow) {
		h.Fields(k.destination.Code, &k.via, &w.last, &w.usedAt, codec.List(&w.refused, (*Range).code))
	})
	table(h, c.commits, compareSlotKeys, func(k *slotKey, m *commitMark) { h.Fields(&k.epoch, &k.slot, &m.serial, &m.at) })
	table(h, c.temporaries, message.Destination.Compare, func(d *message.Destination, _ *struct{}) {
		if h.Fields(d.Code); h.Reading() {
			h.s.temporaries.add(*d, c)
		}
	})
	if h.Present(c.conn != nil) {
		h.connection(c)
	}
}

func (h *headCoder) connection(c *client) {
	cl := h.s.Clients
	if !h.Reading() {
		h.Fields(codec.Uint(&c.conn.session.id), &c.conn.handle)
	} else if sess := cl.sessions[SessionID(h.In.Uint())]; h.Check(sess != nil, "a connection has no session") {
		cl.attach(c, sess, h.In.Uint())
	} else {
		return
	}
	h.Fields(&c.conn.claims, codec.List(&c.conn.chunks, h.part), codec.List(&c.conn.blocked, (*message.Destination).Code))
	for _, name := range c.conn.claims {
		if h.Reading() && h.Check(cl.claims[name] != nil, "a connection holds an unknown claim") {
			cl.claims[name].holders++
		}
	}
	objects(h, c.conn.open, cmp.Compare, func(serial *uint64, tx *transaction) {
		h.Fields(serial)
		h.transaction(tx)
	})
}

func (h *headCoder) transaction(tx *transaction) {
	for _, list := range [...]*[]queuedRecord{&tx.sends, &tx.acks} {
		if h.Reading() {
			*list = codec.ReadList(h.In, readQueuedRecord)
		} else {
			h.Out = h.appendGap(h.Out, settlement{acks: *list}) // the list is only ever appended to
		}
	}
	key := func(k *stagedKey, f *codec.Coder) {
		f.Fields(k.destination.Code, codec.Value(&k.keys.configured, dedup.Digest.Append, dedup.ReadDigest), &k.first, &k.copies)
		if f.Has(format.V2) {
			f.Fields(codec.Value(&k.keys.given, dedup.Digest.Append, dedup.ReadDigest))
		}
	}
	h.Fields(codec.List(&tx.keys, key))
	h.Fields(&tx.doomed, codec.Uint(&tx.cause), &tx.coordinator, tx.driver.code)
	if tx.cause.ForDisk() {
		h.Fields(tx.refusedBy.Code)
	}
}

func (d *driver) code(f *codec.Coder) { f.Fields(&d.connection, &d.epoch, &d.since, codec.Uint(&d.at)) }

func (h *headCoder) queue(id QueueID, q *queue) {
	if h.Reading() {
		*q = *newQueue(id, "", nil)
	}
	if h.Fields(&q.name); h.Present(q.subscription != nil) {
		h.subscription(q)
	}
	if h.Fields(&q.deleted); q.deleted {
		h.Fields(q.searched.code)
	}
	h.Fields(codec.Uint(&q.depth), &q.bytes, codec.Uint(&q.lastEnqueued), codec.Uint(&q.lastDelivered), codec.Uint(&q.lastClosed))
	if h.Fields(codec.Uint(&q.ackTimer), q.totals.code, q.hourBase.code, codec.List(&q.hours, (*Hour).code)); h.Reading() {
		h.s.Consumers.moveAckTimer(q, q.ackTimer)
		h.s.Queues.register(q)
		h.readConsumers(q)
	} else {
		h.Out = codec.AppendCount(h.Out, q.consumers.Len())
		for c := range q.consumers.All() {
			h.Out = h.appendConsumer(h.Out, c)
		}
	}
	objects(h, q.groups, cmp.Compare, func(id *uint32, g *group) {
		if h.Fields(id, codec.Uint(&g.inFlight)); h.Reading() {
			g.owner = nobody
		}
		if key := g.owner.key; h.Present(!g.owner.done()) {
			if h.Fields(codec.Value(&key, ConsumerKey.append, readConsumerKey)); h.Reading() {
				g.owner = h.s.Consumers.byKey[key]
				h.Check(g.owner != nil, "a group has no consumer")
			}
		}
	})
}

func (h *headCoder) subscription(q *queue) {
	if h.Reading() {
		q.subscription = new(subscription)
	}
	if h.Fields(q.subscription.code, &q.subscription.connection); h.Reading() {
		var err error
		if q.subscription.selector, err = selector.Compile(q.subscription.Selector); err != nil {
			h.In.Fail(err.Error())
		}
	}
}

// appendConsumer avoids the Coder, because there can be many consumers, and the partition waits meanwhile.
func (h *headCoder) appendConsumer(dst []byte, c *consumer) []byte {
	dst = codec.AppendString(codec.AppendUint(codec.AppendUint(dst, c.conn.client.id), c.key.ID), c.selector)
	return h.appendGap(c.delivered.Append(codec.AppendBool(dst, c.closed)), settlement{deliveries: c.unacked.Freeze()})
}

// appendGap appends the length of a list, and leaves its items for later.
func (h *headCoder) appendGap(dst []byte, items settlement) []byte {
	if dst = codec.AppendCount(dst, items.len()); items.len() > 0 {
		h.gaps = append(h.gaps, headGap{at: len(dst), settlement: items})
	}
	return dst
}

func (h *headCoder) readConsumers(q *queue) {
	r := h.In
	for range r.Count() {
		owner := h.s.Clients.byID[r.Uint()]
		if !h.Check(r.Err() == nil && owner != nil && owner.conn != nil, "a consumer has no connection") {
			return
		}
		c := h.s.Consumers.add(owner.conn, q, r.Uint(), r.Text())
		c.closed, c.delivered = r.Bool(), ReadPosition(r)
		for n := r.Count(); n > 0 && r.Err() == nil; n-- {
			c.addUnacked(Unacked{Position: ReadPosition(r), Record: readRecord(r), At: r.Int()})
		}
	}
}

func (h *headCoder) transactions(ts *Transactions) {
	objects(h, ts.prepared, TxID.Compare, func(id *TxID, tx *transaction) {
		h.Fields(id.code)
		h.transaction(tx)
	})
	objects(h, ts.decisions, TxID.Compare, func(id *TxID, d *decision) { h.Fields(id.code, &d.participants, d.driver.code) })
	table(h, ts.aborted, TxID.Compare, func(id *TxID, since *uint64) { h.Fields(id.code, since) })
	objects(h, ts.xa, cmp.Compare, func(xid *string, g *xaTransaction) {
		h.Fields(xid, codec.List(&g.branches, (*Branch).code), &g.prepared, &g.rollbackOnly, &g.since, codec.Uint(&g.began))
	})
	table(h, ts.xaOutcomes, cmp.Compare, func(xid *string, o *xaOutcome) {
		h.Fields(xid, &o.committed, &o.unreported, &o.at, codec.List(&o.branches, (*Branch).code))
	})
}

// table codes a map in the order of its keys, given a function that codes one key and its value.
func table[K comparable, V any](h *headCoder, m map[K]V, compare func(a, b K) int, one func(*K, *V)) {
	if h.Reading() {
		for n := h.In.Count(); n > 0 && h.In.Err() == nil; n-- {
			key, value := new(K), new(V)
			one(key, value)
			m[*key] = *value
		}
		return
	}
	if h.Out = codec.AppendCount(h.Out, len(m)); len(m) == 0 {
		return // most maps are empty, and the partition waits for the allocations below
	}
	keys, value := slices.AppendSeq(make([]K, 0, len(m)), maps.Keys(m)), new(V)
	slices.SortFunc(keys, compare)
	for i, key := range keys {
		*value = m[key]
		one(&keys[i], value)
	}
}

// objects is table for a map of pointers. While reading, it allocates each value.
func objects[K comparable, V any](h *headCoder, m map[K]*V, compare func(a, b K) int, one func(*K, *V)) {
	table(h, m, compare, func(k *K, v **V) {
		if h.Reading() {
			*v = new(V)
		}
		one(k, *v)
	})
}
