package courier

import (
	"errors"

	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
)

// resolver ends transactions that their drivers have left.
type resolver struct{ leader *partition.Leader }

func (r *resolver) resolve(t *trip) (done bool, err error) {
	doubts, committed := r.leader.Errands()
	done = true
	for _, b := range committed {
		err = errors.Join(err, r.announce(t, b))
	}
	for _, doubt := range doubts {
		settled, failure := r.ask(t, doubt)
		done, err = done && settled, errors.Join(err, failure)
	}
	return done && err == nil, err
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
func (r *resolver) ask(t *trip, doubt state.Doubt) (settled bool, err error) {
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
