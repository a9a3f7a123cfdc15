package replicas

import (
	"errors"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cluster/datadir"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/partition/consensus"
	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/storage"
	"github.com/quoratemq/quorate/storage/vfs"
)

// The partition of the in_memory queues keeps its files in memory. It refuses sends once they reach the budget's cap
// for them. Beyond that is a reserve, as on a disk, for acknowledgements, snapshots and compaction.

const (
	minMemoryReserve = 16 << 20
	memorySegment    = 2 << 20
	// countInterval is how often the budget learns the size of the files.
	countInterval = 250 * time.Millisecond
)

func memoryReserve(b *memory.Budget) int64 { return max(b.Cap(memory.InMemory)/7, minMemoryReserve) }

func memoryCapacity(b *memory.Budget) int64 { return b.Cap(memory.InMemory) + memoryReserve(b) }

// openMemory returns the store of an empty group with one member. It may forget its votes, because it never has a peer.
func openMemory(group uint32, id meta.ReplicaID, b *memory.Budget, logger hclog.Logger) (datadir.Store, error) {
	s, err := datadir.OpenStore(datadir.GroupName(group), group, storage.Options{
		FS: vfs.NewVolatile(memoryCapacity(b)), Volatile: true, Logger: logger, SegmentBytes: memorySegment,
		CacheBytes: 2 * memorySegment, CacheMemory: b.Holder(memory.Cache),
	})
	if err != nil {
		return s, err
	}
	if err := consensus.Bootstrap(s.Stores, id.String(), []string{id.String()}); err != nil {
		return s, errors.Join(err, s.Close())
	}
	return s, nil
}

// configureMemory keeps the consumed part of the log small. No follower needs it.
func configureMemory(c *partition.Config, id meta.ReplicaID) {
	c.DiskReserve, c.Incarnation = memoryReserve(c.Memory), incarnation(id)
	c.SnapshotBytes, c.TrailingBytes = min(c.Memory.Cap(memory.InMemory)/8, 64<<20), memorySegment/2
}

// incarnation grows each time that a partition in memory starts empty: by the
// replica's number when it moves to another node, and by the clock on the same node.
func incarnation(id meta.ReplicaID) uint64 {
	const clockBits = 42
	return id.Number<<clockBits | uint64(time.Now().UnixMilli())&(1<<clockBits-1)
}

// countLog counts the files in the budget until the replica closes.
func (r *Replica) countLog(b *memory.Budget) {
	files := b.Holder(memory.InMemory)
	defer func() { files.Release(files.Held()) }()
	for {
		free, _ := r.Store.Messages.Free() // it never fails in memory
		if grown := int(memoryCapacity(b)-free) - files.Held(); grown > 0 {
			files.Force(grown)
		} else {
			files.Release(-grown)
		}
		select {
		case <-r.closed:
			return
		case <-clock.Next(countInterval):
		}
	}
}
