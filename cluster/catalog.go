package cluster

import (
	"fmt"
	"io"
	"sync"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition/consensus"
	"github.com/quoratemq/quorate/storage"
)

// catalog is what this node knows of the metadata. It is the metadata group's
// consensus.Machine, and also holds what the group's leader has answered. It
// may lag, but a destination never moves, so what it finds is right.
type catalog struct {
	fail func(error)

	mu       sync.RWMutex
	state    *meta.State // empty on a node without a replica
	broken   error       // an entry could not be read, so nothing after it is applied
	answered map[message.Destination]uint32
	logged   int64 // bytes applied since the last snapshot
	size     int64 // of the last snapshot
}

func newCatalog(fail func(error)) *catalog {
	return &catalog{fail: fail, state: meta.New(), answered: make(map[message.Destination]uint32)}
}

func (c *catalog) Apply(index uint64, data []byte) {
	command, err := meta.Decode(data)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil && c.broken == nil {
		c.broken = fmt.Errorf("metadata entry %d: %w", index, err)
		c.fail(c.broken)
	}
	if c.broken == nil {
		c.state.Apply(command)
		c.logged += int64(len(data))
	}
}

func (c *catalog) Snapshot() (consensus.Snapshot, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.broken != nil {
		return nil, c.broken
	}
	data := c.state.Snapshot()
	c.logged, c.size = 0, int64(len(data))
	return catalogSnapshot(data), nil
}

type catalogSnapshot []byte

func (s catalogSnapshot) Persist(w io.Writer) error {
	return storage.WriteSnapshot(w, nil, func(w io.Writer) error {
		_, err := w.Write(s)
		return err
	})
}

func (c *catalog) Restore(r io.Reader) error {
	r, err := storage.SnapshotState(r)
	if err != nil {
		return err
	}
	data, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	state, err := meta.Restore(data)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.state, c.logged, c.size = state, 0, int64(len(data))
	return nil
}

func (c *catalog) Reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.state, c.logged, c.size = meta.New(), 0, 0
}

// read calls look with the applied state, which it must not keep or change. It
// fails if that state has stopped following the log.
func (c *catalog) read(look func(*meta.State)) error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	look(c.state)
	return c.broken
}

func (c *catalog) locate(d message.Destination) (uint32, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if partition, ok := c.state.Locate(d); ok {
		return partition, true
	}
	partition, ok := c.answered[d]
	return partition, ok
}

func (c *catalog) remember(d message.Destination, partition uint32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, applied := c.state.Locate(d); !applied {
		c.answered[d] = partition
	}
}

// growth returns the bytes applied since the last snapshot, and that snapshot's size.
func (c *catalog) growth() (logged, size int64) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.logged, c.size
}
