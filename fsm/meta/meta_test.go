package meta

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/message"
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
				r := codec.NewReader(f.Append(nil))
				if got := ReadFounding(r); r.Finish() != nil || !reflect.DeepEqual(got, f) {
					t.Fatalf("read %+v (%v), want %+v", got, r.Err(), f)
				}
			}
		}
	}
}

func TestPlanVoters(t *testing.T) {
	for size, want := range map[int]int{1: 1, 2: 2, 3: 3, 4: 3, 5: 5, 9: 5} {
		founders := nodes(size)
		f := Plan("c", founders, 3, 3)
		slices.Reverse(founders)
		if len(f.Voters) != want || !reflect.DeepEqual(f, Plan("c", founders, 3, 3)) {
			t.Errorf("%d founders: voters %v, want %d in any order of founders", size, f.Voters, want)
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
		Found{Plan("c", nodes(2), 2, 2)},
		AddNode{Node{ID: "i9", Name: "late"}},
		CreateDestination{queue("a"), 9},
		CreateDestination{message.Destination{Kind: message.Topic, Name: "a"}, 9},
	}
}

func stateOf(commands []Command) *State {
	s := New()
	for _, c := range commands {
		s.Apply(c)
	}
	return s
}

func TestStoredFormsAreFrozen(t *testing.T) {
	var log []byte
	for _, c := range sample() {
		log = append(log, c.Encode()...)
	}
	if got, want := hex.EncodeToString(log), "0101016302026930026e30026931026e310202693002693102010202693002693102693002020269300269310269310102026939046c617465010301016109010302016109"; got != want {
		t.Errorf("commands encode as %s", got)
	}
	if got, want := hex.EncodeToString(stateOf(sample()).Snapshot()), "0101630203026930026e30026931026e31026939046c617465020269300269310201020269300269310269300202026930026931026931020101610102016102"; got != want {
		t.Errorf("the snapshot encodes as %s", got)
	}
}

func TestOnlyTheFirstFoundingCounts(t *testing.T) {
	s := stateOf([]Command{CreateDestination{queue("early"), 9}, sample()[0], Found{Plan("other", nodes(5), 5, 3)}})
	if s.ClusterID() != "c" || len(s.Nodes()) != 2 || len(s.Voters()) != 2 || len(s.Partitions()) != 2 || s.DestinationCount() != 0 {
		t.Fatalf("state is %+v", s)
	}
}

func TestDestinationsStayPutAndEvenAcrossSnapshots(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const limit = 20
		found := []Command{Found{Plan("c", nodes(3), 3, 3)}}
		s, unbroken := stateOf(found), stateOf(found)
		placed, load := map[message.Destination]uint32{}, map[uint32]int{1: 0, 2: 0, 3: 0}
		for _, n := range rapid.SliceOfN(rapid.IntRange(0, 30), 0, 80).Draw(t, "names") {
			d := message.Destination{Kind: message.DestinationKind(1 + n%2), Name: fmt.Sprint("d", n/2)}
			c, err := Decode(CreateDestination{d, limit}.Encode())
			if err != nil {
				t.Fatal(err)
			}
			s.Apply(c)
			unbroken.Apply(c)
			got, exists := s.Locate(d)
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

func TestDamagedInputIsRefused(t *testing.T) {
	damaged := func(data []byte) (list [][]byte) {
		for i := range data {
			list = append(list, data[:i])
		}
		return append(list, append([]byte{2}, data[1:]...), append(data, 0))
	}
	stranger := Plan("c", nodes(2), 1, 2)
	stranger.Voters = []string{"nobody"}
	bad := [][]byte{{commandVersion, 99}, Found{stranger}.Encode(), Found{Plan("c", nodes(1), 0, 1)}.Encode()}
	for _, c := range sample() {
		bad = append(bad, damaged(c.Encode())...)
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
		f.Add(c.Encode())
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if c, err := Decode(data); err == nil {
			checkRestores(t, stateOf(slices.Concat([]Command{c}, sample(), []Command{c})))
		}
	})
}

func FuzzRestore(f *testing.F) {
	f.Add(stateOf(sample()).Snapshot())
	f.Fuzz(func(t *testing.T, data []byte) {
		if s, err := Restore(data); err == nil {
			s.Apply(CreateDestination{queue("new"), 1000})
			checkRestores(t, s)
		}
	})
}
