package state

import (
	"math"
	"slices"
)

// Suspect is a transaction that may be torn: in effect in some partitions and not in others.
type Suspect struct {
	Tx TxID
	// XID is set if the transaction is known to be a branch of that XA transaction.
	XID string
	// Outcome is OK if Reopen found it committed, RolledBack if it found no sign
	// of that, and InDoubt if it waits for its XA manager.
	Outcome Status
	// At is about when it committed, in epoch milliseconds, or 0.
	At int64
	// Present lists the partitions that have its work. Absent lists those that
	// may lack theirs, or after a rollback, those that may have committed theirs.
	Present, Absent []uint32
}

// inquest works out the fate of transactions from partitions that may stand at different points.
//
// A commit in any copy proves the decision, so the others follow it. Without
// one the transaction is rolled back. Neither can supply work that a copy lacks,
// or see a commit that a copy finished before its history begins.
type inquest struct {
	states map[uint32]*State // nil for a lost partition
	cases  map[TxID]*dossier
}

// dossier is all the evidence about one transaction.
type dossier struct {
	coordinator        uint32
	committed, aborted bool
	unfinished         bool // some state still has it prepared or decided
	waiting            bool
	xid                string
	at                 int64    // the earliest sign of its commit
	present            []uint32 // the partitions that have prepared or finished it
	participants       []uint32 // as the coordinator lists them, itself aside unless XA
	listed             bool     // the coordinator's copy has that list
}

func newInquest(states map[uint32]*State) *inquest {
	q := &inquest{states: states, cases: map[TxID]*dossier{}}
	for id, s := range sorted(states) {
		if s != nil {
			q.hear(id, s)
		}
	}
	return q
}

func (q *inquest) open(id TxID, coordinator uint32) *dossier {
	if q.cases[id] == nil {
		q.cases[id] = &dossier{coordinator: coordinator, at: math.MaxInt64}
	}
	return q.cases[id]
}

func (d *dossier) commitSeen(at int64)        { d.committed, d.at = true, min(d.at, at) }
func (d *dossier) list(participants []uint32) { d.participants, d.listed = participants, true }

func (q *inquest) hear(partition uint32, s *State) {
	for id, tx := range s.prepared {
		d := q.open(id, tx.coordinator)
		d.present, d.unfinished = append(d.present, partition), true
	}
	for id, decided := range s.decisions {
		d := q.open(id, partition)
		d.commitSeen(s.now)
		d.list(decided.participants)
		d.unfinished = true
	}
	for xid, g := range s.globals {
		for _, b := range g.branches {
			d := q.open(b.Tx, partition)
			d.xid, d.unfinished = xid, true
			// Until it is prepared it can gain branches, of which this copy would know nothing.
			d.participants, d.listed = b.Participants, g.prepared
		}
	}
	if s.history == nil {
		return
	}
	for id, end := range s.history.finished {
		d := q.open(id, end.coordinator)
		if d.present = append(d.present, partition); end.committed {
			d.commitSeen(end.at)
		} else {
			d.aborted = true
		}
	}
	for id, gone := range s.history.forgotten {
		d := q.open(id, partition)
		d.commitSeen(gone.at)
		d.list(gone.participants)
	}
}

func (q *inquest) settle(found *Findings) {
	for _, s := range sorted(q.states) {
		if s != nil {
			q.settleGlobals(s, found)
		}
	}
	for id, d := range sortedBy(q.cases, compareTxIDs) {
		if suspect := q.judge(id, d); len(suspect.Absent) > 0 {
			found.Doubts = append(found.Doubts, suspect)
		}
		if d.waiting || !d.unfinished {
			continue
		}
		how, count := Interrupted, &found.RolledBack
		if d.committed {
			how, count = Consumed, &found.Committed
		}
		*count++
		for _, partition := range d.present {
			q.states[partition].finish(id, how)
		}
	}
	for _, s := range q.states {
		if s != nil {
			clear(s.decisions)
		}
	}
}

// settleGlobals gives all the branches of each XA transaction one fate.
func (q *inquest) settleGlobals(s *State, found *Findings) {
	for xid, g := range sorted(s.globals) {
		var whole dossier
		whole.at = math.MaxInt64
		for _, b := range g.branches {
			d := q.cases[b.Tx]
			if whole.aborted = whole.aborted || d.aborted; d.committed {
				whole.commitSeen(d.at)
			}
		}
		whole.waiting = g.prepared && !whole.committed && !whole.aborted
		for _, b := range g.branches {
			d := q.cases[b.Tx]
			d.committed, d.aborted, d.waiting, d.at = whole.committed, whole.aborted, whole.waiting, whole.at
		}
		if whole.waiting {
			found.Waiting++
		} else {
			s.conclude(xid, conclusion{committed: whole.committed, untold: !whole.committed}, driver{})
		}
	}
}

func (q *inquest) judge(id TxID, d *dossier) Suspect {
	suspect := Suspect{Tx: id, XID: d.xid, Outcome: RolledBack, Present: d.present}
	switch {
	case d.committed:
		suspect.Outcome, suspect.At = OK, d.at
	case d.waiting:
		suspect.Outcome = InDoubt
	case d.aborted:
		return suspect
	}
	for partition, s := range sorted(q.states) {
		// Without the coordinator's list, any partition may have taken part.
		involved := !d.listed || slices.Contains(d.participants, partition)
		if involved && !slices.Contains(d.present, partition) && d.inQuestion(s) {
			suspect.Absent = append(suspect.Absent, partition)
		}
	}
	return suspect
}

// inQuestion reports whether a partition that shows no trace of the transaction may disagree with its fate.
func (d *dossier) inQuestion(s *State) bool {
	switch {
	case s == nil:
		// What it finished long ago is lost with the rest of it, and needs no list.
		return d.unfinished
	case d.waiting:
		return true
	case s.history == nil:
		return false
	case d.committed:
		// A history that begins after the commit hides only work that was done.
		return s.history.since <= d.at
	}
	return s.history.since > 0
}
