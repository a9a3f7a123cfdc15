package meta

import (
	"cmp"
	"slices"
	"strings"

	"github.com/quoratemq/quorate/fsm/settings"
)

// MaxRules bounds the policies, and likewise the users, the providers and the variables.
const MaxRules = 10_000

// User may log in.
type User struct {
	Name  string
	Roles []string
	// Credentials are opaque here: the front ends make and check them.
	Credentials []byte
}

// Provider is a remote broker that bridges can reach.
type Provider struct {
	Name     string
	Protocol string
	Address  string
	User     string
	Password string
	Options  map[string]string // the bridges give them their meaning
}

// Variable is a value for ${Name} in the routes of bridges.
type Variable struct{ Name, Value string }

func (u User) key() string     { return u.Name }
func (p Provider) key() string { return p.Name }
func (v Variable) key() string { return v.Name }

// rules is all of a catalog but its destinations. Its lists are replaced, never modified.
type rules struct {
	revision   uint64
	autoCreate choice
	policies   []settings.Entry // in order of settings.Compare
	users      []User           // these in order of name
	providers  []Provider
	variables  []Variable
	tokens     []Tokens
	declared   []string // subjects, in order
	removed    []string // subjects, oldest first

	removedBridges []Bridge // oldest first
}

// choice is a switch that knows whether anybody has set it. The values are stored.
type choice uint8

const (
	unchosen choice = iota
	chosenOn
	chosenOff
)

// RulesRevision is the revision that last changed anything but destinations.
func (c *Catalog) RulesRevision() uint64 { return c.rules.revision }

// AutoCreate reports whether clients create destinations by using them.
func (c *Catalog) AutoCreate() bool { return c.rules.autoCreate != chosenOff }

// Policies returns the policies, from the least specific to the most.
func (c *Catalog) Policies() []settings.Entry { return c.rules.policies }

// Users returns the users in order of name.
func (c *Catalog) Users() []User { return c.rules.users }

// User finds a user by name.
func (c *Catalog) User(name string) (User, bool) { return find(c.rules.users, name) }

// Providers returns the providers in order of name.
func (c *Catalog) Providers() []Provider { return c.rules.providers }

// Provider finds a provider by name.
func (c *Catalog) Provider(name string) (Provider, bool) { return find(c.rules.providers, name) }

// Variables returns the variables in order of name.
func (c *Catalog) Variables() []Variable { return c.rules.variables }

// Variable returns a variable's value.
func (c *Catalog) Variable(name string) (string, bool) {
	v, ok := find(c.rules.variables, name)
	return v.Value, ok
}

type keyed interface{ key() string }

func search[T keyed](list []T, name string) (int, bool) {
	return slices.BinarySearchFunc(list, name, func(item T, name string) int { return strings.Compare(item.key(), name) })
}

func find[T keyed](list []T, name string) (item T, ok bool) {
	if i, found := search(list, name); found {
		return list[i], true
	}
	return item, false
}

// Mode says what a command does about something that exists already, or does not. The values are stored.
type Mode uint8

const (
	// Always creates or changes.
	Always Mode = iota
	// IfAbsent only creates. What exists is left alone, without an error.
	IfAbsent
	// IfPresent only changes, and is refused otherwise.
	IfPresent
	// Remove deletes a user, provider, variable or policy, if it exists.
	Remove
)

// PutUser adds, replaces or removes a user.
type PutUser struct {
	User User
	Mode Mode
	// Basis, unless zero, is the Revision on which the change was decided. It is
	// refused if the RulesRevision has passed that, and there is something to change.
	Basis uint64
}

// PutProvider adds, replaces or removes a provider.
type PutProvider struct {
	Provider Provider
	Mode     Mode
}

// PutVariable adds, replaces or removes a variable.
type PutVariable struct {
	Variable Variable
	Mode     Mode
}

// SetAutoCreate turns auto_create on or off. It is absent until it is first set.
type SetAutoCreate struct {
	On   bool
	Mode Mode
}

// done reports whether the users are as c would leave them.
func (c PutUser) done(catalog *Catalog) bool {
	old, exists := catalog.User(c.User.Name)
	if c.Mode == Remove {
		return !exists
	}
	return exists && slices.Equal(old.Roles, c.User.Roles) && slices.Equal(old.Credentials, c.User.Credentials)
}

func (c PutUser) apply(s *State) error {
	switch {
	case c.done(s.catalog):
		return nil
	case c.Basis != 0 && s.catalog.rules.revision > c.Basis:
		return refuse("the users may have changed meanwhile")
	}
	before := s.catalog
	err := putKeyed(s, "user", func(r *rules) *[]User { return &r.users }, c.User, c.Mode)
	if old, existed := before.User(c.User.Name); s.catalog != before && !s.version1 &&
		(c.Mode == Remove || !existed || !slices.Equal(old.Credentials, c.User.Credentials)) {
		s.catalog.rules.putTokens(Tokens{user: c.User.Name, Generation: s.catalog.revision}, c.Mode)
	}
	return err
}

func (c PutProvider) apply(s *State) error {
	return putKeyed(s, "provider", func(r *rules) *[]Provider { return &r.providers }, c.Provider, c.Mode)
}

func (c PutVariable) apply(s *State) error {
	return putKeyed(s, "variable", func(r *rules) *[]Variable { return &r.variables }, c.Variable, c.Mode)
}

func (c SetAutoCreate) apply(s *State) error {
	wanted := chosenOff
	if c.On {
		wanted = chosenOn
	}
	if old := s.catalog.rules.autoCreate; old != wanted && (c.Mode != IfAbsent || old == unchosen) {
		s.draftRules().autoCreate = wanted
	}
	return nil
}

func (s *State) draftRules() *rules {
	s.catalog = s.catalog.draft()
	s.catalog.rules.revision = s.catalog.revision
	return &s.catalog.rules
}

func putKeyed[T keyed](s *State, what string, at func(*rules) *[]T, item T, mode Mode) error {
	list := *at(&s.catalog.rules)
	i, exists := search(list, item.key())
	list, changed, err := edited(list, i, exists, item, mode, what, item.key())
	if changed {
		if *at(s.draftRules()) = list; mode == Remove {
			s.noteRemoval(what + ":" + item.key())
		}
	}
	return err
}

// edited returns a copy of list with the item put at i, or taken from there.
func edited[T any](list []T, i int, exists bool, item T, mode Mode, what, name string) (_ []T, changed bool, _ error) {
	switch {
	case exists && mode == IfAbsent, !exists && mode == Remove:
		return nil, false, nil
	case mode == Remove:
		return slices.Concat(list[:i], list[i+1:]), true, nil
	case exists:
		return slices.Concat(list[:i], []T{item}, list[i+1:]), true, nil
	case mode == IfPresent:
		return nil, false, missing("there is no %s %q", what, name)
	case len(list) >= MaxRules:
		return nil, false, refuse("there is no room for the %s %q: the limit is %d", what, name, MaxRules)
	}
	return slices.Concat(list[:i], []T{item}, list[i:]), true, nil
}

func inOrder[T keyed](list []T) bool {
	return slices.IsSortedFunc(list, func(a, b T) int { return cmp.Or(strings.Compare(a.key(), b.key()), -1) })
}
