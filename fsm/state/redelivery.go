package state

import "math"

// What becomes of a record when its delivery ends. A failed message waits out its redelivery delay in the schedule.
// It keeps its SortKey, and meanwhile blocks its group, or its whole queue if that is in_order.

// dispose decides what becomes of a record whose delivery has ended.
func (ms *messageStore) dispose(q *queue, r Record, how Disposition) {
	switch {
	case how == Consumed:
		q.totals.Acknowledged++
		ms.discard(q, r)
	case q.deleted:
		ms.discard(q, r)
	case how.shared():
		ms.shareFailure(q, r, how)
	case q.target(how) == q.address().Destination:
		// There is nowhere further to send it.
		ms.requeue(q, r, how)
	case how == Expired || how == Undeliverable || how == Failed && ms.exhausted(q, r):
		ms.deadLetter(q, r, how)
	default:
		ms.requeue(q, r, how)
	}
}

func (ms *messageStore) requeue(q *queue, r Record, how Disposition) {
	if how == Unseen {
		r.Deliveries--
	} else {
		r.flags |= flagReturned
	}
	if how == Failed {
		if r.Failures < math.MaxUint8 {
			r.Failures++
		} else {
			ms.extraFailures[r.SortKey]++
		}
		if wait := q.policy.delay(ms.failures(r)); wait > 0 {
			ms.postpone(q, r, ms.env.now+wait)
			ms.env.observer.Deliverable(q.id)
			return
		}
	}
	ms.makeReady(q, r)
	ms.env.observer.Requeued(q.id, r.SortKey)
}

// failures returns how often r has failed.
func (ms *messageStore) failures(r Record) int64 {
	if r.Failures < math.MaxUint8 {
		return int64(r.Failures)
	}
	return math.MaxUint8 + ms.extraFailures[r.SortKey]
}

// exhausted reports whether r has used up q's redelivery_limit.
func (ms *messageStore) exhausted(q *queue, r Record) bool {
	return q.policy.RedeliveryLimit >= 0 && ms.failures(r) >= q.policy.RedeliveryLimit
}

// delay returns the milliseconds that a message waits after so many failures.
func (p *policy) delay(failures int64) int64 {
	wait, most := float64(p.RedeliveryDelay.Milliseconds()), float64(p.RedeliveryMaxDelay.Milliseconds())
	// The maximum limits growth; it does not shorten the first wait.
	most = max(most, wait)
	// math.Pow differs between processors, so this multiplies, and rounds each product.
	for factor, n := p.RedeliveryMultiplier, failures-1; n > 0 && wait > 0 && wait < most; n >>= 1 {
		if n&1 == 1 {
			wait = float64(wait * factor)
		}
		factor = float64(factor * factor)
	}
	return int64(min(wait, most))
}

const (
	// MaxSuspicion is the highest level of a Suspicion.
	MaxSuspicion = 6
	// ProvenSuspicion is the level from which a failure is unlikely to be chance: the message has been in several.
	ProvenSuspicion = 2

	// batchRetries is how often a batch that was rolled back comes again as a batch. Most such failures are temporary.
	batchRetries = 4
	// sharedFailureMargin is how far beyond redelivery_limit a message may fail together with others. It
	// bounds the redeliveries to a consumer that never settles a message alone.
	sharedFailureMargin = 16

	// A Suspicion is kept in the upper half of a record's flags.
	suspicionShift = 4
	accusedBit     = 8
)

// Suspicion says how far a message is suspected of making its consumers fail. Zero is not at all.
//
// When several messages fail at once, one of them is usually the cause. So none is dead-lettered for such a failure.
// They become suspects, which nodes deliver one at a time until one fails alone.
type Suspicion uint8

// Level grows with each failure that the message was part of, and whose cause was not known.
func (s Suspicion) Level() int { return int(s &^ accusedBit) }

// Accused reports whether the latest of those failures came just after this message was delivered.
func (s Suspicion) Accused() bool { return s&accusedBit != 0 }

// Suspicion returns how far the message is suspected.
func (r Record) Suspicion() Suspicion { return Suspicion(r.flags >> suspicionShift) }

// shared reports whether a delivery ended in a failure of several messages.
func (d Disposition) shared() bool { return d >= Suspected && d <= FailedTogether }

// shareFailure requeues a record that failed along with others, and updates its Suspicion.
func (ms *messageStore) shareFailure(q *queue, r Record, how Disposition) {
	was := Suspicion(r.Suspicion().Level())
	next, returnedAs := min(was+1, MaxSuspicion), Failed
	switch {
	case how == Suspected && was < MaxSuspicion:
		returnedAs = Interrupted
	case how == Accused:
		next |= accusedBit
	case how == Cleared:
		next = 0
	case how == FailedTogether && (ms.failures(r) >= batchRetries || ms.exhausted(q, r)):
		next = max(was, ProvenSuspicion)
	case how == FailedTogether:
		next = was
	}
	r.flags = r.flags&(1<<suspicionShift-1) | uint8(next)<<suspicionShift
	hopeless := ms.exhausted(q, r) && ms.failures(r)-q.policy.RedeliveryLimit >= sharedFailureMargin
	if returnedAs == Failed && hopeless && q.target(Failed) != q.address().Destination {
		ms.deadLetter(q, r, Failed)
	} else {
		ms.requeue(q, r, returnedAs)
	}
}
