package storage

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/hashicorp/raft"
)

const scanBufferSize = 64 << 10

// scan finds the whole batches in the active segment. What follows them is a
// torn tail, unless it is known to have been synced: because the watermark lies
// beyond it, or because a later batch exists, which was only written once this
// one was durable.
func (f *dataFile) scan(watermark int64) error {
	f.end = f.recordsStart()
	frames := f.frames(math.MaxUint32)
	var offsets []uint32
	for {
		var damage error
		if offsets, damage = f.scanBatch(frames, offsets[:0]); damage == nil {
			f.extend(offsets, frames.offset)
			continue
		}
		if !errors.Is(damage, ErrCorrupt) || f.end < watermark {
			return damage
		}
		later, err := f.hasBatchAfter(f.end)
		if later {
			return damage
		}
		return err
	}
}

func (f *dataFile) scanBatch(frames *frameReader, offsets []uint32) ([]uint32, error) {
	head, err := frames.next()
	if err != nil {
		return nil, err
	}
	count, ok := f.parseBatch(head, f.end)
	if !ok {
		return nil, corrupt(f.path, f.end, "expected the start of an append")
	}
	for i := range uint64(count) {
		offset := frames.offset
		fr, err := frames.next()
		if err != nil {
			return nil, err
		}
		if r, ok := parseEntry(fr.payload()); !ok || fr.kind() != frameEntry || r.index != f.lastStored()+1+i {
			return nil, corrupt(f.path, offset, "expected the next entry")
		}
		offsets = append(offsets, uint32(offset))
	}
	return offsets, frames.skipTo(f.padded(frames.offset))
}

// frames reads the file's frames up to an offset.
func (f *dataFile) frames(end int64) *frameReader {
	start := f.recordsStart()
	return &frameReader{
		source: bufio.NewReaderSize(io.NewSectionReader(f.file, start, end-start), scanBufferSize),
		path:   f.path, salt: f.salt, offset: start,
	}
}

// checkFrames verifies every frame before a sealed file's index.
func (f *dataFile) checkFrames() (err error) {
	frames := f.frames(f.end)
	walked := &dataFile{header: f.header, path: f.path, first: f.first, end: frames.offset}
	for err == nil && frames.offset < f.end {
		if f.kind == kindPack {
			_, err = frames.next()
		} else {
			var offsets []uint32
			offsets, err = walked.scanBatch(frames, nil)
			walked.extend(offsets, frames.offset)
		}
	}
	return err
}

func (f *dataFile) parseBatch(fr frame, offset int64) (count uint32, ok bool) {
	p := fr.payload()
	if fr.kind() != frameBatch || len(p) != batchPayloadSize {
		return 0, false
	}
	return le.Uint32(p[12:]), le.Uint64(p) == f.salt && int64(le.Uint32(p[8:])) == offset
}

// hasBatchAfter searches for a later batch by the file's salt. The salt is random, so no message body can imitate it.
func (f *dataFile) hasBatchAfter(offset int64) (bool, error) {
	const batchSize = frameHeaderSize + batchPayloadSize
	salt, window := le.AppendUint64(nil, f.salt), make([]byte, scanBufferSize)
	for offset++; ; offset += scanBufferSize - batchSize {
		n, err := f.file.ReadAt(window, offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return false, err
		}
		for start := 0; start+batchSize <= n; start++ {
			skip := bytes.Index(window[start+frameHeaderSize:n], salt)
			if skip < 0 {
				break
			}
			start += skip
			if fr, ok := parseFrame(window[start:n], f.salt); ok {
				if _, ok := f.parseBatch(fr, offset+int64(start)); ok {
					return true, nil
				}
			}
		}
		if n < len(window) {
			return false, nil
		}
	}
}

// check reports whether the log is stale, and changes nothing.
func (l *Log) check() (stale bool, err error) {
	v := l.store.view.Load()
	first, last := v.bounds()
	if v.first > last && len(v.segments) > 0 && v.first > v.segments[len(v.segments)-1].first {
		tail := v.segments[len(v.segments)-1]
		return false, corrupt(tail.path, tail.end, "the file ends before the log's first entry")
	}
	return isStale(l, first, last, v.snapshot)
}

// isStale reports whether a crash fell between installing a snapshot and wiping
// the log that it replaces.
func isStale(log raft.LogStore, first, last uint64, snap *snapshot) (bool, error) {
	switch {
	case snap == nil || first == 0 || first == snap.meta.Index+1:
		return false, nil
	case first > snap.meta.Index:
		return false, corrupt(snap.path, 0, fmt.Sprintf("it ends at entry %d, but the log starts at %d", snap.meta.Index, first))
	case last < snap.meta.Index:
		return true, nil
	}
	var entry raft.Log
	err := log.GetLog(snap.meta.Index, &entry)
	return entry.Term != snap.meta.Term, err
}

// repair removes what a crash left behind, and makes a checked log ready for appends.
func (l *Log) repair(stale bool) (err error) {
	s := l.store
	if err := s.removeStrays(); err != nil {
		return err
	}
	if l.watermark, err = openWatermark(s.FS, s.watermarkPath()); err != nil {
		return err
	}
	if err = l.cutTail(); err == nil && stale {
		s.Logger.Info("emptying a log that the newest snapshot replaces")
		err = l.truncate(0)
	}
	if err != nil {
		closeQuietly(l.watermark.file)
	}
	return err
}

func (l *Log) cutTail() error {
	f := l.store.view.Load().active()
	if f == nil {
		return nil
	}
	if err := l.logTail(f); err != nil {
		return err
	}
	if f.count.Load() == 0 {
		return l.store.commit(func(v *view) {
			v.segments = v.segments[:len(v.segments)-1]
			if v.first == f.first {
				v.first = 0
			}
		})
	}
	// A segment of format 1 keeps its tail and takes no more appends: a truncation would rewrite its last block.
	if f.aligned() {
		if err := f.file.Truncate(f.end); err != nil {
			return err
		}
	}
	// A killed process can leave a whole batch unsynced, and Raft is about to rely on it.
	if err := f.file.Sync(); err != nil {
		return err
	}
	l.watermark.raise(f.id, uint64(f.end))
	return nil
}

// logTail logs what follows the last whole append. Only a crash leaves anything there.
func (l *Log) logTail(f *dataFile) error {
	size, err := f.file.Size()
	if err != nil || size <= f.end {
		return err
	}
	fields := []any{"file", f.path, "offset", f.end, "bytes", size - f.end, "last_entry", f.lastStored()}
	for offset := f.end; offset < size; offset += scanBufferSize {
		p, err := readAt(f.path, f.file, offset, min(scanBufferSize, size-offset))
		if err != nil {
			return err
		}
		if bytes.Count(p, []byte{0}) < len(p) {
			l.store.Logger.Warn("cutting the log's tail: a torn append, or what a reused file held before", fields...)
			return nil
		}
	}
	l.store.Logger.Info("cutting the log's tail, which holds only zeros", fields...)
	return nil
}
