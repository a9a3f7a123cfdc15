package cluster

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition/clock"
)

// Catalog returns the newest catalog that this node has, for the cost of one
// atomic load. It follows changes within moments, and outlasts the metadata
// group and restarts. It is not Known only on a node that has never been ready,
// or has lost its copy.
func (n *Node) Catalog() *meta.Catalog { return n.catalog.current.Load() }

// WatchCatalog is Catalog, with a channel that closes when there is a newer one.
func (n *Node) WatchCatalog() (*meta.Catalog, <-chan struct{}) { return n.catalog.watched.get() }

// Refresh returns a catalog with all that was changed before the call. It waits
// for the metadata leader, through elections, until ctx ends.
func (n *Node) Refresh(ctx context.Context) (*meta.Catalog, error) {
	m, err := n.awaitMember(ctx)
	if err == nil {
		err = m.askLeader(ctx, request{kind: confirm})
	}
	return n.Catalog(), err
}

// catalogCell holds the node's catalog, whose revision only grows.
type catalogCell struct {
	current atomic.Pointer[meta.Catalog]
	watched watched[*meta.Catalog]
	mu      sync.Mutex // orders changes
}

// update replaces the catalog with what next makes of it, if that is newer.
func (c *catalogCell) update(next func(*meta.Catalog) *meta.Catalog) {
	c.mu.Lock()
	defer c.mu.Unlock()
	old := c.current.Load()
	if newer := next(old); old == nil || newer.Revision() > old.Revision() {
		c.current.Store(newer)
		c.watched.set(newer)
	}
}

func (c *catalogCell) take(catalog *meta.Catalog) {
	c.update(func(*meta.Catalog) *meta.Catalog { return catalog })
}

// applied takes what the local replica has come to. That is never the node's
// first catalog: a replica part-way through its log may show a cluster without
// users, which lets guests in. The first comes from the leader or from the file.
func (m *member) applied(s *meta.State) {
	m.adopt(s.Layout())
	if m.node.Catalog().Known() {
		m.node.catalog.take(s.Catalog())
	}
}

// learn takes another node's news. It may be the first catalog only if it is current.
func (m *member) learn(news []byte, current bool) error {
	if len(news) == 0 || !current && !m.node.Catalog().Known() {
		return nil
	}
	r := codec.NewReader(news)
	m.node.catalog.update(func(c *meta.Catalog) *meta.Catalog { return c.ReadDelta(r) })
	if current {
		_ = m.machine.read(m.applied) // it may have moved on while it did not count
	}
	return r.Err()
}

// catchUp makes sure of a revision that another node has.
func (m *member) catchUp(ctx context.Context, node string, revision uint64) error {
	if m.node.Catalog().Revision() < revision {
		if _, err := m.call(ctx, node, request{kind: fetchNews}); err != nil {
			return err
		}
	}
	if m.node.Catalog().Revision() < revision {
		return errors.New("this node has yet to hear from the metadata leader")
	}
	return nil
}

// newsWait is how long the metadata leader holds a request for news when there is none.
const newsWait = firstAttemptTimeout * 3 / 4

// follow asks the metadata leader for news whenever no replica here gets them
// from the log: the node has none, or it is damaged, or yet to be added, or removed.
func (m *member) follow(ctx context.Context) {
	for ctx.Err() == nil {
		if err := m.askLeader(ctx, request{kind: confirm}); err == nil {
			m.saveCatalog()
			m.informed.set(true)
			break
		}
		clock.Sleep(ctx, time.Second)
	}
	for ctx.Err() == nil {
		berths, moved := m.berths.get()
		if r := berths[metadataGroup].replica; r != nil {
			if leader, changed := r.group.Leader(); leader != "" {
				select {
				case <-changed:
				case <-moved:
				case <-ctx.Done():
				}
				continue
			}
		}
		if err := m.askLeader(ctx, request{kind: awaitNews}); err != nil {
			clock.Sleep(ctx, time.Second)
		}
	}
}

// awaitNews is the leader's end of follow. The news go with any reply.
func (m *member) awaitNews(ctx context.Context, q request) {
	l, amended := m.known.get()
	c, changed := m.node.WatchCatalog()
	if l.Version <= q.version && c.Revision() <= q.revision {
		select {
		case <-amended:
		case <-changed:
		case <-ctx.Done():
		case <-time.After(newsWait):
		}
	}
}
