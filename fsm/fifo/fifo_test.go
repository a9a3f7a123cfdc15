package fifo

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestQueueAgreesWithASlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var q Queue[int]
		var model []int
		items := rapid.SliceOfN(rapid.IntRange(1, 99), 0, 8)
		t.Repeat(map[string]func(*rapid.T){
			"push": func(t *rapid.T) {
				for _, item := range items.Draw(t, "items") {
					q.Push(item)
					model = append(model, item)
				}
			},
			"pop": func(t *rapid.T) {
				if len(model) == 0 {
					t.Skip()
				}
				if first, popped := q.First(), q.Pop(); first != model[0] || popped != model[0] {
					t.Fatalf("got %d and %d from %v", first, popped, model)
				}
				model = model[1:]
			},
			"drop": func(t *rapid.T) {
				n := rapid.IntRange(0, len(model)).Draw(t, "n")
				q.Drop(n)
				model = model[n:]
			},
			"prepend": func(t *rapid.T) {
				front := items.Draw(t, "items")
				q.Prepend(front)
				model = slices.Concat(front, model)
			},
			"extract": func(t *rapid.T) {
				want := slices.DeleteFunc(slices.Clone(model), func(n int) bool { return n%3 != 0 })
				matches := func(n int) bool { return n%3 == 0 }
				if got := q.Extract(matches); !slices.Equal(got, want) {
					t.Fatalf("got %v from %v", got, model)
				}
				model = slices.DeleteFunc(model, matches)
			},
			"": func(t *rapid.T) {
				if q.Len() != len(model) || !slices.Equal(q.Items(), model) {
					t.Fatalf("it holds %v, and should hold %v", q.Items(), model)
				}
				if kept := slices.DeleteFunc(slices.Clone(q.slots[:cap(q.slots)]), func(n int) bool { return n == 0 }); len(kept) != len(model) {
					t.Fatalf("it refers to %v, and holds %v", kept, model)
				}
			},
		})
	})
}

func TestSteadyUseAllocatesNothingAndABurstIsLetGo(t *testing.T) {
	var q Queue[int]
	for i := range 100 {
		q.Push(i)
	}
	if allocations := testing.AllocsPerRun(5, func() {
		for range 10_000 {
			q.Push(q.Pop())
		}
	}); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
	for i := range keptSlots {
		q.Push(i)
	}
	if q.Drop(q.Len()); cap(q.slots) > 0 {
		t.Errorf("an empty queue keeps %d slots", cap(q.slots))
	}
}
