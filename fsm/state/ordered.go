package state

import (
	"iter"
	"slices"
	"sort"
)

// blockSize trades the cost of an insert in the middle against the size of the block table.
const blockSize = 256

// key orders the items of an ordered list.
type key struct{ major, minor uint64 }

func (k key) less(o key) bool { return k.major < o.major || k.major == o.major && k.minor < o.minor }

type keyed interface{ key() key }

// ordered is a sorted set kept in blocks. Unlike a B-tree it packs ascending
// inserts densely, and those are nearly all that a queue sees.
type ordered[T keyed] struct {
	blocks []block[T]
	count  int
	// top is no lower than any key, so that an ascending insert need look at no item.
	top key
}

// block is never empty. A shared one is also in a frozen copy, and is cloned before it changes.
type block[T keyed] struct {
	items  []T
	shared bool
}

func (b *block[T]) own() {
	if b.shared {
		b.items, b.shared = slices.Clone(b.items), false
	}
}

// open reports whether to append to b. A large block that has used up its room
// is left alone: one that loses items from its front as fast would be copied on every insert.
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
func (o *ordered[T]) seek(k key) (b, i int) {
	if o.count == 0 || k == (key{}) || !o.blocks[0].items[0].key().less(k) {
		return 0, 0
	}
	if last := o.blocks[len(o.blocks)-1].items; last[len(last)-1].key().less(k) {
		return len(o.blocks), 0
	}
	b = sort.Search(len(o.blocks), func(n int) bool {
		items := o.blocks[n].items
		return !items[len(items)-1].key().less(k)
	})
	items := o.blocks[b].items
	return b, sort.Search(len(items), func(n int) bool { return !items[n].key().less(k) })
}

// ceiling returns the first item that is not below k.
func (o *ordered[T]) ceiling(k key) (item T, ok bool) {
	b, i := o.seek(k)
	if b == len(o.blocks) {
		return item, false
	}
	return o.blocks[b].items[i], true
}

func (o *ordered[T]) first() (T, bool) { return o.ceiling(key{}) }

func (o *ordered[T]) get(k key) (T, bool) {
	item, ok := o.ceiling(k)
	return item, ok && item.key() == k
}

// insert adds an item, or replaces the one with its key.
func (o *ordered[T]) insert(item T) { o.insertAt(item.key(), &item) }

// insertAt is insert for the paths that every message takes, where copies of an item count. k must be its key.
func (o *ordered[T]) insertAt(k key, added *T) {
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
	if b < len(o.blocks) && o.blocks[b].items[i].key() == k {
		o.blocks[b].own()
		o.blocks[b].items[i] = item
		return
	}
	o.count++
	if i == 0 && b > 0 && o.blocks[b-1].open() {
		b, i = b-1, len(o.blocks[b-1].items)
	}
	if b == len(o.blocks) || i == 0 && len(o.blocks[b].items) >= blockSize {
		room := 1
		if b == len(o.blocks) && o.count > blockSize { // a long run, which is likely to fill it
			room = blockSize
		}
		o.blocks = slices.Insert(o.blocks, b, block[T]{items: append(make([]T, 0, room), item)})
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

// front returns the first item, or nil. It is valid until the set changes, and must not be changed.
func (o *ordered[T]) front() *T {
	if o.count == 0 {
		return nil
	}
	return &o.blocks[0].items[0]
}

// dropFront removes the first item.
func (o *ordered[T]) dropFront() { o.removeAt(0, 0) }

// remove takes out the item with key k.
func (o *ordered[T]) remove(k key) (item T, ok bool) {
	b, i := o.seek(k)
	if b == len(o.blocks) || o.blocks[b].items[i].key() != k {
		return item, false
	}
	item = o.blocks[b].items[i]
	o.removeAt(b, i)
	return item, true
}

func (o *ordered[T]) removeAt(b, i int) {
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

// from yields the items that are not below k. The set must not change meanwhile.
func (o *ordered[T]) from(k key) iter.Seq[T] {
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

func (o *ordered[T]) all() iter.Seq[T] { return o.from(key{}) }

// freeze returns a copy that later changes do not reach, in time proportional to the blocks.
func (o *ordered[T]) freeze() ordered[T] {
	for i := range o.blocks {
		o.blocks[i].shared = true
	}
	return ordered[T]{blocks: slices.Clone(o.blocks), count: o.count, top: o.top}
}
