package vfs

import (
	"cmp"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func (f *osFile) Sync() error {
	for {
		err := unix.Fdatasync(f.fd)
		if err == nil {
			return nil
		}
		if !errors.Is(err, unix.EINTR) {
			return &os.PathError{Op: "sync", Path: f.file.Name(), Err: err}
		}
	}
}

func (f *osFile) Reserve(offset, length int64) {
	_ = unix.Fallocate(f.fd, 0, offset, length) // a full disk is reported by the write
}

// reopenDirect returns the same file, opened to bypass the system's cache, or nil. Only
// these file systems are known to keep such writes coherent with cached reads beside them.
func reopenDirect(cached *os.File) *os.File {
	if os.Getpagesize() != Block {
		return nil
	}
	var stat unix.Statfs_t
	if unix.Fstatfs(int(cached.Fd()), &stat) != nil || stat.Type != unix.EXT4_SUPER_MAGIC && stat.Type != unix.XFS_SUPER_MAGIC {
		return nil
	}
	f, err := os.OpenFile(cached.Name(), os.O_WRONLY|unix.O_DIRECT, 0)
	if err != nil {
		return nil
	}
	// The name may have passed to another file.
	was, errWas := cached.Stat()
	is, errIs := f.Stat()
	if errWas != nil || errIs != nil || !os.SameFile(was, is) {
		_ = f.Close()
		return nil
	}
	return f
}

// freeBytes counts in fragments. Bsize is only the best size for a transfer, which
// can be far larger on FUSE and network file systems. Frsize is 0 where one does not set it.
func freeBytes(stat *unix.Statfs_t) uint64 {
	return stat.Bavail * uint64(cmp.Or(stat.Frsize, stat.Bsize))
}
