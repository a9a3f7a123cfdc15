package config

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/quoratemq/quorate/cmd/quorate/internal/input"
	"github.com/quoratemq/quorate/cmd/quorate/internal/tomlfile"
	"github.com/quoratemq/quorate/fsm/settings"
)

// ReadFile applies a configuration file to the settings. Errors begin with the path and the line.
func (s *Settings) ReadFile(path string) error { return tomlfile.Read(path, s.read) }

func (s *Settings) read(top tomlfile.Value) error {
	d := declarations{Config: &s.Declared, seen: map[string]bool{}}
	sections := d.sections()
	table := append(s.table(), setting{key: "auto_create", form: tomlfile.Scalar, set: func(text string) error {
		on, err := input.Bool(text)
		d.AutoCreate = &on
		return err
	}})
	err := top.Each(func(v tomlfile.Value) error {
		if read := sections[v.Key]; read != nil {
			return read(v)
		}
		return applyKey(v, table, slices.Sorted(maps.Keys(sections)))
	})
	s.Expanded = top.Expanded()
	return err
}

// applyKey sets the setting that has v's key. If v is a table such as [tls], it sets tls.key and so on.
// others are further keys that are valid here, to suggest for a mistyped one.
func applyKey(v tomlfile.Value, table []setting, others []string) error {
	for _, s := range table {
		if s.key == v.Key {
			text, err := v.ExpandedText(s.form)
			if err != nil {
				return err
			}
			if s.form == tomlfile.Path && strings.TrimSpace(text) != "" && !filepath.IsAbs(text) {
				text = filepath.Join(v.Dir(), text)
			}
			return v.Invalid(s.set(text))
		}
		if strings.HasPrefix(s.key, v.Key+".") {
			return v.Each(func(field tomlfile.Value) error {
				field.Key = v.Key + "." + field.Key
				return applyKey(field, table, nil)
			})
		}
		if group, _, grouped := strings.Cut(s.key, "."); grouped {
			others = append(others, group)
		}
		others = append(others, s.key)
	}
	return unknownKey(v, others)
}

// unknownKey suggests the nearest valid key, or explains a top-level key that TOML has put in the table above it.
func unknownKey(v tomlfile.Value, valid []string) error {
	key := v.Key[strings.LastIndex(v.Key, ".")+1:]
	if key == "auto_create" || slices.ContainsFunc(new(Settings).table(), func(s setting) bool { return s.key == key }) {
		return v.Invalid(errors.New("this key belongs at the top of the file, before the first [table]"))
	}
	return v.Locate(fmt.Errorf("unknown key %q; did you mean %s?", v.Key, settings.Nearest(v.Key, valid)))
}
