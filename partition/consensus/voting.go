package consensus

import (
	"context"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/quoratemq/quorate/partition/clock"
)

// hashicorp/raft refuses a candidate that is not a voter in the receiver's own configuration. But a receiver
// that missed a change of members learns of it only from a leader, and no leader may be possible without its
// vote. Raft's safety needs only the comparison of logs. So such a candidate is presented to raft under a known
// voter's ID, and raft makes its other checks.

func (in *instance) receivePreVote(ctx context.Context, request *message) (*message, error) {
	// Raft's own timer may have ended the stickiness. If this process was stalled, a heartbeat is probably on its way.
	for in.contact.stalled() {
		if !clock.Sleep(ctx, in.group.timers.election/leaseSteps) {
			return nil, ctx.Err()
		}
	}
	command := &raft.RequestPreVoteRequest{RPCHeader: request.header(),
		Term: request.term, LastLogIndex: request.index, LastLogTerm: request.logTerm}
	if voters, _ := in.members(); len(voters) > 0 && !slices.Contains(voters, request.from) {
		command.ID = []byte(voters[0])
	}
	if leader, silent := in.silentLeader(); silent {
		// Leader stickiness has ended. Raft exempts only the leader's own address from it, and otherwise just logs this field.
		command.Addr = []byte(leader)
	}
	return in.deliver(ctx, command, nil)
}

func (in *instance) receiveVote(ctx context.Context, request *message) (*message, error) {
	if err := in.voting.lock(ctx); err != nil {
		return nil, err
	}
	defer in.voting.unlock()
	_, silent := in.silentLeader()
	command := &raft.RequestVoteRequest{RPCHeader: request.header(),
		Term: request.term, LastLogIndex: request.index, LastLogTerm: request.logTerm, LeadershipTransfer: request.urgent || silent}
	if !in.isVoter(request.from) {
		// Even a refused vote raises our term, so a removed member is tried with a pre-vote first.
		if trial, err := in.receivePreVote(ctx, request); err == nil && trial.ok {
			command.ID = nil // raft then goes by the address, and does not look it up
		}
	}
	reply, err := in.deliver(ctx, command, nil)
	if err == nil && reply.ok {
		in.votedIn.Store(request.term)
	} else if err == nil {
		in.refusedIn.Store(request.term)
		in.refused.Notify()
	}
	return reply, err
}

// mustWaitForCommit reports whether an append has an uncommitted entry that node must not get yet: its own
// removal, or, for a non-voter, the first entry of a new term. Such a node never campaigns, but refuses its
// vote to shorter logs. If it alone had the entry, it could block every election that needs its vote.
func (in *instance) mustWaitForCommit(req *raft.AppendEntriesRequest, node string) bool {
	return slices.ContainsFunc(req.Entries, func(entry *raft.Log) bool {
		switch {
		case entry.Term != req.Term || entry.Index <= req.LeaderCommitIndex:
			return false
		case entry.Type == raft.LogConfiguration:
			return !slices.ContainsFunc(raft.DecodeConfiguration(entry.Data).Servers, func(s raft.Server) bool { return string(s.ID) == node })
		default:
			return entry.Type == raft.LogNoop && !in.isVoter(node)
		}
	})
}
