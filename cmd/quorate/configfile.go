package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const maxConfigSize = 4 << 20

// readConfigFile gives the node's keys to their settings, and returns what the file declares for the whole cluster.
func readConfigFile(path string, table []setting) (declarations, error) {
	data, err := readFileUpTo(path, maxConfigSize)
	if err != nil {
		return declarations{}, fmt.Errorf("read the configuration: %w", err)
	}
	return readConfig(path, data, table)
}

func readFileUpTo(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // nothing was written
	return readUpTo(file, path, limit)
}

func readUpTo(r io.Reader, name string, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err == nil && int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", name, limit>>20)
	}
	return data, err
}

// readConfig is readConfigFile for the file's bytes. Errors begin with the path and the line.
func readConfig(path string, data []byte, table []setting) (declarations, error) {
	top, err := parseTOML(path, data)
	if err != nil {
		return declarations{}, err
	}
	d := declarations{seen: map[string]bool{}, expanded: top.file.expanded}
	sections := d.sections()
	table = append(slices.Clone(table), setting{key: "auto_create", form: scalarForm, set: func(text string) error {
		on, err := parseBool(text)
		d.AutoCreate = &on
		return err
	}})
	err = top.each(func(v tomlValue) error {
		if read := sections[v.key]; read != nil {
			return read(v)
		}
		return applyKey(v, table, slices.Sorted(maps.Keys(sections)))
	})
	return d, err
}

// applyKey gives a value to its setting, or a table's values to the settings whose keys begin with its own.
// others are further keys that would be valid here.
func applyKey(v tomlValue, table []setting, others []string) error {
	for _, s := range table {
		if s.key == v.key {
			text, err := v.expandedText(s.form)
			if err != nil {
				return err
			}
			if s.form == pathForm && strings.TrimSpace(text) != "" && !filepath.IsAbs(text) {
				text = filepath.Join(filepath.Dir(v.file.name), text)
			}
			return v.wrong(s.set(text))
		}
		if strings.HasPrefix(s.key, v.key+".") {
			return v.each(func(field tomlValue) error {
				field.key = v.key + "." + field.key
				return applyKey(field, table, nil)
			})
		}
		if group, _, grouped := strings.Cut(s.key, "."); grouped {
			others = append(others, group)
		}
		others = append(others, s.key)
	}
	if err := misplaced(v); err != nil {
		return err
	}
	return v.unknown(others)
}

// misplaced explains a top-level key that TOML has put in the table above it.
func misplaced(v tomlValue) error {
	key := v.key[strings.LastIndex(v.key, ".")+1:]
	if key == "auto_create" || slices.ContainsFunc(new(settings).table(), func(s setting) bool { return s.key == key }) {
		return v.wrong(errors.New("this key belongs at the top of the file, before the first [table]"))
	}
	return nil
}
