package meta

import (
	"bytes"
	"fmt"
	"maps"
	"math/bits"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
)

func set(name string, pairs ...string) Configure {
	c := Configure{Destination: queue(name), Limit: 99}
	for _, pair := range pairs {
		if key, text, given := strings.Cut(pair, "="); !given {
			c.Unset = append(c.Unset, key)
		} else if err := c.Set.Set(key, text); err != nil {
			panic(err)
		}
	}
	return c
}

// furnished has the pool as partition 1, "ledger" as 2, and 3 in memory.
func furnished() *State {
	return stateOf([]Command{RecordBootstrap{Plan("c", nodes(1), 1, 1)}, Amend{Groups: []Group{{ID: 2, Name: "ledger"}, {ID: 3, Name: "memory", InMemory: true}}}})
}

func TestAMoveTakesEffectOnlyOnceThePartitionAgrees(t *testing.T) {
	s := furnished()
	find := func() *Destination { return s.Catalog().Lookup(queue("q")) }
	s.Apply(set("q", "max_depth=1"))
	for _, released := range []bool{false, true} {
		before, move := find(), set("q", "partition=ledger", "max_depth=2")
		s.Apply(move)
		s.Apply(set(">", "compress="+fmt.Sprint(!released)))
		during := find()
		if during.Partition != 1 || during.Version != before.Version || during.Settings != before.Settings {
			t.Fatalf("while it retires it is %+v", during)
		}
		if _, err := s.Try(set("q", "suspended=true")); err == nil {
			t.Error("it was changed while it retires")
		}
		s.Apply(Conclude{queue("q"), during.Retirement.Version - 1, true})
		s.Apply(Conclude{queue("q"), during.Retirement.Version, released})
		after := find()
		if after.Version <= during.Retirement.Version || after.Settings.Compress == released || move.Placed(after) != released ||
			(after.Partition == 2) != released || (after.Settings.MaxDepth == 2) != released {
			t.Fatalf("released %v, it is %+v with %+v", released, after, after.Settings)
		}
	}
}

func TestAPolicyPlacesOnlyNewDestinations(t *testing.T) {
	s := furnished()
	for _, c := range []Command{set("a.old"), set("a.>", "in_memory=true"), set("a.new"), set("a.old", "max_depth=1"), set("a.kept", "in_memory=false")} {
		s.Apply(c)
	}
	for name, partition := range map[string]uint32{"a.old": 1, "a.new": 3, "a.kept": 1} {
		if d := s.Catalog().Lookup(queue(name)); d.Partition != partition || d.Retirement != nil || d.Settings.InMemory != (partition == 3) {
			t.Errorf("%s is %+v", name, d)
		}
	}
}

func TestAChangeOfAUserHoldsOnlyOnItsBasisAndMayBeRepeated(t *testing.T) {
	s := furnished()
	basis := s.Catalog().Revision()
	first := PutUser{User: User{Name: "a"}, Basis: basis}
	s.Apply(set("q"))
	s.Apply(first)
	if changes, err := s.Try(first); changes || err != nil {
		t.Errorf("a repeat gives %v, %v", changes, err)
	}
	for _, late := range []PutUser{{User{Name: "b"}, IfAbsent, basis}, {User{Name: "a"}, Remove, basis}} {
		if changes, err := s.Try(late); changes || err == nil {
			t.Errorf("%+v gives %v, %v", late, changes, err)
		}
	}
}

func TestAPolicyNeverPutsInMemoryWhatWasMeantForADisk(t *testing.T) {
	for name, c := range map[string]struct {
		before, after []Command // the policy for memory
		want          uint32
	}{
		"created in a partition": {after: []Command{set("a.q", "partition=ledger")}, want: 2},
		"a more specific policy": {after: []Command{set("a.*", "partition=ledger"), set("a.q")}, want: 2},
		"moved to a partition":   {[]Command{set("a.q")}, []Command{set("a.q", "partition=ledger")}, 2},
		"moved out of memory":    {after: []Command{set("a.q"), set("a.q", "partition=ledger")}, want: 2},
		"told to stay":           {[]Command{set("a.q")}, []Command{set("a.q", "partition=default")}, 1},
		"back to the pool":       {[]Command{set("a.q", "partition=ledger")}, []Command{set("a.q", "partition")}, 1},
		"no longer told":         {[]Command{set("a.q", "in_memory=false")}, []Command{set("a.q", "in_memory")}, 1},
		"asked for":              {[]Command{set("a.q")}, []Command{set("a.q", "in_memory=true")}, 3},
		"a less specific policy": {[]Command{set(">", "partition=ledger")}, []Command{set("a.q")}, 3},
	} {
		s := furnished()
		for _, command := range slices.Concat(c.before, []Command{set("a.>", "in_memory=true")}, c.after) {
			s.Apply(command)
		}
		if r := s.Catalog().Lookup(queue("a.q")).Retirement; r != nil {
			s.Apply(Conclude{queue("a.q"), r.Version, true})
		}
		if got := s.Catalog().Lookup(queue("a.q")).Partition; got != c.want {
			t.Errorf("%s: the queue is in partition %d, want %d", name, got, c.want)
		}
	}
}

func TestRefusalsChangeNothing(t *testing.T) {
	s := furnished()
	s.Apply(set("a", "aliases=x", "in_memory=true"))
	topic := set("t.>", "partition=ledger")
	topic.Destination.Kind = message.Topic
	for want, c := range map[string]Command{
		`"x" already names`:   set("b", "aliases=x"),
		`"a" already names`:   set("b", "aliases=a"),
		"no partition named":  set("b.>", "partition=memory"),
		"cannot also be":      set("a", "partition=ledger"),
		"a topic stays":       topic,
		"there is no queue:b": Configure{Destination: queue("b"), Mode: IfPresent},
		"no room":             CreateDestination{queue("b"), 1},
		"there is no user":    PutUser{User: User{Name: "u"}, Mode: IfPresent},
	} {
		if changes, err := s.Try(c); changes || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: %v, want %q", c, err, want)
		}
	}
}

func TestOnlyWhatIsAbsentIsCreated(t *testing.T) {
	s := furnished()
	for _, n := range []string{"1", "2"} {
		entry, policy := set("q", "max_depth="+n), set(">", "max_unacked="+n)
		entry.Mode, policy.Mode = IfAbsent, IfAbsent
		for _, c := range []Command{entry, policy, PutVariable{Variable{"v", n}, IfAbsent}, SetAutoCreate{n == "2", IfAbsent}} {
			if changes, err := s.Try(c); err != nil || changes != (n == "1") {
				t.Errorf("%+v: changes %v, %v", c, changes, err)
			}
			s.Apply(c)
		}
	}
}

func randomCommand(t *rapid.T, c *Catalog) Command {
	pick := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "choice") }
	name := pick("a.a", "a.b", "b.a", "b.b", "x", "y")
	setting := pick("max_depth=1", "max_depth=2", "max_depth", "dead_letter=x", "dead_letter=y", "dead_letter", "partition=ledger", "partition", "in_memory=true", "in_memory")
	d := c.Lookup(queue(name))
	switch kind := rapid.IntRange(0, 7).Draw(t, "kind"); {
	case d != nil && d.Retirement != nil && kind > 1:
		return Conclude{d.Name, d.Retirement.Version, kind > 2}
	case kind == 0:
		policy := set(pick(">", "a.*", "*.b"), setting)
		policy.Mode = Mode(rapid.IntRange(0, 3).Draw(t, "mode"))
		return policy
	case kind == 1:
		return PutUser{User: User{Name: name, Roles: []string{setting}}, Mode: Mode(rapid.IntRange(0, 3).Draw(t, "mode"))}
	case kind == 2 && d != nil:
		return Delete{d.Name, d.Created, false}
	case kind == 3:
		return CreateDestination{queue(name), 99}
	case kind == 4:
		return set(name, pick("aliases=x", "aliases=y", "aliases=x,y", "aliases"), setting)
	}
	return set(name, setting)
}

// audit derives everything anew, the slow way.
func audit(t *rapid.T, c, before *Catalog) {
	owners, load := map[message.Destination]message.Destination{}, map[uint32]int{}
	all := slices.Collect(c.ChangedSince(0))
	for _, d := range all {
		load[d.Partition]++
		for _, name := range append(d.aliases(), d.Name) {
			if _, taken := owners[name]; taken || c.Lookup(name) != d {
				t.Fatalf("%s does not name %s alone", name, d.Name)
			}
			owners[name] = d.Name
		}
	}
	for _, name := range []message.Destination{queue("x"), queue("y")} {
		if _, owned := owners[name]; owned != (c.Lookup(name) != nil) {
			t.Fatalf("%s is found though nothing has that name", name)
		}
	}
	for _, d := range all {
		if old := before.byName.get(d.Name); old != nil && old.changed != d.changed && c.OnlyGrownSince(before.revision) {
			t.Fatalf("%s changed, and connections would not be reviewed", d.Name)
		}
	}
	counted := maps.Clone(c.load)
	if maps.DeleteFunc(counted, func(_ uint32, n int) bool { return n == 0 }); !maps.Equal(load, counted) || c.Count() != len(all) {
		t.Fatalf("load is %v, want %v", counted, load)
	}
	for _, d := range all {
		want := settings.Resolve(d.Name, d.Values(), c.Policies())
		want.Partition, want.InMemory = [...]string{1: "default", 2: "ledger", 3: "default"}[d.Partition], d.Partition == 3
		if owner, ok := owners[want.DeadLetter]; owner == d.Name {
			want.DeadLetter = settings.DeadMessageQueue
		} else if ok {
			want.DeadLetter = owner
		}
		if d.Retirement == nil && !reflect.DeepEqual(*d.Settings, want) || d.Plain && !reflect.DeepEqual(*d.Settings, settings.Default()) {
			t.Fatalf("%+v has %+v, want %+v", d, d.Settings, want)
		}
		if old := before.byName.get(d.Name); old != nil && d.Version <= old.Version && (!d.Settings.Equal(old.Settings) || d.Partition != old.Partition) {
			t.Fatalf("%s changed, and its partition would not be told", d.Name)
		}
	}
}

func TestCatalogsAgreeThroughLogSnapshotsAndNews(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, restored, follower := furnished(), furnished(), new(Catalog)
		var late []byte
		for range 25 {
			before, frozen := s.Catalog(), s.Catalog().AppendSince(nil, 0)
			c := randomCommand(t, before)
			decoded, err := Decode(Encode(c))
			if err != nil {
				t.Fatal(err)
			}
			_, refusal := s.Try(c)
			s.Apply(c)
			restored.Apply(decoded)
			if refusal != nil && s.Catalog() != before || !bytes.Equal(frozen, before.AppendSince(nil, 0)) {
				t.Fatalf("%+v changed an old catalog, or was refused and had an effect", c)
			}
			audit(t, s.Catalog(), before)
			if restored, err = Restore(restored.Snapshot()); err != nil || !bytes.Equal(restored.Snapshot(), s.Snapshot()) {
				t.Fatalf("the replicas differ: %v", err)
			}
			delta := s.Catalog().AppendSince(nil, follower.Revision())
			if rapid.IntRange(0, 3).Draw(t, "delta") > 0 {
				late = delta
				continue
			}
			// Answers to calls that overlap arrive in any order.
			for _, data := range rapid.Permutation([][]byte{delta, late}).Draw(t, "order") {
				follower = follower.ReadDelta(codec.NewReader(data))
			}
			if !bytes.Equal(follower.AppendSince(nil, 0), s.Catalog().AppendSince(nil, 0)) {
				t.Fatal("the delta left the follower with another catalog")
			}
			audit(t, follower, follower)
		}
	})
}

func TestAFollowerHearsOfRemovalsHoweverFarBehind(t *testing.T) {
	s := furnished()
	for i := range keptRemovals + 2 {
		s.Apply(set(fmt.Sprint("q", i)))
	}
	var followers []*Catalog
	for d := range s.Catalog().ChangedSince(0) {
		followers = append(followers, s.Catalog())
		s.Apply(Delete{d.Name, d.Created, false})
		s.Apply(Conclude{d.Name, s.Catalog().Revision(), true})
	}
	for i, c := range followers {
		c = c.ReadDelta(codec.NewReader(s.Catalog().AppendSince(nil, c.Revision())))
		if c.Count() != 0 || !bytes.Equal(c.AppendSince(nil, 0), s.Catalog().AppendSince(nil, 0)) {
			t.Fatalf("one that had seen %d removals is left with %d destinations", i, c.Count())
		}
	}
}

func TestTheTreeStaysOrderedAndShallow(t *testing.T) {
	const count = 2000
	var root *tree
	name := func(i int) message.Destination { return queue(fmt.Sprintf("q%04d", i)) }
	for i := range count {
		root = root.with(name(i), &Destination{Name: name(i), changed: uint64(i + 1)})
	}
	for i := range count / 2 {
		root = root.with(name(i*7%(count/2)*2), nil)
	}
	c := Catalog{byName: root}
	var want []message.Destination
	for i := 1501; i < count; i += 2 {
		want = append(want, name(i))
	}
	for _, found := range [][]*Destination{slices.Collect(c.Destinations(message.Queue, "q1499")), slices.Collect(c.ChangedSince(1500))} {
		if !slices.EqualFunc(found, want, func(d *Destination, name message.Destination) bool { return d.Name == name }) {
			t.Errorf("found %d destinations, want %d in order", len(found), len(want))
		}
	}
	if root.height > 3*bits.Len(count)/2 {
		t.Errorf("the height is %d", root.height)
	}
}

func TestRebirthKeepsTheCatalogAndOutranksIt(t *testing.T) {
	s := furnished()
	for _, c := range []Command{PutUser{User: User{Name: "u"}}, set("q", "aliases=x", "max_depth=3"), set("q", "partition=ledger")} {
		s.Apply(c)
	}
	forced, _ := s.ForceNewCluster("new", "n", false)
	d := forced.Catalog().Lookup(queue("x"))
	if _, kept := forced.Catalog().User("u"); !kept || d.Settings.MaxDepth != 3 || d.Retirement != nil || d.Version <= s.Catalog().Revision() {
		t.Errorf("the queue is %+v, and the user was kept: %v", d, kept)
	}
	checkRestores(t, forced)
}

func TestOnlyACreationSparesConnectionsAReview(t *testing.T) {
	s := furnished()
	follower := new(Catalog).ReadDelta(codec.NewReader(s.Catalog().AppendSince(nil, 0)))
	guarded := set("t", "roles=ops=read")
	guarded.Destination.Kind = message.Topic
	for _, step := range []struct {
		command Command
		grown   bool
		bridges int
	}{
		{CreateDestination{Destination: queue("new"), Limit: 99}, true, 0},
		{set("bridged", "push_to=queue:a@p"), true, 1},
		{set("new", "max_depth=1"), false, 1},
		{guarded, false, 1},
		{Configure{Destination: queue("bridged"), Replace: true}, false, 0},
	} {
		before := s.Catalog().Revision()
		s.Apply(step.command)
		follower = follower.ReadDelta(codec.NewReader(s.Catalog().AppendSince(nil, before)))
		for _, c := range []*Catalog{s.Catalog(), follower} {
			if c.Revision() == before || c.OnlyGrownSince(before) != step.grown || len(c.Bridges()) != step.bridges {
				t.Errorf("after %+v: only grown is %v, with %d bridges", step.command, c.OnlyGrownSince(before), len(c.Bridges()))
			}
		}
	}
}
