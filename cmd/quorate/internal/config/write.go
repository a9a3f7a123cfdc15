package config

import (
	"cmp"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/envsubst"
)

// tomlTable has the fixed keys of every kind of [[table]], in the order in which they are written.
type tomlTable struct {
	Name         string   `toml:"name"`
	Replicas     int      `toml:"replicas,omitempty"`
	AllowedNodes []string `toml:"allowed_nodes,omitempty"`
	Directory    string   `toml:"directory,omitempty"`
	Protocol     string   `toml:"protocol,omitempty"`
	Address      string   `toml:"address,omitempty"`
	User         string   `toml:"user,omitempty"`
	Password     string   `toml:"password,omitempty"`
	Roles        []string `toml:"roles,omitempty"`
}

// Write writes what a cluster declares as a file that ReadFile reads back.
// It escapes ${NAME} wherever ReadFile would expand it.
func Write(out io.Writer, c api.Config) (err error) {
	write := func(header string, keys any) {
		_, headerErr := io.WriteString(out, header)
		err = cmp.Or(err, headerErr, toml.NewEncoder(out).Encode(keys))
	}
	escape := envsubst.Escape
	writeTexts := func(header string, texts map[string]string) {
		for _, name := range slices.Sorted(maps.Keys(texts)) {
			write(header, map[string]string{name: escape(texts[name])})
			header = ""
		}
	}
	if c.AutoCreate != nil {
		write("", map[string]bool{"auto_create": *c.AutoCreate})
	}
	variables := map[string]string{}
	for _, v := range c.Variables {
		variables[v.Name] = v.Value
	}
	writeTexts("\n[variables]\n", variables)
	for _, p := range c.Partitions {
		write("\n[[partition]]\n", tomlTable{Name: escape(p.Name), Replicas: p.Replicas, AllowedNodes: p.AllowedNodes, Directory: escape(p.Directory)})
	}
	for _, e := range c.Entries {
		kind, name, _ := strings.Cut(e.Destination, ":")
		write("\n[["+kind+"]]\n", tomlTable{Name: name})
		for _, key := range slices.SortedFunc(maps.Keys(e.Settings), inManualOrder) {
			write("", map[string]any{key: settingValue(key, e.Settings[key])})
		}
	}
	for _, p := range c.Providers {
		write("\n[[provider]]\n", tomlTable{Name: escape(p.Name), Protocol: p.Protocol, Address: escape(p.Address), User: escape(p.User), Password: escape(p.Password)})
		writeTexts("\n[provider.options]\n", p.Options)
	}
	for _, u := range c.Users {
		write("\n[[user]]\n", tomlTable{Name: escape(u.Name), Roles: u.Roles})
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
func settingValue(key, text string) any {
	if descriptor, _ := settings.Lookup(key); descriptor.Kind == settings.KindList && text != "" {
		return strings.Split(text, ",")
	}
	if n, err := strconv.ParseInt(text, 10, 64); err == nil && strconv.FormatInt(n, 10) == text {
		return n
	}
	if text == "true" || text == "false" {
		return text == "true"
	}
	return text
}
