package placement

import (
	"cmp"
	"slices"

	"github.com/quoratemq/quorate/fsm/meta"
)

// Plan returns the next amendment, which is empty when there is nothing to
// decide. Repairs come first, the group with the fewest copies before others.
// With rebalance, moves for evenness follow once no node is down.
func Plan(l *meta.Layout, v View, rebalance bool) meta.Amend {
	p := newPlanner(l, v)
	if !l.Paused {
		p.restartInMemory()
	}
	if !Held(l, v) {
		p.repairAll(MaxMoves(l))
		if rebalance && len(Down(l, v)) == 0 {
			for p.moves < MaxMoves(l) && p.improve() {
				p.moves++
			}
		}
	}
	p.replaceLeaders()
	if rebalance && !l.Paused && p.moves == 0 {
		p.spreadLeaders()
	}
	a := meta.Amend{Basis: l.Version}
	for i, g := range p.groups {
		if old := &l.Groups[i]; g.Preferred != old.Preferred || !slices.Equal(g.Replicas, old.Replicas) {
			a.Groups = append(a.Groups, g)
		}
	}
	for _, n := range p.nodes {
		if n.going() && !l.Holds(n.ID) {
			a.Remove = append(a.Remove, n.ID)
		}
	}
	return a
}

// Create returns new partitions, of which only Name, Want and Allowed are
// given, placed on nodes that are up. One that no node can hold has no replicas.
func Create(l *meta.Layout, v View, partitions ...meta.Group) []meta.Group {
	p := newPlanner(l, v)
	for _, g := range partitions {
		g.ID = uint32(len(p.groups))
		p.assign(&g, p.target(&g))
		var leader *node
		for _, r := range g.Replicas {
			g.First = append(g.First, r.ReplicaID)
			if n := p.node(r.Node); leader == nil || n.leads < leader.leads {
				leader = n
			}
		}
		if leader != nil {
			p.prefer(&g, leader)
		}
		p.groups = append(p.groups, g)
	}
	return p.groups[len(l.Groups):]
}

// Drained reports whether a node has given up all that other nodes can take.
func Drained(l *meta.Layout, v View, id string) bool {
	p := newPlanner(l, v)
	p.replaceLeaders()
	for i := range p.groups {
		g := &p.groups[i]
		r, holds := g.On(id)
		if holds && !g.InMemory && (r.State == meta.Leaving || !slices.Contains(p.target(g), p.node(id)) || v.Groups[g.ID].Leader == r.ReplicaID && g.Preferred != id) {
			return false
		}
	}
	return true
}

// node is a member and its share of the partitions. The metadata group is too light to count.
type node struct {
	meta.Member
	liveness    Liveness
	failing     bool // one of its replicas is failing, so its disk probably is too
	load, leads int
}

// going reports whether the node must give up everything.
func (n *node) going() bool { return n.State == meta.Removing || n.liveness == Replaced }

// keeps reports whether the node keeps what it has, and takes whether it can be given more.
func (n *node) keeps() bool { return n.State == meta.Active && n.liveness <= Up }
func (n *node) takes() bool { return n.State == meta.Active && n.liveness == Up && !n.failing }

// planner is a layout in the making.
type planner struct {
	view   View
	number uint64       // the ReplicaID.Number of new replicas
	groups []meta.Group // their Replicas are replaced, never modified
	nodes  []*node      // in order of name
	byID   map[string]*node
	moves  int // under way, and able to finish
}

func newPlanner(l *meta.Layout, v View) *planner {
	p := &planner{view: v, number: l.Version + 1, groups: slices.Clone(l.Groups), byID: make(map[string]*node, len(l.Members))}
	for _, m := range l.Members {
		n := &node{Member: m, liveness: v.Nodes[m.ID]}
		p.nodes, p.byID[m.ID] = append(p.nodes, n), n
	}
	slices.SortStableFunc(p.nodes, func(a, b *node) int { return cmp.Compare(a.Name, b.Name) })
	for i := range p.groups {
		g := &p.groups[i]
		p.count(g, +1)
		if g.ID != meta.MetadataGroup {
			p.node(g.Preferred).leads++
		}
		for _, s := range v.Groups[g.ID].Failing {
			// Trouble in a partition's own directory says nothing about the node's disk.
			p.node(s.Node).failing = p.node(s.Node).failing || g.Directory == ""
		}
		if p.advancing(g) {
			p.moves++
		}
	}
	return p
}

// node returns a member. It treats any other ID as a node that has been replaced.
func (p *planner) node(id string) *node {
	if n := p.byID[id]; n != nil {
		return n
	}
	return &node{liveness: Replaced}
}

func (p *planner) count(g *meta.Group, sign int) {
	for _, r := range g.Replicas {
		if r.State == meta.Staying && g.ID != meta.MetadataGroup {
			p.node(r.Node).load += sign
		}
	}
}

// advancing reports whether a group is moving and can finish. A move that waits for a node or its disk
// does not count towards MaxMoves, so that it blocks no other.
func (p *planner) advancing(g *meta.Group) bool {
	v := p.view.Groups[g.ID]
	return v.Led() && Moving(g, v) && !slices.ContainsFunc(g.Replicas, func(r meta.Replica) bool {
		return r.State == meta.Staying && (p.node(r.Node).liveness != Up || slices.Contains(v.Failing, r.ReplicaID))
	})
}

// want returns how many replicas a group should have. The metadata group never has four, which survive no more failures than three.
func (p *planner) want(g *meta.Group) int {
	if g.ID != meta.MetadataGroup {
		return g.Want
	}
	living := 0
	for _, n := range p.nodes {
		// A silent node counts only where it votes, so that it causes no growth.
		if _, votes := g.On(n.ID); !n.going() && (n.liveness == Up || n.liveness == Silent && votes) {
			living++
		}
	}
	if living >= 5 {
		return 5
	}
	return 3
}

// restartInMemory starts the partition in memory anew if its node is gone. Any
// move loses its messages, so a drained node keeps it.
func (p *planner) restartInMemory() {
	for i := range p.groups {
		g := &p.groups[i]
		holder := p.node(g.Preferred)
		if !g.InMemory || !holder.going() && holder.liveness != Dead && !p.view.Abandoned[holder.ID] {
			continue
		}
		if successor := p.bestNode(g, []*node{holder}); successor != nil {
			p.count(g, -1)
			replica := meta.ReplicaID{Node: successor.ID, Number: p.number}
			g.First, g.Replicas = []meta.ReplicaID{replica}, []meta.Replica{{ReplicaID: replica}}
			p.count(g, +1)
			p.prefer(g, successor)
		}
	}
}

// repairAll starts repairs, up to limit moves at once. It skips a group without a leader, where no change could commit.
func (p *planner) repairAll(limit int) {
	copies := make([]int, len(p.groups))
	var led []*meta.Group
	for i := range p.groups {
		if v := p.view.Groups[uint32(i)]; v.Led() && !p.groups[i].InMemory {
			led, copies[i] = append(led, &p.groups[i]), len(v.Following)
		}
	}
	slices.SortStableFunc(led, func(a, b *meta.Group) int { return cmp.Compare(copies[a.ID], copies[b.ID]) })
	for _, g := range led {
		counted := p.advancing(g)
		if !counted && p.moves >= limit {
			continue
		}
		p.markLost(g)
		p.assign(g, p.target(g))
		if !counted && p.advancing(g) {
			p.moves++
		}
	}
}

// markLost marks damaged replicas as Lost, but only while a majority of sound ones follows the leader.
// Having a leader is not enough, since a leader takes a moment to notice that it has lost its majority.
func (p *planner) markLost(g *meta.Group) {
	v := p.view.Groups[g.ID]
	if len(v.Lost) == 0 {
		return
	}
	sound := slices.DeleteFunc(slices.Clone(v.Voters), func(s meta.ReplicaID) bool { return !v.follows(s) || !slices.Contains(v.Running, s) })
	if 2*len(sound) <= len(v.Voters) {
		return
	}
	p.count(g, -1)
	g.Replicas = slices.Clone(g.Replicas)
	for i, r := range g.Replicas {
		if slices.Contains(v.Lost, r.ReplicaID) {
			g.Replicas[i].State = meta.Lost
		}
	}
	p.count(g, +1)
}

// target returns the nodes that should hold a group: those that can keep their
// replica, then others that can take one, and then, since a copy in a bad place
// is better than none, those that should have given theirs up.
func (p *planner) target(g *meta.Group) []*node {
	want, v := p.want(g), p.view.Groups[g.ID]
	var chosen, reserve []*node
	for _, r := range g.Replicas {
		switch n := p.node(r.Node); {
		case r.State == meta.Staying && n.keeps() && g.Allows(n.Name):
			chosen = append(chosen, n)
		case r.State != meta.Lost && (v.votes(r.ReplicaID) || !v.Led()):
			reserve = append(reserve, n)
		}
	}
	for len(chosen) > want {
		surplus := slices.MaxFunc(chosen, func(a, b *node) int {
			return cmp.Or(compareBools(a.liveness != Up, b.liveness != Up), cmp.Compare(inZone(chosen, a), inZone(chosen, b)),
				compareBools(a.ID != g.Preferred, b.ID != g.Preferred), cmp.Compare(a.load, b.load))
		})
		chosen = slices.DeleteFunc(chosen, func(n *node) bool { return n == surplus })
	}
	for len(chosen) < want {
		n := p.bestNode(g, chosen)
		if n == nil {
			break
		}
		chosen = append(chosen, n)
	}
	slices.SortStableFunc(reserve, func(a, b *node) int {
		return cmp.Or(compareBools(a.going(), b.going()), compareBools(a.liveness != Up, b.liveness != Up))
	})
	for _, n := range reserve {
		if len(chosen) < want && !slices.Contains(chosen, n) && (!n.going() || len(chosen) == 0) {
			chosen = append(chosen, n)
		}
	}
	return chosen
}

// bestNode returns the best node to add to those chosen, or nil.
func (p *planner) bestNode(g *meta.Group, chosen []*node) (best *node) {
	lacksCopy := func(n *node) bool {
		_, holds := g.On(n.ID)
		return !holds
	}
	for _, n := range p.nodes {
		if !n.takes() || !g.Allows(n.Name) || slices.Contains(chosen, n) {
			continue
		}
		if best == nil || cmp.Or(cmp.Compare(inZone(chosen, n), inZone(chosen, best)), compareBools(lacksCopy(n), lacksCopy(best)), cmp.Compare(n.load, best.load)) < 0 {
			best = n
		}
	}
	return best
}

// assign makes the group's replicas on these nodes stay, adds one on each node that has none, and makes the rest leave.
func (p *planner) assign(g *meta.Group, nodes []*node) {
	p.count(g, -1)
	g.Replicas = slices.Clone(g.Replicas)
	for i, r := range g.Replicas {
		switch {
		case r.State == meta.Lost:
		case slices.Contains(nodes, p.byID[r.Node]):
			g.Replicas[i].State = meta.Staying
		default:
			g.Replicas[i].State = meta.Leaving
		}
	}
	for _, n := range nodes {
		if _, holds := g.On(n.ID); !holds {
			g.Replicas = append(g.Replicas, meta.Replica{ReplicaID: meta.ReplicaID{Node: n.ID, Number: p.number}})
		}
	}
	p.count(g, +1)
}

// inZone counts the other nodes that share n's zone. A node without one shares with none.
func inZone(nodes []*node, n *node) (count int) {
	for _, other := range nodes {
		if other != n && n.Zone != "" && other.Zone == n.Zone {
			count++
		}
	}
	return count
}

// compareBools orders false before true.
func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}
