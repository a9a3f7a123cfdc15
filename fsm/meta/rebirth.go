package meta

import (
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
)

// What a restore or a recovery does to the state, offline.

// PartitionCount returns the number of partitions, whose IDs run from 1.
func (s *State) PartitionCount() int {
	if s.layout == nil {
		return 0
	}
	return len(s.layout.Groups) - 1
}

// CatchUp takes a layout of the cluster, unless the state has a newer one.
func (s *State) CatchUp(clusterID string, l *Layout) {
	if s.layout == nil || l.Version > s.layout.Version {
		s.clusterID, s.layout = clusterID, l
	}
}

// Relearn records a destination that a partition was found to hold, and reports whether that was news.
func (s *State) Relearn(d message.Destination, partition uint32) bool {
	_, known := s.destinations[d]
	if !known {
		s.place(d, partition)
	}
	return !known
}

// Reborn returns the state and the founding of a new cluster, whose only node
// has every group. Destinations stay where they are, and partitions want as many
// replicas as before. anywhere lifts their restrictions to nodes of certain names.
func (s *State) Reborn(clusterID, node string, anywhere bool) (*State, Founding) {
	founding := Plan(clusterID, []Node{{ID: node}}, int(s.layout.Homes), max(s.layout.Replicas, 1))
	layout := founding.Layout()
	layout.Version++ // so that it outranks the founding's own, which lacks the partitions that were added
	layout.Groups = slices.Clone(s.layout.Groups)
	for i, old := range layout.Groups {
		g := Group{ID: old.ID, Name: old.Name, Want: old.Want, Replicas: []Replica{{Seat: Seat{Node: node}}}, Preferred: node}
		if !anywhere {
			g.Allowed = old.Allowed
		}
		layout.Groups[i] = g
	}
	reborn := New()
	reborn.clusterID, reborn.layout = clusterID, layout
	for _, p := range s.created {
		reborn.place(p.Destination, p.Partition)
	}
	return reborn, founding
}
