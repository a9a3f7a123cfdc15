package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/quoratemq/quorate/cluster/backup"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/recovery"
	"github.com/quoratemq/quorate/storage"
)

// Survivor is a stopped node's data directory, locked and read for a forced recovery.
type Survivor struct {
	ClusterID string
	Image     *backup.Image
	// HasMetadata says whether the node had a copy of the metadata. Relearned
	// counts the destinations whose place only its partitions knew.
	HasMetadata bool
	Relearned   int

	dir      string
	node     string
	groups   []meta.Group
	lock     io.Closer
	replicas []*storage.Replica // in order of partition; nil where it has none
}

// OpenSurvivor reads what a stopped node has. It changes no more than starting the node would.
func OpenSurvivor(dir string) (*Survivor, error) {
	missing := func(name ...string) bool {
		_, err := os.Stat(filepath.Join(dir, filepath.Join(name...)))
		return errors.Is(err, fs.ErrNotExist)
	}
	if missing(recordFile) && missing(rebuiltDir, recordFile) {
		if _, err := loadRecord(dir); errors.Is(err, errNoIdentity) {
			return nil, err
		}
		return nil, fmt.Errorf("there is no node's data in %s", dir)
	}
	lock, err := storage.LockDir(dir)
	if errors.Is(err, storage.ErrLocked) {
		return nil, fmt.Errorf("%w; stop the node first", err)
	} else if err != nil {
		return nil, err
	}
	s := &Survivor{dir: dir, lock: lock}
	if err := s.read(); err != nil {
		s.Close()
		return nil, s.advise(err)
	}
	return s, nil
}

func (s *Survivor) read() error {
	if err := finishRebuild(s.dir); err != nil {
		return err
	}
	saved, err := loadRecord(s.dir)
	if err != nil {
		return err
	}
	if !saved.state.Formed() {
		return fmt.Errorf("%s holds no member of a cluster", s.dir)
	}
	s.ClusterID = saved.state.Bootstrap.ClusterID
	metadata, err := s.readMetadata()
	if err != nil {
		return &backup.ReplicaError{Group: metadataGroup, Err: err}
	}
	s.HasMetadata = metadata.Layout() != nil
	layout, catalog, _ := loadCatalog(s.dir, s.ClusterID) // without it, the partitions say what they hold
	s.HasMetadata = s.HasMetadata || catalog.Known()
	metadata.CatchUp(s.ClusterID, cmp.Or(saved.layout, saved.state.Bootstrap.Layout()), catalog)
	metadata.CatchUp(s.ClusterID, cmp.Or(layout, metadata.Layout()), catalog)
	s.node, s.groups = saved.id, metadata.Layout().Groups

	s.replicas = make([]*storage.Replica, metadata.PartitionCount())
	for i := range s.replicas {
		opened, err := s.open(uint32(i + 1))
		if err != nil {
			return &backup.ReplicaError{Group: uint32(i + 1), Err: err}
		}
		s.replicas[i] = opened.messages
	}
	if s.Image, err = backup.Salvage(metadata, s.replicas); err != nil {
		return err
	}
	for i, c := range s.Image.Partitions {
		for _, d := range recovery.Destinations(c.State) {
			if metadata.Relearn(d, uint32(i+1), c.Versions[d].Number, c.State.Queues.Empty(d)) {
				s.Relearned++
			}
		}
	}
	return nil
}

func (s *Survivor) dirOf(group uint32) string {
	if group == metadataGroup {
		return filepath.Join(s.dir, groupName(group))
	}
	return filepath.Join(whereIs(&s.groups[group], s.dir, s.node), groupName(group))
}

// open returns the zero store if the node has no such replica.
func (s *Survivor) open(group uint32) (store, error) {
	dir := s.dirOf(group)
	if errors.Is(checkPresent(dir), errFilesGone) {
		return store{}, nil
	}
	return openStore(dir, group, storage.Options{})
}

func (s *Survivor) readMetadata() (*meta.State, error) {
	opened, err := s.open(metadataGroup)
	if err != nil || opened.Closer == nil {
		return meta.New(), err
	}
	metadata, err := backup.SalvageMetadata(opened.Stores)
	return metadata, errors.Join(err, opened.Close())
}

// advise leaves it to the operator to give up a damaged replica.
func (s *Survivor) advise(err error) error {
	if unreadable, ok := errors.AsType[*backup.ReplicaError](err); ok && errors.Is(err, storage.ErrCorrupt) {
		return fmt.Errorf("%w; to recover without this copy, move %s elsewhere", err, s.dirOf(unreadable.Group))
	}
	return err
}

// Recover makes the directory the only node of a new cluster. It returns that
// cluster's ID, and where the old files now are. Call it once.
func (s *Survivor) Recover(ctx context.Context, how Rebuild) (clusterID, kept string, err error) {
	kept = keptDir(s.dir, s.ClusterID)
	if _, err := os.Lstat(kept); err == nil {
		return "", "", fmt.Errorf("%s is in the way of the old files; move it elsewhere", kept)
	}
	clusterID, err = buildNode(ctx, s.dir, s.Image, how)
	s.closeReplicas()
	if err != nil {
		return "", "", fmt.Errorf("the old files are as they were: %w", s.advise(err))
	}
	if err := finishRebuild(s.dir); err != nil {
		return "", "", fmt.Errorf("the new node is complete, and serve will try again to put it in place: %w", err)
	}
	return clusterID, kept, nil
}

func (s *Survivor) closeReplicas() {
	for _, r := range s.replicas {
		if r != nil {
			_ = r.Close() // it was only read
		}
	}
	s.replicas = nil
}

// Close releases the directory.
func (s *Survivor) Close() {
	s.closeReplicas()
	_ = s.lock.Close() // nothing was written through it
}
