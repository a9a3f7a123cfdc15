package codec

import (
	"strings"
	"testing"
)

func TestSectionsAreLeftOutWhileEmptyAndNeverSkipped(t *testing.T) {
	section := func(tag uint64) Section[*[3]string] {
		return Section[*[3]string]{
			Tag:  tag,
			Used: func(s *[3]string) bool { return s[tag] != "" },
			Code: func(s *[3]string, f *Coder) {
				if f.Reading() {
					s[tag] = string(f.In.Next(1))
				} else {
					f.Out = append(f.Out, s[tag]...)
				}
			},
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
		r := NewReader(Append(nil, Sections(newer, &c.state)))
		r.Fields(Sections(c.reader, &got))
		if err := r.Finish(); c.failure == "" && (err != nil || got != c.state) || c.failure != "" && (err == nil || !strings.Contains(err.Error(), c.failure)) {
			t.Errorf("%q was read as %q, %v", c.state, got, err)
		}
	}
}
