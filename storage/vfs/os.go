package vfs

import (
	"errors"
	"math"
	"os"

	"github.com/samber/lo"
	"golang.org/x/sys/unix"
)

// OS is the operating system's file system. Only the owner may read what it creates.
var OS FS = osFS{}

type osFS struct{}

func (osFS) Create(path string) (File, error) {
	return openFile(path, os.O_RDWR|os.O_CREATE|os.O_TRUNC)
}
func (osFS) Open(path string) (File, error) { return openFile(path, os.O_RDWR) }
func (osFS) Rename(from, to string) error   { return os.Rename(from, to) }
func (osFS) Remove(path string) error       { return os.RemoveAll(path) }
func (osFS) Mkdir(path string) error        { return os.Mkdir(path, 0o700) }
func (osFS) Native() bool                   { return true }

func (osFS) List(dir string) ([]Entry, error) {
	found, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	return lo.Map(found, func(e os.DirEntry, _ int) Entry { return Entry{Name: e.Name(), IsDir: e.IsDir()} }), nil
}

func (osFS) SyncDir(dir string) error {
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}

func (osFS) Free(dir string) (int64, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return 0, &os.PathError{Op: "statfs", Path: dir, Err: err}
	}
	return int64(min(freeBytes(&stat), math.MaxInt64)), nil
}

// ReadOnly is OS, but it needs no right to write and refuses every change.
var ReadOnly FS = readOnlyFS{}

type readOnlyFS struct{ osFS }

func refuse(op Op, path string) error {
	return &os.PathError{Op: string(op), Path: path, Err: unix.EROFS}
}

func (readOnlyFS) Create(path string) (File, error) { return nil, refuse(OpCreate, path) }
func (readOnlyFS) Open(path string) (File, error)   { return openFile(path, os.O_RDONLY) }
func (readOnlyFS) Rename(from, _ string) error      { return refuse(OpRename, from) }
func (readOnlyFS) Remove(path string) error         { return refuse(OpRemove, path) }
func (readOnlyFS) Mkdir(path string) error          { return refuse(OpMkdir, path) }

type osFile struct {
	file *os.File
	fd   int // -1 once closed, so that a late write cannot reach another file

	direct     *direct
	cachedOnly bool // direct writes have been refused
}

func openFile(path string, flags int) (File, error) {
	f, err := os.OpenFile(path, flags, 0o600)
	if err != nil {
		return nil, err
	}
	return &osFile{file: f, fd: int(f.Fd())}, nil
}

func (f *osFile) ReadAt(p []byte, offset int64) (int, error) { return f.file.ReadAt(p, offset) }

func (f *osFile) Truncate(size int64) error {
	f.endDirect()
	return f.file.Truncate(size)
}

func (f *osFile) Close() error {
	f.endDirect()
	f.fd = -1
	return f.file.Close()
}

func (f *osFile) Size() (int64, error) {
	info, err := f.file.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// maxParts is IOV_MAX on Linux and macOS.
const maxParts = 1024

func (f *osFile) Write(offset int64, parts ...[]byte) error {
	f.endDirect()
	for len(parts) > 0 {
		n, err := unix.Pwritev(f.fd, parts[:min(len(parts), maxParts)], offset)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			return &os.PathError{Op: "write", Path: f.file.Name(), Err: err}
		}
		offset += int64(n)
		for len(parts) > 0 && n >= len(parts[0]) {
			n -= len(parts[0])
			parts = parts[1:]
		}
		if n > 0 { // a short write has ended inside a part
			parts = append([][]byte{parts[0][n:]}, parts[1:]...)
		}
	}
	return nil
}
