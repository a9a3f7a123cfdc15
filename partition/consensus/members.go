package consensus

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/raft"
)

// Change is one step in moving a replica: add, promote, then remove the old one.
type Change uint8

const (
	// AddNonvoter starts replication to a node.
	AddNonvoter Change = iota + 1
	// Promote gives a vote to a non-voter that has caught up.
	Promote
	// Remove drops a member other than the leader, which must Transfer first.
	Remove
)

// ChangeMembers makes one change and waits until it is applied. basis is the
// Status.ConfigurationIndex on which the change was decided; if the members
// have changed since, the error is ErrMembersChanged. Only ErrUnknown leaves
// open whether the change was made.
func (t *Term) ChangeMembers(ctx context.Context, basis uint64, change Change, node string) error {
	if err := t.checkChange(ctx, basis, change, node); err != nil {
		return err
	}
	future, err := t.submitChange(ctx, basis, change, node)
	if err != nil {
		return err
	}
	// The future is safe to wait on only once a later entry has been applied.
	if t.Barrier(ctx) != nil {
		return because(ctx, ErrUnknown)
	}
	err = future.Error()
	if err != nil && basis != t.instance.machine.configurationIndex.Load() {
		return ErrMembersChanged
	}
	return err
}

func (t *Term) checkChange(ctx context.Context, basis uint64, change Change, node string) error {
	if err := checkNodeID(node); err != nil {
		return err
	}
	in := t.instance
	_, nonvoters := in.members()
	switch {
	case t.ctx.Err() != nil:
		return ErrNotLeader
	case basis != in.machine.configurationIndex.Load():
		return ErrMembersChanged
	case change < AddNonvoter || change > Remove:
		return fmt.Errorf("unknown change of members %d", change)
	case node == in.group.config.Self:
		return errors.New("the leader cannot change its own membership: transfer the lead first")
	case change != Promote:
		return nil
	case !slices.Contains(nonvoters, node):
		return fmt.Errorf("promote %s: it is not a non-voting member", node)
	}
	err := t.confirmCaughtUp(ctx, node)
	if errors.Is(err, ErrUnknown) {
		return because(ctx, ErrNotLeader) // the unknown outcome is the barrier's; the change was not submitted
	}
	return err
}

// submitChange returns once raft has taken the change or refused it.
func (t *Term) submitChange(ctx context.Context, basis uint64, change Change, node string) (raft.Future, error) {
	if err := t.pause(ctx); err != nil {
		return nil, err
	}
	defer t.resume()
	r, limit := t.instance.raft, t.instance.group.timers.control
	id, address := raft.ServerID(node), raft.ServerAddress(node)
	switch change {
	case AddNonvoter:
		return r.AddNonvoter(id, address, basis, limit), nil
	case Promote:
		return r.AddVoter(id, address, basis, limit), nil
	default:
		return r.RemoveServer(id, basis, limit), nil
	}
}
