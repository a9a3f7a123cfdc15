package readiness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/quoratemq/quorate/cluster/datadir"
	"github.com/quoratemq/quorate/cluster/poll"
	"github.com/quoratemq/quorate/cluster/replicas"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/partition/watch"
)

const catchUpPollTimeout = time.Second

// catchUp is how far a node's replicas have come since it started.
type catchUp struct {
	done   bool
	reason string // why not
}

// AwaitCaughtUp returns nil once the node's replicas have caught up, and from then on for
// as long as the process runs. If ctx ends first, the error says what is missing.
func (m *Monitor) AwaitCaughtUp(ctx context.Context) error {
	for {
		progress, changed := m.catchUp.Get()
		if progress.done {
			return nil
		}
		if !watch.Wait(ctx, changed) {
			return errors.New(cmp.Or(progress.reason, replicasBehind))
		}
	}
}

// WatchCatchUp polls the cluster, while the node is ready, until no group waits for the node or ctx ends.
func (m *Monitor) WatchCatchUp(ctx context.Context) {
	judge := catchUpJudge{node: m.Peers.Self.ID, name: m.Peers.Self.Name, grace: m.Grace}
	pauses := clock.Backoff(10*time.Millisecond, 500*time.Millisecond)
	for ctx.Err() == nil {
		if health, changed := m.Health(); !health.Ready {
			judge.groups = nil
			watch.Wait(ctx, changed)
			continue
		}
		reason := judge.obstacle(m.Poller.Poll(ctx, replicas.ReportGroups, catchUpPollTimeout), time.Now())
		if m.catchUp.Set(catchUp{done: reason == "", reason: reason}); reason == "" {
			return
		}
		clock.Sleep(ctx, pauses.NextBackOff())
	}
}

// catchUpJudge decides from successive polls whether any group waits for a node.
type catchUpJudge struct {
	node, name string
	grace      time.Duration
	groups     map[uint32]groupProgress // as of the last poll
}

type groupProgress struct {
	applied   uint64    // by the leader; zero without one
	downSince time.Time // zero while it has a leader, or may have one
}

// obstacle names the first group that waits for the node, or returns "".
func (j *catchUpJudge) obstacle(s *poll.Result, now time.Time) (reason string) {
	before := j.groups
	j.groups = make(map[uint32]groupProgress)
	for _, g := range s.Layout.Groups {
		if g.InMemory || !slices.ContainsFunc(g.Replicas, func(r meta.Replica) bool { return j.isSelf(s, r.Node) }) {
			continue
		}
		var why string
		if _, leader := s.Leader(&g); leader.Leading {
			// Under load the leader is always a little ahead, so the goal is where it was at the last poll.
			why = j.lag(s, &g, cmp.Or(before[g.ID].applied, leader.Applied))
			j.groups[g.ID] = groupProgress{applied: leader.Applied}
		} else {
			why = "waiting for " + datadir.GroupName(g.ID) + " to elect a leader"
			// A group that stays down commits nothing anyway, and must not keep the node from serving the other groups.
			if !mayHaveSilentLeader(s, &g) {
				since := cmp.Or(before[g.ID].downSince, now)
				if j.groups[g.ID] = (groupProgress{downSince: since}); now.Sub(since) >= j.grace {
					why = ""
				}
			}
		}
		reason = cmp.Or(reason, why)
	}
	return reason
}

// isSelf reports whether a member is this node, or its identity from before it lost its disk.
// A paused controller does not move the replicas of the old identity, so then there is nothing to wait for.
func (j *catchUpJudge) isSelf(s *poll.Result, member string) bool {
	_, answered := s.Reports[member]
	return member == j.node || !answered && !s.Layout.Paused && s.NameOf(member) == j.name
}

// lag says what a group with a leader still lacks from the node, or returns "".
func (j *catchUpJudge) lag(s *poll.Result, g *meta.Group, goal uint64) string {
	v, name := s.View.Groups[g.ID], datadir.GroupName(g.ID)
	replica, holds := g.On(j.node)
	own, _ := s.ReportOn(g.ID, replica.ReplicaID)
	votes := holds && slices.Contains(v.Voters, replica.ReplicaID)
	switch {
	case votes && own.Applied >= goal && slices.Contains(v.Following, replica.ReplicaID):
		return ""
	case !votes && hasAllVoters(s, g):
		return "" // a replica is only moving here
	case own.Fault != "":
		return fmt.Sprintf("this node cannot run its replica of %s: %s", name, own.Fault)
	case votes:
		return fmt.Sprintf("waiting for this node's replica of %s to catch up: it is at entry %d of %d", name, own.Applied, goal)
	}
	return fmt.Sprintf("waiting for %s to get a new replica; `quorate status` shows the progress", name)
}

// hasAllVoters reports whether as many voters follow the leader as the group is to have. They must
// also have answered the poll, since a node can restart before the leader misses a heartbeat.
func hasAllVoters(s *poll.Result, g *meta.Group) bool {
	v := s.View.Groups[g.ID]
	staying := lo.CountBy(g.Replicas, func(r meta.Replica) bool { return r.State == meta.Staying })
	return len(v.Voters) >= staying && lo.Every(v.Following, v.Voters) && lo.Every(v.Running, v.Voters)
}

// mayHaveSilentLeader reports whether a group without a known leader may be led by a node that
// did not answer. That needs such a node, and a majority of running replicas.
func mayHaveSilentLeader(s *poll.Result, g *meta.Group) bool {
	return 2*len(s.View.Groups[g.ID].Running) > len(g.Replicas) && slices.ContainsFunc(g.Replicas, func(r meta.Replica) bool {
		_, answered := s.Reports[r.Node]
		return !answered
	})
}
