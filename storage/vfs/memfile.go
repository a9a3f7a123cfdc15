package vfs

import (
	"io"
	"io/fs"
	"slices"
	"syscall"
)

const sectorSize = 512

// write is an unsynced change to a file: bytes at an offset, or a new size.
type write struct {
	offset   int64
	data     []byte
	truncate bool
}

func (w write) apply(file []byte) []byte {
	end := int(w.offset) + len(w.data)
	if end > len(file) {
		file = append(file, make([]byte, end-len(file))...)
	}
	if w.truncate {
		return file[:end]
	}
	copy(file[w.offset:], w.data)
	return file
}

func (n *node) write(w write) {
	n.data = w.apply(n.data)
	if !n.volatile {
		n.writes = append(n.writes, w)
	}
}

func (c *crash) survivingData(n *node) []byte {
	file := slices.Clone(n.syncedData)
	for _, w := range n.writes {
		if w.truncate && c.keeps() {
			file = w.apply(file)
		}
		for len(w.data) > 0 {
			size := min(len(w.data), sectorSize-int(w.offset%sectorSize))
			sector := write{offset: w.offset, data: w.data[:size]}
			if c.keeps() {
				file = sector.apply(file)
			} else if c.keeps() && c.random.IntN(4) == 0 {
				sector.data = make([]byte, size)
				for i := range sector.data {
					sector.data[i] = byte(c.random.Uint32())
				}
				file = sector.apply(file)
			}
			w.offset, w.data = w.offset+int64(size), w.data[size:]
		}
	}
	if c.garbling {
		changes, size := make([]Change, len(n.writes)), int64(len(n.syncedData))
		for i, w := range n.writes {
			changes[i] = Change{Size: size, From: w.offset, To: w.offset + int64(len(w.data))}
			if size = max(size, changes[i].To); w.truncate {
				size = w.offset
			}
		}
		for offset, block := range Garble(c.random, changes, int64(len(file))) {
			copy(file[offset:], block)
		}
	}
	return file
}

type memFile struct {
	fs     *Mem
	path   string
	node   *node
	closed bool
}

func (f *memFile) do(op Op, change func()) error {
	return f.fs.do(op, f.path, func() error {
		if f.closed {
			return fs.ErrClosed
		}
		change()
		return nil
	})
}

func (f *memFile) ReadAt(p []byte, offset int64) (n int, err error) {
	err = f.do(OpRead, func() {
		if offset < int64(len(f.node.data)) {
			n = copy(p, f.node.data[offset:])
		}
	})
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

func (f *memFile) Write(offset int64, parts ...[]byte) error {
	return f.fs.do(OpWrite, f.path, func() error {
		switch data := slices.Concat(parts...); {
		case f.closed:
			return fs.ErrClosed
		case !f.fits(offset + int64(len(data))):
			return syscall.ENOSPC
		case len(data) > 0:
			f.node.write(write{offset: offset, data: data})
		}
		return nil
	})
}

func (f *memFile) Append(offset int64, padding int, parts ...[]byte) error {
	return f.Write(offset, Padded(parts, padding)...)
}

func (f *memFile) fits(size int64) bool { return size-int64(len(f.node.data)) <= f.fs.free() }

func (f *memFile) Reserve(offset, length int64) {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if end := offset + length; !f.closed && end > int64(len(f.node.data)) && f.fits(end) {
		f.node.write(write{offset: end, truncate: true})
	}
}

func (f *memFile) Truncate(size int64) error {
	return f.do(OpTruncate, func() { f.node.write(write{offset: size, truncate: true}) })
}

func (f *memFile) Sync() error {
	return f.do(OpSync, func() {
		for _, w := range f.node.writes {
			f.node.syncedData = w.apply(f.node.syncedData)
		}
		f.node.writes = nil
	})
}

func (f *memFile) Size() (int64, error) {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	return int64(len(f.node.data)), nil
}

func (f *memFile) Close() error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	f.closed = true
	return nil
}
