package consensus

import (
	"context"
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quoratemq/quorate/partition/clock"
)

// Campaign starts an election without waiting for the timeout, if this node is
// a voting follower that knows no leader. It does not block. The election
// begins with a pre-vote, so it cannot depose a leader that this node has yet
// to hear from, and voters that all call it go a few milliseconds apart.
func (g *Group) Campaign() {
	in := g.instance.Load()
	voters, _ := in.members()
	rank := slices.Index(voters, g.config.Self)
	if rank < 0 || !g.enter() {
		return
	}
	go func() {
		defer g.workers.Done()
		if clock.Sleep(in.ctx, time.Duration(rank)*min(g.timers.stagger, 25*time.Millisecond)) && in.leader() == "" {
			in.expireTimer()
		}
	}()
}

// expireTimer makes a follower check now whether it has heard from a leader.
// A leader sends its heartbeats instead. Raft does that when its heartbeat timeout is lowered, however slightly.
func (in *instance) expireTimer() {
	election := in.group.timers.election
	for _, timeout := range []time.Duration{election + 1, election} {
		err := in.reload(func(c *raft.ReloadableConfig) { c.HeartbeatTimeout, c.ElectionTimeout = timeout, timeout })
		if err != nil {
			in.logger.Error("cannot start an election early", "error", err)
		}
	}
}

// reign is one node's leadership of one term.
type reign struct {
	leader string
	term   uint64
}

// lacksSuccessor reports whether we follow, and nobody has won our vote or the
// lead since the given reign.
func (in *instance) lacksSuccessor(r reign) bool {
	leader := in.leader()
	vacant := leader == "" || leader == r.leader && in.raft.CurrentTerm() == r.term
	return vacant && in.raft.State() == raft.Follower && in.votedIn.Load() <= r.term
}

// watchLeader starts an election as soon as the leader's process is known to
// be gone. A host that goes silent is left to watchSilence.
func (in *instance) watchLeader() {
	for {
		select {
		case r := <-in.leaderLost:
			if in.isOver(r) && in.succeed(r) {
				clock.Sleep(in.ctx, in.group.timers.election) // a false alarm deposes a leader, so keep them rare
			}
		case <-in.ctx.Done():
			return
		}
	}
}

// isOver reports whether the leader refuses connections. A dying process may
// accept one more and reset it, so any other failure is tried again.
func (in *instance) isOver(r reign) bool {
	for pause := time.Millisecond; in.lacksSuccessor(r); pause *= 2 {
		c, err := in.transport.peer(r.leader).dial()
		if err == nil {
			c.close()
			return false
		}
		if errors.Is(err, syscall.ECONNREFUSED) {
			return true
		}
		if pause > in.group.timers.stagger || !clock.Sleep(in.ctx, pause) {
			break
		}
	}
	return false
}

// succeed stands for election in the place of a dead leader, and reports
// whether it did. Survivors take turns, since standing together splits the vote.
func (in *instance) succeed(r reign) bool {
	g := in.group
	for turn := range in.rankAfter(r.leader) {
		// A turn ends early if its candidate's log was shorter than ours.
		ctx, cancel := context.WithTimeout(in.ctx, g.timers.stagger)
		_ = in.refused.await(ctx, func() bool { return in.refusedIn.Load() > r.term+uint64(turn) })
		cancel()
	}
	stood, _ := in.standIf(in.ctx, func() bool { return in.lacksSuccessor(r) })
	return stood
}

// rankAfter is our place among the voters who may succeed a leader, or -1.
func (in *instance) rankAfter(leader string) int {
	voters, _ := in.members()
	return slices.Index(slices.DeleteFunc(voters, func(node string) bool { return node == leader }), in.group.config.Self)
}

// standIf makes this node a candidate at once, if it is a voter and the
// condition holds between votes. The election skips the pre-vote and overrides
// the voters' loyalty to their leader, and raft checks nothing before it obeys.
func (in *instance) standIf(ctx context.Context, condition func() bool) (bool, error) {
	if err := in.voting.lock(ctx); err != nil {
		return false, err
	}
	defer in.voting.unlock()
	self := in.group.config.Self
	if !condition() || !in.isVoter(self) {
		return false, nil
	}
	_, err := in.deliver(ctx, &message{kind: kindNominate, from: self}, nil)
	return err == nil, err
}
