package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/quoratemq/quorate/cluster/backup"
	"github.com/quoratemq/quorate/cluster/bootstrap"
	"github.com/quoratemq/quorate/partition/consensus"
	"github.com/quoratemq/quorate/storage"
	"github.com/quoratemq/quorate/storage/vfs"
)

// A restore or a recovery builds a whole node inside the data directory, and
// publishes it there as rebuiltDir. That is its commit point: whoever next locks
// the directory moves the old node's files aside and the new one's into place.
const (
	rebuiltDir = "rebuilt"
	// keptPrefix and the old cluster's ID name the directory of the old node's files.
	keptPrefix = "before-recover-"
)

// Rebuild says how to make a new cluster of an image.
type Rebuild struct {
	// Anywhere lifts the partitions' restrictions to certain nodes and directories.
	Anywhere bool
	Progress backup.Progress
}

// CheckEmpty fails unless dir is missing or holds nothing worth keeping. It changes nothing.
func CheckEmpty(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, e := range entries {
		// The last is left by a restore that was killed.
		if !slices.Contains([]string{"lock", "lost+found", rebuiltDir + ".tmp"}, e.Name()) {
			return fmt.Errorf("data directory %s is not empty: it holds %q, and a restore overwrites nothing", dir, e.Name())
		}
	}
	return nil
}

// Restore makes an empty directory the only node of a new cluster, and returns that cluster's ID.
func Restore(ctx context.Context, dir string, image *backup.Image, how Rebuild) (string, error) {
	lock, err := storage.LockDir(dir)
	if err != nil {
		return "", err
	}
	defer func() { _ = lock.Close() }() // nothing was written through it
	if err := CheckEmpty(dir); err != nil {
		return "", err
	}
	clusterID, err := buildNode(ctx, dir, image, how)
	if err != nil {
		return "", err
	}
	return clusterID, finishRebuild(dir)
}

// buildNode publishes rebuiltDir, with new IDs for the cluster and the node.
func buildNode(ctx context.Context, dir string, image *backup.Image, how Rebuild) (clusterID string, _ error) {
	clusterID, self := bootstrap.NewID(), bootstrap.NewID()
	metadata, founding := image.Metadata.ForceNewCluster(clusterID, self, how.Anywhere)
	err := storage.PublishDir(vfs.OS, filepath.Join(dir, rebuiltDir), func(building string) error {
		seed := func(group uint32, index uint64, persist func(io.Writer) error) error {
			if metadata.Layout().Groups[group].InMemory {
				return persist(io.Discard) // its bodies must be read past
			}
			s, err := openStore(filepath.Join(building, groupName(group)), group, storage.Options{})
			if err != nil {
				return err
			}
			return errors.Join(consensus.Seed(s.Stores, self, index, persist), s.Close())
		}
		if err := seed(metadataGroup, 1, metadataSnapshot(metadata.Snapshot()).Persist); err != nil {
			return err
		}
		if err := image.Unpack(ctx, seed, how.Progress); err != nil {
			return err
		}
		r := record{id: self, state: bootstrap.State{Phase: bootstrap.Member, Bootstrap: founding}, layout: metadata.Layout()}
		return r.write(building)
	})
	return clusterID, err
}

// finishRebuild puts a published node in place, if there is one. The caller has
// locked dir. Each record moves last, so the records show how far a crash let it come.
func finishRebuild(dir string) error {
	rebuilt := filepath.Join(dir, rebuiltDir)
	if _, err := os.Stat(filepath.Join(rebuilt, recordFile)); errors.Is(err, fs.ErrNotExist) {
		_ = os.Remove(rebuilt) // succeeds only if a crash left it empty
		return nil
	} else if err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(dir, recordFile)); !errors.Is(err, fs.ErrNotExist) {
		old, err := loadRecord(dir)
		if err != nil {
			return err
		}
		if err := moveNode(dir, keptDir(dir, old.state.Bootstrap.ClusterID)); err != nil {
			return err
		}
	}
	if err := moveNode(rebuilt, dir); err != nil {
		return err
	}
	return os.Remove(rebuilt)
}

func keptDir(dir, clusterID string) string { return filepath.Join(dir, keptPrefix+clusterID) }

// moveNode moves a node's replicas and then its record.
func moveNode(from, to string) error {
	groups, err := replicaDirs(from)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(to, 0o700); err != nil {
		return err
	}
	sync := func() error { return errors.Join(vfs.OS.SyncDir(to), vfs.OS.SyncDir(from)) }
	if err := sync(); err != nil {
		return err
	}
	for _, name := range convert(groups, groupName) {
		if err := os.Rename(filepath.Join(from, name), filepath.Join(to, name)); err != nil {
			return err
		}
	}
	if err := sync(); err != nil {
		return err
	}
	if err := os.Rename(filepath.Join(from, recordFile), filepath.Join(to, recordFile)); err != nil {
		return err
	}
	return sync()
}
