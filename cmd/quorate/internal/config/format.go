package config

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	destination "github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/envsubst"
)

var (
	bareKey = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)
	// bareValue matches what a person would write without quotes, and reads back as the same text.
	bareValue = regexp.MustCompile(`^(true|false|0|[1-9]\d{0,17})$`)
)

// tomlWriter builds a document. It leaves out empty values.
type tomlWriter struct{ strings.Builder }

func tomlString(text string) string {
	var quoted strings.Builder
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			quoted.WriteString(`\` + string(r))
		case unicode.IsGraphic(r):
			quoted.WriteRune(r)
		default:
			fmt.Fprintf(&quoted, `\U%08X`, r)
		}
	}
	return `"` + quoted.String() + `"`
}

func (w *tomlWriter) table(header string) { fmt.Fprintf(w, "\n%s\n", header) }

func (w *tomlWriter) line(key, value string) {
	if !bareKey.MatchString(key) {
		key = tomlString(key)
	}
	fmt.Fprintf(w, "%s = %s\n", key, value)
}

func (w *tomlWriter) text(key, value string) {
	if value != "" {
		w.literal(key, value)
	}
}

// literal writes a value in which readConfig would otherwise expand ${NAME}.
func (w *tomlWriter) literal(key, value string) { w.line(key, tomlString(envsubst.Escape(value))) }

func (w *tomlWriter) list(key string, items []string) {
	var quoted []string
	for _, item := range items {
		quoted = append(quoted, tomlString(item))
	}
	if quoted != nil {
		w.line(key, "["+strings.Join(quoted, ", ")+"]")
	}
}

// Format writes a configuration so that readConfig reads it back.
func Format(c api.Config) string {
	var w tomlWriter
	if c.AutoCreate != nil {
		w.line("auto_create", fmt.Sprint(*c.AutoCreate))
	}
	for i, v := range c.Variables {
		if i == 0 {
			w.table("[variables]")
		}
		w.literal(v.Name, v.Value)
	}
	for _, p := range c.Partitions {
		w.table("[[partition]]")
		if w.text("name", p.Name); p.Replicas > 0 {
			w.line("replicas", fmt.Sprint(p.Replicas))
		}
		w.list("allowed_nodes", p.AllowedNodes)
		w.text("directory", p.Directory)
	}
	for _, e := range c.Entries {
		w.entry(e)
	}
	for _, p := range c.Providers {
		w.table("[[provider]]")
		w.text("name", p.Name)
		w.text("protocol", p.Protocol)
		w.text("address", p.Address)
		w.text("user", p.User)
		w.text("password", p.Password)
		for i, name := range slices.Sorted(maps.Keys(p.Options)) {
			if i == 0 {
				w.table("[provider.options]")
			}
			w.literal(name, p.Options[name])
		}
	}
	for _, u := range c.Users {
		w.table("[[user]]")
		w.text("name", u.Name)
		w.list("roles", u.Roles)
	}
	return w.String()
}

func (w *tomlWriter) entry(e api.Entry) {
	kind, name, _ := strings.Cut(e.Destination, ":")
	w.table("[[" + kind + "]]")
	w.line("name", tomlString(name))
	place := func(key string) int {
		return slices.IndexFunc(destination.Descriptors(), func(d destination.Descriptor) bool { return d.Key == key })
	}
	for _, key := range slices.SortedFunc(maps.Keys(e.Settings), func(a, b string) int { return place(a) - place(b) }) {
		descriptor, _ := destination.Lookup(key) // a later release's setting is written as text
		switch value := e.Settings[key]; {
		case descriptor.Kind == destination.KindList && value != "":
			w.list(key, strings.Split(value, ","))
		case bareValue.MatchString(value):
			w.line(key, value)
		default:
			w.line(key, tomlString(value))
		}
	}
}
