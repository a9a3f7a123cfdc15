//go:build !faults

package partition

// auditor does nothing in a release build; see faults.go.
type auditor struct{}

func (auditor) afterEntry(*machine, uint64) {}
func (auditor) check(*machine, string)      {}
