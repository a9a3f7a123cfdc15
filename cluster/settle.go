package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition/clock"
)

// Settings reach a state machine only through its own log. Each partition's
// leader carries them there from its node's catalog, unasked. A node that must
// be sure, before a first send or before it answers an operator, has the leader
// catch up with its own catalog and waits for that.

// maxConfiguring is how many destinations share a round of their partition.
const maxConfiguring = 256

// carrier is how far a replica has seen its partition's log follow the catalog.
type carrier struct {
	turn     chan struct{} // held while carrying
	revision uint64
	plain    bool // that includes the destinations with default settings
}

// carrySettings is a duty of a partition's leader.
func (m *member) carrySettings(ctx context.Context, r *replica) {
	for {
		_, changed := m.node.WatchCatalog()
		if _, err := m.carry(ctx, r); err != nil {
			if !clock.Sleep(ctx, maxRetryPause) {
				return
			}
			continue
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// carry returns the catalog whose settings the partition's log now holds.
func (m *member) carry(ctx context.Context, r *replica) (*meta.Catalog, error) {
	select {
	case r.carrier.turn <- struct{}{}:
		defer func() { <-r.carrier.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	c := m.node.Catalog()
	retired, lapsed := r.partition.Retirements()
	if c.Revision() < lapsed {
		// Without their tombstones, this catalog would bring back destinations that have left.
		return nil, errors.New("this node's catalog is older than the partition's")
	}
	if retired && !r.carrier.plain {
		r.carrier.revision, r.carrier.plain = 0, true
	}
	err := eachOf(maxConfiguring, outstanding(c, r, lapsed), func(d *meta.Destination) error { return m.configure(ctx, r, d) })
	if err == nil {
		r.carrier.revision = c.Revision()
	}
	return c, err
}

// outstanding returns what the partition may not have been told.
func outstanding(c *meta.Catalog, r *replica, lapsed uint64) (due []*meta.Destination) {
	since := r.carrier.revision
	var held map[message.Destination]state.Version
	if since == 0 || c.RulesRevision() > since {
		held = r.partition.Versions()
		for _, pattern := range patternsIn(r, held) {
			s := c.SettingsOf(pattern)
			if version, told := held[pattern]; version.Number < c.RulesRevision() && (told || !isDefault(s)) {
				due = append(due, &meta.Destination{Name: pattern, Settings: s, Version: c.Revision()})
			}
		}
	}
	for d := range c.ChangedSince(since) {
		left := d.Retirement != nil && d.Retirement.Version <= lapsed
		if d.Partition == r.id && !left && (!d.Plain || r.carrier.plain) && d.Version > max(since, held[d.Name].Number) {
			due = append(due, d)
		}
	}
	return due
}

// patternsIn returns the wildcards that have subscriptions or settings in a partition.
func patternsIn(r *replica, held map[message.Destination]state.Version) (patterns []message.Destination) {
	seen := make(map[message.Destination]bool)
	add := func(d message.Destination) {
		if d.Wildcard() && !seen[d] {
			seen[d], patterns = true, append(patterns, d)
		}
	}
	for d := range held {
		add(d)
	}
	for _, s := range r.partition.Stats().Subscriptions {
		add(message.Destination{Kind: message.Topic, Name: s.Topic})
	}
	return patterns
}

func isDefault(s *settings.Settings) bool { return s.Equal(new(settings.Default())) }

func (m *member) configure(ctx context.Context, r *replica, d *meta.Destination) error {
	c := state.Configure{Destination: d.Name, Version: d.Version, Settings: *d.Settings}
	if d.Name.Kind == message.Topic && !d.Name.Wildcard() {
		c.Bridge = state.DurableKey("", meta.Bridge{Destination: d.Name}.ClientName(m.node.ClusterID()))
	}
	return r.partition.Configure(ctx, c)
}

// carryRequest names a node that has a revision and, perhaps, a wildcard that is about to get a subscription.
type carryRequest struct {
	Node     string
	Revision uint64
	Pattern  message.Destination
}

var carryTask = task[carryRequest, uint64]{"carry", func(ctx context.Context, m *member, r *replica, q carryRequest) (uint64, error) {
	if err := m.catchUp(ctx, q.Node, q.Revision); err != nil {
		return 0, err
	}
	c, err := m.carry(ctx, r)
	if err != nil {
		return 0, err
	}
	if q.Pattern.Wildcard() && r.partition.Versions()[q.Pattern].Number < c.RulesRevision() {
		err = m.configure(ctx, r, &meta.Destination{Name: q.Pattern, Settings: c.SettingsOf(q.Pattern), Version: c.Revision()})
	}
	return c.Revision(), err
}}

// assurance is a revision whose settings a partition is known to have. It lasts
// as long as the link's session, since a partition in memory forgets both together.
type assurance struct{ revision, session uint64 }

type assurances struct {
	mu          sync.RWMutex
	byPartition map[uint32]assurance
}

// prepare returns once d's partition has its settings.
func (m *member) prepare(ctx context.Context, d *meta.Destination) error {
	switch {
	case d.Name.Wildcard() && !isDefault(d.Settings):
		return eachOf(maxPartitions, m.node.InitialPartitions(), func(id uint32) error {
			_, err := carryTask.on(ctx, m, id, carryRequest{m.node.ID(), d.Version, d.Name})
			return err
		})
	case d.Name.Wildcard():
		return nil
	}
	// Even if d is Plain: only the partition knows whether it refuses destinations that it has not been told of.
	return m.assure(ctx, d.Partition, d.Version)
}

func (m *member) assure(ctx context.Context, partition uint32, revision uint64) error {
	var session uint64
	if l := m.link(partition); l != nil && m.node.InMemory(partition) {
		session = l.Generation()
	}
	a := &m.assurances
	a.mu.RLock()
	known := a.byPartition[partition]
	a.mu.RUnlock()
	if known.session == session && known.revision >= revision {
		return nil
	}
	carried, err := carryTask.on(ctx, m, partition, carryRequest{Node: m.node.ID(), Revision: revision})
	if err == nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.byPartition[partition] = assurance{carried, session}
	}
	return err
}

// takeEffect returns once all nodes that answer, and the partitions of what a
// destination's or a policy's name covers, have this node's catalog.
func (m *member) takeEffect(ctx context.Context, name message.Destination) error {
	c := m.node.Catalog()
	m.spread(ctx)
	var partitions []uint32
	switch d, policy := c.Lookup(name), (settings.Entry{Destination: name}); {
	case name.Wildcard():
		partitions = m.node.InitialPartitions()
	case settings.IsPolicy(name):
		for d := range c.Destinations(name.Kind, "") {
			if !d.Plain && !slices.Contains(partitions, d.Partition) && policy.Covers(d.Name) {
				partitions = append(partitions, d.Partition)
			}
		}
	case d != nil && !d.Plain:
		partitions = []uint32{d.Partition}
	}
	err := eachOf(maxPartitions, partitions, func(id uint32) error { return m.assure(ctx, id, c.Revision()) })
	if err != nil && !errors.Is(err, ErrClosed) {
		return fmt.Errorf("the change is recorded, and takes effect once its partition has a leader: %w", err)
	}
	return err
}
