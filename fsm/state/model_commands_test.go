package state

import (
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
)

type modelSession struct {
	id      SessionID
	node    string
	applied uint64
	kept    []KeptResult
}

type modelClient struct {
	id, epoch uint64
	resumed   bool
	leftAt    uint64
	windows   []*modelWindow
	commits   []modelCommit
}

// modelWindow lists the numbered sends that were stored.
type modelWindow struct {
	destination message.Destination
	via         string
	last, floor uint64
	stored      []uint64
	usedAt      uint64
}

// modelConn is a live connection.
type modelConn struct {
	session   *modelSession
	handle    uint64
	client    *modelClient
	chunks    []byte
	blocked   []message.Destination
	postponed bool
}

type modelTemporary struct {
	message.Destination
	owner *modelClient
}

type modelClaim struct {
	Claim
	conn *modelConn
}

func (m *model) connOf(c *modelClient) *modelConn {
	return find(m.conns, func(l *modelConn) bool { return l.client == c })
}

func (m *model) endSessions(test func(*modelSession) bool) {
	for _, l := range where(m.conns, func(l *modelConn) bool { return test(l.session) }) {
		m.disconnect(l)
	}
	m.sessions = slices.DeleteFunc(m.sessions, test)
}

func (m *model) disconnect(l *modelConn) {
	for _, c := range where(m.consumers, func(c *modelConsumer) bool { return c.conn == l }) {
		for _, x := range m.heldBy(c) {
			m.end(x, Interrupted)
		}
		m.closeConsumer(c)
	}
	for _, tx := range where(m.transactions, func(tx *modelTx) bool { return tx.conn == l && !tx.prepared }) {
		m.finish(tx, Interrupted)
	}
	m.consumers = where(m.consumers, func(c *modelConsumer) bool { return c.conn != l })
	m.claims = where(m.claims, func(c modelClaim) bool { return c.conn != l })
	m.conns = without(m.conns, l)
	l.client.leftAt = m.cleanups
}

func (m *model) connect(sess *modelSession, handle uint64, c *Connect) Status {
	client := find(m.clients, func(x *modelClient) bool { return x.id == c.Connection })
	if client == nil {
		client = &modelClient{id: c.Connection}
		m.clients = append(m.clients, client)
	} else if c.Epoch <= client.epoch {
		return Fenced
	}
	if old := m.connOf(client); old != nil {
		m.disconnect(old)
	}
	client.epoch, client.resumed = c.Epoch, client.resumed || c.Resumed
	m.conns = append(m.conns, &modelConn{session: sess, handle: handle, client: client})
	return OK
}

func (m *model) owns(c *modelClient) []modelTemporary {
	return where(m.temporaries, func(t modelTemporary) bool { return t.owner == c })
}

func (m *model) ownerOf(d message.Destination) *modelClient {
	for _, t := range m.temporaries {
		if t.Destination == d {
			return t.owner
		}
	}
	return nil
}

func (m *model) destroy(d message.Destination) {
	m.temporaries = where(m.temporaries, func(t modelTemporary) bool { return t.Destination != d })
	for _, q := range m.queues {
		if d == queueNamed(q.name) || d == topicNamed(q.sub.Topic) {
			m.deleteQueue(q)
		}
	}
}

func (m *model) access(l *modelConn, d message.Destination) Status {
	switch owner := m.ownerOf(d); {
	case m.config(d).deleted:
		return Gone
	case !d.Temporary() || owner == l.client:
		return OK
	case owner == nil:
		return NoDestination
	}
	return NotOwner
}

func (m *model) cleanup() {
	m.cleanups++
	for _, c := range m.clients {
		c.windows = where(c.windows, func(w *modelWindow) bool { return !w.destination.Temporary() || m.ownerOf(w.destination) != nil })
	}
	for _, c := range slices.Clone(m.clients) {
		c.windows = where(c.windows, func(w *modelWindow) bool { return m.cleanups < w.usedAt+120 })
		c.commits = where(c.commits, func(x modelCommit) bool { return m.cleanups < x.at+120 })
		if m.connOf(c) != nil || m.cleanups < c.leftAt+2 {
			continue
		}
		for _, t := range m.owns(c) {
			m.destroy(t.Destination)
		}
		if m.cleanups >= c.leftAt+120 {
			m.clients = without(m.clients, c)
		}
	}
	m.cleanupJobs()
	m.cleanupTransactions()
}

// run applies a session's next command; nil stands for one that cannot be decoded.
func (m *model) run(sess *modelSession, handle uint64, command Command) Result {
	l := find(m.conns, func(l *modelConn) bool { return l.session == sess && l.handle == handle })
	connect, connects := command.(*Connect)
	_, postpones := command.(*Postpone)
	_, resumes := command.(*Resume)
	switch {
	case l != nil && resumes:
		l.postponed = false
		return Result{}
	case l != nil && l.postponed:
		return Result{Status: Postponed}
	case l != nil && postpones:
		l.postponed = true
		return Result{Status: Postponed, Data: []byte{0, 0}}
	case command == nil && l != nil:
		m.disconnect(l)
		return Result{Status: Malformed}
	case command == nil || connects && l != nil:
		return Result{Status: Malformed}
	case connects:
		return Result{Status: m.connect(sess, handle, connect)}
	case l == nil:
		return Result{Status: Fenced}
	}
	switch c := command.(type) {
	case *Conclude:
		return m.conclude(l, c)
	case *ListPrepared:
		return m.listPrepared()
	case *DecideSend:
		return m.decideSend(l, c)
	case *Remove:
		return m.remove(c)
	case *CheckCapacity:
		return m.capacity(l, c)
	case *Commit:
		return m.explained(l, c.Serial, c)
	case *Prepare:
		return m.explained(l, c.Serial, c)
	}
	return Result{Status: m.status(l, command)}
}

// explained ends an open transaction, and gives the setting that doomed it, if any.
func (m *model) explained(l *modelConn, serial uint64, command Command) Result {
	if cause := m.open(l, serial).cause; cause != OK {
		return Result{Status: m.status(l, command), Data: []byte{byte(cause)}}
	}
	return Result{Status: m.status(l, command)}
}

func (m *model) status(l *modelConn, command Command) Status {
	switch c := command.(type) {
	case *Disconnect:
		m.leave(l, c.Final)
	case *Chunk:
		l.chunks = append(l.chunks, c.Data...)
	case *Send:
		whole := *c
		whole.Data, l.chunks = slices.Concat(c.Data, l.chunks), nil
		if c.CanWait && slices.Contains(l.blocked, c.Destination) {
			return Blocked
		}
		status := m.send(l, &whole)
		if status == Blocked {
			l.blocked = append(l.blocked, c.Destination)
		}
		return status
	case *Configure:
		m.configure(c)
	case *CancelJob:
		m.job(c.Job).cancelled, m.job(c.Job).usedAt = true, m.cleanups
	case *Withdraw:
		return m.withdraw(c)
	case *Delete:
		return m.delete(c)
	case *Reset:
		for _, q := range m.at(c.Address.Destination) {
			q.totals = Totals{}
		}
	case *Consume:
		return m.consume(l, c)
	case *Subscribe:
		return m.subscribe(l, c)
	case *CloseConsumer:
		if target := m.consumer(ConsumerKey{l.session.id, c.Consumer}); target != nil && target.conn == l {
			m.closeConsumer(target)
		}
	case *Demote:
		if target := m.consumer(ConsumerKey{l.session.id, c.Consumer}); target != nil && target.conn == l {
			m.consumers = append(without(m.consumers, target), target)
		}
	case *CountDropped:
		if status := m.access(l, c.Destination); status == Gone || status == NoDestination {
			return NoDestination
		}
		m.needQueue(c.Destination.Name).totals.Dropped += c.Messages
	case *Settle:
		return m.settle(l, c)
	case *LateAck:
		return m.lateAck(l, c)
	case *Unsubscribe:
		q := m.queueKeyed(c.Key)
		if q == nil {
			return NoSubscription
		} else if len(m.openConsumers(q)) > 0 {
			return InUse
		}
		m.deleteQueue(q)
	case *CreateTemporary:
		return m.create(l, c.Destination)
	case *DestroyTemporary:
		if !c.Destination.Temporary() {
			return Malformed
		} else if status := m.access(l, c.Destination); status != OK {
			return status
		}
		m.destroy(c.Destination)
	case *Probe:
		if m.access(l, c.Destination) == NoDestination {
			return NoDestination
		}
	case *Claim:
		if slices.ContainsFunc(m.claims, func(x modelClaim) bool { return x.Name == c.Name && (!x.Shared || !c.Shared) }) {
			return InUse
		}
		m.claims = append(m.claims, modelClaim{Claim: *c, conn: l})
	case *Release:
		if i := slices.IndexFunc(m.claims, func(x modelClaim) bool { return x.Name == c.Name && x.conn == l }); i >= 0 {
			m.claims = slices.Delete(m.claims, i, i+1)
		}
	default:
		return m.transact(l, command)
	}
	return OK
}

func (m *model) leave(l *modelConn, final bool) {
	c := l.client
	if m.disconnect(l); final {
		for _, t := range m.owns(c) {
			m.destroy(t.Destination)
		}
		c.windows, c.commits = nil, nil
	}
	if !c.resumed && len(m.owns(c))+len(c.windows)+len(c.commits) == 0 {
		m.clients = without(m.clients, c)
	}
}

func (m *model) create(l *modelConn, d message.Destination) Status {
	switch owner := m.ownerOf(d); {
	case !d.Temporary():
		return Malformed
	case owner == l.client:
		return OK
	case owner != nil && m.connOf(owner) != nil:
		return InUse
	}
	m.destroy(d)
	m.temporaries = append(m.temporaries, modelTemporary{Destination: d, owner: l.client})
	return OK
}

func (m *model) send(l *modelConn, c *Send) Status {
	if t := c.Forward; t.Position != 0 {
		from := ForwardSource{Partition: t.Source, Route: Route{Address: Address{Destination: c.Destination}, Expendable: t.Expendable}}
		switch n := m.received[from]; {
		case t.Position <= n:
			return OK
		case t.Position != n+1 && !t.First:
			return OutOfOrder
		}
		status := m.store(l, c)
		if status == OK {
			m.received[from] = t.Position
		}
		return status
	}
	n := c.Numbering
	if n.Sequence == 0 {
		return m.store(l, c)
	}
	status, repeat := m.once(l, c.Destination, n, func() Status { return m.store(l, c) })
	if repeat && status == OK && c.Destination.Kind == message.Queue && m.queueNamed(c.Destination.Name) != nil {
		m.queueNamed(c.Destination.Name).totals.Duplicates++
	}
	return status
}

// once calls store, or gives a repeat its first outcome.
func (m *model) once(l *modelConn, d message.Destination, n Numbering, store func() Status) (_ Status, repeat bool) {
	w := l.client.window(d, n.Via)
	if w == nil {
		w = &modelWindow{destination: d, via: n.Via}
		l.client.windows = append(l.client.windows, w)
	}
	if w.usedAt, w.floor = m.cleanups, n.Floor; n.Sequence > w.last {
		status := store()
		if w.last = n.Sequence; status == OK {
			w.stored = append(w.stored, n.Sequence)
		} else if status == Blocked {
			w.last--
		}
		return status, false
	}
	if !slices.Contains(w.stored, n.Sequence) {
		return RefusedBefore, true
	}
	return OK, true
}

func (c *modelClient) window(d message.Destination, via string) *modelWindow {
	return find(c.windows, func(w *modelWindow) bool { return w.destination == d && w.via == via })
}

func (m *model) store(l *modelConn, c *Send) Status {
	tx := m.open(l, c.Transaction)
	var targets []*modelQueue
	refuse := func(status Status) Status {
		for _, q := range targets {
			if c.Unwatched && status != Blocked {
				q.totals.Dropped++
			}
		}
		if tx != nil {
			tx.doomed, tx.cause = true, status
		}
		return status
	}
	switch status := m.access(l, c.Destination); {
	case status == NoDestination && tx != nil:
		return OK
	case status == NoDestination || status == Gone:
		return refuse(status)
	case c.Destination.Kind == message.Queue:
		targets = append(targets, m.needQueue(c.Destination.Name))
	default:
		targets = m.subscribers(l.client, c)
	}
	var stored message.Message
	if c.Forward.Position == 0 && stored.Decode(c.Data) == nil && int64(len(stored.Body)) > m.config(c.Destination).Settings.MaxMessageSize {
		return refuse(TooLarge)
	}
	send := modelSend{destination: c.Destination, id: m.keyOf(c)}
	duplicate := m.seen(c.Destination, send.id)
	for _, q := range targets {
		if status := m.admits(q, c); duplicate || status == OK {
			send.copies = append(send.copies, &modelMessage{Send: *c, queue: q, phase: staged})
		} else if c.Forward.Expendable {
			q.totals.Dropped++
			return OK
		} else {
			return refuse(status)
		}
	}
	if m.messages = append(m.messages, send.copies...); tx != nil && !duplicate {
		tx.work, tx.sends = append(tx.work, send.copies...), append(tx.sends, send)
	} else {
		m.complete(send)
	}
	return OK
}

// modelSend is one message, with a copy for each queue that takes it.
type modelSend struct {
	destination message.Destination
	id          string
	copies      []*modelMessage
}

func (m *model) complete(send modelSend) {
	duplicate := m.seen(send.destination, send.id)
	if !duplicate {
		m.remember(send.destination, send.id)
	}
	for _, x := range send.copies {
		if x.phase = ended; duplicate {
			x.queue.totals.Duplicates++
		} else {
			m.enqueue(x)
		}
	}
}

func (m *model) consume(l *modelConn, c *Consume) Status {
	k := ConsumerKey{l.session.id, c.Consumer}
	if m.consumer(k) != nil {
		return Malformed
	}
	status := m.access(l, queueNamed(c.Queue))
	if status == OK {
		m.consumers = append(m.consumers, &modelConsumer{key: k, conn: l, queue: m.needQueue(c.Queue)})
	}
	return status
}

func (m *model) subscribe(l *modelConn, c *Subscribe) Status {
	k, want := ConsumerKey{l.session.id, c.Consumer}, c.Subscription
	if m.consumer(k) != nil || want.Selector == brokenSelector || want.Durable && want.Key == "" {
		return Malformed
	}
	q := m.queueKeyed(want.Key)
	joins := q != nil && q.sub == want
	switch status := m.access(l, topicNamed(want.Topic)); {
	case status != OK && (status != Gone || !c.DryRun):
		return status
	case q != nil && q.sub.Shared != want.Shared:
		return InUse
	case q != nil && len(m.openConsumers(q)) > 0 && (!joins || !want.Shared):
		return InUse
	case c.DryRun:
		return status
	case q != nil && !joins:
		m.deleteQueue(q)
	}
	if !joins {
		q = m.addQueue(&modelQueue{sub: want, creator: l.client.id})
	}
	m.consumers = append(m.consumers, &modelConsumer{key: k, conn: l, queue: q})
	return OK
}

func (m *model) settle(l *modelConn, c *Settle) Status {
	tx, status := m.open(l, c.Transaction), OK
	target := m.consumer(ConsumerKey{l.session.id, c.Consumer})
	for _, g := range c.Deliveries {
		named := where(m.heldBy(target), func(x *modelMessage) bool {
			return target.conn == l && g.First <= x.number && x.number <= g.Last
		})
		if c.Disposition == Consumed && (len(named) == 0 || uint64(len(named)-1) != g.Last-g.First) {
			status = Stale
		}
		for _, x := range named {
			if tx != nil {
				x.phase, tx.work, tx.acks = acknowledged, append(tx.work, x), tx.acks+1
			} else {
				m.end(x, c.Disposition)
			}
		}
	}
	if tx != nil && status != OK {
		tx.doomed = true
	}
	return status
}

func (m *model) lateAck(l *modelConn, c *LateAck) Status {
	q, status := m.queueKeyed(c.Subscription), OK
	if c.Queue != "" {
		q = m.queueNamed(c.Queue)
	}
	for _, id := range c.Fingerprints {
		named := where(m.in(q, waiting, delayed, held, acknowledged), func(x *modelMessage) bool { return q != nil && x.seen && x.Fingerprint == id })
		if x := find(named, func(x *modelMessage) bool { return x.phase == waiting || x.phase == held && x.holder.conn == l }); x != nil {
			m.end(x, Consumed)
		} else if len(named) > 0 {
			status = Stale
		}
	}
	return status
}
