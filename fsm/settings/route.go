package settings

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/quoratemq/quorate/fsm/message"
)

// Route is the far end of a bridge.
type Route struct {
	Kind     message.DestinationKind
	Name     string // may hold ${variables}
	Provider string // empty for this cluster
}

// String returns the route as in "queue:a@provider". The provider follows the last @, so a name in this cluster
// that has an @ gets another at its end.
func (r Route) String() string {
	text := r.Kind.String() + ":" + r.Name
	if r.Provider != "" || strings.Contains(r.Name, "@") {
		text += "@" + r.Provider
	}
	return text
}

var variablePattern = regexp.MustCompile(`\$\{[A-Za-z0-9_][A-Za-z0-9_.-]*\}`)

// Variables returns the names of those in the route's name.
func (r Route) Variables() []string {
	names := variablePattern.FindAllString(r.Name, -1)
	for i, name := range names {
		names[i] = name[len("${") : len(name)-len("}")]
	}
	return names
}

var routes = textual(KindList, func(text string) ([]Route, error) { return parseList(text, parseRoute) },
	formatList[Route], slices.Equal[[]Route])

func parseRoute(text string) (Route, error) {
	name, provider, remote := text, "", false
	if at := strings.LastIndex(text, "@"); at >= 0 {
		name, provider = text[:at], text[at+1:]
		remote = provider != "" || !strings.Contains(name, "@")
	}
	d := splitKind(name)
	route := Route{Kind: d.Kind, Name: d.Name, Provider: provider}
	d.Name = variablePattern.ReplaceAllLiteralString(d.Name, "x")
	switch {
	case strings.Contains(d.Name, "${"):
		return route, fmt.Errorf("%q has a variable that is not written ${name}", text)
	case len(route.Name) > message.MaxNameSize:
		return route, fmt.Errorf("a name has %d bytes, and the limit is %d", len(route.Name), message.MaxNameSize)
	case !remote:
		return route, checkConcrete(d)
	case d.Name == "" || !utf8.ValidString(d.Name) || strings.ContainsFunc(d.Name, unicode.IsControl):
		// Beyond this, what a name may hold is the remote broker's business.
		return route, fmt.Errorf("%q is not queue:NAME@PROVIDER or topic:NAME@PROVIDER", text)
	}
	return route, CheckName("provider", provider)
}
