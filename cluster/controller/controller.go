// Package controller changes which nodes and replicas the cluster has. The
// Controller runs on the metadata leader: it carries out what fsm/placement plans.
// The Operator runs on any node, and sends an operator's requests to that leader.
//
// Invariants:
//   - Only a group's own log changes its members. The controller asks the group's
//     leader for one step at a time, valid only for the members that it saw.
//   - All that the controller knows is in the layout or is polled in each round, so a new
//     leader can take over at any point. It loses only the timers of silent nodes, which it starts from zero.
package controller

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/samber/lo/parallel"

	"github.com/quoratemq/quorate/cluster/datadir"
	"github.com/quoratemq/quorate/cluster/metacache"
	"github.com/quoratemq/quorate/cluster/metagroup"
	"github.com/quoratemq/quorate/cluster/poll"
	"github.com/quoratemq/quorate/cluster/replicas"
	"github.com/quoratemq/quorate/cluster/rpc"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/placement"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/partition/consensus"
)

const (
	// The controller pauses for longer after each round in which it changes nothing.
	firstRoundPause, maxRoundPause = 20 * time.Millisecond, time.Second
	pollTimeout                    = time.Second
)

// Controller moves the groups towards the layout, and the layout towards the plan, during one term.
type Controller struct {
	Leader *metagroup.Leader
	Cache  *metacache.Cache
	RPC    *rpc.Endpoint
	Poller *poll.Poller
	Logger hclog.Logger
	// A node that is silent for AbandonAfter is abandoned, and after RepairAfter it is dead; see placement.View.
	AbandonAfter, RepairAfter time.Duration
	// Rebalance allows the moves that serve only evenness.
	Rebalance bool

	silentSince map[string]time.Time
	warned      string
}

// Run works in rounds until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	pauses := clock.Backoff(firstRoundPause, maxRoundPause)
	for ctx.Err() == nil {
		_, amended := c.Cache.WatchLayout()
		if c.round(ctx) {
			pauses.Reset()
		}
		// clock.Next may fire at once, so a short pause gets a minimum.
		pause := pauses.NextBackOff()
		if pause < maxRoundPause && !clock.Sleep(ctx, firstRoundPause) {
			return
		}
		select {
		case <-amended:
			pauses.Reset()
		case <-clock.Next(pause):
		case <-ctx.Done():
		}
	}
}

// round amends the layout or, if that needs nothing, takes one step in each
// group that is moving. It reports whether it changed anything.
func (c *Controller) round(ctx context.Context) bool {
	// The reports must be newer than the layout, or they would not show its effects.
	before := c.Cache.Layout()
	s := c.Poller.Poll(ctx, replicas.ReportGroups, pollTimeout)
	if s.Layout != before || ctx.Err() != nil {
		return false
	}
	c.declareDead(s)
	c.warn(s)
	if a := placement.Plan(s.Layout, s.View, c.Rebalance && s.Complete()); !a.Empty() {
		return c.commit(ctx, s, a)
	}
	return !placement.Held(s.Layout, s.View) && c.advance(ctx, s)
}

// declareDead marks in the view the nodes that have been silent for long enough.
func (c *Controller) declareDead(s *poll.Result) {
	silent := make(map[string]time.Time)
	s.View.Abandoned = make(map[string]bool)
	for _, n := range s.Layout.Members {
		if _, answered := s.Reports[n.ID]; answered || s.View.Nodes[n.ID] != placement.Silent {
			continue
		}
		since, known := c.silentSince[n.ID]
		if !known {
			since = time.Now()
		}
		s.View.Abandoned[n.ID] = time.Since(since) >= c.AbandonAfter
		if silent[n.ID] = since; time.Since(since) >= c.RepairAfter {
			s.View.Nodes[n.ID] = placement.Dead
		}
	}
	c.silentSince = silent
}

// warn logs, once, the obstacles that only an operator can clear.
func (c *Controller) warn(s *poll.Result) {
	var obstacle string
	overdue := slices.ContainsFunc(placement.Down(s.Layout, s.View), func(id string) bool { return s.View.Nodes[id] == placement.Dead })
	if s.Stranded() != "" || overdue && placement.ManyDown(s.Layout, s.View) {
		obstacle = s.Obstacle(c.RepairAfter)
	}
	if obstacle != c.warned && obstacle != "" {
		c.Logger.Error("cannot repair the cluster", "reason", obstacle)
	}
	c.warned = obstacle
}

func (c *Controller) commit(ctx context.Context, s *poll.Result, a meta.Amend) bool {
	if c.Leader.Amend(ctx, a) != nil {
		return false
	}
	for _, g := range a.Groups {
		for _, r := range g.Replicas {
			if !slices.Contains(s.Layout.Groups[g.ID].Replicas, r) {
				what := map[meta.ReplicaState]string{meta.Staying: "placing a replica", meta.Leaving: "withdrawing a replica", meta.Lost: "giving up a damaged replica"}
				c.Logger.Info(what[r.State], "group", datadir.GroupName(g.ID), "node", s.NameOf(r.Node))
			}
		}
	}
	for _, node := range a.Remove {
		c.Logger.Info("removed a node", "node", s.NameOf(node), "id", node)
	}
	return true
}

// advance takes the groups' next steps, and removes from the layout the replicas that their groups have removed.
func (c *Controller) advance(ctx context.Context, s *poll.Result) (changed bool) {
	steps := make(map[*meta.Group]placement.Step)
	for i := range s.Layout.Groups {
		g := &s.Layout.Groups[i]
		if step := placement.Next(s.Layout, g, s.View.Groups[g.ID]); step.Action != placement.Wait {
			steps[g] = step
		}
	}
	// The barrier shows that no later controller had begun at the time of the poll. Each step
	// is valid only for the members seen then, so one that arrives late undoes no later work.
	if len(steps) == 0 || c.Leader.Barrier(ctx) != nil {
		return false
	}
	groups := slices.Collect(maps.Keys(steps))
	errs := parallel.Map(groups, func(g *meta.Group, _ int) error { return askStep(ctx, c.RPC, s, g, steps[g]) })
	a := meta.Amend{Basis: s.Layout.Version}
	for i, g := range groups {
		switch step := steps[g]; {
		case errs[i] != nil:
			c.Logger.Debug("a step was put off", "group", datadir.GroupName(g.ID), "action", step.Action, "replica", step.Replica, "error", errs[i])
		case step.Action == placement.Promote:
			c.Logger.Info("a replica has caught up and votes", "group", datadir.GroupName(g.ID), "node", s.NameOf(step.Replica.Node))
		case step.Action == placement.Remove && g.Lists(step.Replica):
			a.Groups = append(a.Groups, placement.Without(*g, step.Replica))
		}
	}
	if !a.Empty() {
		c.commit(ctx, s, a)
	}
	return slices.Contains(errs, nil)
}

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
