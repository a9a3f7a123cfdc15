package meta

import (
	"slices"
	"strings"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
)

// What a restore or a recovery does to the state, offline.

// PartitionCount returns the number of partitions, whose IDs run from 1.
func (s *State) PartitionCount() int {
	if s.layout == nil {
		return 0
	}
	return len(s.layout.Groups) - 1
}

// CatchUp takes a layout and a catalog of the cluster, unless the state has newer ones.
func (s *State) CatchUp(clusterID string, l *Layout, c *Catalog) {
	if s.layout == nil || l.Version > s.layout.Version {
		s.clusterID, s.layout = clusterID, l
	}
	if c.revision > s.catalog.revision {
		s.catalog = c
	}
}

// Relearn records a destination that a partition was found to hold, with settings
// of some Version, and reports whether the catalog changed. A later Version in another
// partition shows a move that the catalog has missed.
//
// Where the catalog has the name as an alias, either side may be the older. The
// alias is removed if the destination is newer, or has messages that nobody could otherwise reach.
func (s *State) Relearn(name message.Destination, partition uint32, version uint64, empty bool) bool {
	g := &s.layout.Groups[partition]
	switch known := s.catalog.Lookup(name); {
	case known == nil:
		s.place(name, settings.Values{}, g)
	case known.Name != name && (!empty || version > known.changed):
		own := known.Values()
		aliases := slices.DeleteFunc(slices.Clone(own.Aliases()), func(alias string) bool { return alias == name.Name })
		if _ = own.Unset("aliases"); len(aliases) > 0 {
			_ = own.Set("aliases", strings.Join(aliases, ",")) // they were checked once already
		}
		s.catalog = s.catalog.draft()
		s.catalog.setOwn(*known, own)
		s.place(name, settings.Values{}, g)
	case known.Name != name || known.Partition == partition || known.Version >= version:
		return false
	default:
		own := known.Values()
		_, _ = own.Unset("in_memory"), own.Unset("partition") // the keys exist
		if g.Name != "" {
			_ = own.Set("partition", g.Name) // it was checked when the partition was made
		}
		s.catalog = s.catalog.draft()
		s.catalog.setOwn(known.in(g), own)
	}
	// It may be found in yet another partition, and the later Version must win.
	d := *s.catalog.Lookup(name)
	d.Version = version
	s.catalog.put(d)
	return true
}

// restartGap is more revisions than a surviving node can have missed.
const restartGap = 1 << 32

// forNewCluster returns a catalog whose versions are above all that partitions have been told, and
// in which nothing is retiring. It leaves out what is in unknown partitions.
func (c *Catalog) forNewCluster(l *Layout) *Catalog {
	next := (&Catalog{revision: c.revision + restartGap, rules: c.rules}).draft()
	next.forgotten, next.rules.revision = next.revision, next.revision
	for old := range c.ChangedSince(0) {
		if d := *old; l.hasPartition(d.Partition) {
			d.Retirement, d.Version, d.Plain = nil, next.revision, false
			next.put(d)
		}
	}
	next.rederive(func(*Destination) bool { return true })
	return next
}

// ForceNewCluster returns the state and the Bootstrap of a new cluster, whose only node
// has every group. Destinations stay where they are, and partitions want as many
// replicas as before. anywhere lifts their restrictions to certain nodes and directories.
func (s *State) ForceNewCluster(clusterID, node string, anywhere bool) (*State, Bootstrap) {
	bootstrap := Plan(clusterID, []Node{{ID: node}}, int(s.layout.InitialPartitions), max(s.layout.Replicas, 1))
	layout := bootstrap.Layout()
	// It must be newer than the Bootstrap's own layout, which lacks the partitions that were added.
	layout.Version = s.layout.Version + 1
	layout.ClusterVersion = s.layout.Format()
	layout.Groups = slices.Clone(s.layout.Groups)
	for i, old := range layout.Groups {
		g := Group{ID: old.ID, Name: old.Name, Want: old.Want, Replicas: []Replica{{ReplicaID: ReplicaID{Node: node}}}, Preferred: node}
		if !anywhere {
			g.Allowed, g.Directory = old.Allowed, old.Directory
		}
		if g.InMemory = old.InMemory; g.InMemory {
			g.Replicas[0].Number = layout.Version // other partitions know it by this number
		}
		layout.Groups[i] = g
	}
	return &State{clusterID: clusterID, layout: layout, catalog: s.catalog.forNewCluster(layout)}, bootstrap
}
