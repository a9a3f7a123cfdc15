package session

import (
	"cmp"
	"iter"
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
)

// holding is a delivery that the client has been sent and has not settled.
type holding struct {
	id        message.ID
	leg       *leg
	number    uint64 // among the leg's deliveries
	order     uint64 // among the consumer's
	priority  uint8
	repeat    bool // it has been delivered before
	settled   bool
	suspicion state.Suspicion
	// lapsed says that it passed its ack_timeout, and its partition has taken it back.
	lapsed bool
	clock  *ackClock // nil unless its thread is timed
	// tx has acknowledged it, if set.
	tx *transaction
	// previous and next are its ring of twins. Until it has one, next follows it in its lineup.
	previous, next *holding
}

// holdings finds a consumer's deliveries by message ID, which is all that clients quote.
type holdings struct {
	// staged are those that a transaction has acknowledged, and free the rest.
	free, staged lineup
	count        int
	lastOrder    uint64
	lastStaged   *holding
	// acknowledged is the latest acknowledged order of each priority.
	acknowledged [state.Priorities]uint64
}

func (s *holdings) empty() bool { return s.count == 0 }

func (s *holdings) add(h *holding) {
	s.count++
	s.lastOrder++
	h.order = s.lastOrder
	s.free.add(h)
}

// find returns the oldest holding with an ID, or nil.
func (s *holdings) find(id message.ID) *holding { return cmp.Or(s.staged.find(id), s.free.find(id)) }

// unacknowledged returns the oldest holding with an ID that no transaction has taken.
func (s *holdings) unacknowledged(id message.ID) *holding { return s.free.find(id) }

// stage gives an unacknowledged holding to a transaction.
func (s *holdings) stage(h *holding, tx *transaction) {
	s.free.remove(h)
	s.staged.add(h)
	s.lastStaged = h
	if h.clock != nil {
		h.noteReached()
	}
	h.tx, tx.acks = tx, append(tx.acks, h)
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
	s.count--
	if h.clock != nil {
		h.noteReached()
	}
	if h.tx != nil {
		s.staged.remove(h)
	} else {
		s.free.remove(h)
	}
}

// all yields the holdings, which must not change meanwhile.
func (s *holdings) all() iter.Seq[*holding] {
	return func(yield func(*holding) bool) {
		_ = s.staged.each(yield) && s.free.each(yield)
	}
}

// sort returns the holdings that a closing consumer has not seen, and those of
// which that cannot be told. A client's buffer hands out the highest priority
// first, so its last message speaks only for some of the others.
func (s *holdings) sort(seen Seen, lazy bool) (unseen, uncertain []*holding) {
	// After a rollback a client still names the message that it saw last, though
	// the copy that it holds by then is an unseen redelivery.
	if !seen.Exact && s.lastStaged != nil && s.lastStaged.settled && slices.Contains(seen.IDs, s.lastStaged.id) {
		seen.IDs = nil
	}
	named := map[*holding]bool{}
	latest := map[message.ID]*holding{}
	free := s.free.indexAll()
	var last *holding
	for _, id := range seen.IDs {
		if twin, again := latest[id]; again {
			last = free.after(twin)
		} else {
			last = free[id]
		}
		named[last], latest[id] = true, last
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
