package storage

import (
	"errors"
	"fmt"
	"slices"
	"sort"
	"sync"

	"github.com/hashicorp/raft"
)

// Log is a replica's Raft log, and the place where its message bodies are written.
// It is safe for concurrent use. Reads never wait for a write.
type Log struct {
	store *store

	mu        sync.Mutex // held by whoever changes the end of the log; guards the fields below
	watermark *watermark
	batch     batch
	filled    int64 // the active segment's blocks have been written up to here
	reserved  int64 // and allocated up to here
}

var (
	_ raft.LogStore          = (*Log)(nil)
	_ raft.MonotonicLogStore = (*Log)(nil)
)

// IsMonotonic tells Raft that the log cannot hold a gap.
func (*Log) IsMonotonic() bool { return true }

// FirstIndex returns the first entry's index, or 0 if the log is empty.
func (l *Log) FirstIndex() (uint64, error) {
	first, _ := l.store.view.Load().bounds()
	return first, nil
}

// LastIndex returns the last durable entry's index, or 0 if the log is empty.
func (l *Log) LastIndex() (uint64, error) {
	_, last := l.store.view.Load().bounds()
	return last, nil
}

// GetLog reads a verified entry, whose slices are read-only. It returns
// raft.ErrLogNotFound, unwrapped, for an index outside the log and for nothing else.
func (l *Log) GetLog(index uint64, out *raft.Log) error {
	for {
		v := l.store.view.Load()
		f := v.logSegment(index)
		if f == nil {
			return raft.ErrLogNotFound
		}
		r, err := l.store.load(f, index)
		if err == nil {
			r.toLog(out)
			return nil
		}
		if l.store.view.Load() == v { // otherwise the file may have been freed meanwhile
			return l.store.readError(err)
		}
	}
}

// StoreLog appends one entry; see StoreLogs.
func (l *Log) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

// StoreLogs durably appends consecutive entries. The cache keeps their slices,
// which must never be modified. After a crash or an error that matches
// ErrFailed, the next open finds all of them or none; any other error stored none.
func (l *Log) StoreLogs(logs []*raft.Log) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.store.err(); err != nil || len(logs) == 0 {
		return err
	}
	v := l.store.view.Load()
	_, last := v.bounds()
	if err := checkAppend(last, logs); err != nil {
		return err
	}
	if err := l.store.upgrade(); err != nil {
		return err
	}
	f := v.active()
	if f == nil || f.version != l.store.segmentVersion || f.recordsEnd() >= l.store.SegmentBytes && f.count.Load() > 0 {
		var err error
		if f, err = l.roll(logs[0].Index); err != nil {
			return err
		}
	}
	return l.append(f, logs)
}

// DeleteRange durably removes a prefix, a suffix or all of the log. Removing a
// prefix does not hold up appends.
func (l *Log) DeleteRange(from, to uint64) error {
	defer l.store.wakeReclaimer()
	if done, err := l.deletePrefix(from, to); done {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	// The log may have grown while we waited for the lock.
	if done, err := l.deletePrefix(from, to); done {
		return err
	}
	switch first, last := l.store.view.Load().bounds(); {
	case first == 0 || from > to || from > last || to < first:
		return nil
	case to < last:
		return fmt.Errorf("cannot delete entries %d to %d from the middle of a log of %d to %d", from, to, first, last)
	}
	return l.truncate(from)
}

// deletePrefix is DeleteRange for a range that has the log's first entry and not its last. It reports false for others.
func (l *Log) deletePrefix(from, to uint64) (done bool, err error) {
	s := l.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if first, last := s.view.Load().bounds(); s.err() == nil && (from > first || to < first || to >= last) {
		return false, nil
	}
	return true, s.commitLocked(func(v *view) { v.dropPrefix(to + 1) })
}

// truncate removes the entries from an index on. Their bytes stay where they
// are, hidden by the manifest, and the next append starts a new segment.
func (l *Log) truncate(from uint64) error {
	if err := l.seal(); err != nil {
		return err
	}
	return l.store.commit(func(v *view) {
		if from <= v.first {
			v.dropLog()
		} else {
			v.dropSuffix(from - 1)
		}
	})
}

// BytesAfter returns the size on disk of the log's entries above index.
func (l *Log) BytesAfter(index uint64) int64 { return l.store.view.Load().bytesAfter(index) }

// EntriesWithin returns how many of the newest entries fit in budget bytes of disk.
func (l *Log) EntriesWithin(budget int64) uint64 {
	v := l.store.view.Load()
	first, last := v.bounds()
	if first == 0 {
		return 0
	}
	return uint64(sort.Search(int(last-first+1), func(n int) bool {
		return v.bytesAfter(last-uint64(n)-1) > budget
	}))
}

func (v *view) bytesAfter(index uint64) (total int64) {
	for _, s := range slices.Backward(v.segments) {
		last := s.last()
		if s.state == segmentRetired || last <= index {
			break
		}
		start, end := s.extent(int(max(index+1, v.first, s.first)-s.first), int(last+1-s.first))
		total += end - start
	}
	return total
}

func (l *Log) close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	var err error
	if f := l.store.view.Load().active(); f != nil && f.aligned() && l.store.err() == nil {
		err = f.file.Truncate(f.recordsEnd())
	}
	l.store.stopped.Store(&ErrClosed)
	return errors.Join(err, l.watermark.close())
}
