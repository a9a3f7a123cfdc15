package state

import (
	"iter"
	"math/bits"
	"slices"
)

const (
	keysPerBlock  = 1024
	keysPerBucket = 2

	// A bucket holds the low bits of its newest key's serial, under a bit that says it has one.
	occupied = 1 << 31
)

// remembered is a key and when it arrived.
type remembered struct {
	digest digest
	at     int64
}

// keyring is the duplicate keys that one destination has seen, in about 30 bytes each and no
// pointer. Keys leave in the order in which they came, so they lie in that order, under
// consecutive serials. The index is a linear hash table: it grows by splitting one bucket
// at a time, so no key waits for a rehash of millions.
type keyring struct {
	blocks  []keyBlock
	first   uint64 // the oldest key's serial
	count   int
	buckets []uint32
	evicted uint64 // forgotten within the window, for want of room
}

// keyBlock only ever appends to its keys, so a snapshot can share them.
type keyBlock struct {
	keys []remembered
	// back is how many serials earlier the next key of the same bucket is, or zero.
	back []uint32
}

func (k *keyring) slot(serial uint64) (*remembered, *uint32) {
	b, i := &k.blocks[serial/keysPerBlock-k.first/keysPerBlock], serial%keysPerBlock
	return &b.keys[i], &b.back[i]
}

func (k *keyring) bucket(d digest) *uint32 {
	n := uint64(len(k.buckets))
	mask := uint64(1)<<bits.Len64(n) - 1
	if d.low&mask >= n {
		mask >>= 1
	}
	return &k.buckets[d.low&mask]
}

func (k *keyring) serialIn(bucket uint32) uint64 {
	return k.first + uint64((bucket-uint32(k.first))&^occupied)
}

// chain yields the serials of a bucket's keys, newest first.
func (k *keyring) chain(bucket uint32) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		if bucket == 0 {
			return
		}
		for serial := k.serialIn(bucket); yield(serial); {
			_, back := k.slot(serial)
			if *back == 0 || uint64(*back) > serial-k.first {
				return
			}
			serial -= uint64(*back)
		}
	}
}

// link puts a key at the front of its bucket, whose other keys must be older.
func (k *keyring) link(serial uint64) {
	entry, back := k.slot(serial)
	bucket := k.bucket(entry.digest)
	if *back = 0; *bucket != 0 {
		*back = uint32(serial - k.serialIn(*bucket))
	}
	*bucket = uint32(serial) | occupied
}

// latest returns when a key last arrived.
func (k *keyring) latest(d digest) (at int64, ok bool) {
	if k.count == 0 {
		return 0, false
	}
	for serial := range k.chain(*k.bucket(d)) {
		if entry, _ := k.slot(serial); entry.digest == d {
			return entry.at, true
		}
	}
	return 0, false
}

func (k *keyring) add(entry remembered) {
	if k.count >= keysPerBucket*len(k.buckets) {
		k.split()
	}
	serial := k.first + uint64(k.count)
	if serial%keysPerBlock == 0 {
		room := min(k.count, keysPerBlock) // most destinations never fill a block
		k.blocks = append(k.blocks, keyBlock{keys: make([]remembered, 0, room), back: make([]uint32, 0, room)})
	}
	last := &k.blocks[len(k.blocks)-1]
	last.keys, last.back = append(last.keys, entry), append(last.back, 0)
	k.count++
	k.link(serial)
}

// split adds a bucket, and shares with it the keys of the one that stood in for it.
func (k *keyring) split() {
	n := len(k.buckets)
	if k.buckets = append(k.buckets, 0); n == 0 {
		return
	}
	old := &k.buckets[n-1<<(bits.Len(uint(n))-1)]
	serials := make([]uint64, 0, 16)
	for serial := range k.chain(*old) {
		serials = append(serials, serial)
	}
	*old = 0
	for _, serial := range slices.Backward(serials) {
		k.link(serial)
	}
}

// oldest and dropOldest need a key to be there.
func (k *keyring) oldest() remembered {
	entry, _ := k.slot(k.first)
	return *entry
}

func (k *keyring) dropOldest() {
	if bucket := k.bucket(k.oldest().digest); k.serialIn(*bucket) == k.first {
		*bucket = 0
	}
	k.first++
	switch k.count--; {
	case k.count == 0:
		*k = keyring{evicted: k.evicted}
	case k.first%keysPerBlock == 0:
		k.blocks[0] = keyBlock{}
		k.blocks = k.blocks[1:]
	}
}

// freeze returns the keys as they are now, oldest first, in time proportional to the blocks.
func (k *keyring) freeze() iter.Seq[remembered] {
	blocks := slices.Clone(k.blocks)
	if len(blocks) > 0 {
		blocks[0].keys = blocks[0].keys[k.first%keysPerBlock:]
	}
	return func(yield func(remembered) bool) {
		for _, b := range blocks {
			for _, entry := range b.keys {
				if !yield(entry) {
					return
				}
			}
		}
	}
}
