package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/quoratemq/quorate/cluster/bootstrap"
	"github.com/quoratemq/quorate/cluster/datadir"
	"github.com/quoratemq/quorate/cluster/metagroup"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition/consensus"
	"github.com/quoratemq/quorate/storage"
	"github.com/quoratemq/quorate/storage/vfs"
)

// Rebuild says how to make a new cluster of an image.
type Rebuild struct {
	// Anywhere lifts the partitions' restrictions to certain nodes and directories.
	Anywhere bool
	Progress Progress
}

// CheckEmpty fails unless dir is missing or holds nothing worth keeping. It changes nothing.
func CheckEmpty(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, e := range entries {
		// The last is left by a restore that was killed.
		if !slices.Contains([]string{"lock", "lost+found", datadir.RebuiltDir + ".tmp"}, e.Name()) {
			return fmt.Errorf("data directory %s is not empty: it holds %q, and a restore overwrites nothing", dir, e.Name())
		}
	}
	return nil
}

// Restore makes an empty directory the only node of a new cluster, and returns that cluster's ID.
func Restore(ctx context.Context, dir string, image *Image, how Rebuild) (string, error) {
	lock, err := storage.LockDir(dir)
	if err != nil {
		return "", err
	}
	defer func() { _ = lock.Close() }() // nothing was written through it
	if err := CheckEmpty(dir); err != nil {
		return "", err
	}
	clusterID, err := buildNode(ctx, datadir.Dir(dir), image, how)
	if err != nil {
		return "", err
	}
	return clusterID, datadir.Dir(dir).FinishRebuild()
}

// buildNode publishes a complete node as datadir.RebuiltDir, with new IDs for the cluster and the node.
func buildNode(ctx context.Context, dir datadir.Dir, image *Image, how Rebuild) (clusterID string, _ error) {
	clusterID, self := bootstrap.NewID(), bootstrap.NewID()
	metadata, decision := image.Metadata.ForceNewCluster(clusterID, self, how.Anywhere)
	err := storage.PublishDir(vfs.OS, dir.Path(datadir.RebuiltDir), func(building string) error {
		seed := func(group uint32, index uint64, persist Persist) error {
			if metadata.Layout().Groups[group].InMemory {
				return persist(io.Discard, nil) // the stream must still advance past its bodies
			}
			s, err := datadir.OpenStore(datadir.Dir(building).ReplicaPath(group), group, storage.Options{})
			if err != nil {
				return err
			}
			return errors.Join(consensus.Seed(s.Stores, self, index, func(w io.Writer) error { return persist(w, s.Messages) }), s.Close())
		}
		persistMetadata := func(w io.Writer, _ *storage.Replica) error { return metagroup.Snapshot(metadata.Snapshot()).Persist(w) }
		if err := seed(meta.MetadataGroup, 1, persistMetadata); err != nil {
			return err
		}
		if err := image.Unpack(ctx, seed, how.Progress); err != nil {
			return err
		}
		r := datadir.Record{ID: self, State: bootstrap.State{Phase: bootstrap.Member, Bootstrap: decision}, Layout: metadata.Layout()}
		return datadir.Dir(building).SaveRecord(r)
	})
	return clusterID, err
}
