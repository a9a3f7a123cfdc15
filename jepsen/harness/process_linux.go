package harness

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// childAttributes has the kernel kill a child, even a paused one, when the
// test binary dies.
func childAttributes(group bool) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: group, Pdeathsig: syscall.SIGKILL}
}

// peerHasClosed looks past what a socket has yet to read.
func peerHasClosed(fd int) bool {
	ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}, 0)
	return ready > 0
}

// lowerThreadPriority is inherited by a process that the thread starts.
func lowerThreadPriority() {
	_ = unix.Setpriority(unix.PRIO_PROCESS, unix.Gettid(), 5) // fails only if it is lower already
}
