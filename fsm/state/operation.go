package state

import (
	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
)

// Operation is a command that needs no connection, so that a leader can propose it itself.
type Operation interface {
	Command
	operation()
}

// Cursor is a position in a listing of messages, whose zero value is the start.
// For a message that is ready or held, Due is zero.
type Cursor struct {
	Due     int64
	SortKey SortKey
}

func (c Cursor) key() key { return key{major: uint64(c.Due), minor: uint64(c.SortKey)} }

func (c Cursor) append(dst []byte) []byte {
	return codec.AppendWord(codec.AppendInt(dst, c.Due), uint64(c.SortKey))
}

func readCursor(r *codec.Reader) Cursor { return Cursor{Due: r.Int(), SortKey: SortKey(r.Word())} }

// Remove takes the named messages out of a queue, if they are still ready or scheduled,
// and answers with their Count. What consumers and transactions hold is out of its reach.
type Remove struct {
	Queue QueueID
	// Reason is Purged or Shed, which discard; or Moved or Redriven, which send to Target.
	Reason   Disposition
	Target   Address
	Messages []Cursor
	// Job, if not zero, counts what is taken. Once it is cancelled, nothing is.
	Job JobID
}

func (*Remove) kind() byte { return kindRemove }
func (*Remove) operation() {}

func (c *Remove) transfers() bool { return c.Reason.byOperator() }

func (c *Remove) append(dst []byte) []byte {
	if dst = append(codec.AppendUint(dst, uint64(c.Queue)), byte(c.Reason)); c.transfers() {
		dst = c.Target.append(dst)
	}
	if dst = appendList(dst, c.Messages, Cursor.append); c.Job != 0 {
		dst = codec.AppendWord(dst, uint64(c.Job))
	}
	return dst
}

func (c *Remove) read(r *codec.Reader) {
	switch c.Queue, c.Reason = QueueID(r.Uint()), Disposition(r.Byte()); {
	case c.transfers():
		if c.Target = readAddress(r); !c.Target.Receives() {
			r.Fail("bad target")
		}
	case c.Reason != Purged && c.Reason != Shed:
		r.Fail("bad disposition")
	}
	if c.Messages = codec.ReadList(r, readCursor); r.Len() > 0 {
		r.Require(format.V2)
		if c.Job = JobID(r.Word()); c.Job == 0 {
			r.Fail("bad job")
		}
	}
}

// Receives reports whether messages can be transferred to a: a lasting queue or topic, or a subscription to one.
func (a Address) Receives() bool {
	d := a.Destination
	return d.Name != "" && !d.Temporary() && !d.Wildcard() && (d.Kind == message.Topic || a.Subscription == "")
}

func (c *Remove) apply(s *State, _ invocation) Result {
	q, removed := s.queues[c.Queue], 0
	if q == nil || q.deleted || s.cancelled(c.Job) {
		return counted(0)
	}
	// A letter that may return to its place counts as moved only once it has arrived.
	mayReturn := c.Job != 0 && s.originQueue(q.address()) == q
	for _, at := range c.Messages {
		r, due, ok := s.takeAt(q, at)
		if !ok {
			continue
		}
		removed++
		switch s.leave(q, r); c.Reason {
		case Purged:
			q.totals.Purged++
			s.release(r)
		case Shed:
			q.totals.Dropped++
			s.release(r)
		default:
			if !mayReturn {
				q.totals.Moved++
			}
			letter := OutboxEntry{Reason: c.Reason, Origin: q.address(), Record: r, Job: c.Job}
			if s.entryVersion >= format.V2 {
				letter.Due = due
			}
			s.post(Route{Address: c.Target}, letter)
		}
	}
	s.touchJob(c.Job).taken += uint64(removed)
	// A group may have been waiting for one of them.
	s.observer.Deliverable(q.id)
	return counted(removed)
}

func (s *State) takeAt(q *queue, at Cursor) (r Record, due int64, ok bool) {
	if r, ok := q.ready.get(at.SortKey.key()); ok {
		s.takeReady(q, r)
		return r, 0, true
	}
	m, ok := s.schedule.get(at.key())
	if !ok || m.queue != q.id {
		return Record{}, 0, false
	}
	s.takeScheduled(q, m)
	return m.record, m.due, true
}

// Reset sets the totals at an address to zero, or clears their history, or both. Neither changes the other.
type Reset struct {
	Address           Address
	Counters, History bool
}

func (*Reset) kind() byte { return kindReset }
func (*Reset) operation() {}

func (c *Reset) append(dst []byte) []byte {
	return codec.AppendBool(codec.AppendBool(c.Address.append(dst), c.Counters), c.History)
}

func (c *Reset) read(r *codec.Reader) {
	c.Address, c.Counters, c.History = readAddress(r), r.Bool(), r.Bool()
}

func (c *Reset) apply(s *State, _ invocation) Result {
	queues := s.at(c.Address)
	if len(queues) == 0 && c.Address.Subscription != "" {
		return Result{Status: NoSubscription}
	}
	for _, q := range queues {
		if c.History {
			q.hours, q.hourBase = nil, q.totals
		}
		if c.Counters {
			q.totals, q.hourBase = Totals{}, q.hourBase.minus(q.totals)
		}
	}
	if p := s.policies[c.Address.Destination]; p != nil && c.Counters && c.Address.Subscription == "" {
		p.keys.evicted = 0
	}
	return Result{}
}
