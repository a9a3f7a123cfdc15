package selector

import (
	"strings"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
)

func TestQuotedNames(t *testing.T) {
	var m message.Message
	for _, name := range []string{"content-type", "in", "a`b"} {
		m.Properties.Set(name, message.String("x"))
	}
	for text, want := range map[string]bool{
		"`content-type` = 'x'": true, "`content-type` = 'y'": false, "`in` IN ('x')": true, "`a``b` LIKE 'x'": true, "`a-b` IS NULL": true,
	} {
		if s, err := Compile(text); err != nil || s.Matches(&m) != want {
			t.Errorf("%s: want %v, and the error is %v", text, want, err)
		}
	}
	if _, err := Compile("`a-b = 1"); err == nil || !strings.Contains(err.Error(), "the name has no closing quote") {
		t.Errorf("an open quote gave %v", err)
	}
}

func TestRename(t *testing.T) {
	rename := strings.NewReplacer("_", "-", "$", "`").Replace
	for text, want := range map[string]string{
		"a_b = 'a_b' AND c>1_000 OR d$e IS NULL": "`a-b` = 'a_b' AND c>1_000 OR `d``e` IS NULL",
		"a_b = 'open":                            "a_b = 'open",
		"":                                       "",
	} {
		if got := Rename(text, rename); got != want {
			t.Errorf("%s became %s, want %s", text, got, want)
		}
	}
}
