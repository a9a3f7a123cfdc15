package recovery

import (
	"maps"
	"math"
	"slices"

	"github.com/quoratemq/quorate/fsm/state"
)

// A commit in any partition's copy proves the decision, so the other partitions follow it. Without one, the transaction
// is rolled back. Neither rule can supply work that a copy lacks, or see a commit that a copy finished before its
// History begins. Such transactions are reported.

// Suspect is a transaction that may have taken effect in some partitions and not in others.
type Suspect struct {
	Tx state.TxID
	// XID is set if the transaction is known to be a branch of that XA transaction.
	XID string
	// Outcome is OK if Reopen found it committed, RolledBack if it found no sign
	// of that, and InDoubt if it waits for its XA manager.
	Outcome state.Status
	// At is about when it committed, in epoch milliseconds, or 0.
	At int64
	// Present lists the partitions that have its work. Absent lists those that
	// may lack theirs, or after a rollback, those that may have committed theirs.
	Present, Absent []uint32
}

// evidence is what all the partitions show of one transaction.
type evidence struct {
	committed, aborted bool
	unfinished         bool // some state still has it prepared or decided
	waiting            bool // for its XA manager
	xid                string
	at                 int64    // the earliest sign of its commit
	present            []uint32 // the partitions that have prepared or finished it
	participants       []uint32 // as the coordinator lists them, without itself unless this is XA
	listed             bool     // the coordinator's copy has that list
}

func (e *evidence) sawCommit(at int64) { e.committed, e.at = true, min(e.at, at) }

func (a *analysis) of(id state.TxID) *evidence {
	if a.transactions[id] == nil {
		a.transactions[id] = &evidence{at: math.MaxInt64}
	}
	return a.transactions[id]
}

// collect adds what one partition shows.
func (a *analysis) collect(partition uint32, p Partition) {
	for id := range p.State.Transactions.Prepared() {
		e := a.of(id)
		e.present, e.unfinished = append(e.present, partition), true
	}
	for id, participants := range p.State.Transactions.Decided() {
		e := a.of(id)
		e.sawCommit(p.State.Time())
		e.participants, e.listed, e.unfinished = participants, true, true
	}
	for _, xid := range p.State.Transactions.XIDs() {
		branches, prepared := p.State.Transactions.XA(xid)
		for _, b := range branches {
			e := a.of(b.Tx)
			// Until it is prepared it can gain branches, of which this copy would know nothing.
			e.xid, e.participants, e.listed, e.unfinished = xid, b.Participants, prepared, true
		}
	}
	if p.History == nil {
		return
	}
	for id, end := range p.History.finished {
		e := a.of(id)
		if e.present = append(e.present, partition); end.committed {
			e.sawCommit(end.at)
		} else {
			e.aborted = true
		}
	}
	for id, commit := range p.History.forgotten {
		e := a.of(id)
		e.sawCommit(commit.at)
		e.participants, e.listed = commit.participants, true
	}
}

func (a *analysis) finishTransactions() {
	for _, id := range a.surviving {
		a.concludeXA(a.partitions[id].State)
	}
	for _, id := range slices.SortedFunc(maps.Keys(a.transactions), state.TxID.Compare) {
		e := a.transactions[id]
		if suspect := a.suspect(id, e); len(suspect.Absent) > 0 {
			a.found.Doubts = append(a.found.Doubts, suspect)
		}
		if e.waiting || !e.unfinished {
			continue
		}
		acks, count := state.Interrupted, &a.found.RolledBack
		if e.committed {
			acks, count = state.Consumed, &a.found.Committed
		}
		*count++
		for _, partition := range e.present {
			state.Offline(a.partitions[partition].State).Finish(id, acks)
		}
	}
}

// concludeXA gives all the branches of each XA transaction one outcome.
func (a *analysis) concludeXA(s *state.State) {
	for _, xid := range s.Transactions.XIDs() {
		branches, prepared := s.Transactions.XA(xid)
		whole := evidence{at: math.MaxInt64}
		for _, b := range branches {
			e := a.of(b.Tx)
			if whole.aborted = whole.aborted || e.aborted; e.committed {
				whole.sawCommit(e.at)
			}
		}
		whole.waiting = prepared && !whole.committed && !whole.aborted
		for _, b := range branches {
			e := a.of(b.Tx)
			e.committed, e.aborted, e.waiting, e.at = whole.committed, whole.aborted, whole.waiting, whole.at
		}
		if whole.waiting {
			a.found.Waiting++
		} else {
			state.Offline(s).ConcludeXA(xid, whole.committed)
		}
	}
}

// suspect describes a transaction. Absent is empty if every partition is sure to agree with its outcome.
func (a *analysis) suspect(id state.TxID, e *evidence) Suspect {
	suspect := Suspect{Tx: id, XID: e.xid, Outcome: state.RolledBack, Present: e.present}
	switch {
	case e.committed:
		suspect.Outcome, suspect.At = state.OK, e.at
	case e.waiting:
		suspect.Outcome = state.InDoubt
	case e.aborted:
		return suspect
	}
	for _, partition := range slices.Sorted(maps.Keys(a.partitions)) {
		// Without the coordinator's list, any partition may have taken part.
		involved := !e.listed || slices.Contains(e.participants, partition)
		if involved && !slices.Contains(e.present, partition) && e.mayDisagree(a.partitions[partition]) {
			suspect.Absent = append(suspect.Absent, partition)
		}
	}
	return suspect
}

// mayDisagree reports whether a partition that shows no trace of the transaction may disagree with its outcome.
func (e *evidence) mayDisagree(p Partition) bool {
	switch {
	case p.State == nil:
		// What a lost partition finished long ago is lost with the rest of it, and is not worth listing.
		return e.unfinished
	case e.waiting:
		return true
	case p.History == nil:
		return false
	case e.committed:
		// If the history begins after the commit, the partition had finished its work before.
		return p.History.since <= e.at
	}
	return p.History.since > 0
}
