package placement

import (
	"fmt"
	"maps"
	"slices"

	"github.com/quoratemq/quorate/fsm/meta"
)

type reporter interface {
	Helper()
	Fatalf(format string, args ...any)
}

// world is a model of a cluster: its layout, its nodes, and the members that each group's own log holds.
type world struct {
	t         reporter
	layout    *meta.Layout
	nodes     map[string]Liveness
	members   []map[meta.ReplicaID]bool // by group; true for a voter
	leaders   []meta.ReplicaID
	lost      map[uint32][]meta.ReplicaID
	rebalance bool
	copied    int // replicas of partitions that were filled
	joined    int
}

// newWorld puts its nodes in the zones in turn.
func newWorld(t reporter, nodes, partitions, zones int) *world {
	w := &world{t: t, nodes: map[string]Liveness{}, lost: map[uint32][]meta.ReplicaID{}, rebalance: true, joined: nodes}
	var first []meta.Node
	for i := range nodes {
		first = append(first, meta.Node{ID: name(i), Name: name(i)})
		w.nodes[name(i)] = Up
	}
	bootstrap := meta.Plan("c", first, partitions, 3)
	w.layout = bootstrap.Layout()
	for i := range w.layout.Members {
		if zones > 0 {
			w.layout.Members[i].Zone = fmt.Sprint(i % zones)
		}
	}
	w.startGroups()
	return w
}

func name(i int) string { return fmt.Sprintf("n%03d", i) }

func (w *world) startGroups() {
	for _, g := range w.layout.Groups[len(w.members):] {
		voters := map[meta.ReplicaID]bool{}
		for _, r := range g.Replicas {
			voters[r.ReplicaID] = true
		}
		w.members, w.leaders = append(w.members, voters), append(w.leaders, meta.ReplicaID{})
	}
}

func (w *world) amend(a meta.Amend) {
	a.Basis = w.layout.Version
	w.layout = w.layout.With(a)
	w.startGroups()
}

func (w *world) join(zone string) {
	id := name(w.joined)
	w.joined++
	w.nodes[id] = Up
	w.amend(meta.Amend{Members: []meta.Member{{Node: meta.Node{ID: id, Name: id}, Zone: zone}}})
}

func (w *world) setState(id string, state meta.NodeState) {
	m, _ := w.layout.Member(id)
	m.State = state
	w.amend(meta.Amend{Members: []meta.Member{m}})
}

func (w *world) runs(group uint32, s meta.ReplicaID) bool {
	return w.nodes[s.Node] == Up && !slices.Contains(w.lost[group], s) && w.layout.Groups[group].Lists(s)
}

// quorate returns the voters that run, if they are a majority.
func (w *world) quorate(group uint32) (running []meta.ReplicaID) {
	voters := 0
	for _, r := range w.layout.Groups[group].Replicas {
		if w.members[group][r.ReplicaID] {
			if voters++; w.runs(group, r.ReplicaID) {
				running = append(running, r.ReplicaID)
			}
		}
	}
	if 2*len(running) <= voters {
		return nil
	}
	return running
}

func (w *world) view() View {
	view := View{Nodes: maps.Clone(w.nodes), Groups: make(map[uint32]GroupView, len(w.members))}
	for _, g := range w.layout.Groups {
		var v GroupView
		voters := w.quorate(g.ID)
		if voters != nil && !slices.Contains(voters, w.leaders[g.ID]) {
			w.leaders[g.ID] = voters[0]
		}
		for _, r := range g.Replicas {
			runs := w.runs(g.ID, r.ReplicaID)
			if runs {
				v.Running = append(v.Running, r.ReplicaID)
			} else if w.nodes[r.Node] == Up {
				v.Lost = append(v.Lost, r.ReplicaID)
			}
			votes, member := w.members[g.ID][r.ReplicaID]
			if voters == nil || !member {
				continue
			}
			if v.Leader = w.leaders[g.ID]; runs {
				v.Following = append(v.Following, r.ReplicaID)
			}
			if votes {
				v.Voters = append(v.Voters, r.ReplicaID)
			} else {
				v.Nonvoters = append(v.Nonvoters, r.ReplicaID)
			}
		}
		view.Groups[g.ID] = v
	}
	return view
}

// round is one of the controller's, and reports whether it did anything.
func (w *world) round() (acted bool) {
	v := w.view()
	a := Plan(w.layout, v, w.rebalance)
	if acted = !a.Empty(); !acted && !Held(w.layout, v) {
		for _, g := range w.layout.Groups {
			step := Next(w.layout, &g, v.Groups[g.ID])
			if acted = w.take(g, step) || acted; step.Action == Remove {
				a.Groups = append(a.Groups, Without(g, step.Replica))
			}
		}
	}
	if !a.Empty() {
		w.amend(a)
	}
	return acted
}

// take fails the test on a step that costs a group its majority, or a sound copy that it needs.
func (w *world) take(g meta.Group, step Step) bool {
	members, before := w.members[g.ID], 0
	if step.Action != Wait {
		before = len(w.quorate(g.ID))
	}
	switch step.Action {
	case Wait:
		return false
	case Add:
		if members[step.Replica] = false; g.ID != meta.MetadataGroup {
			w.copied++
		}
	case Promote:
		members[step.Replica] = true
	case HandOver:
		w.leaders[g.ID] = step.Replica
	case Remove:
		if step.Replica == w.leaders[g.ID] {
			w.t.Fatalf("the leader of %+v was told to remove itself", g)
		}
		delete(members, step.Replica)
	}
	m, _ := w.layout.Member(step.Replica.Node)
	if after := len(w.quorate(g.ID)); after == 0 || after < before && after < g.Want && m.State != meta.Removing && !w.removing(g) {
		w.t.Fatalf("%+v left %d of %d sound voters in %+v", step, after, before, g)
	}
	return true
}

func (w *world) removing(g meta.Group) bool {
	return slices.ContainsFunc(g.Nodes(), func(id string) bool {
		m, _ := w.layout.Member(id)
		return m.State == meta.Removing
	})
}

// settle runs the controller until it rests, and returns how many replicas it copied.
func (w *world) settle() int {
	w.t.Helper()
	before := w.copied
	for rounds := 0; w.round(); rounds++ {
		if rounds > 100+20*len(w.members) {
			w.t.Fatalf("the controller never rests: %+v", w.layout)
		}
	}
	return w.copied - before
}

func (w *world) moving() (count int) {
	v := w.view()
	for _, g := range w.layout.Groups {
		if Moving(&g, v.Groups[g.ID]) {
			count++
		}
	}
	return count
}

// shares returns the replicas and the preferred leaders of each node that is up.
func (w *world) shares() (loads, leads map[string]int) {
	loads, leads = map[string]int{}, map[string]int{}
	for _, m := range w.layout.Members {
		if w.nodes[m.ID] == Up && m.State == meta.Active {
			loads[m.ID], leads[m.ID] = 0, 0
		}
	}
	for _, g := range w.layout.Groups[1:] {
		leads[g.Preferred]++
		for _, r := range g.Replicas {
			loads[r.Node]++
		}
	}
	return loads, leads
}

func spread(counts map[string]int) int {
	values := slices.Collect(maps.Values(counts))
	return slices.Max(values) - slices.Min(values)
}

// checkWhole requires every group to have its voters on nodes that are up, in as many zones as it can.
func (w *world) checkWhole(voters, zones int) {
	w.t.Helper()
	for _, g := range w.layout.Groups {
		want, seen := g.Want, map[string]bool{}
		if g.ID == meta.MetadataGroup {
			want = voters
		}
		for _, r := range g.Replicas {
			m, _ := w.layout.Member(r.Node)
			seen[m.Zone] = true
		}
		if len(w.quorate(g.ID)) != want || len(g.Replicas) != want || len(seen) < min(want, zones) || !slices.Contains(g.Nodes(), g.Preferred) {
			w.t.Fatalf("%+v has members %v in zones %v", g, w.members[g.ID], seen)
		}
	}
}
