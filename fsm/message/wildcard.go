package message

import "strings"

// MatchTopic reports whether the topic name matches pattern. Both are made of
// segments with dots between them. In a pattern, "*" is one segment and "**" is
// one or more; "a>" is a and everything below it, and "a.>" only what is below.
// A temporary topic matches nothing but its own name.
//
// The time taken is at most the product of the two lengths.
func MatchTopic(pattern, name string) bool {
	if pattern == name {
		return true
	}
	if strings.HasPrefix(name, TemporaryPrefix) || strings.HasPrefix(pattern, TemporaryPrefix) {
		return false
	}
	pattern, openEnded := strings.CutSuffix(pattern, ">")

	// After a mismatch only the latest "**" need take one more segment: whatever
	// an earlier one could absorb, the latest can too.
	p, n := 0, 0
	retryP, retryN := -1, 0
	for n <= len(name) {
		if p > len(pattern) && openEnded {
			return true
		}
		if p <= len(pattern) {
			want, nextP := segment(pattern, p)
			got, nextN := segment(name, n)
			bareTail := openEnded && p == len(pattern)
			if want == "**" {
				retryP, retryN = nextP, nextN
			}
			if want == got || want == "*" || want == "**" || bareTail {
				p, n = nextP, nextN
				continue
			}
		}
		if retryP < 0 {
			return false
		}
		_, retryN = segment(name, retryN)
		p, n = retryP, retryN
	}
	return p > len(pattern)
}

// segment returns the segment that starts at s[start] and where the next one
// starts, which is past len(s) after the last.
func segment(s string, start int) (text string, next int) {
	text, _, _ = strings.Cut(s[start:], ".")
	return text, start + len(text) + 1
}

func wellFormedPattern(pattern string) bool {
	for part := range strings.SplitSeq(strings.TrimSuffix(pattern, ">"), ".") {
		if part != "*" && part != "**" && strings.ContainsAny(part, "*>") {
			return false
		}
	}
	return true
}
