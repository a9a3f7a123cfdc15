package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition/clock"
)

// A starting node asks how far the groups are, at first often and then less so.
const (
	firstCatchUpSurvey   = 10 * time.Millisecond
	slowestCatchUpSurvey = 500 * time.Millisecond
	catchUpSurveyTimeout = time.Second
)

// catchUp is how far a node's replicas have come since it started.
type catchUp struct {
	done   bool
	reason string // why not
}

// AwaitCaughtUp returns nil once the node's replicas have caught up, so that the next node can
// restart without stalling commits. It then does so for as long as the process runs. If ctx
// ends first, the error says what is missing. A node that is behind still serves clients.
func (n *Node) AwaitCaughtUp(ctx context.Context) error {
	for {
		state, changed := n.health.catchUp.get()
		if state.done {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return errors.New(cmp.Or(state.reason, "waiting for this node's replicas to catch up"))
		}
	}
}

// watchCatchUp surveys the cluster, while the node is healthy, until no group waits for it.
func (m *member) watchCatchUp(ctx context.Context) {
	n := m.node
	judge := catchUpJudge{node: n.ID(), name: n.Name(), grace: n.config.quorumGrace}
	for pause := firstCatchUpSurvey; ctx.Err() == nil; {
		if health, changed := n.Health(); !health.Ready {
			judge.groups = nil
			select {
			case <-changed:
			case <-ctx.Done():
			}
			continue
		}
		limit, cancel := context.WithTimeout(ctx, catchUpSurveyTimeout)
		s := m.survey(limit, reportGroups)
		cancel()
		reason := judge.obstacle(&s, time.Now())
		if n.health.catchUp.set(catchUp{done: reason == "", reason: reason}); reason == "" {
			return
		}
		clock.Sleep(ctx, pause)
		pause = min(2*pause, slowestCatchUpSurvey)
	}
}

// catchUpJudge decides from successive surveys whether any group waits for a node.
type catchUpJudge struct {
	node, name string
	grace      time.Duration
	groups     map[uint32]groupProgress // as of the last survey
}

type groupProgress struct {
	applied   uint64    // by the leader; zero without one
	downSince time.Time // zero while it has a leader, or may have
}

// obstacle names the first group that waits for the node, or returns "".
func (j *catchUpJudge) obstacle(s *survey, now time.Time) (reason string) {
	before := j.groups
	j.groups = make(map[uint32]groupProgress)
	for _, g := range s.layout.Groups {
		if g.InMemory || !slices.ContainsFunc(g.Replicas, func(r meta.Replica) bool { return j.answersFor(s, r.Node) }) {
			continue
		}
		var why string
		if _, leader := s.leader(&g); leader.leading {
			// Under load the leader is always a little ahead, so the goal is where it was at the last survey.
			why = j.lag(s, &g, cmp.Or(before[g.ID].applied, leader.applied))
			j.groups[g.ID] = groupProgress{applied: leader.applied}
		} else {
			why = "waiting for " + groupName(g.ID) + " to elect a leader"
			// A group that stays down commits nothing anyway, and must not keep the node from serving the others.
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

// answersFor reports whether a member is this node, or the one that it was before it lost its disk.
// A paused controller hands the latter's replicas to nobody, so the node has nothing to wait for.
func (j *catchUpJudge) answersFor(s *survey, member string) bool {
	_, answered := s.reports[member]
	return member == j.node || !answered && !s.layout.Paused && s.nameOf(member) == j.name
}

// lag says what a group with a leader still lacks from the node, or returns "".
func (j *catchUpJudge) lag(s *survey, g *meta.Group, goal uint64) string {
	v, name := s.view.Groups[g.ID], groupName(g.ID)
	replica, holds := g.On(j.node)
	own, _ := s.reportOn(g.ID, replica.ReplicaID)
	votes := holds && slices.Contains(v.Voters, replica.ReplicaID)
	switch {
	case votes && own.applied >= goal && slices.Contains(v.Following, replica.ReplicaID):
		return ""
	case !votes && hasAllVoters(s, g):
		return "" // a replica is only moving here
	case own.fault != "":
		return fmt.Sprintf("this node cannot run its replica of %s: %s", name, own.fault)
	case votes:
		return fmt.Sprintf("waiting for this node's replica of %s to catch up: it is at entry %d of %d", name, own.applied, goal)
	}
	return fmt.Sprintf("waiting for %s to get a new replica; `quorate status` shows the progress", name)
}

// hasAllVoters reports whether as many voters follow the leader as the group is to have. They must
// also have answered the survey, since a node can restart before the leader misses a heartbeat.
func hasAllVoters(s *survey, g *meta.Group) bool {
	v := s.view.Groups[g.ID]
	staying := 0
	for _, r := range g.Replicas {
		if r.State == meta.Staying {
			staying++
		}
	}
	return len(v.Voters) >= staying && !slices.ContainsFunc(v.Voters, func(seat meta.ReplicaID) bool {
		return !slices.Contains(v.Following, seat) || !slices.Contains(v.Running, seat)
	})
}

// mayHaveSilentLeader reports whether a group in which nobody claims the lead runs a
// majority of its replicas, and has another on a node that did not answer.
func mayHaveSilentLeader(s *survey, g *meta.Group) bool {
	return 2*len(s.view.Groups[g.ID].Running) > len(g.Replicas) && slices.ContainsFunc(g.Replicas, func(r meta.Replica) bool {
		_, answered := s.reports[r.Node]
		return !answered
	})
}
