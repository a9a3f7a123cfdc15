package storage

import (
	"sync/atomic"
	"testing"

	"github.com/quoratemq/quorate/storage/vfs"
)

func TestTrimKeepsTheNewestEntriesAndThoseInUse(t *testing.T) {
	const size = 10_000
	fs := vfs.NewMem()
	r, err := OpenReplica(testDir, Options{FS: fs, manualReclaim: true})
	must(t, err)
	defer func() { must(t, r.Close()) }()
	var reads atomic.Int64
	fs.SetHook(func(op vfs.Op, _ string) error {
		if op == vfs.OpRead {
			reads.Add(1)
		}
		return nil
	})
	cached := func(index uint64) bool {
		before := reads.Load()
		wantBody(t, r, Ref{Index: index, Length: size}, 1)
		return reads.Load() == before
	}

	fill(t, r.Log, 1, 20, 1, size)
	r.TrimCache(0)
	// Draining makes the consumed entries the most recently used.
	for index := uint64(1); index <= 15; index++ {
		if !cached(index) {
			t.Fatalf("entry %d was dropped just after it was written", index)
		}
	}
	const keep = 5*size + size/2
	r.TrimCache(keep)
	cached(3)
	r.TrimCache(keep)
	for index := uint64(1); index <= 20; index++ {
		if got, want := cached(index), index == 3 || index > 15; got != want {
			t.Errorf("entry %d is cached: %v, want %v", index, got, want)
		}
	}
}

func TestTheLastEntryStaysCachedUntilItHasASuccessor(t *testing.T) {
	const size = 10_000
	r, err := OpenReplica(testDir, Options{FS: vfs.NewMem(), manualReclaim: true})
	must(t, err)
	defer func() { must(t, r.Close()) }()
	for index := uint64(1); index <= 3; index++ {
		fill(t, r.Log, index, index, 1, size)
		r.Evict(index)
		r.Evict(index)
		if cached := r.CachedBytes(); cached < size || cached >= 2*size {
			t.Fatalf("%d bytes are cached after entry %d was evicted, want one entry's", cached, index)
		}
	}
	r.TrimCache(0)
	r.TrimCache(0)
	if cached := r.CachedBytes(); cached != 0 {
		t.Fatalf("%d bytes are cached in an idle replica", cached)
	}
}

// fixedMemory is a CacheMemory for one goroutine.
type fixedMemory struct{ free int }

func (m *fixedMemory) Force(size int)   { m.free -= size }
func (m *fixedMemory) Release(size int) { m.free += size }

func (m *fixedMemory) TryAcquire(size int) bool {
	if size > m.free {
		return false
	}
	m.free -= size
	return true
}

func TestCachesShareMemoryHoweverManyOpen(t *testing.T) {
	const size, total = 10_000, 100_000
	shared := &fixedMemory{free: total}
	var replicas []*Replica
	for opened := range int64(3) {
		r, err := OpenReplica(testDir, Options{FS: vfs.NewMem(), CacheMemory: shared, manualReclaim: true})
		must(t, err)
		replicas = append(replicas, r)
		fill(t, r.Log, 1, 20, 1, size)
		var cached int64
		for _, r := range replicas {
			cached += r.CachedBytes()
		}
		// Each can always keep one entry.
		if cached > total+opened*size*11/10 || cached != int64(total-shared.free) {
			t.Errorf("%d replicas cache %d bytes, and count %d", len(replicas), cached, total-shared.free)
		}
	}
	for _, r := range replicas {
		must(t, r.Close())
	}
	if shared.free != total {
		t.Errorf("closed replicas still hold %d bytes", total-shared.free)
	}
}
