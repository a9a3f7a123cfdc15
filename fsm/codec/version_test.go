package codec

import (
	"strings"
	"testing"
)

func TestSectionsAreLeftOutWhileEmptyAndNeverSkipped(t *testing.T) {
	section := func(tag uint64) Section[*[3]string] {
		return Section[*[3]string]{
			Tag:    tag,
			Append: func(dst []byte, from *[3]string) []byte { return append(dst, from[tag]...) },
			Read:   func(r *Reader, into *[3]string) { into[tag] = string(r.Next(1)) },
		}
	}
	newer := []Section[*[3]string]{section(1), section(2)}
	older := newer[:1]
	for _, c := range []struct {
		state   [3]string
		reader  []Section[*[3]string]
		failure string
	}{
		{[3]string{}, older, ""},
		{[3]string{1: "a"}, older, ""},
		{[3]string{2: "b"}, newer, ""},
		{[3]string{1: "a", 2: "b"}, newer, ""},
		{[3]string{1: "a", 2: "b"}, older, "section 2"},
		{[3]string{1: "longer"}, newer, "section 1"},
	} {
		var got [3]string
		r := NewReader(AppendSections(nil, newer, &c.state))
		ReadSections(r, c.reader, &got)
		if err := r.Finish(); c.failure == "" && (err != nil || got != c.state) || c.failure != "" && (err == nil || !strings.Contains(err.Error(), c.failure)) {
			t.Errorf("%q was read as %q, %v", c.state, got, err)
		}
	}
}
