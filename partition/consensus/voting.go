package consensus

import (
	"context"
	"slices"

	"github.com/hashicorp/raft"
)

// Raft refuses a candidate that is no voter in the receiver's own configuration. But a
// receiver that missed a change of members learns of it only from a leader, who may
// need its vote. Safety rests on the comparison of logs alone, so here a candidate is
// passed off as a voter, and raft makes its other checks.

func (in *instance) receivePreVote(ctx context.Context, request *message) (*message, error) {
	command := &raft.RequestPreVoteRequest{RPCHeader: request.header(),
		Term: request.term, LastLogIndex: request.index, LastLogTerm: request.logTerm}
	if voters, _ := in.members(); len(voters) > 0 && !slices.Contains(voters, request.from) {
		command.ID = []byte(voters[0])
	}
	if leader, silent := in.silentLeader(); silent {
		command.Addr = []byte(leader) // the one candidate that raft hears while it has a leader; it only logs the address
	}
	return in.deliverCommand(ctx, command, nil)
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
	reply, err := in.deliverCommand(ctx, command, nil)
	if err == nil && reply.ok {
		in.votedIn.Store(request.term)
	} else if err == nil {
		in.refusedIn.Store(request.term)
		in.refused.notify()
	}
	return reply, err
}

// premature reports whether an append must wait for a commit. A node that does not stand for
// election still refuses its vote to shorter logs, so it must not get ahead of those who may
// need it: by hearing of its own removal, or of a term that the voters have yet to store.
func (in *instance) premature(req *raft.AppendEntriesRequest, node string) bool {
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
