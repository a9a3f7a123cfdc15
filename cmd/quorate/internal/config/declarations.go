package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/quoratemq/quorate/cmd/quorate/internal/input"
	"github.com/quoratemq/quorate/cmd/quorate/internal/tomlfile"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/wire/admin"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// declarations collects the tables of a configuration file that the whole cluster shares.
type declarations struct {
	*api.Config
	// seen has the tables so far, as "queue:orders".
	seen map[string]bool
}

// sections returns the reader of each top-level key that holds tables.
func (d *declarations) sections() map[string]func(tomlfile.Value) error {
	array := func(read func(tomlfile.Value) error) func(tomlfile.Value) error {
		return func(v tomlfile.Value) error { return v.EachTable(read) }
	}
	return map[string]func(tomlfile.Value) error{
		api.KindQueue: array(d.readEntry),
		api.KindTopic: array(d.readEntry),
		"partition":   array(d.readPartition),
		"provider":    array(d.readProvider),
		"user":        array(d.readUser),
		"variables":   func(v tomlfile.Value) error { return v.Each(d.readVariable) },
	}
}

// finish checks that a table has a name that no other has. It then reports check, the result of validating the table.
func (d *declarations) finish(v tomlfile.Value, name string, check error) error {
	subject := v.Key + ":" + name
	switch {
	case name == "":
		return v.Locate(fmt.Errorf("this [[%s]] has no name", v.Key))
	case d.seen[subject]:
		return v.Locate(fmt.Errorf("%s %q is given twice", v.Key, name))
	case check != nil:
		return v.Locate(fmt.Errorf("%s %q: %w", v.Key, name, check))
	}
	d.seen[subject] = true
	return nil
}

func (d *declarations) readEntry(v tomlfile.Value) error {
	var name string
	entry, keys := api.Entry{Settings: map[string]string{}}, []string{"name"}
	for _, descriptor := range settings.Descriptors() {
		keys = append(keys, descriptor.Key)
	}
	err := v.Each(func(field tomlfile.Value) (err error) {
		switch {
		case field.Key == "name":
			name, err = field.Text(tomlfile.Text)
			return err
		case !slices.Contains(keys, field.Key):
			return unknownKey(field, keys)
		}
		if entry.Settings[field.Key], err = settingText(field); err != nil {
			return err
		}
		return field.Locate(new(settings.Values).Set(field.Key, entry.Settings[field.Key]))
	})
	if err != nil {
		return err
	}
	entry.Destination = v.Key + ":" + name
	d.Entries = append(d.Entries, entry)
	_, err = admin.ParseEntry(entry)
	return d.finish(v, name, err)
}

// settingText turns the forms that TOML offers for a destination's setting into its one text.
func settingText(v tomlfile.Value) (string, error) {
	descriptor, _ := settings.Lookup(v.Key)
	_, isArray := v.Data.([]any)
	_, isTable := v.Data.(map[string]any)
	switch number, isFloat := v.Data.(float64); {
	case isFloat:
		return strconv.FormatFloat(number, 'f', -1, 64), nil
	case descriptor.Kind == settings.KindRoles && isTable:
		return rolesText(v)
	case descriptor.Kind == settings.KindRoles && isArray, descriptor.Kind == settings.KindList:
		return v.Text(tomlfile.List)
	}
	return v.Text(tomlfile.Scalar)
}

// rolesText turns a table of roles into the form "billing=read+write,audit=read".
func rolesText(v tomlfile.Value) (string, error) {
	var grants []string
	err := v.Each(func(role tomlfile.Value) error {
		rights, err := role.Text(tomlfile.List)
		if err != nil {
			return err
		}
		if err := settings.CheckName("role", role.Key); err != nil {
			return role.Locate(err)
		}
		grant := role.Key + "=" + strings.ReplaceAll(cmp.Or(rights, "none"), ",", "+")
		grants = append(grants, grant)
		return role.Locate(new(settings.Values).Set(v.Key, grant))
	})
	return strings.Join(grants, ","), err
}

func parseAnyText(text string) (string, error) { return text, nil }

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
	return []setting{{key: "password", set: once(input.Text)}, {key: "password_file", form: tomlfile.Path, set: once(input.NewPasswordFile)}}
}

func (d *declarations) readUser(v tomlfile.Value) error {
	var u api.NewUser
	table := append(passwordKeys(&u.Password),
		setting{key: "name", set: input.Into(&u.Name, input.Text)},
		setting{key: "roles", form: tomlfile.List, set: input.Into(&u.Roles, input.Words)},
		setting{key: "password_hash", set: input.Into(&u.PasswordHash, input.Text)},
		setting{key: "digest", form: tomlfile.Scalar, set: input.Into(&u.Digest, input.Bool)})
	if err := v.Each(func(field tomlfile.Value) error { return applyKey(field, table, nil) }); err != nil {
		return err
	}
	d.Users = append(d.Users, u)
	return d.finish(v, u.Name, admin.CheckUser(u))
}

func (d *declarations) readProvider(v tomlfile.Value) error {
	p := api.Provider{Remote: api.Remote{Options: map[string]string{}}}
	table := append(passwordKeys(&p.Password),
		setting{key: "name", set: input.Into(&p.Name, input.Text)},
		setting{key: "protocol", set: input.Into(&p.Protocol, input.Text)},
		setting{key: "address", form: tomlfile.List, set: input.Into(&p.Address, input.Text)},
		setting{key: "user", set: input.Into(&p.User, parseAnyText)})
	err := v.Each(func(field tomlfile.Value) error {
		if field.Key != "options" {
			return applyKey(field, table, []string{"options"})
		}
		return field.Each(func(option tomlfile.Value) (err error) {
			p.Options[option.Key], err = option.ExpandedText(tomlfile.Scalar)
			return err
		})
	})
	if err != nil {
		return err
	}
	d.Providers = append(d.Providers, p)
	return d.finish(v, p.Name, admin.CheckProvider(p))
}

func (d *declarations) readPartition(v tomlfile.Value) error {
	var p api.NewPartition
	table := []setting{
		{key: "name", set: input.Into(&p.Name, input.Text)},
		{key: "replicas", form: tomlfile.Scalar, set: input.Into(&p.Replicas, input.Count)},
		{key: "allowed_nodes", form: tomlfile.List, set: input.Into(&p.AllowedNodes, input.Words)},
		{key: "directory", set: input.Into(&p.Directory, input.Text)},
	}
	if err := v.Each(func(field tomlfile.Value) error { return applyKey(field, table, nil) }); err != nil {
		return err
	}
	d.Partitions = append(d.Partitions, p)
	return d.finish(v, p.Name, settings.CheckName("partition", p.Name))
}

func (d *declarations) readVariable(v tomlfile.Value) error {
	value, err := v.ExpandedText(tomlfile.Scalar)
	if err != nil {
		return err
	}
	d.Variables = append(d.Variables, api.Variable{Name: v.Key, Value: value})
	return v.Locate(settings.CheckName("variable", v.Key))
}
