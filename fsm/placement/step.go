package placement

import (
	"slices"

	"github.com/quoratemq/quorate/fsm/meta"
)

// Action is something for a group's leader to do. The values are sent between nodes.
type Action uint8

const (
	// Wait means that there is nothing to do now.
	Wait Action = iota
	// Add makes the replica a non-voter.
	Add
	// Promote gives it a vote, if it has caught up.
	Promote
	// HandOver transfers the leadership to it.
	HandOver
	// Remove takes it out of the group, and confirms that it is out.
	Remove
)

// Step is an action and the replica that it concerns.
type Step struct {
	Action  Action
	Replica meta.ReplicaID
}

// Next returns the one step that brings a group's members closer to its
// replicas in the layout. A sound replica is removed only after its replacements are voters.
func Next(l *meta.Layout, g *meta.Group, v GroupView) Step {
	if !v.Led() {
		return Step{}
	}
	for _, s := range slices.Concat(v.Voters, v.Nonvoters) {
		// A deposed controller's last step can add a replica that has since been given up.
		if !g.Lists(s) && s.Number <= l.Version && s != v.Leader {
			return Step{Remove, s}
		}
	}
	var staying, leaving []meta.ReplicaID
	for _, r := range g.Replicas {
		switch {
		case r.State == meta.Staying:
			staying = append(staying, r.ReplicaID)
		case r.State == meta.Lost && r.ReplicaID != v.Leader || !v.votes(r.ReplicaID):
			return Step{Remove, r.ReplicaID}
		default:
			leaving = append(leaving, r.ReplicaID)
		}
	}
	for _, s := range staying {
		if !v.includes(s) && slices.Contains(v.Running, s) {
			return Step{Add, s}
		}
	}
	for _, s := range staying {
		if !v.votes(s) && v.follows(s) {
			return Step{Promote, s}
		}
	}
	if len(staying) == 0 || !all(staying, v.votes) {
		return Step{}
	}
	for _, s := range leaving {
		if !v.follows(s) {
			return Step{Remove, s}
		}
	}
	if len(leaving) == 0 || !all(staying, v.follows) {
		return Step{}
	}
	for _, s := range leaving {
		if s != v.Leader {
			return Step{Remove, s}
		}
	}
	successor := max(0, slices.IndexFunc(staying, func(s meta.ReplicaID) bool { return s.Node == g.Preferred }))
	return Step{HandOver, staying[successor]}
}

func all(replicas []meta.ReplicaID, holds func(meta.ReplicaID) bool) bool {
	return !slices.ContainsFunc(replicas, func(s meta.ReplicaID) bool { return !holds(s) })
}

// Without returns the group once a Remove has been confirmed. Committing that
// is what allows the replica's node to delete its files.
func Without(g meta.Group, s meta.ReplicaID) meta.Group {
	g.Replicas = slices.DeleteFunc(slices.Clone(g.Replicas), func(r meta.Replica) bool {
		return r.ReplicaID == s && r.State != meta.Staying
	})
	return g
}
