package state

import (
	"cmp"
	"maps"
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/dedup"
	"github.com/quoratemq/quorate/fsm/format"
)

const (
	// RememberedProducers is how many named producers a partition remembers at least, and half of the most.
	RememberedProducers = 1 << 15
	// maxStoredRanges is how many runs of numbers are remembered for one of them. Clients repeat only their last sends.
	maxStoredRanges = 16
)

// ProducerID names a sequence of sends that does not belong to a connection. Zero is none.
type ProducerID = dedup.Digest

// NewProducerID returns the ID of the sends that a user's producer addresses to a destination.
func NewProducerID(user, producer, destination string) ProducerID {
	return dedup.Sum(append(codec.AppendString(codec.AppendString(nil, user), producer), destination...))
}

// producers remembers which numbers of each named producer were stored. Such a producer states no floor, and may use one
// sequence for several destinations, so a gap says nothing. Only a number that is known to be stored is a repeat.
//
// A producer moves to recent with each send. When that is full, and every RememberedCleanups, it replaces older.
type producers struct{ recent, older map[ProducerID][]Range }

func newProducers() producers {
	return producers{recent: map[ProducerID][]Range{}, older: map[ProducerID][]Range{}}
}

func (ps *producers) count() int { return len(ps.recent) + len(ps.older) }

func (ps *producers) age() { ps.recent, ps.older = map[ProducerID][]Range{}, ps.recent }

// storeOnce calls store unless the number has been stored. So the repeat of a send that was refused is tried anew.
func (ps *producers) storeOnce(n *Numbering, store func() Status) (status Status, repeat bool) {
	stored, recent := ps.recent[n.Producer]
	if !recent {
		stored = ps.older[n.Producer]
	}
	if covers(stored, n.Sequence) {
		return OK, true
	} else if status := store(); status != OK {
		return status, false
	}
	if !recent {
		if delete(ps.older, n.Producer); len(ps.recent) >= RememberedProducers {
			ps.age()
		}
	}
	if len(stored) == maxStoredRanges && stored[maxStoredRanges-1].Last != n.Sequence-1 {
		stored = slices.Delete(stored, 0, 1)
	}
	ps.recent[n.Producer] = Extend(stored, n.Sequence)
	return OK, false
}

// Recall asks whether a name is remembered, and answers InUse if so. Such names share the time and the bound of producers.
// A node adds the name of a consumer whose socket broke, so that the consumer's return can be told from a restart.
type Recall struct {
	Name ProducerID
	Add  bool
}

func (c *Recall) code(f *codec.Coder) {
	f.Require(format.V2)
	codeProducerID(&c.Name, f)
	f.Fields(&c.Add)
}

func (c *Recall) apply(s *State, _ invocation) Result {
	ps := &s.Clients.producers
	if c.Add {
		ps.storeOnce(&Numbering{Producer: c.Name, Sequence: 1}, func() Status { return OK })
	} else if ps.recent[c.Name] != nil || ps.older[c.Name] != nil {
		return Result{Status: InUse}
	}
	return Result{}
}

func codeProducerID(id *ProducerID, f *codec.Coder) {
	f.Fields(codec.Value(id, ProducerID.Append, dedup.ReadDigest))
}

func codeProducers(s *State, f *codec.Coder) {
	for _, all := range [...]map[ProducerID][]Range{s.Clients.producers.recent, s.Clients.producers.older} {
		ids := slices.SortedFunc(maps.Keys(all), func(a, b ProducerID) int { return cmp.Or(cmp.Compare(a.High, b.High), cmp.Compare(a.Low, b.Low)) })
		f.Fields(codec.List(&ids, func(id *ProducerID, f *codec.Coder) {
			codeProducerID(id, f)
			stored := all[*id]
			if f.Fields(codec.List(&stored, (*Range).code)); f.Reading() {
				all[*id] = stored
			}
		}))
	}
}
