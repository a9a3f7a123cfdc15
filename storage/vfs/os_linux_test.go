package vfs

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestFreeSpaceIsCountedInFragments(t *testing.T) {
	for _, stat := range []unix.Statfs_t{{Bavail: 10, Bsize: 1 << 20, Frsize: 4096}, {Bavail: 10, Bsize: 4096}} {
		if got := freeBytes(&stat); got != 40960 {
			t.Errorf("10 free blocks with Bsize %d and Frsize %d are %d bytes, want 40960", stat.Bsize, stat.Frsize, got)
		}
	}
}
