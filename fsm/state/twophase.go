package state

import "github.com/quoratemq/quorate/fsm/codec"

// A transaction over several partitions is prepared in all of them, decided in one (its coordinator), finished in the
// others, and then forgotten. The client's node drives these steps. If it stops, each leader finds what is left in
// AbandonedTransactions. A coordinator that knows nothing of a transaction presumes that it aborted, and remembers
// having said so.

// driverCleanups is how long a connected driver has before leaders take over. Nodes give up sooner.
const driverCleanups = 3

// driver is the connection that is expected to take a transaction's next step.
type driver struct {
	connection, epoch, since uint64
	at                       int64 // since, by the wall clock
}

func (ts *Transactions) driverOf(conn *connection) driver {
	return driver{connection: conn.client.id, epoch: conn.client.epoch, since: ts.env.cleanups, at: ts.env.now}
}

func (cl *Clients) abandoned(d driver) bool {
	c := cl.byID[d.connection]
	return c == nil || c.conn == nil || c.epoch != d.epoch || cl.env.aged(d.since, driverCleanups)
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

func (b *Branch) code(f *codec.Coder) { f.Fields(b.Tx.code, &b.Participants) }

// Prepare keeps a transaction's work until Finish, even if its connection ends. It answers RolledBack if any of the
// work was refused, or if the transaction has been given up.
type Prepare struct {
	Serial      uint64
	Coordinator uint32
}

func (c *Prepare) code(f *codec.Coder) { f.Fields(codec.Word(&c.Serial), &c.Coordinator) }

func (c *Prepare) apply(s *State, call invocation) Result {
	id := TxID{Connection: call.conn.client.id, Serial: c.Serial}
	tx, refusal := s.Transactions.takeOpen(call.conn, c.Serial)
	if tx == nil {
		return refusal
	}
	if _, aborted := s.Transactions.aborted[id]; aborted || s.Transactions.prepared[id] != nil {
		s.Transactions.abort(tx, Interrupted)
		return Result{Status: RolledBack}
	}
	tx.coordinator, tx.driver = c.Coordinator, s.Transactions.driverOf(call.conn)
	s.Transactions.prepared[id] = tx
	return Result{}
}

// Decide is the commit point of a local transaction that every participant has
// prepared. It runs on the coordinator and commits the coordinator's own share.
type Decide struct {
	Commit
	// Others are the participants besides the coordinator.
	Others []uint32
}

func (c *Decide) code(f *codec.Coder) { f.Fields(c.Commit.code, &c.Others) }

func (c *Decide) apply(s *State, call invocation) Result {
	id := TxID{Connection: call.conn.client.id, Serial: c.Serial}
	if s.Transactions.prepared[id] == nil {
		return Result{Status: RolledBack}
	}
	s.Transactions.finish(id, Consumed)
	s.Transactions.decisions[id] = &decision{participants: c.Others, driver: s.Transactions.driverOf(call.conn)}
	s.Clients.markCommitted(call.conn.client, c.Slot, c.Serial)
	return Result{}
}

func (ts *Transactions) finish(id TxID, how Disposition) {
	tx := ts.prepared[id]
	delete(ts.prepared, id)
	switch {
	case tx == nil:
	case how == Consumed:
		ts.commit(tx)
	default:
		ts.abort(tx, how)
	}
}

// Finish ends a prepared transaction as its coordinator decided. Repeating it does no harm.
type Finish struct {
	Tx TxID
	// Acks is what becomes of the acknowledged messages: Consumed commits, and
	// Interrupted or Failed rolls back.
	Acks Disposition
}

func (c *Finish) code(f *codec.Coder) {
	f.Fields(c.Tx.code, codec.Byte(&c.Acks))
	f.Check(c.Acks == Consumed || c.Acks == Interrupted || c.Acks == Failed, "bad disposition")
}

func (c *Finish) apply(s *State, _ invocation) Result {
	s.Transactions.finish(c.Tx, c.Acks)
	return Result{}
}

// Forget drops a decision that every participant has finished.
type Forget struct{ Tx TxID }

func (c *Forget) code(f *codec.Coder) { f.Fields(c.Tx.code) }

func (c *Forget) apply(s *State, _ invocation) Result {
	delete(s.Transactions.decisions, c.Tx)
	return Result{}
}

// Resolve asks a coordinator for an outcome: OK if it committed, InDoubt if an
// XA transaction manager has yet to say, and else RolledBack, which it makes final.
type Resolve struct{ Tx TxID }

func (c *Resolve) code(f *codec.Coder) { f.Fields(c.Tx.code) }

func (c *Resolve) apply(s *State, _ invocation) Result {
	if s.Transactions.decisions[c.Tx] != nil {
		return Result{}
	}
	if s.Transactions.enlisted[c.Tx] {
		return Result{Status: InDoubt}
	}
	s.Transactions.finish(c.Tx, Interrupted)
	s.Transactions.aborted[c.Tx] = s.env.cleanups
	return Result{Status: RolledBack}
}
