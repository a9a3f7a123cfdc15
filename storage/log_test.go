package storage

import (
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/quoratemq/quorate/storage/vfs"
)

type group struct {
	log       raft.LogStore
	snapshots *Snapshots
	close     func() error
}

// eachGroup runs a test on every kind of log. open closes the previous group first.
func eachGroup(t *testing.T, test func(t *testing.T, open func() group)) {
	for _, kind := range []string{"replica/os", "replica/mem", "metadata/os"} {
		t.Run(kind, func(t *testing.T) {
			dir, o := t.TempDir(), Options{SegmentBytes: 48 << 10}
			if strings.HasSuffix(kind, "mem") {
				o.FS = vfs.NewMem()
			}
			g := group{close: func() error { return nil }}
			test(t, func() group {
				must(t, g.close())
				if strings.HasPrefix(kind, "replica") {
					r, err := OpenReplica(dir, o)
					must(t, err)
					g = group{r.Log, r.Snapshots, r.Close}
				} else {
					m, err := OpenMetadata(dir, o)
					must(t, err)
					g = group{m.Log, m.Snapshots, m.Close}
				}
				return g
			})
			must(t, g.close())
		})
	}
}

func TestLogContract(t *testing.T) {
	eachGroup(t, func(t *testing.T, open func() group) {
		log := open().log
		wantBounds(t, log, 0, 0)
		fill(t, log, 100, 140, 1, 300)
		for name, err := range map[string]error{
			"gap":       log.StoreLog(entry(142, 1, 1)),
			"overwrite": log.StoreLog(entry(140, 1, 1)),
			"inner gap": log.StoreLogs([]*raft.Log{entry(141, 1, 1), entry(143, 1, 1)}),
			"oversized": log.StoreLog(&raft.Log{Index: 141, Data: make([]byte, MaxEntrySize+1)}),
			"middle":    log.DeleteRange(110, 120),
		} {
			if err == nil {
				t.Errorf("%s was accepted", name)
			}
		}
		must(t, errors.Join(log.DeleteRange(1, 50), log.DeleteRange(100, 119), log.DeleteRange(131, 140)))
		fill(t, log, 131, 133, 2, 300)

		log = open().log
		wantBounds(t, log, 120, 133)
		var got raft.Log
		for _, want := range []*raft.Log{entry(120, 1, 300), entry(130, 1, 300), entry(131, 2, 300)} {
			if must(t, log.GetLog(want.Index, &got)); !sameEntry(&got, want) {
				t.Errorf("entry %d differs", want.Index)
			}
		}
		for _, index := range []uint64{0, 119, 134} {
			if err := log.GetLog(index, &got); err != raft.ErrLogNotFound { //nolint:errorlint // Raft compares with ==
				t.Errorf("GetLog(%d) = %v", index, err)
			}
		}
		must(t, log.DeleteRange(120, 133))
		log = open().log
		wantBounds(t, log, 0, 0)
		must(t, log.StoreLog(&raft.Log{Index: 7, Data: make([]byte, MaxEntrySize)}))

		g := open()
		wantBounds(t, g.log, 7, 7)
		must(t, g.close())
		wantError(t, g.log.StoreLog(entry(8, 1, 1)), ErrClosed)
	})
}

func TestOpenEmptiesALogThatTheSnapshotReplaces(t *testing.T) {
	eachGroup(t, func(t *testing.T, open func() group) {
		g := open()
		fill(t, g.log, 1, 10, 1, 10)
		install(t, g.snapshots, 5, 1, leaderSnapshot(t, 5, 1))
		g = open()
		wantBounds(t, g.log, 1, 10) // it agrees

		install(t, g.snapshots, 8, 2, leaderSnapshot(t, 8, 2))
		g = open()
		wantBounds(t, g.log, 0, 0) // it conflicts

		fill(t, g.log, 9, 12, 2, 10)
		install(t, g.snapshots, 20, 2, leaderSnapshot(t, 20, 2))
		wantBounds(t, open().log, 0, 0) // it ends before
	})
}

func TestAppendOfManyLargeEntries(t *testing.T) {
	dir := t.TempDir()
	r, err := OpenReplica(dir, Options{})
	must(t, err)
	var logs []*raft.Log
	for i := range uint64(1025) { // more parts than one system call takes
		logs = append(logs, entry(i+1, 1, copyBelow))
	}
	must(t, errors.Join(r.Log.StoreLogs(logs), r.Close()))
	r, err = OpenReplica(dir, Options{})
	must(t, err)
	wantBody(t, r, Ref{1025, 0, copyBelow}, 1)
	must(t, r.Close())
}

func TestSizesOfTheTail(t *testing.T) {
	log := openSmall(t, vfs.NewMem()).Log
	fill(t, log, 1, 40, 1, 1000)
	must(t, errors.Join(log.DeleteRange(1, 10), log.DeleteRange(38, 40)))
	for index, entries := range map[uint64]int64{0: 27, 10: 27, 20: 17, 36: 1, 37: 0, 99: 0} {
		// Padding counts, or small appends would fill the disk long before a snapshot is due.
		size := log.BytesAfter(index)
		if size < entries*(vfs.Block-frameHeaderSize-batchPayloadSize) || size > entries*vfs.Block {
			t.Errorf("BytesAfter(%d) = %d for %d entries", index, size, entries)
		}
		if fit, less := log.EntriesWithin(size), log.EntriesWithin(size-1); int64(fit) != entries || int64(less) != max(0, entries-1) {
			t.Errorf("%d entries fit in %d bytes and %d in one less, want %d", fit, size, less, entries)
		}
	}
}

func TestFailedWriteStopsTheLog(t *testing.T) {
	for _, failing := range []vfs.Op{vfs.OpWrite, vfs.OpSync} {
		disk := vfs.NewMem()
		r := openSmall(t, disk)
		fill(t, r.Log, 1, 3, 1, 100)
		disk.SetHook(func(op vfs.Op, _ string) error {
			if op == failing {
				return syscall.ENOSPC
			}
			return nil
		})
		wantError(t, r.Log.StoreLog(entry(4, 1, 100)), syscall.ENOSPC)
		disk.SetHook(nil)
		wantError(t, r.Log.StoreLog(entry(4, 1, 100)), ErrFailed)
		wantError(t, r.Log.DeleteRange(1, 1), ErrFailed)
		wantBody(t, r, Ref{3, 0, 100}, 1)
		must(t, r.Close())

		r = openSmall(t, disk)
		wantBounds(t, r.Log, 1, 3)
		fill(t, r.Log, 4, 4, 1, 100)
	}
}

func TestAppendSyncsOnceAndBlocksNoReader(t *testing.T) {
	disk := vfs.NewMem()
	r := openSmall(t, disk)
	fillAtOnce(t, r.Log, 1, 10, 1, 300)
	stalled, resume, done := make(chan struct{}), make(chan struct{}), make(chan error)
	var syncs, writes int
	disk.SetHook(func(op vfs.Op, path string) error {
		if op == vfs.OpWrite && strings.HasSuffix(path, ".seg") {
			writes++
		}
		if op == vfs.OpSync || op == vfs.OpSyncDir {
			if syncs++; syncs == 1 {
				close(stalled)
				<-resume
			}
		}
		return nil
	})
	go func() { done <- r.Log.StoreLogs([]*raft.Log{entry(11, 1, 10), entry(12, 1, 2000)}) }()
	<-stalled
	wantBounds(t, r.Log, 1, 10)
	wantBody(t, r, Ref{1, 5, 50}, 1)
	wantBody(t, r, Ref{10, 5, 50}, 1)
	close(resume)
	if must(t, <-done); syncs != 1 || writes != 1 {
		t.Errorf("an append took %d writes and %d syncs", writes, syncs)
	}
}

func TestCacheIsBoundedAndAHitAllocatesNothing(t *testing.T) {
	r := openSmall(t, vfs.NewMem())
	fill(t, r.Log, 1, 50, 1, 300)
	if c := r.store.cache; c.used > c.limit || c.items.Len() < 2 {
		t.Errorf("the cache holds %d items in %d of %d bytes", c.items.Len(), c.used, c.limit)
	}
	last := entry(51, 1, 300)
	must(t, r.Log.StoreLog(last))
	var body []byte
	if n := testing.AllocsPerRun(100, func() { body, _ = r.ReadBody(Ref{51, 10, 20}) }); n != 0 {
		t.Errorf("a cache hit allocates %v times", n)
	}
	if &body[0] != &last.Data[10] || cap(body) != 20 {
		t.Error("the body is a copy, or can be appended to in place")
	}
	for _, ref := range []Ref{{52, 0, 1}, {51, 299, 2}, {51, 1<<32 - 1, 2}} {
		_, err := r.ReadBody(ref)
		wantError(t, err, ErrBodyGone)
	}
}

func TestReadsDuringAppendsAndCompaction(t *testing.T) {
	r, err := OpenReplica(t.TempDir(), Options{SegmentBytes: 32 << 10, CacheBytes: 1})
	must(t, err)
	var (
		last    atomic.Uint64
		done    atomic.Bool
		readers sync.WaitGroup
		live    []Ref
	)
	defer func() { must(t, r.Close()) }()
	defer readers.Wait()
	defer done.Store(true)
	readers.Go(func() {
		for i := uint64(0); !done.Load(); i++ {
			index := (i%(last.Load()/7+1) + 1) * 7
			if index > last.Load() {
				continue
			}
			if body, err := r.ReadBody(Ref{index, 0, 40}); err != nil || string(body) != string(entry(index, 1, 40).Data) {
				t.Errorf("body %d differs: %v", index, err)
				return
			}
		}
	})
	for i := uint64(1); i <= 400; i++ {
		fill(t, r.Log, i, i, 1, 1000)
		if last.Store(i); i%7 == 0 {
			live = append(live, Ref{i, 0, 40})
		}
		if i%20 == 0 {
			takeSnapshot(t, r.Snapshots, i, 1, "", live...)
			must(t, r.Log.DeleteRange(0, i-2))
		}
	}
}
