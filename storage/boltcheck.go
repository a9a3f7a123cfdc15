package storage

import (
	"encoding/binary"
	"errors"
	"hash/fnv"
	"slices"

	"github.com/quoratemq/quorate/storage/vfs"
)

// The layout of a bbolt file, which uses the machine's byte order.
const (
	boltPageHeader   = 16 // id u64 | flags u16 | count u16 | overflow u32
	boltElement      = 16
	boltBucketHeader = 16 // root page u64, 0 if the page follows inline | sequence u64
	boltMetaSize     = 64
	boltMaxPageSize  = 64 << 10
	boltBranchPage   = 1
	boltLeafPage     = 2
	boltMetaPage     = 4
	boltBucketFlag   = 1
)

var native = binary.NativeEndian

// boltChecker verifies a bbolt file's pages before bbolt opens it. Given a damaged meta page, bbolt silently undoes
// the last transaction, which may hold a vote. Given a damaged tree, it panics on a goroutine of its own.
type boltChecker struct {
	path     string
	file     vfs.File
	pageSize int64
	pages    uint64
	seen     map[uint64]bool
	buckets  []string
}

func checkBoltFile(fs vfs.FS, path string) error {
	f, err := openRequired(fs, path)
	if err != nil {
		return err
	}
	defer closeQuietly(f)
	c := boltChecker{path: path, file: f, seen: map[uint64]bool{}}
	meta, torn, err := c.newestMeta()
	if err != nil {
		return err
	}
	// A bad meta page is a torn write only if the other holds the confirmed transaction, or the one after it.
	confirmed := readWatermark(fs, path+boltWatermarkSuffix, boltWatermarkID)
	if torn != nil && (confirmed == 0 || meta.transaction() != confirmed && meta.transaction() != confirmed+1) {
		return torn
	}
	c.pageSize, c.pages = meta.pageSize(), native.Uint64(meta[40:])
	size, err := f.Size()
	if err != nil {
		return err
	}
	if c.pageSize < boltPageHeader || uint64(size/c.pageSize) < c.pages {
		return corrupt(path, size, "the file ends early")
	}
	if err := c.tree(native.Uint64(meta[16:])); err != nil {
		return err
	}
	if !slices.Equal(c.buckets, []string{"conf", "logs"}) {
		return corrupt(path, 0, "a bucket is missing")
	}
	return nil
}

// boltMeta is a verified meta page, less its page header.
type boltMeta []byte

func (m boltMeta) pageSize() int64     { return int64(native.Uint32(m[8:])) }
func (m boltMeta) transaction() uint64 { return native.Uint64(m[48:]) }

// newestMeta returns the meta page that bbolt will use, and what is wrong with the other, if anything.
func (c *boltChecker) newestMeta() (meta boltMeta, otherErr, err error) {
	first, firstErr := c.meta(0)
	if errors.Is(firstErr, ErrCorrupt) {
		// Only a meta page gives the page size, and so the place of the second.
		for size := int64(vfs.Block); size <= boltMaxPageSize; size *= 2 {
			if second, err := c.meta(size); err == nil && second.pageSize() == size {
				return second, firstErr, nil
			}
		}
	}
	if firstErr != nil {
		return nil, nil, firstErr
	}
	switch second, err := c.meta(first.pageSize()); {
	case errors.Is(err, ErrCorrupt):
		return first, err, nil
	case err != nil || second.transaction() > first.transaction():
		return second, nil, err
	}
	return first, nil, nil
}

func (c *boltChecker) meta(offset int64) (boltMeta, error) {
	p, err := readAt(c.path, c.file, offset, boltPageHeader+boltMetaSize)
	if err != nil {
		return nil, err
	}
	meta, sum := p[boltPageHeader:], fnv.New64a()
	_, _ = sum.Write(meta[:boltMetaSize-8])
	if native.Uint16(p[8:]) != boltMetaPage || sum.Sum64() != native.Uint64(meta[boltMetaSize-8:]) {
		return nil, corrupt(c.path, offset, "bad meta page")
	}
	return meta, nil
}

func (c *boltChecker) tree(id uint64) error {
	if id < 2 || id >= c.pages {
		return corrupt(c.path, 0, "a page number is out of range")
	}
	offset := int64(id) * c.pageSize
	p, err := readAt(c.path, c.file, offset, boltPageHeader)
	if err != nil {
		return err
	}
	length := 1 + uint64(native.Uint32(p[12:]))
	if native.Uint64(p) != id || id+length > c.pages {
		return corrupt(c.path, offset, "bad page header")
	}
	for page := id; page < id+length; page++ {
		if c.seen[page] {
			return corrupt(c.path, offset, "a page is used twice")
		}
		c.seen[page] = true
	}
	if p, err = readAt(c.path, c.file, offset, int64(length)*c.pageSize); err != nil {
		return err
	}
	return c.page(p, offset)
}

func (c *boltChecker) page(p []byte, offset int64) error {
	bad := corrupt(c.path, offset, "bad page")
	if len(p) < boltPageHeader {
		return bad
	}
	kind, count := native.Uint16(p[8:]), int(native.Uint16(p[10:]))
	if kind != boltLeafPage && (kind != boltBranchPage || count == 0) || boltPageHeader+count*boltElement > len(p) {
		return bad
	}
	for i := range count {
		e := p[boltPageHeader+i*boltElement:]
		field := func(n int) int64 { return int64(native.Uint32(e[4*n:])) }
		var err error
		if kind == boltBranchPage { // key position | key size | page u64
			if field(0)+field(1) > int64(len(e)) {
				return bad
			}
			err = c.tree(native.Uint64(e[8:]))
		} else { // flags | key position | key size | value size
			key, value, end := field(1), field(1)+field(2), field(1)+field(2)+field(3)
			if key < boltElement || end > int64(len(e)) {
				return bad
			}
			if field(0)&boltBucketFlag != 0 {
				err = c.bucket(string(e[key:value]), e[value:end], offset)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *boltChecker) bucket(name string, value []byte, offset int64) error {
	if c.buckets = append(c.buckets, name); len(value) < boltBucketHeader || len(c.buckets) > 2 {
		return corrupt(c.path, offset, "bad bucket")
	}
	if root := native.Uint64(value); root != 0 {
		return c.tree(root)
	}
	return c.page(value[boltBucketHeader:], offset)
}
