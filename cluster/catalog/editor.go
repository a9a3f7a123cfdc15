package catalog

import (
	"context"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/quoratemq/quorate/cluster/rpc"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/settings"
)

const (
	maxUserNameSize = 128
	// maxRuleSize bounds one user, provider or variable, and maxEntrySize one change of settings.
	maxRuleSize  = 64 << 10
	maxEntrySize = 256 << 10
	// subjectsPerCommand keeps a command of the longest names within maxEntrySize.
	subjectsPerCommand = 200
)

// Editor changes the catalog. Its calls are safe to repeat and for concurrent use. They return once
// the change is in effect on every node that answers, and in the partitions concerned.
type Editor struct {
	Resolver *Resolver
	// ProvideMemory adds the partition of the in_memory destinations, unless it exists.
	ProvideMemory func(context.Context) error
}

// Configure changes what is set on a destination, which it creates if need be,
// or on a policy.
//
// A change of partition or in_memory moves the destination, and is refused
// unless that is empty. A policy places only the destinations created after it.
func (e *Editor) Configure(ctx context.Context, c meta.Configure) error {
	if err := c.Validate(); err != nil {
		return rpc.Refuse("%v", err)
	}
	c.Limit = e.Resolver.Limit
	if d := e.Resolver.Cache.Catalog().Lookup(c.Destination); d != nil && d.Name != c.Destination {
		// The change may take away the alias by which the caller named it.
		current, err := e.Resolver.Refresh(ctx)
		if err != nil {
			return err
		}
		if d = current.Lookup(c.Destination); d != nil {
			c.Destination = d.Name
		}
	}
	if c.Set.Over(settings.Default()).InMemory && c.Destination.Kind == message.Queue {
		if err := e.ProvideMemory(ctx); err != nil {
			return err
		}
	}
	if err := e.commit(ctx, c, maxEntrySize); err != nil {
		return err
	}
	if !settings.IsPolicy(c.Destination) {
		d, err := e.Resolver.awaitRetirement(ctx, c.Destination)
		switch {
		case err != nil:
			return err
		case d == nil:
			return rpc.NotFound("%s has been deleted meanwhile", c.Destination)
		case c.Mode != meta.IfAbsent && !c.Placed(d):
			return rpc.Refuse("%s is not empty, so it stays in partition %d and nothing has changed", d.Name, d.Partition)
		}
	}
	return e.Resolver.Propagator.takeEffect(ctx, c.Destination)
}

// DeleteDestination deletes a policy, or a destination with its settings,
// messages and subscriptions. It is refused while a prepared transaction has
// work there and, with ifEmpty, while anything is there.
func (e *Editor) DeleteDestination(ctx context.Context, name message.Destination, ifEmpty bool) error {
	c, err := e.Resolver.Refresh(ctx)
	if err != nil {
		return err
	}
	notFound := rpc.NotFound("there is no %s", name)
	if settings.IsPolicy(name) {
		for _, policy := range c.Policies() {
			if policy.Destination == name {
				return e.Configure(ctx, meta.Configure{Destination: name, Mode: meta.Remove})
			}
		}
		return notFound
	}
	d := c.Lookup(name)
	switch {
	case name == settings.DeadMessageQueue:
		return rpc.Refuse("%s belongs to the broker: purge it instead", name)
	case d == nil:
		return notFound
	case d.Name != name:
		return rpc.Refuse("%q is an alias of %s: remove the alias, or delete that by its own name", name.Name, d.Name)
	}
	if err := e.commit(ctx, meta.Delete{Destination: name, Created: d.Created, IfEmpty: ifEmpty}, maxRuleSize); err != nil {
		return err
	}
	switch after, err := e.Resolver.awaitRetirement(ctx, name); {
	case err != nil:
		return err
	case after == nil || after.Created != d.Created:
		return e.Resolver.Propagator.takeEffect(ctx, name)
	case ifEmpty:
		return rpc.Refuse("%s is not empty", name)
	}
	return rpc.Refuse("%s has work of a prepared transaction: commit that or roll it back first", name)
}

// EditUser makes the change that decide chooses, given the current users. If a
// change through any node comes first, it asks again, so that no change is overwritten unseen.
func (e *Editor) EditUser(ctx context.Context, decide func([]meta.User) (meta.User, meta.Mode, error)) error {
	for {
		c, err := e.Resolver.Refresh(ctx)
		if err != nil {
			return err
		}
		user, mode, err := decide(c.Users())
		if err != nil {
			return err
		}
		err = e.putUser(ctx, meta.PutUser{User: user, Mode: mode, Basis: c.Revision()})
		if !rpc.IsRefused(err) || e.Resolver.Cache.Catalog().RulesRevision() <= c.Revision() {
			return err
		}
	}
}

func (e *Editor) putUser(ctx context.Context, c meta.PutUser) error {
	u := c.User
	if u.Name == "" || len(u.Name) > maxUserNameSize || !Printable(u.Name) || strings.Contains(u.Name, ":") {
		return rpc.Refuse("user name %.160q must be 1 to %d bytes of printable text without a colon", u.Name, maxUserNameSize)
	}
	for _, role := range u.Roles {
		if err := settings.CheckName("role", role); err != nil {
			return rpc.Refuse("%v", err)
		}
	}
	return e.putRule(ctx, c)
}

// PutProvider adds or replaces a provider.
func (e *Editor) PutProvider(ctx context.Context, p meta.Provider, mode meta.Mode) error {
	if err := settings.CheckName("provider", p.Name); err != nil {
		return rpc.Refuse("%v", err)
	}
	return e.putRule(ctx, meta.PutProvider{Provider: p, Mode: mode})
}

// PutVariable adds or replaces a variable.
func (e *Editor) PutVariable(ctx context.Context, v meta.Variable, mode meta.Mode) error {
	if err := settings.CheckName("variable", v.Name); err != nil {
		return rpc.Refuse("%v", err)
	}
	if !utf8.ValidString(v.Value) {
		return rpc.Refuse("the value of the variable %s is not valid UTF-8", v.Name)
	}
	return e.putRule(ctx, meta.PutVariable{Variable: v, Mode: mode})
}

// SetAutoCreate says whether clients create destinations by using them.
func (e *Editor) SetAutoCreate(ctx context.Context, on bool, mode meta.Mode) error {
	return e.putRule(ctx, meta.SetAutoCreate{On: on, Mode: mode})
}

// DeleteProvider removes a provider.
func (e *Editor) DeleteProvider(ctx context.Context, name string) error {
	return deleteRule(ctx, e, "provider", name, (*meta.Catalog).Provider, meta.PutProvider{Provider: meta.Provider{Name: name}, Mode: meta.Remove})
}

// DeleteVariable removes a variable.
func (e *Editor) DeleteVariable(ctx context.Context, name string) error {
	return deleteRule(ctx, e, "variable", name, (*meta.Catalog).Variable, meta.PutVariable{Variable: meta.Variable{Name: name}, Mode: meta.Remove})
}

// deleteRule checks first that the rule exists. The command cannot check that, because it must be safe to repeat.
func deleteRule[T any](ctx context.Context, e *Editor, what, name string, find func(*meta.Catalog, string) (T, bool), removal meta.Command) error {
	c, err := e.Resolver.Refresh(ctx)
	if err != nil {
		return err
	}
	if _, exists := find(c, name); !exists {
		return rpc.NotFound("there is no %s %.160q", what, name)
	}
	return e.putRule(ctx, removal)
}

// ForgetBridge ends a removed bridge that has finished its work.
func (e *Editor) ForgetBridge(ctx context.Context, b meta.Bridge) error {
	return e.putRule(ctx, meta.ForgetBridge{ID: b.ID(e.Resolver.Cache.Bootstrap().ClusterID), Removed: b.Removed})
}

// Declare records for good that a configuration file has named these subjects; see meta.Catalog.Had.
func (e *Editor) Declare(ctx context.Context, subjects []string) error {
	for batch := range slices.Chunk(slices.DeleteFunc(slices.Clone(subjects), e.Resolver.Cache.Catalog().Declared), subjectsPerCommand) {
		if err := e.commit(ctx, meta.Declare{Subjects: batch}, maxEntrySize); err != nil {
			return err
		}
	}
	return nil
}

// RevokeToken ends a login token on every node that answers, and on the others once they hear of it.
func (e *Editor) RevokeToken(ctx context.Context, c meta.RevokeToken) error { return e.putRule(ctx, c) }

func (e *Editor) putRule(ctx context.Context, c meta.Command) error {
	err := e.commit(ctx, c, maxRuleSize)
	if err == nil {
		e.Resolver.Propagator.broadcast(ctx)
	}
	return err
}

// commit has the metadata leader carry out a command. This node's catalog then includes it.
func (e *Editor) commit(ctx context.Context, c meta.Command, limit int) error {
	encoded := meta.Encode(c)
	if len(encoded) > limit {
		return rpc.Refuse("the request is longer than %d bytes", limit)
	}
	return editMethod.Call(ctx, e.Resolver.RPC, encoded)
}

// Printable reports whether a name that the metadata is to hold is valid UTF-8 without control characters.
func Printable(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) })
}
