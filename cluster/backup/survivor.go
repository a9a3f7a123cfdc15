package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/quoratemq/quorate/cluster/datadir"
	"github.com/quoratemq/quorate/cluster/metagroup"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/recovery"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition/consensus"
	"github.com/quoratemq/quorate/storage"
)

// Survivor is a stopped node's data directory, locked and read for a forced recovery.
type Survivor struct {
	ClusterID string
	Image     *Image
	// HasMetadata says whether the node had a copy of the metadata. Relearned
	// counts the destinations that the metadata did not place, and that were found in the partitions.
	HasMetadata bool
	Relearned   int

	dir      datadir.Dir
	node     string
	groups   []meta.Group
	lock     io.Closer
	replicas []datadir.Store // in order of partition; zero where it has none
}

// OpenSurvivor reads what a stopped node has. It changes no more than starting the node would.
func OpenSurvivor(dataDir string) (*Survivor, error) {
	dir := datadir.Dir(dataDir)
	if !dir.HasRecord() && !datadir.Dir(dir.Path(datadir.RebuiltDir)).HasRecord() {
		if _, err := dir.LoadRecord(); errors.Is(err, datadir.ErrNoIdentity) {
			return nil, err
		}
		return nil, fmt.Errorf("there is no node's data in %s", dir)
	}
	lock, err := storage.LockDir(dataDir)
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
	if err := s.dir.FinishRebuild(); err != nil {
		return err
	}
	saved, err := s.dir.LoadRecord()
	if err != nil {
		return err
	}
	if !saved.State.Formed() {
		return fmt.Errorf("%s holds no member of a cluster", s.dir)
	}
	s.ClusterID = saved.State.Bootstrap.ClusterID
	metadata, err := s.readMetadata()
	if err != nil {
		return &ReplicaError{Group: meta.MetadataGroup, Err: err}
	}
	s.HasMetadata = metadata.Layout() != nil
	layout, catalog, _ := s.dir.LoadCatalog(s.ClusterID) // without it, the partitions say what they hold
	s.HasMetadata = s.HasMetadata || catalog.Known()
	metadata.CatchUp(s.ClusterID, cmp.Or(saved.Layout, saved.State.Bootstrap.Layout()), catalog)
	metadata.CatchUp(s.ClusterID, cmp.Or(layout, metadata.Layout()), catalog)
	s.node, s.groups = saved.ID, metadata.Layout().Groups

	s.replicas = make([]datadir.Store, metadata.PartitionCount())
	for i := range s.replicas {
		if s.replicas[i], err = s.open(uint32(i + 1)); err != nil {
			return &ReplicaError{Group: uint32(i + 1), Err: err}
		}
	}
	if s.Image, err = salvage(metadata, s.replicas); err != nil {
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

func (s *Survivor) dirOf(group uint32) datadir.Dir {
	if group == meta.MetadataGroup {
		return s.dir
	}
	return s.dir.ForReplica(&s.groups[group], s.node)
}

// open returns the zero store if the node has no such replica.
func (s *Survivor) open(group uint32) (datadir.Store, error) {
	store, err := s.dirOf(group).OpenReplica(group, storage.Options{})
	if errors.Is(err, datadir.ErrFilesGone) {
		err = nil
	}
	return store, err
}

// readMetadata returns all that the node's replica of the metadata group has, committed or not.
func (s *Survivor) readMetadata() (*meta.State, error) {
	m := meta.New()
	opened, err := s.open(meta.MetadataGroup)
	if err != nil || opened.Closer == nil {
		return m, err
	}
	restore := func(r io.Reader) (err error) {
		m, _, err = metagroup.ReadSnapshot(r)
		return err
	}
	_, err = consensus.Replay(opened.Stores, restore, func(_ uint64, data []byte) error {
		command, err := meta.Decode(data)
		if err == nil {
			m.Apply(command)
		}
		return err
	})
	return m, errors.Join(err, opened.Close())
}

// advise adds to an error how to do without a damaged replica. That decision is the operator's.
func (s *Survivor) advise(err error) error {
	if unreadable, ok := errors.AsType[*ReplicaError](err); ok && errors.Is(err, storage.ErrCorrupt) {
		return fmt.Errorf("%w; to recover without this copy, move %s elsewhere", err, s.dirOf(unreadable.Group).ReplicaPath(unreadable.Group))
	}
	return err
}

// Recover makes the directory the only node of a new cluster. It returns that
// cluster's ID, and where the old files now are. Call it once.
func (s *Survivor) Recover(ctx context.Context, how Rebuild) (clusterID, kept string, err error) {
	kept = string(s.dir.Kept(s.ClusterID))
	if _, err := os.Lstat(kept); err == nil {
		return "", "", fmt.Errorf("%s is in the way of the old files; move it elsewhere", kept)
	}
	clusterID, err = buildNode(ctx, s.dir, s.Image, how)
	s.closeReplicas()
	if err != nil {
		return "", "", fmt.Errorf("the old files are as they were: %w", s.advise(err))
	}
	if err := s.dir.FinishRebuild(); err != nil {
		return "", "", fmt.Errorf("the new node is complete, and serve will try again to put it in place: %w", err)
	}
	return clusterID, kept, nil
}

func (s *Survivor) closeReplicas() {
	for _, r := range s.replicas {
		if r.Closer != nil {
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

// salvage makes an Image of a stopped node's replicas, in order of partition and
// zero where it has none. They must stay open until the Image is unpacked.
//
// Each is replayed to the end of its log. The last entries may never have been
// committed, but they may also have been confirmed to a client.
func salvage(metadata *meta.State, replicas []datadir.Store) (*Image, error) {
	im := &Image{Metadata: metadata, bodies: storedBodies(replicas)}
	for i, replica := range replicas {
		c := Copy{State: state.New()}
		if replica.Messages != nil {
			if err := c.replay(replica.Stores); err != nil {
				return nil, &ReplicaError{Group: uint32(i + 1), Err: err}
			}
		}
		c.Versions = c.State.Policies.Versions()
		c.Lost = c.Index == 0 // a replica that was still waiting for its first entry has nothing either
		im.Partitions = append(im.Partitions, c)
	}
	if err := im.reopen(); err != nil {
		return nil, err
	}
	initial := im.Partitions[:metadata.Layout().InitialPartitions]
	for _, lost := range initial {
		for _, kept := range initial {
			if lost.Lost && !kept.Lost {
				state.Offline(lost.State).CopyWildcardsFrom(kept.State)
			}
		}
	}
	return im, nil
}

// ReplicaError is a replica that cannot be read.
type ReplicaError struct {
	Group uint32 // 0 for the metadata
	Err   error
}

func (e *ReplicaError) Error() string { return fmt.Sprintf("%s: %v", groupName(e.Group), e.Err) }
func (e *ReplicaError) Unwrap() error { return e.Err }

func (c *Copy) replay(stores consensus.Stores) (err error) {
	c.history = recovery.Record(c.State)
	restore := func(r io.Reader) error {
		r, err := storage.SnapshotState(r)
		if err != nil {
			return err
		}
		if c.State, err = state.Restore(r); err == nil {
			c.history = recovery.Record(c.State)
		}
		return err
	}
	c.Index, err = consensus.Replay(stores, restore, func(index uint64, data []byte) error { return c.State.Apply(index, data) })
	return err
}

type storedBodies []datadir.Store

func (b storedBodies) read(partition uint32, ref storage.Ref) ([]byte, error) {
	body, err := b[partition-1].Messages.ReadBody(ref)
	if err != nil {
		return nil, &ReplicaError{Group: partition, Err: err}
	}
	return body, nil
}

func (storedBodies) finish() error { return nil }
