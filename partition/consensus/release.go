//go:build !faults

package consensus

// register does something only in a build for fault tests.
func (*Group) register() {}
