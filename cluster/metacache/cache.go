// Package metacache holds this node's copy of the cluster's metadata: the layout
// (nodes and replicas) and the catalog (destinations, settings and users).
// Updates come from the local replica of the metadata group, from the replies
// of other nodes, and from the catalog file.
//
// Invariants:
//   - All that the cache holds is committed, and a version or revision never falls.
//   - The first catalog comes from the metadata leader or from the file, never from
//     the local replica. A replica that is still replaying its log may show a
//     cluster without users, and that would let guests in.
//   - The layout has every partition that the catalog names.
package metacache

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/samber/lo"

	"github.com/quoratemq/quorate/cluster/datadir"
	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/partition/watch"
)

// Cache is safe for concurrent use. Until Load it has an empty layout and an unknown catalog.
type Cache struct {
	dir      datadir.Dir
	logger   hclog.Logger
	onLayout func(*meta.Layout)

	bootstrap atomic.Pointer[meta.Bootstrap]
	layout    watch.Value[*meta.Layout]
	catalog   watch.Value[*meta.Catalog]
	current   atomic.Pointer[meta.Catalog] // the same catalog, for readers that take no lock

	mu      sync.Mutex    // orders updates
	applied *meta.Catalog // of the local replica, kept until the first catalog has come

	saving        sync.Mutex
	savedRevision uint64
	saveFailing   bool
	whole         Position      // of the catalog file, or zero if the next save must replace that
	savedRules    atomic.Uint64 // the RulesRevision in the file
}

// New returns an empty cache. onLayout gets each new layout before any reader
// can see it, and must not update the cache.
func New(dir datadir.Dir, logger hclog.Logger, onLayout func(*meta.Layout)) *Cache {
	c := &Cache{dir: dir, logger: logger, onLayout: onLayout, applied: new(meta.Catalog)}
	c.bootstrap.Store(new(meta.Bootstrap))
	c.layout.Set(new(meta.Layout))
	c.catalog.Set(c.applied)
	c.current.Store(c.applied)
	return c
}

// Load fills the cache once the node has a cluster, from its record and from the catalog file.
func (c *Cache) Load(b *meta.Bootstrap, recorded *meta.Layout) {
	layout, catalog, err := c.dir.LoadCatalog(b.ClusterID)
	if err != nil {
		c.logger.Warn("this node's copy of the catalog is unreadable, and will be fetched again", "error", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.setLayout(recorded)
	c.setLayout(layout)
	c.bootstrap.Store(b)
	c.setCatalog(catalog)
	c.savedRevision = catalog.Revision()
}

// Bootstrap returns the decision that created the cluster. It is empty until Load.
func (c *Cache) Bootstrap() *meta.Bootstrap { return c.bootstrap.Load() }

// InitialPartitions returns the partitions that the cluster began with.
func (c *Cache) InitialPartitions() []uint32 {
	return lo.Map(c.Bootstrap().Partitions, func(p meta.Partition, _ int) uint32 { return p.ID })
}

// Layout returns the newest layout that this node has seen.
func (c *Cache) Layout() *meta.Layout {
	l, _ := c.layout.Get()
	return l
}

// WatchLayout is Layout, with a channel that closes when there is a newer one.
func (c *Cache) WatchLayout() (*meta.Layout, <-chan struct{}) { return c.layout.Get() }

// Catalog returns the newest catalog that this node has seen, for the cost of one atomic load.
func (c *Cache) Catalog() *meta.Catalog { return c.current.Load() }

// WatchCatalog is Catalog, with a channel that closes when there is a newer one.
func (c *Cache) WatchCatalog() (*meta.Catalog, <-chan struct{}) { return c.catalog.Get() }

func (c *Cache) setLayout(l *meta.Layout) {
	if old := c.Layout(); l != nil && (old.Groups == nil || l.Version > old.Version) {
		c.onLayout(l)
		c.layout.Set(l)
	}
}

func (c *Cache) setCatalog(catalog *meta.Catalog) {
	if catalog.Revision() > c.Catalog().Revision() {
		c.current.Store(catalog)
		c.catalog.Set(catalog)
	}
}

// Applied takes the state of the local replica. current says that it has all
// that is committed, as it has when the replica leads.
func (c *Cache) Applied(s *meta.State, current bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.setLayout(s.Layout())
	if c.applied = s.Catalog(); current || c.Catalog().Known() {
		c.setCatalog(c.applied)
	}
}

// Position says how new a cache is.
type Position struct{ LayoutVersion, CatalogRevision uint64 }

// Position returns the position of this cache.
func (c *Cache) Position() Position { return Position{c.Layout().Version, c.Catalog().Revision()} }

// Update is what one cache has and another lacks, in the encodings of package meta.
type Update struct{ Layout, CatalogDelta []byte }

// UpdateSince returns what a cache at a position lacks.
func (c *Cache) UpdateSince(p Position, withCatalog bool) (u Update) {
	// The catalog is read first, so that the layout has every partition that it names.
	if catalog := c.Catalog(); withCatalog && catalog.Revision() > p.CatalogRevision {
		u.CatalogDelta = catalog.AppendSince(nil, p.CatalogRevision)
	}
	if l := c.Layout(); l.Version > p.LayoutVersion {
		u.Layout = l.Append([]byte{byte(l.Format())}, l.Format())
	}
	return u
}

// Merge takes another node's update. current says that the metadata leader has just confirmed it.
func (c *Cache) Merge(u Update, current bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(u.Layout) > 0 {
		r := codec.NewReader(u.Layout)
		r.ReadVersion()
		l := meta.ReadLayout(r)
		if r.Err() != nil {
			return r.Err()
		}
		c.setLayout(l)
	}
	if len(u.CatalogDelta) == 0 || !current && !c.Catalog().Known() {
		return nil
	}
	r := codec.NewReader(u.CatalogDelta)
	if c.setCatalog(c.Catalog().ReadDelta(r)); c.Catalog().Known() {
		c.setCatalog(c.applied) // the local replica may be further
	}
	return r.Err()
}

// savePause, plus ten times as long as a save took, passes before the next save.
const savePause = 250 * time.Millisecond

// KeepSaved saves the catalog whenever it changes, and once more when ctx ends.
func (c *Cache) KeepSaved(ctx context.Context) {
	defer c.Save()
	for ctx.Err() == nil {
		_, changed := c.WatchCatalog()
		began := time.Now()
		if saved := c.Save(); clock.Sleep(ctx, savePause+10*time.Since(began)) && saved {
			watch.Wait(ctx, changed)
		}
	}
}

// Save writes the catalog file if it is out of date, and reports whether it is now up to date.
func (c *Cache) Save() bool {
	c.saving.Lock()
	defer c.saving.Unlock()
	catalog := c.Catalog()
	if catalog.Revision() <= c.savedRevision {
		return true
	}
	err := c.write(catalog)
	if err == nil {
		c.savedRevision = catalog.Revision()
		c.savedRules.Store(catalog.RulesRevision())
	} else if !c.saveFailing {
		c.logger.Warn("cannot save this node's copy of the catalog; trying again", "error", err)
	}
	c.saveFailing = err != nil
	return err == nil
}

const (
	// A catalog of up to smallCatalog destinations is always saved whole.
	smallCatalog = 1000
	// A delta is replaced by a whole catalog once it has more than maxDeltaBytes.
	maxDeltaBytes = 32 << 10
)

// write saves a large catalog as a delta of its file, so that one change does not cost what all destinations do.
func (c *Cache) write(catalog *meta.Catalog) error {
	clusterID, layout, since := c.Bootstrap().ClusterID, c.Layout(), c.whole.CatalogRevision
	if since > 0 && catalog.Count() > smallCatalog && layout.Version == c.whole.LayoutVersion && catalog.RulesRevision() <= since {
		size, err := c.dir.SaveDelta(clusterID, layout, catalog, since)
		if err != nil || size > maxDeltaBytes {
			c.whole = Position{}
		}
		return err
	}
	c.whole = Position{}
	err := c.dir.SaveCatalog(clusterID, layout, catalog)
	if err == nil {
		c.whole = Position{layout.Version, catalog.Revision()}
	}
	return err
}

// SaveRules is Save if users or policies have changed, so that no restart brings back a right that was taken away.
func (c *Cache) SaveRules() {
	if c.savedRules.Load() < c.Catalog().RulesRevision() {
		c.Save()
	}
}
