package forward

import (
	"errors"
	"time"

	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
)

// askInterval is the least time between questions about a transaction that waits for
// its XA manager. Asking counts as a change itself, so it must not lead straight to more.
const askInterval = time.Second

// resolver ends transactions that their drivers have left.
type resolver struct {
	leader *partition.Leader
	// undecided holds when each coordinator last said that it waits.
	undecided map[state.TxID]time.Time
}

func (r *resolver) resolve(t *trip) (done bool, err error) {
	doubts, committed := r.leader.UnfinishedTransactions()
	began := time.Now()
	for _, b := range committed {
		if failure := r.announce(t, b); failure != nil {
			r.leader.Unresolved(b.Tx)
			err = errors.Join(err, failure)
		}
	}
	var fresh []state.TxID
	undecided := map[state.TxID]time.Time{}
	for _, doubt := range doubts {
		if asked, ok := r.undecided[doubt.Tx]; ok && began.Sub(asked) < askInterval {
			undecided[doubt.Tx] = asked
		} else if settled, failure := r.ask(t, doubt); failure != nil {
			r.leader.Unresolved(doubt.Tx)
			err = errors.Join(err, failure)
		} else if !settled {
			r.leader.Unresolved(doubt.Tx)
			fresh = append(fresh, doubt.Tx)
		}
	}
	// Timed from the end, or a pass that outlasts the interval would start the next at once.
	for _, id := range fresh {
		undecided[id] = time.Now()
	}
	r.undecided = undecided
	return len(undecided) == 0 && err == nil, err
}

// announce tells the participants of a commit, and then forgets it.
func (r *resolver) announce(t *trip, b state.Branch) error {
	for _, participant := range b.Participants {
		if _, err := t.call(participant, &state.Finish{Tx: b.Tx, Acks: state.Consumed}); err != nil {
			return err
		}
	}
	_, err := t.call(r.leader.ID(), &state.Forget{Tx: b.Tx})
	return err
}

// ask finishes a prepared transaction as its coordinator says, unless that waits for an XA manager.
func (r *resolver) ask(t *trip, doubt state.InDoubtTx) (settled bool, err error) {
	answer, err := t.call(doubt.Coordinator, &state.Resolve{Tx: doubt.Tx})
	finish := &state.Finish{Tx: doubt.Tx}
	switch {
	case err != nil:
		return false, err
	case answer.Status == state.OK:
		finish.Acks = state.Consumed
	case answer.Status == state.RolledBack:
		finish.Acks = state.Interrupted
	default:
		return false, nil
	}
	_, err = t.call(r.leader.ID(), finish)
	return err == nil, err
}
