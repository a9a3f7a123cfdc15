package ordered

import (
	"cmp"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

type pair struct{ k, value uint64 }

func (p pair) OrderKey() Key { return Key{Major: p.k / 100, Minor: p.k % 100} }

// TestSet compares a Set with a sorted slice. It changes runs of keys, so that blocks fill, split and empty.
func TestSet(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var list, frozen Set[pair]
		var want, wantFrozen []pair
		var version uint64
		search := func(k uint64) (int, bool) {
			return slices.BinarySearchFunc(want, k, func(p pair, k uint64) int { return cmp.Compare(p.k, k) })
		}
		run := func(t *rapid.T) (keys []uint64) {
			first, stride := rapid.Uint64Range(0, 3000).Draw(t, "first"), rapid.Uint64Range(1, 7).Draw(t, "stride")
			for i := range rapid.SampledFrom([]uint64{1, 20, blockSize, 2*blockSize + 1}).Draw(t, "length") {
				keys = append(keys, first+i*stride)
			}
			if rapid.Bool().Draw(t, "descending") {
				slices.Reverse(keys)
			}
			return keys
		}
		t.Repeat(map[string]func(*rapid.T){
			"insert": func(t *rapid.T) {
				version++
				for _, k := range run(t) {
					p := pair{k: k, value: version}
					list.Insert(p)
					if i, found := search(k); found {
						want[i] = p
					} else {
						want = slices.Insert(want, i, p)
					}
				}
			},
			"remove": func(t *rapid.T) {
				for _, k := range run(t) {
					got, ok := list.Remove(pair{k: k}.OrderKey())
					i, found := search(k)
					if ok != found || found && got != want[i] {
						t.Fatalf("remove(%d) = %v, %t", k, got, ok)
					} else if found {
						want = slices.Delete(want, i, i+1)
					}
				}
			},
			"seek": func(t *rapid.T) {
				k := rapid.Uint64Range(0, 7000).Draw(t, "key")
				i, found := search(k)
				got, ok := list.Ceiling(pair{k: k}.OrderKey())
				_, exact := list.Get(pair{k: k}.OrderKey())
				if exact != found || ok != (i < len(want)) || ok && got != want[i] ||
					!slices.Equal(slices.Collect(list.From(pair{k: k}.OrderKey())), want[i:]) {
					t.Fatalf("seeking %d found %v, %t", k, got, ok)
				}
			},
			"take from the front": func(t *rapid.T) {
				for range min(len(run(t)), len(want)) {
					if got := *list.Front(); got != want[0] {
						t.Fatalf("the front is %v, not %v", got, want[0])
					}
					list.DropFront()
					want = want[1:]
				}
			},
			"cut": func(t *rapid.T) {
				keys := run(t)
				first, last := slices.Min(keys), slices.Max(keys)
				from, _ := search(first)
				to, _ := search(last + 1)
				// It takes the frozen copy's place, and so must not change with the list either.
				frozen, wantFrozen = list.Cut(pair{k: first}.OrderKey(), pair{k: last}.OrderKey()), slices.Clone(want[from:to])
				want = slices.Delete(want, from, to)
			},
			"renumber": func(*rapid.T) {
				list.Rewrite(func(p *pair) { p.k += 50 })
				for i := range want {
					want[i].k += 50
				}
			},
			"freeze": func(*rapid.T) { frozen, wantFrozen = list.Freeze(), slices.Clone(want) },
			"": func(t *rapid.T) {
				if list.count != len(want) || !slices.Equal(slices.Collect(list.All()), want) {
					t.Fatalf("the list differs from the slice")
				}
				if frozen.count != len(wantFrozen) || !slices.Equal(slices.Collect(frozen.All()), wantFrozen) {
					t.Fatalf("a frozen copy changed")
				}
				for _, b := range list.blocks {
					if len(b.items) == 0 || len(b.items) > blockSize {
						t.Fatalf("a block has %d items", len(b.items))
					}
				}
			},
		})
	})
}

// A consumer that acknowledges one message for each that it gets keeps its unacknowledged list at one length.
func TestSteadyListIsNotCopiedOnEveryInsert(t *testing.T) {
	for length := uint64(blockSize / 4); length <= 2*blockSize; length++ {
		var list Set[pair]
		var next uint64
		turn := func() {
			for range 1000 {
				list.Insert(pair{k: next})
				if next++; next > length {
					list.Remove(pair{k: next - length - 1}.OrderKey())
				}
			}
		}
		if allocations := testing.AllocsPerRun(1, turn); allocations > 100 {
			t.Fatalf("at length %d, 1000 inserts allocated %v times", length, allocations)
		}
	}
}
