package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/quoratemq/quorate/cluster/controller"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/auth"
)

// step is one difference between a configuration and the cluster, with the change that removes it.
type step struct {
	api.Change
	// do makes the change. It is nil if the action is api.Keep.
	do func(context.Context, meta.Mode) error
}

// plan is the steps that make a cluster match a configuration. Making one changes nothing.
type plan struct {
	*configRoutes
	catalog *meta.Catalog
	prune   bool
	steps   []step
	// named holds the subjects that the configuration has.
	named map[string]bool
	// users are those that the cluster will have.
	users []meta.User
	// repeated is the error for the first subject that the configuration has twice.
	repeated error
}

// makePlan puts each thing before those that may refer to it, and removals last. Users
// come late, so that a new cluster's clients can log in only once their destinations are set up.
func (s *configRoutes) makePlan(ctx context.Context, catalog *meta.Catalog, config api.Config, prune bool) (*plan, error) {
	p := &plan{configRoutes: s, catalog: catalog, prune: prune, named: map[string]bool{}, users: catalog.Users()}
	for _, part := range []func(context.Context, api.Config) error{p.planPartitions, p.planBridges, p.planEntries, p.planAutoCreate, p.planUsers} {
		if err := part(ctx, config); p.repeated != nil || err != nil {
			return nil, cmp.Or(p.repeated, err)
		}
	}
	p.planRemovals()
	return p, nil
}

const autoCreateKey = "auto_create"

func (p *plan) planAutoCreate(_ context.Context, config api.Config) error {
	if wanted := config.AutoCreate; wanted != nil && *wanted != p.catalog.AutoCreate() {
		// The catalog does not show whether it was ever set, so the metadata group checks the mode.
		p.add(api.Update, autoCreateKey, []string{fmt.Sprintf("%t -> %t", !*wanted, *wanted)}, func(ctx context.Context, mode meta.Mode) error {
			return p.Editor.SetAutoCreate(ctx, *wanted, mode)
		})
	}
	return nil
}

func (p *plan) add(action, subject string, details []string, do func(context.Context, meta.Mode) error) {
	p.steps = append(p.steps, step{api.Change{Action: action, Subject: subject, Details: append([]string{}, details...)}, do})
}

// want records that the configuration has a subject, and adds a step if the cluster lacks it or has other values.
func (p *plan) want(subject string, exists bool, details []string, do func(context.Context, meta.Mode) error) {
	switch {
	case p.named[subject]:
		p.repeated = cmp.Or(p.repeated, invalid(fmt.Errorf("%s is given twice", subject)))
	case !exists:
		p.add(api.Create, subject, details, do)
		p.steps[len(p.steps)-1].WasRemoved = p.catalog.Had(subject)
	case len(details) > 0 && do == nil:
		p.add(api.Keep, subject, details, nil)
	case len(details) > 0:
		p.add(api.Update, subject, details, do)
	}
	p.named[subject] = true
}

// declared returns the configuration's subjects, except those that could not be created.
func (p *plan) declared() []string {
	subjects := maps.Clone(p.named)
	for _, step := range p.steps {
		if step.Action == api.Create && step.Error != "" {
			delete(subjects, step.Subject)
		}
	}
	return slices.Sorted(maps.Keys(subjects))
}

// differences describes how two sets of values differ, in order of key.
func differences(old, wanted map[string]string, secret func(key string) bool) (details []string) {
	for _, key := range sortedSet(slices.AppendSeq(slices.Collect(maps.Keys(old)), maps.Keys(wanted))) {
		switch from, to := old[key], wanted[key]; {
		case from == to:
		case secret != nil && secret(key):
			details = append(details, key+": "+api.Hidden)
		case from == "":
			details = append(details, key+": "+to)
		default:
			details = append(details, fmt.Sprintf("%s: %s -> %s", key, from, cmp.Or(to, "(not set)")))
		}
	}
	return details
}

func about(subject string, err error) error { return invalid(fmt.Errorf("%s: %w", subject, err)) }

func (p *plan) planUsers(ctx context.Context, config api.Config) error {
	// Admins come first, so that a failure halfway locks nobody out.
	users := slices.Clone(config.Users)
	rank := func(u api.NewUser) int { return min(slices.Index(u.Roles, auth.AdminRole), 0) }
	slices.SortStableFunc(users, func(a, b api.NewUser) int { return rank(b) - rank(a) })
	for _, given := range users {
		subject := "user:" + given.Name
		if err := CheckUser(given); err != nil {
			return about(subject, err)
		}
		old, exists := p.catalog.User(given.Name)
		user := meta.User{Name: given.Name, Roles: sortedSet(given.Roles)}
		details := differences(map[string]string{"roles": strings.Join(old.Roles, ",")}, map[string]string{"roles": strings.Join(user.Roles, ",")}, nil)
		switch same, err := p.sameSecret(ctx, string(old.Credentials), given.Secret); {
		case err != nil:
			return err
		case same && !exists:
			return invalid(fmt.Errorf("%s: a new user needs a password or its hash", subject))
		case same:
			given.Secret = api.Secret{} // a new hash would end the user's tokens
		default:
			details = append(details, "password: "+api.Hidden)
		}
		p.users = append(without(p.users, user.Name), user)
		p.want(subject, exists, details, func(ctx context.Context, mode meta.Mode) error {
			return p.Editor.EditUser(ctx, func(users []meta.User) (meta.User, meta.Mode, error) {
				if kept, exists := findUser(users, user.Name); exists && mode == meta.IfAbsent {
					return kept, mode, nil
				} else if mode == meta.IfAbsent && p.Node.Catalog().Had(subject) {
					return user, mode, refuse(http.StatusConflict, "%s has been removed meanwhile", subject)
				}
				revised, err := p.accounts.revised(ctx, users, user, given.Secret)
				return revised, mode, err
			})
		})
	}
	return nil
}

// sameSecret reports whether the stored credentials can stay. They can if no secret is given.
func (p *plan) sameSecret(ctx context.Context, stored string, given api.Secret) (bool, error) {
	switch {
	case given.Password == "":
		return given.PasswordHash == "" || given.PasswordHash == stored, nil
	case stored == "" || given.Digest && !auth.ServesDigest(stored):
		return false, nil
	}
	return p.accounts.guard.Matches(ctx, stored, given.Password)
}

func (p *plan) planPartitions(ctx context.Context, config api.Config) error {
	if len(config.Partitions) == 0 {
		return nil
	}
	existing := p.namedPartitions(ctx)
	values := func(of api.NewPartition) map[string]string {
		return map[string]string{
			"replicas":      strings.TrimPrefix(strconv.Itoa(of.Replicas), "0"),
			"allowed_nodes": strings.Join(sortedSet(of.AllowedNodes), ","), "directory": of.Directory,
		}
	}
	for _, given := range config.Partitions {
		var old api.NewPartition
		do := func(ctx context.Context, _ meta.Mode) error {
			_, err := p.Operator.CreatePartition(ctx, controller.PartitionSpec(given))
			return err
		}
		i := slices.IndexFunc(existing, func(e api.NewPartition) bool { return e.Name == given.Name })
		if i >= 0 {
			old, do = existing[i], nil // a partition cannot be changed
			given.Replicas = cmp.Or(given.Replicas, old.Replicas)
		}
		p.want("partition:"+given.Name, i >= 0, differences(values(old), values(given), nil), do)
	}
	return nil
}

func (p *plan) planBridges(_ context.Context, config api.Config) error {
	for _, given := range config.Variables {
		if err := settings.CheckName("variable", given.Name); err != nil {
			return invalid(err)
		}
		old, exists := p.catalog.Variable(given.Name)
		details := differences(map[string]string{"value": old}, map[string]string{"value": given.Value}, nil)
		p.want("variable:"+given.Name, exists, details, func(ctx context.Context, mode meta.Mode) error {
			return p.Editor.PutVariable(ctx, meta.Variable(given), mode)
		})
	}
	values := func(of meta.Provider) map[string]string {
		all := map[string]string{"protocol": of.Protocol, "address": of.Address, "user": of.User, "password": of.Password}
		for name, value := range of.Options {
			all["options."+name] = value
		}
		return all
	}
	for _, given := range config.Providers {
		subject := "provider:" + given.Name
		provider, err := storedProvider(given, p.catalog)
		if err != nil {
			return about(subject, err)
		}
		old, exists := p.catalog.Provider(given.Name)
		p.want(subject, exists, differences(values(old), values(provider), secretOption.MatchString), func(ctx context.Context, mode meta.Mode) error {
			return p.Editor.PutProvider(ctx, provider, mode)
		})
	}
	return nil
}

func (p *plan) planEntries(_ context.Context, config api.Config) error {
	// Policies come first, since a policy's partition applies only to destinations that are created after it.
	var policies, destinations []settings.Entry
	for _, given := range config.Entries {
		switch entry, err := ParseEntry(given); {
		case err != nil:
			return about(given.Destination, err)
		case settings.IsPolicy(entry.Destination):
			policies = append(policies, entry)
		default:
			destinations = append(destinations, entry)
		}
	}
	for _, entry := range append(policies, destinations...) {
		old, exists := ownValues(p.catalog, entry.Destination)
		if old.Destination != entry.Destination {
			return invalid(fmt.Errorf("%s is an alias of %s", entry.Destination, old.Destination))
		}
		details := differences(maps.Collect(old.Values.All()), maps.Collect(entry.Values.All()), nil)
		p.want(entry.Destination.String(), exists, details, p.replace(entry))
	}
	return nil
}

func (p *plan) replace(entry settings.Entry) func(context.Context, meta.Mode) error {
	return func(ctx context.Context, mode meta.Mode) error {
		command := meta.Configure{Destination: entry.Destination, Set: entry.Values, Replace: true, Mode: mode}
		err := p.Editor.Configure(ctx, command)
		if now, _ := ownValues(p.Node.Catalog(), entry.Destination); err == nil && now.Values.Empty() && !entry.Values.Empty() {
			command.Mode = meta.Always // a client has created it since the plan was made
			return p.Editor.Configure(ctx, command)
		}
		return err
	}
}

// planRemovals deals with what only the cluster has. A destination loses its settings, never its messages.
func (p *plan) planRemovals() {
	extra := func(subject, action string, details []string, remove func(context.Context, meta.Mode) error) {
		switch {
		case p.named[subject]:
		case p.prune:
			p.add(action, subject, details, remove)
		default:
			p.add(api.Keep, subject, []string{"only the cluster has it"}, nil)
		}
	}
	for _, entry := range entriesOf(p.catalog) {
		if d := entry.Destination; settings.IsPolicy(d) {
			extra(d.String(), api.Remove, nil, func(ctx context.Context, _ meta.Mode) error { return p.Editor.DeleteDestination(ctx, d, true) })
		} else {
			extra(d.String(), api.Update, differences(maps.Collect(entry.Values.All()), nil, nil), p.replace(settings.Entry{Destination: d}))
		}
	}
	for _, v := range p.catalog.Providers() {
		extra("provider:"+v.Name, api.Remove, nil, func(ctx context.Context, _ meta.Mode) error { return p.Editor.DeleteProvider(ctx, v.Name) })
	}
	for _, v := range p.catalog.Variables() {
		extra("variable:"+v.Name, api.Remove, nil, func(ctx context.Context, _ meta.Mode) error { return p.Editor.DeleteVariable(ctx, v.Name) })
	}
	for _, admins := range []bool{false, true} {
		for _, u := range p.catalog.Users() {
			if isAdmin(u) != admins || p.named["user:"+u.Name] {
				continue
			}
			if p.prune {
				p.users = without(p.users, u.Name)
			}
			extra("user:"+u.Name, api.Remove, nil, func(ctx context.Context, _ meta.Mode) error { return p.accounts.removeUser(ctx, u.Name) })
		}
	}
}
