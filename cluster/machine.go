package cluster

import (
	"fmt"
	"io"
	"sync"

	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition/consensus"
	"github.com/quoratemq/quorate/storage"
)

// machine is the metadata group's consensus.Machine.
type machine struct {
	fail    func(error)
	publish func(*meta.State)

	mu     sync.RWMutex
	state  *meta.State // empty on a node without a replica
	broken error       // an entry could not be read, so nothing after it is applied
	logged int64       // bytes applied since the last snapshot
	size   int64       // of the last snapshot
}

func (c *machine) Apply(index uint64, data []byte) {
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
		c.publish(c.state)
	}
}

func (c *machine) Snapshot() (consensus.Snapshot, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.broken != nil {
		return nil, c.broken
	}
	data := c.state.Snapshot()
	c.logged, c.size = 0, int64(len(data))
	return metadataSnapshot(data), nil
}

type metadataSnapshot []byte

func (s metadataSnapshot) Persist(w io.Writer) error {
	return storage.WriteSnapshot(w, nil, func(w io.Writer) error {
		_, err := w.Write(s)
		return err
	})
}

func (c *machine) Restore(r io.Reader) error {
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
	c.publish(c.state)
	return nil
}

func (c *machine) Reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.state, c.logged, c.size = meta.New(), 0, 0
}

// read calls look with the applied state, which it must not keep or change. It
// fails if that state has stopped following the log.
func (c *machine) read(look func(*meta.State)) error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	look(c.state)
	return c.broken
}

// growth returns the bytes applied since the last snapshot, and that snapshot's size.
func (c *machine) growth() (logged, size int64) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.logged, c.size
}
