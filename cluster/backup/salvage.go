package backup

import (
	"fmt"
	"io"

	"github.com/quoratemq/quorate/cluster/metagroup"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/recovery"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition/consensus"
	"github.com/quoratemq/quorate/storage"
)

// salvageMetadata returns all that a stopped replica of the metadata group has, committed or not.
func salvageMetadata(s consensus.Stores) (*meta.State, error) {
	m := meta.New()
	restore := func(r io.Reader) (err error) {
		m, _, err = metagroup.ReadSnapshot(r)
		return err
	}
	_, err := consensus.Replay(s, restore, func(_ uint64, data []byte) error {
		command, err := meta.Decode(data)
		if err == nil {
			m.Apply(command)
		}
		return err
	})
	return m, err
}

// salvage makes an Image of a stopped node's replicas, in order of partition and
// nil where it has none. They must stay open until the Image is unpacked.
//
// Each is replayed to the end of its log. The last entries may never have been
// committed, but they may also have been confirmed to a client.
func salvage(metadata *meta.State, replicas []*storage.Replica) (*Image, error) {
	im := &Image{Metadata: metadata, bodies: storedBodies(replicas)}
	for i, replica := range replicas {
		c := Copy{State: state.New()}
		if replica != nil {
			if err := c.replay(replica); err != nil {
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

func (c *Copy) replay(replica *storage.Replica) (err error) {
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
	stores := consensus.Stores{Log: replica.Log, Stable: replica.Stable, Snapshots: replica.Snapshots}
	c.Index, err = consensus.Replay(stores, restore, func(index uint64, data []byte) error { return c.State.Apply(index, data) })
	return err
}

type storedBodies []*storage.Replica

func (b storedBodies) read(partition uint32, ref storage.Ref) ([]byte, error) {
	body, err := b[partition-1].ReadBody(ref)
	if err != nil {
		return nil, &ReplicaError{Group: partition, Err: err}
	}
	return body, nil
}

func (storedBodies) finish() error { return nil }
