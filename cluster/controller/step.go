package controller

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/quoratemq/quorate/cluster/poll"
	"github.com/quoratemq/quorate/cluster/replicas"
	"github.com/quoratemq/quorate/cluster/rpc"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/placement"
	"github.com/quoratemq/quorate/partition/consensus"
)

const stepTimeout = 10 * time.Second

// stepMethod asks the leader of a group for one change of its members or of its leader.
var stepMethod = rpc.Method[stepRequest, rpc.None]{Name: "controller.step"}

type stepRequest struct {
	Group uint32
	Basis uint64 // the log index of the list of members on which the step was decided
	Step  placement.Step
}

// askStep asks the replica that led a group in a poll to take a step.
func askStep(ctx context.Context, e *rpc.Endpoint, s *poll.Result, g *meta.Group, step placement.Step) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	leader, report := s.Leader(g)
	_, err := stepMethod.Call(ctx, e, leader.Node, stepRequest{g.ID, report.Configuration, step})
	return err
}

func takeStep(ctx context.Context, local *replicas.Manager, q stepRequest) error {
	r := local.Get(q.Group)
	if r == nil {
		return consensus.ErrNotLeader
	}
	term, replica := r.Group.Leading(), q.Step.Replica.String()
	if term == nil {
		return consensus.ErrNotLeader
	}
	isMember := func() bool {
		s := r.Group.Status()
		return slices.Contains(s.Voters, replica) || slices.Contains(s.Nonvoters, replica)
	}
	switch q.Step.Action {
	case placement.Add:
		return term.ChangeMembers(ctx, q.Basis, consensus.AddNonvoter, replica)
	case placement.Promote:
		return term.ChangeMembers(ctx, q.Basis, consensus.Promote, replica)
	case placement.HandOver:
		return local.TransferLeadership(ctx, r, q.Step.Replica)
	case placement.Remove:
		if isMember() {
			return term.ChangeMembers(ctx, q.Basis, consensus.Remove, replica)
		}
		// The replica's absence counts only once it is committed, by a leader that still leads.
		if err := term.Barrier(ctx); err != nil || !isMember() {
			return err
		}
		return consensus.ErrMembersChanged
	}
	return errors.ErrUnsupported
}
