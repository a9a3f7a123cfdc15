package state

import (
	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
)

// A node with an old catalog may send to a partition that a destination has left.
// Nobody would look for those messages there, so the partition answers Gone. At first
// a tombstone says so. Tombstones cannot be kept for ever; once one has lapsed,
// the partition answers Gone for every destination that it has not been told of.

// retiredSweeps, a day, is how long a tombstone is kept.
const retiredSweeps = 24 * RememberedCleanups

// retirement is the tombstone of a destination that was deleted, or has moved to another partition.
type retirement struct{ version, at uint64 }

func (s *State) gone(d message.Destination) bool {
	if _, retired := s.retired[d]; retired || s.lapsed == 0 {
		return retired
	}
	if s.policies[d] != nil || d.Temporary() || d.Wildcard() {
		return false
	}
	if d.Kind == message.Queue {
		return s.named[d.Name] == nil
	}
	return len(s.topics[d.Name]) == 0
}

// Tombstones reports whether a destination has ever left, after which the leader must configure
// even those with default settings. lapsed is the highest version of a tombstone that is no longer kept.
func (x *Policies) Tombstones() (some bool, lapsed uint64) {
	s := (*State)(x)
	return len(s.retired) > 0 || s.lapsed > 0, s.lapsed
}

func (s *State) sweepRetired() {
	for d, r := range s.retired {
		if !s.aged(r.at, retiredSweeps) {
			continue
		}
		delete(s.retired, d)
		if s.entryVersion >= format.V2 {
			s.lapsed = max(s.lapsed, r.version)
		}
	}
}

func appendLapsed(dst []byte, s *State) []byte {
	if s.lapsed == 0 {
		return dst
	}
	return codec.AppendUint(dst, s.lapsed)
}

func readLapsed(r *codec.Reader, s *State) { s.lapsed = r.Uint() }
