package bridge

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/settings"
)

// safeInName reports whether a message's property may put r into a name. Any other character could have a meaning for
// some broker: a wildcard, a list, a path or an option.
func safeInName(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_' || r == '.' || r == '-'
}

// expand returns a route's destination with its variables filled in, and whether a property was used for that.
// Values go only into the name of a route that is already parsed, so they cannot add a route or change the provider.
func expand(route settings.Route, properties message.Properties, configured []meta.Variable) (d message.Destination, chosen bool, err error) {
	text, rest, more := strings.Cut(route.Name, "${")
	d = message.Destination{Kind: route.Kind, Name: text}
	for more {
		name, after, _ := strings.Cut(rest, "}")
		text, rest, more = strings.Cut(after, "${")
		var value, allowed string
		if property, has := properties.Get(name); has {
			value, chosen = property.String(), true
		} else if i := slices.IndexFunc(configured, func(v meta.Variable) bool { return v.Name == name }); i >= 0 {
			value, allowed = configured[i].Value, "$*>/"
		} else {
			return d, chosen, fmt.Errorf("%v: ${%s} has no value", route, name)
		}
		if value == "" || strings.ContainsFunc(value, func(r rune) bool { return !safeInName(r) && !strings.ContainsRune(allowed, r) }) {
			return d, chosen, fmt.Errorf("%v: ${%s} is %.64q, which cannot be part of a name", route, name, value)
		}
		if d.Name += value + text; len(d.Name) > message.MaxNameSize {
			return d, chosen, fmt.Errorf("%v: the name would have more than %d bytes", route, message.MaxNameSize)
		}
	}
	if chosen && (d.Temporary() || strings.HasPrefix(d.Name, message.SystemPrefix)) {
		return d, chosen, fmt.Errorf("%v: a message cannot choose %.64q", route, d)
	}
	return d, chosen, nil
}
