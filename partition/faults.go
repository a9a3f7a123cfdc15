//go:build faults

package partition

// Shrink has kilobytes of log bring about snapshots, and catch-ups from them. Call it before Open.
func Shrink() { defaultSnapshotBytes, defaultTrailingBytes = 96<<10, 32<<10 }

// Unfinished answers consensus.Survey.
func (m machine) Unfinished() int { return m.p.Stats().Unfinished }
