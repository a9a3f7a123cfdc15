package state

import (
	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/selector"
	"github.com/quoratemq/quorate/fsm/settings"
)

// headReader mirrors headWriter, and rebuilds the indexes that a snapshot leaves out.
type headReader struct {
	*codec.Reader
	s *State
}

// each reads a count and calls readOne that often.
func (r headReader) each(readOne func()) {
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		readOne()
	}
}

func (r headReader) driver() driver {
	return driver{connection: r.Uint(), epoch: r.Uint(), since: r.Uint(), at: int64(r.Uint())}
}

func (r headReader) state() {
	s := r.s
	s.now, s.sweeps, s.serial, s.lastQueue = int64(r.Uint()), r.Uint(), r.Uint(), QueueID(r.Uint())
	s.marks = codec.ReadList(r.Reader, readMark)
	r.policies()
	r.transfers()
	r.each(func() {
		place := SortKey(r.Uint())
		s.moreFailures[place] = int64(r.Uint())
	})
	r.each(func() {
		first := readRef(r.Reader)
		s.chunked[first] = &chunkedBody{parts: codec.ReadList(r.Reader, readRef), users: int(r.Uint())}
	})
	r.each(func() {
		name := r.Text()
		s.claims[name] = &claim{shared: r.Bool()}
	})
	r.each(r.session)
	r.each(r.client)
	var last QueueID
	r.each(func() { last = r.queue(last) })
	for _, sess := range s.sessions {
		for _, conn := range sess.connections {
			for _, tx := range conn.open {
				r.book(tx)
			}
		}
	}
	r.twoPhase()
	r.xa()
}

func (r headReader) policies() {
	r.each(func() {
		d := readDestination(r.Reader)
		r.s.setPolicy(d, &policy{
			Settings: settings.ReadSettings(r.Reader), version: r.Uint(), keys: keyring{evicted: r.Uint()},
		})
	})
	r.each(func() {
		d := readDestination(r.Reader)
		r.s.retired[d] = retirement{version: r.Uint(), at: r.Uint()}
	})
}

func (r headReader) transfers() {
	r.each(func() {
		route := readRoute(r.Reader)
		r.s.outboxes[route] = &outbox{tail: r.Uint(), leg: TargetEpoch{Number: r.Uint(), Partition: r.Uint32()}}
	})
	r.each(func() {
		from := inlet{route: readRoute(r.Reader), source: r.Uint32()}
		last := receipt{incarnation: r.Uint(), position: r.Uint(), firstLeg: r.Uint()}
		if r.Version() >= format.V2 {
			last.leg = r.Uint()
		}
		r.s.transferred[from] = last
	})
}

func (r headReader) session() {
	sess := newSession(SessionID(r.Uint()), r.Text())
	sess.applied = r.Uint()
	r.each(func() {
		sess.results = append(sess.results, KeptResult{Sequence: r.Uint(), Result: ReadResult(r.Reader)})
	})
	r.s.sessions[sess.id] = sess
}

func (r headReader) client() {
	c := newClient(r.Uint())
	c.epoch, c.leftAt, c.resumed = r.Uint(), r.Uint(), r.Bool()
	r.s.clients[c.id] = c
	r.each(func() {
		k := windowKey{destination: readDestination(r.Reader), via: r.Text()}
		c.windows[k] = &window{last: r.Uint(), usedAt: r.Uint(), refused: codec.ReadList(r.Reader, readRange)}
	})
	r.each(func() {
		k := slotKey{epoch: r.Uint(), slot: r.Uint()}
		c.commits[k] = commitMark{serial: r.Uint(), at: r.Uint()}
	})
	r.each(func() {
		d := readDestination(r.Reader)
		c.temporaries[d], r.s.temporaries[d] = struct{}{}, c.id
		r.s.namesakes.created(d)
	})
	if r.Bool() {
		r.connection(c)
	}
}

func (r headReader) connection(c *client) {
	sess := r.s.sessions[SessionID(r.Uint())]
	if sess == nil {
		r.Fail("a connection has no session")
		return
	}
	r.s.attach(c, sess, r.Uint())
	c.conn.claims, c.conn.chunks = codec.ReadList(r.Reader, (*codec.Reader).Text), codec.ReadList(r.Reader, readRef)
	c.conn.blocked = codec.ReadList(r.Reader, readDestination)
	for _, name := range c.conn.claims {
		if r.s.claims[name] == nil {
			r.Fail("a connection holds an unknown claim")
			return
		}
		r.s.claims[name].holders++
	}
	r.each(func() {
		serial := r.Uint()
		c.conn.open[serial] = r.transaction()
	})
}

func (r headReader) transaction() *transaction {
	return &transaction{
		sends: codec.ReadList(r.Reader, readScheduled), acks: codec.ReadList(r.Reader, readScheduled),
		keys: codec.ReadList(r.Reader, readStagedKey), doomed: r.Bool(), cause: Status(r.Uint()), coordinator: r.Uint32(), driver: r.driver(),
	}
}

func (r headReader) queue(after QueueID) QueueID {
	q := newQueue(QueueID(r.Uint()), r.Text(), nil)
	if q.id <= after {
		r.Fail("queues are out of order")
	}
	if r.Bool() {
		sub := &subscription{Subscription: readSubscription(r.Reader), connection: r.Uint()}
		var err error
		if sub.selector, err = selector.Compile(sub.Selector); err != nil {
			r.Fail(err.Error())
		}
		q.subscription = sub
	}
	if q.deleted = r.Bool(); q.deleted {
		q.searched = readCursor(r.Reader)
	}
	q.depth, q.bytes = int(r.Uint()), r.Uint()
	q.lastEnqueued, q.lastDelivered, q.lastClosed = int64(r.Uint()), int64(r.Uint()), int64(r.Uint())
	r.s.moveAlarm(q, int64(r.Uint()))
	q.totals, q.hourBase, q.hours = ReadTotals(r.Reader), ReadTotals(r.Reader), codec.ReadList(r.Reader, readHour)
	r.s.register(q)
	r.each(func() { r.consumer(q) })
	r.each(func() { r.group(q) })
	return q.id
}

func (r headReader) group(q *queue) {
	id, g := r.Uint32(), &group{inFlight: int(r.Uint()), owner: &consumer{closed: true}}
	if r.Bool() {
		if g.owner = r.s.consumer(readConsumerKey(r.Reader)); g.owner == nil {
			r.Fail("a group has no consumer")
		}
	}
	q.groups[id] = g
}

// book reserves room for a transaction's sends, and indexes the returned messages that it has acknowledged.
func (r headReader) book(tx *transaction) {
	for _, m := range tx.sends {
		if m.record.flags&flagChunked != 0 && r.s.chunked[m.record.Body] == nil {
			r.Fail("a staged message lacks its parts")
		} else if q := r.s.queues[m.queue]; q != nil {
			r.s.reserve(q, m.record)
		}
	}
	for _, m := range tx.acks {
		if q := r.s.queues[m.queue]; q != nil {
			q.track(m.record, ConsumerKey{}, 0)
		}
	}
}

func (r headReader) consumer(q *queue) {
	owner := r.s.clients[r.Uint()]
	if owner == nil || owner.conn == nil {
		r.Fail("a consumer has no connection")
		return
	}
	c := &consumer{id: r.Uint(), selector: r.Text(), closed: r.Bool(), delivered: ReadPosition(r.Reader)}
	r.s.addConsumer(owner.conn, q, c)
	r.each(func() { c.hold(Unacked{Position: ReadPosition(r.Reader), Record: readRecord(r.Reader), At: r.Int()}) })
}

func (r headReader) twoPhase() {
	r.each(func() {
		id := readTxID(r.Reader)
		r.s.prepared[id] = r.transaction()
		r.book(r.s.prepared[id])
	})
	r.each(func() {
		b := readBranch(r.Reader)
		r.s.decisions[b.Tx] = &decision{participants: b.Participants, driver: r.driver()}
	})
	r.each(func() {
		id := readTxID(r.Reader)
		r.s.tombstones[id] = r.Uint()
	})
}

func (r headReader) xa() {
	r.each(func() {
		xid := r.Text()
		g := &global{branches: codec.ReadList(r.Reader, readBranch), prepared: r.Bool(), rollbackOnly: r.Bool(), since: r.Uint()}
		g.began = int64(r.Uint())
		r.s.globals[xid] = g
		for _, b := range g.branches {
			r.s.enlisted[b.Tx] = struct{}{}
		}
	})
	r.each(func() {
		xid := r.Text()
		r.s.concluded[xid] = conclusion{committed: r.Bool(), untold: r.Bool(), at: r.Uint(), branches: codec.ReadList(r.Reader, readBranch)}
	})
}
