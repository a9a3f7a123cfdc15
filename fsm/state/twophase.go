package state

import (
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
)

// A transaction over several partitions is prepared in all of them, decided in
// one (its coordinator), finished in the others, and then forgotten. The
// client's node drives these steps. If it stops, each leader finds what is left
// in Errands. A coordinator that knows nothing of a transaction presumes that
// it aborted, and remembers having said so.

// driverSweeps is how long a connected driver has before leaders step in. Nodes give up sooner.
const driverSweeps = 3

// driver is the connection that is expected to take a transaction's next step.
type driver struct {
	connection, epoch, since uint64
	at                       int64 // since, by the wall clock
}

func (s *State) driverOf(conn *connection) driver {
	return driver{connection: conn.client.id, epoch: conn.client.epoch, since: s.sweeps, at: s.now}
}

func (s *State) abandoned(d driver) bool {
	c := s.clients[d.connection]
	return c == nil || c.conn == nil || c.epoch != d.epoch || s.aged(d.since, driverSweeps)
}

// decision is a commit that some participants may not have finished.
type decision struct {
	participants []uint32
	driver       driver
}

// Branch is a transaction and the partitions that hold its work.
type Branch struct {
	Tx           TxID
	Participants []uint32
}

func (b Branch) append(dst []byte) []byte {
	return appendList(b.Tx.append(dst), b.Participants, appendPartition)
}

func readBranch(r *codec.Reader) Branch {
	return Branch{Tx: readTxID(r), Participants: codec.ReadList(r, (*codec.Reader).Uint32)}
}

// InDoubtTx is a prepared transaction whose outcome its coordinator must be asked for.
type InDoubtTx struct {
	Tx          TxID
	Coordinator uint32
}

// AbandonedTransactions returns the transactions that their drivers have left: those prepared
// here, and those decided here whose participants must still be told.
func (s *State) AbandonedTransactions() (doubts []InDoubtTx, committed []Branch) {
	for id, tx := range sortedBy(s.prepared, compareTxIDs) {
		if s.abandoned(tx.driver) {
			doubts = append(doubts, InDoubtTx{Tx: id, Coordinator: tx.coordinator})
		}
	}
	for id, d := range sortedBy(s.decisions, compareTxIDs) {
		if s.abandoned(d.driver) {
			committed = append(committed, Branch{Tx: id, Participants: slices.Clone(d.participants)})
		}
	}
	return doubts, committed
}

// Prepare shields a transaction's work until Finish. It answers RolledBack if
// any of the work was refused, or if the transaction has been given up.
type Prepare struct {
	Serial      uint64
	Coordinator uint32
}

func (*Prepare) kind() byte { return kindPrepare }

func (c *Prepare) append(dst []byte) []byte {
	return appendPartition(c.Coordinator, codec.AppendWord(dst, c.Serial))
}

func (c *Prepare) read(r *codec.Reader) { c.Serial, c.Coordinator = r.Word(), r.Uint32() }

func (c *Prepare) apply(s *State, call invocation) Result {
	id := TxID{Connection: call.conn.client.id, Serial: c.Serial}
	tx, refusal := s.takeOpen(call.conn, c.Serial)
	if tx == nil {
		return refusal
	}
	if _, buried := s.tombstones[id]; buried || s.prepared[id] != nil {
		s.abort(tx)
		return Result{Status: RolledBack}
	}
	tx.coordinator, tx.driver = c.Coordinator, s.driverOf(call.conn)
	s.prepared[id] = tx
	return Result{}
}

// Decide is the commit point of a local transaction that every participant has
// prepared. It runs on the coordinator and commits the coordinator's own share.
type Decide struct {
	Commit
	// Others are the participants besides the coordinator.
	Others []uint32
}

func (*Decide) kind() byte { return kindDecide }

func (c *Decide) append(dst []byte) []byte {
	return appendList(c.Commit.append(dst), c.Others, appendPartition)
}

func (c *Decide) read(r *codec.Reader) {
	c.Commit.read(r)
	c.Others = codec.ReadList(r, (*codec.Reader).Uint32)
}

func (c *Decide) apply(s *State, call invocation) Result {
	id := TxID{Connection: call.conn.client.id, Serial: c.Serial}
	if s.prepared[id] == nil {
		return Result{Status: RolledBack}
	}
	s.finish(id, Consumed)
	s.decisions[id] = &decision{participants: c.Others, driver: s.driverOf(call.conn)}
	s.markCommitted(call.conn.client, c.Slot, c.Serial)
	return Result{}
}

func (s *State) finish(id TxID, how Disposition) {
	tx := s.prepared[id]
	delete(s.prepared, id)
	s.noteFinished(id, tx, how)
	switch {
	case tx == nil:
	case how == Consumed:
		s.commit(tx)
	default:
		s.abortAs(tx, how)
	}
}

// Finish ends a prepared transaction as its coordinator decided. Repeating it does no harm.
type Finish struct {
	Tx TxID
	// Acks is what becomes of the acknowledged messages: Consumed commits, and
	// Interrupted or Failed rolls back.
	Acks Disposition
}

func (*Finish) kind() byte                 { return kindFinish }
func (c *Finish) append(dst []byte) []byte { return append(c.Tx.append(dst), byte(c.Acks)) }

func (c *Finish) read(r *codec.Reader) {
	c.Tx, c.Acks = readTxID(r), Disposition(r.Byte())
	if c.Acks != Consumed && c.Acks != Interrupted && c.Acks != Failed {
		r.Fail("bad disposition")
	}
}

func (c *Finish) apply(s *State, _ invocation) Result {
	s.finish(c.Tx, c.Acks)
	return Result{}
}

// Forget drops a decision that every participant has finished.
type Forget struct{ Tx TxID }

func (*Forget) kind() byte                 { return kindForget }
func (c *Forget) append(dst []byte) []byte { return c.Tx.append(dst) }
func (c *Forget) read(r *codec.Reader)     { c.Tx = readTxID(r) }

func (c *Forget) apply(s *State, _ invocation) Result {
	s.noteForgotten(c.Tx)
	delete(s.decisions, c.Tx)
	return Result{}
}

// Resolve asks a coordinator for an outcome: OK if it committed, InDoubt if an
// XA transaction manager has yet to say, and else RolledBack, which it makes final.
type Resolve struct{ Tx TxID }

func (*Resolve) kind() byte                 { return kindResolve }
func (c *Resolve) append(dst []byte) []byte { return c.Tx.append(dst) }
func (c *Resolve) read(r *codec.Reader)     { c.Tx = readTxID(r) }

func (c *Resolve) apply(s *State, _ invocation) Result {
	if s.decisions[c.Tx] != nil {
		return Result{}
	}
	if _, waiting := s.enlisted[c.Tx]; waiting {
		return Result{Status: InDoubt}
	}
	s.finish(c.Tx, Interrupted)
	s.tombstones[c.Tx] = s.sweeps
	return Result{Status: RolledBack}
}
