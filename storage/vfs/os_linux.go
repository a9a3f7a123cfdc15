package vfs

import (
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
