package session

import (
	"fmt"
	"iter"
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/wire/auth"
)

// accounts shows a catalog's users to the Guard.
type accounts struct{ catalog *meta.Catalog }

func (a accounts) Empty() bool { return len(a.catalog.Users()) == 0 }

func (a accounts) User(name string) (auth.User, bool) {
	user, ok := a.catalog.User(name)
	return auth.User{Name: user.Name, Hash: string(user.Credentials), Roles: user.Roles}, ok
}

// ExpectUsers says that the cluster is about to get its first users. Until then this node admits nobody, not even guest.
func (b *Broker) ExpectUsers() { b.expectsUsers.Store(true) }

func (b *Broker) users() auth.Users {
	if catalog := b.cluster.Catalog(); catalog.Known() && (len(catalog.Users()) > 0 || !b.expectsUsers.Load()) {
		return accounts{catalog}
	}
	return nil
}

// place is a destination that a client has opened. Only an ordinary one has a record.
type place struct {
	// name is the real one, never an alias.
	name   message.Destination
	record *meta.Destination
}

// The methods below need the lock.

// rightsOn returns the user's rights on a destination. Temporary ones are open
// to every user, but their partitions let only the owner consume.
func (c *Connection) rightsOn(p place) settings.Rights {
	switch {
	case c.admin || p.name.Temporary():
		return auth.AllRights
	case p.name.Wildcard():
		return c.rightsOnPattern(p.name.Name, 0)
	}
	return c.settingsOf(p).Roles.RightsOf(c.identity.Roles)
}

func (c *Connection) settingsOf(p place) *settings.Settings {
	if p.record != nil {
		return p.record.Settings
	}
	return c.catalog.SettingsOf(p.name)
}

// rightsOnPattern returns the rights on all that a wildcard can match, leaving
// out the topics that have not changed since a revision.
func (c *Connection) rightsOnPattern(pattern string, since uint64) settings.Rights {
	rights := c.identity.RightsOnPattern(pattern, topicGrants(c.catalog))
	for d := range c.catalog.ChangedSince(since) {
		if rights == 0 {
			break
		}
		if d.Name.Kind == message.Topic && message.MatchTopic(pattern, d.Name.Name) {
			rights &= d.Settings.Roles.RightsOf(c.identity.Roles)
		}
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

// require refuses unless the user has all of some rights, or with none given, any right.
func (c *Connection) require(p place, wanted settings.Rights) error {
	rights := c.rightsOn(p)
	if rights != 0 && rights&wanted == wanted {
		return nil
	}
	lacks := "no right"
	if wanted != 0 {
		lacks = fmt.Sprintf("no right to %v", wanted&^rights)
	}
	where := "on"
	if p.name.Wildcard() {
		where = "on some of the topics that can match"
	}
	return fmt.Errorf("%w: the roles of user %q have %s %s %q", ErrForbidden, c.identity.Name, lacks, where, p.name)
}

// checkReplyTo keeps a user from having a replier write where the user may not.
func (c *Connection) checkReplyTo(p *producer, replyTo message.Destination) error {
	if c.admin || replyTo == p.replyTo || replyTo == (message.Destination{}) {
		return nil
	}
	if err := c.require(place{name: replyTo}, settings.Write); err != nil {
		return fmt.Errorf("reply-to: %w", err)
	}
	p.replyTo = replyTo
	return nil
}
