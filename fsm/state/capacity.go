package state

import (
	"math"
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
)

// fits reports whether q has capacity for more, beside what transactions have reserved.
func (q *queue) fits(messages, bytes uint64) bool {
	p := q.policy
	return (p.MaxDepth == 0 || uint64(q.depth+q.reserved)+messages <= uint64(p.MaxDepth)) &&
		(p.MaxBytes == 0 || q.bytes+q.reservedBytes+bytes <= uint64(p.MaxBytes))
}

// tooLarge reports whether a message's body, as its producer sent it, passes max_message_size. start is the beginning
// of the stored message, and size its whole length.
func (p *policy) tooLarge(start []byte, size uint64) bool {
	return !p.surelyFits(start, size) && int64(message.BodySize(start, int(size))) > p.MaxMessageSize
}

// surelyFits reports whether a message's size and flags alone show that it is not too large.
func (p *policy) surelyFits(start []byte, size uint64) bool {
	return size <= uint64(p.MaxMessageSize) && (p.MaxMessageSize == settings.LargestMessage || !message.Packed(start))
}

// admittedBy says whether q takes the message, which has a size.
func (c *Send) admittedBy(q *queue, size uint64, now int64) Status {
	p, forwarded := q.policy, c.Forward.Position != 0
	switch {
	case q.fits(1, size):
		return OK
	case forwarded && q.depth+q.reserved == 0:
		// There is no producer to refuse it to, and it must not block its outbox for ever.
		return OK
	case !forwarded && p.MaxBytes > 0 && size > uint64(p.MaxBytes):
		return TooLarge
	case p.WhenFull == settings.Block && c.CanWait:
		return Blocked
	case p.WhenFull != settings.DropOldest:
		return Full
	case c.Due > now && q.ready.Len() == 0:
		// Only ready messages can be dropped, and this would not be one.
		return Full
	case c.Forward.Expendable && q.target(Overflowed) != message.Destination{}:
		// Otherwise two full queues could overflow into each other for ever.
		return Full
	}
	return OK
}

// CheckCapacity asks whether a destination can take so many messages and bytes. It answers Blocked if a queue there is
// set to block and must drain first, or wait for disk space. Once a send was Blocked, all of the connection's sends to
// that destination are, until a CheckCapacity succeeds.
type CheckCapacity struct {
	Destination     message.Destination
	Messages, Bytes uint64
}

func (c *CheckCapacity) code(f *codec.Coder) {
	if f.Fields(c.Destination.Code, &c.Messages, &c.Bytes); f.Reading() {
		c.Messages, c.Bytes = min(c.Messages, math.MaxInt32), min(c.Bytes, math.MaxInt64)
	}
}

func (c *CheckCapacity) apply(s *State, call invocation) Result {
	free, fits := c.Fits(s, 0, 0)
	if !fits {
		return Result{Status: Blocked}
	}
	call.conn.blocked = without(call.conn.blocked, c.Destination)
	return counted(free)
}

// Fits answers the question without changing the state, as if so many messages and bytes
// came first. free is how many messages max_depth has capacity for, and at least one.
func (c *CheckCapacity) Fits(s *State, messagesAhead, bytesAhead uint64) (free int, fits bool) {
	if s.Refusals.Of(c.Destination) != OK && s.Policies.of(c.Destination).WhenFull == settings.Block {
		return 0, false
	}
	least := int64(math.MaxInt32)
	takes := func(q *queue) bool {
		p := q.policy
		if p.WhenFull != settings.Block || q.subscription != nil && q.draining() {
			return true
		}
		if p.MaxDepth > 0 {
			least = min(least, p.MaxDepth-int64(q.depth+q.reserved))
		}
		// Waiting is of no use to what would not fit even then; sending it gets the refusal.
		hopeless := p.MaxDepth > 0 && c.Messages > uint64(p.MaxDepth) || p.MaxBytes > 0 && c.Bytes > uint64(p.MaxBytes)
		return hopeless || q.fits(messagesAhead+c.Messages, bytesAhead+c.Bytes)
	}
	if c.Destination.Kind == message.Topic {
		sets, _ := s.Queues.topics.covering(c.Destination, noLimit)
		fits = !slices.ContainsFunc(sets, func(set *subscriberSet) bool { return !set.allTake(takes) })
	} else {
		q := s.Queues.byName[c.Destination.Name]
		fits = q == nil || takes(q)
	}
	if !fits {
		return 0, false
	}
	return int(max(least, 1)), true
}

// allTake reports whether takes is true of all the subscriptions that can block. A leader asks after each
// round for as long as a send waits, so this begins with the one that was full the last time.
func (set *subscriberSet) allTake(takes func(*queue) bool) bool {
	// They all have the settings of their topic.
	if p := (*set.queues.Front()).policy; p.WhenFull != settings.Block || p.MaxDepth == 0 && p.MaxBytes == 0 {
		return true
	}
	if q, ok := set.queues.Get(set.full.OrderKey()); ok && !takes(q) {
		return false
	}
	for q := range set.queues.All() {
		if !takes(q) {
			set.full = q.id
			return false
		}
	}
	return true
}

// Capacity decodes the data of a CheckCapacity's result: how many more messages max_depth allows, and at least one.
func (r Result) Capacity() int { return r.Count() }
