//go:build !faults

package consensus

// enrol does something only in a build for fault tests.
func (*Group) enrol() {}
