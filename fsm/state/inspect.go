package state

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/quoratemq/quorate/fsm/settings"
)

// What operators are shown. Times are in epoch milliseconds, and zero means never.

// scheduleStride bounds how much of the schedule, which all queues share, one listing looks at,
// or one entry that clears deleted queues.
const scheduleStride = 1 << 16

// QueueDetails is what QueueStats leaves out.
type QueueDetails struct {
	ID QueueID
	// These describe a subscription.
	Durable, Shared           bool
	Selector, ClientID, Owner string
	// Oldest is about when the oldest message that is ready or with a consumer arrived, or became due.
	Oldest                      int64
	LastEnqueued, LastDelivered int64
	// DuplicateKeys counts the keys that the destination remembers, and KeysEvicted those forgotten early.
	DuplicateKeys int
	KeysEvicted   uint64
}

// At returns the queues at an address, oldest first. The zero address gives all.
func (x *Queues) At(a Address) (ids []QueueID) {
	s := (*State)(x)
	for _, q := range s.at(a) {
		ids = append(ids, q.id)
	}
	if a == (Address{}) {
		for id, q := range sorted(s.queues) {
			if !q.deleted {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

// Describe returns the figures of one of the queues that Queues.At has just given.
func (x *Queues) Describe(id QueueID) (QueueStats, QueueDetails) {
	s := (*State)(x)
	q := s.queues[id]
	d := QueueDetails{
		ID: id, LastEnqueued: q.lastEnqueued, LastDelivered: q.lastDelivered,
		DuplicateKeys: q.policy.keys.count, KeysEvicted: q.policy.keys.evicted,
	}
	if sub := q.subscription; sub != nil {
		d.Durable, d.Shared, d.Selector, d.ClientID, d.Owner = sub.Durable, sub.Shared, sub.Selector, sub.ClientID, sub.Owner
	}
	oldest, ok := q.oldestReady()
	for _, c := range q.consumers {
		for h := range c.held.all() {
			if !ok || h.Record.SortKey.Serial() < oldest.SortKey.Serial() {
				oldest, ok = h.Record, true
			}
		}
	}
	if ok {
		d.Oldest = s.arrival(oldest.SortKey)
	}
	return q.stats(), d
}

// ReadySince returns about when a queue's oldest ready message arrived, or zero.
func (x *Queues) ReadySince(id QueueID) int64 {
	s := (*State)(x)
	if r, ok := s.queues[id].oldestReady(); ok {
		return s.arrival(r.SortKey)
	}
	return 0
}

// Settings returns what a queue obeys, which is read-only.
func (x *Queues) Settings(id QueueID) *settings.Settings {
	s := (*State)(x)
	if q := s.queues[id]; q != nil {
		return &q.policy.Settings
	}
	return &ordinaryPolicy.Settings
}

// Idle yields, in no order, the queues that hold messages and have passed their idle_timeout
// with no consumer and no send, each with the time of its last use.
func (x *Queues) Idle(now int64) iter.Seq2[QueueID, int64] {
	s := (*State)(x)
	return func(yield func(QueueID, int64) bool) {
		for id, q := range s.queues {
			if q.depth > 0 && q.idle(now) && !yield(id, q.lastUsed()) {
				return
			}
		}
	}
}

func (q *queue) lastUsed() int64 { return max(q.lastEnqueued, q.lastClosed) }

func (q *queue) idle(now int64) bool {
	timeout := q.policy.IdleTimeout.Milliseconds()
	return timeout > 0 && now-q.lastUsed() >= timeout && !q.active()
}

// Sheds reports whether a queue is idle and set not to store transient messages.
func (x *Queues) Sheds(id QueueID, now int64) bool {
	s := (*State)(x)
	q := s.queues[id]
	return q != nil && !q.policy.StoreTransient && q.idle(now)
}

// Subscriber describes a consumer that is open, or still holds messages.
type Subscriber struct {
	Key        ConsumerKey
	Queue      QueueID
	Node       string
	Connection uint64
	Selector   string
	Closed     bool
	Delivered  uint64
	Held       int
	// HeldSince is when the oldest of those was delivered.
	HeldSince int64
}

// Of describes a queue's consumers, in the order in which they would become the exclusive one.
func (x *Consumers) Of(id QueueID) (all []Subscriber) {
	s := (*State)(x)
	for _, c := range s.queues[id].consumers {
		first, _ := c.held.first()
		all = append(all, Subscriber{
			Key: c.key(), Queue: id, Node: c.conn.session.node, Connection: c.conn.client.id, Selector: c.selector,
			Closed: c.closed, Delivered: c.delivered.Number, Held: c.held.count, HeldSince: first.At,
		})
	}
	return all
}

// Phase is where a message stands in its queue.
type Phase uint8

// The phases. A held message is with a consumer, or acknowledged in a transaction that has not finished.
// An outgoing one is in an outbox and has left the queue, and an incoming one is in an outbox for it.
const (
	PhaseReady Phase = iota
	PhaseScheduled
	PhaseHeld
	PhaseOutgoing
	PhaseIncoming
)

// ListedMessage is a message in a listing.
type ListedMessage struct {
	Cursor Cursor
	Record Record
	// Arrived is about when it took its place.
	Arrived int64
	// Holder and DeliveredAt are set while a consumer holds it.
	Holder      ConsumerKey
	DeliveredAt int64
	// Origin and Target are set while it is in an outbox.
	Origin, Target Address
}

// List returns up to limit of a queue's messages in a phase, from a cursor on: scheduled ones by
// their time, and the others in queue order. If there may be more, next is where to go on.
func (s *State) List(id QueueID, phase Phase, from Cursor, limit int) (page []ListedMessage, next Cursor, more bool) {
	q := s.queues[id]
	switch {
	case q == nil:
	case phase == PhaseReady:
		for r := range q.ready.from(from.SortKey.key()) {
			if page = append(page, ListedMessage{Cursor: Cursor{SortKey: r.SortKey}, Record: r}); len(page) > limit {
				break
			}
		}
	case phase == PhaseHeld:
		page = s.listHeld(q, from.SortKey, limit+1)
	case q.scheduled > 0:
		examined := 0
		for m := range s.schedule.from(from.key()) {
			at := Cursor{Due: m.due, SortKey: m.record.SortKey}
			if examined++; examined > scheduleStride || len(page) == limit && m.queue == id {
				next, more = at, true
				break
			}
			if m.queue == id {
				page = append(page, ListedMessage{Cursor: at, Record: m.record})
			}
		}
	}
	if len(page) > limit {
		page, next, more = page[:limit], page[limit].Cursor, true
	}
	for i := range page {
		page[i].Arrived = s.arrival(page[i].Record.SortKey)
	}
	return page, next, more
}

// listHeld returns the first of the held messages, which are in no common order, in memory proportional to limit.
func (s *State) listHeld(q *queue, from SortKey, limit int) (page []ListedMessage) {
	below := SortKey(math.MaxUint64)
	trim := func() {
		slices.SortFunc(page, func(a, b ListedMessage) int { return cmp.Compare(a.Cursor.SortKey, b.Cursor.SortKey) })
		if len(page) > limit {
			page, below = page[:limit], page[limit].Cursor.SortKey
		}
	}
	offer := func(m ListedMessage) {
		if m.Cursor.SortKey = m.Record.SortKey; m.Cursor.SortKey >= from && m.Cursor.SortKey < below {
			if page = append(page, m); len(page) > 2*limit {
				trim()
			}
		}
	}
	for _, c := range q.consumers {
		for h := range c.held.all() {
			offer(ListedMessage{Record: h.Record, Holder: c.key(), DeliveredAt: h.At})
		}
	}
	for _, tx := range s.unfinished() {
		for _, m := range tx.acks {
			if m.queue == q.id {
				offer(ListedMessage{Record: m.record})
			}
		}
	}
	trim()
	return page
}

// LastSerial returns that of the latest Place. Messages that arrive later have a higher one.
func (x *Queues) LastSerial() uint64 {
	s := (*State)(x)
	return s.serial
}

// Stage is how far an unfinished transaction has come in one partition.
type Stage string

// The stages.
const (
	// StagePrepared: its work here is shielded, and waits for the coordinator's word.
	StagePrepared Stage = "prepared"
	// StageCommitting: it was decided here, and some participants may not have finished.
	StageCommitting Stage = "committing"
	// StageXAEnded and StageXAPrepared: it is registered here under an XID, and waits for its manager.
	StageXAEnded    Stage = "xa-ended"
	StageXAPrepared Stage = "xa-prepared"
)

// Unfinished describes one partition's part in a transaction.
type Unfinished struct {
	Stage Stage
	// Tx is zero in the XA stages, which have XID and Branches instead.
	Tx       TxID
	XID      string
	Branches []TxID
	Since    int64
	// Coordinator, Sends, Acks and Queues are set in StagePrepared, and Participants in StageCommitting.
	Coordinator  uint32
	Sends, Acks  int
	Queues       []Address
	Participants []uint32
	// Retries is the lowest recovery_retries among Queues, or the default.
	Retries int64
}

// List describes up to limit of the transactions that are past their prepare, the oldest first.
func (x *Transactions) List(limit int) (all []Unfinished) {
	s := (*State)(x)
	retries := ordinaryPolicy.RecoveryRetries
	for id, tx := range sortedBy(s.prepared, compareTxIDs) {
		u := Unfinished{
			Stage: StagePrepared, Tx: id, Since: tx.driver.at, Retries: retries,
			Coordinator: tx.coordinator, Sends: len(tx.sends), Acks: len(tx.acks),
		}
		known := map[QueueID]bool{}
		for _, work := range [...][]scheduled{tx.sends, tx.acks} {
			for _, m := range work {
				if q := s.queues[m.queue]; q != nil && !known[q.id] {
					if len(known) == 0 || q.policy.RecoveryRetries < u.Retries {
						u.Retries = q.policy.RecoveryRetries
					}
					known[q.id], u.Queues = true, append(u.Queues, q.address())
				}
			}
		}
		all = append(all, u)
	}
	for id, d := range sortedBy(s.decisions, compareTxIDs) {
		all = append(all, Unfinished{Stage: StageCommitting, Tx: id, Since: d.driver.at, Participants: slices.Clone(d.participants), Retries: retries})
	}
	for xid, g := range sorted(s.globals) {
		u := Unfinished{Stage: StageXAEnded, XID: xid, Since: g.began, Retries: retries}
		if g.prepared {
			u.Stage = StageXAPrepared
		}
		for _, b := range g.branches {
			u.Branches = append(u.Branches, b.Tx)
		}
		all = append(all, u)
	}
	slices.SortStableFunc(all, func(a, b Unfinished) int { return cmp.Compare(a.Since, b.Since) })
	return all[:min(len(all), limit)]
}

// Address returns that of one of the queues that Queues.At has just given.
func (x *Queues) Address(id QueueID) Address {
	s := (*State)(x)
	return s.queues[id].address()
}
