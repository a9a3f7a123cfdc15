//go:build faults

package partition

// Shrink makes a few kilobytes of log enough for a snapshot, and for a follower to need one. Call it before
// Open.
func Shrink() { defaultSnapshotBytes, defaultTrailingBytes = 96<<10, 32<<10 }

// Unfinished answers consensus.Survey.
func (m *machine) Unfinished() int { return Queries{m}.Stats().Unfinished }
