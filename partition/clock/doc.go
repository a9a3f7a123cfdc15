// Package clock is where a node reads the wall clock (the time of day) when a decision depends on it. A build
// with the tag "faults" can make that clock jump. Intervals use the monotonic clock, which never jumps.
// The package also has the waits that loops share: Sleep, Backoff and the aligned timer Next.
package clock
