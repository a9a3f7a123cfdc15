package serve

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	kernelTimerSlack = 50 * time.Microsecond
	timerSlack       = time.Millisecond
)

// relaxTimers lets the kernel wake this process's sleeping threads up to a millisecond late. While any thread
// syncs, Go's monitor thread otherwise wakes over 10,000 times a second, which costs a busy node a
// fifth of its time. Messages seldom wait for a timer. A slack that the operator chose is left alone.
func relaxTimers() {
	if slack, err := unix.PrctlRetInt(unix.PR_GET_TIMERSLACK, 0, 0, 0, 0); err == nil && time.Duration(slack) == kernelTimerSlack {
		// It is refused in a build with cgo, which then only runs slower.
		_, _, _ = syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, uintptr(timerSlack), 0)
	}
}
