package storage

import (
	"github.com/hashicorp/raft"

	"github.com/quoratemq/quorate/storage/vfs"
)

// A sync is cheapest when it overwrites existing blocks, since no file-system metadata changes. A recycled segment
// has such blocks. In a new file, a small append also writes zeros ahead of itself, for the next appends to
// overwrite. For a large append that would double the bytes written, so it only allocates space ahead.
const (
	smallAppend  = 32 << 10
	fillAhead    = 256 << 10
	reserveAhead = 4 << 20
)

const (
	// maxBatchBytes keeps offsets within 32 bits, even after a segment of MaxSegmentBytes.
	maxBatchBytes = 1 << 30
	// copyBelow is the size under which copying Data beats another I/O vector.
	copyBelow = 1 << 10
	// batchPayloadSize is the size of: salt u64 | own offset u32 | entry count u32.
	batchPayloadSize = 16
)

// batch is the reusable encoding of one append.
type batch struct {
	scratch []byte
	parts   [][]byte // pieces of scratch, alternating with the callers' large Data
	offsets []uint32
}

// encode lays out logs for the given offset of a segment, and returns where they end.
func (b *batch) encode(salt uint64, offset int64, logs []*raft.Log) int64 {
	p := le.AppendUint64(beginFrame(b.scratch[:0], frameBatch), salt)
	p = le.AppendUint32(le.AppendUint32(p, uint32(offset)), uint32(len(logs)))
	finishFrame(p, salt, nil)
	offset += int64(len(p))

	b.parts, b.offsets = b.parts[:0], b.offsets[:0]
	listed := 0 // how much of p is in parts; those pieces stay valid if p moves
	for _, l := range logs {
		start, r := len(p), recordOf(l)
		p = r.appendEntryHead(beginFrame(p, frameEntry))
		finishFrame(p[start:], salt, l.Data)
		b.offsets = append(b.offsets, uint32(offset))
		offset += int64(len(p) - start + len(l.Data))
		if len(l.Data) < copyBelow {
			p = append(p, l.Data...)
		} else {
			b.parts = append(b.parts, p[listed:], l.Data)
			listed = len(p)
		}
	}
	b.parts, b.scratch = append(b.parts, p[listed:]), p
	return offset
}

// append writes entries to the active segment with one write, and syncs it. Only then can readers see them.
func (l *Log) append(f *dataFile, logs []*raft.Log) error {
	start := f.recordsEnd()
	end := l.batch.encode(f.salt, start, logs)
	var err error
	if padding := l.prepareSpace(f, start, end); l.store.CachedWrites {
		err = f.file.Write(start, vfs.Padded(l.batch.parts, padding)...)
	} else {
		err = f.file.Append(start, padding, l.batch.parts...)
	}
	end = f.padded(end)
	clear(l.batch.parts)
	if err == nil {
		err = f.file.Sync()
	}
	if err != nil {
		// Pages that failed to sync stay readable in the page cache, so the next open would take them for durable.
		_ = f.file.Truncate(start)
		return l.store.fail(err)
	}
	l.watermark.raise(f.id, uint64(end))
	for _, entry := range logs {
		l.store.cache.put(f.id, recordOf(entry))
	}
	f.extend(l.batch.offsets, end)
	return nil
}

// prepareSpace readies the disk for the appends after this one, and returns how many zeros
// to write behind it. It looks ahead no further than the segment is long, so that an idle
// replica stays small.
func (l *Log) prepareSpace(f *dataFile, start, end int64) (padding int) {
	stop := vfs.BlockEnd(end)
	if stop > l.filled {
		ahead := max(0, min(stop, l.store.SegmentBytes-stop))
		if end-start < smallAppend {
			stop = vfs.BlockEnd(stop + min(ahead, fillAhead))
		} else if stop > l.reserved {
			l.reserved = stop + min(ahead, reserveAhead)
			f.file.Reserve(start, l.reserved-start)
		}
		l.filled = stop
	}
	return int(stop - end)
}

// seal writes the active segment's index. Until the manifest lists the segment as sealed, recovery treats that index
// as a torn write and cuts it off. A segment of format 1 gets no index, because it would share a block with the last entries.
func (l *Log) seal() error {
	f := l.store.view.Load().active()
	if err := l.store.upgrade(); err != nil || f == nil || f.version != l.store.segmentVersion {
		return err
	}
	index, end := f.indexFrame(), f.recordsEnd()
	err := f.file.Write(end, index)
	if err == nil {
		err = f.file.Truncate(end + int64(len(index)))
	}
	if err == nil {
		err = f.file.Sync()
	}
	return l.store.fail(err)
}

// roll starts a segment for the entries from first on.
func (l *Log) roll(first uint64) (*dataFile, error) {
	if err := l.seal(); err != nil {
		return nil, err
	}
	s := l.store
	f := s.newFile(kindSegment, s.segmentVersion, first)
	if err := l.createOrRecycle(f); err != nil {
		return nil, s.fail(err)
	}
	err := f.file.Write(0, f.append(nil), make([]byte, f.end-headerSize))
	if err == nil {
		err = f.file.Sync()
	}
	if err == nil {
		err = s.FS.SyncDir(s.dir)
	}
	if err = s.fail(err); err == nil {
		err = s.commit(func(v *view) {
			v.markSealed()
			v.segments = append(v.segments, activeSegment(f))
			if v.first == 0 {
				v.first = first
			}
		})
	}
	if err != nil {
		closeQuietly(f.file)
		return nil, err
	}
	return f, nil
}

func (l *Log) createOrRecycle(f *dataFile) (err error) {
	fs := l.store.FS
	select {
	case spare := <-l.store.spares:
		l.filled, l.reserved = spare.recordsEnd(), spare.recordsEnd()
		if err = fs.Rename(spare.path, f.path); err == nil {
			f.file, err = fs.Open(f.path)
		}
	default:
		l.filled, l.reserved = 0, 0
		f.file, err = fs.Create(f.path)
	}
	return err
}
