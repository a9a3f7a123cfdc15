// Package clock is the seam through which a node reads the time of day where
// that decides something. A build with the tag "faults" can make it jump;
// intervals are measured on the monotonic clock, and do not pass through here.
package clock
