package meta

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
)

// MetadataGroup is the metadata group's ID among those of the partitions.
const MetadataGroup = 0

// ReplicaID is the identity of one replica in its Raft group. A replica that loses its files is
// replaced under a new ID, and no ID is used twice, so no replica votes without knowing its earlier votes.
type ReplicaID struct {
	Node string
	// Number is the Version of the layout that created the replica.
	Number uint64
}

// String returns the ID as a Raft member ID.
func (id ReplicaID) String() string {
	if id.Number == 0 {
		return id.Node
	}
	return id.Node + "/" + strconv.FormatUint(id.Number, 10)
}

// ParseReplicaID is the inverse of String.
func ParseReplicaID(id string) ReplicaID {
	node, suffix, _ := strings.Cut(id, "/")
	number, _ := strconv.ParseUint(suffix, 10, 64)
	return ReplicaID{Node: node, Number: number}
}

// ReplicaState is where a replica is headed. The values are stored.
type ReplicaState uint8

const (
	// Staying is a replica that is or should become a voter.
	Staying ReplicaState = iota
	// Leaving is one that should be removed once the others can do without it. It may stay after all.
	Leaving
	// Lost is one whose files are damaged or gone. It never runs again.
	Lost
)

// Replica is one replica of a group. It is listed until the group's own log has removed it.
type Replica struct {
	ReplicaID
	State ReplicaState
}

// Group says where the metadata group or a partition lives.
type Group struct {
	ID      uint32
	Name    string   // empty in the pool
	Want    int      // replicas; zero for the metadata group, which follows the cluster's size
	Allowed []string // names of nodes; none means any
	// Directory is where its nodes keep it, if not in their data directories.
	Directory string
	// InMemory marks the partition of the in_memory destinations. It has one
	// replica and never adds another: in a new place it starts anew, empty.
	InMemory bool
	// First are the voters with which a partition that was added later starts.
	First     []ReplicaID
	Replicas  []Replica // on each node at most one that is not Lost
	Preferred string    // the node that should lead
	Pinned    bool      // an operator chose Preferred
}

// On returns the node's replica, unless that is Lost.
func (g *Group) On(node string) (Replica, bool) {
	for _, r := range g.Replicas {
		if r.Node == node && r.State != Lost {
			return r, true
		}
	}
	return Replica{}, false
}

// Lists reports whether the group has the replica, in any state.
func (g *Group) Lists(s ReplicaID) bool {
	return slices.ContainsFunc(g.Replicas, func(r Replica) bool { return r.ReplicaID == s })
}

// Nodes returns the nodes that may lead the group.
func (g *Group) Nodes() (nodes []string) {
	for _, r := range g.Replicas {
		if r.State != Lost {
			nodes = append(nodes, r.Node)
		}
	}
	return nodes
}

// Allows reports whether a node of this name may hold a replica.
func (g *Group) Allows(name string) bool {
	return len(g.Allowed) == 0 || slices.Contains(g.Allowed, name)
}

// NodeState is what an operator wants of a node. The values are stored.
type NodeState uint8

const (
	// Active is a node that takes its share.
	Active NodeState = iota
	// Draining is one that gives up what others can take.
	Draining
	// Removing is one that gives up everything, and is then removed.
	Removing
)

// Member is a node as it last described itself, and what the operator wants of it.
type Member struct {
	Node
	Address  string // of the cluster port; empty until the node has described itself
	Zone     string
	Priority int64
	State    NodeState
	// Supports is the highest cluster version of its release, or zero if it has not said.
	Supports format.Version
}

func (m Member) key() string { return m.ID }

// Layout is the cluster's nodes and groups at one moment. It never changes: an
// Amend makes another. Any node's copy is committed, so the higher Version is the newer.
type Layout struct {
	Version uint64
	// ClusterVersion never falls. It is the lowest that the members support; see Format.
	ClusterVersion format.Version
	// InitialPartitions counts the partitions of the Bootstrap, which are the pool. Replicas is how many each should have.
	InitialPartitions uint32
	Replicas          int
	Paused            bool
	Members           []Member // in order of ID
	Removed           []Node   // for ever, so that none of them returns
	Groups            []Group  // by ID
}

// Layout returns the first layout of the cluster.
func (b *Bootstrap) Layout() *Layout {
	l := &Layout{ClusterVersion: format.V1, InitialPartitions: uint32(len(b.Partitions)), Replicas: b.Replicas}
	for _, n := range b.Nodes {
		l.put(Member{Node: n})
	}
	add := func(nodes []string, preferred string, want int) {
		g := Group{ID: uint32(len(l.Groups)), Want: want, Preferred: preferred}
		for _, node := range nodes {
			g.Replicas = append(g.Replicas, Replica{ReplicaID: ReplicaID{Node: node}})
		}
		l.Groups = append(l.Groups, g)
	}
	add(b.Voters, b.Voters[0], 0)
	for _, p := range b.Partitions {
		add(p.Replicas, p.Preferred, b.Replicas)
	}
	return l
}

// Member returns the node with this ID.
func (l *Layout) Member(node string) (Member, bool) { return find(l.Members, node) }

func (l *Layout) hasPartition(id uint32) bool { return id != MetadataGroup && int(id) < len(l.Groups) }

// HasRemoved reports whether the node once was a member.
func (l *Layout) HasRemoved(node string) bool {
	return slices.ContainsFunc(l.Removed, func(n Node) bool { return n.ID == node })
}

// Holds reports whether any group lists a replica on the node.
func (l *Layout) Holds(node string) bool {
	return slices.ContainsFunc(l.Groups, func(g Group) bool {
		return slices.ContainsFunc(g.Replicas, func(r Replica) bool { return r.Node == node })
	})
}

func (l *Layout) put(m Member) {
	if i, known := search(l.Members, m.ID); known {
		l.Members[i] = m
	} else {
		l.Members = slices.Insert(l.Members, i, m)
	}
}

// With returns the layout after an amendment, or l itself if that was decided on another.
func (l *Layout) With(a Amend) *Layout {
	if a.Basis != l.Version {
		return l
	}
	next := *l
	next.Version++
	next.Members, next.Removed, next.Groups = slices.Clone(l.Members), slices.Clone(l.Removed), slices.Clone(l.Groups)
	next.Paused = l.Paused != a.TogglePause
	for _, m := range a.Members {
		if !next.HasRemoved(m.ID) && !l.Outgrew(m) {
			next.put(m)
		}
	}
	for _, g := range a.Groups {
		if int(g.ID) < len(next.Groups) {
			next.Groups[g.ID] = g
		} else if int(g.ID) == len(next.Groups) {
			next.Groups = append(next.Groups, g)
		}
	}
	for _, node := range a.Remove {
		if i, known := search(next.Members, node); known && !next.Holds(node) {
			next.Removed = append(next.Removed, next.Members[i].Node)
			next.Members = slices.Delete(next.Members, i, i+1)
		}
	}
	next.raiseVersion()
	return &next
}

// Format returns the version in which the cluster's logs and snapshots are written.
func (l *Layout) Format() format.Version { return max(l.ClusterVersion, format.V2) }

// Outgrew reports whether the cluster's version is above what a node's release supports.
func (l *Layout) Outgrew(m Member) bool { return m.Supports != 0 && m.Supports < l.ClusterVersion }

// raiseVersion follows each amendment, so the version rises in the entry that
// upgrades or removes the last member which held it back.
func (l *Layout) raiseVersion() {
	if len(l.Members) == 0 {
		return
	}
	lowest, highest := l.Members[0].Supports, l.Members[0].Supports
	for _, m := range l.Members {
		lowest, highest = min(lowest, m.Supports), max(highest, m.Supports)
	}
	// Nodes of version 1 can no longer take part once any other does, so they hold nothing back.
	l.ClusterVersion = max(l.ClusterVersion, lowest, min(highest, format.V2))
}

// Append appends the encoding of l in a version, which the enclosing format
// carries. It must not be below ClusterVersion.
func (l *Layout) Append(dst []byte, version format.Version) []byte {
	return codec.AppendAs(version, dst, l.code)
}

func (l *Layout) code(f *codec.Coder) {
	if f.Has(format.V2) {
		f.Fields(codec.Byte(&l.ClusterVersion))
	}
	f.Fields(&l.Version, &l.InitialPartitions, &l.Replicas, &l.Paused)
	f.Fields(codec.List(&l.Members, (*Member).code), codec.List(&l.Removed, (*Node).code), codec.List(&l.Groups, (*Group).code))
	f.Check(l.InitialPartitions > 0 && int(l.InitialPartitions) < len(l.Groups), "a layout without its initial partitions")
	f.Check(inOrder(l.Members), "members out of order")
	for i, g := range l.Groups {
		f.Check(g.ID == uint32(i), "groups out of order")
	}
}

// ReadLayout reads what Append wrote and fails r unless it is usable.
func ReadLayout(r *codec.Reader) *Layout {
	l := &Layout{ClusterVersion: format.V1}
	if r.Fields(l.code); l.ClusterVersion < format.V1 || l.ClusterVersion > r.Version() {
		r.Fail(fmt.Sprintf("a layout of cluster version %d", l.ClusterVersion))
	}
	return l
}

func (m *Member) code(f *codec.Coder) {
	f.Fields(m.Node.code, &m.Address, &m.Zone, &m.Priority, codec.Byte(&m.State))
	f.Check(m.State <= Removing, "unknown state of a node")
	if f.Has(format.V2) {
		f.Fields(codec.Byte(&m.Supports))
	} else {
		f.Fields(new(uint32), new(uint32), new(uint32)) // version 1 has three unused numbers
	}
}

func (g *Group) code(f *codec.Coder) {
	f.Fields(&g.ID, &g.Name, &g.Want, &g.Allowed, codec.List(&g.First, (*ReplicaID).code), codec.List(&g.Replicas, (*Replica).code))
	f.Fields(&g.Preferred, &g.Pinned, &g.Directory, &g.InMemory)
}

func (r *Replica) code(f *codec.Coder) {
	f.Fields(r.ReplicaID.code, codec.Byte(&r.State))
	f.Check(r.State <= Lost, "unknown state of a replica")
}

func (id *ReplicaID) code(f *codec.Coder) { f.Fields(&id.Node, &id.Number) }
