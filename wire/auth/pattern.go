package auth

import "strings"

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
