// Package clock is the seam through which a node reads the time of day where
// that decides something. A build with the tag "faults" can make it jump;
// intervals are measured on the monotonic clock, and a jump does not reach them.
// It also has the waits of loops: a pause, and a common beat for periodic work.
package clock
