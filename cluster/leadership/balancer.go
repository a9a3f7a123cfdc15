// Package leadership decides, on each node, when one of its replicas should
// take or give up the lead of its group: at start, when the group's preferred
// leader has returned, and at shutdown.
//
// Invariant: all of it only saves time or evens out load. Raft's own elections
// keep a group correct and available without it.
package leadership

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/quoratemq/quorate/cluster/metacache"
	"github.com/quoratemq/quorate/cluster/replicas"
	"github.com/quoratemq/quorate/cluster/rpc"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/partition/consensus"
	"github.com/quoratemq/quorate/partition/watch"
)

const (
	campaignWindow     = 2 * time.Second // after which Raft's own timers have taken over
	preferredHeadStart = 150 * time.Millisecond
	reportTimeout      = 300 * time.Millisecond
	handOverTimeout    = 2 * time.Second
	// routineLag is how many entries a follower that keeps up may have yet to apply.
	routineLag = 32
	// steadyChecks is how often a preferred leader is checked in one SteadyPeriod.
	steadyChecks = 6
)

// Balancer moves the leads of this node's replicas. It is safe for concurrent use.
type Balancer struct {
	Replicas *replicas.Manager
	Cache    *metacache.Cache
	RPC      *rpc.Endpoint
	// SteadyPeriod is how long a preferred leader must keep up before it gets the lead back.
	SteadyPeriod time.Duration
}

// Campaign starts elections early, which spares a starting cluster the election timeout.
// In each group it waits until a majority is up, because a lost election costs that timeout
// after all. A campaign begins with a pre-vote, so it cannot disturb a group that has a leader.
func (b *Balancer) Campaign(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, campaignWindow)
	defer cancel()
	var (
		wg     sync.WaitGroup
		mu     sync.Mutex
		needed = make(map[*replicas.Replica]int)      // how many more nodes make a majority
		voting = make(map[string][]*replicas.Replica) // by node: the groups in which it votes
	)
	for _, r := range b.Replicas.Running() {
		voters := r.Group.Status().Voters
		needed[r] = len(voters)/2 + 1
		for _, voter := range voters {
			node := meta.ParseReplicaID(voter).Node
			voting[node] = append(voting[node], r)
		}
	}
	for node, shared := range voting {
		wg.Go(func() {
			if !b.awaitNode(ctx, node) {
				return
			}
			mu.Lock()
			defer mu.Unlock()
			for _, r := range shared {
				if needed[r]--; needed[r] == 0 {
					wg.Go(func() { b.campaignIn(ctx, r) })
				}
			}
		})
	}
	wg.Wait()
}

// awaitNode reports whether a node had opened its replicas before ctx ended.
func (b *Balancer) awaitNode(ctx context.Context, node string) bool {
	_, err := backoff.Retry(ctx, func() (replicas.Report, error) { return replicas.ReportGroups.Call(ctx, b.RPC, node, rpc.None{}) },
		backoff.WithBackOff(&backoff.ExponentialBackOff{InitialInterval: 10 * time.Millisecond, MaxInterval: 140 * time.Millisecond, Multiplier: 1.2}))
	return err == nil
}

// campaignIn lets the preferred leader go first, which spreads the leaders. In a group that has
// run before, the other replicas follow it, because its log may be too short to win.
func (b *Balancer) campaignIn(ctx context.Context, r *replicas.Replica) {
	hasRun := r.Group.Status().LastIndex > 1
	if b.Cache.Layout().Groups[r.GroupID].Preferred == r.ID.Node || hasRun && clock.Sleep(ctx, preferredHeadStart) {
		r.Group.Campaign()
	}
}

// streak is how long a group's preferred leader has kept up with this node.
type streak struct {
	term      uint64
	preferred meta.ReplicaID
	goal      uint64 // the index applied here at the last check
	checks    int    // passed in a row
}

// HandBack returns the lead of each group to its preferred node once that node has kept
// up for a SteadyPeriod, so a node that keeps failing never gets it. It runs until ctx ends.
func (b *Balancer) HandBack(ctx context.Context) {
	streaks := make(map[uint32]streak)
	for watch.Wait(ctx, clock.Next(b.SteadyPeriod/steadyChecks)) {
		for _, r := range b.Replicas.Running() {
			g := b.Cache.Layout().Groups[r.GroupID]
			preferred, _ := g.On(g.Preferred)
			status, last := r.Group.Status(), streaks[r.GroupID]
			now := streak{term: status.Term, preferred: preferred.ReplicaID, goal: status.Applied}
			if status.Leading && now.term == last.term && now.preferred == last.preferred && slices.ContainsFunc(status.Peers, func(p consensus.Peer) bool {
				return p.Node == preferred.String() && p.Voter && p.Reachable && p.Match >= last.goal
			}) {
				now.checks = last.checks + 1
			}
			if now.checks >= steadyChecks && b.hasApplied(ctx, r.GroupID, now.preferred.Node, last.goal) {
				_ = b.Replicas.TransferLeadership(ctx, r, now.preferred) // it is tried again after another period
				now.checks = 0
			}
			streaks[r.GroupID] = now
		}
	}
}

// hasApplied reports whether a node has applied a group's log up to goal, and still is its preferred
// leader. A node that has stored the log but not yet applied it would, as leader, keep clients waiting until it had.
func (b *Balancer) hasApplied(ctx context.Context, group uint32, node string, goal uint64) bool {
	ctx, cancel := context.WithTimeout(ctx, b.SteadyPeriod)
	defer cancel()
	report, err := replicas.ReportGroups.Call(ctx, b.RPC, node, rpc.None{})
	return err == nil && !report.Draining && report.Groups[group].Applied >= goal && b.Cache.Layout().Groups[group].Preferred == node
}

// HandOver gives away the lead of every group that this node leads, and spreads
// them over the nodes that stay. It takes at most two seconds.
func (b *Balancer) HandOver() {
	ctx, cancel := context.WithTimeout(context.Background(), handOverTimeout)
	defer cancel()
	successors := make(map[*replicas.Replica][]meta.ReplicaID)
	applied := make(map[*replicas.Replica]uint64)
	var nodes []string
	for _, r := range b.Replicas.Running() {
		status := r.Group.Status()
		applied[r] = status.Applied
		for _, p := range status.Peers {
			if p.Voter && p.Reachable {
				id := meta.ParseReplicaID(p.Node)
				successors[r], nodes = append(successors[r], id), append(nodes, id.Node)
			}
		}
	}
	slices.Sort(nodes)
	reports := replicas.Gather(ctx, b.RPC, replicas.ReportGroups, slices.Compact(nodes), reportTimeout)
	leads := make(map[string]int)
	for node, report := range reports {
		for group, g := range report.Groups {
			if g.Leading && group != meta.MetadataGroup {
				leads[node]++
			}
		}
	}
	nodeState := func(id meta.ReplicaID) meta.NodeState {
		n, _ := b.Cache.Layout().Member(id.Node)
		return n.State
	}
	var wg sync.WaitGroup
	for r, candidates := range successors {
		candidates = slices.DeleteFunc(candidates, func(id meta.ReplicaID) bool {
			report, answered := reports[id.Node]
			return !answered || report.Draining
		})
		if len(candidates) == 0 {
			continue
		}
		// A node that has just restarted has the fewest leads, but may still be applying its log.
		backlog := func(id meta.ReplicaID) uint64 {
			return (applied[r] - min(applied[r], reports[id.Node].Groups[r.GroupID].Applied)) / routineLag
		}
		slices.SortFunc(candidates, func(x, y meta.ReplicaID) int {
			return cmp.Or(cmp.Compare(nodeState(x), nodeState(y)), cmp.Compare(backlog(x), backlog(y)), cmp.Compare(leads[x.Node], leads[y.Node]))
		})
		if r.GroupID != meta.MetadataGroup {
			leads[candidates[0].Node]++
		}
		wg.Go(func() {
			for _, to := range candidates {
				if ctx.Err() != nil || b.Replicas.TransferLeadership(ctx, r, to) == nil {
					return
				}
			}
		})
	}
	wg.Wait()
}
