package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/storage"
	"github.com/quoratemq/quorate/storage/vfs"
)

// catalogSavePause, and ten times as long as a save took, pass before the next.
const catalogSavePause = 250 * time.Millisecond

// catalogCopy is what the catalog file holds, as far as this process knows.
type catalogCopy struct {
	mu       sync.Mutex
	revision uint64
	failing  bool
	rules    atomic.Uint64
}

// keepCatalog has the file follow the catalog.
func (m *member) keepCatalog(ctx context.Context) {
	defer m.saveCatalog()
	for {
		_, changed := m.node.WatchCatalog()
		began := time.Now()
		saved := m.saveCatalog()
		if !clock.Sleep(ctx, catalogSavePause+10*time.Since(began)) {
			return
		}
		if saved {
			select {
			case <-changed:
			case <-ctx.Done():
				return
			}
		}
	}
}

// saveCatalog reports whether the file is up to date. The layout goes with the
// catalog, since the record's may not have all the partitions that it names.
func (m *member) saveCatalog() bool {
	f := &m.catalogCopy
	f.mu.Lock()
	defer f.mu.Unlock()
	c := m.node.Catalog()
	if c.Revision() <= f.revision {
		return true
	}
	err := writeCatalog(m.node.config.DataDir, m.founding.ClusterID, m.layout(), c)
	if err == nil {
		f.revision = c.Revision()
		f.rules.Store(c.RulesRevision())
	} else if !f.failing {
		m.logger.Warn("cannot save this node's copy of the catalog; trying again", "error", err)
	}
	f.failing = err != nil
	return err == nil
}

func writeCatalog(dataDir, clusterID string, l *meta.Layout, c *meta.Catalog) error {
	data := c.AppendSince(l.Append(codec.AppendString([]byte{byte(l.Format())}, clusterID), l.Format()), 0)
	return storage.WriteFile(vfs.OS, filepath.Join(dataDir, catalogFile), data)
}

// loadCatalog returns a nil layout and the zero catalog unless there is a sound file of this cluster.
func loadCatalog(dataDir, clusterID string) (*meta.Layout, *meta.Catalog, error) {
	path, none := filepath.Join(dataDir, catalogFile), new(meta.Catalog)
	data, err := storage.ReadFile(vfs.OS, path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, none, nil
	} else if err != nil {
		return nil, none, err
	}
	r := codec.NewReader(data)
	r.ReadVersion()
	owner, l, c := r.Text(), meta.ReadLayout(r), none.ReadDelta(r)
	if err := r.Finish(); err != nil {
		return nil, none, fmt.Errorf("%s: %w", path, err)
	}
	if owner != clusterID {
		return nil, none, nil
	}
	return l, c, nil
}
