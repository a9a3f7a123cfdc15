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

// Campaign starts an election without waiting for the timeout, if this node is a voting follower that knows no
// leader. It does not block. The election begins with a pre-vote, so it cannot depose a healthy leader. If all
// voters call it at once, they start a few milliseconds apart, to avoid a split vote.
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

// expireTimer fires raft's heartbeat timer now: a follower checks whether it has heard from a leader, and a
// leader sends its heartbeats. Raft has no call for that, but does it whenever its heartbeat timeout is lowered.
func (in *instance) expireTimer() {
	election := in.group.timers.election
	for _, timeout := range []time.Duration{election + 1, election} {
		err := in.reload(func(c *raft.ReloadableConfig) { c.HeartbeatTimeout, c.ElectionTimeout = timeout, timeout })
		if err != nil {
			in.logger.Error("cannot start an election early", "error", err)
		}
	}
}

// leaderTerm names a leader and the term in which it led.
type leaderTerm struct {
	leader string
	term   uint64
}

// noNewLeaderSince reports whether this node is a follower, and has neither voted nor seen another leader since r.
func (in *instance) noNewLeaderSince(r leaderTerm) bool {
	leader := in.leader()
	vacant := leader == "" || leader == r.leader && in.raft.CurrentTerm() == r.term
	return vacant && in.raft.State() == raft.Follower && in.votedIn.Load() <= r.term
}

// watchLeader starts an election as soon as the leader's process is known to be dead, without waiting for the
// election timeout. watchHeartbeats covers a leader whose host has stopped answering.
func (in *instance) watchLeader() {
	for {
		select {
		case r := <-in.leaderLost:
			if in.leaderIsDead(r) && in.replaceDeadLeader(r) {
				clock.Sleep(in.ctx, in.group.timers.election) // a false alarm deposes a leader, so keep them rare
			}
		case <-in.ctx.Done():
			return
		}
	}
}

// leaderIsDead reports whether the leader's port refuses connections. A dying process may accept one more
// connection and reset it, so any other failure is retried.
func (in *instance) leaderIsDead(r leaderTerm) bool {
	for retry := clock.Backoff(time.Millisecond, 2*in.group.timers.stagger); in.noNewLeaderSince(r); {
		c, err := in.transport.peer(r.leader).dial()
		if err == nil {
			c.close()
			return false
		}
		if errors.Is(err, syscall.ECONNREFUSED) {
			return true
		}
		if pause := retry.NextBackOff(); pause > in.group.timers.stagger || !clock.Sleep(in.ctx, pause) {
			break
		}
	}
	return false
}

// replaceDeadLeader campaigns, and reports whether it did. The surviving voters take turns, in the order of
// their IDs, because campaigning together would split the vote.
func (in *instance) replaceDeadLeader(r leaderTerm) bool {
	g := in.group
	for turn := range in.rankAfter(r.leader) {
		// The wait for another voter ends early if we refused it our vote, because its log was too short.
		ctx, cancel := context.WithTimeout(in.ctx, g.timers.stagger)
		_ = in.refused.Await(ctx, func() bool { return in.refusedIn.Load() > r.term+uint64(turn) })
		cancel()
	}
	campaigned, _ := in.campaignIf(in.ctx, func() bool { return in.noNewLeaderSince(r) })
	return campaigned
}

// rankAfter returns this node's position among the voters other than leader, or -1.
func (in *instance) rankAfter(leader string) int {
	voters, _ := in.members()
	return slices.Index(slices.DeleteFunc(voters, func(node string) bool { return node == leader }), in.group.config.Self)
}

// campaignIf makes this node a candidate at once, if it is a voter and the condition holds while no vote is
// being handled. It uses Raft's TimeoutNow, which skips the pre-vote and overrides leader stickiness. Raft
// obeys that request without any check, so the condition must make them all.
func (in *instance) campaignIf(ctx context.Context, condition func() bool) (bool, error) {
	if err := in.voting.lock(ctx); err != nil {
		return false, err
	}
	defer in.voting.unlock()
	self := in.group.config.Self
	if !condition() || !in.isVoter(self) {
		return false, nil
	}
	_, err := in.deliver(ctx, (&message{kind: kindTimeoutNow, from: self}).command(), nil)
	return err == nil, err
}
