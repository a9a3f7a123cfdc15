// Package dedup remembers the duplicate keys that a destination has seen, as fixed-size digests in order of arrival.
//
// It is deterministic. An Index is empty as its zero value. It is not safe for concurrent use, but a frozen copy may be
// read while the original changes.
package dedup

import (
	"crypto/sha256"
	"encoding/binary"
	"iter"
	"math/bits"
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
)

// Digest is the first half of the SHA-256 of a duplicate key, so a key of any length takes the same memory, and a
// collision is not to be expected. Zero means no key.
type Digest struct{ High, Low uint64 }

// Sum returns the digest of a key.
func Sum(key []byte) Digest {
	sum := sha256.Sum256(key)
	return Digest{High: binary.BigEndian.Uint64(sum[:]), Low: binary.BigEndian.Uint64(sum[8:])}
}

// Append appends the encoding of d.
func (d Digest) Append(dst []byte) []byte {
	return codec.AppendWord(codec.AppendWord(dst, d.High), d.Low)
}

// ReadDigest reverses Digest.Append.
func ReadDigest(r *codec.Reader) Digest { return Digest{High: r.Word(), Low: r.Word()} }

// Append appends the encoding of e.
func (e *Entry) Append(dst []byte) []byte { return codec.AppendInt(e.Digest.Append(dst), e.At) }

// ReadEntry reverses Entry.Append.
func ReadEntry(r *codec.Reader) Entry { return Entry{Digest: ReadDigest(r), At: r.Int()} }

const (
	keysPerBlock  = 1024
	keysPerBucket = 2

	// A bucket holds the low bits of its newest key's serial, under a bit that says it has one.
	occupied = 1 << 31
)

// Entry is a key and when it arrived.
type Entry struct {
	Digest Digest
	At     int64
}

// Index is the duplicate keys that one destination has seen, in about 30 bytes each and no
// pointer. Keys leave in the order in which they came, so they lie in that order, under
// consecutive serials. The index is a linear hash table: it grows by splitting one bucket
// at a time, so no key waits for a rehash of millions.
type Index struct {
	blocks  []keyBlock
	first   uint64 // the oldest key's serial
	count   int
	buckets []uint32
	Evicted uint64 // forgotten within the window, because of the limit on keys; the owner counts these
}

// keyBlock only ever appends to its keys, so a snapshot can share them.
type keyBlock struct {
	keys []Entry
	// back is how many serials earlier the next key of the same bucket is, or zero.
	back []uint32
}

func (k *Index) slot(serial uint64) (*Entry, *uint32) {
	b, i := &k.blocks[serial/keysPerBlock-k.first/keysPerBlock], serial%keysPerBlock
	return &b.keys[i], &b.back[i]
}

func (k *Index) bucket(d Digest) *uint32 {
	n := uint64(len(k.buckets))
	mask := uint64(1)<<bits.Len64(n) - 1
	if d.Low&mask >= n {
		mask >>= 1
	}
	return &k.buckets[d.Low&mask]
}

func (k *Index) serialIn(bucket uint32) uint64 {
	return k.first + uint64((bucket-uint32(k.first))&^occupied)
}

// chain yields the serials of a bucket's keys, newest first.
func (k *Index) chain(bucket uint32) iter.Seq[uint64] {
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

// pushFront puts a key at the front of its bucket, whose other keys must be older.
func (k *Index) pushFront(serial uint64) {
	entry, back := k.slot(serial)
	bucket := k.bucket(entry.Digest)
	if *back = 0; *bucket != 0 {
		*back = uint32(serial - k.serialIn(*bucket))
	}
	*bucket = uint32(serial) | occupied
}

// Latest returns when a key last arrived.
func (k *Index) Latest(d Digest) (at int64, ok bool) {
	if k.count == 0 {
		return 0, false
	}
	for serial := range k.chain(*k.bucket(d)) {
		if entry, _ := k.slot(serial); entry.Digest == d {
			return entry.At, true
		}
	}
	return 0, false
}

// Len returns the number of keys.
func (k *Index) Len() int { return k.count }

// Add adds a key as the newest.
func (k *Index) Add(entry Entry) {
	if k.count >= keysPerBucket*len(k.buckets) {
		k.split()
	}
	serial := k.first + uint64(k.count)
	if serial%keysPerBlock == 0 {
		capacity := min(k.count, keysPerBlock) // most destinations never fill a block
		k.blocks = append(k.blocks, keyBlock{keys: make([]Entry, 0, capacity), back: make([]uint32, 0, capacity)})
	}
	last := &k.blocks[len(k.blocks)-1]
	last.keys, last.back = append(last.keys, entry), append(last.back, 0)
	k.count++
	k.pushFront(serial)
}

// split adds a bucket, and moves to it the keys that hash to it now.
func (k *Index) split() {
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
		k.pushFront(serial)
	}
}

// Oldest returns the oldest key, which must exist.
func (k *Index) Oldest() Entry {
	entry, _ := k.slot(k.first)
	return *entry
}

// DropOldest removes the oldest key, which must exist.
func (k *Index) DropOldest() {
	if bucket := k.bucket(k.Oldest().Digest); k.serialIn(*bucket) == k.first {
		*bucket = 0
	}
	k.first++
	switch k.count--; {
	case k.count == 0:
		*k = Index{Evicted: k.Evicted}
	case k.first%keysPerBlock == 0:
		k.blocks[0] = keyBlock{}
		k.blocks = k.blocks[1:]
	}
}

// Freeze returns the keys as they are now, oldest first, in time proportional to the blocks.
func (k *Index) Freeze() iter.Seq[[]Entry] {
	blocks := slices.Clone(k.blocks)
	if len(blocks) > 0 {
		blocks[0].keys = blocks[0].keys[k.first%keysPerBlock:]
	}
	return func(yield func([]Entry) bool) {
		for _, b := range blocks {
			if !yield(b.keys) {
				return
			}
		}
	}
}
