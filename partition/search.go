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
	// maxShared bounds the matches, per priority, that a queue's searches get from each other's scans.
	maxShared = 1 << 20
	// A queue's searches check their deadline after work that is estimated at clockInterval. So they always make some
	// progress. readCost is the estimate for one message, and passCost for one search that a scan passes.
	clockInterval, readCost, passCost = 16 * time.Microsecond, 500 * time.Nanosecond, 5 * time.Nanosecond
	// maxSharingCost bounds what one message's read spends on the selectors of other searches. Those beyond it are
	// left behind, and read the message themselves.
	maxSharingCost = 5 * time.Millisecond
	// maxRevisits bounds the work of telling a queue's searches which messages have returned.
	maxRevisits = 1 << 16
)

// search finds the messages that match one consumer's selector. It keeps a cursor per priority level, so a
// message that does not match is read once, however long it stays in the queue. Searches share their reads: a
// scan that passes another search's cursor also tests that selector, and moves that cursor along.
type search struct {
	selector *selector.Selector
	indexed  *selector.Entry[*search]
	levels   [state.Priorities]searchLevel
	scratch  message.Message
	examined int // messages that it has read itself
	// leftBehind says that this search cannot go on sharing the scan under way.
	leftBehind bool
}

type searchLevel struct {
	cursor state.SortKey
	// candidates lie behind the cursor, in order: matches, and messages that have returned.
	candidates []candidate
}

type candidate struct {
	key     state.SortKey
	matched bool // else not examined yet
}

func newSearch(compiled *selector.Selector) *search {
	s := &search{selector: compiled}
	for level := range s.levels {
		s.levels[level].cursor = state.LevelStart(level)
	}
	return s
}

// revisit notes that a message is ready again, with a key that the cursor may have passed.
func (s *search) revisit(key state.SortKey) {
	level := &s.levels[key.Level()]
	if key >= level.cursor {
		return
	}
	switch at, known := level.position(key); {
	case known:
	case len(level.candidates) < maxCandidates:
		level.candidates = slices.Insert(level.candidates, at, candidate{key: key})
	default:
		level.cursor, level.candidates = min(key, level.candidates[0].key), nil
	}
}

// requeue notes that a message is ready again.
func (q *queueReceivers) requeue(key state.SortKey) {
	if len(q.selective) > 0 {
		q.requeued = append(q.requeued, key)
	}
}

// revisitRequeued tells the searches of the messages that are ready again. If there are many of both, the searches go
// back to the first of them, and share one scan from there.
func (q *queueReceivers) revisitRequeued() {
	keys := q.requeued
	if q.requeued = nil; len(keys) == 0 {
		return
	}
	revisit := (*search).revisit
	if slices.Sort(keys); len(keys)*len(q.selective) > maxRevisits {
		keys, revisit = slices.CompactFunc(keys, func(a, b state.SortKey) bool { return a.Level() == b.Level() }), (*search).rewind
	}
	for _, f := range q.selective {
		for _, key := range keys {
			revisit(f.search, key)
		}
	}
}

// rewind moves a cursor back to a key, if it has passed that.
func (s *search) rewind(key state.SortKey) {
	if level := &s.levels[key.Level()]; key < level.cursor {
		at, _ := level.position(key)
		level.cursor, level.candidates = key, level.candidates[:at]
	}
}

func (l *searchLevel) position(key state.SortKey) (at int, known bool) {
	return slices.BinarySearchFunc(l.candidates, key, func(c candidate, p state.SortKey) int { return cmp.Compare(c.key, p) })
}

// searchClock is the time that one queue's searches have in one round.
type searchClock struct {
	deadline  time.Time
	unchecked time.Duration // the estimated work since it read the clock
	late      bool
}

func (c *searchClock) spend(cost time.Duration) {
	if c.unchecked += cost; c.unchecked >= clockInterval {
		c.unchecked, c.late = 0, c.late || time.Now().After(c.deadline)
	}
}

// searchStep is the work of one search in one round.
type searchStep struct {
	state    *state.State
	bodies   bodyStore
	receiver *receiver
	want     int
	// occupied says which priority levels have ready messages.
	occupied *[state.Priorities]bool
	// taken holds the messages chosen in this round, for any consumer.
	taken map[state.SortKey]struct{}
	// groups says which receiver got each message group in this round. If a later message of the group went to
	// another consumer, it would overtake the first whenever the first grant failed.
	groups map[uint32]*receiver
	*searchClock

	found []state.SortKey
}

func (h *searchStep) over() bool { return h.late || len(h.found) == h.want }

func (h *searchStep) take(r state.Record) {
	if _, taken := h.taken[r.SortKey]; taken {
		return
	}
	if r.Group != 0 {
		if owner := h.groups[r.Group]; owner != nil && owner != h.receiver {
			return
		}
		h.groups[r.Group] = h.receiver
	}
	h.taken[r.SortKey] = struct{}{}
	h.found = append(h.found, r.SortKey)
}

// find returns up to h.want matches in queue order. It is incomplete if time ran out.
func (s *search) find(h searchStep) (keys []state.SortKey, complete bool) {
	for level := 0; level < state.Priorities && !h.over(); level++ {
		if !h.occupied[level] {
			s.levels[level].candidates = nil
			continue
		}
		s.recheck(&h, &s.levels[level])
		s.scan(&h, level)
	}
	return h.found, !h.late
}

// recheck takes a level's candidates that can be delivered now, and forgets those that have gone or do not match.
func (s *search) recheck(h *searchStep, level *searchLevel) {
	kept, seen := 0, 0
	for ; seen < len(level.candidates) && !h.over(); seen++ {
		c := level.candidates[seen]
		r, ready, busy := h.state.Consumers.Peek(h.receiver.consumer, c.key)
		// Only work that will not be repeated counts towards the deadline. Otherwise many matches whose groups are
		// busy would use up every round.
		if !ready || !c.matched {
			h.spend(readCost)
		}
		if c.matched = ready && (c.matched || s.read(h, r) && h.matches(s, &s.scratch)); !c.matched {
			continue
		}
		if level.candidates[kept], kept = c, kept+1; !busy {
			h.take(r)
		}
	}
	// Closing the gap from the front leaves a long tail where it is.
	copy(level.candidates[seen-kept:], level.candidates[:kept])
	level.candidates = level.candidates[seen-kept:]
}

// scan reads the messages after a level's cursor, and moves that cursor and those that it passes.
func (s *search) scan(h *searchStep, number int) {
	level, q := &s.levels[number], h.receiver.queue
	start := level.cursor
	for r := range h.state.Queues.Ready(q.id, start) {
		if r.SortKey.Level() != number || h.over() || len(level.candidates) >= maxCandidates {
			break
		}
		level.cursor = r.SortKey + 1
		if h.spend(readCost); s.read(h, r) {
			s.distribute(h, r, start)
		}
	}
	if level.cursor == start {
		return
	}
	h.spend(time.Duration(len(q.selective)) * passCost)
	for _, f := range q.selective {
		if other := &f.search.levels[number]; f.search.sharesScan(other, start, level.cursor) {
			other.cursor = level.cursor
		}
		f.search.leftBehind = false
	}
}

// sharesScan reports whether a scan between two keys has passed this level's cursor, and so moves it.
func (s *search) sharesScan(level *searchLevel, from, to state.SortKey) bool {
	return from <= level.cursor && level.cursor <= to && !s.leftBehind
}

// distribute makes the message that was just read a candidate of each search that it matches and that shares
// the scan from start.
func (s *search) distribute(h *searchStep, r state.Record, start state.SortKey) {
	q, match := h.receiver.queue, candidate{key: r.SortKey, matched: true}
	var shared time.Duration
	for other := range q.searches.Candidates(&s.scratch) {
		level := &other.levels[r.SortKey.Level()]
		if other != s && !other.sharesScan(level, start, r.SortKey) {
			continue
		}
		switch shared += other.selector.Cost(&s.scratch); {
		case other != s && shared > maxSharingCost:
			level.cursor, other.leftBehind = r.SortKey, true
		case !other.selector.Matches(&s.scratch):
		case other == s:
			level.candidates = append(level.candidates, match)
			if _, ready, busy := h.state.Consumers.Peek(h.receiver.consumer, r.SortKey); ready && !busy {
				h.take(r)
			}
		case len(level.candidates) < min(maxCandidates, maxShared/len(q.selective)):
			level.candidates = append(level.candidates, match)
		default:
			level.cursor, other.leftBehind = r.SortKey, true
		}
	}
	h.spend(shared)
}

// read decodes a message's head into scratch, and reports whether the message may be delivered.
func (s *search) read(h *searchStep, r state.Record) bool {
	s.examined++
	// A ready message's body is never freed, so a failed read has stopped the replica.
	head, err := h.bodies.readPart(r.Body)
	ok := err == nil && s.scratch.Decode(head) == nil
	s.scratch.Body = nil // or an idle search would pin an entry
	q := h.receiver.queue
	return ok && (len(q.suspended) == 0 || !q.withholds(h.state.Bodies.TopicOf(r, s.scratch.Destination)))
}

func (h *searchStep) matches(s *search, m *message.Message) bool {
	defer h.spend(s.selector.Cost(m))
	return s.selector.Matches(m)
}

// occupiedLevels says which priority levels of a queue have ready messages.
func occupiedLevels(st *state.State, queue state.QueueID) (occupied [state.Priorities]bool) {
	for level := range occupied {
		for r := range st.Queues.Ready(queue, state.LevelStart(level)) {
			occupied[r.SortKey.Level()] = true
			break
		}
	}
	return occupied
}

// progress reports whether a match is ready, and whether any ready message is still to be examined.
func (s *search) progress(st *state.State, f *receiver) (matched, searching bool) {
	for number, level := range s.levels {
		for _, c := range level.candidates {
			if _, ready, _ := st.Consumers.Peek(f.consumer, c.key); ready {
				matched, searching = matched || c.matched, searching || !c.matched
				break
			}
		}
		for r := range st.Queues.Ready(f.queue.id, level.cursor) {
			searching = searching || r.SortKey.Level() == number
			break
		}
	}
	return matched, searching
}
