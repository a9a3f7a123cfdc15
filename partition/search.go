package partition

import (
	"cmp"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/selector"
	"github.com/quoratemq/quorate/fsm/state"
)

const (
	// maxCandidates bounds what a search remembers per priority.
	maxCandidates = state.GroupLookahead
	// clockStride is how many messages are examined between looks at the clock.
	// A search always gets to its next look, so it cannot be starved.
	clockStride = 32
)

// search finds one consumer's matches. It keeps a cursor per priority, so a
// message that does not match is read once, however long it stays in the queue.
type search struct {
	selector *selector.Selector
	lanes    [state.Priorities]searchLane
	scratch  message.Message
	examined int
}

type searchLane struct {
	cursor state.Place
	// candidates lie behind the cursor, in order: matches, and messages that have returned.
	candidates []candidate
}

type candidate struct {
	place   state.Place
	matched bool // else not examined yet
}

func newSearch(compiled *selector.Selector) *search {
	s := &search{selector: compiled}
	for lane := range s.lanes {
		s.lanes[lane].cursor = state.LaneStart(lane)
	}
	return s
}

// revisit notes that a message is ready again at a place that the cursor may have passed.
func (s *search) revisit(place state.Place) {
	lane := &s.lanes[place.Lane()]
	if place >= lane.cursor {
		return
	}
	at, known := slices.BinarySearchFunc(lane.candidates, place, func(c candidate, p state.Place) int {
		return cmp.Compare(c.place, p)
	})
	switch {
	case known:
	case len(lane.candidates) < maxCandidates:
		lane.candidates = slices.Insert(lane.candidates, at, candidate{place: place})
	default:
		lane.cursor, lane.candidates = min(place, lane.candidates[0].place), nil
	}
}

// hunt is one step of a search.
type hunt struct {
	p    *Partition
	feed *feed
	want int
	// taken holds the places chosen in this round, for any consumer.
	taken map[state.Place]struct{}
	// groups says for whom each group was chosen in this round. Were a later message offered to
	// another consumer, it would overtake the first whenever that grant came to nothing.
	groups   map[uint32]*feed
	deadline time.Time

	found []state.Place
	late  bool
}

func (h *hunt) over() bool { return h.late || len(h.found) == h.want }

func (h *hunt) take(r state.Record) {
	if _, taken := h.taken[r.Place]; taken {
		return
	}
	if r.Group != 0 {
		if owner := h.groups[r.Group]; owner != nil && owner != h.feed {
			return
		}
		h.groups[r.Group] = h.feed
	}
	h.taken[r.Place] = struct{}{}
	h.found = append(h.found, r.Place)
}

// find returns up to h.want matches in queue order. It is incomplete if time ran out.
func (s *search) find(h hunt) (places []state.Place, complete bool) {
	for lane := 0; lane < state.Priorities && !h.over(); lane++ {
		s.review(&h, &s.lanes[lane])
		s.scan(&h, lane)
	}
	return h.found, !h.late
}

// review offers a lane's candidates, and forgets those that have gone or do not match.
func (s *search) review(h *hunt, lane *searchLane) {
	kept := lane.candidates[:0]
	for i, c := range lane.candidates {
		if h.over() {
			kept = append(kept, lane.candidates[i:]...)
			break
		}
		r, ready, busy := h.p.state.Offer(h.feed.consumer, c.place)
		if !ready || !c.matched && !s.matches(h, r) {
			continue
		}
		if kept = append(kept, candidate{place: c.place, matched: true}); !busy {
			h.take(r)
		}
	}
	lane.candidates = kept
}

// scan moves a lane's cursor over messages that it has not seen.
func (s *search) scan(h *hunt, number int) {
	lane := &s.lanes[number]
	for r := range h.p.state.Ready(h.feed.queue.id, lane.cursor) {
		if r.Place.Lane() != number || h.over() || len(lane.candidates) >= maxCandidates {
			return
		}
		if lane.cursor = r.Place + 1; !s.matches(h, r) {
			continue
		}
		lane.candidates = append(lane.candidates, candidate{place: r.Place, matched: true})
		if _, _, busy := h.p.state.Offer(h.feed.consumer, r.Place); !busy {
			h.take(r)
		}
	}
}

func (s *search) matches(h *hunt, r state.Record) bool {
	if s.examined++; s.examined%clockStride == 0 && time.Now().After(h.deadline) {
		h.late = true
	}
	// A ready message's body is never freed, so a failed read has stopped the replica.
	head, err := h.p.readPart(r.Body)
	matched := err == nil && s.scratch.Decode(head) == nil && s.selector.Matches(&s.scratch)
	s.scratch.Body = nil // or an idle search would pin an entry
	return matched
}

// progress reports whether a match is ready, and whether any ready message is still to be examined.
func (s *search) progress(st *state.State, f *feed) (matched, searching bool) {
	for number, lane := range s.lanes {
		for _, c := range lane.candidates {
			if _, ready, _ := st.Offer(f.consumer, c.place); ready {
				matched, searching = matched || c.matched, searching || !c.matched
				break
			}
		}
		for r := range st.Ready(f.queue.id, lane.cursor) {
			searching = searching || r.Place.Lane() == number
			break
		}
	}
	return matched, searching
}
