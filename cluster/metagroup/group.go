// Package metagroup runs the state machine of package meta under Raft, and gives
// the metadata leader its ways to change it. Packages catalog and controller decide what to change.
//
// Invariants:
//   - A leader proposes only commands that every member can decode.
//   - A replica that cannot decode a committed entry applies nothing after it, and fails the node.
//   - A leader's answer either shows committed state or follows a commit in its
//     own term, so a deposed leader cannot give a wrong one.
package metagroup

import (
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cluster/metacache"
	"github.com/quoratemq/quorate/cluster/replicas"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/partition/consensus"
	"github.com/quoratemq/quorate/partition/watch"
	"github.com/quoratemq/quorate/storage"
)

// Group is this node's copy of the metadata state machine. It is a
// consensus.Machine, and outlives the replicas that run it.
type Group struct {
	cache        *metacache.Cache
	fail         func(error)
	whileLeading func(context.Context, *Leader)
	leader       atomic.Pointer[Leader] // set while this node leads

	mu     sync.RWMutex
	state  *meta.State // empty on a node without a replica
	broken error       // an entry could not be decoded
	logged int64       // bytes applied since the last snapshot
	size   int64       // of the last snapshot
}

// New returns an empty group, which passes what it applies to the cache. fail is told of an entry
// that cannot be decoded. whileLeading runs while this node leads, and must return when ctx ends.
func New(cache *metacache.Cache, fail func(error), whileLeading func(context.Context, *Leader)) *Group {
	return &Group{cache: cache, fail: fail, whileLeading: whileLeading, state: meta.New()}
}

// Apply implements consensus.Machine.
func (g *Group) Apply(index uint64, data []byte) {
	command, err := meta.Decode(data)
	g.mu.Lock()
	defer g.mu.Unlock()
	if err != nil && g.broken == nil {
		g.broken = fmt.Errorf("metadata entry %d: %w", index, err)
		g.fail(g.broken)
	}
	if g.broken == nil {
		g.state.Apply(command)
		g.logged += int64(len(data))
		g.cache.Applied(g.state, false)
	}
}

// Snapshot implements consensus.Machine.
func (g *Group) Snapshot() (consensus.Snapshot, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.broken != nil {
		return nil, g.broken
	}
	data := g.state.Snapshot()
	g.logged, g.size = 0, int64(len(data))
	return Snapshot(data), nil
}

// Restore implements consensus.Machine.
func (g *Group) Restore(r io.Reader) error {
	restored, size, err := ReadSnapshot(r)
	if err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.state, g.logged, g.size = restored, 0, int64(size)
	g.cache.Applied(restored, false)
	return nil
}

// Reset empties the state, before a replica is opened.
func (g *Group) Reset() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.state, g.logged, g.size = meta.New(), 0, 0
}

// Read calls look with the applied state, which look must not keep or change.
// It fails if that state has stopped following the log.
func (g *Group) Read(look func(*meta.State)) error {
	g.mu.RLock()
	defer g.mu.RUnlock()
	look(g.state)
	return g.broken
}

// Encode returns the applied state, for a backup.
func (g *Group) Encode() (encoded []byte, err error) {
	err = g.Read(func(s *meta.State) { encoded = s.Snapshot() })
	return encoded, err
}

// err says why the state has stopped following the log, or is nil.
func (g *Group) err() error { return g.Read(func(*meta.State) {}) }

// Snapshot is an encoded meta.State.
type Snapshot []byte

// Persist writes the snapshot in the form in which a replica stores it.
func (s Snapshot) Persist(w io.Writer) error {
	return storage.WriteSnapshot(w, nil, func(w io.Writer) error {
		_, err := w.Write(s)
		return err
	})
}

// ReadSnapshot reads what Persist wrote, and also returns the size of the encoded state.
func ReadSnapshot(r io.Reader) (_ *meta.State, size int, err error) {
	if r, err = storage.SnapshotState(r); err != nil {
		return nil, 0, err
	}
	data, err := io.ReadAll(r)
	if err != nil {
		return nil, 0, err
	}
	restored, err := meta.Restore(data)
	return restored, len(data), err
}

const (
	// entryOverhead is about what the log spends on an entry besides its data.
	// Barriers have no data, and lookups of missing destinations make many.
	entryOverhead = 128
	// TrailingEntries stay in the log after a snapshot, for followers that are a little behind.
	TrailingEntries = 256
)

// Compact takes a snapshot, until ctx ends, whenever the log has grown by minBytes and by more
// than the last snapshot's size. So snapshots cost no more than the writes between them.
func (g *Group) Compact(ctx context.Context, local *replicas.Manager, minBytes int64, logger hclog.Logger) {
	for watch.Wait(ctx, clock.Next(time.Second)) {
		r := local.Get(meta.MetadataGroup)
		if r == nil {
			continue
		}
		var last uint64 // the index of the last snapshot
		if snapshots, err := r.Store.Snapshots.List(); err == nil && len(snapshots) > 0 {
			last = snapshots[0].Index
		}
		applied := r.Group.Status().Applied
		g.mu.RLock()
		due := applied > last && g.logged+int64(applied-last)*entryOverhead >= max(g.size, minBytes)
		g.mu.RUnlock()
		if !due {
			continue
		}
		if err := r.Group.Snapshot(ctx, TrailingEntries); err != nil {
			logger.Debug("metadata snapshot put off", "error", err)
		}
	}
}
