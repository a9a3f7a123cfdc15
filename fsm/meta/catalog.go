package meta

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
)

// Destination is a queue or a topic that exists. It never changes: a command makes another.
type Destination struct {
	Name      message.Destination
	Partition uint32
	Settings  *settings.Settings // resolved, with aliases among the targets replaced
	// Version is the revision of the last change that its partition must be told of.
	Version uint64
	// Created is the revision that tells it from an earlier one of its name.
	Created uint64
	// Plain means that its partition need be told nothing: it has always had the
	// defaults, and no deleted destination of the same name can have left a tombstone there.
	Plain bool
	// Retirement is set while its partition is being asked to give it up.
	Retirement *Retirement

	own     *settings.Values // nil if there are none
	changed uint64
}

// Values returns what is set on the destination itself.
func (d *Destination) Values() settings.Values {
	if d.own == nil {
		return settings.Values{}
	}
	return *d.own
}

func (d *Destination) setValues(own settings.Values) {
	if d.own = nil; !own.Empty() {
		d.own = &own
	}
}

// ChangedSince reports whether it was created, moved or given other settings or aliases after a revision.
func (d *Destination) ChangedSince(revision uint64) bool { return d.changed > revision }

// Catalog is the destinations, policies, users, providers and variables at one
// moment. It never changes, and nothing that it returns may be modified. Any
// node's copy is committed, so the higher Revision is the newer.
//
// The zero value is the catalog of a node that has not heard of its cluster's.
type Catalog struct {
	revision uint64
	rules    rules
	byName   *tree
	// removals has, oldest first, every removal after the revision in forgotten.
	removals  []removal
	forgotten uint64

	// Derived from byName.
	byAlias *tree
	bridged *tree // those with push_to or pull_from
	load    map[uint32]int
	count   int

	// revised is at or after the last revision that changed or removed a destination. Nodes need not agree on it.
	revised uint64
}

// removal lets a node that follows by catalog deltas learn of a deletion without fetching the whole catalog.
type removal struct {
	name     message.Destination
	revision uint64
}

const keptRemovals = 128

// removed returns the revision that last removed a destination, or zero.
func (c *Catalog) removed() uint64 {
	if len(c.removals) == 0 {
		return c.forgotten
	}
	return c.removals[len(c.removals)-1].revision
}

// remove takes a destination, if it is there, out of a draft.
func (c *Catalog) remove(r removal) {
	c.unindex(r.name)
	c.byName, c.revised = c.byName.with(r.name, nil), c.revision
	if c.removals = append(slices.Clip(c.removals), r); len(c.removals) > keptRemovals {
		c.forgotten, c.removals = c.removals[0].revision, c.removals[1:]
	}
}

// Known is false for the zero catalog. That one has no users, although the cluster may have some.
func (c *Catalog) Known() bool { return c.revision > 0 }

// Revision grows with every change.
func (c *Catalog) Revision() uint64 { return c.revision }

// OnlyGrownSince reports whether all that has happened after a revision is the creation of destinations
// that affect no other, and nobody's rights. It may be false even so.
func (c *Catalog) OnlyGrownSince(revision uint64) bool {
	return revision > 0 && max(c.revised, c.rules.revision) <= revision
}

// Count returns the number of destinations.
func (c *Catalog) Count() int { return c.count }

// Lookup finds a destination by its name or an alias, or returns nil.
func (c *Catalog) Lookup(name message.Destination) *Destination {
	if d := c.byName.get(name); d != nil {
		return d
	}
	return c.byAlias.get(name)
}

// Destinations yields, in order, those of a kind whose names come after the given one.
func (c *Catalog) Destinations(kind message.DestinationKind, after string) iter.Seq[*Destination] {
	return func(yield func(*Destination) bool) {
		c.byName.walk(message.Destination{Kind: kind, Name: after}, 0, func(d *Destination) bool { return d.Name.Kind == kind && yield(d) })
	}
}

// Topics yields, in order, the topics that match a pattern and were created or changed after a revision. It looks
// only at those that begin with the pattern's text before its first wildcard.
func (c *Catalog) Topics(pattern string, since uint64) iter.Seq[*Destination] {
	prefix := pattern
	if at := strings.IndexAny(pattern, "*>"); at >= 0 {
		prefix = pattern[:at]
	}
	// The walk begins after a name, and the prefix may be a topic's whole name.
	before := message.Destination{Kind: message.Topic}
	if last := len(prefix) - 1; last >= 0 {
		before.Name = prefix[:last] + string([]byte{max(prefix[last], 1) - 1})
	}
	return func(yield func(*Destination) bool) {
		c.byName.walk(before, since, func(d *Destination) bool {
			name := d.Name.Name
			within := d.Name.Kind == message.Topic && (name < prefix || strings.HasPrefix(name, prefix))
			return within && (!message.MatchTopic(pattern, name) || yield(d))
		})
	}
}

// ChangedSince yields, in order, the destinations that were created or changed after a revision.
func (c *Catalog) ChangedSince(revision uint64) iter.Seq[*Destination] {
	return func(yield func(*Destination) bool) { c.byName.walk(message.Destination{}, revision, yield) }
}

// SettingsOf returns the settings that a destination has, or would have if it
// were created now. For a wildcard they are those of a subscription to it.
func (c *Catalog) SettingsOf(name message.Destination) *settings.Settings {
	if d := c.Lookup(name); d != nil {
		return d.Settings
	}
	return share(c.resolve(name, settings.Values{}))
}

func (c *Catalog) resolve(name message.Destination, own settings.Values) settings.Settings {
	s := settings.Resolve(name, own, c.rules.policies)
	for _, target := range []*message.Destination{&s.DeadLetter, &s.ExpiryDestination} {
		if d := c.byAlias.get(*target); d != nil && d.Name == name {
			*target = settings.DeadMessageQueue
		} else if d != nil {
			*target = d.Name
		}
	}
	return s
}

var defaultSettings = settings.Default()

// share lets the many destinations without settings point at one copy of the defaults.
func share(s settings.Settings) *settings.Settings {
	if s.Equal(&defaultSettings) {
		return &defaultSettings
	}
	return new(s)
}

// draft returns a copy with the next revision, which may be modified until it is published.
func (c *Catalog) draft() *Catalog {
	next := *c
	next.revision++
	next.load = make(map[uint32]int, len(c.load)+1)
	maps.Copy(next.load, c.load)
	return &next
}

// put records a change of a draft.
func (c *Catalog) put(d Destination) {
	d.changed = c.revision
	c.index(&d)
}

func (c *Catalog) index(d *Destination) {
	// A new topic's own roles can take a right from those who read it through a wildcard.
	if old := c.byName.get(d.Name); old != nil && old.changed != d.changed || d.own != nil && d.Name.Kind == message.Topic {
		c.revised = c.revision
	}
	c.unindex(d.Name)
	if c.byName = c.byName.with(d.Name, d); d.hasBridges() {
		c.bridged = c.bridged.with(d.Name, d)
	}
	for _, alias := range d.aliases() {
		c.byAlias = c.byAlias.with(alias, d)
	}
	c.load[d.Partition]++
	c.count++
}

// unindex takes a destination out of all that is derived.
func (c *Catalog) unindex(name message.Destination) {
	old := c.byName.get(name)
	if old == nil {
		return
	}
	for _, alias := range old.aliases() {
		// In a delta, the alias's next owner may come first.
		if c.byAlias.get(alias) == old {
			c.byAlias = c.byAlias.with(alias, nil)
		}
	}
	if old.hasBridges() {
		c.bridged = c.bridged.with(name, nil)
	}
	c.load[old.Partition]--
	c.count--
}

func (d *Destination) aliases() (names []message.Destination) {
	for _, alias := range d.Values().Aliases() {
		names = append(names, message.Destination{Kind: d.Name.Kind, Name: alias})
	}
	return names
}

// rederive brings up to date the settings of the destinations that may be affected.
// One that is retiring is left alone: a newer Version would revive it in its partition.
func (c *Catalog) rederive(affected func(*Destination) bool) {
	for d := range c.ChangedSince(0) {
		if d.Retirement == nil && affected(d) {
			if next := c.derived(*d); next.Settings != d.Settings {
				c.put(next)
			}
		}
	}
}

// derived returns d with its settings resolved anew. Its partition and in_memory stay as they are, whatever a policy says.
func (c *Catalog) derived(d Destination) Destination {
	s := c.resolve(d.Name, d.Values())
	s.Partition, s.InMemory = d.Settings.Partition, d.Settings.InMemory
	if !s.Equal(d.Settings) {
		d.Settings, d.Version, d.Plain = share(s), c.revision, false
	}
	return d
}
