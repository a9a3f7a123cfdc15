// Package placement decides where replicas and leaders go, and by which steps
// they get there.
//
// It is pure: a decision depends only on the committed layout and on a view of
// the nodes, so whichever node leads the metadata group carries on where the
// last one stopped. A wrong view may cause a needless move, never a loss: only
// a group's own log changes its voters.
package placement

import (
	"slices"

	"github.com/quoratemq/quorate/fsm/meta"
)

// Liveness is what is known of a node's process.
type Liveness uint8

const (
	// Silent is a node that does not answer, and may soon again.
	Silent Liveness = iota
	// Up is a node that answers.
	Up
	// Dead is one that has been silent for long enough to rebuild its replicas.
	Dead
	// Replaced is one whose name and address another node now has.
	Replaced
)

// View is what the nodes have just said about themselves.
type View struct {
	Nodes  map[string]Liveness
	Groups map[uint32]GroupView
	// Abandoned are the silent nodes that must have closed their clients' connections by now.
	Abandoned map[string]bool
}

// GroupView is the state of one group.
type GroupView struct {
	// Each replica's own node reports these. A Failing one may run again.
	Running, Failing, Lost []meta.ReplicaID

	// Leader reports the rest, which is empty if nobody leads.
	Leader            meta.ReplicaID
	Voters, Nonvoters []meta.ReplicaID
	// Following are the members that are taking entries, the leader included.
	Following []meta.ReplicaID
}

// Led reports whether the group has a leader.
func (v *GroupView) Led() bool { return v.Leader.Node != "" }

func (v *GroupView) votes(s meta.ReplicaID) bool   { return slices.Contains(v.Voters, s) }
func (v *GroupView) follows(s meta.ReplicaID) bool { return slices.Contains(v.Following, s) }
func (v *GroupView) includes(s meta.ReplicaID) bool {
	return v.votes(s) || slices.Contains(v.Nonvoters, s)
}

// Moving reports whether a replica has yet to get its vote, or to go.
func Moving(g *meta.Group, v GroupView) bool {
	return slices.ContainsFunc(g.Replicas, func(r meta.Replica) bool {
		return r.State != meta.Staying || v.Led() && !v.votes(r.ReplicaID)
	})
}

// Down returns the nodes that hold replicas and do not answer, leaving out those known to be gone for good.
func Down(l *meta.Layout, v View) (nodes []string) {
	for _, m := range l.Members {
		if liveness := v.Nodes[m.ID]; (liveness == Silent || liveness == Dead) && m.State != meta.Removing && l.Holds(m.ID) {
			nodes = append(nodes, m.ID)
		}
	}
	return nodes
}

// ManyDown reports whether more than one node, and more than a third of those
// in use, are down. That is more often the network's fault than theirs, and
// copying their data would add load to a cluster in trouble.
func ManyDown(l *meta.Layout, v View) bool {
	down, up := len(Down(l, v)), 0
	for _, m := range l.Members {
		if v.Nodes[m.ID] == Up {
			up++
		}
	}
	return down > 1 && 3*down > down+up
}

// Held reports whether no replica may be added or removed now.
func Held(l *meta.Layout, v View) bool { return l.Paused || ManyDown(l, v) }

// MaxMoves is how many groups may be moving at once.
func MaxMoves(l *meta.Layout) int { return 2 + len(l.Members)/10 }
