//go:build !linux

package vfs

import (
	"os"

	"golang.org/x/sys/unix"
)

// Sync uses F_FULLFSYNC on macOS, where a plain fsync leaves data in the drive's cache.
func (f *osFile) Sync() error { return f.file.Sync() }

func (f *osFile) Reserve(_, _ int64) {}

func reopenDirect(*os.File) *os.File { return nil }

func freeBytes(stat *unix.Statfs_t) uint64 { return stat.Bavail * uint64(stat.Bsize) }
