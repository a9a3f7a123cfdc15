// Package bodies keeps one copy of each message that is [partition.BodyRef.Shared] for all the consumers of a node, and
// one copy of each conversion of a body. Both count as [memory.Deliveries].
//
// A [Body] is wanted while a delivery of it waits at the node, and pinned while one is about to be written.
//
// Invariants:
//
//   - Memory is acquired before a message is fetched or unpacked, and all at once.
//   - A pinned body stays in memory. One that is only wanted stays until something else needs the memory.
//   - Large messages wait among themselves, and leave memory for smaller ones.
//   - Callbacks run with no lock of this package held.
package bodies

import (
	"bytes"
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/quoratemq/quorate/fsm/compress"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/partition/watch"
)

// sizeClasses say how many 16ths of the memory for deliveries the messages above a size may take together.
var sizeClasses = [...]struct{ above, share int64 }{{16 << 20, 11}, {2 << 20, 4}}

// Source is a route.Session.
type Source interface {
	Generation() uint64
	Fetch(ctx context.Context, body partition.BodyRef, data []byte) error
}

type key struct {
	source     Source
	generation uint64
	first      state.Ref
}

// Cache has a node's bodies. The methods of it and of its bodies are safe for concurrent use.
type Cache struct {
	budget  *memory.Budget
	classes []sizeClass
	loaders sync.WaitGroup
	// starved counts the bodies that wait for memory. It grows only under mu.
	starved atomic.Int32
	short   watch.Signal

	mu     sync.Mutex
	wanted map[key]*Body
	// idle has the bodies that are in memory and not pinned.
	idle map[*Body]struct{}
}

type sizeClass struct {
	above, limit int64
	*semaphore.Weighted
}

// NewCache returns an empty cache.
func NewCache(budget *memory.Budget) *Cache {
	c := &Cache{budget: budget, wanted: map[key]*Body{}, idle: map[*Body]struct{}{}}
	for _, class := range sizeClasses {
		limit := max(budget.Cap(memory.Deliveries)/16*class.share, 1)
		c.classes = append(c.classes, sizeClass{above: class.above, limit: limit, Weighted: semaphore.NewWeighted(limit)})
	}
	return c
}

// Wait returns when nothing is being fetched, which is soon once no body is pinned.
func (c *Cache) Wait() { c.loaders.Wait() }

// Starved reports whether a body waits for memory.
func (c *Cache) Starved() bool { return c.starved.Load() > 0 }

// Short returns a channel that closes when a body next has to wait for memory.
func (c *Cache) Short() <-chan struct{} { return c.short.Next() }

// Trim frees the memory of the bodies that are not pinned.
func (c *Cache) Trim() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.trim()
}

func (c *Cache) trim() {
	for b := range c.idle {
		b.evict()
	}
}

// Body is one message.
type Body struct {
	cache *Cache
	key   key
	ref   partition.BodyRef

	// Guarded by the cache's mutex.
	wants, pins int
	content     *Content // nil unless it is in memory
	loading     *loading // nil unless it is on its way
}

// Content is a message in memory. It is read-only.
type Content struct {
	// Head is the stored form up to Body, which is not packed. If that form cannot be read, Head is all of it and Body is nil.
	Head, Body []byte

	holder *memory.Holder
	class  *semaphore.Weighted // nil for a small one
	weight int64
}

// loading is one attempt to bring a body into memory.
type loading struct {
	cancel  context.CancelFunc
	waiters map[Waiter]struct{}
	starved bool
}

// Waiter waits for a body that it has pinned.
type Waiter interface {
	// Loaded says that the body is in memory, or else has left its partition. It may come after Unpin.
	Loaded(b *Body, content *Content)
}

// Want notes a delivery, and returns its body. data is the stored form, if that came with the delivery.
func (c *Cache) Want(source Source, ref partition.BodyRef, data []byte) *Body {
	k := key{source: source, generation: source.Generation(), first: ref.First}
	c.mu.Lock()
	defer c.mu.Unlock()
	b := c.wanted[k]
	if b == nil {
		b = &Body{cache: c, key: k, ref: ref}
		c.wanted[k] = b
	}
	if b.wants++; data == nil || b.content != nil || b.loading != nil {
		return b
	}
	content := &Content{holder: c.budget.Holder(memory.Deliveries)}
	if !content.holder.TryAcquire(ref.PlainSize()) {
		return b // it can be fetched later
	}
	c.mu.Unlock()
	content.fill(data, true)
	c.mu.Lock()
	if b.content != nil || b.loading != nil { // an earlier delivery of it was pinned meanwhile
		content.free()
	} else if b.content = content; b.pins == 0 {
		c.idle[b] = struct{}{}
	}
	return b
}

// fill unpacks a stored message. borrowed says that data is part of something larger, which must not stay in memory for it.
func (c *Content) fill(data []byte, borrowed bool) {
	var m message.Message
	err := m.Decode(data)
	head, packed := len(data)-len(m.Body), m.Packed
	if err == nil && packed {
		if err = compress.Unpack(&m); err == nil {
			c.Head, c.Body = bytes.Clone(data[:head]), m.Body
			return
		}
	}
	if borrowed {
		data = bytes.Clone(data)
	}
	if c.Head = data; err == nil {
		c.Head, c.Body = data[:head:head], data[head:]
	}
}

func (c *Content) free() {
	if c.holder.Release(c.holder.Held()); c.class != nil {
		c.class.Release(c.weight)
	}
}

// Size returns the size of the message with its body unpacked.
func (b *Body) Size() int { return b.ref.PlainSize() }

// Present reports whether the body is in memory or on its way there, so that pinning it takes no more memory.
func (b *Body) Present() bool {
	b.cache.mu.Lock()
	defer b.cache.mu.Unlock()
	return b.content != nil || b.loading != nil
}

// Fetching reports whether the body has its memory, and is on its way.
func (b *Body) Fetching() bool {
	b.cache.mu.Lock()
	defer b.cache.mu.Unlock()
	return b.loading != nil && !b.loading.starved
}

// Pin keeps a wanted body in memory until Unpin. If it is not there yet, Pin returns nil, and w is told later.
func (b *Body) Pin(w Waiter) *Content {
	c := b.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	if b.pins++; b.content != nil {
		delete(c.idle, b)
		return b.content
	}
	if b.loading == nil {
		ctx, cancel := context.WithCancel(context.Background())
		l := &loading{cancel: cancel, waiters: map[Waiter]struct{}{}}
		b.loading = l
		c.loaders.Go(func() { b.load(ctx, l) })
	}
	b.loading.waiters[w] = struct{}{}
	return nil
}

// Unpin reverses Pin. w may be nil if it has been told.
func (b *Body) Unpin(w Waiter) {
	b.cache.mu.Lock()
	defer b.cache.mu.Unlock()
	if b.pins--; b.loading != nil {
		delete(b.loading.waiters, w)
	}
	b.settle()
}

// Drop reverses Want. A pin may outlast it.
func (b *Body) Drop() {
	b.cache.mu.Lock()
	defer b.cache.mu.Unlock()
	b.wants--
	b.settle()
}

// settle lets go of what is no longer needed. It needs the cache's mutex, as evict does.
func (b *Body) settle() {
	c := b.cache
	if b.pins > 0 {
		return
	}
	if b.loading != nil {
		b.loading.cancel()
		b.loading = nil
	}
	if b.wants == 0 {
		delete(c.wanted, b.key)
	}
	if b.content == nil {
		return
	}
	// What is only wanted must not keep others of its size waiting.
	if c.idle[b] = struct{}{}; b.wants == 0 || b.content.class != nil && c.Starved() {
		b.evict()
	}
}

func (b *Body) evict() {
	delete(b.cache.idle, b)
	b.content.free()
	b.content = nil
}
