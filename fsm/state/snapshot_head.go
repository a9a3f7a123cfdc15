package state

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/dedup"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/selector"
	"github.com/quoratemq/quorate/fsm/settings"
)

// headCoder writes or reads a snapshot's first frame. Each method lists the fields of one thing once, for both
// directions: it passes their addresses to the helpers at the end of this file, which read into them or write from them.
// While it reads, it also rebuilds the indexes that a snapshot leaves out.
//
// This layout is frozen. New state goes into a section; see snapshot_sections.go.
type headCoder struct {
	s    *State
	in   *codec.Reader // nil while writing
	out  []byte
	refs []Ref // the bodies that out mentions
}

func (h *headCoder) state() {
	s := h.s
	number(h, &s.env.now)
	number(h, &s.env.cleanups, &s.arrivals.serial, (*uint64)(&s.Queues.lastID))
	list(h, &s.arrivals.marks, mark.append, readMark)
	h.policies()
	h.outboxes()
	table(h, s.store.extraFailures, cmp.Compare, func(key *SortKey, n *int64) {
		number(h, key)
		number(h, n)
	})
	objects(h, s.Bodies.chunked, compareRefs, func(first *Ref, body *chunkedBody) {
		value(h, first, Ref.append, readRef)
		h.parts(&body.parts)
		number(h, &body.users)
	})
	objects(h, s.Clients.claims, cmp.Compare, func(name *string, c *claim) {
		h.text(name)
		h.flag(&c.shared)
	})
	objects(h, s.Clients.sessions, cmp.Compare, h.session)
	objects(h, s.Clients.byID, cmp.Compare, h.client)
	var last QueueID
	objects(h, s.Queues.byID, cmp.Compare, func(id *QueueID, q *queue) {
		number(h, id)
		h.check(*id > last, "queues are out of order")
		last = *id
		h.queue(*id, q)
	})
	h.twoPhase()
	h.xa()
}

func (h *headCoder) policies() {
	objects(h, h.s.Policies.byDestination, message.Destination.Compare, func(d *message.Destination, p *policy) {
		h.destination(d)
		value(h, &p.Settings, func(s settings.Settings, dst []byte) []byte { return s.Append(dst) }, settings.ReadSettings)
		if number(h, &p.version, &p.keys.Evicted); h.reading() {
			h.s.Policies.set(*d, p)
		}
	})
	table(h, h.s.Policies.tombstones, message.Destination.Compare, func(d *message.Destination, t *tombstone) {
		h.destination(d)
		number(h, &t.version, &t.at)
	})
}

func (h *headCoder) outboxes() {
	objects(h, h.s.Outboxes.byRoute, compareRoutes, func(route *Route, box *outbox) {
		value(h, route, Route.append, readRoute)
		number(h, &box.tail, &box.epoch.Number)
		number(h, &box.epoch.Partition)
	})
	table(h, h.s.inbox.receipts, compareSources, func(from *ForwardSource, last *Receipt) {
		value(h, &from.Route, Route.append, readRoute)
		number(h, &from.Partition)
		if number(h, &last.Incarnation, &last.Position, &last.FirstEpoch); h.has(format.V2) {
			number(h, &last.Epoch)
		}
	})
}

func (h *headCoder) session(id *SessionID, sess *session) {
	if number(h, id); h.reading() {
		*sess = *newSession(*id, "")
	}
	h.text(&sess.node)
	number(h, &sess.applied)
	items(h, &sess.results, func(kept *KeptResult) {
		number(h, &kept.Sequence)
		value(h, &kept.Result, Result.Append, ReadResult)
	})
}

func (h *headCoder) client(id *uint64, c *client) {
	if number(h, id); h.reading() {
		*c = *newClient(*id)
	}
	number(h, &c.epoch, &c.leftAt)
	h.flag(&c.resumed)
	objects(h, c.windows, compareWindowKeys, func(k *windowKey, w *sendWindow) {
		h.destination(&k.destination)
		h.text(&k.via)
		number(h, &w.last, &w.usedAt)
		list(h, &w.refused, Range.append, readRange)
	})
	table(h, c.commits, compareSlotKeys, func(k *slotKey, m *commitMark) { number(h, &k.epoch, &k.slot, &m.serial, &m.at) })
	table(h, c.temporaries, message.Destination.Compare, func(d *message.Destination, _ *struct{}) {
		if h.destination(d); h.reading() {
			h.s.temporaries.add(*d, c)
		}
	})
	if h.present(c.conn != nil) {
		h.connection(c)
	}
}

func (h *headCoder) connection(c *client) {
	cl := h.s.Clients
	if !h.reading() {
		number(h, (*uint64)(&c.conn.session.id), &c.conn.handle)
	} else if sess := cl.sessions[SessionID(h.in.Uint())]; h.check(sess != nil, "a connection has no session") {
		cl.attach(c, sess, h.in.Uint())
	} else {
		return
	}
	items(h, &c.conn.claims, func(name *string) {
		if h.text(name); h.reading() && h.check(cl.claims[*name] != nil, "a connection holds an unknown claim") {
			cl.claims[*name].holders++
		}
	})
	h.parts(&c.conn.chunks)
	items(h, &c.conn.blocked, h.destination)
	objects(h, c.conn.open, cmp.Compare, func(serial *uint64, tx *transaction) {
		number(h, serial)
		h.transaction(tx)
	})
}

func (h *headCoder) transaction(tx *transaction) {
	record := func(m *queuedRecord) {
		value(h, m, func(m queuedRecord, dst []byte) []byte { return m.append(dst) }, readQueuedRecord)
		h.refs = append(h.refs, m.record.Body)
	}
	items(h, &tx.sends, record)
	items(h, &tx.acks, record)
	items(h, &tx.keys, func(k *stagedKey) {
		h.destination(&k.destination)
		value(h, &k.keys.configured, dedup.Digest.Append, dedup.ReadDigest)
		if number(h, &k.first, &k.copies); h.has(format.V2) {
			value(h, &k.keys.given, dedup.Digest.Append, dedup.ReadDigest)
		}
	})
	h.flag(&tx.doomed)
	number(h, &tx.cause)
	number(h, &tx.coordinator)
	h.driver(&tx.driver)
}

func (h *headCoder) queue(id QueueID, q *queue) {
	if h.reading() {
		*q = *newQueue(id, "", nil)
	}
	if h.text(&q.name); h.present(q.subscription != nil) {
		h.subscription(q)
	}
	if h.flag(&q.deleted); q.deleted {
		value(h, &q.searched, Cursor.append, readCursor)
	}
	number(h, &q.depth)
	number(h, &q.bytes)
	number(h, &q.lastEnqueued, &q.lastDelivered, &q.lastClosed, &q.ackTimer)
	value(h, &q.totals, Totals.Append, ReadTotals)
	value(h, &q.hourBase, Totals.Append, ReadTotals)
	if list(h, &q.hours, Hour.append, readHour); h.reading() {
		h.s.Consumers.moveAckTimer(q, q.ackTimer)
		h.s.Queues.register(q)
	}
	h.consumers(q)
	objects(h, q.groups, cmp.Compare, func(id *uint32, g *group) {
		number(h, id)
		if number(h, &g.inFlight); h.reading() {
			g.owner = nobody
		}
		if key := g.owner.key; h.present(!g.owner.done()) {
			if value(h, &key, ConsumerKey.append, readConsumerKey); h.reading() {
				g.owner = h.s.Consumers.byKey[key]
				h.check(g.owner != nil, "a group has no consumer")
			}
		}
	})
}

func (h *headCoder) subscription(q *queue) {
	if !h.reading() {
		h.out = codec.AppendUint(q.subscription.append(h.out), q.subscription.connection)
		return
	}
	q.subscription = &subscription{Subscription: readSubscription(h.in), connection: h.in.Uint()}
	var err error
	if q.subscription.selector, err = selector.Compile(q.subscription.Selector); err != nil {
		h.in.Fail(err.Error())
	}
}

// consumers has a loop for each direction. A snapshot is taken while the partition waits, and there can be many deliveries.
func (h *headCoder) consumers(q *queue) {
	for i := range h.count(len(q.consumers)) {
		if !h.reading() {
			c := q.consumers[i]
			h.out = codec.AppendString(codec.AppendUint(codec.AppendUint(h.out, c.conn.client.id), c.key.ID), c.selector)
			h.out = codec.AppendCount(c.delivered.Append(codec.AppendBool(h.out, c.closed)), c.unacked.Len())
			for u := range c.unacked.All() {
				h.out, h.refs = codec.AppendInt(u.Record.append(u.Append(h.out)), u.At), append(h.refs, u.Record.Body)
			}
		} else if owner := h.s.Clients.byID[h.in.Uint()]; h.check(owner != nil && owner.conn != nil, "a consumer has no connection") {
			c := h.s.Consumers.add(owner.conn, q, h.in.Uint(), h.in.Text())
			c.closed, c.delivered = h.in.Bool(), ReadPosition(h.in)
			for range h.count(0) {
				c.addUnacked(Unacked{Position: ReadPosition(h.in), Record: readRecord(h.in), At: h.in.Int()})
			}
		}
	}
}

func (h *headCoder) twoPhase() {
	ts := h.s.Transactions
	objects(h, ts.prepared, TxID.Compare, func(id *TxID, tx *transaction) {
		value(h, id, TxID.append, readTxID)
		h.transaction(tx)
	})
	objects(h, ts.decisions, TxID.Compare, func(id *TxID, d *decision) {
		value(h, id, TxID.append, readTxID)
		list(h, &d.participants, appendPartition, (*codec.Reader).Uint32)
		h.driver(&d.driver)
	})
	table(h, ts.aborted, TxID.Compare, func(id *TxID, since *uint64) {
		value(h, id, TxID.append, readTxID)
		number(h, since)
	})
}

func (h *headCoder) driver(d *driver) {
	number(h, &d.connection, &d.epoch, &d.since)
	number(h, &d.at)
}

func (h *headCoder) xa() {
	objects(h, h.s.Transactions.xa, cmp.Compare, func(xid *string, g *xaTransaction) {
		h.text(xid)
		list(h, &g.branches, Branch.append, readBranch)
		h.flag(&g.prepared, &g.rollbackOnly)
		number(h, &g.since)
		number(h, &g.began)
	})
	table(h, h.s.Transactions.xaOutcomes, cmp.Compare, func(xid *string, outcome *xaOutcome) {
		h.text(xid)
		h.flag(&outcome.committed, &outcome.unreported)
		number(h, &outcome.at)
		list(h, &outcome.branches, Branch.append, readBranch)
	})
}

func (h *headCoder) reading() bool { return h.in != nil }

// has reports whether the snapshot has the fields that a version added.
func (h *headCoder) has(v format.Version) bool { return !h.reading() || h.in.Version() >= v }

// check fails the input for a reason unless ok, which it returns.
func (h *headCoder) check(ok bool, reason string) bool {
	if !ok && h.reading() {
		h.in.Fail(reason)
	}
	return ok
}

func value[T any](h *headCoder, v *T, appendOne func(T, []byte) []byte, read func(*codec.Reader) T) {
	if h.reading() {
		*v = read(h.in)
	} else {
		h.out = appendOne(*v, h.out)
	}
}

// number codes unsigned varints, whatever the type of the fields.
func number[T ~uint8 | ~uint32 | ~uint64 | ~int | ~int64](h *headCoder, fields ...*T) {
	for _, v := range fields {
		if !h.reading() {
			h.out = codec.AppendUint(h.out, uint64(*v))
		} else if n := h.in.Uint(); h.check(uint64(T(n)) == n, "number out of range") {
			*v = T(n)
		}
	}
}

func (h *headCoder) flag(fields ...*bool) {
	for _, v := range fields {
		value(h, v, func(v bool, dst []byte) []byte { return codec.AppendBool(dst, v) }, (*codec.Reader).Bool)
	}
}

// present codes whether an optional part follows, and returns that.
func (h *headCoder) present(follows bool) bool {
	h.flag(&follows)
	return follows
}

func (h *headCoder) text(v *string) {
	value(h, v, func(v string, dst []byte) []byte { return codec.AppendString(dst, v) }, (*codec.Reader).Text)
}

func (h *headCoder) destination(d *message.Destination) {
	value(h, d, message.Destination.Append, message.ReadDestination)
}

func (h *headCoder) parts(refs *[]Ref) {
	list(h, refs, Ref.append, readRef)
	h.refs = append(h.refs, *refs...)
}

// count codes the length of a list, which is n when writing, and yields its indexes. It stops if the input fails.
func (h *headCoder) count(n int) iter.Seq[int] {
	value(h, &n, func(n int, dst []byte) []byte { return codec.AppendCount(dst, n) }, (*codec.Reader).Count)
	return func(yield func(int) bool) {
		for i := 0; i < n && (!h.reading() || h.in.Err() == nil) && yield(i); i++ {
		}
	}
}

// items codes a list, given a function that codes one item.
func items[T any](h *headCoder, all *[]T, one func(*T)) {
	for i := range h.count(len(*all)) {
		if h.reading() {
			*all = append(*all, *new(T))
		}
		one(&(*all)[i])
	}
}

// list is items for a type with its own encoding.
func list[T any](h *headCoder, all *[]T, appendOne func(T, []byte) []byte, read func(*codec.Reader) T) {
	items(h, all, func(v *T) { value(h, v, appendOne, read) })
}

// table codes a map in the order of its keys, given a function that codes one key and its value.
func table[K comparable, V any](h *headCoder, m map[K]V, compare func(a, b K) int, one func(*K, *V)) {
	keys := slices.SortedFunc(maps.Keys(m), compare)
	var v, zero V
	items(h, &keys, func(k *K) {
		if v = zero; !h.reading() {
			v = m[*k]
		}
		if one(k, &v); h.reading() {
			m[*k] = v
		}
	})
}

// objects is table for a map of pointers. While reading, it allocates each value.
func objects[K comparable, V any](h *headCoder, m map[K]*V, compare func(a, b K) int, one func(*K, *V)) {
	table(h, m, compare, func(k *K, v **V) {
		if h.reading() {
			*v = new(V)
		}
		one(k, *v)
	})
}
