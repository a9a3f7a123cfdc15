package state

import (
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
)

const (
	// maxBranches bounds how often one XID may be joined or resumed.
	maxBranches = 4096
	// maxListedXIDs bounds the answer to ListPrepared. A transaction manager
	// that resolves those and scans again gets the rest.
	maxListedXIDs = 10_000
	// xaCleanups, ten minutes, bounds how long an XA transaction waits for its prepare, and how long its outcome is remembered.
	xaCleanups = 20
)

// xaTransaction is an XA transaction, kept in the partition that its XID hashes to.
// Each xa_end has prepared a branch in its participants, with this partition as coordinator.
type xaTransaction struct {
	branches     []Branch
	prepared     bool
	rollbackOnly bool
	since        uint64
	began        int64
}

// xaOutcome lets a repeated commit or rollback get the same answer.
type xaOutcome struct {
	committed bool
	// unreported marks a rollback that the transaction manager neither asked for nor has heard
	// of. It may still join work to the XID, which must not commit on its own.
	unreported bool
	at         uint64
	// A node that asks again gets the branches, and finishes them before it answers. The node that
	// first asked may have died, and the client's next transaction would overtake them.
	branches []Branch
}

// unfinishedBranches returns an outcome's branches, without those of a commit that are known to be finished everywhere.
func (ts *Transactions) unfinishedBranches(outcome xaOutcome) []Branch {
	return slices.DeleteFunc(slices.Clone(outcome.branches), func(b Branch) bool { return outcome.committed && ts.decisions[b.Tx] == nil })
}

// conclude decides an XA transaction and returns the branches to finish.
func (ts *Transactions) conclude(xid string, outcome xaOutcome, by driver) []Branch {
	g := ts.xa[xid]
	delete(ts.xa, xid)
	outcome.at, outcome.branches = ts.env.cleanups, g.branches
	ts.xaOutcomes[xid] = outcome
	for _, b := range g.branches {
		delete(ts.enlisted, b.Tx)
		if outcome.committed && len(b.Participants) > 0 {
			ts.decisions[b.Tx] = &decision{participants: b.Participants, driver: by}
		}
	}
	return g.branches
}

func (ts *Transactions) cleanupXA() {
	for xid, outcome := range ts.xaOutcomes {
		if ts.env.aged(outcome.at, RememberedCleanups) || !outcome.unreported && ts.env.aged(outcome.at, xaCleanups) {
			delete(ts.xaOutcomes, xid)
		} else if outcome.committed && len(outcome.branches) > 0 {
			outcome.branches = ts.unfinishedBranches(outcome)
			ts.xaOutcomes[xid] = outcome
		}
	}
	for xid, g := range sorted(ts.xa) {
		if !g.prepared && ts.env.aged(g.since, xaCleanups) {
			ts.conclude(xid, xaOutcome{unreported: true}, driver{})
		}
	}
}

// Enlist adds a branch, which its participants have prepared, to an XA transaction.
// It answers RolledBack if the branch or the whole has been given up, and OutOfOrder after a prepare.
type Enlist struct {
	XID          string
	Serial       uint64
	Participants []uint32
	// RollbackOnly says that the branch failed, so the whole can only roll back.
	RollbackOnly bool
}

func (c *Enlist) code(f *codec.Coder) {
	f.Fields(&c.XID, codec.Word(&c.Serial), &c.Participants, &c.RollbackOnly)
}

func (c *Enlist) apply(s *State, call invocation) Result {
	id := TxID{Connection: call.conn.client.id, Serial: c.Serial}
	if s.Transactions.enlisted[id] {
		return Result{Status: Malformed}
	}
	if s.Transactions.xaOutcomes[c.XID].unreported {
		return Result{Status: RolledBack}
	}
	g := s.Transactions.xa[c.XID]
	if g == nil {
		g = &xaTransaction{began: s.env.now}
		s.Transactions.xa[c.XID] = g
		delete(s.Transactions.xaOutcomes, c.XID)
	}
	if g.prepared {
		return Result{Status: OutOfOrder}
	}
	g.since = s.env.cleanups
	if _, aborted := s.Transactions.aborted[id]; aborted || len(g.branches) == maxBranches {
		g.rollbackOnly = true
		return Result{Status: RolledBack}
	}
	g.rollbackOnly = g.rollbackOnly || c.RollbackOnly
	g.branches = append(g.branches, Branch{Tx: id, Participants: c.Participants})
	s.Transactions.enlisted[id] = true
	return Result{}
}

// Step is what a transaction manager asks of an XA transaction.
type Step uint8

// Steps are stored on disk: only ever add to the end.
const (
	// StepCheck answers as StepPrepare would, but leaves the transaction free to time out.
	StepCheck Step = iota + 1
	StepPrepare
	StepCommit
	StepCommitOnePhase
	StepRollback
	// StepVerify rolls back what is not prepared, so that a late prepare cannot contradict it.
	StepVerify
)

// Conclude takes a step of an XA transaction. The status is the transaction's
// state after it: InDoubt if prepared (or able to be), OK if committed, or
// RolledBack; else NoTransaction, or OutOfOrder for a commit before its prepare.
// Once there is an outcome, the data holds the branches that may still need finishing.
type Conclude struct {
	XID  string
	Step Step
}

func (c *Conclude) code(f *codec.Coder) {
	f.Fields(&c.XID, codec.Byte(&c.Step))
	f.Check(c.Step >= StepCheck && c.Step <= StepVerify, "unknown step")
}

func (c *Conclude) apply(s *State, call invocation) Result {
	g := s.Transactions.xa[c.XID]
	if g == nil {
		outcome, known := s.Transactions.xaOutcomes[c.XID]
		var again Result
		if open := s.Transactions.unfinishedBranches(outcome); len(open) > 0 {
			again.Data = encodeBranches(open)
		}
		switch {
		case !known:
			return Result{Status: NoTransaction}
		case outcome.committed:
			return again
		case outcome.unreported && c.Step != StepVerify:
			s.Transactions.xaOutcomes[c.XID] = xaOutcome{at: s.env.cleanups, branches: outcome.branches}
		}
		again.Status = RolledBack
		return again
	}
	decide := func(status Status) Result {
		// StepVerify comes from a client that has reconnected, so the manager has not heard this outcome.
		outcome := xaOutcome{committed: status == OK, unreported: c.Step == StepVerify}
		branches := s.Transactions.conclude(c.XID, outcome, s.Transactions.driverOf(call.conn))
		return Result{Status: status, Data: encodeBranches(branches)}
	}
	switch {
	case g.rollbackOnly || c.Step == StepRollback || c.Step == StepVerify && !g.prepared:
		return decide(RolledBack)
	case c.Step == StepCommit && !g.prepared:
		return Result{Status: OutOfOrder}
	case c.Step == StepCommit || c.Step == StepCommitOnePhase:
		return decide(OK)
	case c.Step == StepPrepare:
		g.prepared = true
	}
	return Result{Status: InDoubt}
}

func encodeBranches(all []Branch) []byte { return codec.Append(nil, codec.List(&all, (*Branch).code)) }

// Branches decodes the data of a Conclude's result, which may be empty.
func (r Result) Branches() (all []Branch) {
	codec.NewReader(r.Data).Fields(codec.List(&all, (*Branch).code))
	return all
}

// ListPrepared asks for the XIDs that wait for their transaction manager's decision.
type ListPrepared struct{}

func (*ListPrepared) code(*codec.Coder) {}

func (*ListPrepared) apply(s *State, _ invocation) Result {
	xids := slices.DeleteFunc(s.Transactions.XIDs(), func(xid string) bool { return !s.Transactions.xa[xid].prepared })
	return Result{Data: codec.AppendList(nil, xids[:min(len(xids), maxListedXIDs)], codec.AppendString)}
}

// XIDs decodes the data of a ListPrepared's result.
func (r Result) XIDs() []string { return codec.ReadList(codec.NewReader(r.Data), (*codec.Reader).Text) }
