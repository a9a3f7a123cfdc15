package storage

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/quoratemq/quorate/storage/vfs"
)

var sampleRefs = []Ref{{2, 10, 20}, {2, 50, 5}, {19, 0, 100}}

// buildSample leaves every kind of file: a pack, a snapshot, and sealed, truncated and active segments.
func buildSample(t failer, fs vfs.FS, dir string) *Replica {
	r, err := OpenReplica(dir, Options{FS: fs, SegmentBytes: 3 * vfs.Block, manualReclaim: true})
	must(t, err)
	for from := uint64(1); from <= 27; from += 3 {
		fillAtOnce(t, r.Log, from, from+2, 1, 100)
	}
	takeSnapshot(t, r.Snapshots, 20, 1, "sample", sampleRefs...)
	must(t, errors.Join(r.Log.DeleteRange(1, 18), r.Log.DeleteRange(27, 27), r.Reclaim()))
	r.reclaimer.dropSpares()
	fill(t, r.Log, 27, 27, 2, 100)
	fillAtOnce(t, r.Log, 28, 29, 2, 100)
	must(t, r.Stable.SetUint64([]byte("CurrentTerm"), 2))
	return r
}

func sampleEntry(index uint64) *raft.Log { return entry(index, 1+index/27, 100) }

// readSample fails the test on a wrong answer, and returns the errors that it was given.
func readSample(t failer, r *Replica) (err error) {
	wantBounds(t, r.Log, 19, 29)
	if term, _ := r.Stable.GetUint64([]byte("CurrentTerm")); term != 2 {
		t.Fatalf("term is %d", term)
	}
	for index := uint64(19); index <= 29; index++ {
		var got raft.Log
		readErr := r.Log.GetLog(index, &got)
		if err = errors.Join(err, readErr); readErr == nil && !sameEntry(&got, sampleEntry(index)) {
			t.Fatalf("entry %d differs", index)
		}
	}
	for _, ref := range sampleRefs {
		body, readErr := r.ReadBody(ref)
		if err = errors.Join(err, readErr); readErr == nil && !bytes.Equal(body, sampleEntry(ref.Index).Data[ref.Offset:][:ref.Length]) {
			t.Fatalf("body %+v differs", ref)
		}
	}
	stream, readErr := wireSnapshot(r.Snapshots)
	if state, _ := stateOf(stream); readErr == nil && state != "sample" {
		t.Fatalf("state is %q", state)
	}
	return errors.Join(err, readErr)
}

// The replica is never closed, so the damage hits the files as a killed process leaves them.
func TestDamageIsReportedOrHarmless(t *testing.T) {
	disk := vfs.NewMem()
	buildSample(t, disk, testDir)
	files := readDir(t, disk, testDir)
	for path, content := range files {
		try := func(damaged []byte) {
			copied := vfs.NewMem()
			must(t, makeDir(copied, testDir))
			want := maps.Clone(files)
			if want[path] = damaged; damaged == nil {
				delete(want, path)
			}
			for path, content := range want {
				overwrite(t, copied, path, content)
			}
			r, err := OpenReplica(testDir, smallOptions(copied))
			if err == nil {
				err = readSample(t, r)
			} else if !maps.EqualFunc(readDir(t, copied, testDir), want, bytes.Equal) {
				t.Fatalf("the files changed although open failed: %v", err)
			}
			if where := (*CorruptError)(nil); err != nil && (!errors.As(err, &where) || where.Path != path) {
				t.Fatalf("damage to %s gave: %v", path, err)
			}
		}
		try(nil)
		for offset := range content {
			if padding := bytes.Count(content[max(0, offset-8):offset+1], []byte{0}) > 8; padding && offset%511 != 0 {
				continue
			}
			try(flipped(content, offset))
			if offset%7 == 0 {
				try(content[:offset])
			}
		}
	}
}

func TestLaterAppendProvesDamageWithoutAWatermark(t *testing.T) {
	disk := vfs.NewMem()
	r, err := OpenReplica(testDir, Options{FS: disk, manualReclaim: true})
	must(t, err)
	fill(t, r.Log, 1, 2, 1, 3*scanBufferSize)
	path := r.store.view.Load().active().path
	must(t, errors.Join(r.Close(), disk.Remove(filepath.Join(testDir, watermarkName))))
	content := readDir(t, disk, testDir)[path]

	overwrite(t, disk, path, flipped(content, vfs.Block+5))
	_, err = OpenReplica(testDir, smallOptions(disk))
	if where := (*CorruptError)(nil); !errors.As(err, &where) || where.Offset != vfs.Block {
		t.Fatalf("got %v", err)
	}
	overwrite(t, disk, path, content[:len(content)-1])
	wantBounds(t, openSmall(t, disk).Log, 1, 1)
}

func TestNewerFormatIsRefusedUntouched(t *testing.T) {
	disk := vfs.NewMem()
	must(t, buildSample(t, disk, testDir).Close())
	for path, content := range readDir(t, disk, testDir) {
		if strings.HasSuffix(path, watermarkName) {
			continue
		}
		newer := bytes.Clone(content)
		le.PutUint32(newer[8:], FormatVersion+1)
		le.PutUint32(newer[28:], checksum(0, newer[:28]))
		overwrite(t, disk, path, newer)
		disk.SetHook(func(op vfs.Op, path string) error {
			if op != vfs.OpRead {
				t.Errorf("%s %s", op, path)
			}
			return nil
		})
		_, err := OpenReplica(testDir, smallOptions(disk))
		wantError(t, err, ErrNewerFormat)
		disk.SetHook(nil)
		overwrite(t, disk, path, content)
	}
}

func buildMetadataSample(t *testing.T, dir string) {
	m, err := OpenMetadata(dir, Options{})
	must(t, err)
	fill(t, m.Log, 1, 40, 1, 100)
	takeSnapshot(t, m.Snapshots, 3, 1, "sample")
	must(t, errors.Join(m.Stable.SetUint64([]byte("CurrentTerm"), 2), m.Close()))
}

func openMetadataSample(t *testing.T, dir string) error {
	m, err := OpenMetadata(dir, Options{})
	if err != nil {
		return err
	}
	wantBounds(t, m.Log, 1, 40)
	var got raft.Log
	for index := uint64(1); index <= 40; index++ {
		if must(t, m.Log.GetLog(index, &got)); !sameEntry(&got, entry(index, 1, 100)) {
			t.Fatalf("entry %d differs", index)
		}
	}
	term, _ := m.Stable.GetUint64([]byte("CurrentTerm"))
	if index, _ := m.Snapshots.Newest(); term != 2 || index != 3 {
		t.Fatalf("term is %d and snapshot %d", term, index)
	}
	return m.Close()
}

func TestDamagedBoltFileIsReportedOrHarmless(t *testing.T) {
	dir := t.TempDir()
	buildMetadataSample(t, dir)
	files := readDir(t, vfs.OS, dir)
	for _, name := range []string{stableName, metadataLogName} {
		path, reported := filepath.Join(dir, name), 0
		content := files[path]
		try := func(damaged []byte) {
			must(t, os.WriteFile(path, damaged, 0o600))
			if err := openMetadataSample(t, dir); err != nil {
				wantError(t, err, ErrCorrupt)
				reported++
			}
		}
		try(nil)
		try(content[:2*os.Getpagesize()])
		for page := 0; page < len(content); page += os.Getpagesize() {
			for offset := page; offset < page+200 && content[page+8] != 0; offset += 1 + (offset-page)/8 {
				try(flipped(content, offset))
			}
		}
		if must(t, os.WriteFile(path, content, 0o600)); reported < 20 {
			t.Errorf("only %d kinds of damage to %s were reported", reported, name)
		}
	}
}
