package storage

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/storage/vfs"
)

func outlineOf(index uint64) []byte { return fmt.Append(nil, "outline ", index) }

func addOutlines(r *Replica, from, to uint64) {
	for index := from; index <= to; index++ {
		r.AddSummary(index, outlineOf(index))
	}
}

func reopenSmall(t *testing.T, r *Replica, fs vfs.FS) *Replica {
	t.Helper()
	must(t, r.Close())
	return openSmall(t, fs)
}

func outlinedAfter(t *testing.T, r *Replica, after uint64) (indexes []uint64) {
	t.Helper()
	for index, outline := range r.Summaries(after) {
		if string(outline) != string(outlineOf(index)) {
			t.Fatalf("entry %d has the outline %q", index, outline)
		}
		indexes = append(indexes, index)
	}
	return indexes
}

func wantOutlines(t *testing.T, r *Replica, after, last uint64) {
	t.Helper()
	got := outlinedAfter(t, r, after)
	if len(got) != int(last-after) || !slices.IsSorted(got) || len(got) > 0 && (got[0] != after+1 || got[len(got)-1] != last) {
		t.Fatalf("got outlines %v, want those above %d up to %d", got, after, last)
	}
}

func TestOutlinesOutlastRestartsUntilASnapshotOvertakesThem(t *testing.T) {
	fs := vfs.NewMem()
	r := openSmall(t, fs)
	fill(t, r.Log, 1, 100, 1, 200)
	addOutlines(r, 1, 50)
	r = reopenSmall(t, r, fs)
	wantOutlines(t, r, 0, 50)
	addOutlines(r, 48, 105) // some again, and some that the log lacks
	r = reopenSmall(t, r, fs)
	wantOutlines(t, r, 10, 100)

	takeSnapshot(t, r.Snapshots, 99, 1, "state")
	must(t, r.Reclaim())
	wantOutlines(t, r, 99, 100)
	if files, _ := diskUse(t, fs, outlineSuffix); files != 1 {
		t.Errorf("%d files of outlines are left for one entry", files)
	}
}

func TestOutlinesOfReplacedEntriesAreNotUsed(t *testing.T) {
	fs := vfs.NewMem()
	r := openSmall(t, fs)
	fill(t, r.Log, 1, 10, 1, 200)
	addOutlines(r, 1, 10)
	must(t, r.Log.DeleteRange(6, 10))
	fill(t, r.Log, 6, 10, 2, 200)
	wantOutlines(t, reopenSmall(t, r, fs), 0, 5)

	other := vfs.NewMem()
	r = openSmall(t, other)
	fill(t, r.Log, 1, 10, 3, 200)
	path := filepath.Join(testDir, outlineName(r.store.view.Load().active().id))
	foreign := readDir(t, fs, testDir)[path]
	if len(foreign) <= headerSize {
		t.Fatal("the two logs do not name their segments alike")
	}
	overwrite(t, other, path, foreign)
	wantOutlines(t, r, 0, 0)
}

func TestDamagedOutlinesArePassedOverAndWrittenAgain(t *testing.T) {
	fs := vfs.NewMem()
	r := openSmall(t, fs)
	fill(t, r.Log, 1, 4, 1, 200)
	addOutlines(r, 1, 4)
	path := filepath.Join(testDir, outlineName(r.store.view.Load().active().id))
	must(t, r.Close())
	sound := readDir(t, fs, testDir)[path]
	for offset := range sound {
		for _, content := range [][]byte{flipped(sound, offset), sound[:offset]} {
			overwrite(t, fs, path, content)
			r = openSmall(t, fs)
			left := uint64(len(outlinedAfter(t, r, 0)))
			if wantOutlines(t, r, 0, left); left == 4 {
				t.Fatalf("damage at %d went unnoticed", offset)
			}
			addOutlines(r, left+1, 4)
			r = reopenSmall(t, r, fs)
			wantOutlines(t, r, 0, 4)
			must(t, r.Close())
		}
	}
}

func TestOutlinesThatHangOrFailHoldNothingUp(t *testing.T) {
	fs, released := vfs.NewMem(), make(chan struct{})
	fs.SetHook(func(op vfs.Op, path string) error {
		if op != vfs.OpWrite || !strings.HasSuffix(path, outlineSuffix) {
			return nil
		}
		<-released
		return errors.New("the disk has failed")
	})
	r := openSmall(t, fs)
	const size = maxPendingOutlines / 8
	for index := uint64(1); index <= 30; index++ {
		fill(t, r.Log, index, index, 1, 200)
		r.AddSummary(index, make([]byte, size))
	}
	r.outliner.mu.Lock()
	waiting := r.outliner.size
	r.outliner.mu.Unlock()
	if close(released); waiting > maxPendingOutlines+2*size {
		t.Errorf("%d bytes wait for the disk", waiting)
	}
	fill(t, r.Log, 31, 31, 1, 200)
	wantOutlines(t, reopenSmall(t, r, fs), 0, 0)
}
