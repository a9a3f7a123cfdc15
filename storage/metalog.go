package storage

import (
	"errors"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

const (
	metadataLogName = "log.db"
	// boltWatermarkID is the file ID in a bbolt watermark, whose position is an entry's index or a transaction's number.
	boltWatermarkID = 0
)

// boltLog adds to raft-boltdb what it lacks: checksums, which it keeps in front
// of each entry's Extensions, and the refusal of gaps.
type boltLog struct {
	store *store
	path  string
	db    *raftboltdb.BoltStore // for reading

	mu        sync.Mutex // held by writers
	writer    *boltDB
	watermark *watermark
}

// openBoltLog verifies every entry.
func openBoltLog(s *store) (*boltLog, error) {
	l := &boltLog{store: s, path: filepath.Join(s.dir, metadataLogName)}
	var stale bool
	db, err := openBolt(l.path, s.Logger, func(db *raftboltdb.BoltStore) (err error) {
		l.db = db
		stale, err = l.verify()
		return err
	})
	if err != nil {
		return nil, err
	}
	l.db, l.writer = db.BoltStore, db
	if l.watermark, err = openWatermark(s.FS, s.watermarkPath()); err != nil {
		return nil, errors.Join(err, db.close())
	}
	if err = s.removeStrays(); err == nil && stale {
		s.Logger.Info("emptying a log that the newest snapshot replaces")
		err = l.DeleteRange(0, maxIndex)
	}
	if err != nil {
		return nil, errors.Join(err, l.close())
	}
	return l, nil
}

func (l *boltLog) verify() (stale bool, err error) {
	first, last, err := l.bounds()
	if err != nil {
		return false, err
	}
	if synced := readWatermark(l.store.FS, l.store.watermarkPath(), boltWatermarkID); last < synced || first > last {
		return false, corrupt(l.path, 0, fmt.Sprintf("the log runs from entry %d to %d, but had reached %d", first, last, synced))
	}
	var entry raft.Log
	for index := first; last != 0 && index <= last; index++ {
		if err := l.GetLog(index, &entry); errors.Is(err, raft.ErrLogNotFound) {
			return false, corrupt(l.path, 0, fmt.Sprintf("entry %d is missing", index))
		} else if err != nil {
			return false, err
		}
	}
	return isStale(l, first, last, l.store.view.Load().snapshot)
}

func (l *boltLog) bounds() (first, last uint64, err error) {
	if first, err = l.db.FirstIndex(); err == nil {
		last, err = l.db.LastIndex()
	}
	return first, last, err
}

func (*boltLog) IsMonotonic() bool             { return true }
func (l *boltLog) FirstIndex() (uint64, error) { return l.db.FirstIndex() }
func (l *boltLog) LastIndex() (uint64, error)  { return l.db.LastIndex() }

func entryChecksum(entry *raft.Log) uint32 {
	r := recordOf(entry)
	return checksum(checksum(0, r.appendEntryHead(nil)), entry.Data)
}

func (l *boltLog) GetLog(index uint64, out *raft.Log) error {
	var entry raft.Log
	err := l.db.GetLog(index, &entry)
	if errors.Is(err, raft.ErrLogNotFound) {
		return raft.ErrLogNotFound
	}
	if err == nil && len(entry.Extensions) >= 4 {
		sum := le.Uint32(entry.Extensions)
		if entry.Extensions = entry.Extensions[4:]; len(entry.Extensions) == 0 {
			entry.Extensions = nil
		}
		if entry.Index == index && sum == entryChecksum(&entry) {
			*out = entry
			return nil
		}
	}
	return l.store.readError(corrupt(l.path, 0, fmt.Sprintf("entry %d fails its checksum", index)))
}

func (l *boltLog) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

func (l *boltLog) StoreLogs(logs []*raft.Log) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.store.err(); err != nil || len(logs) == 0 {
		return err
	}
	last, err := l.db.LastIndex()
	if err != nil {
		return err
	}
	if err := checkAppend(last, logs); err != nil {
		return err
	}
	if err := l.store.upgrade(); err != nil {
		return err
	}
	summed := make([]*raft.Log, len(logs))
	for i, entry := range logs {
		stored := *entry
		stored.Extensions = append(le.AppendUint32(nil, entryChecksum(entry)), entry.Extensions...)
		summed[i] = &stored
	}
	if err := l.writer.commit(func() error { return l.writer.StoreLogs(summed) }); err != nil {
		return l.store.fail(err)
	}
	l.watermark.raise(boltWatermarkID, logs[len(logs)-1].Index)
	return nil
}

func (l *boltLog) DeleteRange(from, to uint64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.store.err(); err != nil {
		return err
	}
	first, last, err := l.bounds()
	switch {
	case err != nil || first == 0 || from > to || from > last || to < first:
		return err
	case to < last && from > first:
		return fmt.Errorf("cannot delete entries %d to %d from the middle of a log of %d to %d", from, to, first, last)
	case from <= first && to >= last:
		err = l.watermark.set(boltWatermarkID, 0)
	case to >= last:
		err = l.watermark.set(boltWatermarkID, from-1)
	}
	if err == nil {
		err = l.writer.commit(func() error { return l.writer.DeleteRange(from, to) })
	}
	return l.store.fail(err)
}

func (l *boltLog) close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.store.stopped.Store(&ErrClosed)
	return errors.Join(l.writer.close(), l.watermark.close())
}
