// Package wait is how a test waits for a condition that nothing announces.
// It imports nothing of ours, so that the tests of every package can use it.
package wait

import (
	"context"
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
			t.Fatalf("timed out after %v waiting for: %s", Timeout, what)
		}
		time.Sleep(min(time.Millisecond+waited/10, 10*time.Millisecond))
	}
}

// Until polls at an interval, and reports whether the condition held before ctx ended. It is
// for the fault suite, where a time-out is a result to record and must not end the test.
func Until(ctx context.Context, interval time.Duration, condition func() bool) bool {
	for !condition() {
		select {
		case <-time.After(interval):
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// Context returns a context that ends after Timeout, or with the test.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Timeout)
	t.Cleanup(cancel)
	return ctx
}
