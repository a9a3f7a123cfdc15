package settings

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quoratemq/quorate/fsm/codec"
)

// form is how values of one type are read, written and compared.
type form[T any] struct {
	kind    Kind
	choices []string
	parse   func(text string) (T, error)
	format  func(T) string
	append  func([]byte, T) []byte
	read    func(*codec.Reader) T
	equal   func(a, b T) bool
}

func same[T comparable](a, b T) bool { return a == b }

var boolean = form[bool]{
	kind: KindBool,
	parse: func(text string) (bool, error) {
		value, err := strconv.ParseBool(strings.ToLower(text))
		if err != nil {
			return false, fmt.Errorf("%q is neither true nor false", text)
		}
		return value, nil
	},
	format: strconv.FormatBool,
	append: codec.AppendBool,
	read:   (*codec.Reader).Bool,
	equal:  same[bool],
}

func choice[T ~uint8](choices ...string) form[T] {
	return form[T]{
		kind:    KindChoice,
		choices: choices,
		parse: func(text string) (T, error) {
			i := slices.Index(choices, strings.ReplaceAll(strings.ToLower(text), "-", "_"))
			if i < 0 {
				return 0, fmt.Errorf("%q is not one of %s; the nearest is %q", text, strings.Join(choices, ", "), Nearest(text, choices))
			}
			return T(i), nil
		},
		format: func(v T) string { return choices[v] },
		append: func(dst []byte, v T) []byte { return append(dst, byte(v)) },
		read: func(r *codec.Reader) T {
			v := r.Byte()
			if int(v) >= len(choices) {
				r.Fail("unknown choice")
				return 0
			}
			return T(v)
		},
		equal: same[T],
	}
}

// word names a value outside a number's range.
type word struct {
	text  string
	value int64
}

func count(low, high int64, words ...word) form[int64] {
	parse := func(text string) (int64, error) { return strconv.ParseInt(text, 10, 64) }
	format := func(v int64) string { return strconv.FormatInt(v, 10) }
	return bounded(KindCount, "a whole number", parse, format, low, high, words)
}

func size(low, high int64, words ...word) form[int64] {
	return bounded(KindSize, "a size, such as 4096 or 512KiB,", ParseSize, FormatSize, low, high, words)
}

const longest = 100 * 365 * 24 * time.Hour

// duration is a whole number of milliseconds, of at least low.
func duration(low time.Duration, words ...word) form[time.Duration] {
	f := bounded(KindDuration, "a duration with a unit, such as 500ms or 30s,", time.ParseDuration, formatDuration, low, longest, words)
	parse := f.parse
	f.parse = func(text string) (time.Duration, error) {
		d, err := parse(text)
		if err == nil && d%time.Millisecond != 0 {
			return 0, fmt.Errorf("%q is not a whole number of milliseconds", text)
		}
		return d, err
	}
	return f
}

func bounded[T ~int64](kind Kind, what string, parse func(string) (T, error), format func(T) string, low, high T, words []word) form[T] {
	f := form[T]{kind: kind, equal: same[T]}
	want := fmt.Sprintf("%s from %s to %s", what, format(low), format(high))
	if high >= T(longest) {
		want = fmt.Sprintf("%s of at least %s", what, format(low))
	}
	for _, w := range words {
		f.choices = append(f.choices, w.text)
		want += fmt.Sprintf(", or %q", w.text)
	}
	f.parse = func(text string) (T, error) {
		for _, w := range words {
			if strings.EqualFold(text, w.text) {
				return T(w.value), nil
			}
		}
		v, err := parse(text)
		switch {
		case err == nil && low <= v && v <= high:
			return v, nil
		case err == nil && (v == 0 || v == -1) && len(words) > 0:
			return 0, fmt.Errorf("%s is ambiguous, as brokers differ on its meaning: give %s", text, want)
		}
		return 0, fmt.Errorf("%q is not %s", text, want)
	}
	named := func(v T) int { return slices.IndexFunc(words, func(w word) bool { return T(w.value) == v }) }
	f.format = func(v T) string {
		if i := named(v); i >= 0 {
			return words[i].text
		}
		return format(v)
	}
	f.append = func(dst []byte, v T) []byte { return codec.AppendInt(dst, int64(v)) }
	f.read = func(r *codec.Reader) T {
		v := T(r.Int())
		if (v < low || v > high) && named(v) < 0 {
			r.Fail("setting out of range")
		}
		return v
	}
	return f
}

const largestFactor = 1000

var factor = form[float64]{
	kind: KindNumber,
	parse: func(text string) (float64, error) {
		if v, err := strconv.ParseFloat(text, 64); err == nil && v >= 1 && v <= largestFactor {
			return v, nil
		}
		return 0, fmt.Errorf("%q is not a number from 1 to %d", text, largestFactor)
	},
	format: func(v float64) string { return strconv.FormatFloat(v, 'f', -1, 64) },
	append: func(dst []byte, v float64) []byte { return codec.AppendWord(dst, math.Float64bits(v)) },
	read: func(r *codec.Reader) float64 {
		if v := math.Float64frombits(r.Word()); v >= 1 && v <= largestFactor {
			return v
		}
		r.Fail("setting out of range")
		return 1
	},
	equal: same[float64],
}

var (
	sizePattern = regexp.MustCompile(`^(\d+) ?([A-Za-z]*)$`)
	sizeUnits   = []word{
		{"TiB", 1 << 40}, {"TB", 1e12}, {"GiB", 1 << 30}, {"GB", 1e9},
		{"MiB", 1 << 20}, {"MB", 1e6}, {"KiB", 1 << 10}, {"KB", 1e3}, {"", 1}, {"B", 1},
	}
)

// ParseSize reads a number of bytes, such as "4096", "512KiB" or "1 GB".
func ParseSize(text string) (int64, error) {
	if match := sizePattern.FindStringSubmatch(text); match != nil {
		n, err := strconv.ParseInt(match[1], 10, 64)
		for _, unit := range sizeUnits {
			if err == nil && strings.EqualFold(unit.text, match[2]) && n <= math.MaxInt64/unit.value {
				return n * unit.value, nil
			}
		}
	}
	return 0, fmt.Errorf(`%q is not a size, such as 4096, "512KiB" or "64MiB"`, text)
}

// FormatSize writes bytes exactly, in the largest unit that divides them.
func FormatSize(bytes int64) string {
	for _, unit := range sizeUnits {
		if bytes >= unit.value && bytes%unit.value == 0 {
			return strconv.FormatInt(bytes/unit.value, 10) + unit.text
		}
	}
	return strconv.FormatInt(bytes, 10)
}

// formatDuration writes d without units that are zero at its end: "1h", not "1h0m0s".
func formatDuration(d time.Duration) string {
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}
