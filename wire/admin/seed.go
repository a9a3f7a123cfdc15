package admin

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/partition/watch"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/auth"
)

// seedPause separates attempts at creating what the configuration file declares.
const seedPause = 2 * time.Second

// seeder applies the node's configuration file when the node starts.
type seeder struct {
	*configRoutes
	declared api.Config
	expanded map[string]string
	logins   *authenticator
	// pending makes /readyz fail until the first attempt has ended.
	pending atomic.Bool
}

func newSeeder(c Config, routes *configRoutes, logins *authenticator) *seeder {
	s := &seeder{configRoutes: routes, declared: c.Declared, expanded: c.Expanded, logins: logins}
	s.pending.Store(declares(c.Declared))
	if slices.ContainsFunc(c.Declared.Users, func(u api.NewUser) bool { return slices.Contains(u.Roles, auth.AdminRole) && u.Secret != api.Secret{} }) {
		c.Broker.ExpectUsers()
	}
	return s
}

// run creates what the node's file declares and the cluster has never had. It tries again until each item is created or refused.
func (s *seeder) run(ctx context.Context) {
	for ctx.Err() == nil {
		if health, changed := s.Node.Health(); !health.Ready {
			watch.Wait(ctx, changed)
			continue
		}
		err := s.seedOnce(ctx)
		s.pending.Store(false) // messages can flow while the metadata group is down
		switch {
		case err == nil || ctx.Err() != nil:
			return
		case statusOf(err) < http.StatusInternalServerError:
			s.log.Error("nothing in the configuration file was created", "reason", err)
			return
		}
		if declares(s.declared) {
			s.log.Warn("cannot yet create what the configuration file declares", "error", err)
		}
		clock.Sleep(ctx, seedPause)
	}
}

func (s *seeder) seedOnce(ctx context.Context) error {
	self := "node:" + s.Node.ID()
	// An old copy of the catalog may lack both a user and the record of its removal.
	// The wait is short, since /readyz waits for the first attempt.
	refresh, cancel := context.WithTimeout(ctx, seedPause)
	defer cancel()
	catalog, err := s.Node.Refresh(refresh)
	if err != nil {
		return err
	}
	s.logins.confirmed.Store(true)
	config, removed := withoutRemoved(s.declared, catalog, upgrading(catalog, self))
	for _, subject := range removed {
		s.log.Warn("the configuration file names what was removed from the cluster; take it out of the file, or bring it back with `quorate config apply`",
			"subject", logText(subject))
	}
	if err := s.replaceUnexpanded(ctx, config); err != nil {
		return err
	}
	p, err := s.makePlan(ctx, s.Node.Catalog(), config, false)
	if err != nil {
		return err
	}
	for i := range p.steps {
		if err := s.seedStep(ctx, p, &p.steps[i]); err != nil {
			return err
		}
	}
	subjects := append(p.declared(), removed...)
	if upgrading(catalog, self) {
		subjects = append(subjects, self)
	}
	attempt, cancel := context.WithTimeout(ctx, usual.time)
	defer cancel()
	return s.Editor.Declare(attempt, subjects)
}

func (s *seeder) seedStep(ctx context.Context, p *plan, step *step) (err error) {
	differs := step.Action != api.Create && p.named[step.Subject]
	switch {
	case step.Action == api.Create && !s.Node.Catalog().Had(step.Subject):
		err = s.runStep(ctx, step, meta.IfAbsent, fileUser)
	case step.Subject == autoCreateKey:
		attempt, cancel := context.WithTimeout(ctx, usual.time)
		defer cancel()
		err = step.do(attempt, meta.IfAbsent)
		differs = s.Node.Catalog().AutoCreate() != *s.declared.AutoCreate
	}
	if differs && err == nil {
		s.log.Warn("the cluster differs from the configuration file, and stays as it is until `quorate config apply`",
			"subject", logText(step.Subject), "details", logText(strings.Join(step.Details, "; ")))
	}
	return err
}

// fileUser is the user that the log names for the seeder's changes.
const fileUser = "(configuration file)"

// upgrading reports whether the catalog has users of format 1, and this node has not seeded it yet. That format
// kept no record of removals, so any user whom the file names and the cluster lacks may have been removed.
func upgrading(catalog *meta.Catalog, self string) bool {
	return !catalog.Declared(self) && slices.ContainsFunc(catalog.Users(), func(u meta.User) bool { return catalog.TokensOf(u.Name).Generation == 0 })
}

// withoutRemoved returns a configuration without the items that were removed from the cluster, and the subjects of those.
func withoutRemoved(c api.Config, catalog *meta.Catalog, upgrading bool) (_ api.Config, removed []string) {
	gone := func(subject string, exists, presumed bool) bool {
		if exists || !presumed && !catalog.Had(subject) {
			return false
		}
		removed = append(removed, subject)
		return true
	}
	c.Users = slices.DeleteFunc(slices.Clone(c.Users), func(u api.NewUser) bool {
		_, exists := catalog.User(u.Name)
		return gone("user:"+u.Name, exists, upgrading)
	})
	c.Providers = slices.DeleteFunc(slices.Clone(c.Providers), func(p api.Provider) bool {
		_, exists := catalog.Provider(p.Name)
		return gone("provider:"+p.Name, exists, false)
	})
	c.Variables = slices.DeleteFunc(slices.Clone(c.Variables), func(v api.Variable) bool {
		_, exists := catalog.Variable(v.Name)
		return gone("variable:"+v.Name, exists, false)
	})
	c.Entries = slices.DeleteFunc(slices.Clone(c.Entries), func(e api.Entry) bool {
		entry, err := ParseEntry(e)
		if err != nil {
			return false // the plan says what is wrong
		}
		old, exists := ownValues(catalog, entry.Destination)
		return gone(entry.Destination.String(), exists && old.Destination == entry.Destination, false)
	})
	return c, removed
}

// replaceUnexpanded replaces each secret that is stored as the literal text ${NAME} with the variable's value.
// A release that did not expand variables may have stored that text, and anybody could guess such a password.
func (s *seeder) replaceUnexpanded(ctx context.Context, config api.Config) error {
	const detail = ": was the text of a variable, and is now its value"
	var steps []step
	for written, value := range s.expanded {
		for _, given := range config.Users {
			old, exists := s.Node.Catalog().User(given.Name)
			if !exists || given.Password != value {
				continue
			}
			if literal, err := s.accounts.guard.Matches(ctx, string(old.Credentials), written); err != nil {
				return err
			} else if literal {
				change := api.Change{Action: api.Update, Subject: "user:" + given.Name, Details: []string{"password" + detail}}
				steps = append(steps, step{change, func(ctx context.Context, _ meta.Mode) error {
					return s.accounts.replacePassword(ctx, old, given.Secret)
				}})
			}
		}
	}
	for _, given := range config.Providers {
		old, _ := s.Node.Catalog().Provider(given.Name)
		mended, details := old, []string(nil)
		mend := func(key, stored, declared string) string {
			if value, expanded := s.expanded[stored]; !expanded || value != declared {
				return stored
			}
			details = append(details, key+detail)
			return declared
		}
		mended.User, mended.Password = mend("user", old.User, given.User), mend("password", old.Password, given.Password)
		mended.Options = maps.Clone(old.Options)
		for name, stored := range old.Options {
			mended.Options[name] = mend("options."+name, stored, given.Options[name])
		}
		if details != nil {
			change := api.Change{Action: api.Update, Subject: "provider:" + given.Name, Details: details}
			steps = append(steps, step{change, func(ctx context.Context, mode meta.Mode) error { return s.Editor.PutProvider(ctx, mended, mode) }})
		}
	}
	for i := range steps {
		if err := s.runStep(ctx, &steps[i], meta.IfPresent, fileUser); err != nil {
			return err
		}
	}
	return nil
}
