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
	fail  func(error)
	adopt func(*meta.Layout)

	mu     sync.RWMutex
	state  *meta.State // empty on a node without a replica
	broken error       // an entry could not be read, so nothing after it is applied
	logged int64       // bytes applied since the last snapshot
	size   int64       // of the last snapshot

	// known outlasts the replica. It holds at least the destinations that were created first.
	known map[message.Destination]uint32
	first watched[int] // how many those are
}

func newCatalog(fail func(error), adopt func(*meta.Layout)) *catalog {
	return &catalog{fail: fail, adopt: adopt, state: meta.New(), known: make(map[message.Destination]uint32)}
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
		c.publish()
	}
}

// publish passes on what the state has gained. The caller holds mu.
func (c *catalog) publish() {
	c.adopt(c.state.Layout())
	c.extend(0, c.state.Since(0))
}

// extend takes the destinations that were created after the first since. The caller holds mu.
func (c *catalog) extend(since int, list []meta.Placement) {
	first, _ := c.first.get()
	if since > first || since+len(list) <= first {
		return
	}
	for _, p := range list[first-since:] {
		c.known[p.Destination] = p.Partition
	}
	c.first.set(since + len(list))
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
	c.publish()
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
	partition, ok := c.known[d]
	return partition, ok
}

func (c *catalog) remember(list ...meta.Placement) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range list {
		c.known[p.Destination] = p.Partition
	}
}

// growth returns the bytes applied since the last snapshot, and that snapshot's size.
func (c *catalog) growth() (logged, size int64) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.logged, c.size
}
