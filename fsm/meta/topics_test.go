package meta

import (
	"slices"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
)

func TestTopicsAreThoseThatMatch(t *testing.T) {
	names := []string{"a", "a-", "a.b", "a.b.c", "a.c", "aa", "ab", "ab.c", "b", "b.b"}
	var c Catalog
	for _, name := range names {
		for _, kind := range []message.DestinationKind{message.Queue, message.Topic} {
			d := message.Destination{Kind: kind, Name: name}
			c.byName = c.byName.with(d, &Destination{Name: d, changed: 1})
		}
	}
	for _, pattern := range []string{">", "*", "a>", "a.>", "a.*", "a.b>", "ab>", "*.b", "**.c", "b>", "c>", "ab"} {
		var got []string
		for d := range c.Topics(pattern, 0) {
			got = append(got, d.Name.Name)
		}
		want := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !message.MatchTopic(pattern, name) })
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", pattern, got, want)
		}
	}
}
