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

func summaryOf(index uint64) []byte { return fmt.Append(nil, "summary ", index) }

func addSummaries(r *Replica, from, to uint64) {
	for index := from; index <= to; index++ {
		r.AddSummary(index, summaryOf(index))
	}
}

func reopenSmall(t *testing.T, r *Replica, fs vfs.FS) *Replica {
	t.Helper()
	must(t, r.Close())
	return openSmall(t, fs)
}

func summarizedAfter(t *testing.T, r *Replica, after uint64) (indexes []uint64) {
	t.Helper()
	for index, summary := range r.Summaries(after) {
		if string(summary) != string(summaryOf(index)) {
			t.Fatalf("entry %d has the summary %q", index, summary)
		}
		indexes = append(indexes, index)
	}
	return indexes
}

func wantSummaries(t *testing.T, r *Replica, after, last uint64) {
	t.Helper()
	got := summarizedAfter(t, r, after)
	if len(got) != int(last-after) || !slices.IsSorted(got) || len(got) > 0 && (got[0] != after+1 || got[len(got)-1] != last) {
		t.Fatalf("got summaries %v, want those above %d up to %d", got, after, last)
	}
}

func TestSummariesOutlastRestartsUntilASnapshotOvertakesThem(t *testing.T) {
	fs := vfs.NewMem()
	r := openSmall(t, fs)
	fill(t, r.Log, 1, 100, 1, 200)
	addSummaries(r, 1, 50)
	r = reopenSmall(t, r, fs)
	wantSummaries(t, r, 0, 50)
	addSummaries(r, 48, 105) // some again, and some that the log lacks
	r = reopenSmall(t, r, fs)
	wantSummaries(t, r, 10, 100)

	takeSnapshot(t, r.Snapshots, 99, 1, "state")
	must(t, r.Reclaim())
	wantSummaries(t, r, 99, 100)
	if files, _ := diskUse(t, fs, summarySuffix); files != 1 {
		t.Errorf("%d files of summaries are left for one entry", files)
	}
}

func TestSummariesOfReplacedEntriesAreNotUsed(t *testing.T) {
	fs := vfs.NewMem()
	r := openSmall(t, fs)
	fill(t, r.Log, 1, 10, 1, 200)
	addSummaries(r, 1, 10)
	must(t, r.Log.DeleteRange(6, 10))
	fill(t, r.Log, 6, 10, 2, 200)
	wantSummaries(t, reopenSmall(t, r, fs), 0, 5)

	other := vfs.NewMem()
	r = openSmall(t, other)
	fill(t, r.Log, 1, 10, 3, 200)
	path := filepath.Join(testDir, summaryName(r.store.view.Load().active().id))
	foreign := readDir(t, fs, testDir)[path]
	if len(foreign) <= headerSize {
		t.Fatal("the two logs do not name their segments alike")
	}
	overwrite(t, other, path, foreign)
	wantSummaries(t, r, 0, 0)
}

func TestDamagedSummariesArePassedOverAndWrittenAgain(t *testing.T) {
	fs := vfs.NewMem()
	r := openSmall(t, fs)
	fill(t, r.Log, 1, 4, 1, 200)
	addSummaries(r, 1, 4)
	path := filepath.Join(testDir, summaryName(r.store.view.Load().active().id))
	must(t, r.Close())
	sound := readDir(t, fs, testDir)[path]
	for offset := range sound {
		for _, content := range [][]byte{flipped(sound, offset), sound[:offset]} {
			overwrite(t, fs, path, content)
			r = openSmall(t, fs)
			left := uint64(len(summarizedAfter(t, r, 0)))
			if wantSummaries(t, r, 0, left); left == 4 {
				t.Fatalf("damage at %d went unnoticed", offset)
			}
			addSummaries(r, left+1, 4)
			r = reopenSmall(t, r, fs)
			wantSummaries(t, r, 0, 4)
			must(t, r.Close())
		}
	}
}

func TestSummariesThatHangOrFailHoldNothingUp(t *testing.T) {
	fs, released := vfs.NewMem(), make(chan struct{})
	fs.SetHook(func(op vfs.Op, path string) error {
		if op != vfs.OpWrite || !strings.HasSuffix(path, summarySuffix) {
			return nil
		}
		<-released
		return errors.New("the disk has failed")
	})
	r := openSmall(t, fs)
	const size = maxPendingSummaries / 8
	for index := uint64(1); index <= 30; index++ {
		fill(t, r.Log, index, index, 1, 200)
		r.AddSummary(index, make([]byte, size))
	}
	r.summaryWriter.mu.Lock()
	waiting := r.summaryWriter.size
	r.summaryWriter.mu.Unlock()
	if close(released); waiting > maxPendingSummaries+2*size {
		t.Errorf("%d bytes wait for the disk", waiting)
	}
	fill(t, r.Log, 31, 31, 1, 200)
	wantSummaries(t, reopenSmall(t, r, fs), 0, 0)
}
