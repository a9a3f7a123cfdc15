package config

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"github.com/samber/lo"

	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/envsubst"
)

// tomlTable has the fixed keys of every kind of [[table]], in the order in which they are written.
type tomlTable struct {
	Name         text   `toml:"name"`
	Replicas     int    `toml:"replicas,omitempty"`
	AllowedNodes []text `toml:"allowed_nodes,omitempty"`
	Directory    text   `toml:"directory,omitempty"`
	Protocol     text   `toml:"protocol,omitempty"`
	Address      text   `toml:"address,omitempty"`
	User         text   `toml:"user,omitempty"`
	Password     text   `toml:"password,omitempty"`
	Roles        []text `toml:"roles,omitempty"`
}

// Write writes what a cluster declares as a file that ReadFile reads back.
// It escapes ${NAME} wherever ReadFile would expand it.
func Write(out io.Writer, c api.Config) (err error) {
	write := func(header string, keys any) {
		_, headerErr := io.WriteString(out, header)
		err = cmp.Or(err, headerErr, toml.NewEncoder(out).EnableMarshalerInterface().Encode(keys))
	}
	escape := func(value string) text { return text(envsubst.Escape(value)) }
	writeTexts := func(header string, values map[string]string) {
		for _, name := range slices.Sorted(maps.Keys(values)) {
			write(header, map[string]text{name: escape(values[name])})
			header = ""
		}
	}
	if c.AutoCreate != nil {
		write("", map[string]bool{"auto_create": *c.AutoCreate})
	}
	writeTexts("\n[variables]\n", lo.Associate(c.Variables, func(v api.Variable) (string, string) { return v.Name, v.Value }))
	for _, p := range c.Partitions {
		write("\n[[partition]]\n", tomlTable{Name: escape(p.Name), Replicas: p.Replicas, AllowedNodes: texts(p.AllowedNodes), Directory: escape(p.Directory)})
	}
	for _, e := range c.Entries {
		kind, name, _ := strings.Cut(e.Destination, ":")
		write("\n[["+kind+"]]\n", tomlTable{Name: text(name)})
		for _, key := range slices.SortedFunc(maps.Keys(e.Settings), inManualOrder) {
			write("", map[string]any{key: settingValue(key, e.Settings[key])})
		}
	}
	for _, p := range c.Providers {
		write("\n[[provider]]\n", tomlTable{Name: escape(p.Name), Protocol: text(p.Protocol), Address: escape(p.Address), User: escape(p.User), Password: escape(p.Password)})
		writeTexts("\n[provider.options]\n", p.Options)
	}
	for _, u := range c.Users {
		write("\n[[user]]\n", tomlTable{Name: escape(u.Name), Roles: texts(u.Roles)})
	}
	return err
}

// inManualOrder compares the keys of two settings by their positions in settings.Descriptors.
func inManualOrder(a, b string) int {
	index := func(key string) int {
		return slices.IndexFunc(settings.Descriptors(), func(d settings.Descriptor) bool { return d.Key == key })
	}
	return index(a) - index(b)
}

// settingValue is the reverse of settingText: it gives a setting the TOML type that a person would write.
func settingValue(key, value string) any {
	if descriptor, _ := settings.Lookup(key); descriptor.Kind == settings.KindList && value != "" {
		return texts(settings.SplitList(value))
	}
	if n, err := strconv.ParseInt(value, 10, 64); err == nil && strconv.FormatInt(n, 10) == value {
		return n
	}
	if value == "true" || value == "false" {
		return value == "true"
	}
	return text(value)
}

// text is a string that is safe to print. go-toml would write invisible characters
// as they are, and a terminal obeys some of them.
type text string

func (t text) MarshalTOML() ([]byte, error) {
	quoted := []byte{'"'}
	for _, r := range t {
		switch {
		case r == '"' || r == '\\':
			quoted = append(quoted, '\\', byte(r))
		case unicode.IsGraphic(r):
			quoted = utf8.AppendRune(quoted, r)
		default:
			quoted = fmt.Appendf(quoted, `\U%08X`, r)
		}
	}
	return append(quoted, '"'), nil
}

func texts(values []string) []text {
	return lo.Map(values, func(value string, _ int) text { return text(value) })
}
