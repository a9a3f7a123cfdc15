package cluster

import (
	"context"
	"fmt"
	"strings"

	"github.com/quoratemq/quorate/cluster/gossip"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/placement"
)

// survey is what the nodes said about themselves when asked.
type survey struct {
	layout  *meta.Layout // at least as new as that of any node that answered
	reports map[string]report
	view    placement.View // it calls no node dead: only the controller keeps time
}

// survey asks the members, and the nodes that gossip knows besides.
func (m *member) survey(ctx context.Context, kind requestKind) survey {
	peers, _ := m.gossip.Members()
	reports := m.gather(ctx, m.everyone(), kind)
	return newSurvey(m.layout(), reports, peers)
}

func newSurvey(l *meta.Layout, reports map[string]report, peers []gossip.Member) survey {
	s := survey{layout: l, reports: reports}
	s.view = placement.View{Nodes: make(map[string]placement.Liveness), Groups: make(map[uint32]placement.GroupView)}
	type place struct{ name, address string }
	places, taken := make(map[string]place), make(map[place]bool)
	for _, p := range peers { // a founder may die before it has described itself
		places[p.ID] = place{p.Name, p.Address}
	}
	for _, n := range l.Members {
		if n.Address != "" {
			places[n.ID] = place{n.Name, n.Address}
		}
		if p, answered := reports[n.ID]; answered && !p.draining {
			s.view.Nodes[n.ID], taken[places[n.ID]] = placement.Up, places[n.ID] != place{}
		}
	}
	for _, n := range l.Members {
		if _, answered := reports[n.ID]; !answered && taken[places[n.ID]] {
			s.view.Nodes[n.ID] = placement.Replaced
		}
	}
	for i := range l.Groups {
		s.view.Groups[uint32(i)] = s.groupView(&l.Groups[i])
	}
	return s
}

// reportOn returns what a seat's node said about it.
func (s *survey) reportOn(group uint32, seat meta.ReplicaID) (groupReport, bool) {
	g, ok := s.reports[seat.Node].groups[group]
	if !ok || g.seat != seat.Number {
		return groupReport{}, false
	}
	return g, true
}

// leader names one only on that node's own word, and the one with the latest
// term if a deposed one has yet to notice.
func (s *survey) leader(g *meta.Group) (seat meta.ReplicaID, account groupReport) {
	for _, r := range g.Replicas {
		if p, _ := s.reportOn(g.ID, r.ReplicaID); p.leading && p.term >= account.term {
			seat, account = r.ReplicaID, p
		}
	}
	return seat, account
}

func (s *survey) groupView(g *meta.Group) (v placement.GroupView) {
	for _, r := range g.Replicas {
		if p, ok := s.reportOn(g.ID, r.ReplicaID); p.lost {
			v.Lost = append(v.Lost, r.ReplicaID)
		} else if ok && p.fault == "" {
			v.Running = append(v.Running, r.ReplicaID)
		} else if ok {
			v.Failing = append(v.Failing, r.ReplicaID)
		}
	}
	leader, account := s.leader(g)
	if !account.leading {
		return v
	}
	v.Leader, v.Voters, v.Following = leader, []meta.ReplicaID{leader}, []meta.ReplicaID{leader}
	for _, p := range account.peers {
		if p.voter {
			v.Voters = append(v.Voters, p.seat)
		} else {
			v.Nonvoters = append(v.Nonvoters, p.seat)
		}
		if p.following {
			v.Following = append(v.Following, p.seat)
		}
	}
	return v
}

// complete reports whether every node that answered has described itself, zone and all.
func (s *survey) complete() bool {
	for id := range s.reports {
		if n, _ := s.layout.Member(id); n.Address == "" && !s.layout.HasRemoved(id) {
			return false
		}
	}
	return true
}

// settled reports whether every group has its replicas where they should be, and running.
func (s *survey) settled(rebalance bool) bool {
	resumed := *s.layout
	resumed.Paused = false
	for _, g := range resumed.Groups {
		v := s.view.Groups[g.ID]
		if placement.Moving(&g, v) || len(v.Running) != len(g.Replicas) || len(v.Following) != len(g.Replicas) {
			return false
		}
	}
	return s.complete() && placement.Plan(&resumed, s.view, rebalance).Empty()
}

func (s *survey) nameOf(node string) string {
	if n, ok := s.layout.Member(node); ok {
		return n.Name
	}
	return node
}

// stranded describes the groups that damage has left without a majority of good copies.
func (s *survey) stranded() string {
	var sentences []string
	for _, g := range s.layout.Groups {
		v := s.view.Groups[g.ID]
		var losses []string
		for _, r := range g.Replicas {
			if p, _ := s.reportOn(g.ID, r.ReplicaID); p.lost {
				losses = append(losses, fmt.Sprintf("on %s, %s", s.nameOf(r.Node), p.fault))
			} else if s.view.Nodes[r.Node] == placement.Replaced {
				losses = append(losses, fmt.Sprintf("%s has come back without its data", s.nameOf(r.Node)))
			}
		}
		if !v.Led() && !g.InMemory && 2*len(losses) >= len(g.Replicas) {
			sentences = append(sentences, fmt.Sprintf("%s has no majority of good copies, so it is out of service and its files are left alone (%s)",
				groupName(g.ID), strings.Join(losses, "; ")))
		}
	}
	return strings.Join(sentences, ". ")
}

// obstacle says what keeps the controller from finishing its work, or "".
func (s *survey) obstacle(c *Config) string {
	l := s.layout
	down := strings.Join(convert(placement.Down(l, s.view), s.nameOf), ", ")
	switch stranded := s.stranded(); {
	case stranded != "":
		return stranded
	case s.view.Groups[metadataGroup].Leader.Node == "":
		return "the metadata group has no leader"
	case l.Paused:
		return "the controller is paused"
	case placement.ManyDown(l, s.view):
		return fmt.Sprintf("too many nodes are down to move replicas (%s); start them, add others, or remove those that are gone for good", down)
	case down != "":
		return fmt.Sprintf("down: %s; after %v a node's replicas are rebuilt wherever another node can take them", down, c.RepairAfter)
	}
	for _, g := range l.Groups {
		if s.view.Groups[g.ID].Leader.Node == "" {
			return groupName(g.ID) + " has no leader"
		}
		if failing := s.view.Groups[g.ID].Failing; len(failing) > 0 {
			p, _ := s.reportOn(g.ID, failing[0])
			return fmt.Sprintf("%s cannot run its replica of %s: %s", s.nameOf(failing[0].Node), groupName(g.ID), p.fault)
		}
		if n, _ := l.Member(s.view.Groups[g.ID].Leader.Node); len(g.Replicas) == 1 && n.State == meta.Removing && placement.Drained(l, s.view, n.ID) {
			return fmt.Sprintf("%s has the only copy of %s, and no other node may take it", n.Name, groupName(g.ID))
		}
	}
	return ""
}
