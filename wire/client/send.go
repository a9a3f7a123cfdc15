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

// send is a message from its admission to its outcome. All that time it is either in Conn.unsent or in the current
// socket's sends.
type send struct {
	Confirmation
	*payload // nil once it has its outcome
	producer *Producer
	size     int
	tx       *transaction
	creditOn *socket // where it took a unit of the producer's credit

	firstWritten time.Time
	sequence     *sendSequence // nil unless it is numbered
	number       uint64
	revision     int64 // the lowest revision that a socket had when it wrote this send

	watched    bool // a call of Send reports the outcome
	lastCredit bool
	resent     bool
}

// sendSequence numbers a Conn's sends to one destination, so that the broker can drop resends. A number is given at the
// first write, so that a send withdrawn before then leaves no gap.
type sendSequence struct {
	last uint64
	open fifo.Queue[*send] // from the oldest that has no outcome
}

// maxSequences is how many destinations are numbered before idle ones are forgotten. A server may reply to any number
// of temporary queues.
const maxSequences = 1024

type sequences struct {
	byDestination map[message.Destination]*sendSequence
	// forgotten is the highest number in any forgotten sequence. New sequences start above it, and their floor tells
	// the broker to skip ahead.
	forgotten uint64
}

func (all *sequences) to(d message.Destination) *sendSequence {
	if s := all.byDestination[d]; s != nil {
		return s
	}
	if len(all.byDestination) >= maxSequences {
		for other, s := range all.byDestination {
			if s.open.Len() == 0 {
				all.forgotten = max(all.forgotten, s.last)
				delete(all.byDestination, other)
			}
		}
	}
	all.byDestination[d] = &sendSequence{last: all.forgotten}
	return all.byDestination[d]
}

func (s *send) written() bool { return !s.firstWritten.IsZero() }

// outcome reads the reply. A node makes most refusals without asking the partition, so the refusal of a resend does not
// show that the first copy was not stored.
func (s *send) outcome(reply *packet.Packet) error {
	err := refusal(reply)
	if err == nil {
		return nil
	}
	status := reply.Status()
	return unknownIf(s.resent && status != packet.StatusBadRequest && status != packet.StatusResourceFull, err)
}

func (sock *socket) onSendReply(reply *packet.Packet) {
	s, ok := sock.sends[reply.CID]
	delete(sock.sends, reply.CID)
	if !ok {
		return
	}
	// The payload is reused only if no writer can still read it. A reply can come before all of the body is written,
	// and the writer of an earlier socket may not have stopped yet.
	if !s.resent && !sock.isWriting(reply.CID) {
		s.producer.recycle(s.payload)
	}
	s.finish(s.outcome(reply))
}

func (s *send) finish(err error) {
	p := s.producer
	s.settle(err)
	s.payload = nil
	for s.sequence != nil && s.sequence.open.Len() > 0 && s.sequence.open.First().done {
		s.sequence.open.Pop()
	}
	if s.tx != nil {
		s.tx.remove(err)
	}
	if !s.written() && s.creditOn == p.socket && p.credit >= 0 {
		p.credit++
	}
	p.bytes -= s.size
	if s.watched {
		err = nil
	}
	if p.backlog.remove(err); p.backlog.count == 0 {
		p.slab = nil
	}
	p.changed.Notify()
}

// failUnsent ends the queued sends that match.
func (c *Conn) failUnsent(cause error, match func(*send) bool) {
	for _, s := range c.unsent.Extract(match) {
		s.finish(unknownIf(s.written(), cause))
	}
}

// takeSends appends the next sends to write.
func (sock *socket) takeSends(packets []packet.Packet) []packet.Packet {
	c := sock.conn
	if c.unsent.Len() == 0 {
		return packets
	}
	now := time.Now()
	// The margin allows for the time that the resend takes to reach its partition.
	oldest := now.Add(-(sock.resendWindow - sock.resendWindow/10))
	for size := 0; size < writeSize && c.unsent.Len() > 0 && sock.credit != 0; {
		s := c.unsent.Pop()
		switch {
		case !s.written():
			s.firstWritten, s.revision = now, math.MaxInt64
			sock.assignNumber(s)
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
		if s.sequence != nil {
			p.Sequence, p.Floor = s.number, s.sequence.open.First().number
		}
		if s.resent {
			p.ResentSince = max(s.revision, 1)
		}
		s.revision = min(s.revision, sock.revision)
		if sock.extended && !s.watched && !s.async {
			p.Flags |= packet.FlagUnwatched
		}
		if s.lastCredit && s.creditOn == sock {
			p.Flags |= packet.FlagCreditSpent
		}
		if sock.credit > 0 {
			if sock.credit--; sock.credit == 0 {
				p.Flags |= packet.FlagConnectionFlow
			}
		}
		sock.sends[p.CID] = s
		size += s.size
	}
	return packets
}

func (sock *socket) assignNumber(s *send) {
	if !sock.extended || s.tx != nil {
		return
	}
	// A sequence with open sends is never forgotten, so it is still the destination's.
	if p := s.producer; p.sequence == nil || p.sequence.open.Len() == 0 {
		p.sequence = sock.conn.sequences.to(s.message.Destination)
	}
	s.sequence = s.producer.sequence
	s.sequence.last++
	s.number = s.sequence.last
	s.sequence.open.Push(s)
}

// requeueSends puts the numbered sends of a failed socket back at the front of the queue, in order, and fails the
// others.
func (sock *socket) requeueSends() {
	c := sock.conn
	inFlight := make([]*send, 0, len(sock.sends))
	for _, number := range slices.Sorted(maps.Keys(sock.sends)) {
		inFlight = append(inFlight, sock.sends[number])
	}
	c.unsent.Prepend(inFlight)
	c.dropTransactedSends(sock.err, func(s *send) bool { return s.tx != nil })
	if !sock.extended {
		// Unwritten sends fail too, so that none is stored after a send that was lost.
		c.failUnsent(sock.err, func(*send) bool { return true })
	}
}

// dropTransactedSends ends queued sends whose transaction cannot commit, which
// makes their outcome certain.
func (c *Conn) dropTransactedSends(cause error, match func(*send) bool) {
	for _, s := range c.unsent.Extract(match) {
		s.finish(rolledBack(cause))
	}
}
