package state

import (
	"cmp"
	"maps"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/dedup"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
)

// Transactions holds the transactions that are past their prepare, and ends all transactions. An open one belongs to
// its connection. The sends of both kinds have reserved their capacity, and their acknowledged records still count
// in their queues.
type Transactions struct {
	env      *env
	bodies   *Bodies
	policies *Policies
	queues   *Queues
	store    *messageStore

	prepared  map[TxID]*transaction
	decisions map[TxID]*decision
	aborted   map[TxID]uint64 // those that a Resolve answered with RolledBack, and the cleanup when

	xa         map[string]*xaTransaction // by XID, until they have an outcome
	enlisted   map[TxID]bool             // the branches of those
	xaOutcomes map[string]xaOutcome
}

// TxID names a transaction across partitions. A connection never uses a serial twice.
type TxID struct{ Connection, Serial uint64 }

// Compare orders transactions by connection and then by serial.
func (id TxID) Compare(other TxID) int {
	return cmp.Or(cmp.Compare(id.Connection, other.Connection), cmp.Compare(id.Serial, other.Serial))
}

func (id *TxID) code(f *codec.Coder) {
	f.Fields(codec.Word(&id.Connection), codec.Word(&id.Serial))
}

// transaction is one partition's share of a transaction's work.
type transaction struct {
	sends, acks []queuedRecord
	keys        []stagedKey         // in the order of sends
	cause       Status              // why a destination refused one of its sends, if one did
	refusedBy   message.Destination // which one, if the cause is ForDisk
	doomed      bool
	// crowdedTopic is one with manySubscriptions that it sends to, if any. It is only for a Forecast, and not in snapshots.
	crowdedTopic string

	// Set once it is prepared.
	coordinator uint32
	driver      driver
}

// transaction returns the open transaction with a serial, starting it if need be, or nil for zero.
func (conn *connection) transaction(serial uint64) *transaction {
	if serial == 0 {
		return nil
	}
	if conn.open[serial] == nil {
		conn.open[serial] = new(transaction)
	}
	return conn.open[serial]
}

// doom keeps the transaction, if there is one, from committing. It returns status.
func (tx *transaction) doom(status Status) Status {
	if tx != nil {
		tx.doomed = true
		if status == Full || status == TooLarge || status == Gone || status == TooCostly {
			tx.cause = status
		}
	}
	return status
}

// takeOpen removes an open transaction from its connection. A doomed one is aborted, and gives nil and the answer.
func (ts *Transactions) takeOpen(conn *connection, serial uint64) (*transaction, Result) {
	tx := cmp.Or(conn.open[serial], new(transaction))
	delete(conn.open, serial)
	if !tx.doomed {
		return tx, Result{}
	}
	if ts.abort(tx, Interrupted); tx.cause.ForDisk() {
		return nil, Result{Status: RolledBack, Data: tx.refusedBy.Append([]byte{0, byte(tx.cause)})}
	} else if tx.cause != OK {
		return nil, Result{Status: RolledBack, Data: []byte{byte(tx.cause)}}
	}
	return nil, Result{Status: RolledBack}
}

// Cause says why a Commit or a Prepare answered RolledBack, if a destination
// refused a send: Full, TooLarge, TooCostly, Gone, NoSpace or Backlogged. Otherwise it is OK.
func (r Result) Cause() Status {
	switch {
	case r.Status != RolledBack || len(r.Data) == 0:
	case len(r.Data) == 1:
		return Status(r.Data[0])
	case r.Data[0] == 0: // with any other first byte, it is a Conclude's list of branches
		return Status(r.Data[1])
	}
	return OK
}

// RefusedBy returns the destination of a Cause that is ForDisk.
func (r Result) RefusedBy() message.Destination {
	return message.ReadDestination(codec.NewReader(r.Data[2:]))
}

func (ts *Transactions) commit(tx *transaction) {
	ts.disposeAcks(tx, Consumed)
	next := 0
	for _, k := range tx.keys {
		ts.commitSends(tx.sends[next:k.first], false)
		next = k.first + k.copies
		ts.commitSends(tx.sends[k.first:next], ts.repeats(k))
	}
	ts.commitSends(tx.sends[next:], false)
}

func (ts *Transactions) commitSends(sends []queuedRecord, duplicates bool) {
	for _, m := range sends {
		ts.store.unreserve(m)
		switch q := ts.queues.byID[m.queue]; {
		case q == nil || q.deleted:
			ts.bodies.release(m.record)
		case duplicates:
			q.totals.Duplicates++
			ts.bodies.release(m.record)
		default:
			ts.store.enqueue(q, m.record, m.due)
		}
	}
}

// stagedKey has the duplicate keys of one send in a transaction, whose copies are sends[first:first+copies]. The keys
// count as seen only at the commit, so a rollback leaves no trace, and of two transactions with one key the first to
// commit wins.
type stagedKey struct {
	destination   message.Destination
	keys          sendKeys
	first, copies int
}

// repeats reports whether a staged key has been seen since it was staged. If not, it remembers the key.
func (ts *Transactions) repeats(k stagedKey) bool {
	p := ts.policies.of(k.destination)
	if !p.detects() {
		k.keys.configured = dedup.Digest{}
	}
	if !p.takesIDs() || ts.queues.absent(k.destination) {
		k.keys.given = dedup.Digest{}
	}
	if p.seenEither(k.keys, ts.env.now) {
		return true
	}
	ts.queues.rememberKeys(k.destination, k.keys)
	return false
}

func (ts *Transactions) abort(tx *transaction, how Disposition) {
	if how == Failed && len(tx.acks) > 1 && ts.env.version >= format.V2 {
		how = FailedTogether
	}
	ts.disposeAcks(tx, how)
	for _, m := range tx.sends {
		ts.store.unreserve(m)
		ts.bodies.release(m.record)
	}
}

func (ts *Transactions) disposeAcks(tx *transaction, how Disposition) {
	run := 0 // how many from here on are of one queue
	for acks := tx.acks; len(acks) > 0; acks, run = acks[1:], run-1 {
		m := acks[0]
		if run == 0 {
			for run < len(acks) && acks[run].queue == m.queue {
				run++
			}
		}
		switch q := ts.queues.byID[m.queue]; {
		case q != nil && ts.store.settlesLater(uint64(run)):
			ts.store.settleLater(q, &settlement{how: how, acks: acks[:run]})
			acks, run = acks[run-1:], 1
		case q != nil:
			ts.store.settle(q, m.record, how)
		default:
			delete(ts.store.extraFailures, m.record.SortKey)
			ts.bodies.release(m.record)
		}
	}
}

func (ts *Transactions) cleanup() {
	maps.DeleteFunc(ts.aborted, func(_ TxID, since uint64) bool { return ts.env.aged(since, RememberedCleanups) })
	ts.cleanupXA()
	ts.reportUnfinished()
}

// reportUnfinished has the leader look for transactions whose driver has gone.
func (ts *Transactions) reportUnfinished() {
	if len(ts.prepared)+len(ts.decisions) > 0 {
		ts.env.observer.WorkPending()
	}
}

// slotKey names one JMS session of one epoch. A client only ever asks about a
// session's latest commit, so one mark per slot remembers enough.
type slotKey struct{ epoch, slot uint64 }

func compareSlotKeys(a, b slotKey) int {
	return cmp.Or(cmp.Compare(a.epoch, b.epoch), cmp.Compare(a.slot, b.slot))
}

type commitMark struct{ serial, at uint64 }

func (cl *Clients) markCommitted(c *client, slot, serial uint64) {
	c.commits[slotKey{epoch: c.epoch, slot: slot}] = commitMark{serial: serial, at: cl.env.cleanups}
}

// Commit applies, in one step, a transaction whose work is all in this partition.
// It answers RolledBack if any of the work was refused.
type Commit struct {
	Serial uint64
	// Slot tells the connection's concurrent JMS sessions apart.
	Slot uint64
}

func (c *Commit) code(f *codec.Coder) { f.Fields(codec.Word(&c.Serial), &c.Slot) }

func (c *Commit) apply(s *State, call invocation) Result {
	tx, refusal := s.Transactions.takeOpen(call.conn, c.Serial)
	if tx == nil {
		return refusal
	}
	s.Transactions.commit(tx)
	s.Clients.markCommitted(call.conn.client, c.Slot, c.Serial)
	return Result{}
}

// Verify asks about a transaction of an earlier epoch of this connection: OK if
// it was decided here to commit, InDoubt while it is prepared here, and else
// NoTransaction. The earlier epoch is fenced, so NoTransaction is final; but see Result.ForgottenBefore.
type Verify struct{ Serial uint64 }

func (c *Verify) code(f *codec.Coder) { f.Fields(codec.Word(&c.Serial)) }

func (c *Verify) apply(s *State, call invocation) Result {
	me := call.conn.client
	if s.Transactions.prepared[TxID{Connection: me.id, Serial: c.Serial}] != nil {
		return Result{Status: InDoubt}
	}
	for _, mark := range me.commits {
		if mark.serial == c.Serial {
			return Result{}
		}
	}
	if forgot := s.Clients.forgot; forgot.some() {
		return Result{Status: NoTransaction, Data: codec.AppendInt(nil, forgot.before)}
	}
	return Result{Status: NoTransaction}
}
