package selector_test

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/quoratemq/quorate/fsm/message"
)

// The model builds a random expression together with its value, computed with
// Go's own types: nil, bool, string, int32, int64, float32 or float64.
type term struct {
	text  string
	value any
}

type model struct {
	t *rapid.T
	m message.Message
}

func pick[T any](g *model, from ...T) T { return rapid.SampledFrom(from).Draw(g.t, "pick") }

// property adds a property to the message, mostly one of the likely values.
func (g *model) property(likely ...any) term {
	v := pick(g, likely...)
	if pick(g, false, false, false, false, true) {
		v = pick[any](g, nil, true, "a", int32(1), 1.0)
	}
	name := fmt.Sprintf("p%d", len(g.m.Properties))
	switch v := v.(type) {
	case nil:
		name = "missing"
	case bool:
		g.m.Properties.Set(name, message.Bool(v))
	case string:
		g.m.Properties.Set(name, message.String(v))
	case int32:
		g.m.Properties.Set(name, message.Int(v))
	case int64:
		g.m.Properties.Set(name, message.Long(v))
	case float32:
		g.m.Properties.Set(name, message.Float(v))
	case float64:
		g.m.Properties.Set(name, message.Double(v))
	}
	return term{name, v}
}

func (g *model) number(depth int) term {
	switch form := pick(g, 0, 1, 2, 3); {
	case form == 0:
		return pick(g, term{"0", int64(0)}, term{"-3", int64(-3)}, term{"0x7", int64(7)}, term{".1f", float32(.1)}, term{"1e-1", .1})
	case form == 1 || depth == 0:
		return g.property(int32(0), int32(7), int32(-1), int32(math.MinInt32), int32(1<<24+1), int64(math.MinInt64), int64(1<<53+1),
			float32(.1), float32(1<<24), float32(math.MaxFloat32), .1, 7.0, math.NaN(), math.Inf(1))
	}
	a, op, b := g.number(depth-1), pick(g, "+", "-", "*", "/"), g.number(depth-1)
	return term{"(" + a.text + op + b.text + ")", apply(op, a.value, b.value)}
}

func (g *model) condition(depth int) term {
	if depth > 0 && pick(g, true, true, false) {
		a := g.condition(depth - 1)
		if pick(g, false, false, true) {
			if b, ok := a.value.(bool); ok {
				return term{"(NOT " + a.text + ")", !b}
			}
			return term{"(NOT " + a.text + ")", nil}
		}
		op, b := pick(g, " AND ", " OR "), g.condition(depth-1)
		return term{"(" + a.text + op + b.text + ")", connect(op == " OR ", a.value, b.value)}
	}
	switch pick(g, "compare", "between", "equal", "null", "in", "flag") {
	case "compare":
		a, op, b := g.number(2), pick(g, "=", "<>", "<", "<=", ">", ">="), g.number(2)
		return term{a.text + op + b.text, apply(op, a.value, b.value)}
	case "between":
		v, low, high := g.number(1), g.number(1), g.number(1)
		rest := " BETWEEN " + low.text + " AND " + high.text
		if pick(g, false, true) {
			return term{v.text + " NOT" + rest, connect(true, apply("<", v.value, low.value), apply(">", v.value, high.value))}
		}
		return term{v.text + rest, connect(false, apply(">=", v.value, low.value), apply("<=", v.value, high.value))}
	case "equal":
		a, op, b := g.property("a", "b", true, false), pick(g, "=", "<>"), pick(g, term{"'a'", "a"}, term{"TRUE", true})
		return term{a.text + op + b.text, apply(op, a.value, b.value)}
	case "null":
		a := g.property(nil, "")
		return pick(g, term{a.text + " IS NULL", a.value == nil}, term{a.text + " IS NOT NULL", a.value != nil})
	case "in":
		a := g.property("a", "b", "c")
		return pick(g,
			term{a.text + " IN ('c','a')", connect(true, apply("=", a.value, "a"), apply("=", a.value, "c"))},
			term{a.text + " NOT IN ('c','a')", connect(false, apply("<>", a.value, "a"), apply("<>", a.value, "c"))})
	}
	return g.property(true, false, nil)
}

// connect is OR when the deciding value is true, and AND when it is false.
func connect(deciding bool, a, b any) any {
	switch {
	case a == deciding || b == deciding:
		return deciding
	case a == !deciding && b == !deciding:
		return !deciding
	}
	return nil
}

func apply(op string, a, b any) any {
	types := []string{fmt.Sprintf("%T", a), fmt.Sprintf("%T", b)}
	has := func(name string) bool { return slices.Contains(types, name) }
	switch {
	case a == nil || b == nil:
		return nil
	case has("string") || has("bool"):
		if strings.ContainsAny(op, "+-*/") {
			return nil
		}
		return types[0] == types[1] && (op == "=" && a == b || op == "<>" && a != b)
	case has("float64"):
		return applyAs[float64](op, a, b)
	case has("float32"):
		return applyAs[float32](op, a, b)
	case op == "/" && convert[int64](b) == 0:
		return nil
	case has("int64"):
		return applyAs[int64](op, a, b)
	}
	return applyAs[int32](op, a, b)
}

type javaNumber interface {
	int32 | int64 | float32 | float64
}

func convert[T javaNumber](v any) T {
	switch v := v.(type) {
	case int32:
		return T(v)
	case int64:
		return T(v)
	case float32:
		return T(v)
	}
	return T(v.(float64))
}

func applyAs[T javaNumber](op string, left, right any) any {
	a, b := convert[T](left), convert[T](right)
	if op == "/" {
		return a / b
	}
	return map[string]any{
		"+": a + b, "-": a - b, "*": a * b,
		"=": a == b, "<>": a != b, "<": a < b, "<=": a <= b, ">": a > b, ">=": a >= b,
	}[op]
}

func TestAgreesWithNaiveEvaluator(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			g := &model{t: t}
			c := g.condition(3)
			want := "unknown"
			if b, ok := c.value.(bool); ok {
				want = fmt.Sprint(b)
			}
			if got := verdict(t, c.text, &g.m); got != want {
				t.Fatalf("%s on %v is %s, want %s", c.text, g.m.Properties, got, want)
			}
		}
	})
}

func TestLikeAgreesWithRegexp(t *testing.T) {
	// Each piece is a part of a pattern, its regular expression, and some text
	// that it matches. The long ones carry the automaton across its words.
	long := strings.Repeat("a", 61)
	pieces := [][3]string{
		{"a", "a", "a"}, {"é", "é", "é"}, {"_", ".", "😀"}, {"_", ".", "a"}, {"%", ".*", ""}, {"%", ".*", "aéa"},
		{"!%", "%", "%"}, {"!_", "_", "_"}, {"!!", "!", "!"}, {long, long, long},
	}
	rapid.Check(t, func(t *rapid.T) {
		var pattern, expression, text string
		for _, piece := range rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 16).Draw(t, "pieces") {
			pattern, expression, text = pattern+piece[0], expression+piece[1], text+piece[2]
		}
		s, oracle := compile(t, "text LIKE '"+pattern+"' ESCAPE '!'"), regexp.MustCompile("^"+expression+"$")
		for range 10 {
			chars := []rune(text)
			from := rapid.IntRange(0, len(chars)).Draw(t, "from")
			to := min(len(chars), from+rapid.IntRange(0, 1).Draw(t, "cut"))
			changed := string(chars[:from]) + rapid.SampledFrom([]string{"", "a", "é", "%"}).Draw(t, "insert") + string(chars[to:])
			m := &message.Message{Properties: message.Properties{{Name: "text", Value: message.String(changed)}}}
			if got, want := s.Matches(m), oracle.MatchString(changed); got != want {
				t.Fatalf("%q LIKE %q is %t", changed, pattern, got)
			}
		}
	})
}
