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
	// maxCarried bounds what a queue's searches remember, per priority, from each other's reading.
	maxCarried = 1 << 20
	// clockStride is how many steps a search takes between looks at the clock.
	// A search always gets to its next look, so it cannot be starved.
	clockStride = 32
)

// search finds one consumer's matches. It keeps a cursor per priority, so a
// message that does not match is read once, however long it stays in the queue.
// A search takes along the others whose cursors it passes, so that they share that read.
type search struct {
	selector *selector.Selector
	lanes    [state.Priorities]searchLane
	scratch  message.Message
	examined int // messages that it has read itself
	steps    int // since it looked at the clock
	// dropped says that the scan under way has left this search behind.
	dropped bool
}

type searchLane struct {
	cursor state.SortKey
	// candidates lie behind the cursor, in order: matches, and messages that have returned.
	candidates []candidate
}

type candidate struct {
	place   state.SortKey
	matched bool // else not examined yet
}

func newSearch(compiled *selector.Selector) *search {
	s := &search{selector: compiled}
	for lane := range s.lanes {
		s.lanes[lane].cursor = state.LevelStart(lane)
	}
	return s
}

// revisit notes that a message is ready again at a place that the cursor may have passed.
func (s *search) revisit(place state.SortKey) {
	lane := &s.lanes[place.Level()]
	if place >= lane.cursor {
		return
	}
	at, known := slices.BinarySearchFunc(lane.candidates, place, func(c candidate, p state.SortKey) int {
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
	// occupied says which lanes have ready messages.
	occupied *[state.Priorities]bool
	// taken holds the places chosen in this round, for any consumer.
	taken map[state.SortKey]struct{}
	// groups says for whom each group was chosen in this round. Were a later message offered to
	// another consumer, it would overtake the first whenever that grant came to nothing.
	groups   map[uint32]*feed
	deadline time.Time

	found []state.SortKey
	late  bool
}

func (h *hunt) over() bool { return h.late || len(h.found) == h.want }

func (h *hunt) take(r state.Record) {
	if _, taken := h.taken[r.SortKey]; taken {
		return
	}
	if r.Group != 0 {
		if owner := h.groups[r.Group]; owner != nil && owner != h.feed {
			return
		}
		h.groups[r.Group] = h.feed
	}
	h.taken[r.SortKey] = struct{}{}
	h.found = append(h.found, r.SortKey)
}

// find returns up to h.want matches in queue order. It is incomplete if time ran out.
func (s *search) find(h hunt) (places []state.SortKey, complete bool) {
	for lane := 0; lane < state.Priorities && !h.over(); lane++ {
		if !h.occupied[lane] {
			s.lanes[lane].candidates = nil
			continue
		}
		s.review(&h, &s.lanes[lane])
		s.scan(&h, lane)
	}
	return h.found, !h.late
}

// review offers a lane's candidates, and forgets those that have gone or do not match.
func (s *search) review(h *hunt, lane *searchLane) {
	kept, seen := 0, 0
	for ; seen < len(lane.candidates) && !h.over(); seen++ {
		c := lane.candidates[seen]
		r, ready, busy := h.p.state.Consumers.Peek(h.feed.consumer, c.place)
		// Only what will not be done again counts, or a long line of busy matches would use up every round.
		if !ready || !c.matched {
			s.step(h)
		}
		if c.matched = ready && (c.matched || s.read(h, r) && s.selector.Matches(&s.scratch)); !c.matched {
			continue
		}
		if lane.candidates[kept], kept = c, kept+1; !busy {
			h.take(r)
		}
	}
	// Closing the gap from the front leaves a long tail where it is.
	copy(lane.candidates[seen-kept:], lane.candidates[:kept])
	lane.candidates = lane.candidates[seen-kept:]
}

// scan moves a lane's cursor over messages that it has not seen, and with it the cursors that it meets.
func (s *search) scan(h *hunt, number int) {
	lane, q := &s.lanes[number], h.feed.queue
	start := lane.cursor
	for r := range h.p.state.Queues.Ready(q.id, start) {
		if r.SortKey.Level() != number || h.over() || len(lane.candidates) >= maxCandidates {
			break
		}
		lane.cursor = r.SortKey + 1
		if s.step(h); s.read(h, r) {
			s.sort(h, r, start)
		}
	}
	if lane.cursor == start {
		return
	}
	for _, f := range q.selective {
		if other := &f.search.lanes[number]; f.search.carried(other, start, lane.cursor) {
			other.cursor = lane.cursor
		}
		f.search.dropped = false
	}
}

// carried reports whether a scan that has come from one place to another has taken a lane of s along.
func (s *search) carried(lane *searchLane, from, to state.SortKey) bool {
	return from <= lane.cursor && lane.cursor <= to && !s.dropped
}

// sort makes the message that was just read a candidate of the searches that it matches, in a scan from start.
func (s *search) sort(h *hunt, r state.Record, start state.SortKey) {
	q, match := h.feed.queue, candidate{place: r.SortKey, matched: true}
	for other := range q.searches.Candidates(&s.scratch) {
		lane := &other.lanes[r.SortKey.Level()]
		if other != s && !other.carried(lane, start, r.SortKey) {
			continue
		}
		switch s.step(h); {
		case !other.selector.Matches(&s.scratch):
		case other == s:
			lane.candidates = append(lane.candidates, match)
			if _, _, busy := h.p.state.Consumers.Peek(h.feed.consumer, r.SortKey); !busy {
				h.take(r)
			}
		case len(lane.candidates) < min(maxCandidates, maxCarried/len(q.selective)):
			lane.candidates = append(lane.candidates, match)
		default:
			lane.cursor, other.dropped = r.SortKey, true
		}
	}
}

// read decodes a message's head into scratch, and reports whether the message may be delivered.
func (s *search) read(h *hunt, r state.Record) bool {
	s.examined++
	// A ready message's body is never freed, so a failed read has stopped the replica.
	head, err := h.p.readPart(r.Body)
	ok := err == nil && s.scratch.Decode(head) == nil
	s.scratch.Body = nil // or an idle search would pin an entry
	q := h.feed.queue
	return ok && (len(q.suspended) == 0 || !q.withholds(h.p.state.Bodies.TopicOf(r, s.scratch.Destination)))
}

func (s *search) step(h *hunt) {
	if s.steps++; s.steps == clockStride {
		s.steps, h.late = 0, h.late || time.Now().After(h.deadline)
	}
}

// occupiedLanes says which priorities of a queue have ready messages.
func occupiedLanes(st *state.State, queue state.QueueID) (occupied [state.Priorities]bool) {
	for lane := range occupied {
		for r := range st.Queues.Ready(queue, state.LevelStart(lane)) {
			occupied[r.SortKey.Level()] = true
			break
		}
	}
	return occupied
}

// progress reports whether a match is ready, and whether any ready message is still to be examined.
func (s *search) progress(st *state.State, f *feed) (matched, searching bool) {
	for number, lane := range s.lanes {
		for _, c := range lane.candidates {
			if _, ready, _ := st.Consumers.Peek(f.consumer, c.place); ready {
				matched, searching = matched || c.matched, searching || !c.matched
				break
			}
		}
		for r := range st.Queues.Ready(f.queue.id, lane.cursor) {
			searching = searching || r.SortKey.Level() == number
			break
		}
	}
	return matched, searching
}
