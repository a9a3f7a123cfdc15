package state

import (
	"cmp"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
)

// TxID names a transaction across partitions. A connection never uses a serial twice.
type TxID struct{ Connection, Serial uint64 }

func compareTxIDs(a, b TxID) int {
	return cmp.Or(cmp.Compare(a.Connection, b.Connection), cmp.Compare(a.Serial, b.Serial))
}

func (id TxID) append(dst []byte) []byte {
	return codec.AppendWord(codec.AppendWord(dst, id.Connection), id.Serial)
}

func readTxID(r *codec.Reader) TxID { return TxID{Connection: r.Word(), Serial: r.Word()} }

// transaction is one partition's share of a transaction's work.
type transaction struct {
	sends, acks []scheduled
	keys        []stagedKey // in the order of sends
	cause       Status      // the setting, if any, that doomed it
	doomed      bool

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

// doom passes a failure on, and keeps the transaction, if there is one, from committing.
func (tx *transaction) doom(status Status) Status {
	if tx != nil {
		tx.doomed = true
		if status == Full || status == TooLarge || status == Gone {
			tx.cause = status
		}
	}
	return status
}

// takeOpen removes an open transaction from its connection. A doomed one is aborted, and gives nil and the answer.
func (s *State) takeOpen(conn *connection, serial uint64) (*transaction, Result) {
	tx := cmp.Or(conn.open[serial], new(transaction))
	delete(conn.open, serial)
	if !tx.doomed {
		return tx, Result{}
	}
	if s.abort(tx); tx.cause != OK {
		return nil, Result{Status: RolledBack, Data: []byte{byte(tx.cause)}}
	}
	return nil, Result{Status: RolledBack}
}

// Cause says why a Commit or a Prepare answered RolledBack, if a destination
// refused a send: Full, TooLarge or Gone. Otherwise it is OK.
func (r Result) Cause() Status {
	if r.Status == RolledBack && len(r.Data) == 1 {
		return Status(r.Data[0])
	}
	return OK
}

func (s *State) commit(tx *transaction) {
	s.disposeAcks(tx, Consumed)
	next := 0
	for _, k := range tx.keys {
		s.commitSends(tx.sends[next:k.first], false)
		next = k.first + k.copies
		s.commitSends(tx.sends[k.first:next], s.repeats(k))
	}
	s.commitSends(tx.sends[next:], false)
}

func (s *State) commitSends(sends []scheduled, duplicates bool) {
	for _, m := range sends {
		s.unreserve(m)
		switch q := s.queues[m.queue]; {
		case q == nil || q.deleted:
			s.release(m.record)
		case duplicates:
			q.totals.Duplicates++
			s.release(m.record)
		default:
			s.enqueue(q, m.record, m.due)
		}
	}
}

func (s *State) abort(tx *transaction) { s.abortAs(tx, Interrupted) }

func (s *State) abortAs(tx *transaction, how Disposition) {
	if how == Failed && len(tx.acks) > 1 && s.entryVersion >= format.V2 {
		how = FailedTogether
	}
	s.disposeAcks(tx, how)
	for _, m := range tx.sends {
		s.unreserve(m)
		s.release(m.record)
	}
}

func (s *State) disposeAcks(tx *transaction, how Disposition) {
	for _, m := range tx.acks {
		if q := s.queues[m.queue]; q != nil {
			s.untie(q, m.record)
			s.dispose(q, m.record, how, nil)
		} else {
			delete(s.moreFailures, m.record.SortKey)
			s.release(m.record)
		}
	}
}

// slotKey names one JMS session of one epoch. A client only ever asks about a
// session's latest commit, so one mark per slot remembers enough.
type slotKey struct{ epoch, slot uint64 }

func compareSlotKeys(a, b slotKey) int {
	return cmp.Or(cmp.Compare(a.epoch, b.epoch), cmp.Compare(a.slot, b.slot))
}

type commitMark struct{ serial, at uint64 }

func (s *State) markCommitted(c *client, slot, serial uint64) {
	c.commits[slotKey{epoch: c.epoch, slot: slot}] = commitMark{serial: serial, at: s.sweeps}
}

// Commit applies, in one step, a transaction whose work is all in this partition.
// It answers RolledBack if any of the work was refused.
type Commit struct {
	Serial uint64
	// Slot tells the connection's concurrent JMS sessions apart.
	Slot uint64
}

func (*Commit) kind() byte { return kindCommit }

func (c *Commit) append(dst []byte) []byte {
	return codec.AppendUint(codec.AppendWord(dst, c.Serial), c.Slot)
}

func (c *Commit) read(r *codec.Reader) { c.Serial, c.Slot = r.Word(), r.Uint() }

func (c *Commit) apply(s *State, call invocation) Result {
	tx, refusal := s.takeOpen(call.conn, c.Serial)
	if tx == nil {
		return refusal
	}
	s.commit(tx)
	s.markCommitted(call.conn.client, c.Slot, c.Serial)
	return Result{}
}

// Verify asks about a transaction of an earlier epoch of this connection: OK if
// it was decided here to commit, InDoubt while it is prepared here, and else
// NoTransaction. The earlier epoch is fenced, so NoTransaction is final.
type Verify struct{ Serial uint64 }

func (*Verify) kind() byte                 { return kindVerify }
func (c *Verify) append(dst []byte) []byte { return codec.AppendWord(dst, c.Serial) }
func (c *Verify) read(r *codec.Reader)     { c.Serial = r.Word() }

func (c *Verify) apply(s *State, call invocation) Result {
	me := call.conn.client
	if s.prepared[TxID{Connection: me.id, Serial: c.Serial}] != nil {
		return Result{Status: InDoubt}
	}
	for _, mark := range me.commits {
		if mark.serial == c.Serial {
			return Result{}
		}
	}
	return Result{Status: NoTransaction}
}
