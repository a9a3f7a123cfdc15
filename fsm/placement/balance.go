package placement

import (
	"cmp"
	"slices"

	"github.com/quoratemq/quorate/fsm/meta"
)

// move is a replica's change of node, and what that gains.
type move struct {
	group *meta.Group
	stay  []*node
	from  *node
	to    *node
	zones int // fewer pairs of replicas that share a zone
	gap   int // between the two nodes' loads
}

func (m move) beats(other move) bool {
	return other.group == nil || cmp.Or(cmp.Compare(m.zones, other.zones), cmp.Compare(m.gap, other.gap),
		compareBools(m.from.ID != m.group.Preferred, other.from.ID != other.group.Preferred)) > 0
}

// improve starts the move that does most for the spread over zones, or else for
// even loads, and reports whether there was one. Every move lowers the pairs in
// one zone, or keeps them and lowers the sum of squared loads, so moves end.
func (p *planner) improve() bool {
	available := slices.DeleteFunc(slices.Clone(p.nodes), func(n *node) bool { return !n.takes() })
	slices.SortStableFunc(available, func(a, b *node) int { return cmp.Compare(a.load, b.load) })
	var best move
	for i := range p.groups {
		g := &p.groups[i]
		if v := p.view.Groups[g.ID]; g.InMemory || !v.Led() || Moving(g, v) || len(v.Following) < len(g.Replicas) {
			continue
		}
		holders := make([]*node, len(g.Replicas))
		for i, r := range g.Replicas {
			holders[i] = p.node(r.Node)
		}
		for i, from := range holders {
			if g.Pinned && from.ID == g.Preferred {
				continue
			}
			m := bestMove(g, from, slices.Concat(holders[:i], holders[i+1:]), available)
			if m.group != nil && m.beats(best) {
				best = m
			}
		}
	}
	if best.group != nil {
		p.assign(best.group, append(best.stay, best.to))
	}
	return best.group != nil
}

// bestMove finds where one replica would do better. available is in order of load.
func bestMove(g *meta.Group, from *node, stay, available []*node) (best move) {
	crowding := inZone(stay, from)
	for _, to := range available {
		m := move{group: g, stay: stay, from: from, to: to}
		if g.ID != meta.MetadataGroup {
			m.gap = from.load - to.load
		}
		if crowding == 0 && (m.gap < 2 || best.group != nil) {
			break
		}
		if to == from || slices.Contains(stay, to) || !g.Allows(to.Name) {
			continue
		}
		if m.zones = crowding - inZone(stay, to); (m.zones > 0 || m.zones == 0 && m.gap >= 2) && m.beats(best) {
			best = m
		}
	}
	return best
}

// leaderCandidates returns the nodes that could take over the leadership of a group.
func (p *planner) leaderCandidates(g *meta.Group) (nodes []*node) {
	v := p.view.Groups[g.ID]
	for _, r := range g.Replicas {
		if n := p.node(r.Node); r.State == meta.Staying && n.takes() && v.votes(r.ReplicaID) {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

func (p *planner) prefer(g *meta.Group, n *node) {
	if g.ID != meta.MetadataGroup {
		p.node(g.Preferred).leads--
		n.leads++
	}
	g.Preferred, g.Pinned = n.ID, false
}

// replaceLeaders finds others for the preferred leaders that are on their way
// out. One that is merely silent stays preferred, since it may be restarting.
func (p *planner) replaceLeaders() {
	for i := range p.groups {
		g := &p.groups[i]
		if r, holds := g.On(g.Preferred); holds && r.State == meta.Staying && p.node(r.Node).keeps() {
			continue
		}
		if candidates, leader := p.leaderCandidates(g), p.view.Groups[g.ID].Leader.Node; len(candidates) > 0 {
			p.prefer(g, slices.MinFunc(candidates, func(a, b *node) int {
				return cmp.Or(cmp.Compare(a.leads, b.leads), compareBools(a.ID != leader, b.ID != leader))
			}))
		}
	}
}

// spreadLeaders evens out the preferred leaders as far as the replicas allow.
func (p *planner) spreadLeaders() {
	busiest := slices.Clone(p.nodes)
	for shifted := true; shifted; {
		led := make(map[*node][]*meta.Group)
		for i := range p.groups {
			if g := &p.groups[i]; g.ID != meta.MetadataGroup && !g.Pinned && p.node(g.Preferred).takes() {
				led[p.byID[g.Preferred]] = append(led[p.byID[g.Preferred]], g)
			}
		}
		slices.SortStableFunc(busiest, func(a, b *node) int { return cmp.Compare(b.leads, a.leads) })
		// A node that was too busy to take a leadership from one node is too busy for any less busy node as well.
		reached := make(map[*node]*meta.Group)
		shifted = slices.ContainsFunc(busiest, func(n *node) bool { return p.shiftLeadership(n, led, reached) })
	}
}

// shiftLeadership moves one leadership from a node to one that has at least two fewer, along the
// shortest chain of groups. reached notes through which group each node was met.
func (p *planner) shiftLeadership(from *node, led map[*node][]*meta.Group, reached map[*node]*meta.Group) bool {
	if _, seen := reached[from]; seen {
		return false
	}
	reached[from] = nil
	for queue := []*node{from}; len(queue) > 0; queue = queue[1:] {
		for _, g := range led[queue[0]] {
			for _, n := range p.leaderCandidates(g) {
				if _, seen := reached[n]; seen {
					continue
				}
				reached[n], queue = g, append(queue, n)
				if n.leads > from.leads-2 {
					continue
				}
				for n != from {
					giver := p.node(reached[n].Preferred)
					p.prefer(reached[n], n)
					n = giver
				}
				return true
			}
		}
	}
	return false
}
