package session

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/quoratemq/quorate/cluster/catalog"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/wire/auth"
)

// target is a destination that a client has opened.
type target struct {
	// name is the real one, never an alias.
	name message.Destination
	// record is nil for a temporary destination and for a wildcard, and partition is zero for a wildcard.
	record    *meta.Destination
	partition uint32
	// settings are as of the last call of access.follow.
	settings *settings.Settings
}

func (t *target) limited() bool { return t.settings.MaxDepth > 0 || t.settings.MaxBytes > 0 }
func (t *target) blocks() bool  { return t.settings.WhenFull == settings.Block } // a disk can be full without any limit
func (t *target) rejects() bool { return t.settings.WhenFull == settings.Reject && t.limited() }

// access knows who a connection's client is, and which destinations it may use.
type access struct {
	pipe  *pipeline
	login auth.Identity // never changes, so it needs no lock
	// onChange applies a new catalog to what is open, or says why the connection must end.
	// The rights on topics that have not changed since the revision checked are as they were.
	onChange func(checked uint64) error

	clientID string
	// identity and admin are as of catalog.
	catalog  *meta.Catalog
	identity auth.Identity
	admin    bool
}

// review brings the connection up to date with the catalog, which may end it.
func (a *access) review() {
	if latest := a.pipe.node.Cluster.Catalog(); latest != a.catalog && !a.pipe.over {
		if err := a.adopt(latest); err != nil {
			a.pipe.fail(fmt.Errorf("%w: %s", ErrEvicted, err.Error()))
		}
	}
}

// adopt returns why the connection cannot go on under a catalog.
func (a *access) adopt(latest *meta.Catalog) error {
	if a.catalog != nil && latest.OnlyGrownSince(a.catalog.Revision()) {
		a.catalog = latest
		return nil
	}
	var checked uint64
	if a.catalog != nil && a.catalog.RulesRevision() == latest.RulesRevision() {
		checked = a.catalog.Revision()
	}
	identity, valid := a.login.Refresh(latest)
	a.catalog, a.identity, a.admin = latest, identity, valid && identity.Admin()
	switch {
	case !valid && identity.Guest:
		return errors.New("the cluster now has users, and guest is not one of them")
	case !valid:
		return fmt.Errorf("user %q has been removed", identity.Name)
	}
	return a.onChange(checked)
}

// reviewed takes the lock for a step that must go by the latest catalog.
func (a *access) reviewed(step func() error) error {
	a.pipe.mu.Lock()
	defer a.pipe.mu.Unlock()
	if a.review(); a.pipe.over {
		return a.pipe.err()
	}
	return step()
}

// isAdmin takes the lock, and goes by the latest catalog.
func (a *access) isAdmin() bool {
	a.pipe.mu.Lock()
	defer a.pipe.mu.Unlock()
	a.review()
	return a.admin
}

// owner is the name under which the connection owns subscriptions and XIDs. Guest owns nothing,
// so that its applications keep their subscriptions once they log in as users. It needs no lock.
func (a *access) owner() string {
	if a.login.Guest {
		return ""
	}
	return a.login.Name
}

// scoped takes an unscoped temporary name as the user's own, and leaves any other alone; see temporaries. It needs no lock.
func (a *access) scoped(d message.Destination) message.Destination {
	if d.Temporary() && !a.login.Guest && !a.login.Internal {
		if _, user := d.Unscoped(); user == "" {
			return d.ScopedTo(a.login.Name)
		}
	}
	return d
}

// purpose says what a destination is opened for.
type purpose struct {
	// needs is the rights that the user must have; with none, any will do.
	needs settings.Rights
	// create makes the destination if it is missing, and that is allowed.
	create bool
	// afresh asks the metadata leader, and not this node's catalog.
	afresh bool
}

// open finds a destination. A user without the right learns nothing of what exists.
func (a *access) open(ctx context.Context, d message.Destination, p purpose) (target, error) {
	node, t := a.pipe.node.Cluster, target{name: a.scoped(d)}
	d = t.name
	if err := checkDestination(d); err != nil {
		return t, err
	}
	rights, err := a.authorize(t, p.needs)
	switch {
	case err != nil:
		return t, err
	case d.Temporary():
		t.partition = node.Home(d.Name)
		return t, nil
	case d.Wildcard():
		// This takes the pattern's settings to the partitions.
		if _, err := node.Open(ctx, d, false); err != nil {
			return t, fmt.Errorf("%w: looking up %q: %w", ErrUnavailable, d, err)
		}
		return t, nil
	}
	find, mayCreate := node.Open, rights&settings.Create != 0
	if p.afresh {
		find = node.Reopen
	}
	record, err := find(ctx, d, p.create && mayCreate)
	switch missing := errors.Is(err, catalog.ErrNoDestination); {
	case missing && p.create && !node.Catalog().AutoCreate():
		return t, fmt.Errorf("%w, and auto_create is off", about(d.String(), ErrNoDestination))
	case missing && p.create && !mayCreate:
		return t, fmt.Errorf("%w: %q does not exist, and the roles of user %q have no right to create it", ErrForbidden, d, a.login.Name)
	case missing:
		return t, about(d.String(), ErrNoDestination)
	case errors.Is(err, catalog.ErrTooManyDestinations):
		return t, fmt.Errorf("%w: %w", ErrFull, err)
	case err != nil:
		return t, fmt.Errorf("%w: looking up %q: %w", ErrUnavailable, d, err)
	case record.Name == deadMessageQueue && p.needs&settings.Write != 0 && !a.login.Internal:
		return t, fmt.Errorf("%w: only the broker sends to %q", ErrForbidden, record.Name)
	}
	// The look-up may have brought a newer catalog than the one by which the name was judged.
	t = target{name: record.Name, record: record, partition: record.Partition}
	_, err = a.authorize(t, p.needs)
	return t, err
}

// authorize is require for a caller without the lock. It returns all the user's rights on the destination.
func (a *access) authorize(t target, wanted settings.Rights) (rights settings.Rights, _ error) {
	err := a.reviewed(func() error {
		rights = a.rightsOn(&t)
		return a.require(&t, wanted)
	})
	return rights, err
}

// follow gives a target its latest record and settings, and reports whether it is still where it was.
func (a *access) follow(t *target) (present bool) {
	if present = t.record == nil; !present {
		latest := a.catalog.Lookup(t.name)
		if present = latest != nil && latest.Created == t.record.Created && latest.Partition == t.record.Partition; present {
			t.record = latest
		}
	}
	t.settings = a.settingsOf(t)
	return present
}

// recheck is follow and require, for a target that was opened under an earlier catalog.
func (a *access) recheck(t *target, wanted settings.Rights) error {
	if !a.follow(t) {
		return about(t.name.String(), errDeleted)
	}
	return a.require(t, wanted)
}

func (a *access) settingsOf(t *target) *settings.Settings {
	if t.record != nil {
		return t.record.Settings
	}
	return a.catalog.SettingsOf(t.name)
}

// require refuses unless the user has all of some rights, or with none given, any right.
func (a *access) require(t *target, wanted settings.Rights) error {
	rights := a.rightsOn(t)
	if rights != 0 && rights&wanted == wanted {
		return nil
	}
	lacks, where := "no right", "on"
	if wanted != 0 {
		lacks = fmt.Sprintf("no right to %v", wanted&^rights)
	}
	if t.name.Wildcard() {
		where = "on some of the topics that can match"
	}
	return fmt.Errorf("%w: the roles of user %q have %s %s %q", ErrForbidden, a.identity.Name, lacks, where, t.name)
}

// rightsOn returns the user's rights on a destination. Temporary ones are open
// to every user, but their partitions let only the owner consume.
func (a *access) rightsOn(t *target) settings.Rights {
	switch {
	case a.admin || t.name.Temporary():
		return auth.AllRights
	case t.name.Wildcard():
		return a.rightsOnPattern(t.name.Name, 0)
	}
	return a.settingsOf(t).Roles.RightsOf(a.identity.Roles)
}

// rightsOnPattern returns the rights on all that a wildcard can match, leaving
// out the topics that have not changed since a revision.
func (a *access) rightsOnPattern(pattern string, since uint64) settings.Rights {
	rights := a.identity.RightsOnPattern(pattern, topicGrants(a.catalog))
	for d := range a.catalog.Topics(pattern, since) {
		if rights == 0 {
			break
		}
		rights &= d.Settings.Roles.RightsOf(a.identity.Roles)
	}
	return rights
}

// topicGrants yields the policies for topics that set roles, the most specific first.
func topicGrants(catalog *meta.Catalog) iter.Seq2[string, settings.Roles] {
	return func(yield func(string, settings.Roles) bool) {
		for _, policy := range slices.Backward(catalog.Policies()) {
			if _, given := policy.Values.Get("roles"); given && policy.Destination.Kind == message.Topic {
				if !yield(policy.Destination.Name, policy.Values.Over(settings.Settings{}).Roles) {
					return
				}
			}
		}
	}
}
