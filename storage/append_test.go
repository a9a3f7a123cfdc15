package storage

import (
	"errors"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/storage/vfs"
)

// watchedFS reports where each append ends.
type watchedFS struct {
	vfs.FS
	wrote func(path string, end int64)
}

type watchedFile struct {
	vfs.File
	wrote func(end int64)
}

// Open alone is watched, since that is how a segment is reused.
func (fs watchedFS) Open(path string) (vfs.File, error) {
	f, err := fs.FS.Open(path)
	if err != nil {
		return nil, err
	}
	return watchedFile{f, func(end int64) { fs.wrote(path, end) }}, nil
}

func (f watchedFile) Append(offset int64, padding int, parts ...[]byte) error {
	end := offset + int64(padding)
	for _, part := range parts {
		end += int64(len(part))
	}
	f.wrote(end)
	return f.File.Append(offset, padding, parts...)
}

func TestAppendsToAReusedSegmentEndOnABlock(t *testing.T) {
	const segmentBytes, size = 64 << 10, 5000
	var ends []int64
	options := smallOptions(watchedFS{vfs.NewMem(), func(path string, end int64) {
		if strings.HasSuffix(path, ".seg") && end > headerSize && end < segmentBytes {
			ends = append(ends, end)
		}
	}})
	options.SegmentBytes = segmentBytes
	r, err := OpenReplica(testDir, options)
	must(t, err)
	defer func() { must(t, r.Close()) }()
	fill(t, r.Log, 1, 40, 1, size)
	takeSnapshot(t, r.Snapshots, 40, 1, "state")
	must(t, r.Log.DeleteRange(1, 39))
	must(t, r.Reclaim())

	fill(t, r.Log, 41, 70, 1, size)
	if len(ends) < 10 {
		t.Fatalf("only %d appends went to a reused segment", len(ends))
	}
	for _, end := range ends {
		if end%vfs.Block != 0 {
			t.Fatalf("appends ended at %v", ends)
		}
	}
	for index := uint64(41); index <= 70; index++ {
		wantBody(t, r, Ref{Index: index, Length: size}, 1)
	}
}

func TestSmallAppendTakesABlockUnlessItIsVolatile(t *testing.T) {
	for volatile, most := range map[bool]int64{false: vfs.Block, true: 160} {
		r, err := OpenReplica(testDir, Options{FS: vfs.NewMem(), Volatile: volatile, SegmentBytes: 8 << 10, CacheBytes: 1})
		must(t, err)
		fill(t, r.Log, 1, 100, 1, 100)
		wantBody(t, r, Ref{1, 0, 100}, 1)
		if size := r.Log.BytesAfter(0); size > 100*most {
			t.Errorf("100 appends take %d bytes (volatile: %v)", size, volatile)
		}
		must(t, errors.Join(scrub(r), r.Close()))
	}
}
