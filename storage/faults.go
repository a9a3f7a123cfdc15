//go:build faults

package storage

// Shrink has kilobytes of log seal a segment. Call it before opening a store.
func Shrink() { defaultSegmentBytes = 96 << 10 }
