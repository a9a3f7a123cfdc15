package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/storage"
	"github.com/quoratemq/quorate/storage/vfs"
)

func catalogHead(clusterID string, l *meta.Layout) []byte {
	return codec.AppendString([]byte{byte(l.Format())}, clusterID)
}

// SaveCatalog replaces the catalog file. The layout goes with the catalog,
// because the record's layout may lack partitions that the catalog names.
func (d Dir) SaveCatalog(clusterID string, l *meta.Layout, c *meta.Catalog) error {
	data := c.AppendSince(l.Append(catalogHead(clusterID, l), l.Format()), 0)
	if err := storage.WriteFile(vfs.OS, d.Path(CatalogFile), data); err != nil {
		return err
	}
	_ = os.Remove(d.Path(DeltaFile)) // one that stays is older than the catalog, and has no effect
	return nil
}

// SaveDelta replaces the file of what has changed since the revision in the catalog file, whose
// layout must still be l. It returns the size of what it wrote.
func (d Dir) SaveDelta(clusterID string, l *meta.Layout, c *meta.Catalog, since uint64) (size int, _ error) {
	data := c.AppendSince(catalogHead(clusterID, l), since)
	return len(data), storage.WriteFile(vfs.OS, d.Path(DeltaFile), data)
}

// LoadCatalog returns a nil layout and the zero catalog unless there are readable files of this cluster.
func (d Dir) LoadCatalog(clusterID string) (*meta.Layout, *meta.Catalog, error) {
	var saved *meta.State // the file has the form of a snapshot
	data, err := storage.ReadFile(vfs.OS, d.Path(CatalogFile))
	if err == nil {
		saved, err = meta.Restore(data)
	}
	switch {
	case err == nil && saved.ClusterID() == clusterID:
		var c *meta.Catalog
		if c, err = d.withDelta(clusterID, saved.Catalog()); err == nil {
			return saved.Layout(), c, nil
		}
	case errors.Is(err, fs.ErrNotExist):
		err = nil
	}
	return nil, new(meta.Catalog), err
}

func (d Dir) withDelta(clusterID string, c *meta.Catalog) (*meta.Catalog, error) {
	data, err := storage.ReadFile(vfs.OS, d.Path(DeltaFile))
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil
	} else if err != nil {
		return nil, err
	}
	r := codec.NewReader(data)
	if r.ReadVersion(); r.Text() == clusterID {
		c = c.ReadDelta(r)
	}
	if r.Err() != nil {
		return nil, fmt.Errorf("%s: %w", d.Path(DeltaFile), r.Err())
	}
	return c, nil
}
