package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/settings"
)

const (
	maxUserNameSize = 128
	// maxRuleSize bounds one user, provider or variable, and maxEntrySize one change of settings.
	maxRuleSize  = 64 << 10
	maxEntrySize = 256 << 10
	// spreadTimeout is how long a change waits for a node that does not answer.
	spreadTimeout = 2 * time.Second
)

// Configure changes what is set on a destination, which it creates if need be,
// or on a policy. Like the calls below, it returns once the change is in effect
// in the partitions concerned and on every node that answers.
//
// A change of partition or in_memory moves the destination, and is refused
// unless that is empty. A policy places only the destinations created after it.
func (n *Node) Configure(ctx context.Context, c meta.Configure) error {
	if err := c.Validate(); err != nil {
		return refuse("%v", err)
	}
	c.Limit = n.config.destinations
	if d := n.Catalog().Lookup(c.Destination); d != nil && d.Name != c.Destination {
		// The change may take away the very alias by which it was asked for.
		current, err := n.Refresh(ctx)
		if err != nil {
			return err
		}
		if d = current.Lookup(c.Destination); d != nil {
			c.Destination = d.Name
		}
	}
	if c.Set.Over(settings.Default()).InMemory && c.Destination.Kind == message.Queue {
		if err := n.order(ctx, order{verb: provideMemory}); err != nil {
			return err
		}
	}
	m, err := n.commit(ctx, c, maxEntrySize)
	if err != nil {
		return err
	}
	if !settings.IsPolicy(c.Destination) {
		d, err := m.awaitRetirement(ctx, c.Destination)
		switch {
		case err != nil:
			return err
		case d == nil:
			return &RefusedError{Reason: c.Destination.String() + " has been deleted meanwhile", NotFound: true}
		case c.Mode != meta.IfAbsent && !c.Placed(d):
			return refuse("%s is not empty, so it stays in partition %d and nothing has changed", d.Name, d.Partition)
		}
	}
	return m.takeEffect(ctx, c.Destination)
}

// DeleteDestination deletes a policy, or a destination with its settings,
// messages and subscriptions. It is refused while a prepared transaction has
// work there and, with ifEmpty, while anything is there.
func (n *Node) DeleteDestination(ctx context.Context, name message.Destination, ifEmpty bool) error {
	c, err := n.Refresh(ctx)
	if err != nil {
		return err
	}
	notFound := &RefusedError{Reason: "there is no " + name.String(), NotFound: true}
	if settings.IsPolicy(name) {
		for _, policy := range c.Policies() {
			if policy.Destination == name {
				return n.Configure(ctx, meta.Configure{Destination: name, Mode: meta.Remove})
			}
		}
		return notFound
	}
	d := c.Lookup(name)
	switch {
	case name == settings.DeadMessageQueue:
		return refuse("%s belongs to the broker: purge it instead", name)
	case d == nil:
		return notFound
	case d.Name != name:
		return refuse("%q is an alias of %s: remove the alias, or delete that by its own name", name.Name, d.Name)
	}
	m, err := n.commit(ctx, meta.Delete{Destination: name, Created: d.Created, IfEmpty: ifEmpty}, maxRuleSize)
	if err != nil {
		return err
	}
	switch after, err := m.awaitRetirement(ctx, name); {
	case err != nil:
		return err
	case after == nil || after.Created != d.Created:
		return m.takeEffect(ctx, name)
	case ifEmpty:
		return refuse("%s is not empty", name)
	}
	return refuse("%s has work of a prepared transaction: commit that or roll it back first", name)
}

// EditUser makes the change that decide chooses, given the current users. If a
// change through any node comes first, it asks again, so none is overwritten unseen.
func (n *Node) EditUser(ctx context.Context, decide func([]meta.User) (meta.User, meta.Mode, error)) error {
	for {
		c, err := n.Refresh(ctx)
		if err != nil {
			return err
		}
		user, mode, err := decide(c.Users())
		if err != nil {
			return err
		}
		err = n.putUser(ctx, meta.PutUser{User: user, Mode: mode, Basis: c.Revision()})
		if _, refused := errors.AsType[*RefusedError](err); !refused || n.Catalog().RulesRevision() <= c.Revision() {
			return err
		}
	}
}

func (n *Node) putUser(ctx context.Context, c meta.PutUser) error {
	u := c.User
	if u.Name == "" || len(u.Name) > maxUserNameSize || !printable(u.Name) || strings.Contains(u.Name, ":") {
		return refuse("user name %.160q must be 1 to %d bytes of printable text without a colon", u.Name, maxUserNameSize)
	}
	for _, role := range u.Roles {
		if err := settings.CheckName("role", role); err != nil {
			return refuse("%v", err)
		}
	}
	return n.putRule(ctx, c)
}

// PutProvider adds or replaces a provider.
func (n *Node) PutProvider(ctx context.Context, p meta.Provider, mode meta.Mode) error {
	if err := settings.CheckName("provider", p.Name); err != nil {
		return refuse("%v", err)
	}
	return n.putRule(ctx, meta.PutProvider{Provider: p, Mode: mode})
}

// PutVariable adds or replaces a variable.
func (n *Node) PutVariable(ctx context.Context, v meta.Variable, mode meta.Mode) error {
	if err := settings.CheckName("variable", v.Name); err != nil {
		return refuse("%v", err)
	}
	if !utf8.ValidString(v.Value) {
		return refuse("the value of the variable %s is not valid UTF-8", v.Name)
	}
	return n.putRule(ctx, meta.PutVariable{Variable: v, Mode: mode})
}

// SetAutoCreate says whether clients create destinations by using them.
func (n *Node) SetAutoCreate(ctx context.Context, on bool, mode meta.Mode) error {
	return n.putRule(ctx, meta.SetAutoCreate{On: on, Mode: mode})
}

// DeleteProvider removes a provider.
func (n *Node) DeleteProvider(ctx context.Context, name string) error {
	return deleteRule(ctx, n, "provider", name, (*meta.Catalog).Provider, meta.PutProvider{Provider: meta.Provider{Name: name}, Mode: meta.Remove})
}

// DeleteVariable removes a variable.
func (n *Node) DeleteVariable(ctx context.Context, name string) error {
	return deleteRule(ctx, n, "variable", name, (*meta.Catalog).Variable, meta.PutVariable{Variable: meta.Variable{Name: name}, Mode: meta.Remove})
}

// deleteRule looks first, because the command itself must be safe to repeat.
func deleteRule[T any](ctx context.Context, n *Node, what, name string, find func(*meta.Catalog, string) (T, bool), removal meta.Command) error {
	c, err := n.Refresh(ctx)
	if err != nil {
		return err
	}
	if _, exists := find(c, name); !exists {
		return missing("there is no %s %.160q", what, name)
	}
	return n.putRule(ctx, removal)
}

// ForgetBridge ends a removed bridge that has finished its work.
func (n *Node) ForgetBridge(ctx context.Context, b meta.Bridge) error {
	return n.putRule(ctx, meta.ForgetBridge{ID: b.ID(n.ClusterID()), Removed: b.Removed})
}

func (n *Node) putRule(ctx context.Context, c meta.Command) error {
	m, err := n.commit(ctx, c, maxRuleSize)
	if err == nil {
		m.spread(ctx)
	}
	return err
}

// commit has the metadata leader carry out a command. The node's catalog then includes it.
func (n *Node) commit(ctx context.Context, c meta.Command, limit int) (*member, error) {
	q := request{kind: editCatalog, payload: c.Encode()}
	if len(q.payload) > limit {
		return nil, refuse("the request is longer than %d bytes", limit)
	}
	m, err := n.awaitMember(ctx)
	if err == nil {
		err = m.askLeader(ctx, q)
	}
	return m, err
}

// spread brings every node that answers up to this one's catalog.
func (m *member) spread(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, spreadTimeout)
	defer cancel()
	m.visit(ctx, m.everyone(), func(ctx context.Context, node string) {
		_, _ = m.call(ctx, node, request{kind: takeNews, name: m.node.ID()}) // one that missed it follows by itself
	})
}

// takeNews is the far end of spread. Users and policies are saved at once, so
// that no restart brings back a right that was taken away.
func (m *member) takeNews(ctx context.Context, q request) error {
	err := m.catchUp(ctx, q.name, q.revision)
	if m.catalogCopy.rules.Load() < m.node.Catalog().RulesRevision() {
		m.saveCatalog()
	}
	return err
}

// awaitRetirement returns a destination once it is on its way nowhere, or nil if it does not exist.
func (m *member) awaitRetirement(ctx context.Context, name message.Destination) (*meta.Destination, error) {
	for {
		c, changed := m.node.WatchCatalog()
		if d := c.Lookup(name); d == nil || d.Retirement == nil {
			return d, nil
		}
		select {
		case <-changed:
		case <-m.node.ctx.Done():
			return nil, ErrClosed
		case <-ctx.Done():
			return nil, fmt.Errorf("%s is being moved or deleted, which needs its partition and the metadata group: %w", name, ctx.Err())
		}
	}
}
