package vfs

import (
	"errors"
	"math/bits"
	"os"
	"sync"
	"syscall"
	"unsafe"
)

// Appends use direct I/O (O_DIRECT), in whole blocks. An append that is synced at once gains nothing from the page
// cache, but would pay to allocate pages, write them back, and evict what other readers need. Reads still use the
// page cache, which the kernel keeps coherent. Sync is still needed, for the drive's own cache and the file's size.

// direct is a file's state during a run of appends.
type direct struct {
	file *os.File // opened to bypass the cache
	size int64    // of the file, when the run began
}

// Append falls back to Write where the file system has no direct writes, or refuses ours.
func (f *osFile) Append(offset int64, padding int, parts ...[]byte) error {
	size := int64(padding)
	for _, part := range parts {
		size += int64(len(part))
	}
	if offset%Block == 0 && size%Block == 0 && f.beginDirect() && !f.direct.extendsPartialBlock(offset+size) {
		err := f.direct.write(offset, size, parts)
		if err != nil {
			f.endDirect()
		}
		if f.cachedOnly = errors.Is(err, syscall.EINVAL); !f.cachedOnly {
			return err
		}
	}
	return f.Write(offset, Padded(parts, padding)...)
}

// beginDirect reports whether direct appends are possible.
func (f *osFile) beginDirect() bool {
	if f.direct != nil || f.cachedOnly || f.fd < 0 {
		return f.direct != nil
	}
	size, err := f.Size()
	if err != nil {
		return false
	}
	file := reopenDirect(f.file)
	if f.cachedOnly = file == nil; !f.cachedOnly {
		f.direct = &direct{file: file, size: size}
	}
	return !f.cachedOnly
}

// endDirect precedes any other change, which could make the size stale.
func (f *osFile) endDirect() {
	if f.direct != nil {
		_ = f.direct.file.Close() // it holds nothing that Sync would not report
		f.direct = nil
	}
}

// extendsPartialBlock detects a write for which ext4, in some kernels before 5.13, could let a reader cache zeros in
// place of the new bytes.
func (d *direct) extendsPartialBlock(stop int64) bool { return stop > d.size && d.size%Block != 0 }

// write stores size bytes at an offset: the parts, and then zeros.
func (d *direct) write(at, size int64, parts [][]byte) error {
	pool, buffer := alignedBuffer(size)
	defer pool.Put(buffer)
	var pending []byte
	for stop := at + size; at < stop; {
		chunk := (*buffer)[:min(int64(len(*buffer)), stop-at)]
		filled := 0
		for filled < len(chunk) && (len(pending) > 0 || len(parts) > 0) {
			if len(pending) == 0 {
				pending, parts = parts[0], parts[1:]
			}
			n := copy(chunk[filled:], pending)
			pending, filled = pending[n:], filled+n
		}
		clear(chunk[filled:])
		if _, err := d.file.WriteAt(chunk, at); err != nil {
			return err
		}
		at += int64(len(chunk))
	}
	return nil
}

// alignedBuffers[i] holds buffers of Block<<i bytes, whose addresses are aligned as direct I/O requires. A longer
// append is written in pieces.
var alignedBuffers [11]sync.Pool

func alignedBuffer(size int64) (*sync.Pool, *[]byte) {
	class := min(bits.Len64(uint64(max(size-1, 0)/Block)), len(alignedBuffers)-1)
	pool := &alignedBuffers[class]
	if buffer, ok := pool.Get().(*[]byte); ok {
		return pool, buffer
	}
	memory := make([]byte, Block<<class+Block)
	skip := -uintptr(unsafe.Pointer(&memory[0])) % Block
	return pool, new(memory[skip:][:Block<<class])
}
