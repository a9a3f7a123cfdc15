// Package meta is the state machine of the metadata group: the cluster's
// identity, its nodes and partitions, and the partition of each destination.
//
// It is pure. The same commands in the same order give the same state and the
// same snapshot bytes on every node. A destination never changes partition.
package meta

import (
	"cmp"
	"maps"
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
)

// State is the cluster's metadata. It is not safe for concurrent use.
type State struct {
	clusterID    string
	pool         uint32 // size of the founding pool
	nodes        map[string]Node
	voters       []string
	partitions   []Partition
	destinations map[message.Destination]uint32
	load         map[uint32]int // destinations per partition; derived
}

// New returns the state before any command.
func New() *State {
	return &State{
		nodes:        make(map[string]Node),
		destinations: make(map[message.Destination]uint32),
		load:         make(map[uint32]int),
	}
}

// Apply carries out a committed command.
func (s *State) Apply(c Command) { c.apply(s) }

func (c Found) apply(s *State) {
	if s.clusterID != "" {
		return
	}
	f := c.Founding
	s.clusterID, s.pool = f.ClusterID, uint32(len(f.Partitions))
	s.voters, s.partitions = slices.Clone(f.Voters), slices.Clone(f.Partitions)
	for _, n := range f.Nodes {
		s.nodes[n.ID] = n
	}
}

func (c AddNode) apply(s *State) { s.nodes[c.Node.ID] = c.Node }

func (c CreateDestination) apply(s *State) {
	_, exists := s.destinations[c.Destination]
	if exists || len(s.partitions) == 0 || len(s.destinations) >= int(c.Limit) {
		return
	}
	p := slices.MinFunc(s.partitions, func(a, b Partition) int { return cmp.Compare(s.load[a.ID], s.load[b.ID]) })
	s.place(c.Destination, p.ID)
}

func (s *State) place(d message.Destination, partition uint32) {
	s.destinations[d] = partition
	s.load[partition]++
}

// ClusterID is empty until Found has been applied.
func (s *State) ClusterID() string { return s.clusterID }

// Node returns the node with this ID.
func (s *State) Node(id string) (Node, bool) {
	n, ok := s.nodes[id]
	return n, ok
}

// Nodes returns all nodes in order of ID.
func (s *State) Nodes() []Node {
	return slices.SortedFunc(maps.Values(s.nodes), func(a, b Node) int { return cmp.Compare(a.ID, b.ID) })
}

// Voters returns the nodes that should hold the metadata group.
func (s *State) Voters() []string { return slices.Clone(s.voters) }

// Partitions returns all partitions in order of ID. Their Replicas are shared
// and must not be modified.
func (s *State) Partitions() []Partition { return slices.Clone(s.partitions) }

// Locate returns the partition that holds d.
func (s *State) Locate(d message.Destination) (partition uint32, ok bool) {
	partition, ok = s.destinations[d]
	return partition, ok
}

// DestinationCount returns the number of destinations of all kinds.
func (s *State) DestinationCount() int { return len(s.destinations) }

// Placement is a destination and the partition that holds it.
type Placement struct {
	Destination message.Destination
	Partition   uint32
}

// Placements returns the destinations of one kind in order of name.
func (s *State) Placements(kind message.DestinationKind) []Placement {
	var list []Placement
	for d, partition := range s.destinations {
		if d.Kind == kind {
			list = append(list, Placement{d, partition})
		}
	}
	slices.SortFunc(list, func(a, b Placement) int { return cmp.Compare(a.Destination.Name, b.Destination.Name) })
	return list
}
