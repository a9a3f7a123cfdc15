package state

import (
	"math"
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
)

// fits reports whether q has room for more, beside what transactions have reserved.
func (q *queue) fits(messages, bytes uint64) bool {
	p := q.policy
	return (p.MaxDepth == 0 || uint64(q.depth+q.reserved)+messages <= uint64(p.MaxDepth)) &&
		(p.MaxBytes == 0 || q.bytes+q.reservedBytes+bytes <= uint64(p.MaxBytes))
}

// tooLarge reports whether the body of a stored message of a size, as its producer sent it, passes max_message_size.
func (p *policy) tooLarge(start []byte, size uint64) bool {
	return !p.plainlyFits(start, size) && int64(message.BodySize(start, int(size))) > p.MaxMessageSize
}

// plainlyFits reports whether a message's size and flags alone show that it is not too large.
func (p *policy) plainlyFits(start []byte, size uint64) bool {
	return size <= uint64(p.MaxMessageSize) && (p.MaxMessageSize == settings.LargestMessage || !message.Packed(start))
}

// admits says whether q takes a message of a size.
func (s *State) admits(q *queue, c *Send, size uint64) Status {
	p, transfer := q.policy, c.Forward.Position != 0
	switch {
	case q.fits(1, size):
		return OK
	case transfer && q.depth+q.reserved == 0:
		// It has no producer to be refused to, and must not hold up its outbox for ever.
		return OK
	case !transfer && p.MaxBytes > 0 && size > uint64(p.MaxBytes):
		return TooLarge
	case p.WhenFull == settings.Block && c.CanWait:
		return Blocked
	case p.WhenFull != settings.DropOldest:
		return Full
	case c.Due > s.now && q.ready.count == 0:
		// Only ready messages are pushed out, and this would not be one.
		return Full
	case c.Forward.Expendable && q.target(Overflowed) != message.Destination{}:
		// Or two full queues could push messages at each other for ever.
		return Full
	}
	return OK
}

// pushOut brings a drop_oldest queue back within its limits after an arrival of a size.
// It always makes up for that arrival; a limit that was lowered takes several entries.
func (s *State) pushOut(q *queue, size uint64) {
	p := q.policy
	for freed := uint64(0); p.MaxDepth > 0 && int64(q.depth) > p.MaxDepth || p.MaxBytes > 0 && q.bytes > uint64(p.MaxBytes); {
		r, ok := q.oldestReady()
		if !ok || freed > size && s.spent.pushedOut >= timedPerEntry {
			return
		}
		freed, s.spent.pushedOut = freed+s.size(r)+1, s.spent.pushedOut+1
		s.takeReady(q, r)
		s.deadLetter(q, r, Overflowed)
	}
}

// oldestReady returns the ready record that arrived first, whatever its priority.
func (q *queue) oldestReady() (oldest Record, ok bool) {
	for from := SortKey(0); ; {
		r, more := q.ready.ceiling(from.key())
		if !more {
			return oldest, ok
		}
		if !ok || r.SortKey.Serial() < oldest.SortKey.Serial() {
			oldest, ok = r, true
		}
		from = LevelStart(r.SortKey.Level() + 1)
	}
}

// reserve holds room for a staged send, so that its commit cannot find the queue full.
func (s *State) reserve(q *queue, r Record) {
	q.reserved++
	q.reservedBytes += s.size(r)
}

func (s *State) unreserve(m scheduled) {
	if q := s.queues[m.queue]; q != nil {
		q.reserved--
		q.reservedBytes -= s.size(m.record)
	}
}

// CheckCapacity asks whether a destination can take so many messages and bytes. It answers
// Blocked if a queue there is set to block and must drain first. Any other answer
// ends the state in which the connection's sends to it are all Blocked.
type CheckCapacity struct {
	Destination     message.Destination
	Messages, Bytes uint64
}

func (*CheckCapacity) kind() byte { return kindRoom }

func (c *CheckCapacity) append(dst []byte) []byte {
	return codec.AppendUint(codec.AppendUint(appendDestination(dst, c.Destination), c.Messages), c.Bytes)
}

func (c *CheckCapacity) read(r *codec.Reader) {
	c.Destination, c.Messages, c.Bytes = readDestination(r), min(r.Uint(), math.MaxInt32), min(r.Uint(), math.MaxInt64)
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
	queues := s.at(Address{Destination: c.Destination})
	if c.Destination.Kind == message.Topic {
		queues = slices.Collect(s.subscribers(c.Destination))
	}
	least := int64(math.MaxInt32)
	for _, q := range queues {
		p := q.policy
		if p.WhenFull != settings.Block {
			continue
		}
		// Waiting is of no use to what would not fit even then; sending it gets the refusal.
		hopeless := p.MaxDepth > 0 && c.Messages > uint64(p.MaxDepth) || p.MaxBytes > 0 && c.Bytes > uint64(p.MaxBytes)
		if !hopeless && !q.fits(messagesAhead+c.Messages, bytesAhead+c.Bytes) {
			return 0, false
		}
		if p.MaxDepth > 0 {
			least = min(least, p.MaxDepth-int64(q.depth+q.reserved))
		}
	}
	return int(max(least, 1)), true
}

func counted(n int) Result { return Result{Data: codec.AppendCount(nil, n)} }

// Capacity decodes the data of a Room's result: how many messages max_depth has room for, and at least one.
func (r Result) Capacity() int { return r.Count() }

// Count decodes the data of a Remove's result.
func (r Result) Count() int { return int(codec.NewReader(r.Data).Uint32()) }

// noteCold lists the entries that hold a body beyond its queue's max_in_memory.
func (s *State) noteCold(r Record) {
	note := func(ref Ref) {
		if n := len(s.cold); n == 0 || s.cold[n-1] != ref.Index {
			s.cold = append(s.cold, ref.Index)
		}
	}
	note(r.Body)
	for _, part := range s.Bodies.Parts(r) {
		note(part)
	}
}

// Cold returns the log entries that the last Apply found should not stay cached. It is valid until the next.
func (x *Bodies) Cold() []uint64 {
	s := (*State)(x)
	return s.cold
}
