package selector_test

import (
	"errors"
	"math"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/selector"
	"github.com/quoratemq/quorate/jepsen/harness/allocation"
)

func sample() *message.Message {
	return &message.Message{
		ID:   message.NewID(1700000000000, [16]byte{10: 0xFF, 11: 0xFF, 127, 0, 0, 1}, 4000, 7),
		Type: "order", Priority: 6, Persistent: true,
		Properties: message.Properties{
			{Name: "yes", Value: message.Bool(true)},
			{Name: "no", Value: message.Bool(false)},
			{Name: "tiny", Value: message.Byte(127)},
			{Name: "two", Value: message.Short(2)},
			{Name: "seven", Value: message.Int(7)},
			{Name: "maxInt", Value: message.Int(math.MaxInt32)},
			{Name: "minLong", Value: message.Long(math.MinInt64)},
			{Name: "tenth", Value: message.Float(0.1)},
			{Name: "nan", Value: message.Double(math.NaN())},
			{Name: "city", Value: message.String("Zürich")},
			{Name: "digit", Value: message.String("7")},
			{Name: "empty", Value: message.String("")},
			{Name: "odd", Value: message.String("it's 100%_\n😀")},
			{Name: "blob", Value: message.Object([]byte{1})},
			{Name: "größe$_1", Value: message.Int(1)},
			{Name: "ın", Value: message.Int(1)},
		},
	}
}

type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

func compile(t fataler, text string) *selector.Selector {
	t.Helper()
	s, err := selector.Compile(text)
	if err != nil {
		t.Fatalf("%.200s: %v", text, err)
	}
	return s
}

// verdict tells false from unknown by also asking the negation.
func verdict(t fataler, text string, m *message.Message) string {
	t.Helper()
	plain, negated := compile(t, text).Matches(m), compile(t, "NOT ("+text+")").Matches(m)
	switch {
	case plain && negated:
		return "both"
	case plain:
		return "true"
	case negated:
		return "false"
	}
	return "unknown"
}

var verdicts = map[string][]string{
	"true": {
		"yes", "tRuE", "yes = TRUE", "no <> true", "(seven > 1) = yes", "not not yes",
		"yes OR missing", "missing OR yes", "yes OR yes AND no", "NOT seven = 8",
		"seven\t=\f7\r\nand\nyes", "größe$_1 = 1", "ın = 1", "Seven IS NULL",

		"seven = 07", "0x1D = 035", "0b101 = 5L", "1_000 = 1e3", "0xFFFFFFFFFFFFFFFF = -1", "0x1e+1 = 31",
		"7. = seven", ".7E+1 = seven", "7f = 7D", "0x1.cp2 = 7", "09.5 = 9.5", "minLong = -9223372036854775808L",

		"1 + 2 * 3 = 7", "10 - 3 - 2 = 5", "- seven + 8 = +1", "- -seven = 7", "seven / two = 3", "-7 / 2 = -3", "seven / 2.0 = 3.5",
		"tiny + tiny = 254", "maxInt + two < 0", "maxInt + 2 > 0", "minLong / -1 = minLong", "-minLong = minLong",
		"tenth = 0.1f", "tenth <> 0.1", "16777217 = 16777216f", "16777217 <> 16777216d", "9007199254740993 <> 9007199254740992",
		"seven / 0.0 > 1e308", "nan <> nan", "0.0 = -0.0",
		"0.1 * 10 - 1 = 0", // a fused multiply-add would leave a remainder

		"seven BETWEEN 7 AND 7", "seven BETWEEN two AND 3 + 4 AND yes", "seven NOT BETWEEN 8 AND missing",
		"city IN ('Oslo', 'Zürich', 'Bern')", "city NOT IN ('zürich')", "empty = ''", "empty IS NOT NULL", "blob IS NOT NULL",
		"city LIKE 'Z_rich'", "city LIKE '%%ü%'", "empty LIKE '%'", "empty LIKE ''", "city NOT LIKE 'Z.*'",
		`odd LIKE 'it''s 100\%\___' ESCAPE '\'`, "city LIKE 'Züürich' ESCAPE 'ü'", "odd LIKE '_%_%%%_' ESCAPE 'x'",

		"JMSDeliveryMode = 'PERSISTENT'", "JMSPriority = 6", "JMSTimestamp = 1700000000000", "JMSType = 'order'",
		"JMSMessageID = 'ID:7-127.0.0.1-4000-1700000000000'", "JMSCorrelationID IS NULL",
		"'ID:8' <> JMSMessageID", "JMSMessageID IN ('z', 'ID:7-127.0.0.1-4000-1700000000000', 'A')",
	},
	"false": {
		"no", "no AND missing", "missing AND no", "NOT yes AND no", "(yes OR yes) AND no",
		"digit = 7", "digit <> 7", "digit > 1", "yes = 1", "'a' = seven", "blob = blob", "city >= city", "yes > no",
		"digit BETWEEN 1 AND 9", "digit NOT BETWEEN 1 AND 2", "seven BETWEEN 8 AND missing", "seven BETWEEN 9 AND 1",
		"seven IN ('7')", "seven NOT IN ('8')", "seven LIKE '%'", "seven NOT LIKE 'x'",
		"nan = nan", "nan < 1", "nan NOT BETWEEN 1 AND 2", "missing IS NOT NULL", "JMSMessageID = 'ID:7'",
		"city LIKE 'Z__rich'", "city LIKE 'Zür'", "city LIKE ''", "empty LIKE '_'", "city LIKE 'Z%%' ESCAPE '%'",
	},
	"unknown": {
		"missing", "seven", "yes AND missing", "no OR missing", "missing = missing", "missing <> 1", "missing + 1 > 0",
		"missing IN ('a')", "missing NOT IN ('a')", "missing LIKE '%'", "missing NOT LIKE 'a'", "seven BETWEEN 1 AND missing",
		"seven / 0 = 1", "digit + 1 = 8", "+digit = digit", "-yes = 1", "JMSCorrelationID = ''",
	},
}

func TestVerdicts(t *testing.T) {
	for want, texts := range verdicts {
		for _, text := range texts {
			if got := verdict(t, text, sample()); got != want {
				t.Errorf("%s is %s, want %s", text, got, want)
			}
		}
	}
}

func TestMessageIDIsAString(t *testing.T) {
	if !compile(t, "JMSMessageID LIKE 'ID:7-%' AND JMSMessageID <> city").Matches(sample()) {
		t.Error("no match")
	}
}

func TestBlankSelectorMatchesEverything(t *testing.T) {
	for _, text := range []string{"", " \t\r\n\f"} {
		if s := compile(t, text); s != nil || !s.Matches(sample()) || s.String() != "" {
			t.Errorf("%q compiled to %v", text, s)
		}
	}
}

var refusals = []struct {
	text     string
	position int
	reason   string
}{
	{"a =", 4, "selector ends"},
	{"größe = 'x", 9, "no closing quote"},
	{"a = 'x''", 5, "no closing quote"},
	{`a = "x"`, 5, "single quotes"},
	{"a = ‘x’", 5, `\u2018`},
	{"a\u00a0= 1", 2, `\u00a0`},
	{"a\xff", 2, "unexpected character"},
	{"a != 1", 3, "<>"},
	{"a == 1", 3, "write ="},
	{"a.b = 1", 2, "unexpected character"},
	{"a = 1 b", 7, `found "b"`},
	{"a = b = c", 7, "the end"},
	{"(a", 3, "closing parenthesis"},
	{"a = NULL", 5, "IS"},
	{"escape = 0", 1, "a value"},
	{"a IS 1", 6, "NULL"},
	{"a NOT b", 7, "BETWEEN, IN or LIKE"},
	{"a = 12abc", 5, "not a number"},
	{"a = 08", 5, "not a number"},
	{"a = 1_", 5, "not a number"},
	{"a = 0o7", 5, "not a number"},
	{"a = 1e", 5, "not a number"},
	{"a = 9223372036854775808", 5, "out of range"},
	{"a = -9223372036854775809", 6, "out of range"},
	{"a = 1e39f", 5, "out of range"},
	{"1 + 1", 1, "expected a condition, found a number"},
	{"a AND 'x'", 7, "expected a condition, found a string"},
	{"NOT 1", 5, "expected a condition"},
	{"a > 'x'", 5, "expected a number, found a string"},
	{"TRUE = 0", 8, "expected a condition, found a number"},
	{"a + 1 <> 'x'", 10, "expected a number, found a string"},
	{"TRUE < a", 1, "expected a number"},
	{"a + 'x' = 1", 5, "expected a number"},
	{"-'x' = 1", 2, "expected a number"},
	{"a BETWEEN 'a' AND 'b'", 11, "expected a number"},
	{"a BETWEEN 1 OR 2", 13, "AND"},
	{"a IN 'x'", 6, "parentheses"},
	{"a IN ()", 7, "a string"},
	{"a IN ('x', 1)", 12, "a string"},
	{"a IN ('x' 'y')", 11, "comma"},
	{"'x' IN ('x')", 1, "an identifier"},
	{"a + 1 IS NULL", 1, "an identifier"},
	{"a LIKE 7", 8, "a pattern"},
	{"a LIKE 'x' ESCAPE 'ab'", 19, "one character"},
	{"a LIKE 'x!' ESCAPE '!'", 8, "ends with its escape"},
}

func TestRefusals(t *testing.T) {
	for _, c := range refusals {
		_, err := selector.Compile(c.text)
		var syntax *selector.SyntaxError
		if !errors.As(err, &syntax) || syntax.Position != c.position || !strings.Contains(syntax.Reason, c.reason) {
			t.Errorf("%s: got %v, want %q at position %d", c.text, err, c.reason, c.position)
		}
	}
}

func TestLimitsAreExact(t *testing.T) {
	repeat := strings.Repeat
	for name, c := range map[string]struct {
		limit int
		text  func(n int) string
	}{
		"length":      {selector.MaxLength, func(n int) string { return "yes" + repeat(" ", n-3) }},
		"parentheses": {selector.MaxDepth, func(n int) string { return repeat("(", n) + "yes" + repeat(")", n) }},
		"NOT":         {selector.MaxDepth, func(n int) string { return repeat("NOT ", n) + "yes" }},
		"signs":       {selector.MaxDepth, func(n int) string { return repeat("-", n) + "two = 2" }},
		"patterns":    {selector.MaxPatterns, func(n int) string { return repeat("city LIKE 'x' OR ", n) + "yes" }},
		"pattern":     {selector.MaxPatternLength, func(n int) string { return "city NOT LIKE '" + repeat("%_", n) + "%'" }},
	} {
		if !compile(t, c.text(c.limit)).Matches(sample()) {
			t.Errorf("%s: no match at the limit", name)
		}
		if _, err := selector.Compile(c.text(c.limit + 1)); err == nil {
			t.Errorf("%s: accepted past the limit", name)
		}
	}
}

func TestLongChainsAreNotNesting(t *testing.T) {
	for _, text := range []string{strings.Repeat("(no) OR ", 5000) + "yes", strings.Repeat("1+", 20000) + "0 = 20000"} {
		if !compile(t, text).Matches(sample()) {
			t.Errorf("%.30s... did not match", text)
		}
	}
}

// A matcher that backtracks would not finish this.
func TestLikeDoesNotBacktrack(t *testing.T) {
	s := compile(t, "text LIKE '"+strings.Repeat("%a_", 500)+"b'")
	for suffix, want := range map[string]bool{"": false, "b": true} {
		m := &message.Message{}
		m.Properties.Set("text", message.String(strings.Repeat("a", 60000)+suffix))
		if got := s.Matches(m); got != want {
			t.Errorf("with suffix %q: got %t", suffix, got)
		}
	}
}

func TestMatchesDoesNotAllocate(t *testing.T) {
	m := sample()
	for _, texts := range verdicts {
		for _, text := range texts {
			s := compile(t, text)
			if n := testing.AllocsPerRun(100, func() { s.Matches(m) }); n != 0 {
				t.Errorf("%s: %v allocations", text, n)
			}
		}
	}
}

func FuzzCompile(f *testing.F) {
	for _, texts := range verdicts {
		for _, text := range texts {
			f.Add(text, "Zürich")
		}
	}
	for _, c := range refusals {
		f.Add(c.text, "")
	}
	f.Fuzz(func(t *testing.T, text, city string) {
		allocation.Bound(t, allocation.Usual)
		s, err := selector.Compile(text)
		if err != nil {
			var syntax *selector.SyntaxError
			if !errors.As(err, &syntax) || syntax.Position < 1 || syntax.Position > utf8.RuneCountInString(text)+1 {
				t.Fatalf("bad error %#v", err)
			}
			return
		}
		if s != nil && s.String() != text {
			t.Fatalf("String() = %q", s)
		}
		m := sample()
		m.Properties.Set("city", message.String(city))
		matched := s.Matches(m)
		if negated, err := selector.Compile("NOT (" + text + ")"); err == nil && matched && negated.Matches(m) {
			t.Fatal("a selector and its negation both match")
		}
	})
}

func BenchmarkMatches(b *testing.B) {
	for _, c := range []struct{ name, text string }{
		{"equal", "JMSType = 'order'"},
		{"like", "city LIKE '%r_ch'"},
		{"mixed", "seven * 2 BETWEEN 10 AND 20 AND city IN ('Bern', 'Oslo', 'Zürich') AND JMSPriority > 4"},
	} {
		b.Run(c.name, func(b *testing.B) {
			s, m := compile(b, c.text), sample()
			b.ReportAllocs()
			for b.Loop() {
				if !s.Matches(m) {
					b.Fatal("no match")
				}
			}
		})
	}
}
