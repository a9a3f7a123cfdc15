//go:build faults

package storage

// Shrink makes segments a few kilobytes large. Call it before opening a store.
func Shrink() { defaultSegmentBytes = 96 << 10 }
