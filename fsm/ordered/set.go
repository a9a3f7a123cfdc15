// Package ordered holds the sorted set in which the state machine keeps its messages and timers.
//
// Adding at the end and removing at the front take constant time, and a frozen copy shares the items, so a snapshot
// does not copy a backlog. A Set is empty as its zero value. It is not safe for concurrent use, but a frozen copy may
// be read while the original changes.
package ordered

import (
	"iter"
	"slices"
	"sort"
)

// blockSize trades the cost of an insert in the middle against the size of the block table.
const blockSize = 256

// Key orders the items of a Set.
type Key struct{ Major, Minor uint64 }

func (k Key) less(o Key) bool {
	return k.Major < o.Major || k.Major == o.Major && k.Minor < o.Minor
}

// Item is what a Set holds.
type Item interface{ OrderKey() Key }

// Set is a sorted set kept in blocks. Unlike a B-tree it packs ascending
// inserts densely, and those are nearly all that a queue sees.
type Set[T Item] struct {
	blocks []block[T]
	count  int
	// top is no lower than any key, so that an ascending insert need look at no item.
	top Key
}

// block is never empty. A shared one is also in a frozen copy, and is cloned before it changes.
type block[T Item] struct {
	items  []T
	shared bool
}

func (b *block[T]) own() {
	if b.shared {
		b.items, b.shared = slices.Clone(b.items), false
	}
}

// open reports whether to append to b. A large block that has used up its capacity
// is not grown: if it loses items from its front as fast as it gains them, it would be copied on every insert.
func (b *block[T]) open() bool {
	n := len(b.items)
	return n < blockSize/2 || n < min(cap(b.items), blockSize)
}

// extend appends item if that takes no copying.
func (b *block[T]) extend(item *T) bool {
	if b.shared || len(b.items) >= min(cap(b.items), blockSize) {
		return false
	}
	b.items = append(b.items, *item)
	return true
}

// seek finds the first item that is not below k; b is len(o.blocks) if there is none.
func (o *Set[T]) seek(k Key) (b, i int) {
	if o.count == 0 || k == (Key{}) || !o.blocks[0].items[0].OrderKey().less(k) {
		return 0, 0
	}
	if last := o.blocks[len(o.blocks)-1].items; last[len(last)-1].OrderKey().less(k) {
		return len(o.blocks), 0
	}
	b = sort.Search(len(o.blocks), func(n int) bool {
		items := o.blocks[n].items
		return !items[len(items)-1].OrderKey().less(k)
	})
	items := o.blocks[b].items
	return b, sort.Search(len(items), func(n int) bool { return !items[n].OrderKey().less(k) })
}

// Ceiling returns the first item that is not below k.
func (o *Set[T]) Ceiling(k Key) (item T, ok bool) {
	b, i := o.seek(k)
	if b == len(o.blocks) {
		return item, false
	}
	return o.blocks[b].items[i], true
}

// Len returns the number of items.
func (o *Set[T]) Len() int { return o.count }

// First returns the lowest item.
func (o *Set[T]) First() (T, bool) { return o.Ceiling(Key{}) }

// Get returns the item with key k.
func (o *Set[T]) Get(k Key) (T, bool) {
	item, ok := o.Ceiling(k)
	return item, ok && item.OrderKey() == k
}

// Insert adds an item, or replaces the one with its key.
func (o *Set[T]) Insert(item T) { o.InsertAt(item.OrderKey(), &item) }

// InsertAt is Insert for the paths that every message takes, where a copy of the item would show in the time. k must be its key.
func (o *Set[T]) InsertAt(k Key, added *T) {
	b, i := len(o.blocks), 0
	if o.top.less(k) {
		o.top = k
	} else {
		b, i = o.seek(k)
	}
	if b == len(o.blocks) && b > 0 && o.blocks[b-1].extend(added) {
		o.count++
		return
	}
	item := *added
	if b < len(o.blocks) && o.blocks[b].items[i].OrderKey() == k {
		o.blocks[b].own()
		o.blocks[b].items[i] = item
		return
	}
	o.count++
	if i == 0 && b > 0 && o.blocks[b-1].open() {
		b, i = b-1, len(o.blocks[b-1].items)
	}
	if b == len(o.blocks) || i == 0 && len(o.blocks[b].items) >= blockSize {
		capacity := 1
		if b == len(o.blocks) && o.count > blockSize { // a long run, which is likely to fill it
			capacity = blockSize
		}
		o.blocks = slices.Insert(o.blocks, b, block[T]{items: append(make([]T, 0, capacity), item)})
		return
	}
	if items := o.blocks[b].items; len(items) >= blockSize {
		half := len(items) / 2
		o.blocks = slices.Insert(o.blocks, b+1, block[T]{items: slices.Clone(items[half:])})
		o.blocks[b].items = items[:half]
		if i > half {
			b, i = b+1, i-half
		}
	}
	target := &o.blocks[b]
	target.own()
	if n := len(target.items); n == cap(target.items) {
		// Append would round a full block's capacity up and waste the difference for good.
		target.items = append(make([]T, 0, min(max(4*n, 4), blockSize)), target.items...)
	}
	target.items = slices.Insert(target.items, i, item)
}

// Front returns the first item, or nil. It is valid until the set changes, and must not be changed.
func (o *Set[T]) Front() *T {
	if o.count == 0 {
		return nil
	}
	return &o.blocks[0].items[0]
}

// DropFront removes the first item.
func (o *Set[T]) DropFront() { o.removeAt(0, 0) }

// Remove takes out the item with key k.
func (o *Set[T]) Remove(k Key) (item T, ok bool) {
	b, i := o.seek(k)
	if b == len(o.blocks) || o.blocks[b].items[i].OrderKey() != k {
		return item, false
	}
	item = o.blocks[b].items[i]
	o.removeAt(b, i)
	return item, true
}

func (o *Set[T]) removeAt(b, i int) {
	target := &o.blocks[b]
	o.count--
	switch {
	case len(target.items) == 1 && b == 0 && len(o.blocks) > 1:
		o.blocks[0] = block[T]{}
		o.blocks = o.blocks[1:]
	case len(target.items) == 1:
		o.blocks = slices.Delete(o.blocks, b, b+1)
	case i == 0:
		target.items = target.items[1:]
	default:
		target.own()
		target.items = slices.Delete(target.items, i, i+1)
		if len(target.items) < cap(target.items)/4 {
			target.items = slices.Clone(target.items)
		}
	}
}

// Cut takes out the items from first to last, in time proportional to the blocks.
func (o *Set[T]) Cut(first, last Key) Set[T] {
	b, i := o.seek(first)
	from := o.split(b, i)
	if b, i = o.seek(last); b < len(o.blocks) && o.blocks[b].items[i].OrderKey() == last {
		i++
	}
	to := o.split(b, i)
	cut := Set[T]{blocks: slices.Clone(o.blocks[from:to]), top: o.top}
	for _, b := range cut.blocks {
		cut.count += len(b.items)
	}
	o.blocks, o.count = slices.Delete(o.blocks, from, to), o.count-cut.count
	return cut
}

// split makes a block begin at item i of block b, and returns that block's number.
func (o *Set[T]) split(b, i int) int {
	if i == 0 {
		return b
	}
	if whole := o.blocks[b]; i < len(whole.items) {
		o.blocks[b].items = whole.items[:i:i]
		o.blocks = slices.Insert(o.blocks, b+1, block[T]{items: whole.items[i:], shared: whole.shared})
	}
	return b + 1
}

// From yields the items that are not below k. The set must not change meanwhile.
func (o *Set[T]) From(k Key) iter.Seq[T] {
	return func(yield func(T) bool) {
		for b, i := o.seek(k); b < len(o.blocks); b, i = b+1, 0 {
			for _, item := range o.blocks[b].items[i:] {
				if !yield(item) {
					return
				}
			}
		}
	}
}

// All yields the items in order.
func (o *Set[T]) All() iter.Seq[T] { return o.From(Key{}) }

// Freeze returns a copy that later changes do not reach, in time proportional to the blocks.
func (o *Set[T]) Freeze() Set[T] {
	for i := range o.blocks {
		o.blocks[i].shared = true
	}
	return Set[T]{blocks: slices.Clone(o.blocks), count: o.count, top: o.top}
}

// Rewrite visits every item in order. The change must keep them in that order.
func (o *Set[T]) Rewrite(change func(*T)) {
	for b := range o.blocks {
		o.blocks[b].own()
		for i := range o.blocks[b].items {
			change(&o.blocks[b].items[i])
			o.top = o.blocks[b].items[i].OrderKey()
		}
	}
}

// Blocks yields the items in order, several at a time and without copying them. They must not be changed.
func (o *Set[T]) Blocks() iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		for _, b := range o.blocks {
			if !yield(b.items) {
				return
			}
		}
	}
}
