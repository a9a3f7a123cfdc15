package storage

import (
	"container/list"
	iofs "io/fs"
	"path/filepath"
	"sync"

	"github.com/quoratemq/quorate/storage/vfs"
)

// MaxOpenFiles returns how many segments and packs the process keeps open, however many there are.
func MaxOpenFiles() int { return max(vfs.DescriptorLimit()/8, 16) }

var processFiles = &filePool{limit: MaxOpenFiles()}

// filePool closes the least recently used files when too many are open. It spares those that are in use or have
// unsynced changes, since only the descriptor that wrote them is sure to learn that they were lost.
type filePool struct {
	limit int

	mu   sync.Mutex // is never held across disk access; guards the pooledFiles' state too
	open list.List  // of *pooledFile, the least recently used first
}

// pooledFS keeps its segments and packs in a pool. Those are never renamed or removed while they are open.
type pooledFS struct {
	vfs.FS
	pool *filePool
}

// withFilePool bounds the descriptors that a file system takes, if it takes any.
func withFilePool(fs vfs.FS) vfs.FS {
	if !fs.Native() {
		return fs
	}
	return pooledFS{fs, processFiles}
}

func (fs pooledFS) Open(path string) (vfs.File, error)   { return fs.add(path, fs.FS.Open) }
func (fs pooledFS) Create(path string) (vfs.File, error) { return fs.add(path, fs.FS.Create) }

func (fs pooledFS) add(path string, open func(string) (vfs.File, error)) (vfs.File, error) {
	file, err := open(path)
	if ext := filepath.Ext(path); err != nil || ext != extensions[kindSegment] && ext != extensions[kindPack] {
		return file, err
	}
	f := &pooledFile{fs: fs, path: path}
	f.adopt(file)
	return f, nil
}

// pooledFile opens its file again when it is needed.
type pooledFile struct {
	fs        pooledFS
	path      string
	reopening sync.Mutex

	file             vfs.File // nil while it is not open
	place            *list.Element
	users            int
	unsynced, closed bool
}

// adopt takes a newly opened file, and closes others to make room for it.
func (f *pooledFile) adopt(file vfs.File) {
	p := f.fs.pool
	var surplus []vfs.File
	p.mu.Lock()
	for e := p.open.Front(); e != nil && p.open.Len() >= p.limit; {
		other := e.Value.(*pooledFile)
		if e = e.Next(); other.users == 0 && !other.unsynced {
			surplus = append(surplus, other.detach())
		}
	}
	if f.closed {
		surplus = append(surplus, file)
	} else {
		f.file, f.place = file, p.open.PushBack(f)
	}
	p.mu.Unlock()
	for _, file := range surplus {
		closeQuietly(file)
	}
}

// detach needs the pool's lock.
func (f *pooledFile) detach() (file vfs.File) {
	if file, f.file = f.file, nil; file != nil {
		f.fs.pool.open.Remove(f.place)
	}
	return file
}

// acquire returns the open file, which stays open until release. release is due even after an error.
func (f *pooledFile) acquire(changes bool) (vfs.File, error) {
	p := f.fs.pool
	p.mu.Lock()
	f.users++
	f.unsynced = f.unsynced || changes
	file := f.file
	if file != nil {
		p.open.MoveToBack(f.place)
	}
	p.mu.Unlock()
	if file != nil {
		return file, nil
	}
	f.reopening.Lock()
	defer f.reopening.Unlock()
	for {
		p.mu.Lock()
		file, closed := f.file, f.closed
		p.mu.Unlock()
		if file != nil {
			return file, nil
		} else if closed {
			return nil, &iofs.PathError{Op: "open", Path: f.path, Err: iofs.ErrClosed}
		}
		file, err := openRequired(f.fs.FS, f.path)
		if err != nil {
			return nil, err
		}
		f.adopt(file)
	}
}

func (f *pooledFile) release(synced bool) {
	f.fs.pool.mu.Lock()
	defer f.fs.pool.mu.Unlock()
	f.users--
	f.unsynced = f.unsynced && !synced
}

func (f *pooledFile) use(changes bool, do func(vfs.File) error) error {
	file, err := f.acquire(changes)
	defer f.release(false)
	if err != nil {
		return err
	}
	return do(file)
}

func (f *pooledFile) ReadAt(p []byte, offset int64) (n int, err error) {
	err = f.use(false, func(file vfs.File) error {
		n, err = file.ReadAt(p, offset)
		return err
	})
	return n, err
}

func (f *pooledFile) Size() (size int64, err error) {
	err = f.use(false, func(file vfs.File) error {
		size, err = file.Size()
		return err
	})
	return size, err
}

func (f *pooledFile) Write(offset int64, parts ...[]byte) error {
	return f.use(true, func(file vfs.File) error { return file.Write(offset, parts...) })
}

func (f *pooledFile) Append(offset int64, padding int, parts ...[]byte) error {
	return f.use(true, func(file vfs.File) error { return file.Append(offset, padding, parts...) })
}

func (f *pooledFile) Truncate(size int64) error {
	return f.use(true, func(file vfs.File) error { return file.Truncate(size) })
}

func (f *pooledFile) Reserve(offset, length int64) {
	_ = f.use(false, func(file vfs.File) error { // it is only a hint
		file.Reserve(offset, length)
		return nil
	})
}

func (f *pooledFile) Sync() error {
	file, err := f.acquire(false)
	if err == nil {
		err = file.Sync()
	}
	f.release(err == nil)
	return err
}

func (f *pooledFile) Close() error {
	f.fs.pool.mu.Lock()
	f.closed = true
	file := f.detach()
	f.fs.pool.mu.Unlock()
	if file == nil {
		return nil
	}
	return file.Close()
}
