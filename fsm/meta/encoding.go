package meta

import (
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
)

// Append appends the encoding of l. The enclosing format carries the version.
func (l *Layout) Append(dst []byte) []byte {
	dst = codec.AppendUint(codec.AppendUint(dst, l.Version), uint64(l.Homes))
	dst = codec.AppendBool(codec.AppendCount(dst, l.Replicas), l.Paused)
	dst = codec.AppendList(dst, l.Members, AppendMember)
	dst = codec.AppendList(dst, l.Removed, appendNode)
	return codec.AppendList(dst, l.Groups, appendGroup)
}

// ReadLayout reads what Append wrote and fails r unless it is usable.
func ReadLayout(r *codec.Reader) *Layout {
	l := &Layout{
		Version: r.Uint(), Homes: r.Uint32(), Replicas: int(r.Uint32()), Paused: r.Bool(),
		Members: codec.ReadList(r, ReadMember), Removed: codec.ReadList(r, readNode), Groups: codec.ReadList(r, readGroup),
	}
	if l.Homes == 0 || int(l.Homes) >= len(l.Groups) {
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
func AppendMember(dst []byte, m Member) []byte {
	dst = codec.AppendString(codec.AppendString(appendNode(dst, m.Node), m.Address), m.Zone)
	dst = append(codec.AppendInt(dst, m.Priority), byte(m.Duty))
	dst = codec.AppendUint(codec.AppendUint(dst, uint64(m.Knows.MetadataCommand)), uint64(m.Knows.PartitionCommand))
	return codec.AppendUint(dst, uint64(m.Knows.Setting))
}

// ReadMember reads what AppendMember wrote.
func ReadMember(r *codec.Reader) Member {
	m := Member{Node: readNode(r), Address: r.Text(), Zone: r.Text(), Priority: r.Int(), Duty: Duty(r.Byte())}
	m.Knows = Vocabulary{MetadataCommand: r.Uint32(), PartitionCommand: r.Uint32(), Setting: r.Uint32()}
	if m.Duty > Removing {
		r.Fail("unknown duty")
	}
	return m
}

func appendGroup(dst []byte, g Group) []byte {
	dst = codec.AppendCount(codec.AppendString(codec.AppendUint(dst, uint64(g.ID)), g.Name), g.Want)
	dst = codec.AppendList(dst, g.Allowed, codec.AppendString)
	dst = codec.AppendList(dst, g.First, AppendSeat)
	dst = codec.AppendList(dst, g.Replicas, func(dst []byte, r Replica) []byte { return append(AppendSeat(dst, r.Seat), byte(r.Course)) })
	dst = codec.AppendBool(codec.AppendString(dst, g.Preferred), g.Pinned)
	return codec.AppendBool(codec.AppendString(dst, g.Directory), g.InMemory)
}

func readGroup(r *codec.Reader) Group {
	g := Group{
		ID: r.Uint32(), Name: r.Text(), Want: int(r.Uint32()),
		Allowed:   codec.ReadList(r, (*codec.Reader).Text),
		First:     codec.ReadList(r, ReadSeat),
		Replicas:  codec.ReadList(r, func(r *codec.Reader) Replica { return Replica{ReadSeat(r), Course(r.Byte())} }),
		Preferred: r.Text(), Pinned: r.Bool(), Directory: r.Text(), InMemory: r.Bool(),
	}
	if slices.ContainsFunc(g.Replicas, func(r Replica) bool { return r.Course > Lost }) {
		r.Fail("unknown course of a replica")
	}
	return g
}

// AppendSeat appends the encoding of s.
func AppendSeat(dst []byte, s Seat) []byte {
	return codec.AppendUint(codec.AppendString(dst, s.Node), s.Number)
}

// ReadSeat reads what AppendSeat wrote.
func ReadSeat(r *codec.Reader) Seat { return Seat{Node: r.Text(), Number: r.Uint()} }
