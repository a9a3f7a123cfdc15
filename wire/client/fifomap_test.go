package client

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestFIFOMapAgreesWithAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var l fifoMap[int, int]
		model, last := map[int]int{}, 0
		t.Repeat(map[string]func(*rapid.T){
			"put": func(t *rapid.T) {
				for range rapid.IntRange(1, 4).Draw(t, "count") {
					last++
					l.put(last, -last)
					model[last] = -last
				}
			},
			"replace": func(t *rapid.T) {
				if len(model) == 0 {
					t.Skip()
				}
				key := rapid.SampledFrom(slices.Sorted(maps.Keys(l.all()))).Draw(t, "key")
				last++
				l.put(key, -last)
				model[key] = -last
			},
			"take": func(t *rapid.T) {
				key := rapid.IntRange(0, last).Draw(t, "key")
				if got, ok := l.take(key); got != model[key] || ok != (got != 0) {
					t.Fatalf("got %d and %v from %v", got, ok, model)
				}
				delete(model, key)
			},
			"remove": func(t *rapid.T) {
				key := rapid.IntRange(1, last+1).Draw(t, "key")
				there := model[key] == -key
				if l.remove(key, -key) != there {
					t.Fatalf("wrong about %v", model)
				} else if there {
					delete(model, key)
				}
			},
			"": func(t *rapid.T) {
				if l.len() != len(model) {
					t.Fatalf("it has %d entries of %v", l.len(), model)
				}
			},
		})
		if !maps.Equal(l.all(), model) {
			t.Fatalf("it holds %v, and should hold %v", l.all(), model)
		}
	})
}
