package cluster

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/placement"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/partition/consensus"
)

const (
	// The controller pauses for longer after each round in which it achieves nothing.
	firstRoundPause, maxRoundPause = 20 * time.Millisecond, time.Second
	surveyTimeout                  = time.Second
	stepTimeout                    = 10 * time.Second
)

// controller moves the groups towards the layout, and the layout towards what
// placement plans. It runs on the metadata leader. All that it knows is in the
// layout or is asked anew each round, except how long nodes have been silent,
// which its successor counts from the start.
type controller struct {
	*member
	term        *consensus.Term
	silentSince map[string]time.Time
	warned      string
}

func (m *member) control(ctx context.Context, term *consensus.Term) {
	c := controller{member: m, term: term, silentSince: make(map[string]time.Time)}
	for pause := firstRoundPause; ctx.Err() == nil; pause = min(2*pause, maxRoundPause) {
		_, amended := m.known.get()
		if c.round(ctx) {
			pause = firstRoundPause
		}
		if pause < maxRoundPause && !clock.Sleep(ctx, firstRoundPause) {
			return
		}
		select {
		case <-amended:
			pause = firstRoundPause
		case <-clock.Next(pause):
		case <-ctx.Done():
		}
	}
}

// round amends the layout or, if that needs nothing, takes one step in each
// group that is moving. It reports whether it changed anything.
func (c *controller) round(ctx context.Context) bool {
	// Reports must be younger than the layout, or they would miss what it has asked for.
	before := c.layout()
	asking, cancel := context.WithTimeout(ctx, surveyTimeout)
	s := c.survey(asking, reportGroups)
	cancel()
	if s.layout != before || ctx.Err() != nil {
		return false
	}
	c.declareDead(&s)
	c.warn(&s)
	if a := placement.Plan(s.layout, s.view, !c.node.config.NoRebalance && s.complete()); !a.Empty() {
		return c.commit(ctx, &s, a)
	}
	return !placement.Held(s.layout, s.view) && c.advance(ctx, &s)
}

func (c *controller) declareDead(s *survey) {
	silent := make(map[string]time.Time)
	s.view.Abandoned = make(map[string]bool)
	for _, n := range s.layout.Members {
		if _, answered := s.reports[n.ID]; answered || s.view.Nodes[n.ID] != placement.Silent {
			continue
		}
		since, known := c.silentSince[n.ID]
		if !known {
			since = time.Now()
		}
		s.view.Abandoned[n.ID] = time.Since(since) >= 2*c.node.config.quorumGrace
		if silent[n.ID] = since; time.Since(since) >= c.node.config.RepairAfter {
			s.view.Nodes[n.ID] = placement.Dead
		}
	}
	c.silentSince = silent
}

// warn logs, once, the obstacles that only an operator can clear.
func (c *controller) warn(s *survey) {
	var obstacle string
	overdue := slices.ContainsFunc(placement.Down(s.layout, s.view), func(id string) bool { return s.view.Nodes[id] == placement.Dead })
	if s.stranded() != "" || overdue && placement.ManyDown(s.layout, s.view) {
		obstacle = s.obstacle(&c.node.config)
	}
	if obstacle != c.warned && obstacle != "" {
		c.logger.Error("cannot repair the cluster", "reason", obstacle)
	}
	c.warned = obstacle
}

func (c *controller) commit(ctx context.Context, s *survey, a meta.Amend) bool {
	if c.amend(ctx, c.term, a) != nil {
		return false
	}
	for _, g := range a.Groups {
		for _, r := range g.Replicas {
			if !slices.Contains(s.layout.Groups[g.ID].Replicas, r) {
				what := map[meta.ReplicaState]string{meta.Staying: "placing a replica", meta.Leaving: "withdrawing a replica", meta.Lost: "giving up a damaged replica"}
				c.logger.Info(what[r.State], "group", groupName(g.ID), "node", s.nameOf(r.Node))
			}
		}
	}
	for _, node := range a.Remove {
		c.logger.Info("removed a node", "node", s.nameOf(node), "id", node)
	}
	return true
}

// advance takes the groups' next steps, and strikes from the layout the seats that are confirmed gone.
func (c *controller) advance(ctx context.Context, s *survey) (changed bool) {
	steps := make(map[*meta.Group]placement.Step)
	for i := range s.layout.Groups {
		g := &s.layout.Groups[i]
		if step := placement.Next(s.layout, g, s.view.Groups[g.ID]); step.Action != placement.Wait {
			steps[g] = step
		}
	}
	// The barrier shows that no successor had begun when the survey was made. Each
	// step holds only for the members seen then, so a late one undoes no later work.
	if len(steps) == 0 || c.term.Barrier(ctx) != nil {
		return false
	}
	var (
		wg sync.WaitGroup
		mu sync.Mutex
		a  = meta.Amend{Basis: s.layout.Version}
	)
	for g, step := range steps {
		wg.Go(func() {
			leader, account := s.leader(g)
			if err := c.askStep(ctx, leader.Node, g.ID, account.configuration, step); err != nil {
				c.logger.Debug("a step was put off", "group", groupName(g.ID), "action", step.Action, "seat", step.Replica, "error", err)
				return
			}
			if step.Action == placement.Promote {
				c.logger.Info("a replica has caught up and votes", "group", groupName(g.ID), "node", s.nameOf(step.Replica.Node))
			}
			mu.Lock()
			defer mu.Unlock()
			if changed = true; step.Action == placement.Remove && g.Lists(step.Replica) {
				a.Groups = append(a.Groups, placement.Without(*g, step.Replica))
			}
		})
	}
	wg.Wait()
	if !a.Empty() {
		c.commit(ctx, s, a)
	}
	return changed
}

func (m *member) askStep(ctx context.Context, leader string, group uint32, basis uint64, step placement.Step) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	p, err := m.call(ctx, leader, request{kind: takeStep, partition: group, basis: basis, step: step})
	if err == nil {
		err = p.err(m.nameOf(leader))
	}
	return err
}

// takeStep is the group leader's end of askStep.
func (m *member) takeStep(ctx context.Context, group uint32, basis uint64, step placement.Step) error {
	r := m.replica(group)
	if r == nil {
		return consensus.ErrNotLeader
	}
	term, seat := r.group.Leading(), step.Replica.String()
	if term == nil {
		return consensus.ErrNotLeader
	}
	isMember := func() bool {
		s := r.group.Status()
		return slices.Contains(s.Voters, seat) || slices.Contains(s.Nonvoters, seat)
	}
	switch step.Action {
	case placement.Add:
		return term.ChangeMembers(ctx, basis, consensus.AddNonvoter, seat)
	case placement.Promote:
		return term.ChangeMembers(ctx, basis, consensus.Promote, seat)
	case placement.HandOver:
		return m.transfer(ctx, r, seat)
	case placement.Remove:
		if isMember() {
			return term.ChangeMembers(ctx, basis, consensus.Remove, seat)
		}
		// The seat's absence counts only once it is committed, by a leader that still leads.
		if err := term.Barrier(ctx); err != nil || !isMember() {
			return err
		}
		return consensus.ErrMembersChanged
	}
	return errors.ErrUnsupported
}
