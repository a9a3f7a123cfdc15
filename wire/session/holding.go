package session

import (
	"iter"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
)

// holding is a delivery that the client has been sent and has not settled.
type holding struct {
	id       message.ID
	leg      *leg
	number   uint64 // among the leg's deliveries
	order    uint64 // among the consumer's
	priority uint8
	settled  bool
	// tx has acknowledged it, if set.
	tx *transaction
	// twin is a later holding with the same ID. Clients choose IDs, so they can repeat.
	twin *holding
}

// holdings finds a consumer's deliveries by message ID, which is all that clients quote.
type holdings struct {
	byID      map[message.ID]*holding
	lastOrder uint64
	// acknowledged is the latest acknowledged order of each priority.
	acknowledged [state.Priorities]uint64
}

func (s *holdings) empty() bool { return len(s.byID) == 0 }

func (s *holdings) add(h *holding) {
	s.lastOrder++
	h.order = s.lastOrder
	if s.byID == nil {
		s.byID = map[message.ID]*holding{}
	}
	last := s.byID[h.id]
	if last == nil {
		s.byID[h.id] = h
		return
	}
	for last.twin != nil {
		last = last.twin
	}
	last.twin = h
}

// unacknowledged returns the oldest holding with an ID that no transaction has taken.
func (s *holdings) unacknowledged(id message.ID) *holding {
	h := s.byID[id]
	for h != nil && h.tx != nil {
		h = h.twin
	}
	return h
}

func (s *holdings) noteAcknowledged(h *holding) {
	s.acknowledged[h.priority] = max(s.acknowledged[h.priority], h.order)
}

// remove does nothing the second time.
func (s *holdings) remove(h *holding) {
	if h.settled {
		return
	}
	h.settled = true
	switch before := s.byID[h.id]; {
	case before == h && h.twin == nil:
		delete(s.byID, h.id)
	case before == h:
		s.byID[h.id] = h.twin
	default:
		for before.twin != h {
			before = before.twin
		}
		before.twin = h.twin
	}
}

func (s *holdings) all() iter.Seq[*holding] {
	return func(yield func(*holding) bool) {
		for _, h := range s.byID {
			for ; h != nil; h = h.twin {
				if !yield(h) {
					return
				}
			}
		}
	}
}

func (s *holdings) oldest() (oldest *holding) {
	for h := range s.all() {
		if oldest == nil || h.order < oldest.order {
			oldest = h
		}
	}
	return oldest
}

// sort returns the holdings that a closing consumer has not seen, and those of
// which that cannot be told. A client's buffer hands out the highest priority
// first, so its last message speaks only for some of the others.
func (s *holdings) sort(seen Seen, lazy bool) (unseen, uncertain []*holding) {
	named := map[*holding]bool{}
	var last *holding
	for _, id := range seen.IDs {
		for last = s.unacknowledged(id); last != nil && named[last]; {
			last = last.twin
		}
		named[last] = true
	}
	for h := range s.all() {
		switch {
		case h.tx != nil || named[h]:
		case seen.Exact:
			unseen = append(unseen, h)
		case h.order < s.acknowledged[h.priority]:
		case last == nil || h.order > last.order && h.priority <= last.priority:
			unseen = append(unseen, h)
		case h.order < last.order && h.priority >= last.priority:
		case lazy:
			uncertain = append(uncertain, h)
		default:
			unseen = append(unseen, h)
		}
	}
	return unseen, uncertain
}
