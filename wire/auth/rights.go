package auth

import (
	"iter"
	"strings"

	"github.com/quoratemq/quorate/fsm/settings"
)

// AllRights is what an admin has everywhere.
const AllRights = settings.Read | settings.Write | settings.Create

// RightsOnPattern returns the rights that the user's roles have on every topic
// that a wildcard can match, now or later. grants yields the names and patterns
// that set roles, the most specific first.
func (id Identity) RightsOnPattern(pattern string, grants iter.Seq2[string, settings.Roles]) settings.Rights {
	wanted, rights := segmentsOf(pattern), AllRights
	for name, roles := range grants {
		given := segmentsOf(name)
		if !overlaps(given, wanted) {
			continue
		}
		if rights &= roles.RightsOf(id.Roles); rights == 0 || covers(given, wanted) {
			return rights
		}
	}
	return 0 // it can match a topic on which nothing is granted
}

// A pattern is a list of segments, each a literal or one of these.
const (
	oneSegment  = "*"
	anySegments = ">" // none or more
)

// segmentsOf rewrites a pattern of message.MatchTopic with those two wildcards alone.
func segmentsOf(pattern string) (list []string) {
	pattern, open := strings.CutSuffix(pattern, ">")
	for segment := range strings.SplitSeq(pattern, ".") {
		if segment == "**" {
			list = append(list, oneSegment, anySegments)
		} else {
			list = append(list, segment)
		}
	}
	if !open {
		return list
	}
	if last := &list[len(list)-1]; *last == "" {
		*last = oneSegment
	}
	return append(list, anySegments)
}

// overlaps reports whether some name matches both patterns.
func overlaps(a, b []string) bool {
	return align(a, b, true, func(x, y string) bool { return x == y || x == oneSegment || y == oneSegment })
}

// covers reports whether outer matches every name that inner does. It errs
// towards false, for patterns that agree only by counting segments.
func covers(outer, inner []string) bool {
	return align(outer, inner, false, func(x, y string) bool { return x == y || x == oneSegment && y != anySegments })
}

// align reports whether two patterns can be walked to their ends together. a's
// anySegments absorbs any of b's segments, and b's does the same if mutual.
func align(a, b []string, mutual bool, fits func(x, y string) bool) bool {
	// row[j] says whether a[i:] aligns with b[j:], and below is the row of i+1.
	row, below := make([]bool, len(b)+1), make([]bool, len(b)+1)
	for i := len(a); i >= 0; i-- {
		for j := len(b); j >= 0; j-- {
			inA, inB := i < len(a), j < len(b)
			switch {
			case inA && a[i] == anySegments, mutual && inB && b[j] == anySegments:
				row[j] = inA && below[j] || inB && row[j+1]
			case inA && inB:
				row[j] = fits(a[i], b[j]) && below[j+1]
			default:
				row[j] = !inA && !inB
			}
		}
		row, below = below, row
	}
	return below[0]
}
