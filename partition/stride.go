package partition

import "time"

// Senders with a window wait while all of it commits, and the disks wait while they fill it
// again. In two halves, one commits while the other fills. So a large round takes about half
// of what is under way, unless commits are so slow that a second costs more than it saves.

// stride sizes rounds. The partition's mutex guards it.
type stride struct {
	waiting, last int // bytes of commands in the inbox, and in the last round
	// quickest is the shortest recent commit, which shows what one costs whatever its size.
	quickest time.Duration
}

// limit returns the bytes of commands at which the next round is closed.
func (s *stride) limit() int {
	half := (s.waiting + s.last) / 2
	// A few commands are not worth leaving behind.
	if s.quickest >= slowCommit || s.waiting < half+half/4 {
		return roundBytes
	}
	return min(max(half, entryBytes), roundBytes)
}

func (s *stride) propose(bytes int) { s.waiting, s.last = s.waiting-bytes, bytes }

func (s *stride) commit(took time.Duration) {
	if s.last > 0 {
		s.quickest = min(took, s.quickest+max(s.quickest, time.Millisecond)/8)
	}
}
