package meta

import (
	"fmt"
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
)

// Append appends the encoding of l in a version, which the enclosing format
// carries. It must not be below ClusterVersion.
func (l *Layout) Append(dst []byte, version format.Version) []byte {
	if version >= format.V2 {
		dst = append(dst, byte(l.ClusterVersion))
	}
	dst = codec.AppendUint(codec.AppendUint(dst, l.Version), uint64(l.InitialPartitions))
	dst = codec.AppendBool(codec.AppendCount(dst, l.Replicas), l.Paused)
	dst = codec.AppendList(dst, l.Members, func(dst []byte, m Member) []byte { return appendMember(dst, m, version) })
	dst = codec.AppendList(dst, l.Removed, appendNode)
	return codec.AppendList(dst, l.Groups, appendGroup)
}

// ReadLayout reads what Append wrote and fails r unless it is usable.
func ReadLayout(r *codec.Reader) *Layout {
	cluster := format.V1
	if r.Version() >= format.V2 {
		cluster = format.Version(r.Byte())
	}
	if cluster < format.V1 || cluster > r.Version() {
		r.Fail(fmt.Sprintf("a layout of cluster version %d", cluster))
	}
	l := &Layout{
		ClusterVersion: cluster,
		Version:        r.Uint(), InitialPartitions: r.Uint32(), Replicas: int(r.Uint32()), Paused: r.Bool(),
		Members: codec.ReadList(r, ReadMember), Removed: codec.ReadList(r, readNode), Groups: codec.ReadList(r, readGroup),
	}
	if l.InitialPartitions == 0 || int(l.InitialPartitions) >= len(l.Groups) {
		r.Fail("a layout without its founding pool")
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

// AppendMember appends the encoding of m.
func AppendMember(dst []byte, m Member) []byte { return appendMember(dst, m, format.V2) }

// Version 1 has three numbers in the place of Supports, which nothing ever read.
func appendMember(dst []byte, m Member, version format.Version) []byte {
	dst = codec.AppendString(codec.AppendString(appendNode(dst, m.Node), m.Address), m.Zone)
	dst = append(codec.AppendInt(dst, m.Priority), byte(m.State))
	if version == format.V1 {
		return append(dst, 0, 0, 0)
	}
	return append(dst, byte(m.Supports))
}

// ReadMember reads what AppendMember wrote.
func ReadMember(r *codec.Reader) Member {
	m := Member{Node: readNode(r), Address: r.Text(), Zone: r.Text(), Priority: r.Int(), State: NodeState(r.Byte())}
	if r.Version() == format.V1 {
		_, _, _ = r.Uint32(), r.Uint32(), r.Uint32()
	} else {
		m.Supports = format.Version(r.Byte())
	}
	if m.State > Removing {
		r.Fail("unknown duty")
	}
	return m
}

func appendGroup(dst []byte, g Group) []byte {
	dst = codec.AppendCount(codec.AppendString(codec.AppendUint(dst, uint64(g.ID)), g.Name), g.Want)
	dst = codec.AppendList(dst, g.Allowed, codec.AppendString)
	dst = codec.AppendList(dst, g.First, AppendReplicaID)
	dst = codec.AppendList(dst, g.Replicas, func(dst []byte, r Replica) []byte { return append(AppendReplicaID(dst, r.ReplicaID), byte(r.State)) })
	dst = codec.AppendBool(codec.AppendString(dst, g.Preferred), g.Pinned)
	return codec.AppendBool(codec.AppendString(dst, g.Directory), g.InMemory)
}

func readGroup(r *codec.Reader) Group {
	g := Group{
		ID: r.Uint32(), Name: r.Text(), Want: int(r.Uint32()),
		Allowed:   codec.ReadList(r, (*codec.Reader).Text),
		First:     codec.ReadList(r, ReadReplicaID),
		Replicas:  codec.ReadList(r, func(r *codec.Reader) Replica { return Replica{ReadReplicaID(r), ReplicaState(r.Byte())} }),
		Preferred: r.Text(), Pinned: r.Bool(), Directory: r.Text(), InMemory: r.Bool(),
	}
	if slices.ContainsFunc(g.Replicas, func(r Replica) bool { return r.State > Lost }) {
		r.Fail("unknown course of a replica")
	}
	return g
}

// AppendReplicaID appends the encoding of s.
func AppendReplicaID(dst []byte, s ReplicaID) []byte {
	return codec.AppendUint(codec.AppendString(dst, s.Node), s.Number)
}

// ReadReplicaID reads what AppendReplicaID wrote.
func ReadReplicaID(r *codec.Reader) ReplicaID { return ReplicaID{Node: r.Text(), Number: r.Uint()} }
