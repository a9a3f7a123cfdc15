// Package clock is the seam through which a node reads the time of day where
// that decides something. A build with the tag "faults" can make it jump;
// intervals are measured on the monotonic clock, and a jump does not reach them.
// It also gives periodic work a common beat.
package clock
