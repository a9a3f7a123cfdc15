package session

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/quoratemq/quorate/fsm/message"
)

func TestLineupAgreesWithAList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var l lineup
		var model []*holding
		ids := rapid.Map(rapid.ByteMax(5), func(b byte) message.ID { return message.ID{b} })
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				for _, id := range rapid.SliceOfN(ids, 1, 4).Draw(t, "IDs") {
					model = append(model, &holding{id: id})
					l.add(model[len(model)-1])
				}
			},
			"find": func(t *rapid.T) {
				id := ids.Draw(t, "ID")
				at := slices.IndexFunc(model, func(h *holding) bool { return h.id == id })
				if got := l.find(id); slices.Index(model, got) != at || at < 0 && got != nil {
					t.Fatalf("it found holding %d, and the oldest is %d", slices.Index(model, got), at)
				}
			},
			"remove": func(t *rapid.T) {
				if len(model) == 0 {
					t.Skip()
				}
				at := rapid.IntRange(0, len(model)-1).Draw(t, "at")
				l.remove(model[at])
				model = slices.Delete(model, at, at+1)
			},
			"": func(t *rapid.T) {
				left := slices.Clone(model)
				l.each(func(h *holding) bool {
					at := slices.Index(left, h)
					if at < 0 {
						t.Fatal("it yields a holding twice, or one that has left")
					}
					left = slices.Delete(left, at, at+1)
					return true
				})
				if len(left) > 0 || l.empty() != (len(model) == 0) {
					t.Fatalf("%d of %d are missing, and empty says %v", len(left), len(model), l.empty())
				}
			},
		})
	})
}
