package forward

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/clock"
)

// askInterval is the least time between questions about a transaction that waits for its XA manager. A question
// itself signals Leader.Changed, so without this the resolver would ask in a busy loop.
const askInterval = time.Second

// resolver ends the transactions that their clients' nodes have abandoned.
type resolver struct {
	leader *partition.Leader
	router Router
	log    hclog.Logger
	// undecided holds when each transaction's coordinator last said that it waits for the XA manager.
	undecided map[state.TxID]time.Time
}

// run resolves whenever something has changed, and with back-off while any transaction is left.
func (r *resolver) run(ctx context.Context) {
	retry := clock.Backoff(firstRetry, lastRetry)
	for pause := retry.NextBackOff(); ctx.Err() == nil; {
		changed, a := r.leader.Changed(), newAttempt(ctx, r.router)
		done, err := r.resolve(a)
		a.end()
		var later <-chan time.Time
		if done {
			retry.Reset()
			pause = retry.NextBackOff()
		} else {
			later = time.After(pause)
		}
		if err != nil && ctx.Err() == nil {
			r.log.Debug("cannot end an in-doubt transaction yet", "error", err)
			changed = nil
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-later:
			pause = retry.NextBackOff()
		}
	}
}

func (r *resolver) resolve(a *attempt) (done bool, err error) {
	inDoubt, committed := r.leader.UnfinishedTransactions()
	began := time.Now()
	for _, b := range committed {
		if failure := r.announce(a, b); failure != nil {
			r.leader.Unresolved(b.Tx)
			err = errors.Join(err, failure)
		}
	}
	var fresh []state.TxID
	undecided := map[state.TxID]time.Time{}
	for _, tx := range inDoubt {
		if asked, ok := r.undecided[tx.Tx]; ok && began.Sub(asked) < askInterval {
			undecided[tx.Tx] = asked
		} else if settled, failure := r.ask(a, tx); failure != nil {
			r.leader.Unresolved(tx.Tx)
			err = errors.Join(err, failure)
		} else if !settled {
			r.leader.Unresolved(tx.Tx)
			fresh = append(fresh, tx.Tx)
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
func (r *resolver) announce(a *attempt, b state.Branch) error {
	for _, participant := range b.Participants {
		if _, err := a.call(participant, &state.Finish{Tx: b.Tx, Acks: state.Consumed}); err != nil {
			return err
		}
	}
	_, err := a.call(r.leader.ID(), &state.Forget{Tx: b.Tx})
	return err
}

// ask finishes a prepared transaction as its coordinator says, unless that waits for an XA manager.
func (r *resolver) ask(a *attempt, tx state.InDoubtTx) (settled bool, err error) {
	answer, err := a.call(tx.Coordinator, &state.Resolve{Tx: tx.Tx})
	finish := &state.Finish{Tx: tx.Tx}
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
	_, err = a.call(r.leader.ID(), finish)
	return err == nil, err
}
