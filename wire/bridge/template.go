package bridge

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
)

// template is a route, split at its variables. Values are put only into the name, after the route has been parsed, so a
// value cannot add a route or change the provider.
type template struct {
	settings.Route
	// texts surround the variables, so there is one more of them.
	texts, variables []string
}

func parseTemplate(route settings.Route) template {
	t := template{Route: route}
	for rest := route.Name; ; {
		text, after, found := strings.Cut(rest, "${")
		if t.texts = append(t.texts, text); !found {
			return t
		}
		var name string
		name, rest, _ = strings.Cut(after, "}")
		t.variables = append(t.variables, name)
	}
}

// safeInName reports whether a message's property may put r into a name. Any other character could have a meaning for
// some broker: a wildcard, a list, a path or an option.
func safeInName(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_' || r == '.' || r == '-'
}

// expand returns the destination, and whether a property was used in its name.
func (t *template) expand(properties message.Properties, configured map[string]string) (d message.Destination, chosen bool, err error) {
	d = message.Destination{Kind: t.Kind, Name: t.texts[0]}
	for i, name := range t.variables {
		value, set := configured[name]
		allowed := "$*>/"
		if property, has := properties.Get(name); has {
			value, set, chosen, allowed = property.String(), true, true, ""
		}
		if !set {
			return d, chosen, fmt.Errorf("%v: ${%s} has no value", t.Route, name)
		}
		if value == "" || strings.ContainsFunc(value, func(r rune) bool { return !safeInName(r) && !strings.ContainsRune(allowed, r) }) {
			return d, chosen, fmt.Errorf("%v: ${%s} is %.64q, which cannot be part of a name", t.Route, name, value)
		}
		if d.Name += value + t.texts[i+1]; len(d.Name) > message.MaxNameSize {
			return d, chosen, fmt.Errorf("%v: the name would have more than %d bytes", t.Route, message.MaxNameSize)
		}
	}
	if chosen && (d.Temporary() || strings.HasPrefix(d.Name, message.SystemPrefix)) {
		return d, chosen, fmt.Errorf("%v: a message cannot choose %.64q", t.Route, d)
	}
	return d, chosen, nil
}
