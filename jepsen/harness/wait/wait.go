// Package wait is how a test waits for a condition that nothing announces.
// It imports nothing of ours, so that the tests of every package can use it.
package wait

import (
	"testing"
	"time"
)

// Timeout is long enough for any step of a test on an overloaded machine.
const Timeout = 90 * time.Second

// For polls, on the caller's goroutine, until the condition holds. It fails the test after Timeout.
func For(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for start := time.Now(); !condition(); {
		waited := time.Since(start)
		if waited > Timeout {
			t.Fatalf("waited %v in vain for: %s", Timeout, what)
		}
		time.Sleep(min(time.Millisecond+waited/10, 10*time.Millisecond))
	}
}
