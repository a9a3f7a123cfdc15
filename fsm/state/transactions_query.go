package state

import (
	"cmp"
	"maps"
	"slices"
)

// Counts counts the transactions that are prepared here, the commits that participants may
// not have finished, and the XA transactions that wait for their manager.
func (ts *Transactions) Counts() (prepared, decided, global int) {
	return len(ts.prepared), len(ts.decisions), len(ts.xa)
}

// Prepared returns the transactions that are prepared here, each with its coordinator.
func (ts *Transactions) Prepared() map[TxID]uint32 {
	all := make(map[TxID]uint32, len(ts.prepared))
	for id, tx := range ts.prepared {
		all[id] = tx.coordinator
	}
	return all
}

// Decided returns the commits that were decided here and are not forgotten, each with its participants.
func (ts *Transactions) Decided() map[TxID][]uint32 {
	all := make(map[TxID][]uint32, len(ts.decisions))
	for id, d := range ts.decisions {
		all[id] = d.participants
	}
	return all
}

// XIDs returns, in order, those of the XA transactions that have no outcome yet.
func (ts *Transactions) XIDs() []string { return slices.Sorted(maps.Keys(ts.xa)) }

// XA describes one of the transactions that XIDs has just given. The branches are read-only.
func (ts *Transactions) XA(xid string) (branches []Branch, prepared bool) {
	return ts.xa[xid].branches, ts.xa[xid].prepared
}

// InDoubtTx is a prepared transaction whose outcome its coordinator must be asked for.
type InDoubtTx struct {
	Tx          TxID
	Coordinator uint32
}

// AbandonedTransactions returns the transactions whose drivers have gone or are late: those prepared here, and those
// decided here whose participants must still be told.
func (s *State) AbandonedTransactions() (doubts []InDoubtTx, committed []Branch) {
	for id, tx := range sortedBy(s.Transactions.prepared, TxID.Compare) {
		if s.Clients.abandoned(tx.driver) {
			doubts = append(doubts, InDoubtTx{Tx: id, Coordinator: tx.coordinator})
		}
	}
	for id, d := range sortedBy(s.Transactions.decisions, TxID.Compare) {
		if s.Clients.abandoned(d.driver) {
			committed = append(committed, Branch{Tx: id, Participants: slices.Clone(d.participants)})
		}
	}
	return doubts, committed
}

// Stage is how far an unfinished transaction has come in one partition.
type Stage string

// The stages.
const (
	// StagePrepared: its work here is kept, and waits for the coordinator's decision.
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
func (ts *Transactions) List(limit int) (all []Unfinished) {
	retries := defaultPolicy.RecoveryRetries
	for id, tx := range sortedBy(ts.prepared, TxID.Compare) {
		u := Unfinished{
			Stage: StagePrepared, Tx: id, Since: tx.driver.at, Retries: retries,
			Coordinator: tx.coordinator, Sends: len(tx.sends), Acks: len(tx.acks),
		}
		known := map[QueueID]bool{}
		for _, work := range [...][]queuedRecord{tx.sends, tx.acks} {
			for _, m := range work {
				if q := ts.queues.byID[m.queue]; q != nil && !known[q.id] {
					if len(known) == 0 || q.policy.RecoveryRetries < u.Retries {
						u.Retries = q.policy.RecoveryRetries
					}
					known[q.id], u.Queues = true, append(u.Queues, q.address())
				}
			}
		}
		all = append(all, u)
	}
	for id, d := range sortedBy(ts.decisions, TxID.Compare) {
		all = append(all, Unfinished{Stage: StageCommitting, Tx: id, Since: d.driver.at, Participants: slices.Clone(d.participants), Retries: retries})
	}
	for xid, g := range sorted(ts.xa) {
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
