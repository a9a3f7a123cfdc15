package dedup

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// TestIndexAgreesWithAList starts just short of where a bucket's serial wraps around.
func TestIndexAgreesWithAList(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	k := Index{first: 1<<32 - 2*keysPerBlock}
	var list []Entry
	latest := map[Digest]int64{}
	pick := func() Digest { return Digest{High: random.Uint64N(2), Low: random.Uint64N(4000)} }
	// The phases grow, churn, empty and grow again. So many steps in a hundred add a key, and the others drop some.
	for phase, shape := range []struct{ adding, dropped int }{{100, 1}, {70, 1}, {50, 1}, {10, 4}, {60, 1}} {
		frozen, frozenList := k.Freeze(), slices.Clone(list)
		for step := range 6000 {
			if random.IntN(100) < shape.adding {
				entry := Entry{Digest: pick(), At: int64(phase*6000 + step)}
				k.Add(entry)
				list, latest[entry.Digest] = append(list, entry), entry.At
			} else {
				for range min(shape.dropped, len(list)) {
					if k.Oldest() != list[0] {
						t.Fatalf("the oldest is %v, want %v", k.Oldest(), list[0])
					}
					if k.DropOldest(); latest[list[0].Digest] == list[0].At {
						delete(latest, list[0].Digest)
					}
					list = list[1:]
				}
			}
			d := pick()
			want, known := latest[d]
			if at, ok := k.Latest(d); at != want || ok != known || k.count != len(list) {
				t.Fatalf("phase %d, step %d: got %d %t of %d keys, want %d %t of %d", phase, step, at, ok, k.count, want, known, len(list))
			}
		}
		if !slices.Equal(slices.Concat(slices.Collect(frozen)...), frozenList) {
			t.Fatalf("phase %d changed a frozen copy", phase)
		}
	}
}
