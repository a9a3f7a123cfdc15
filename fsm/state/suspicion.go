package state

import (
	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
)

// When several messages fail at once, one of them is usually the cause. None is dead-lettered
// for such a failure. They become suspects, which nodes deliver one at a time until the cause shows.

const (
	// MaxSuspicion is the highest level of a Suspicion.
	MaxSuspicion = 6
	// ProvenSuspicion is the level from which a failure is unlikely to be chance: the message has been in several.
	ProvenSuspicion = 2

	// batchRetries is how often a batch that was rolled back comes again as a batch. Most such failures pass.
	batchRetries = 4
	// sharedFailureMargin is how far beyond redelivery_limit a message may fail in company. It
	// ends the search for a consumer that never settles a message alone.
	sharedFailureMargin = 16

	// A Suspicion is kept in the upper half of a record's flags.
	suspicionShift = 4
	accusedBit     = 8
)

// Suspicion says how far a message is suspected of making its consumers fail. Zero is not at all.
type Suspicion uint8

// Level grows with each failure that the message was part of, and that no one message could be blamed for.
func (s Suspicion) Level() int { return int(s &^ accusedBit) }

// Accused reports whether the latest of those failures came just after this message was delivered.
func (s Suspicion) Accused() bool { return s&accusedBit != 0 }

// Suspicion returns how far the message is suspected.
func (r Record) Suspicion() Suspicion { return Suspicion(r.flags >> suspicionShift) }

// shared reports whether a delivery ended in a failure of several messages.
func (d Disposition) shared() bool { return d >= Suspected && d <= FailedTogether }

// shareFailure returns a record that failed along with others.
func (s *State) shareFailure(q *queue, r Record, how Disposition) {
	was := Suspicion(r.Suspicion().Level())
	next, returnedAs := min(was+1, MaxSuspicion), Failed
	switch {
	case how == Suspected && was < MaxSuspicion:
		returnedAs = Interrupted
	case how == Accused:
		next |= accusedBit
	case how == Cleared:
		next = 0
	case how == FailedTogether && (s.failures(r) >= batchRetries || s.exhausted(q, r)):
		next = max(was, ProvenSuspicion)
	case how == FailedTogether:
		next = was
	}
	r.flags = r.flags&(1<<suspicionShift-1) | uint8(next)<<suspicionShift
	hopeless := s.exhausted(q, r) && s.failures(r)-q.policy.RedeliveryLimit >= sharedFailureMargin
	if returnedAs == Failed && hopeless && q.target(Failed) != q.address().Destination {
		s.deadLetter(q, r, Failed)
	} else {
		s.requeue(q, r, returnedAs)
	}
}

// Demote puts a consumer behind the others of its queue, so that an exclusive one that hangs makes way.
type Demote struct{ Consumer uint64 }

func (*Demote) kind() byte                 { return kindDemote }
func (c *Demote) append(dst []byte) []byte { return codec.AppendUint(dst, c.Consumer) }

func (c *Demote) read(r *codec.Reader) {
	r.Require(format.V2)
	c.Consumer = r.Uint()
}

func (c *Demote) apply(s *State, call invocation) Result {
	if target := call.conn.consumers[c.Consumer]; target != nil {
		s.demote(target)
	}
	return Result{}
}

func (s *State) demote(c *consumer) {
	c.queue.consumers = append(without(c.queue.consumers, c), c)
	s.observer.Deliverable(c.queue.id)
}
