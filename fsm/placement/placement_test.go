package placement

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/quoratemq/quorate/fsm/meta"
)

func TestAHundredNodesStayBalancedThroughJoinsAndDeaths(t *testing.T) {
	for _, zones := range []int{0, 4} {
		t.Run(fmt.Sprint(zones, " zones"), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(5, uint64(zones)))
			w := newWorld(t, 100, 1000, zones)
			w.settle()
			for event := range 16 {
				loads, _ := w.shares()
				var needed int
				if victim := name(random.IntN(w.joined)); random.IntN(2) == 0 && w.nodes[victim] == Up {
					w.nodes[victim], needed = Dead, loads[victim]
				} else {
					needed = 3000 / (len(loads) + 1)
					w.join(map[bool]string{true: fmt.Sprint(random.IntN(4))}[zones > 0])
				}
				w.round()
				if got := w.moving(); got == 0 || got > MaxMoves(w.layout) {
					t.Fatalf("event %d: %d groups move at once", event, got)
				}
				copied := w.settle()
				w.checkWhole(5, zones)
				loads, leads := w.shares()
				// Zones limit where a dead node's replicas can go, so evenness takes further moves.
				slack := map[bool]int{false: needed / 10, true: needed / 2}[zones > 0]
				if spread(loads) > 1 || spread(leads) > 1 || copied > needed+slack {
					t.Fatalf("event %d: replicas differ by %d and leaders by %d, after %d moves where %d were needed", event, spread(loads), spread(leads), copied, needed)
				}
			}
		})
	}
}

// Whatever happens in the middle of moves, no step may cost a majority, and the cluster ends up whole.
func TestAnyHistoryEndsWhole(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		w := newWorld(rt, rapid.IntRange(1, 7).Draw(rt, "nodes"), rapid.IntRange(1, 6).Draw(rt, "partitions"), rapid.IntRange(0, 3).Draw(rt, "zones"))
		for range rapid.IntRange(0, 40).Draw(rt, "events") {
			id := rapid.SampledFrom(w.layout.Members).Draw(rt, "node").ID
			switch rapid.IntRange(0, 5).Draw(rt, "event") {
			case 0:
				w.join("")
			case 1:
				w.nodes[id] = rapid.SampledFrom([]Liveness{Up, Up, Silent, Dead}).Draw(rt, "liveness")
			case 2:
				w.setState(id, meta.NodeState(rapid.IntRange(0, 2).Draw(rt, "state")))
			case 3:
				g := rapid.SampledFrom(w.layout.Groups).Draw(rt, "group")
				if r, holds := g.On(id); holds && len(w.quorate(g.ID)) == len(g.Replicas) && len(g.Replicas) > 2 {
					w.lost[g.ID] = append(w.lost[g.ID], r.ReplicaID)
				}
			}
			for range rapid.IntRange(0, 4).Draw(rt, "rounds") {
				w.round()
			}
		}
		for _, m := range w.layout.Members {
			w.nodes[m.ID] = Up
			w.setState(m.ID, meta.Active)
		}
		for len(w.layout.Members) < 5 {
			w.join("")
		}
		w.settle()
		w.checkWhole(5, 0)
	})
}

func TestASilentNodeKeepsItsPlaceAndADeadOneIsReplaced(t *testing.T) {
	w := newWorld(t, 5, 5, 0)
	w.nodes["n000"] = Silent
	if w.join(""); w.round() {
		t.Fatal("something moved during the grace period")
	}
	w.nodes["n000"] = Dead
	w.settle()
	w.checkWhole(5, 0)
	w.nodes["n000"] = Up
	w.settle()
	if loads, _ := w.shares(); spread(loads) > 1 {
		t.Errorf("after its return the loads are %v", loads)
	}
}

func TestADeadReplicaIsKeptWhenNoNodeCanReplaceIt(t *testing.T) {
	w := newWorld(t, 3, 3, 0)
	w.nodes["n000"] = Dead
	w.settle()
	w.nodes["n000"] = Up
	if copied := w.settle(); copied != 0 {
		t.Errorf("%d replicas were rebuilt", copied)
	}
	w.checkWhole(3, 0)
}

func TestTheGroupWithTheFewestCopiesGoesFirst(t *testing.T) {
	w := newWorld(t, 6, 12, 0)
	w.setState("n000", meta.Draining)
	last := w.layout.Groups[12]
	w.lost[12] = []meta.ReplicaID{last.Replicas[0].ReplicaID}
	if w.round(); w.layout.Groups[12].Replicas[0].State != meta.Lost || w.moving() != MaxMoves(w.layout) {
		t.Errorf("%d groups move, and the damaged one is %+v", w.moving(), w.layout.Groups[12])
	}
}

func TestDamageIsNotGivenUpWithoutASoundMajority(t *testing.T) {
	w := newWorld(t, 3, 1, 0)
	v := w.view()
	g := v.Groups[1]
	g.Running, g.Lost = g.Running[:1], g.Running[1:]
	v.Groups[1] = g
	if a := Plan(w.layout, v, true); !a.Empty() {
		t.Errorf("planned %+v", a)
	}
}

func TestAMoveToAFailingDiskHoldsUpNoRepair(t *testing.T) {
	w := newWorld(t, 3, 6, 0)
	w.join("")
	w.round()
	w.lost[0] = []meta.ReplicaID{{Node: "n002"}}
	v := w.view()
	if a := Plan(w.layout, v, true); !a.Empty() {
		t.Fatalf("beyond the limit of moves: %+v", a)
	}
	for id, g := range v.Groups {
		g.Failing = []meta.ReplicaID{{Node: "n003", Number: w.layout.Version}}
		v.Groups[id] = g
	}
	if a := Plan(w.layout, v, true); len(a.Groups) == 0 || a.Groups[0].Replicas[2].State != meta.Lost {
		t.Errorf("planned %+v", a)
	}
}

func TestNothingMovesWhilePausedOrManyAreDown(t *testing.T) {
	for what, hold := range map[string]func(*world){
		"paused":    func(w *world) { w.amend(meta.Amend{TogglePause: true}) },
		"many down": func(w *world) { w.nodes["n003"] = Silent },
	} {
		w := newWorld(t, 5, 5, 0)
		w.nodes["n000"] = Dead
		if hold(w); w.settle() != 0 || w.moving() != 0 {
			t.Errorf("%s: replicas moved", what)
		}
	}
}

func TestWithoutRebalanceOnlyMissingReplicasAreAdded(t *testing.T) {
	w := newWorld(t, 1, 4, 0)
	w.rebalance = false
	w.join("")
	w.join("")
	if copied := w.settle(); copied != 8 {
		t.Errorf("growth copied %d replicas", copied)
	}
	if w.join(""); w.round() {
		t.Error("a fourth node was given something")
	}
}

func TestNamedPartitionsStayOnTheirNodes(t *testing.T) {
	w := newWorld(t, 6, 2, 0)
	allowed := []string{"n001", "n002", "n003"}
	w.amend(meta.Amend{Groups: Create(w.layout, w.view(), slices.Repeat([]meta.Group{{Name: "p", Want: 2, Allowed: allowed}}, 6)...)})
	w.setState("n002", meta.Removing)
	w.join("")
	w.settle()
	w.checkWhole(5, 0)
	for _, g := range w.layout.Groups[3:] {
		if got := slices.Sorted(slices.Values(g.Nodes())); !slices.Equal(got, []string{"n001", "n003"}) {
			t.Errorf("partition %d is on %v", g.ID, got)
		}
	}
	// The last copy never goes.
	w.setState("n001", meta.Removing)
	w.setState("n003", meta.Removing)
	if w.settle(); len(w.layout.Groups[3].Replicas) != 1 || !w.layout.HasRemoved("n002") {
		t.Errorf("layout is %+v", w.layout)
	}
}

func TestAPinnedLeaderStays(t *testing.T) {
	w := newWorld(t, 3, 3, 0)
	for _, g := range w.layout.Groups[1:] {
		g.Preferred, g.Pinned = "n000", true
		w.amend(meta.Amend{Groups: []meta.Group{g}})
	}
	if w.round() {
		t.Error("an operator's choice was overruled")
	}
	w.setState("n000", meta.Draining)
	w.settle()
	if _, leads := w.shares(); leads["n000"] != 0 {
		t.Errorf("after a drain the leaders are %v", leads)
	}
}

func TestOnlyASeatThatWasGivenUpIsRemovedAsAStranger(t *testing.T) {
	w := newWorld(t, 3, 1, 0)
	w.join("")
	for number, want := range map[uint64]Action{1: Remove, 2: Wait} {
		v := w.view().Groups[1]
		v.Nonvoters = []meta.ReplicaID{{Node: "n003", Number: number}}
		if got := Next(w.layout, &w.layout.Groups[1], v); got.Action != want {
			t.Errorf("replica %d under layout 1: %+v", number, got)
		}
	}
}

func TestPlanIsRepeatableAndChangesNothing(t *testing.T) {
	w := newWorld(t, 9, 40, 2)
	w.nodes["n004"] = Dead
	for w.join("2"); w.round(); {
		before := w.layout.Append(nil, w.layout.Format())
		if !reflect.DeepEqual(Plan(w.layout, w.view(), true), Plan(w.layout, w.view(), true)) || !slices.Equal(before, w.layout.Append(nil, w.layout.Format())) {
			t.Fatal("two plans differ, or the layout was modified")
		}
	}
	w.checkWhole(5, 3)
}
