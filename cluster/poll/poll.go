// Package poll asks every node about its replicas, and works out the state of
// the cluster from the answers. The controller, readiness and status all start from a poll.
//
// Invariant: a poll needs no quorum and keeps no history. So it can call a node
// silent, but never dead: only the controller measures how long a silence lasts.
package poll

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/quoratemq/quorate/cluster/datadir"
	"github.com/quoratemq/quorate/cluster/gossip"
	"github.com/quoratemq/quorate/cluster/metacache"
	"github.com/quoratemq/quorate/cluster/peers"
	"github.com/quoratemq/quorate/cluster/replicas"
	"github.com/quoratemq/quorate/cluster/rpc"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/placement"
)

// Poller is safe for concurrent use.
type Poller struct {
	Peers *peers.Directory
	Cache *metacache.Cache
	RPC   *rpc.Endpoint
}

// Result is what the nodes said in one poll.
type Result struct {
	Layout  *meta.Layout               // at least as new as that of any node that answered
	Reports map[string]replicas.Report // by node, of those that answered
	View    placement.View
}

// Poll asks the members, and the other nodes that gossip sees alive, and waits for at most the timeout.
func (p *Poller) Poll(ctx context.Context, method replicas.ReportMethod, timeout time.Duration) *Result {
	gossiped := p.Peers.Gossiped()
	reports := replicas.Gather(ctx, p.RPC, method, p.Peers.Everyone(), timeout)
	return NewResult(p.Cache.Layout(), reports, gossiped)
}

// NewResult works out the state of nodes and groups from their reports.
func NewResult(l *meta.Layout, reports map[string]replicas.Report, gossiped []gossip.Member) *Result {
	s := &Result{Layout: l, Reports: reports}
	s.View = placement.View{Nodes: make(map[string]placement.Liveness), Groups: make(map[uint32]placement.GroupView)}
	// A silent node has been replaced if another with its name and address answers.
	type place struct{ name, address string }
	places, taken := make(map[string]place), make(map[place]bool)
	for _, p := range gossiped { // an initial member may die before it has registered its address
		places[p.ID] = place{p.Name, p.Address}
	}
	for _, n := range l.Members {
		if n.Address != "" {
			places[n.ID] = place{n.Name, n.Address}
		}
		if p, answered := reports[n.ID]; answered && !p.Draining {
			s.View.Nodes[n.ID], taken[places[n.ID]] = placement.Up, places[n.ID] != place{}
		}
	}
	for _, n := range l.Members {
		if _, answered := reports[n.ID]; !answered && taken[places[n.ID]] {
			s.View.Nodes[n.ID] = placement.Replaced
		}
	}
	for i := range l.Groups {
		s.View.Groups[uint32(i)] = s.groupView(&l.Groups[i])
	}
	return s
}

// ReportOn returns what a replica's node said about it.
func (s *Result) ReportOn(group uint32, id meta.ReplicaID) (replicas.GroupReport, bool) {
	g, ok := s.Reports[id.Node].Groups[group]
	if !ok || g.Number != id.Number {
		return replicas.GroupReport{}, false
	}
	return g, true
}

// Leader returns the replica that says that it leads a group, and its report. If a
// deposed leader says so too, the later term wins. Both are zero if none does.
func (s *Result) Leader(g *meta.Group) (id meta.ReplicaID, report replicas.GroupReport) {
	for _, r := range g.Replicas {
		if p, _ := s.ReportOn(g.ID, r.ReplicaID); p.Leading && p.Term >= report.Term {
			id, report = r.ReplicaID, p
		}
	}
	return id, report
}

func (s *Result) groupView(g *meta.Group) (v placement.GroupView) {
	for _, r := range g.Replicas {
		if p, ok := s.ReportOn(g.ID, r.ReplicaID); p.Lost {
			v.Lost = append(v.Lost, r.ReplicaID)
		} else if ok && p.Fault == "" {
			v.Running = append(v.Running, r.ReplicaID)
		} else if ok {
			v.Failing = append(v.Failing, r.ReplicaID)
		}
	}
	leader, report := s.Leader(g)
	if !report.Leading {
		return v
	}
	v.Leader, v.Voters, v.Following = leader, []meta.ReplicaID{leader}, []meta.ReplicaID{leader}
	for _, p := range report.Peers {
		if p.Voter {
			v.Voters = append(v.Voters, p.ID)
		} else {
			v.Nonvoters = append(v.Nonvoters, p.ID)
		}
		if p.Following {
			v.Following = append(v.Following, p.ID)
		}
	}
	return v
}

// Complete reports whether every node that answered has registered its address and zone.
func (s *Result) Complete() bool {
	for id := range s.Reports {
		if n, _ := s.Layout.Member(id); n.Address == "" && !s.Layout.HasRemoved(id) {
			return false
		}
	}
	return true
}

// Settled reports whether every group has its replicas where they should be, and running.
func (s *Result) Settled(rebalance bool) bool {
	resumed := *s.Layout
	resumed.Paused = false
	for _, g := range resumed.Groups {
		v := s.View.Groups[g.ID]
		if placement.Moving(&g, v) || len(v.Running) != len(g.Replicas) || len(v.Following) != len(g.Replicas) {
			return false
		}
	}
	return s.Complete() && placement.Plan(&resumed, s.View, rebalance).Empty()
}

// NameOf returns the name that the layout records for a node, or else its ID.
func (s *Result) NameOf(node string) string {
	if n, ok := s.Layout.Member(node); ok {
		return n.Name
	}
	return node
}

// Stranded describes the groups that damage has left without a majority of good copies, or is "".
func (s *Result) Stranded() string {
	var sentences []string
	for _, g := range s.Layout.Groups {
		v := s.View.Groups[g.ID]
		var losses []string
		for _, r := range g.Replicas {
			if p, _ := s.ReportOn(g.ID, r.ReplicaID); p.Lost {
				losses = append(losses, fmt.Sprintf("on %s, %s", s.NameOf(r.Node), p.Fault))
			} else if s.View.Nodes[r.Node] == placement.Replaced {
				losses = append(losses, fmt.Sprintf("%s has come back without its data", s.NameOf(r.Node)))
			}
		}
		if !v.Led() && !g.InMemory && 2*len(losses) >= len(g.Replicas) {
			sentences = append(sentences, fmt.Sprintf("%s has no majority of good copies, so it is out of service and its files are left alone (%s)",
				datadir.GroupName(g.ID), strings.Join(losses, "; ")))
		}
	}
	return strings.Join(sentences, ". ")
}

// Obstacle says what keeps the controller from finishing its work, or "".
func (s *Result) Obstacle(repairAfter time.Duration) string {
	l := s.Layout
	var names []string
	for _, node := range placement.Down(l, s.View) {
		names = append(names, s.NameOf(node))
	}
	down := strings.Join(names, ", ")
	switch stranded := s.Stranded(); {
	case stranded != "":
		return stranded
	case s.View.Groups[meta.MetadataGroup].Leader.Node == "":
		return "the metadata group has no leader"
	case l.Paused:
		return "the controller is paused"
	case placement.ManyDown(l, s.View):
		return fmt.Sprintf("too many nodes are down to move replicas (%s); start them, add others, or remove those that are gone for good", down)
	case down != "":
		return fmt.Sprintf("down: %s; after %v a node's replicas are rebuilt wherever another node can take them", down, repairAfter)
	}
	for _, g := range l.Groups {
		if s.View.Groups[g.ID].Leader.Node == "" {
			return datadir.GroupName(g.ID) + " has no leader"
		}
		if failing := s.View.Groups[g.ID].Failing; len(failing) > 0 {
			p, _ := s.ReportOn(g.ID, failing[0])
			return fmt.Sprintf("%s cannot run its replica of %s: %s", s.NameOf(failing[0].Node), datadir.GroupName(g.ID), p.Fault)
		}
		if n, _ := l.Member(s.View.Groups[g.ID].Leader.Node); len(g.Replicas) == 1 && n.State == meta.Removing && placement.Drained(l, s.View, n.ID) {
			return fmt.Sprintf("%s has the only copy of %s, and no other node may take it", n.Name, datadir.GroupName(g.ID))
		}
	}
	return ""
}
