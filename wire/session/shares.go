package session

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/partition/memory"
)

const (
	// largeSend is the size from which sends wait apart from the smaller ones.
	largeSend = 2 << 20
	// minSweep is how many shares of destinations there may be before the unused ones are first dropped.
	minSweep = 256
)

// share is the memory of the sends, from all of a node's connections, that may be held up for one reason: a partition
// that does not answer, or a destination that is full and blocks. They count as one holder, so however many
// producers there are, they leave memory for the sends that go elsewhere.
type share struct {
	small, large *memory.Holder
	// destination is empty in a partition's share. partition is zero if it is not known.
	destination message.Destination
	partition   uint32

	// full counts the connections that wait for the destination's capacity, of which there has been none since fullSince.
	full      atomic.Int32
	fullSince atomic.Pointer[time.Time]
	// orphaned is the bytes of commands that ended connections have left unanswered.
	orphaned atomic.Int64
}

func (s *share) blocks() bool { return s.destination.Name != "" }

// addWaiter counts a connection in full.
func (s *share) addWaiter() {
	if s.full.Load() == 0 {
		s.noteCapacity()
	}
	s.full.Add(1)
}

func (s *share) noteCapacity() { s.fullSince.Store(new(time.Now())) }

// fullFor reports whether sends have waited for so long, and the destination has had no capacity for any.
func (s *share) fullFor(d time.Duration) bool {
	return s.full.Load() > 0 && time.Since(*s.fullSince.Load()) > d
}

func (s *share) unused() bool { return s.small.Held()+s.large.Held() == 0 && s.full.Load() == 0 }

func (s *share) holderFor(size int) *memory.Holder {
	if size >= largeSend {
		return s.large
	}
	return s.small
}

// shares finds a node's shares. It is safe for concurrent use.
type shares struct {
	budget *memory.Budget
	// overdrawn is the one connection that may take memory beyond the budget; see intake.tryOwn.
	overdrawn atomic.Pointer[intake]

	mu           sync.Mutex
	partitions   map[uint32]*share
	destinations map[message.Destination]*share
	sweepAt      int
}

func newShares(budget *memory.Budget) *shares {
	return &shares{budget: budget, partitions: map[uint32]*share{}, destinations: map[message.Destination]*share{}}
}

// ofPartition takes zero for a request whose partition is not known.
func (all *shares) ofPartition(partition uint32) *share {
	all.mu.Lock()
	defer all.mu.Unlock()
	s := all.partitions[partition]
	if s == nil {
		s = &share{small: all.budget.Holder(memory.Sends), large: all.budget.Holder(memory.Sends), partition: partition}
		all.partitions[partition] = s
	}
	return s
}

// ofDestination is for a destination that blocks, or whose sends may be paced. All wildcards have one share, since any of their topics may block.
func (all *shares) ofDestination(d message.Destination, partition uint32) *share {
	if d.Wildcard() {
		d.Name, partition = ">", 0
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	s := all.destinations[d]
	if s == nil || s.partition != partition {
		if len(all.destinations) >= all.sweepAt {
			maps.DeleteFunc(all.destinations, func(_ message.Destination, s *share) bool { return s.unused() })
			all.sweepAt = max(2*len(all.destinations), minSweep)
		}
		s = &share{small: all.budget.LastingHolder(memory.Sends), large: all.budget.LastingHolder(memory.Sends), destination: d, partition: partition}
		all.destinations[d] = s
	}
	return s
}
