package consensus

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quoratemq/quorate/partition/watch"
)

const currentTermKey = "CurrentTerm"

// write runs a store write, and stops the group if it fails. After a failure nobody knows what the store holds,
// and raft's cached view of it may be wrong.
func (g *Group) write(what string, write func() error) error {
	if g.readOnly.Load() {
		return ErrStopped
	}
	err := write()
	if err != nil {
		g.fail(fmt.Errorf("%s: %w", what, err))
	}
	return err
}

// guardedLog wraps the log store for raft. It starts early appends, limits compaction, and stops the group on an error.
type guardedLog struct {
	raft.LogStore
	group        *Group
	writingSince atomic.Pointer[time.Time]
	deletedTo    atomic.Uint64 // the end of the last range deleted
	offered      atomic.Uint64 // the end of the last append, finished or not
	trailing     atomic.Bool   // the snapshot being taken must leave trailing entries
	activity     watch.Signal  // an append has begun, or a peer needs one
	run          commandRun
}

// IsMonotonic makes raft empty the log after it installs a snapshot, rather
// than keep a stale tail.
func (*guardedLog) IsMonotonic() bool { return true }

func (l *guardedLog) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

func (l *guardedLog) StoreLogs(entries []*raft.Log) error {
	l.offered.Store(entries[len(entries)-1].Index)
	l.activity.Notify()
	admitted := 0
	for _, entry := range entries {
		if entry.Extensions == nil {
			continue
		}
		// An entry can still be in raft's queue when its Term ends. It was based on a state that may have changed
		// since, and its proposer was told that it failed. So it is logged without its data.
		if l.group.term.Load().admit(entry) {
			admitted++
		} else {
			entry.Data = nil
		}
		entry.Extensions = nil
	}
	if admitted > 0 && admitted == len(entries) {
		l.group.instance.Load().transport.sendEarly(entries)
		runtime.Gosched() // let the senders run first, since the followers also need a network round trip
	}
	start := time.Now()
	l.writingSince.Store(&start)
	err := l.group.write("append to the log", func() error { return l.LogStore.StoreLogs(entries) })
	if l.writingSince.Store(nil); err == nil {
		l.run.appended(entries)
	}
	took := time.Since(start)
	if observe := l.group.config.Observe.Sync; observe != nil && err == nil {
		observe(took)
	}
	if took > l.group.timers.stall {
		l.group.config.Logger.Warn("the disk stalled", "took", took.Round(time.Millisecond))
		l.group.refresh()
	}
	return err
}

// stalled reports whether a write has been under way for too long.
func (l *guardedLog) stalled() bool {
	start := l.writingSince.Load()
	return start != nil && time.Since(*start) > l.group.timers.stall
}

func (l *guardedLog) DeleteRange(first, last uint64) error {
	if l.trailing.Load() && last == l.group.snapshotIndex() {
		// All trailing entries arrived while the snapshot was written. Keep its last entry too: replaySummaries needs it.
		if last--; last < first {
			return nil
		}
	}
	if needed, ok := l.group.oldestNeeded(first); ok && needed <= last {
		if last = needed - 1; needed <= first {
			return nil
		}
	}
	l.deletedTo.Store(last)
	l.run.deleting(last)
	return l.group.write("delete from the log", func() error { return l.LogStore.DeleteRange(first, last) })
}

// snapshotIndex returns the last entry of the newest snapshot, or zero if there is none.
func (g *Group) snapshotIndex() uint64 {
	newest, _ := newestSnapshot{g.config.Stores.Snapshots}.newest()
	return newest.Index
}

func (l *guardedLog) read(index uint64, entry *raft.Log) error {
	err := l.LogStore.GetLog(index, entry)
	if err == nil {
		return nil
	}
	if errors.Is(err, raft.ErrLogNotFound) {
		return raft.ErrLogNotFound // raft compares with ==
	}
	// Given the error, raft would panic and end every group in the process. So it gets a placeholder. The group
	// has stopped, and the placeholder is neither sent nor applied.
	l.group.fail(fmt.Errorf("read log entry %d: %w", index, err))
	*entry = raft.Log{Index: index, Type: raft.LogNoop}
	return nil
}

// guardedStable wraps the stable store for raft, and stops the group on an error.
type guardedStable struct {
	raft.StableStore
	group *Group
}

func (s guardedStable) Set(key, value []byte) error {
	return s.group.write("save the vote", func() error { return s.StableStore.Set(key, value) })
}

func (s guardedStable) SetUint64(key []byte, value uint64) error {
	err := s.group.write("save the term", func() error { return s.StableStore.SetUint64(key, value) })
	if string(key) == currentTermKey {
		s.group.raftTerm.Store(value)
		// Given the error, raft would panic. The group has stopped, so nobody
		// hears of the term that was not saved.
		return nil
	}
	return err
}

// newestSnapshot shows raft only the snapshot with the highest index. To fall
// back on an older one would silently drop entries that we acknowledged.
type newestSnapshot struct{ raft.SnapshotStore }

func (s newestSnapshot) List() ([]*raft.SnapshotMeta, error) {
	all, err := s.SnapshotStore.List()
	if err != nil || len(all) == 0 {
		return nil, err
	}
	newest := slices.MaxFunc(all, func(a, b *raft.SnapshotMeta) int { return cmp.Compare(a.Index, b.Index) })
	return []*raft.SnapshotMeta{newest}, nil
}

// newest describes the newest snapshot. If there is none, its ID is empty and its index zero.
func (s newestSnapshot) newest() (raft.SnapshotMeta, error) {
	list, err := s.List()
	if len(list) == 0 {
		return raft.SnapshotMeta{Version: raft.SnapshotVersionMax}, err
	}
	return *list[0], nil
}

// read opens a snapshot for restore.
func (s newestSnapshot) read(id string, restore func(io.ReadCloser) error) error {
	_, r, err := s.Open(id)
	if err != nil {
		return err
	}
	return errors.Join(restore(r), r.Close())
}

func (s newestSnapshot) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta, r, err := s.SnapshotStore.Open(id)
	if err != nil {
		return nil, nil, err
	}
	return meta, &openSnapshot{ReadCloser: r, meta: meta, release: sync.OnceValue(r.Close)}, nil
}

// openSnapshot carries the metadata to Restore, and may be closed twice.
type openSnapshot struct {
	io.ReadCloser
	meta    *raft.SnapshotMeta
	release func() error
}

func (s *openSnapshot) Close() error { return s.release() }

// dropSupersededLog finishes an install that a crash interrupted: it empties a
// log that ends before the snapshot or disagrees with it.
func dropSupersededLog(log raft.LogStore, snapshots newestSnapshot) error {
	snapshot, err := snapshots.newest()
	if err != nil || snapshot.ID == "" {
		return err
	}
	first, firstErr := log.FirstIndex()
	last, lastErr := log.LastIndex()
	if err := errors.Join(firstErr, lastErr); err != nil || last == 0 || first > snapshot.Index {
		return err
	}
	if last >= snapshot.Index {
		var entry raft.Log
		if err := log.GetLog(snapshot.Index, &entry); err != nil || entry.Term == snapshot.Term {
			return err
		}
	}
	return log.DeleteRange(first, last)
}
