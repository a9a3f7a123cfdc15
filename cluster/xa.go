package cluster

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/quoratemq/quorate/fsm/state"
)

// maxXIDSize is well above any XID, as stored with its owner's name.
const maxXIDSize = 4096

// FinishXA decides an XA transaction in its manager's place. The XID is as
// Transactions gives it. Only a prepared transaction can commit. Repeating the
// call gives the same answer for as long as the outcome is remembered.
func (n *Node) FinishXA(ctx context.Context, xid string, commit bool) error {
	m, err := n.awaitMember(ctx)
	if err != nil {
		return err
	}
	if len(xid) > maxXIDSize {
		return refuse("an XID cannot have %d bytes", len(xid))
	}
	// A verify rolls back what is not prepared, and keeps its manager from committing a later branch alone.
	step, acks := state.StepVerify, state.Interrupted
	if commit {
		step, acks = state.StepCommit, state.Consumed
	}
	r, err := m.command(ctx, n.Home(xid), &state.Conclude{XID: xid, Step: step})
	if err == nil && r.Status == state.InDoubt {
		r, err = m.command(ctx, n.Home(xid), &state.Conclude{XID: xid, Step: state.StepRollback})
	}
	switch {
	case err != nil:
		return fmt.Errorf("the outcome is not known: %w", err)
	case r.Status == state.NoTransaction:
		return missing("there is no such XA transaction")
	case r.Status == state.OutOfOrder:
		return refuse("the XA transaction has not been prepared, so it can only be rolled back")
	case r.Status == state.OK && !commit:
		return refuse("the XA transaction has committed")
	case r.Status != state.OK && r.Status != state.RolledBack:
		return refuse("the XA transaction's partition answered %s", r.Status)
	case r.Status == state.RolledBack:
		acks = state.Interrupted
	}
	// The leaders would finish the branches unasked, but an operator expects to see the effect.
	for _, b := range r.Branches() {
		for _, id := range b.Participants {
			if _, err := m.command(ctx, id, &state.Finish{Tx: b.Tx, Acks: acks}); err != nil {
				return fmt.Errorf("the transaction is decided, and partition %d will follow once it can: %w", id, err)
			}
		}
	}
	if commit && r.Status == state.RolledBack {
		return refuse("the XA transaction has been rolled back")
	}
	return nil
}

// command submits one command as a connection of its own.
func (m *member) command(ctx context.Context, partition uint32, c state.Command) (state.Result, error) {
	l := m.link(partition)
	if l == nil {
		return state.Result{}, fmt.Errorf("this node has not heard of partition %d", partition)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	// A command that waited in a link for its leader would take effect long after the operator had given up.
	for attached, changed := l.Attached(); !attached; attached, changed = l.Attached() {
		select {
		case <-changed:
		case <-m.node.ctx.Done():
			return state.Result{}, ErrClosed
		case <-ctx.Done():
			return state.Result{}, fmt.Errorf("partition %d has no leader: %w", partition, ctx.Err())
		}
	}
	lane, err := l.Connect(state.Connect{Connection: rand.Uint64(), Epoch: 1}, cancel)
	if err != nil {
		return state.Result{}, err
	}
	defer lane.Close(true, func(error) {})
	return lane.Start(c).Wait(ctx)
}
