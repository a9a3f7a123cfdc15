//go:build !linux

package harness

import "syscall"

// childAttributes cannot tie a child to its parent. Here a node relies on --stop-on-eof to notice that
// the test binary has died.
func childAttributes(group bool) *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: group} }

// peerHasClosed cannot be told here without reading.
func peerHasClosed(int) bool { return false }

// lowerThreadPriority does nothing, since here only a whole process has a priority.
func lowerThreadPriority() {}
