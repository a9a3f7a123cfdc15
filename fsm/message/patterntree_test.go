package message_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/quoratemq/quorate/fsm/message"
)

func TestPatternTreeAgreesWithMatchTopic(t *testing.T) {
	dotted := func(parts ...string) *rapid.Generator[string] {
		return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(parts), 1, 5), func(s []string) string { return strings.Join(s, ".") })
	}
	rapid.Check(t, func(t *rapid.T) {
		// The long prefix puts the rest on both sides of the tree's deepest level.
		prefix := rapid.SampledFrom([]string{"", strings.Repeat("x.", 14)}).Draw(t, "prefix")
		var tree message.PatternTree[string]
		patterns := map[string]bool{}
		for range 60 {
			pattern := prefix + dotted("a", "b", "*", "**", "").Draw(t, "pattern") + rapid.SampledFrom([]string{"", ">", ".>"}).Draw(t, "tail")
			if patterns[pattern] {
				tree.Remove(pattern)
				delete(patterns, pattern)
			} else {
				tree.Add(pattern, pattern)
				patterns[pattern] = true
			}
			name := prefix + dotted("a", "b", "ab", "").Draw(t, "name")
			want := slices.DeleteFunc(slices.Sorted(maps.Keys(patterns)), func(p string) bool { return !message.MatchTopic(p, name) })
			got, _ := tree.Matching(nil, name, time.Hour)
			if slices.Sort(got); !slices.Equal(got, want) {
				t.Fatalf("%q matches %q, want %q", name, got, want)
			}
		}
		for pattern := range patterns {
			tree.Remove(pattern)
		}
		if !tree.Empty() {
			t.Fatal("nodes outlive their patterns")
		}
	})
}
