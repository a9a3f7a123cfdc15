package vfs

import (
	"math"

	"golang.org/x/sys/unix"
)

// DescriptorLimit returns how many file descriptors the process may have. Go has raised that to the hard limit.
func DescriptorLimit() int {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}
