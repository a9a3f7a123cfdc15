//go:build !linux

package harness

import "syscall"

// childAttributes is empty: here a node relies on --stop-on-eof to notice that
// the test binary has died.
func childAttributes() *syscall.SysProcAttr { return nil }

// peerHasClosed cannot be told here without reading.
func peerHasClosed(int) bool { return false }

// lowerThreadPriority does nothing, since here only a whole process has a priority.
func lowerThreadPriority() {}
