package storage

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// cacheKey includes the file, so that replacing an entry needs no invalidation.
type cacheKey struct{ file, index uint64 }

type cacheItem struct {
	record
	file    uint64
	touched bool // since the last trim
}

// cost counts capacity, since that is what the item keeps alive.
func (it *cacheItem) cost() int64 {
	const overhead = int(unsafe.Sizeof(cacheItem{})) + 128 // and its places in the map and the list of the LRU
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
	items       *simplelru.LRU[cacheKey, *cacheItem]
	spared      atomic.Uint64 // the entry whose eviction Evict has postponed
}

func newCache(limit int64, shared CacheMemory) *cache {
	c := &cache{limit: limit, shared: cmp.Or[CacheMemory](shared, unshared{})}
	c.items, _ = simplelru.NewLRU(math.MaxInt, func(_ cacheKey, it *cacheItem) { // only a size below 1 fails
		c.used -= it.cost()
		c.shared.Release(int(it.cost()))
	})
	return c
}

func (c *cache) get(file, index uint64) *record {
	c.mu.Lock()
	defer c.mu.Unlock()
	it, ok := c.items.Get(cacheKey{file, index})
	if !ok {
		return nil
	}
	it.touched = true
	return &it.record
}

func (c *cache) put(file uint64, r record) *record {
	it, key := &cacheItem{record: r, file: file, touched: true}, cacheKey{file, r.index}
	c.mu.Lock()
	defer c.mu.Unlock()
	if existing, ok := c.items.Peek(key); ok {
		return &existing.record
	}
	cost := it.cost()
	for c.used+cost > c.limit || !c.shared.TryAcquire(int(cost)) {
		if c.items.Len() == 0 {
			c.shared.Force(int(cost))
			break
		}
		c.items.RemoveOldest()
	}
	c.items.Add(key, it)
	c.used += cost
	return &it.record
}

// dropFiles forgets the records of the given files.
func (c *cache) dropFiles(ids map[uint64]bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range c.items.Keys() {
		if ids[key.file] {
			c.items.Remove(key)
		}
	}
}

// close gives the shared memory back. A read that is still under way takes none.
func (c *cache) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.shared.Release(int(c.used))
	c.shared = unshared{}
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
		c.items.Remove(cacheKey{f.id, index})
		c.mu.Unlock()
	}
}

// TrimCache drops all but the newest keep bytes of cached entries, unless they were used since the last call.
func (r *Replica) TrimCache(keep int64) {
	c := r.store.cache
	newestDropped := c.newestBeyond(keep)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, it := range c.items.Values() {
		if !it.touched && it.index <= newestDropped {
			c.items.Remove(cacheKey{it.file, it.index})
		}
		it.touched = false
	}
}

// newestBeyond returns the newest entry that is not among the cache's newest keep bytes, or zero.
// Sizes on disk would not do, since those of small entries are mostly padding.
func (c *cache) newestBeyond(keep int64) uint64 {
	var items []*cacheItem
	c.mu.Lock()
	if c.used > keep {
		items = c.items.Values()
	}
	c.mu.Unlock()
	slices.SortFunc(items, func(a, b *cacheItem) int { return cmp.Compare(a.index, b.index) })
	for _, it := range slices.Backward(items) {
		if keep -= int64(len(it.data)); keep <= 0 {
			return it.index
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
