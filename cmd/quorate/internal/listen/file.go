package listen

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quoratemq/quorate/cmd/quorate/internal/input"
	"github.com/quoratemq/quorate/cmd/quorate/internal/tomlfile"
	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/envsubst"
)

type tomlTable = map[string]any

func (p *listenPlan) readFile(path string) error {
	top, err := tomlfile.Read(path)
	if err != nil {
		return err
	}
	return p.read(top)
}

func (p *listenPlan) read(top tomlfile.Value) error {
	sections, _ := top.Data.(tomlTable)
	for _, key := range slices.Sorted(maps.Keys(sections)) {
		if err := p.readSection(key, sections[key], filepath.Dir(top.FileName())); err != nil {
			return fmt.Errorf("%s: %w", top.FileName(), err)
		}
	}
	return nil
}

func (p *listenPlan) readSection(key string, value any, dir string) error {
	table, isTable := value.(tomlTable)
	tables, isList := value.([]any)
	switch {
	case key == "pool" && isTable:
		if err := eachKey(table, p.pool.set); err != nil {
			return fmt.Errorf("[pool]: %w", err)
		}
	case key == "factory" && isTable:
		for _, name := range slices.Sorted(maps.Keys(table)) {
			if err := p.readFactory(name, table[name], dir); err != nil {
				return fmt.Errorf("[factory.%s]: %w", name, err)
			}
		}
	case key == "listener" && isList:
		for i, table := range tables {
			if err := p.readListener(table, dir); err != nil {
				return fmt.Errorf("[[listener]] %d: %w", i+1, err)
			}
		}
	default:
		return fmt.Errorf("unexpected %q; the file holds [factory.NAME], [[listener]] and [pool]", key)
	}
	return nil
}

func (p *listenPlan) readFactory(name string, table any, dir string) error {
	properties := make(map[string]string)
	err := eachKey(table, func(key, text string) error {
		properties[key] = resolvePath(dir, key, text)
		return nil
	})
	if err != nil {
		return err
	}
	options := []client.Option{client.WithProperties(properties)}
	p.factories[name] = factorySpec{options: options, properties: properties}
	_, err = client.ResolveSettings("", options...)
	return err
}

// resolvePath makes the properties that are paths relative to the file.
func resolvePath(dir, key, text string) string {
	if (key == "imqKeyStore" || key == "javax.net.ssl.trustStore") && text != "" && !filepath.IsAbs(text) {
		return filepath.Join(dir, text)
	}
	return text
}

func (p *listenPlan) readListener(value any, dir string) error {
	table, _ := value.(tomlTable)
	destination, ok := table["destination"].(string)
	if !ok {
		return errors.New(`it needs a destination in quotes, such as destination = "orders"`)
	}
	var spec *listenerSpec
	destination, err := expandDestination(destination)
	if err == nil {
		spec, err = newSpec(destination)
	}
	if err != nil {
		return fmt.Errorf("destination: %w", err)
	}
	delete(table, "destination")
	spec.dir = dir
	if err := eachKey(table, func(key, text string) error { return spec.set(key, resolvePath(dir, key, text)) }); err != nil {
		return err
	}
	if slices.ContainsFunc(p.listeners, func(other *listenerSpec) bool { return other.name() == spec.name() }) {
		return fmt.Errorf("another listener is called %q; give each a name of its own", spec.name())
	}
	p.listeners = append(p.listeners, spec)
	return spec.complete()
}

// expandDestination expands the parameters of a jms:/ URL, which may hold a password.
// A name is left alone, since it may begin with $.
func expandDestination(text string) (string, error) {
	name, query, isURL := strings.Cut(text, "?")
	if !isURL {
		return text, nil
	}
	parameters := strings.Split(query, "&")
	for i, parameter := range parameters {
		if key, value, found := strings.Cut(parameter, "="); found {
			value, err := envsubst.ExpandQuoted(value, func(value string) string { return strings.ReplaceAll(url.QueryEscape(value), "+", "%20") })
			if err != nil {
				return "", err
			}
			parameters[i] = key + "=" + value
		}
	}
	return name + "?" + strings.Join(parameters, "&"), nil
}

// eachKey gives set each value as it would be written in a flag. A list of
// headers is given one by one, and a list of addresses as one text.
func eachKey(value any, set func(key, text string) error) error {
	table, ok := value.(tomlTable)
	if !ok {
		return errors.New("must be a table")
	}
	for _, key := range slices.Sorted(maps.Keys(table)) {
		items, isList := table[key].([]any)
		if !isList || key != "header" && key != "imqAddressList" {
			items = []any{table[key]}
		}
		texts := make([]string, len(items))
		for i, item := range items {
			switch item.(type) {
			case string, int64, float64, bool:
				texts[i] = fmt.Sprint(item)
			case tomlTable:
				return fmt.Errorf("%s: is a table; put a key that has dots in quotes", key)
			default:
				return fmt.Errorf("%s: must be a number, a boolean or a string in quotes", key)
			}
		}
		if key != "header" {
			texts = []string{strings.Join(texts, ",")}
		}
		for _, text := range texts {
			var err error
			// In a command ${NAME} is the shell's, and in a selector it is part of a string.
			if key != "exec" && key != "selector" {
				if text, err = envsubst.Expand(text); err != nil {
					return fmt.Errorf("%s: %w", key, err)
				}
			}
			if err := set(key, text); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *poolSettings) set(key, text string) (err error) {
	signed := func(text string) (time.Duration, error) {
		d, err := time.ParseDuration(text)
		if err != nil {
			return 0, fmt.Errorf(`%q is not a duration with a unit, such as "30s"`, text)
		}
		return d, nil
	}
	switch key {
	case "connections":
		p.connections, err = input.Count(text)
	case "unused":
		if p.unused, err = strconv.Atoi(text); err != nil || p.unused < 0 {
			err = fmt.Errorf("%q is not a whole number of at least 0", text)
		}
	case "unused_timeout":
		p.unusedTimeout, err = input.Duration(text)
	case "session_reap_time":
		p.sessionReapTime, err = signed(text)
	case "session_unused_timeout":
		p.sessionUnusedTimeout, err = signed(text)
	default:
		return fmt.Errorf("unknown key %q; the keys are connections, unused, unused_timeout, session_reap_time and session_unused_timeout", key)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}
