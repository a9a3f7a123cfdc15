package meta

import (
	"fmt"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
)

// Append appends the encoding of l in a version, which the enclosing format
// carries. It must not be below ClusterVersion.
func (l *Layout) Append(dst []byte, version format.Version) []byte {
	return codec.Append(dst, func(f *codec.Coder) { l.code(f, version) })
}

func (l *Layout) code(f *codec.Coder, version format.Version) {
	member := (*Member).codeVersion1
	if version >= format.V2 {
		member = (*Member).code
		f.Fields(codec.Byte(&l.ClusterVersion))
	}
	f.Fields(&l.Version, &l.InitialPartitions, &l.Replicas, &l.Paused)
	f.Fields(codec.List(&l.Members, member), codec.List(&l.Removed, (*Node).code), codec.List(&l.Groups, (*Group).code))
}

// ReadLayout reads what Append wrote and fails r unless it is usable.
func ReadLayout(r *codec.Reader) *Layout {
	l := &Layout{ClusterVersion: format.V1}
	if l.code(&codec.Coder{In: r}, r.Version()); l.ClusterVersion < format.V1 || l.ClusterVersion > r.Version() {
		r.Fail(fmt.Sprintf("a layout of cluster version %d", l.ClusterVersion))
	}
	if l.InitialPartitions == 0 || int(l.InitialPartitions) >= len(l.Groups) {
		r.Fail("a layout without its initial partitions")
	}
	for i, m := range l.Members {
		if i > 0 && m.ID <= l.Members[i-1].ID {
			r.Fail("members out of order")
		}
	}
	for i, g := range l.Groups {
		if g.ID != uint32(i) {
			r.Fail("groups out of order")
		}
	}
	return l
}

func (m *Member) code(f *codec.Coder) {
	if !f.Has(format.V2) {
		m.codeVersion1(f)
		return
	}
	f.Fields(m.codeDescription, codec.Byte(&m.Supports))
}

// Version 1 has three unused numbers in place of Supports.
func (m *Member) codeVersion1(f *codec.Coder) {
	f.Fields(m.codeDescription, new(uint32), new(uint32), new(uint32))
}

func (m *Member) codeDescription(f *codec.Coder) {
	f.Fields(m.Node.code, &m.Address, &m.Zone, &m.Priority, codec.Byte(&m.State))
	f.Check(m.State <= Removing, "unknown state of a node")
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
