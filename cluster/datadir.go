package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition/consensus"
	"github.com/quoratemq/quorate/storage"
	"github.com/quoratemq/quorate/storage/vfs"
)

// A data directory holds:
//
//	node          the record
//	catalog       a copy of the destinations, settings and users
//	metadata/     the replica of the metadata group
//	partition-N/  the replica of partition N
//	set-aside/    what was damaged or unaccounted for; only an operator deletes it
//	trash/        a replica that is being deleted
//
// A partition with a Directory has the last three in Directory/NODE-ID instead. The file
// partition-N.format then keeps a release that cannot read that replica from starting.
const (
	recordFile  = "node"
	catalogFile = "catalog"
	asideDir    = "set-aside"
	trashDir    = "trash"

	formatSuffix = ".format"
)

const metadataGroup = meta.MetadataGroup

var errFilesGone = errors.New("the replica's files are gone")

func groupName(group uint32) string {
	if group == metadataGroup {
		return "metadata"
	}
	return fmt.Sprintf("partition-%d", group)
}

// homeOf returns the directory in which a node builds its replica of a group.
// Its ID keeps it apart from other nodes on the host, and from its own predecessors.
func homeOf(g *meta.Group, dataDir, node string) string {
	if g.Directory == "" {
		return dataDir
	}
	return filepath.Join(g.Directory, node)
}

// whereIs is homeOf for a replica that exists. A restore leaves every one in the data directory.
func whereIs(g *meta.Group, dataDir, node string) string {
	if _, err := os.Lstat(filepath.Join(dataDir, groupName(g.ID))); err == nil {
		return dataDir
	}
	return homeOf(g, dataDir, node)
}

// makeHome creates a node's directory in a partition's. That one must exist: it is
// as a rule a mount point, and without it the messages would fill another disk.
func makeHome(home string) error {
	if err := os.Mkdir(home, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return vfs.OS.SyncDir(filepath.Dir(home))
}

// replicaDirs returns the groups that have a directory.
func replicaDirs(dataDir string) (groups []uint32, err error) {
	entries, err := os.ReadDir(dataDir)
	for _, e := range entries {
		id, _ := strconv.ParseUint(strings.TrimPrefix(e.Name(), "partition-"), 10, 32)
		if e.Name() == groupName(uint32(id)) {
			groups = append(groups, uint32(id))
		}
	}
	return groups, err
}

// checkPresent keeps a replica from being opened empty, when it would vote as if it had promised nothing.
func checkPresent(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(entries) == 0 {
		return fmt.Errorf("%s: %w", dir, errFilesGone)
	}
	return err
}

// bootstrapGroup creates a founder's replicas. Each appears whole or not at all, so
// after a crash it creates those that are missing. It must never be called once
// a group has run: a replica made anew would have forgotten its votes.
func bootstrapGroup(dataDir, self string, f *meta.Bootstrap) error {
	return each(f.Layout().Groups, func(g meta.Group) error {
		r, holds := g.On(self)
		if !holds {
			return nil
		}
		if _, err := os.Stat(filepath.Join(dataDir, groupName(g.ID))); !errors.Is(err, fs.ErrNotExist) {
			return err // nil if it was made before a crash
		}
		var voters []meta.ReplicaID
		for _, r := range g.Replicas {
			voters = append(voters, r.ReplicaID)
		}
		return build(dataDir, g.ID, r.ReplicaID, voters)
	})
}

// build creates a replica of a new group with these voters or, with none, an
// empty one that waits for a leader to add it.
func build(dataDir string, group uint32, self meta.ReplicaID, voters []meta.ReplicaID) error {
	err := storage.PublishDir(vfs.OS, filepath.Join(dataDir, groupName(group)), func(building string) error {
		s, err := openStore(building, group, storage.Options{})
		if err != nil {
			return err
		}
		if len(voters) > 0 {
			err = consensus.Bootstrap(s.Stores, self.String(), convert(voters, meta.ReplicaID.String))
		}
		return errors.Join(err, s.Close())
	})
	if err != nil {
		return fmt.Errorf("create %s: %w", groupName(group), err)
	}
	return nil
}

// setAside moves a file or directory out of the way and returns where to, or "" if there is none.
func setAside(dataDir, name string) (string, error) {
	from, aside := filepath.Join(dataDir, name), filepath.Join(dataDir, asideDir)
	if _, err := os.Lstat(from); errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	if err := os.MkdirAll(aside, 0o700); err != nil {
		return "", err
	}
	to := filepath.Join(aside, name+"."+time.Now().UTC().Format("20060102T150405.000000Z"))
	if err := os.Rename(from, to); err != nil {
		return "", err
	}
	return to, errors.Join(vfs.OS.SyncDir(aside), vfs.OS.SyncDir(dataDir))
}

// discard deletes a replica. The rename keeps a crash from leaving half of one.
func discard(dataDir, name string) error {
	if err := emptyTrash(dataDir); err != nil {
		return err
	}
	if err := os.Rename(filepath.Join(dataDir, name), filepath.Join(dataDir, trashDir)); err != nil {
		return err
	}
	return errors.Join(vfs.OS.SyncDir(dataDir), emptyTrash(dataDir))
}

func emptyTrash(dataDir string) error { return os.RemoveAll(filepath.Join(dataDir, trashDir)) }
