package client

import (
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/fifo"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

var errResendWindow = errors.New("the outage lasted longer than the broker remembers sends")

// send is a message from its admission to its outcome. All that time it is
// either in Conn.unsent or in the current link's sends.
type send struct {
	Confirmation
	*payload // nil once it has its outcome
	producer *Producer
	size     int
	tx       *transaction
	creditOn *link // where it took a unit of the producer's credit

	firstWritten time.Time
	stream       *stream // nil unless it is numbered
	sequence     uint64
	revision     int64 // the lowest that a link had when it wrote this send

	watched    bool // a call of Send reports the outcome
	lastCredit bool
	resent     bool
}

// stream numbers a Conn's sends to one destination. A number is given at the
// first write, so that a send withdrawn before then leaves no gap.
type stream struct {
	last uint64
	open fifo.Queue[*send] // from the oldest that has no outcome
}

// maxStreams is how many destinations are numbered before idle ones are
// forgotten. A server may reply to any number of temporary queues.
const maxStreams = 1024

type streams struct {
	byDestination map[message.Destination]*stream
	// forgotten is the highest number in any forgotten stream. New streams start
	// above it, and their floor tells the broker to skip ahead.
	forgotten uint64
}

func newStreams() streams { return streams{byDestination: make(map[message.Destination]*stream)} }

func (all *streams) to(d message.Destination) *stream {
	if s := all.byDestination[d]; s != nil {
		return s
	}
	if len(all.byDestination) >= maxStreams {
		for other, s := range all.byDestination {
			if s.open.Len() == 0 {
				all.forgotten = max(all.forgotten, s.last)
				delete(all.byDestination, other)
			}
		}
	}
	all.byDestination[d] = &stream{last: all.forgotten}
	return all.byDestination[d]
}

func (s *send) written() bool { return !s.firstWritten.IsZero() }

// outcome reads the reply. A node makes most refusals without asking the
// partition, so for a resend they say nothing of the first copy.
func (s *send) outcome(reply *packet.Packet) error {
	err := refusal(reply)
	if err == nil {
		return nil
	}
	status := reply.Status()
	return unknownIf(s.resent && status != packet.StatusBadRequest && status != packet.StatusResourceFull, err)
}

func (l *link) onSendReply(reply *packet.Packet) {
	s, ok := l.sends.take(reply.CID)
	if !ok {
		return
	}
	// A reply can come before all of the body has left, and an earlier link's writer may not have noticed its failure.
	if !s.resent && !l.isWriting(reply.CID) {
		s.producer.recycle(s.payload)
	}
	s.finish(s.outcome(reply))
}

func (s *send) finish(err error) {
	p := s.producer
	s.settle(err)
	s.payload = nil
	for s.stream != nil && s.stream.open.Len() > 0 && s.stream.open.First().done {
		s.stream.open.Pop()
	}
	if s.tx != nil {
		s.tx.remove(err)
	}
	if !s.written() && s.creditOn == p.link && p.credit >= 0 {
		p.credit++
	}
	p.bytes -= s.size
	if s.watched {
		err = nil
	}
	if p.backlog.remove(err); p.backlog.count == 0 {
		p.slab = nil
	}
	p.changed.broadcast()
}

// failUnsent ends the queued sends that match.
func (c *Conn) failUnsent(cause error, match func(*send) bool) {
	for _, s := range c.unsent.Extract(match) {
		s.finish(unknownIf(s.written(), cause))
	}
}

// takeSends appends the next sends to write.
func (l *link) takeSends(packets []packet.Packet) []packet.Packet {
	c := l.conn
	if c.unsent.Len() == 0 {
		return packets
	}
	now := time.Now()
	// The margin is for the resend's way through the cluster.
	oldest := now.Add(-(l.resendWindow - l.resendWindow/10))
	for size := 0; size < writeSize && c.unsent.Len() > 0 && l.credit != 0; {
		s := c.unsent.Pop()
		switch {
		case !s.written():
			s.firstWritten, s.revision = now, math.MaxInt64
			l.number(s)
		case s.firstWritten.Before(oldest):
			s.finish(unknown(errResendWindow))
			continue
		default:
			s.resent = true
		}
		packets = slices.Grow(packets, 1)[:len(packets)+1]
		p := &packets[len(packets)-1]
		p.SetMessage(&s.message)
		p.Flags |= packet.FlagWantsReply
		p.CID, p.ProducerID = c.nextRequest(), s.producer.id
		if s.tx != nil {
			p.TransactionID = s.tx.id
		}
		if s.stream != nil {
			p.Sequence, p.Floor = s.sequence, s.stream.open.First().sequence
		}
		if s.resent {
			p.ResentSince = max(s.revision, 1)
		}
		s.revision = min(s.revision, l.revision)
		if l.extended && !s.watched && !s.async {
			p.Flags |= packet.FlagUnwatched
		}
		if s.lastCredit && s.creditOn == l {
			p.Flags |= packet.FlagCreditSpent
		}
		if l.credit > 0 {
			if l.credit--; l.credit == 0 {
				p.Flags |= packet.FlagConnectionFlow
			}
		}
		l.sends.put(p.CID, s)
		size += s.size
	}
	return packets
}

func (l *link) number(s *send) {
	if !l.extended || s.tx != nil {
		return
	}
	// A stream with open sends is not forgotten, so it is still the destination's.
	if p := s.producer; p.stream == nil || p.stream.open.Len() == 0 {
		p.stream = l.conn.streams.to(s.message.Destination)
	}
	s.stream = s.producer.stream
	s.stream.last++
	s.sequence = s.stream.last
	s.stream.open.Push(s)
}

// requeueSends puts the numbered sends of a failed link back at the front of
// the queue, in order, and ends the others.
func (l *link) requeueSends() {
	c := l.conn
	byNumber := l.sends.all()
	inFlight := make([]*send, 0, len(byNumber))
	for _, number := range slices.Sorted(maps.Keys(byNumber)) {
		inFlight = append(inFlight, byNumber[number])
	}
	c.unsent.Prepend(inFlight)
	c.dropTransactedSends(l.err, func(s *send) bool { return s.tx != nil })
	if !l.extended {
		// Unwritten ones too, lest they be stored after a gap.
		c.failUnsent(l.err, func(*send) bool { return true })
	}
}

// dropTransactedSends ends queued sends whose transaction cannot commit, which
// makes their outcome certain.
func (c *Conn) dropTransactedSends(cause error, match func(*send) bool) {
	for _, s := range c.unsent.Extract(match) {
		s.finish(rolledBack(cause))
	}
}
