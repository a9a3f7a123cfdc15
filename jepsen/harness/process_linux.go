package harness

import "syscall"

// childAttributes has the kernel kill a child, even a paused one, when the
// test binary dies.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
