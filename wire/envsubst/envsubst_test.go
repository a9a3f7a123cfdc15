package envsubst

import (
	"strings"
	"testing"
)

func TestExpand(t *testing.T) {
	t.Setenv("TEST_A", "one")
	t.Setenv("test_b2", "${TEST_A}")
	t.Setenv("TEST_EMPTY", "")
	for text, want := range map[string]string{
		"":                        "",
		"${TEST_A}":               "one",
		"x${TEST_A}${TEST_A}y":    "xoneoney",
		"${test_b2}":              "${TEST_A}",
		"$${TEST_A}":              "${TEST_A}",
		"pa$$word$":               "pa$$word$",
		"$argon2id$v=19$m=1$A$B":  "$argon2id$v=19$m=1$A$B",
		"${u}app-${TEST_A}":       "${u}app-one",
		"$ecret and 100%SURE%too": "$ecret and 100%SURE%too",
	} {
		if got, err := Expand(text); got != want || err != nil {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"hunter2${TEST_UNSET}": "TEST_UNSET is not set",
		"${TEST_EMPTY}":        "TEST_EMPTY is not set, or is empty",
		"${TEST_A:-hunter2}":   "is written ${NAME}",
		"${env:TEST_A}":        "is written ${NAME}",
		"${hunter2":            "is written ${NAME}",
		"${}":                  "is written ${NAME}",
		"$TEST_A":              "is written ${NAME}",
		"$(TEST_A)":            "is written ${NAME}",
		"%TEST_A%":             "is written ${NAME}",
	} {
		if got, err := Expand(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %q, %v; want the error %q", text, got, err, want)
		}
	}
}

func FuzzEscape(f *testing.F) {
	for _, seed := range []string{"${A}", "$${A}", "$$${", "${u}${u}", "$", "a${"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = Expand(text)
		escaped := Escape(text)
		if got, err := Expand(escaped); got != text && !IsPlaceholder(escaped) {
			t.Errorf("%q, escaped as %q, reads as %q, %v", text, escaped, got, err)
		}
	})
}
