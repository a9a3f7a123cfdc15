package settings

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/message"
)

var namePattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$`)

// CheckName checks the name of a partition, a role, a provider or a variable.
func CheckName(what, name string) error {
	if !namePattern.MatchString(name) {
		return fmt.Errorf("%q cannot name a %s: use 1 to 64 letters, digits, _, . and -, and start with neither of the last two", name, what)
	}
	return nil
}

// textual is a form that is stored as its own text.
func textual[T any](kind Kind, parse func(string) (T, error), format func(T) string, equal func(a, b T) bool, choices ...string) form[T] {
	return form[T]{
		kind: kind, choices: choices, parse: parse, format: format, equal: equal,
		append: func(dst []byte, v T) []byte { return codec.AppendString(dst, format(v)) },
		read: func(r *codec.Reader) T {
			v, err := parse(r.Text())
			if err != nil {
				r.Fail(err.Error())
			}
			return v
		},
	}
}

var partitionName = textual(KindName, func(text string) (string, error) {
	if strings.EqualFold(text, DefaultPartition) {
		return DefaultPartition, nil
	}
	return text, CheckName("partition", text)
}, func(name string) string { return name }, same[string], DefaultPartition)

var propertyName = textual(KindName, func(text string) (string, error) {
	switch {
	case text == "" || strings.EqualFold(text, "none"):
		return "", nil
	case strings.EqualFold(text, MessageIDKey):
		return MessageIDKey, nil
	case len(text) > 255 || !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }):
		return "", fmt.Errorf("%q is neither %s nor the name of a property", text, MessageIDKey)
	}
	return text, nil
}, func(name string) string { return cmp.Or(name, "none") }, same[string], "none", MessageIDKey)

var target = textual(KindDestination, func(text string) (message.Destination, error) {
	if strings.EqualFold(text, "drop") {
		return message.Destination{}, nil
	}
	d := splitKind(unquote(text))
	return d, checkConcrete(d)
}, func(d message.Destination) string { return cmp.Or(quote(d.String()), "drop") }, same[message.Destination], "drop")

// splitKind reads "topic:NAME", "queue:NAME" or a queue's bare name.
func splitKind(text string) message.Destination {
	kind, name, found := strings.Cut(text, ":")
	for _, k := range []message.DestinationKind{message.Queue, message.Topic} {
		if found && strings.EqualFold(kind, k.String()) {
			return message.Destination{Kind: k, Name: name}
		}
	}
	return message.Destination{Kind: message.Queue, Name: text}
}

// checkConcrete accepts the name of one lasting destination.
func checkConcrete(d message.Destination) error {
	if d.Temporary() || IsPolicy(d) {
		return fmt.Errorf("%q is temporary or has a wildcard, so it names no one lasting destination", d.Name)
	}
	return d.Validate()
}

var aliases = textual(KindList, func(text string) ([]string, error) {
	names, err := parseList(text, func(name string) (string, error) {
		if strings.HasPrefix(name, message.SystemPrefix) {
			return "", fmt.Errorf("%q: names that start with %q belong to the broker", name, message.SystemPrefix)
		}
		return name, checkConcrete(message.Destination{Kind: message.Queue, Name: name})
	})
	slices.Sort(names)
	return names, err
}, formatList[string], slices.Equal[[]string])

// Nearest returns the candidate that takes the fewest edits to reach from text,
// whatever the letter case.
func Nearest(text string, candidates []string) string {
	text = strings.ToLower(text[:min(len(text), 64)])
	nearest, least := "", math.MaxInt
	for _, candidate := range candidates {
		if edits := editDistance(text, strings.ToLower(candidate)); edits < least {
			nearest, least = candidate, edits
		}
	}
	return nearest
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
