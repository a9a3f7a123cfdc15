package storage

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"
)

// cacheKey includes the file, so that replacing an entry needs no invalidation.
type cacheKey struct{ file, index uint64 }

type cacheItem struct {
	record
	file         uint64
	newer, older *cacheItem
	touched      bool // since the last trim
}

// cost counts capacity, since that is what the item keeps alive.
func (it *cacheItem) cost() int64 {
	const overhead = int(unsafe.Sizeof(cacheItem{})) + 48 // and its slot in the map
	return int64(overhead + cap(it.data) + cap(it.extensions) + cap(it.spans)*int(unsafe.Sizeof(span{})))
}

// CacheMemory is a replica's part of the memory that several caches share. Its methods must not wait.
type CacheMemory interface {
	// TryAcquire reports whether the cache may have size more bytes. Force gives them in any case.
	TryAcquire(size int) bool
	Force(size int)
	Release(size int)
}

// unshared is the CacheMemory of a cache that has only its own limit.
type unshared struct{}

func (unshared) TryAcquire(int) bool { return true }
func (unshared) Force(int)           {}
func (unshared) Release(int)         {}

// cache is an LRU cache of records, within a limit in bytes and what the shared memory gives it. A single record may
// exceed both, so that an oversized entry is read only once while its messages are consumed.
type cache struct {
	shared CacheMemory

	mu          sync.Mutex
	limit, used int64
	items       map[cacheKey]*cacheItem
	ring        cacheItem     // ring.older is the newest item, ring.newer the oldest
	spared      atomic.Uint64 // the entry whose eviction Evict has postponed
}

func newCache(limit int64, shared CacheMemory) *cache {
	c := &cache{limit: limit, shared: cmp.Or[CacheMemory](shared, unshared{}), items: map[cacheKey]*cacheItem{}}
	c.ring.newer, c.ring.older = &c.ring, &c.ring
	return c
}

func (c *cache) get(file, index uint64) *record {
	c.mu.Lock()
	defer c.mu.Unlock()
	it := c.items[cacheKey{file, index}]
	if it == nil {
		return nil
	}
	it.unlink()
	c.linkNewest(it)
	return &it.record
}

func (c *cache) put(file uint64, r record) *record {
	it, key := &cacheItem{record: r, file: file}, cacheKey{file, r.index}
	c.mu.Lock()
	defer c.mu.Unlock()
	if existing := c.items[key]; existing != nil {
		return &existing.record
	}
	cost := it.cost()
	for c.used+cost > c.limit || !c.shared.TryAcquire(int(cost)) {
		if len(c.items) == 0 {
			c.shared.Force(int(cost))
			break
		}
		c.evict(c.ring.newer)
	}
	c.items[key] = it
	c.used += cost
	c.linkNewest(it)
	return &it.record
}

// dropFiles forgets the records of the given files.
func (c *cache) dropFiles(ids map[uint64]bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, it := range c.items {
		if ids[it.file] {
			c.evict(it)
		}
	}
}

func (c *cache) evict(it *cacheItem) {
	it.unlink()
	delete(c.items, cacheKey{it.file, it.index})
	c.used -= it.cost()
	c.shared.Release(int(it.cost()))
}

// close gives the shared memory back. A read that is still under way takes none.
func (c *cache) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.shared.Release(int(c.used))
	c.shared = unshared{}
}

func (c *cache) linkNewest(it *cacheItem) {
	it.newer, it.older, it.touched = &c.ring, c.ring.older, true
	it.older.newer, c.ring.older = it, it
}

func (it *cacheItem) unlink() {
	it.newer.older, it.older.newer = it.older, it.newer
	it.newer, it.older = nil, nil
}

// Evict drops an entry from the cache. Its bodies are then read from disk, which caches it again. The log's last
// entry is evicted only by a later call, since it may not have been sent to every follower yet.
func (r *Replica) Evict(index uint64) {
	c := r.store.cache
	if last, _ := r.Log.LastIndex(); index == last {
		if index = c.spared.Swap(last); index == last {
			return
		}
	}
	for f := range r.store.view.Load().holders(index) {
		c.mu.Lock()
		if it := c.items[cacheKey{f.id, index}]; it != nil {
			c.evict(it)
		}
		c.mu.Unlock()
	}
}

// TrimCache drops all but the newest keep bytes of cached entries, unless they were used since the last call.
func (r *Replica) TrimCache(keep int64) {
	c := r.store.cache
	newestDropped := c.newestBeyond(keep)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, it := range c.items {
		if !it.touched && it.index <= newestDropped {
			c.evict(it)
		}
		it.touched = false
	}
}

// newestBeyond returns the newest entry that is not among the cache's newest keep bytes, or zero.
// Sizes on disk would not do, since those of small entries are mostly padding.
func (c *cache) newestBeyond(keep int64) uint64 {
	type size struct {
		index uint64
		bytes int64
	}
	var sizes []size
	c.mu.Lock()
	for it := c.ring.newer; it != &c.ring && c.used > keep; it = it.newer {
		sizes = append(sizes, size{it.index, int64(len(it.data))})
	}
	c.mu.Unlock()
	slices.SortFunc(sizes, func(a, b size) int { return cmp.Compare(a.index, b.index) })
	for _, s := range slices.Backward(sizes) {
		if keep -= s.bytes; keep <= 0 {
			return s.index
		}
	}
	return 0
}

// CachedBytes returns the memory that cached entries take.
func (r *Replica) CachedBytes() int64 {
	c := r.store.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.used
}
