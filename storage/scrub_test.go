package storage

import (
	"bytes"
	"errors"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quoratemq/quorate/storage/vfs"
)

// aged returns a replica with a pack for entry 2, a retired segment in which
// entry 30 is dead, and a log from entry 60 on.
func aged(t *testing.T) (*Replica, *vfs.Mem) {
	fs := vfs.NewMem()
	r := openSmall(t, fs)
	r.store.SegmentBytes = 2 * vfs.Block // so that each append fills a segment
	for _, entries := range [][2]uint64{{1, 17}, {18, 34}, {35, 51}, {52, 68}, {69, 100}} {
		fillAtOnce(t, r.Log, entries[0], entries[1], 1, 200)
	}
	takeSnapshot(t, r.Snapshots, 80, 1, "state", append(append(wholeEntries(2, 2), wholeEntries(18, 29)...), wholeEntries(31, 34)...)...)
	must(t, errors.Join(r.Log.DeleteRange(1, 59), r.Reclaim()))
	r.DropSpares()
	must(t, scrub(r))
	return r, fs
}

func scrub(r *Replica) error {
	return (&scrubber{store: r.store, unpaused: math.MinInt64}).pass()
}

func TestScrubFindsRotThatMatters(t *testing.T) {
	for index, want := range map[uint64]error{2: ErrCorrupt, 25: ErrCorrupt, 30: nil, 62: ErrCorrupt, 100: ErrCorrupt} {
		r, fs := aged(t)
		hits := 0
		for path, content := range readDir(t, fs, testDir) {
			if at := bytes.Index(content, entry(index, 1, 200).Data); at >= 0 {
				overwrite(t, fs, path, flipped(content, at))
				hits++
			}
		}
		if err := scrub(r); hits != 1 || !errors.Is(err, want) {
			t.Errorf("with entry %d damaged in %d files: got %v, want %v", index, hits, err, want)
		}
	}
}

func TestScrubFindsAFileThatTheNextStartWouldMiss(t *testing.T) {
	for _, suffix := range []string{".seg", ".pack", ".snap"} {
		for _, remove := range []bool{true, false} {
			r, fs := aged(t)
			for path, content := range readDir(t, fs, testDir) {
				if strings.HasSuffix(path, suffix) && remove {
					must(t, fs.Remove(path))
				} else if strings.HasSuffix(path, suffix) {
					overwrite(t, fs, path, content[:len(content)-1])
				}
			}
			wantError(t, scrub(r), ErrCorrupt)
		}
	}
}

func TestScrubRaisesNoAlarmWhileFilesAreFreed(t *testing.T) {
	r, err := OpenReplica(testDir, Options{FS: vfs.NewMem(), SegmentBytes: 6 * vfs.Block, ScrubInterval: time.Microsecond})
	must(t, err)
	for last := uint64(20); last <= 4000; last += 20 {
		fill(t, r.Log, last-19, last, 1, 200)
		takeSnapshot(t, r.Snapshots, last, 1, "state", Ref{1, 0, 9}, Ref{last - 10, 0, 9})
		must(t, r.Log.DeleteRange(1, last-1))
	}
	must(t, errors.Join(r.Close(), r.Damage()))
}

func TestReplicasShareTheSlowestScrub(t *testing.T) {
	for replicas, want := range map[int]time.Duration{1: time.Second, 64: 64 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			options := Options{FS: vfs.NewMem(), ScrubInterval: time.Hour, Replicas: replicas, manualReclaim: true}
			r, err := OpenReplica(testDir, options)
			must(t, err)
			defer func() { must(t, r.Close()) }()
			fill(t, r.Log, 1, 260, 1, slowestScrub/256-100) // a block each
			began := time.Now()
			must(t, (&scrubber{store: r.store}).pass())
			if took := time.Since(began); took < want*9/10 || took > want*11/10 {
				t.Errorf("one of %d replicas read a MiB in %v, want %v", replicas, took, want)
			}
		})
	}
}
