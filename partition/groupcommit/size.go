package groupcommit

import "time"

const (
	// EntryBytes is the size at which a log entry is closed. Raft replicates this size best.
	EntryBytes = 512 << 10
	// roundBytes bounds the commands of one round, whose entries share a sync.
	roundBytes = 4 * EntryBytes
)

// Sizer chooses the batch size of a round. If one round took a producer's whole window, the producer would be idle
// during the commit, and the disk while the producer refills the window. So a large round takes about half of the
// bytes in flight: one half commits while the other refills. On a slow disk the extra sync costs more than that saves.
type Sizer struct {
	waiting, last int // bytes of commands that wait, and in the last round
	// quickest is the shortest recent commit, which shows the cost of a sync whatever its size.
	quickest time.Duration
}

// Add counts bytes of commands that wait for a round.
func (s *Sizer) Add(bytes int) { s.waiting += bytes }

// Limit returns the bytes of commands at which the next round is closed.
func (s *Sizer) Limit() int {
	half := (s.waiting + s.last) / 2
	// A small remainder is not worth a round of its own.
	if s.quickest >= slowCommit || s.waiting < half+half/4 {
		return roundBytes
	}
	return min(max(half, EntryBytes), roundBytes)
}

// Proposed records the bytes that a round took.
func (s *Sizer) Proposed(bytes int) { s.waiting, s.last = s.waiting-bytes, bytes }

// Committed records how long that round took.
func (s *Sizer) Committed(took time.Duration) {
	if s.last > 0 {
		s.quickest = min(took, s.quickest+max(s.quickest, time.Millisecond)/8)
	}
}
