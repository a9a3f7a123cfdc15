package auth

import (
	"slices"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
)

// joined returns every name of up to length of the segments.
func joined(length int, segments ...string) []string {
	all := slices.Clone(segments)
	if length > 1 {
		for _, rest := range joined(length-1, segments...) {
			for _, first := range segments {
				all = append(all, first+"."+rest)
			}
		}
	}
	return all
}

func TestPatternsAgreeWithMatching(t *testing.T) {
	patterns := []string{">"}
	for _, p := range joined(2, "a", "b", "*", "**") {
		patterns = append(patterns, p, p+">", p+".>", p+".a")
	}
	names, matches := joined(6, "a", "b", "other"), map[string][]bool{}
	for _, p := range patterns {
		matches[p] = make([]bool, len(names))
		for i, name := range names {
			matches[p][i] = message.MatchTopic(p, name)
		}
	}
	for _, outer := range patterns {
		for _, inner := range patterns {
			shared, escapes := false, false
			for i, matched := range matches[inner] {
				shared, escapes = shared || matched && matches[outer][i], escapes || matched && !matches[outer][i]
			}
			if got := overlaps(segmentsOf(outer), segmentsOf(inner)); got != shared {
				t.Errorf("%s overlaps %s: %v", outer, inner, got)
			}
			if got := covers(segmentsOf(outer), segmentsOf(inner)); got && escapes || !got && (outer == inner || outer == ">") && inner[0] != '*' {
				t.Errorf("%s covers %s: %v", outer, inner, got)
			}
		}
	}
}

func TestWildcardHasOnlyTheRightsOfAllThatItCanMatch(t *testing.T) {
	const read, both = settings.Read, settings.Read | settings.Write
	grants := func(yield func(string, settings.Roles) bool) {
		_ = yield("prices.eu.secret.>", settings.Roles{{Role: "other", Rights: both}}) &&
			yield("prices.us.>", settings.Roles{{Role: "app", Rights: read}}) &&
			yield("prices.>", settings.Roles{{Role: "app", Rights: both}})
	}
	for pattern, want := range map[string]settings.Rights{
		"prices.asia.>": both, "prices.eu.*": both, "prices.*": both, "prices.us.**": read, "prices.*.oil": read,
		"prices.>": 0, "prices.eu.>": 0, "prices.*.*.*": 0, "*.asia": 0, ">": 0, "news.>": 0, "prices.**.x": 0,
	} {
		if got := (Identity{Roles: []string{"app"}}).RightsOnPattern(pattern, grants); got != want {
			t.Errorf("%s: %v, want %v", pattern, got, want)
		}
	}
}
