package state

import (
	"slices"

	"github.com/quoratemq/quorate/fsm/dedup"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
)

// tombstoneCleanups, a day, is how long a tombstone is kept.
const tombstoneCleanups = 24 * RememberedCleanups

// Policies holds the destinations' settings and duplicate keys, and the tombstones of deleted destinations.
// A destination has a policy or a tombstone, never both.
//
// A node with an old catalog may send to a partition that a destination has left. Nobody would look for those messages
// there, so the partition answers Gone. At first a tombstone tells it to. Tombstones cannot be kept for ever: once one
// has lapsed, the partition answers Gone for every destination that it has not been told of.
type Policies struct {
	env           *env
	byDestination map[message.Destination]*policy
	pessimists    int                              // how many of them have pessimistic duplicate detection
	keyed         map[message.Destination]struct{} // those that remember duplicate keys, and maybe others
	tombstones    map[message.Destination]tombstone
	lapsed        uint64   // the highest version of a tombstone that is no longer kept
	suspended     []string // the suspended topics, in order
	suspensions   uint64   // counts the changes of suspended; not part of a snapshot
	scratch       message.Message
}

// policy is a destination's settings, as the log last gave them. A topic's subscriptions share it.
type policy struct {
	settings.Settings
	version uint64
	keys    dedup.Index
}

// Destinations without settings share these, so nothing may write to them; see Queues.ownPolicy.
var (
	defaultPolicy   = &policy{Settings: settings.Default()}
	deadQueuePolicy = &policy{Settings: settings.DefaultFor(settings.DeadMessageQueue)}
)

// tombstone marks a destination that was deleted, or has moved to another partition. at is the number of a cleanup.
type tombstone struct{ version, at uint64 }

func (ps *Policies) of(d message.Destination) *policy {
	if p := ps.byDestination[d]; p != nil {
		return p
	}
	if d == settings.DeadMessageQueue {
		return deadQueuePolicy
	}
	return defaultPolicy
}

// VersionOf is the Number that Versions has for one destination.
func (ps *Policies) VersionOf(d message.Destination) uint64 {
	return max(ps.of(d).version, ps.tombstones[d].version)
}

// set replaces a destination's policy, or removes it if p is nil. It reports whether that suspends or resumes a topic.
func (ps *Policies) set(d message.Destination, p *policy) (toggled bool) {
	if ps.of(d).pessimistic() {
		ps.pessimists--
	}
	if p == nil {
		delete(ps.byDestination, d)
	} else if ps.byDestination[d] = p; p.pessimistic() {
		ps.pessimists++
	}
	at, was := slices.BinarySearch(ps.suspended, d.Name)
	if d.Kind != message.Topic || d.Wildcard() || was == ps.of(d).Suspended {
		return false
	}
	if ps.suspensions++; was {
		ps.suspended = slices.Delete(ps.suspended, at, at+1)
	} else {
		ps.suspended = slices.Insert(ps.suspended, at, d.Name)
	}
	return true
}

func (ps *Policies) cleanup() {
	share := keysPerCleanup
	if ps.env.version >= format.V2 {
		holding := 0
		for _, p := range ps.byDestination {
			holding += min(p.keys.Len(), 1)
		}
		share = min(share, keysInAllPerCleanup/max(holding, 1)+1)
	}
	for _, p := range ps.byDestination {
		p.forget(ps.env.now, share)
	}
	for d, t := range ps.tombstones {
		if ps.env.aged(t.at, tombstoneCleanups) {
			if delete(ps.tombstones, d); ps.env.version >= format.V2 {
				ps.lapsed = max(ps.lapsed, t.version)
			}
		}
	}
}

// Version is the version of the last Configure or Delete of a destination.
type Version struct {
	Number  uint64
	Deleted bool
}

// Versions says which settings the log holds, and which deletions it still remembers.
func (ps *Policies) Versions() map[message.Destination]Version {
	versions := make(map[message.Destination]Version, len(ps.byDestination)+len(ps.tombstones))
	for d, p := range ps.byDestination {
		versions[d] = Version{Number: p.version}
	}
	for d, r := range ps.tombstones {
		versions[d] = Version{Number: r.version, Deleted: true}
	}
	return versions
}

// Tombstones reports whether a destination has ever left the partition. After that, the leader must configure even the
// destinations with default settings. lapsed is the highest version of a tombstone that is no longer kept.
func (ps *Policies) Tombstones() (some bool, lapsed uint64) {
	return len(ps.tombstones) > 0 || ps.lapsed > 0, ps.lapsed
}

// Suspensions grows whenever Queues.SuspendedTopics may have changed. Replicas need not agree on it.
func (ps *Policies) Suspensions() uint64 { return ps.suspensions }

// DuplicateKeys counts the keys that all destinations remember.
func (ps *Policies) DuplicateKeys() (keys int64) {
	for d := range ps.keyed {
		held := ps.of(d).keys.Len()
		if keys += int64(held); held == 0 {
			delete(ps.keyed, d)
		}
	}
	return keys
}
