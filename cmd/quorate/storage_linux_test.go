package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/quoratemq/quorate/jepsen/harness"
)

func TestDirectWritesFollowTheSetting(t *testing.T) {
	for setting, want := range map[string]bool{"": true, "direct_writes = false\n": false} {
		node := harness.Start(t, harness.Options{Nodes: 1, Config: setting}).Nodes[0]
		var disk unix.Statfs_t
		noError(t, unix.Statfs(node.DataDir, &disk))
		if disk.Type != unix.EXT4_SUPER_MAGIC && disk.Type != unix.XFS_SUPER_MAGIC || os.Getpagesize() != 4096 {
			t.Skip("direct writes need ext4 or XFS, and 4 KiB pages")
		}
		runner{t, node.Address}.ok("", "send", "orders", "one")
		if got := holdsASegmentDirectly(t, node.Pid()); got != want {
			t.Errorf("with the settings %q, a segment is open for direct writes: %v", setting, got)
		}
	}
}

func holdsASegmentDirectly(t *testing.T, pid int) bool {
	t.Helper()
	descriptors, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	noError(t, err)
	for _, descriptor := range descriptors {
		// A socket may have closed since the listing.
		if target, _ := os.Readlink(descriptor); filepath.Ext(target) != ".seg" {
			continue
		}
		info, err := os.ReadFile(strings.Replace(descriptor, "/fd/", "/fdinfo/", 1))
		noError(t, err)
		var position, flags int
		_, err = fmt.Sscanf(string(info), "pos: %d\nflags: %o", &position, &flags)
		noError(t, err)
		if flags&unix.O_DIRECT != 0 {
			return true
		}
	}
	return false
}
