package meta

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/jepsen/harness/allocation"
)

func nodes(n int) (list []Node) {
	for i := range n {
		list = append(list, Node{ID: fmt.Sprint("i", i), Name: fmt.Sprint("n", i)})
	}
	return list
}

func queue(name string) message.Destination {
	return message.Destination{Kind: message.Queue, Name: name}
}

func locate(s *State, name message.Destination) (partition uint32, exists bool) {
	if d := s.Catalog().Lookup(name); d != nil {
		return d.Partition, true
	}
	return 0, false
}

func spread[K comparable](counts map[K]int) int {
	values := slices.Collect(maps.Values(counts))
	return slices.Max(values) - slices.Min(values)
}

func TestPlanIsEvenAndReadable(t *testing.T) {
	for size := 1; size <= 12; size++ {
		for partitions := 1; partitions <= 25; partitions++ {
			for replicas := 1; replicas <= 7; replicas++ {
				f := Plan("c", nodes(size), partitions, replicas)
				held, leads := map[string]int{}, map[string]int{}
				for _, n := range f.Nodes {
					held[n.ID], leads[n.ID] = 0, 0
				}
				for _, p := range f.Partitions {
					leads[p.Preferred]++
					for _, r := range p.Replicas {
						held[r]++
					}
					if len(p.Replicas) != min(size, replicas) {
						t.Fatalf("%d nodes, %d replicas: %+v", size, replicas, p)
					}
				}
				if spread(held) > 1 || spread(leads) > 1 {
					t.Fatalf("%d nodes, %d partitions, %d replicas: held %v, leads %v", size, partitions, replicas, held, leads)
				}
				r := codec.NewReader(codec.Append(nil, f.Code))
				var got Bootstrap
				if r.Fields(got.Code); r.Finish() != nil || !reflect.DeepEqual(got, f) {
					t.Fatalf("read %+v (%v), want %+v", got, r.Err(), f)
				}
			}
		}
	}
}

func TestPlanVoters(t *testing.T) {
	for size, want := range map[int]int{1: 1, 2: 2, 3: 3, 4: 3, 5: 5, 9: 5} {
		first := nodes(size)
		f := Plan("c", first, 3, 3)
		slices.Reverse(first)
		if len(f.Voters) != want || !reflect.DeepEqual(f, Plan("c", first, 3, 3)) {
			t.Errorf("%d nodes: voters %v, want %d in any order of the nodes", size, f.Voters, want)
		}
	}
}

func TestHomeIsEvenAndFrozen(t *testing.T) {
	f := Plan("c", nodes(3), 4, 3)
	counts, first := map[uint32]int{}, ""
	for i := range 4000 {
		home := f.Home(fmt.Sprint("client-", i))
		counts[home]++
		if i < 24 {
			first += fmt.Sprint(home)
		}
	}
	if len(counts) != 4 || spread(counts) > 200 {
		t.Errorf("uneven: %v", counts)
	}
	if want := "413223234124132111234223"; first != want {
		t.Errorf("homes are %s, and stored data depends on %s", first, want)
	}
}

func sample() []Command {
	return []Command{
		RecordBootstrap{Plan("c", nodes(2), 2, 2)},
		Amend{
			Members: []Member{{Node: Node{ID: "i9", Name: "late"}, Address: "h:1", Zone: "z", Priority: -1, State: Draining, Supports: format.V2}},
			Groups: []Group{{
				ID: 3, Name: "p", Want: 1, Allowed: []string{"late"}, First: []ReplicaID{{"i9", 1}},
				Replicas: []Replica{{ReplicaID{"i9", 1}, Leaving}}, Preferred: "i9", Pinned: true, Directory: "/d",
			}},
			Remove: []string{"i0"}, TogglePause: true,
		},
		CreateDestination{queue("a"), 9},
		CreateDestination{message.Destination{Kind: message.Topic, Name: "a"}, 9},
		set("b", "aliases=c", "compress"),
		set("b.>", "max_depth=1"),
		Delete{queue("b"), 4, true},
		Conclude{queue("a"), 1, true},
		PutUser{User: User{"u", []string{"r"}, []byte("h")}, Mode: IfAbsent, Basis: 99},
		PutProvider{Provider{"p", "stomp", "h:2", "u", "w", map[string]string{"k": "v"}}, Always},
		PutVariable{Variable{"v", "x"}, Always},
		SetAutoCreate{false, Always},
	}
}

func stateOf(commands []Command) *State {
	s := New()
	for _, c := range commands {
		s.Apply(c)
	}
	return s
}

func TestOnlyTheFirstFoundingCounts(t *testing.T) {
	s := stateOf([]Command{CreateDestination{queue("early"), 9}, sample()[0], RecordBootstrap{Plan("other", nodes(5), 5, 3)}})
	if s.ClusterID() != "c" || len(s.Layout().Members) != 2 || len(s.Layout().Groups) != 3 || s.Catalog().Count() != 0 {
		t.Fatalf("state is %+v", s)
	}
}

func TestDestinationsStayPutAndEvenAcrossSnapshots(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const limit = 20
		found := []Command{RecordBootstrap{Plan("c", nodes(3), 3, 3)}}
		s, unbroken := stateOf(found), stateOf(found)
		placed, load := map[message.Destination]uint32{}, map[uint32]int{1: 0, 2: 0, 3: 0}
		for _, n := range rapid.SliceOfN(rapid.IntRange(0, 30), 0, 80).Draw(t, "names") {
			d := message.Destination{Kind: message.DestinationKind(1 + n%2), Name: fmt.Sprint("d", n/2)}
			c, err := Decode(Encode(CreateDestination{d, limit}))
			if err != nil {
				t.Fatal(err)
			}
			s.Apply(c)
			unbroken.Apply(c)
			got, exists := locate(s, d)
			if old, known := placed[d]; known && got != old || !known && exists != (len(placed) < limit) {
				t.Fatalf("%s is at %d (%v) with %v placed", d, got, exists, placed)
			} else if !known && exists {
				placed[d] = got
				load[got]++
			}
			if rapid.Bool().Draw(t, "restore") {
				if s, err = Restore(s.Snapshot()); err != nil {
					t.Fatal(err)
				}
			}
		}
		if spread(load) > 1 || !bytes.Equal(s.Snapshot(), unbroken.Snapshot()) {
			t.Fatalf("load %v; snapshots %x and %x", load, s.Snapshot(), unbroken.Snapshot())
		}
	})
}

func TestAmendmentsApplyOnlyToTheirBasis(t *testing.T) {
	s := stateOf(sample())
	before := s.Layout()
	if _, kept := before.Member("i0"); !kept || before.Version != 1 || !before.Paused {
		t.Fatalf("a node that holds replicas was removed, or the rest was not applied: %+v", before)
	}
	if s.Apply(sample()[1]); s.Layout() != before {
		t.Error("an amendment was applied twice")
	}
	idle := []Member{{Node: Node{ID: "i5"}}}
	for i, a := range []Amend{{Members: idle}, {Remove: []string{"i5"}}, {Members: idle, Groups: []Group{{ID: 9}}}} {
		a.Basis = uint64(i + 1)
		s.Apply(a)
	}
	if l := s.Layout(); !l.HasRemoved("i5") || len(l.Members) != 3 || len(l.Groups) != 4 || before.HasRemoved("i5") {
		t.Errorf("a removed node returned, a group left a gap, or an old layout changed: %+v", l)
	}
}

func TestTopicsStayInTheFoundingPool(t *testing.T) {
	s := stateOf([]Command{RecordBootstrap{Plan("c", nodes(1), 1, 1)}, Amend{Groups: []Group{{ID: 2, Name: "named"}, {ID: 3}}}})
	topic := func(name string) message.Destination { return message.Destination{Kind: message.Topic, Name: name} }
	for _, c := range []struct {
		d     message.Destination
		asked string
		want  uint32
	}{
		{topic("a"), "default", 1}, {topic("b"), "default", 1}, {topic("c"), "named", 0},
		{queue("a"), "default", 3}, {queue("b"), "default", 3}, {queue("c"), "named", 2}, {queue("d"), "none", 0},
	} {
		create := set("", "partition="+c.asked)
		create.Destination = c.d
		s.Apply(create)
		if got, _ := locate(s, c.d); got != c.want {
			t.Errorf("%s asked for partition %s and is in %d, want %d", c.d, c.asked, got, c.want)
		}
	}
}

func TestSeatsAsMemberIDs(t *testing.T) {
	for id, replica := range map[string]ReplicaID{"": {}, "n": {"n", 0}, "n/12": {"n", 12}} {
		if ParseReplicaID(id) != replica || replica.String() != id {
			t.Errorf("%q and %#v do not correspond", id, replica)
		}
	}
}

func TestDamagedInputIsRefused(t *testing.T) {
	damaged := func(data []byte) (list [][]byte) {
		for i := range data {
			list = append(list, data[:i])
		}
		return append(list, append([]byte{byte(format.Latest + 1)}, data[1:]...), append(data, 0))
	}
	stranger := Plan("c", nodes(2), 1, 2)
	stranger.Voters = []string{"nobody"}
	bad := [][]byte{{byte(format.V2), 99}, {byte(format.V2), 0}, Encode(RecordBootstrap{stranger}), Encode(RecordBootstrap{Plan("c", nodes(1), 0, 1)})}
	for _, c := range sample() {
		bad = append(bad, damaged(Encode(c))...)
	}
	for _, data := range bad {
		if _, err := Decode(data); !errors.Is(err, codec.ErrMalformed) {
			t.Errorf("Decode(%x): %v", data, err)
		}
	}
	for _, data := range damaged(stateOf(sample()).Snapshot()) {
		if _, err := Restore(data); !errors.Is(err, codec.ErrMalformed) {
			t.Errorf("Restore(%x): %v", data, err)
		}
	}
}

func checkRestores(t *testing.T, s *State) {
	t.Helper()
	again, err := Restore(s.Snapshot())
	if err != nil || !bytes.Equal(again.Snapshot(), s.Snapshot()) {
		t.Fatalf("the state does not survive a snapshot: %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	for _, c := range sample() {
		f.Add(Encode(c))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		allocation.Bound(t, allocation.Usual)
		if c, err := Decode(data); err == nil {
			checkRestores(t, stateOf(slices.Concat([]Command{c}, sample(), []Command{c})))
		}
	})
}

func FuzzRestore(f *testing.F) {
	f.Add(stateOf(sample()).Snapshot())
	f.Fuzz(func(t *testing.T, data []byte) {
		allocation.Bound(t, allocation.Usual)
		if s, err := Restore(data); err == nil {
			s.Apply(CreateDestination{queue("new"), 1000})
			checkRestores(t, s)
		}
	})
}

// FuzzDelta covers what FuzzRestore cannot: a delta that changes a catalog which has contents.
func FuzzDelta(f *testing.F) {
	later := furnished()
	since := later.Catalog().Revision()
	later.Apply(CreateDestination{queue("later"), 1000})
	f.Add(later.Catalog().AppendSince(nil, since))
	f.Add(later.Catalog().AppendSince(nil, 0))
	f.Fuzz(func(t *testing.T, data []byte) {
		allocation.Bound(t, allocation.Usual)
		base := furnished().Catalog()
		before := base.AppendSince(nil, 0)
		next := base.ReadDelta(codec.NewReader(data))
		if !bytes.Equal(base.AppendSince(nil, 0), before) {
			t.Fatal("the delta changed the catalog that others still read")
		}
		saved := codec.NewReader(next.AppendSince(nil, 0))
		if new(Catalog).ReadDelta(saved); saved.Finish() != nil {
			t.Fatalf("the new catalog cannot be passed on: %v", saved.Err())
		}
	})
}
