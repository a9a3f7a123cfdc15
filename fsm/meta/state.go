// Package meta is the state machine of the metadata group: the cluster's
// identity, its nodes and groups, and the partition of each destination.
//
// It is pure. The same commands in the same order give the same state and the
// same snapshot bytes on every node. A destination never changes partition, and
// a partition never ceases to exist.
package meta

import (
	"cmp"
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
)

// State is the cluster's metadata. It is not safe for concurrent use.
type State struct {
	clusterID string
	layout    *Layout
	created   []Placement // in order of creation

	// Derived from created.
	destinations map[message.Destination]uint32
	load         map[uint32]int
}

// New returns the state before any command.
func New() *State {
	return &State{destinations: make(map[message.Destination]uint32), load: make(map[uint32]int)}
}

// Apply carries out a committed command.
func (s *State) Apply(c Command) { c.apply(s) }

func (c Found) apply(s *State) {
	if s.layout == nil {
		s.clusterID, s.layout = c.Founding.ClusterID, c.Founding.Layout()
	}
}

func (c Amend) apply(s *State) {
	if s.layout != nil {
		s.layout = s.layout.With(c)
	}
}

func (c CreateDestination) apply(s *State) {
	if _, exists := s.destinations[c.Destination]; exists || s.layout == nil || len(s.created) >= int(c.Limit) {
		return
	}
	partitions := s.layout.Groups[1:]
	if c.Destination.Kind == message.Topic {
		// A wildcard subscription exists only in the partitions that there were when it was made.
		partitions = partitions[:s.layout.Homes]
	}
	var best uint32
	for _, p := range partitions {
		if p.ID == c.Partition || c.Partition == 0 && p.Name == "" && (best == 0 || s.load[p.ID] < s.load[best]) {
			best = p.ID
		}
	}
	if best != 0 {
		s.place(c.Destination, best)
	}
}

func (s *State) place(d message.Destination, partition uint32) {
	s.created = append(s.created, Placement{d, partition})
	s.destinations[d] = partition
	s.load[partition]++
}

// ClusterID is empty until Found has been applied.
func (s *State) ClusterID() string { return s.clusterID }

// Layout is nil until Found has been applied.
func (s *State) Layout() *Layout { return s.layout }

// Locate returns the partition that holds d.
func (s *State) Locate(d message.Destination) (partition uint32, ok bool) {
	partition, ok = s.destinations[d]
	return partition, ok
}

// DestinationCount returns the number of destinations of all kinds.
func (s *State) DestinationCount() int { return len(s.created) }

// Placement is a destination and the partition that holds it.
type Placement struct {
	Destination message.Destination
	Partition   uint32
}

// Since returns the destinations that were created after the first count, in
// order. The result stays valid, and must not be modified.
func (s *State) Since(count int) []Placement {
	return slices.Clip(s.created[min(count, len(s.created)):])
}

// Placements returns the destinations of one kind in order of name.
func (s *State) Placements(kind message.DestinationKind) []Placement {
	var list []Placement
	for _, p := range s.created {
		if p.Destination.Kind == kind {
			list = append(list, p)
		}
	}
	slices.SortFunc(list, func(a, b Placement) int { return cmp.Compare(a.Destination.Name, b.Destination.Name) })
	return list
}
