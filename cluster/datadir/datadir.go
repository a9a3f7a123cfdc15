// Package datadir knows the files in a node's data directory, and creates,
// moves and deletes them in ways that a crash cannot leave half done.
//
//	node          the Record
//	catalog       a copy of the destinations, settings and users
//	metadata/     the replica of the metadata group
//	partition-N/  the replica of partition N
//	set-aside/    files that were damaged or unexpected; only an operator deletes them
//	trash/        a replica that is being deleted
//
// A partition that has its own Directory keeps the last three in Directory/NODE-ID. The file
// partition-N.format in the data directory then stops a release that cannot read that replica.
//
// Invariants:
//   - The files of a replica are created once. A replica that was created again
//     would have forgotten its votes.
//   - The caller has locked the directory, except where a function says that it changes nothing.
package datadir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"

	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition/consensus"
	"github.com/quoratemq/quorate/storage"
	"github.com/quoratemq/quorate/storage/vfs"
)

// Names in a data directory.
const (
	RecordFile  = "node"
	CatalogFile = "catalog"
	DeltaFile   = "catalog-delta"
	AsideDir    = "set-aside"
	trashDir    = "trash"
)

// ErrFilesGone means that the directory of a replica is missing or empty.
var ErrFilesGone = errors.New("the replica's files are gone")

// Dir is a directory that holds replicas: a data directory, or a node's
// subdirectory in the Directory of a partition.
type Dir string

// GroupName names a Raft group in messages, and is the name of its replica's directory.
func GroupName(group uint32) string {
	if group == meta.MetadataGroup {
		return "metadata"
	}
	return fmt.Sprintf("partition-%d", group)
}

// Path returns the path of a name in d.
func (d Dir) Path(name string) string { return filepath.Join(string(d), name) }

// ReplicaPath returns the path of a group's replica in d.
func (d Dir) ReplicaPath(group uint32) string { return d.Path(GroupName(group)) }

// FormatMarker returns the path of the file that gives the format of a replica outside d.
func (d Dir) FormatMarker(group uint32) string { return d.ReplicaPath(group) + ".format" }

// In returns a node's subdirectory in the Directory of a partition. The node's
// ID keeps it apart from other nodes on the host, and from earlier nodes of its name.
func In(directory, node string) Dir { return Dir(filepath.Join(directory, node)) }

// ForNewReplica returns the directory in which a node creates its replica of a group.
func (d Dir) ForNewReplica(g *meta.Group, node string) Dir {
	if g.Directory == "" {
		return d
	}
	return In(g.Directory, node)
}

// ForReplica is ForNewReplica for a replica that exists. A restore puts all replicas in the data directory.
func (d Dir) ForReplica(g *meta.Group, node string) Dir {
	if _, err := os.Lstat(d.ReplicaPath(g.ID)); err == nil {
		return d
	}
	return d.ForNewReplica(g, node)
}

// Create creates d, but not its parent. The parent is usually a mount point,
// and without it the messages would fill another disk.
func (d Dir) Create() error {
	if err := os.Mkdir(string(d), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return vfs.OS.SyncDir(filepath.Dir(string(d)))
}

// Groups returns the groups that have a replica in d.
func (d Dir) Groups() (groups []uint32, err error) {
	entries, err := os.ReadDir(string(d))
	for _, e := range entries {
		id, _ := strconv.ParseUint(strings.TrimPrefix(e.Name(), "partition-"), 10, 32)
		if e.Name() == GroupName(uint32(id)) {
			groups = append(groups, uint32(id))
		}
	}
	return groups, err
}

// SetAside moves a file or directory into AsideDir. It returns the new path, or "" if the name does not exist.
func (d Dir) SetAside(name string) (string, error) {
	from, aside := d.Path(name), d.Path(AsideDir)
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
	return to, errors.Join(vfs.OS.SyncDir(aside), vfs.OS.SyncDir(string(d)))
}

// DeleteReplica deletes a replica. It renames it first, so that a crash does not leave a part of it in place.
func (d Dir) DeleteReplica(group uint32) error {
	if err := d.EmptyTrash(); err != nil {
		return err
	}
	if err := os.Rename(d.ReplicaPath(group), d.Path(trashDir)); err != nil {
		return err
	}
	return errors.Join(vfs.OS.SyncDir(string(d)), d.EmptyTrash())
}

// EmptyTrash finishes a DeleteReplica that a crash interrupted.
func (d Dir) EmptyTrash() error { return os.RemoveAll(d.Path(trashDir)) }

// Parallelism is how many replicas to create, open or close at once. Each mostly waits for the disk.
const Parallelism = 8

// Store is the open files of one replica.
type Store struct {
	consensus.Stores
	io.Closer
	Messages *storage.Replica // nil for the metadata group
}

// OpenStore opens the files of a group's replica at a path, and creates them if there are none.
func OpenStore(path string, group uint32, o storage.Options) (Store, error) {
	if group == meta.MetadataGroup {
		s, err := storage.OpenMetadata(path, o)
		if err != nil {
			return Store{}, err
		}
		return Store{Stores: consensus.Stores{Log: s.Log, Stable: s.Stable, Snapshots: s.Snapshots}, Closer: s}, nil
	}
	s, err := storage.OpenReplica(path, o)
	if err != nil {
		return Store{}, err
	}
	return Store{Stores: consensus.Stores{Log: s.Log, Stable: s.Stable, Snapshots: s.Snapshots}, Closer: s, Messages: s}, nil
}

// OpenReplica opens a replica that must exist, or returns ErrFilesGone.
// Opened empty, it would vote as if it had promised nothing.
func (d Dir) OpenReplica(group uint32, o storage.Options) (Store, error) {
	path := d.ReplicaPath(group)
	entries, err := os.ReadDir(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(entries) == 0 {
		return Store{}, fmt.Errorf("%s: %w", path, ErrFilesGone)
	} else if err != nil {
		return Store{}, err
	}
	return OpenStore(path, group, o)
}

// CreateReplica creates, whole or not at all, a replica of a new group with these
// voters. Without voters it creates an empty replica that waits for a leader to add it.
func (d Dir) CreateReplica(group uint32, self meta.ReplicaID, voters []meta.ReplicaID) error {
	names := lo.Map(voters, func(v meta.ReplicaID, _ int) string { return v.String() })
	err := storage.PublishDir(vfs.OS, d.ReplicaPath(group), func(building string) error {
		s, err := OpenStore(building, group, storage.Options{})
		if err != nil {
			return err
		}
		if len(voters) > 0 {
			err = consensus.Bootstrap(s.Stores, self.String(), names)
		}
		return errors.Join(err, s.Close())
	})
	if err != nil {
		return fmt.Errorf("create %s: %w", GroupName(group), err)
	}
	return nil
}

// CreateInitialReplicas creates a node's replicas in a new cluster or, after a
// crash, those that are missing. It must never be called once a group has run.
func (d Dir) CreateInitialReplicas(node string, b *meta.Bootstrap) error {
	var creating errgroup.Group
	creating.SetLimit(Parallelism)
	for _, g := range b.Layout().Groups {
		self, holds := g.On(node)
		if !holds {
			continue
		}
		voters := lo.Map(g.Replicas, func(r meta.Replica, _ int) meta.ReplicaID { return r.ReplicaID })
		creating.Go(func() error {
			if _, err := os.Stat(d.ReplicaPath(g.ID)); !errors.Is(err, fs.ErrNotExist) {
				return err // nil if it was created before a crash
			}
			return d.CreateReplica(g.ID, self.ReplicaID, voters)
		})
	}
	return creating.Wait()
}
