package storage

import (
	"crypto/rand"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/storage/vfs"
)

const maxIndex = math.MaxInt64

// dataFile is a segment, whose records are consecutive entries, or a pack, whose
// records are the live parts of scattered entries. Once sealed with an index
// frame it never changes.
type dataFile struct {
	header
	path  string
	file  vfs.File
	first uint64

	indexes []uint64     // packs only: the entry of each record
	count   atomic.Int64 // len(offsets), for readers that need no more

	mu      sync.Mutex // guards the two fields below, which grow with the active segment
	offsets []uint32   // where each record's frame starts
	end     int64      // where the records and their padding end, and the index frame starts
}

// aligned reports whether f is a segment whose header, appends and index each have
// blocks of their own. A power cut can garble any block that is being written, so
// no write or truncation may touch one that holds confirmed bytes.
func (f *dataFile) aligned() bool { return f.kind == kindSegment && f.version > firstVersion }

// padded returns where the next write starts after one whose frames end at offset.
func (f *dataFile) padded(offset int64) int64 {
	if f.aligned() {
		return vfs.BlockEnd(offset)
	}
	return offset
}

// recordsStart returns the offset of the first frame.
func (f *dataFile) recordsStart() int64 { return f.padded(headerSize) }

// newFile describes a file that is yet to be created, for the records from first on.
func (s *store) newFile(kind fileKind, version uint32, first uint64) *dataFile {
	var salt [8]byte
	_, _ = rand.Read(salt[:]) // never fails
	f := &dataFile{header: header{kind: kind, version: version, id: s.newID(), salt: le.Uint64(salt[:])}, first: first}
	f.path, f.end = s.path(kind, f.id), f.recordsStart()
	return f
}

// position returns the number of the record for index, if the file has one.
func (f *dataFile) position(index uint64) (int, bool) {
	if index < f.first {
		return 0, false
	}
	if f.kind == kindSegment {
		return int(index - f.first), index-f.first < uint64(f.count.Load())
	}
	if index > f.indexes[len(f.indexes)-1] {
		return 0, false
	}
	return slices.BinarySearch(f.indexes, index)
}

// lastStored is the index of the last record, or first-1 in an empty segment.
func (f *dataFile) lastStored() uint64 {
	if f.kind == kindPack {
		return f.indexes[len(f.indexes)-1]
	}
	return f.first + uint64(f.count.Load()) - 1
}

// extent returns where the records numbered from up to, not including, to lie.
func (f *dataFile) extent(from, to int) (start, end int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	start, end = f.end, f.end
	if from < len(f.offsets) {
		start = int64(f.offsets[from])
	}
	if to < len(f.offsets) {
		end = int64(f.offsets[to])
	}
	return start, end
}

func (f *dataFile) recordsEnd() int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.end
}

// extend makes records visible to readers.
func (f *dataFile) extend(offsets []uint32, end int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.offsets, f.end = append(f.offsets, offsets...), end
	f.count.Store(int64(len(f.offsets)))
}

// read returns the verified record for an index that the file holds.
func (f *dataFile) read(index uint64) (record, error) {
	n, _ := f.position(index)
	start, end := f.extent(n, n+1)
	p, err := readAt(f.path, f.file, start, end-start)
	if err != nil {
		return record{}, err
	}
	fr, ok := parseFrame(p, f.salt)
	if !ok {
		return record{}, corrupt(f.path, start, "checksum mismatch")
	}
	if len(p)-len(fr) > len(fr)/8 {
		fr = slices.Clone(fr) // or the cache would keep the padding alive, uncounted
	}
	kind, parse := frameEntry, parseEntry
	if f.kind == kindPack {
		kind, parse = frameBody, parseBody
	}
	r, ok := parse(fr.payload())
	if !ok || fr.kind() != kind || r.index != index {
		return record{}, corrupt(f.path, start, "not the record that the index promises")
	}
	return r, nil
}

// indexFrame lists the distance of each record from the one before it, in bytes
// and, for a pack, in entries.
func (f *dataFile) indexFrame() []byte {
	p := codec.AppendUints(beginFrame(nil, frameIndex), uint64(len(f.offsets)))
	offset, index := uint32(0), f.first
	for i, next := range f.offsets {
		p = codec.AppendUints(p, uint64(next-offset))
		offset = next
		if f.kind == kindPack {
			p = codec.AppendUints(p, f.indexes[i]-index)
			index = f.indexes[i]
		}
	}
	finishFrame(p, f.salt, nil)
	return p
}

func (f *dataFile) parseIndex(payload []byte) bool {
	d := codec.NewReader(payload)
	f.offsets = make([]uint32, d.Count())
	if f.kind == kindPack {
		f.indexes = make([]uint64, len(f.offsets))
	}
	offset, index := uint64(0), f.first
	for i := range f.offsets {
		offset += d.UpTo(uint64(f.end) - offset)
		f.offsets[i] = uint32(offset)
		if f.kind == kindPack {
			index += d.UpTo(maxIndex - index)
			f.indexes[i] = index
		}
	}
	f.count.Store(int64(len(f.offsets)))
	return d.Finish() == nil && len(f.offsets) > 0
}

// loadIndex finds a sealed file's records. It reads them only in a segment of
// format 1 that has no index, such as the one that was active at the upgrade.
func (f *dataFile) loadIndex() error {
	err := f.readIndex()
	if f.kind != kindSegment || f.aligned() || !errors.Is(err, ErrCorrupt) {
		return err
	}
	end := f.end
	f.offsets = nil
	f.count.Store(0)
	if scanErr := f.scan(end); scanErr != nil || f.end == end {
		return scanErr
	}
	return err
}

func (f *dataFile) readIndex() error {
	size, err := f.file.Size()
	if err != nil {
		return err
	}
	if size <= f.end {
		return corrupt(f.path, size, "the file ends early")
	}
	p, err := readAt(f.path, f.file, f.end, size-f.end)
	if err != nil {
		return err
	}
	fr, ok := parseFrame(p, f.salt)
	if !ok || fr.kind() != frameIndex || !f.parseIndex(fr.payload()) {
		return corrupt(f.path, f.end, "bad index")
	}
	return nil
}

// indexAt returns the entry of the record with the given number.
func (f *dataFile) indexAt(n int) uint64 {
	if f.kind == kindPack {
		return f.indexes[n]
	}
	return f.first + uint64(n)
}
