package jobs

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/quoratemq/quorate/cluster/rpc"
	"github.com/quoratemq/quorate/fsm/state"
)

// maxXIDSize is well above any XID, as stored with its owner's name.
const maxXIDSize = 4096

// FinishXA decides an XA transaction in its manager's place. The XID is as
// inspect lists it. Only a prepared transaction can commit. Repeating the
// call gives the same answer for as long as the outcome is remembered.
func (r *Runner) FinishXA(ctx context.Context, xid string, commit bool) error {
	if err := r.RPC.AwaitOpen(ctx); err != nil {
		return err
	}
	if len(xid) > maxXIDSize {
		return rpc.Refuse("an XID cannot have %d bytes", len(xid))
	}
	// StepVerify rolls back a transaction that is not prepared. It also keeps the manager from committing a later branch alone.
	step, acks := state.StepVerify, state.Interrupted
	if commit {
		step, acks = state.StepCommit, state.Consumed
	}
	coordinator := r.Cache.Bootstrap().Home(xid)
	result, err := r.submit(ctx, coordinator, &state.Conclude{XID: xid, Step: step})
	if err == nil && result.Status == state.InDoubt {
		result, err = r.submit(ctx, coordinator, &state.Conclude{XID: xid, Step: state.StepRollback})
	}
	switch {
	case err != nil:
		return fmt.Errorf("the outcome is not known: %w", err)
	case result.Status == state.NoTransaction:
		return rpc.NotFound("there is no such XA transaction")
	case result.Status == state.OutOfOrder:
		return rpc.Refuse("the XA transaction has not been prepared, so it can only be rolled back")
	case result.Status == state.OK && !commit:
		return rpc.Refuse("the XA transaction has committed")
	case result.Status != state.OK && result.Status != state.RolledBack:
		return rpc.Refuse("the XA transaction's partition answered %s", result.Status)
	case result.Status == state.RolledBack:
		acks = state.Interrupted
	}
	// The leaders would finish the branches by themselves, but an operator expects to see the effect.
	for _, b := range result.Branches() {
		for _, id := range b.Participants {
			if _, err := r.submit(ctx, id, &state.Finish{Tx: b.Tx, Acks: acks}); err != nil {
				return fmt.Errorf("the transaction is decided, and partition %d will follow once it can: %w", id, err)
			}
		}
	}
	if commit && result.Status == state.RolledBack {
		return rpc.Refuse("the XA transaction has been rolled back")
	}
	return nil
}

// submit sends one command to a partition, as a connection of its own.
func (r *Runner) submit(ctx context.Context, partition uint32, c state.Command) (state.Result, error) {
	s := r.Sessions.Session(partition)
	if s == nil {
		return state.Result{}, fmt.Errorf("this node has not heard of partition %d", partition)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	// A command that waited in the session for its leader would take effect long after the operator had given up.
	for attached, changed := s.Attached(); !attached; attached, changed = s.Attached() {
		if err := r.RPC.Wait(ctx, changed); errors.Is(err, rpc.ErrClosed) {
			return state.Result{}, err
		} else if err != nil {
			return state.Result{}, fmt.Errorf("partition %d has no leader: %w", partition, err)
		}
	}
	channel, err := s.Connect(state.Connect{Connection: rand.Uint64(), Epoch: 1}, cancel)
	if err != nil {
		return state.Result{}, err
	}
	defer channel.Close(true, func(error) {})
	return channel.Start(c).Wait(ctx)
}
