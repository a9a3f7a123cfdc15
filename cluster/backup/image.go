package backup

import (
	"context"
	"fmt"
	"io"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/recovery"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/storage"
)

// Image is what a new cluster starts from, out of a backup or a survivor's files.
type Image struct {
	// Metadata is still the old cluster's.
	Metadata *meta.State
	// Partitions are in order, numbered from 1. Their states have been reopened.
	Partitions []Copy
	Findings   recovery.Findings

	bodies bodySource
}

// Copy is one partition of an Image.
type Copy struct {
	// State is empty if the partition is Lost.
	State *state.State
	Lost  bool
	// Index is the last log entry that it includes.
	Index uint64
	// Versions are those that a salvaged State had before it was reopened.
	Versions map[message.Destination]state.Version

	history *recovery.History // nil unless it was salvaged
}

// bodySource supplies bodies in the order of partitions, and of the log within each.
type bodySource interface {
	read(partition uint32, ref storage.Ref) ([]byte, error)
	// finish checks that all that was read was undamaged.
	finish() error
}

// reopen ends the transactions and forwards that were under way between the partitions.
func (im *Image) reopen() (err error) {
	defer func() {
		// Decoding checks a state's form, not that its parts agree with each other.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a partition's state contradicts itself: %v", cause)
		}
	}()
	states := map[uint32]recovery.Partition{}
	for i, c := range im.Partitions {
		if states[uint32(i+1)] = (recovery.Partition{State: c.State, History: c.history}); c.Lost {
			states[uint32(i+1)] = recovery.Partition{}
		}
	}
	im.Findings = recovery.Reopen(states)
	return nil
}

// Store is given each partition in turn, with the function that writes it.
type Store func(partition uint32, index uint64, persist Persist) error

// Persist writes a group's snapshot to w, and its bodies to a replica. If that is nil, it only reads them.
type Persist func(w io.Writer, bodies *storage.Replica) error

// Unpack hands the partitions to store, once. What store has written is valid only if Unpack returns nil.
func (im *Image) Unpack(ctx context.Context, store Store, progress Progress) error {
	m := meter{report: progress}
	snapshots := make([]*state.Snapshot, len(im.Partitions))
	live := make([][]storage.Ref, len(im.Partitions))
	for i, c := range im.Partitions {
		snapshots[i] = c.State.Snapshot()
		for _, ref := range snapshots[i].DistinctRefs() {
			if ref.Index > c.Index {
				return fmt.Errorf("partition %d refers to entry %d, beyond its last", i+1, ref.Index)
			}
			live[i], m.total = append(live[i], storage.Ref(ref)), m.total+uint64(ref.Length)
		}
	}
	for i, c := range im.Partitions {
		id := uint32(i + 1)
		read := func(ref storage.Ref) ([]byte, error) {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			m.add(int(ref.Length))
			return im.bodies.read(id, ref)
		}
		err := store(id, c.Index, func(w io.Writer, bodies *storage.Replica) error {
			err := storage.WriteSnapshot(w, live[i], snapshots[i].Write)
			if err == nil && bodies != nil {
				return bodies.StoreBodies(c.Index, live[i], read)
			}
			for unread := live[i]; err == nil && len(unread) > 0; unread = unread[1:] {
				_, err = read(unread[0])
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return im.bodies.finish()
}
