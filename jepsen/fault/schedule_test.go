package fault

import (
	"slices"
	"testing"
)

func TestSeedReplaysThePlan(t *testing.T) {
	first := Plan(7, 10, Kinds())
	if !slices.Equal(first, Plan(7, 10, Kinds())) || slices.Equal(first, Plan(8, 10, Kinds())) {
		t.Errorf("the plan must depend on the seed, and on nothing else: %v", first)
	}
}

func TestPlansUseEveryKindAloneAndMixedAndDestroyOneCopyAtMost(t *testing.T) {
	alone, mixed := map[Kind]bool{}, map[Kind]bool{}
	for seed := range uint64(200) {
		plan, destroyed := Plan(seed, 10, Kinds()), 0
		for _, f := range plan {
			if f.Kind.destroys() {
				destroyed++
			}
			if slices.ContainsFunc(plan, func(g Fault) bool { return g != f && g.At < f.At+f.Length && f.At < g.At+g.Length }) {
				mixed[f.Kind] = true
			} else {
				alone[f.Kind] = true
			}
		}
		if len(plan) != 10 || destroyed > 1 {
			t.Fatalf("seed %d: %v", seed, plan)
		}
	}
	for _, kind := range Kinds() {
		if !alone[kind] || !mixed[kind] || injectors[kind] == nil {
			t.Errorf("%s: alone %v, mixed %v, implemented %v", kind, alone[kind], mixed[kind], injectors[kind] != nil)
		}
	}
}
