package state

// chronicle is what a state has seen of transactions since Remember. A running
// state has none: it forgets a transaction as soon as that is finished.
type chronicle struct {
	since     int64 // the time of the last entry that it does not cover; 0 if it covers all
	finished  map[TxID]ending
	forgotten map[TxID]farewell
}

// ending is how a prepared transaction was finished.
type ending struct {
	at          int64
	coordinator uint32
	committed   bool
}

// farewell is a commit that its coordinator has forgotten.
type farewell struct {
	at           int64
	participants []uint32
}

// Remember keeps the outcomes of the transactions that later entries finish, as
// evidence for Reopen. Its memory grows with them, so it is for replaying a log offline.
func (s *State) Remember() {
	s.history = &chronicle{since: s.now, finished: map[TxID]ending{}, forgotten: map[TxID]farewell{}}
}

func (s *State) noteFinished(id TxID, tx *transaction, how Disposition) {
	if s.history != nil && tx != nil {
		s.history.finished[id] = ending{at: s.now, coordinator: tx.coordinator, committed: how == Consumed}
	}
}

func (s *State) noteForgotten(id TxID) {
	if s.history != nil && s.decisions[id] != nil {
		s.history.forgotten[id] = farewell{at: s.now, participants: s.decisions[id].participants}
	}
}
