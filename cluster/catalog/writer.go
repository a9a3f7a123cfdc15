package catalog

import (
	"context"
	"errors"
	"maps"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/quoratemq/quorate/cluster/metacache"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
)

// maxConfiguring is how many destinations' settings are proposed at once, so that they share a commit.
const maxConfiguring = 256

// settingsWriter writes the catalog's settings into the log of one partition, during one term of its leader.
type settingsWriter struct {
	partition *partition.Partition
	cache     *metacache.Cache

	busy     *semaphore.Weighted // held by catchUp, and guards the fields below
	revision uint64              // of the last catalog that was written
	// withPlain says that destinations with default settings are written too. Once a destination
	// has left the partition, it may refuse those that it has not been told of.
	withPlain bool
}

// catchUp returns the catalog whose settings the partition's log now holds.
func (w *settingsWriter) catchUp(ctx context.Context) (*meta.Catalog, error) {
	if err := w.busy.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer w.busy.Release(1)
	c := w.cache.Catalog()
	retired, lapsed := w.partition.Queries.Retirements()
	if c.Revision() < lapsed {
		// The partition has dropped its tombstones, so this catalog would bring back destinations that have left.
		return nil, errors.New("this node's catalog is older than the partition's")
	}
	if retired && !w.withPlain {
		w.revision, w.withPlain = 0, true
	}
	var writing errgroup.Group
	writing.SetLimit(maxConfiguring)
	for _, d := range w.outstanding(c, lapsed) {
		writing.Go(func() error { return w.write(ctx, d) })
	}
	err := writing.Wait()
	if err == nil {
		w.revision = c.Revision()
	}
	return c, err
}

// outstanding returns the destinations and wildcards whose settings the partition may lack.
func (w *settingsWriter) outstanding(c *meta.Catalog, lapsed uint64) (due []*meta.Destination) {
	var held map[message.Destination]state.Version
	if w.revision == 0 || c.RulesRevision() > w.revision {
		held = w.partition.Queries.Versions()
		for wildcard := range w.wildcards(held) {
			s := c.SettingsOf(wildcard)
			if version, told := held[wildcard]; version.Number < c.RulesRevision() && (told || !isDefault(s)) {
				due = append(due, &meta.Destination{Name: wildcard, Settings: s, Version: c.Revision()})
			}
		}
	}
	for d := range c.ChangedSince(w.revision) {
		left := d.Retirement != nil && d.Retirement.Version <= lapsed
		if d.Partition == w.partition.ID() && !left && (!d.Plain || w.withPlain) && d.Version > max(w.revision, held[d.Name].Number) {
			due = append(due, d)
		}
	}
	return due
}

// wildcards returns those that have settings or subscriptions in the partition.
func (w *settingsWriter) wildcards(held map[message.Destination]state.Version) map[message.Destination]bool {
	found := make(map[message.Destination]bool)
	for d := range held {
		found[d] = true
	}
	for _, s := range w.partition.Queries.Stats().Subscriptions {
		found[message.Destination{Kind: message.Topic, Name: s.Topic}] = true
	}
	maps.DeleteFunc(found, func(d message.Destination, _ bool) bool { return !d.Wildcard() })
	return found
}

func (w *settingsWriter) write(ctx context.Context, d *meta.Destination) error {
	c := state.Configure{Destination: d.Name, Version: d.Version, Settings: *d.Settings}
	if d.Name.Kind == message.Topic && !d.Name.Wildcard() {
		c.Bridge = state.DurableKey("", meta.Bridge{Destination: d.Name}.ClientName(w.cache.Bootstrap().ClusterID))
	}
	return w.partition.Operator.Configure(ctx, c)
}

func isDefault(s *settings.Settings) bool { return s.Equal(new(settings.Default())) }
