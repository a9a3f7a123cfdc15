package meta

import (
	"cmp"
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
)

// CreateDestination gives a new destination its partition: the one that its
// policies name, or else the one of the pool that has the fewest
// destinations. It is refused once Limit destinations exist. The limit travels in the
// command so that replicas of different releases agree on the outcome.
type CreateDestination struct {
	Destination message.Destination
	Limit       uint32
}

// Configure changes what is set on a destination, creating it if need be, or on a policy.
//
// If that puts an existing destination in another partition, it only begins a
// Retirement. A policy places only the destinations that are created after it.
type Configure struct {
	Destination message.Destination
	Set         settings.Values
	Unset       []string
	// Replace unsets all that Set does not give.
	Replace bool
	Mode    Mode
	Limit   uint32 // as in CreateDestination
}

// over returns the values that result.
func (c Configure) over(old settings.Values) settings.Values {
	if c.Replace {
		return c.Set
	}
	for _, key := range c.Unset {
		_ = old.Unset(key) // Validate has checked the keys
	}
	old.Merge(c.Set)
	return old
}

// Placed reports whether d has the partition and in_memory that c sets or unsets.
// It has not if the move was refused.
func (c Configure) Placed(d *Destination) bool {
	return placeOf(c.over(d.Values())) == placeOf(d.Values())
}

// Validate checks all that does not depend on the state.
func (c Configure) Validate() error {
	for _, key := range c.Unset {
		if _, err := settings.Lookup(key); err != nil {
			return err
		}
	}
	return settings.Entry{Destination: c.Destination, Values: c.Set}.Validate()
}

func (c CreateDestination) apply(s *State) error {
	if s.catalog.Lookup(c.Destination) != nil {
		return nil
	}
	return s.create(c.Destination, settings.Values{}, c.Limit)
}

func (c Configure) apply(s *State) error {
	if settings.IsPolicy(c.Destination) {
		return c.applyPolicy(s)
	}
	old := s.catalog.Lookup(c.Destination)
	switch {
	case c.Mode == Remove:
		return refuse("only a policy can be removed this way")
	case old == nil && c.Mode == IfPresent:
		return missing("there is no %s: create it first", c.Destination)
	case old == nil:
		return s.create(c.Destination, c.over(settings.Values{}), c.Limit)
	case c.Mode == IfAbsent:
		return nil
	}
	own := c.over(old.Values())
	if old.Retirement != nil {
		if old.Retirement.Partition != 0 && old.Retirement.Values.Equal(own) {
			return nil
		}
		return refuse("%s is being moved or deleted", old.Name)
	}
	if err := s.catalog.checkOwn(old.Name, own); err != nil || own.Equal(old.Values()) {
		return err
	}
	wanted := s.catalog.resolve(old.Name, own)
	// Only a queue's own in_memory setting moves it off the disk. A policy's does not.
	wanted.InMemory = wanted.InMemory && (old.Settings.InMemory || own.Over(defaultSettings).InMemory)
	if placeOf(own) != placeOf(old.Values()) && !samePlace(&wanted, old.Settings) {
		g, err := s.choose(old.Name, &wanted)
		if err == nil {
			s.retire(*old, Retirement{IfEmpty: true, Partition: g.ID, Values: own})
		}
		return err
	}
	s.catalog = s.catalog.draft()
	s.catalog.setOwn(*old, own)
	return nil
}

func (c Configure) applyPolicy(s *State) error {
	list := s.catalog.rules.policies
	policy := settings.Entry{Destination: c.Destination}
	i, exists := slices.BinarySearchFunc(list, policy, settings.Compare)
	if exists {
		policy = list[i]
	}
	policy.Values = c.over(policy.Values)
	list, changed, err := edited(list, i, exists, policy, c.Mode, "policy", c.Destination.String())
	if !changed {
		return err
	}
	if c.Mode != Remove {
		if err := policy.Validate(); err != nil {
			return refuse("%v", err)
		}
		if _, err := s.choose(c.Destination, new(policy.Values.Over(defaultSettings))); err != nil {
			return err
		}
	}
	if s.draftRules().policies = list; c.Mode == Remove {
		s.noteRemoval(c.Destination.String())
	}
	s.catalog.rederive(func(d *Destination) bool { return policy.Covers(d.Name) })
	return nil
}

func placeOf(v settings.Values) (place [2]string) {
	place[0], _ = v.Get("partition")
	place[1], _ = v.Get("in_memory")
	return place
}

func samePlace(a, b *settings.Settings) bool {
	return a.InMemory == b.InMemory && (a.InMemory || a.Partition == b.Partition)
}

// checkOwn refuses values that are unsound together, or whose aliases are taken.
func (c *Catalog) checkOwn(name message.Destination, own settings.Values) error {
	if err := (settings.Entry{Destination: name, Values: own}).Validate(); err != nil && !own.Empty() {
		return refuse("%v", err)
	}
	for _, alias := range own.Aliases() {
		if other := c.Lookup(message.Destination{Kind: name.Kind, Name: alias}); other != nil && other.Name != name {
			return refuse("aliases: %q already names %s", alias, other.Name)
		}
	}
	return nil
}

// setOwn puts d in a draft with these values.
func (c *Catalog) setOwn(d Destination, own settings.Values) {
	var before []string
	if old := c.byName.get(d.Name); old != nil {
		before = old.Values().Aliases()
	}
	d.setValues(own)
	c.put(d) // so that its own aliases count when its targets are resolved
	c.put(c.derived(d))
	if !slices.Equal(before, own.Aliases()) {
		c.retarget(d.Name, own.Aliases())
	}
}

// retarget follows a change of a destination's aliases in those that send to it, or to one of its new ones.
func (c *Catalog) retarget(name message.Destination, aliases []string) {
	concerned := func(target message.Destination) bool {
		return target == name || target.Kind == name.Kind && slices.Contains(aliases, target.Name)
	}
	c.rederive(func(d *Destination) bool {
		return concerned(d.Settings.DeadLetter) || concerned(d.Settings.ExpiryDestination)
	})
}

func (s *State) create(name message.Destination, own settings.Values, limit uint32) error {
	if s.catalog.count >= int(limit) {
		return refuse("there is no room for %s: the limit is %d destinations", name, limit)
	}
	if err := s.catalog.checkOwn(name, own); err != nil {
		return err
	}
	g, err := s.choose(name, new(s.catalog.resolve(name, own)))
	if err != nil {
		return err
	}
	s.place(name, own, g)
	return nil
}

func (s *State) place(name message.Destination, own settings.Values, g *Group) {
	c := s.catalog.draft()
	d := Destination{
		Name: name, Settings: share(settings.DefaultFor(name)),
		Version: c.revision, Created: c.revision, Plain: c.removed() == 0,
	}
	c.setOwn(d.in(g), own)
	s.catalog = c
}

// in returns d as a destination of a partition.
func (d Destination) in(g *Group) Destination {
	s := *d.Settings
	if s.Partition, s.InMemory = cmp.Or(g.Name, settings.DefaultPartition), g.InMemory; g.InMemory {
		s.Partition = settings.DefaultPartition
	}
	if d.Partition = g.ID; !s.Equal(d.Settings) {
		d.Settings, d.Plain = share(s), false
	}
	return d
}

// choose returns the partition that the settings ask for.
func (s *State) choose(name message.Destination, wanted *settings.Settings) (*Group, error) {
	partitions := s.layout.Groups[1:]
	if name.Kind == message.Topic {
		// A wildcard subscription exists only in the partitions that there were when it was made.
		partitions = partitions[:s.layout.InitialPartitions]
	}
	suits := func(g *Group) bool {
		if wanted.InMemory || g.InMemory {
			return wanted.InMemory == g.InMemory
		}
		return cmp.Or(g.Name, settings.DefaultPartition) == wanted.Partition
	}
	var best *Group
	for i := range partitions {
		if g := &partitions[i]; suits(g) && (best == nil || s.catalog.load[g.ID] < s.catalog.load[best.ID]) {
			best = g
		}
	}
	switch {
	case best != nil:
		return best, nil
	case name.Kind == message.Topic:
		return nil, refuse("%s: a topic stays in the pool, where wildcard subscriptions find it, so it can have neither partition nor in_memory", name)
	case wanted.InMemory:
		return nil, refuse("in_memory: the cluster has no partition in memory")
	}
	return nil, refuse("partition: there is no partition named %q", wanted.Partition)
}
