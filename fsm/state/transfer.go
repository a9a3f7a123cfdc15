package state

import (
	"cmp"
	"iter"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
)

// DeadMessageQueue receives, by default, the messages that expire or keep failing.
const DeadMessageQueue = "mq.sys.dmq"

var deadMessageQueue = settings.DeadMessageQueue

// Route names one of a partition's outboxes. Each has its own order, so a full
// target holds up no other, and a letter that waits holds up none that need not.
type Route struct {
	Address
	// Expendable letters are dropped and counted by a target that is full. The others wait.
	Expendable bool
}

func compareRoutes(a, b Route) int {
	return cmp.Or(compareDestinations(a.Destination, b.Destination), cmp.Compare(a.Subscription, b.Subscription),
		compareFlags(a.Expendable, b.Expendable))
}

func compareFlags(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

func (route Route) append(dst []byte) []byte {
	return codec.AppendBool(route.Address.append(dst), route.Expendable)
}

func readRoute(r *codec.Reader) Route { return Route{Address: readAddress(r), Expendable: r.Bool()} }

// outbox holds the messages on their way to one target. It outlives them, to keep its count.
type outbox struct {
	letters ordered[OutboxEntry]
	bytes   uint64
	tail    uint64 // the last position given out
	leg     TargetEpoch
	senders map[sender]int // counts the letters
}

// sender is what an outbox counts its letters by.
type sender struct {
	origin Address
	reason Disposition
	job    JobID
}

func (d OutboxEntry) sender() sender { return sender{origin: d.Origin, reason: d.Reason, job: d.Job} }

func (box *outbox) has(test func(sender) bool) bool {
	for from := range box.senders {
		if test(from) {
			return true
		}
	}
	return false
}

// OutboxEntry is a message in an outbox. It stays there until its target has committed it.
type OutboxEntry struct {
	// Position counts the outbox's letters from 1, without gaps.
	Position uint64
	// Reason is Expired, Failed, Undeliverable, Overflowed, Moved or Redriven.
	Reason Disposition
	// At is when it left its Origin, in epoch milliseconds.
	At     int64
	Origin Address
	Record Record
	// Job moved or redrove it, and Due is set if it was scheduled then.
	Job JobID
	Due int64
}

func (d OutboxEntry) key() key { return key{minor: d.Position} }

// target returns where q's messages go when they die for a reason, or zero if they are dropped.
func (q *queue) target(reason Disposition) message.Destination {
	target := q.policy.DeadLetter
	if reason == Expired {
		target = q.policy.ExpiryDestination
	}
	if reason == Overflowed && target == q.address().Destination {
		return message.Destination{}
	}
	return target
}

func (s *State) deadLetter(q *queue, r Record, reason Disposition) {
	target := q.target(reason)
	drop := target == message.Destination{}
	switch reason {
	case Expired:
		q.totals.Expired++
	case Overflowed:
	default:
		q.totals.Dead++
	}
	if drop || reason == Overflowed {
		q.totals.Dropped++
	}
	if s.leave(q, r); drop {
		s.release(r)
		return
	}
	route := Route{Address: Address{Destination: target}, Expendable: reason == Expired || reason == Overflowed}
	s.post(route, OutboxEntry{Reason: reason, Origin: q.address(), Record: r})
}

func (s *State) post(route Route, letter OutboxEntry) {
	letter.At = s.now
	s.enter(s.outbox(route), letter)
	s.observer.WorkPending()
}

func (s *State) outbox(route Route) *outbox {
	if s.outboxes[route] == nil {
		s.outboxes[route] = new(outbox)
	}
	return s.outboxes[route]
}

// enter gives a letter the next position of an outbox.
func (s *State) enter(box *outbox, letter OutboxEntry) {
	box.tail++
	letter.Position = box.tail
	s.file(box, letter)
}

func (s *State) file(box *outbox, letter OutboxEntry) {
	if box.senders == nil {
		box.senders = map[sender]int{}
	}
	box.letters.insert(letter)
	box.senders[letter.sender()]++
	box.bytes += s.size(letter.Record)
}

// Backlog is how many letters wait on a route.
type Backlog struct {
	Route
	Entries int
	// Last is the position of the latest.
	Last uint64
	// Since is when the first of them left its queue, in epoch milliseconds.
	Since int64
	// Alive says that some were moved or redriven, and Cancelled that some of those are due for a Withdraw.
	Alive, Cancelled bool
}

// Backlogs describes the outboxes that are not empty.
func (x *Outboxes) Backlogs() (all []Backlog) {
	s := (*State)(x)
	for route, box := range sortedBy(s.outboxes, compareRoutes) {
		if first, ok := box.letters.first(); ok {
			all = append(all, Backlog{
				Route: route, Entries: box.letters.count, Last: box.tail, Since: first.At,
				Alive:     box.has(func(from sender) bool { return from.reason.byOperator() }),
				Cancelled: box.has(func(from sender) bool { return s.cancelled(from.job) }),
			})
		}
	}
	return all
}

// Entries yields a route's letters after a position, in order.
func (x *Outboxes) Entries(route Route, after uint64) iter.Seq[OutboxEntry] {
	s := (*State)(x)
	return cmp.Or(s.outboxes[route], new(outbox)).letters.from(key{minor: after + 1})
}

func (s *State) dropTransferred(route Route, position uint64) {
	box := cmp.Or(s.outboxes[route], new(outbox))
	for d, ok := box.letters.first(); ok && d.Position <= position; d, ok = box.letters.first() {
		box.letters.remove(d.key())
		if box.senders[d.sender()]--; box.senders[d.sender()] == 0 {
			delete(box.senders, d.sender())
		}
		if d.Job != 0 {
			if q := s.originQueue(d.Origin); q != nil {
				q.totals.Moved++
			}
		}
		box.bytes -= s.size(d.Record)
		s.release(d.Record)
	}
	if box.letters.count == 0 {
		// Nothing is in doubt, so later letters need not wait for this partition.
		box.leg.Partition = 0
	}
}

// Waiting returns how many letters wait on a route.
func (x *Outboxes) Waiting(route Route) int {
	s := (*State)(x)
	return cmp.Or(s.outboxes[route], new(outbox)).letters.count
}
