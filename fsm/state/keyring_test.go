package state

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// TestKeyringAgreesWithAList starts just short of where a bucket's serial wraps around.
func TestKeyringAgreesWithAList(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	k := keyring{first: 1<<32 - 2*keysPerBlock}
	var list []remembered
	latest := map[digest]int64{}
	pick := func() digest { return digest{high: random.Uint64N(2), low: random.Uint64N(4000)} }
	// The phases grow, churn, empty and grow again. So many steps in a hundred add a key, and the others drop some.
	for phase, shape := range []struct{ adding, dropped int }{{100, 1}, {70, 1}, {50, 1}, {10, 4}, {60, 1}} {
		frozen, frozenList := k.freeze(), slices.Clone(list)
		for step := range 6000 {
			if random.IntN(100) < shape.adding {
				entry := remembered{digest: pick(), at: int64(phase*6000 + step)}
				k.add(entry)
				list, latest[entry.digest] = append(list, entry), entry.at
			} else {
				for range min(shape.dropped, len(list)) {
					if k.oldest() != list[0] {
						t.Fatalf("the oldest is %v, want %v", k.oldest(), list[0])
					}
					if k.dropOldest(); latest[list[0].digest] == list[0].at {
						delete(latest, list[0].digest)
					}
					list = list[1:]
				}
			}
			d := pick()
			want, known := latest[d]
			if at, ok := k.latest(d); at != want || ok != known || k.count != len(list) {
				t.Fatalf("phase %d, step %d: got %d %t of %d keys, want %d %t of %d", phase, step, at, ok, k.count, want, known, len(list))
			}
		}
		if !slices.Equal(slices.Collect(frozen), frozenList) {
			t.Fatalf("phase %d changed a frozen copy", phase)
		}
	}
}
