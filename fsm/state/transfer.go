package state

import (
	"iter"

	"github.com/quoratemq/quorate/fsm/codec"
)

const (
	// DeadMessageQueue receives the messages that expire or keep failing.
	DeadMessageQueue = "mq.sys.dmq"
	// DeadMessageLimit caps its messages. While it is full, failed
	// messages wait at their source and expired ones are dropped and counted.
	DeadMessageLimit = 1_000_000
	// DeadMessageBytes caps it in the same way, by size.
	DeadMessageBytes = 1 << 30
)

// DeadLetter is a message in the outbox. It stays there until its target has committed it.
type DeadLetter struct {
	// Position counts the partition's dead letters from 1, without gaps.
	Position uint64
	// Reason is Expired, Failed or Undeliverable.
	Reason Disposition
	// At is when it died, in epoch milliseconds.
	At     int64
	Record Record
}

func (d DeadLetter) key() key { return key{minor: d.Position} }

func (s *State) deadLetter(q *queue, r Record, reason Disposition) {
	if reason == Expired {
		q.totals.Expired++
	} else {
		q.totals.Dead++
	}
	s.leave(q, r)
	s.outboxTail++
	s.outbox.insert(DeadLetter{Position: s.outboxTail, Reason: reason, At: s.now, Record: r})
	s.observer.Errand()
}

// Outbox yields the dead letters after a position, in order.
func (s *State) Outbox(after uint64) iter.Seq[DeadLetter] {
	return s.outbox.from(key{minor: after + 1})
}

func (s *State) dropTransferred(position uint64) {
	for d, ok := s.outbox.first(); ok && d.Position <= position; d, ok = s.outbox.first() {
		s.outbox.remove(d.key())
		s.release(d.Record)
	}
}

// Transfer names a message by its position in another partition's outbox, so
// that it is stored once however often, and by whichever leader, it is sent.
type Transfer struct {
	Source   uint32
	Position uint64
	// Expendable lets a full target drop and count the message instead of answering Full.
	Expendable bool
}

func (t Transfer) append(dst []byte) []byte {
	return codec.AppendBool(codec.AppendUint(appendPartition(t.Source, dst), t.Position), t.Expendable)
}

func readTransfer(r *codec.Reader) Transfer {
	return Transfer{Source: r.Uint32(), Position: r.Uint(), Expendable: r.Bool()}
}

func (s *State) receiveTransfer(send *Send, store func() Status) Status {
	t := send.Transfer
	switch last := s.transferred[t.Source]; {
	case t.Position <= last:
		return OK
	case t.Position > last+1:
		return OutOfOrder
	}
	q := s.namedQueue(send.Destination.Name)
	switch full := q.depth >= DeadMessageLimit || q.bytes >= DeadMessageBytes; {
	case full && !t.Expendable:
		return Full
	case full:
		q.totals.Dropped++
	default:
		if status := store(); status != OK {
			return status
		}
	}
	s.transferred[t.Source] = t.Position
	return OK
}
