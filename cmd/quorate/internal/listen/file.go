package listen

import (
	"errors"
	"fmt"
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

func (p *listenPlan) read(top tomlfile.Value) error {
	return top.EachByKey(func(section tomlfile.Value) error {
		switch section.Key {
		case "pool":
			return eachKey(section, p.pool.set)
		case "factory":
			return section.EachByKey(p.readFactory)
		case "listener":
			return section.EachTable(p.readListener)
		}
		return section.Locate(fmt.Errorf("unexpected %q; the file holds [factory.NAME], [[listener]] and [pool]", section.Key))
	})
}

func (p *listenPlan) readFactory(v tomlfile.Value) error {
	properties := make(map[string]string)
	err := eachKey(v, func(key, text string) error {
		properties[key] = text
		return nil
	})
	if err != nil {
		return err
	}
	options := []client.Option{client.WithProperties(properties)}
	p.factories[v.Key] = factorySpec{options: options, properties: properties}
	_, err = client.ResolveSettings("", options...)
	return v.Locate(err)
}

func (p *listenPlan) readListener(v tomlfile.Value) error {
	table, _ := v.Data.(map[string]any)
	destination, ok := table["destination"].(string)
	if !ok {
		return v.Locate(errors.New(`this [[listener]] needs a destination in quotes, such as destination = "orders"`))
	}
	var spec *listenerSpec
	destination, err := expandDestination(destination)
	if err == nil {
		spec, err = newSpec(destination)
	}
	if err != nil {
		return v.Locate(fmt.Errorf("destination: %w", err))
	}
	delete(table, "destination")
	spec.dir = v.Dir()
	if err := eachKey(v, spec.set); err != nil {
		return err
	}
	if slices.ContainsFunc(p.listeners, func(other *listenerSpec) bool { return other.name() == spec.name() }) {
		return v.Locate(fmt.Errorf("another listener is called %q; give each a name of its own", spec.name()))
	}
	p.listeners = append(p.listeners, spec)
	return v.Locate(spec.complete())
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
func eachKey(table tomlfile.Value, set func(key, text string) error) error {
	return table.EachByKey(func(v tomlfile.Value) (err error) {
		items, isList := v.Data.([]any)
		if !isList || v.Key != "header" && v.Key != "imqAddressList" {
			items = []any{v.Data}
		}
		texts := make([]string, len(items))
		for i, item := range items {
			switch item.(type) {
			case string, int64, float64, bool:
				texts[i] = fmt.Sprint(item)
			case map[string]any:
				return v.Invalid(errors.New("is a table; put a key that has dots in quotes"))
			default:
				return v.Invalid(errors.New("must be a number, a boolean or a string in quotes"))
			}
		}
		if v.Key != "header" {
			texts = []string{strings.Join(texts, ",")}
		}
		for _, text := range texts {
			// In a command ${NAME} is the shell's, and in a selector it is part of a string.
			if v.Key != "exec" && v.Key != "selector" {
				if text, err = envsubst.Expand(text); err != nil {
					return v.Invalid(err)
				}
			}
			if isPath := v.Key == "imqKeyStore" || v.Key == "javax.net.ssl.trustStore"; isPath && text != "" && !filepath.IsAbs(text) {
				text = filepath.Join(v.Dir(), text)
			}
			if err := set(v.Key, text); err != nil {
				return v.Locate(err)
			}
		}
		return nil
	})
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
