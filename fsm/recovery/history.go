package recovery

import "github.com/quoratemq/quorate/fsm/state"

// History keeps the outcomes of transactions while a log is replayed. A state forgets a transaction as soon as it is
// finished, but another partition's copy may still have it prepared. The memory grows with the log.
type History struct {
	state.Observer
	state *state.State
	since int64 // the time of the last entry that it does not cover; 0 if it covers all

	prepared  map[state.TxID]uint32 // these two are as the last command left them
	decided   map[state.TxID][]uint32
	finished  map[state.TxID]finished
	forgotten map[state.TxID]forgotten
}

// finished is how a prepared transaction ended.
type finished struct {
	at        int64
	committed bool
}

// forgotten is a commit that its coordinator has forgotten.
type forgotten struct {
	at           int64
	participants []uint32
}

// Record observes s, and returns the history of the entries that are applied to it from now on.
func Record(s *state.State) *History {
	h := &History{
		Observer: state.NopObserver, state: s, since: s.Time(), prepared: s.Transactions.Prepared(), decided: s.Transactions.Decided(),
		finished: map[state.TxID]finished{}, forgotten: map[state.TxID]forgotten{},
	}
	s.Observe(h)
	return h
}

// Applied implements state.Observer. It notes the transactions that a command has removed from the state.
func (h *History) Applied(_ state.SessionID, _ uint64, command state.Command, result state.Result) {
	committed := false
	switch c := command.(type) {
	case *state.Finish:
		committed = c.Acks == state.Consumed
	case *state.Decide, *state.DecideSend:
		committed = result.Plain()
	case *state.Prepare, *state.Resolve, *state.Conclude, *state.Forget:
	default:
		return
	}
	prepared, decided := h.state.Transactions.Prepared(), h.state.Transactions.Decided()
	for id := range h.prepared {
		if _, still := prepared[id]; !still {
			h.finished[id] = finished{at: h.state.Time(), committed: committed}
		}
	}
	for id, participants := range h.decided {
		if _, still := decided[id]; !still {
			h.forgotten[id] = forgotten{at: h.state.Time(), participants: participants}
		}
	}
	h.prepared, h.decided = prepared, decided
}
