package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	destination "github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/wire/admin"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// declarations gathers the tables of a configuration file that the whole cluster shares.
type declarations struct {
	api.Config
	seen map[string]bool
	// expanded is as in tomlFile.
	expanded map[string]string
}

func (d *declarations) sections() map[string]func(tomlValue) error {
	array := func(read func(tomlValue) error) func(tomlValue) error {
		return func(v tomlValue) error { return v.eachTable(read) }
	}
	return map[string]func(tomlValue) error{
		api.KindQueue: array(d.readEntry),
		api.KindTopic: array(d.readEntry),
		"partition":   array(d.readPartition),
		"provider":    array(d.readProvider),
		"user":        array(d.readUser),
		"variables":   func(v tomlValue) error { return v.each(d.readVariable) },
	}
}

// finish checks that a table has a name of its own, and then what check says.
func (d *declarations) finish(v tomlValue, name string, check error) error {
	subject := v.key + ":" + name
	switch {
	case name == "":
		return v.fault(fmt.Errorf("this [[%s]] has no name", v.key))
	case d.seen[subject]:
		return v.fault(fmt.Errorf("%s %q is given twice", v.key, name))
	case check != nil:
		return v.fault(fmt.Errorf("%s %q: %w", v.key, name, check))
	}
	d.seen[subject] = true
	return nil
}

func (d *declarations) readEntry(v tomlValue) error {
	var name string
	entry, keys := api.Entry{Settings: map[string]string{}}, []string{"name"}
	for _, descriptor := range destination.Descriptors() {
		keys = append(keys, descriptor.Key)
	}
	err := v.each(func(field tomlValue) (err error) {
		switch {
		case field.key == "name":
			name, err = field.text(textForm)
			return err
		case !slices.Contains(keys, field.key):
			if err := misplaced(field); err != nil {
				return err
			}
			return field.unknown(keys)
		}
		if entry.Settings[field.key], err = settingText(field); err != nil {
			return err
		}
		return field.fault(new(destination.Values).Set(field.key, entry.Settings[field.key]))
	})
	if err != nil {
		return err
	}
	entry.Destination = v.key + ":" + name
	d.Entries = append(d.Entries, entry)
	_, err = admin.ParseEntry(entry)
	return d.finish(v, name, err)
}

// settingText turns the forms that TOML offers for a destination's setting into its one text.
func settingText(v tomlValue) (string, error) {
	descriptor, _ := destination.Lookup(v.key)
	switch value := v.value.(type) {
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64), nil
	case []any:
		if descriptor.Kind == destination.KindList || descriptor.Kind == destination.KindRoles {
			return v.text(listForm)
		}
	case map[string]any:
		if descriptor.Kind == destination.KindRoles {
			return rolesText(v)
		}
	}
	if descriptor.Kind == destination.KindList {
		return v.text(listForm)
	}
	return v.text(scalarForm)
}

func rolesText(v tomlValue) (string, error) {
	var grants []string
	err := v.each(func(role tomlValue) error {
		rights, err := role.text(listForm)
		if err != nil {
			return err
		}
		if err := destination.CheckName("role", role.key); err != nil {
			return role.fault(err)
		}
		if rights == "" {
			rights = "none"
		}
		grant := role.key + "=" + strings.ReplaceAll(rights, ",", "+")
		grants = append(grants, grant)
		return role.fault(new(destination.Values).Set(v.key, grant))
	})
	return strings.Join(grants, ","), err
}

func parseAnyText(text string) (string, error) { return text, nil }

func parseWords(text string) ([]string, error) {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' }), nil
}

// passwordKeys are the two ways to give a password.
func passwordKeys(password *string) []setting {
	once := func(read func(string) (string, error)) func(string) error {
		return func(text string) (err error) {
			if *password != "" {
				return errors.New("give password or password_file, not both")
			}
			*password, err = read(text)
			return err
		}
	}
	return []setting{{key: "password", set: once(parseText)}, {key: "password_file", form: pathForm, set: once(readNewPasswordFile)}}
}

func (d *declarations) readUser(v tomlValue) error {
	var u api.NewUser
	table := append(passwordKeys(&u.Password),
		setting{key: "name", set: into(&u.Name, parseText)},
		setting{key: "roles", form: listForm, set: into(&u.Roles, parseWords)},
		setting{key: "password_hash", set: into(&u.PasswordHash, parseText)},
		setting{key: "digest", form: scalarForm, set: into(&u.Digest, parseBool)})
	if err := v.each(func(field tomlValue) error { return applyKey(field, table, nil) }); err != nil {
		return err
	}
	d.Users = append(d.Users, u)
	return d.finish(v, u.Name, admin.CheckUser(u))
}

func (d *declarations) readProvider(v tomlValue) error {
	p := api.Provider{Remote: api.Remote{Options: map[string]string{}}}
	table := append(passwordKeys(&p.Password),
		setting{key: "name", set: into(&p.Name, parseText)},
		setting{key: "protocol", set: into(&p.Protocol, parseText)},
		setting{key: "address", form: listForm, set: into(&p.Address, parseText)},
		setting{key: "user", set: into(&p.User, parseAnyText)})
	err := v.each(func(field tomlValue) error {
		if field.key != "options" {
			return applyKey(field, table, []string{"options"})
		}
		return field.each(func(option tomlValue) (err error) {
			p.Options[option.key], err = option.expandedText(scalarForm)
			return err
		})
	})
	if err != nil {
		return err
	}
	d.Providers = append(d.Providers, p)
	return d.finish(v, p.Name, admin.CheckProvider(p))
}

func (d *declarations) readPartition(v tomlValue) error {
	var p api.NewPartition
	table := []setting{
		{key: "name", set: into(&p.Name, parseText)},
		{key: "replicas", form: scalarForm, set: into(&p.Replicas, parseCount)},
		{key: "allowed_nodes", form: listForm, set: into(&p.AllowedNodes, parseWords)},
		{key: "directory", set: into(&p.Directory, parseText)},
	}
	if err := v.each(func(field tomlValue) error { return applyKey(field, table, nil) }); err != nil {
		return err
	}
	d.Partitions = append(d.Partitions, p)
	return d.finish(v, p.Name, destination.CheckName("partition", p.Name))
}

func (d *declarations) readVariable(v tomlValue) error {
	value, err := v.expandedText(scalarForm)
	if err != nil {
		return err
	}
	d.Variables = append(d.Variables, api.Variable{Name: v.key, Value: value})
	return v.fault(destination.CheckName("variable", v.key))
}
