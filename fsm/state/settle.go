package state

import (
	"math"
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/ordered"
)

// RedeliveryLimit is the default of redelivery_limit.
const RedeliveryLimit = 20

// Disposition says how a delivery ended, or why a message left its queue.
type Disposition uint8

// Dispositions are stored on disk: only ever add to the end.
const (
	// Consumed: acknowledged.
	Consumed Disposition = iota + 1
	// Unseen: no application saw it, so it goes back unmarked.
	Unseen
	// Interrupted: it may have been seen, and its return does not count as a failure.
	Interrupted
	// Failed: it was seen and not processed, which counts towards redelivery_limit.
	Failed
	// Expired: its time ran out in the client's buffer.
	Expired
	// Undeliverable: the client gave up on it.
	Undeliverable

	// A consumer cannot give the next five.

	// Overflowed: drop_oldest removed it.
	Overflowed
	// Shed: it was transient, and its queue fell idle.
	Shed
	// Purged, Moved and Redriven: an operator removed it.
	Purged
	Moved
	Redriven

	// A node gives these when several deliveries have failed together. See Suspicion.

	// Suspected: its consumer died or hung, and may not have seen it.
	Suspected
	// Accused: it was the last to be delivered before the failure.
	Accused
	// Cleared: another message was found to be the cause.
	Cleared
	// FailedTogether: it was seen, and then recovered or rolled back with others.
	FailedTogether

	// NotHere: it failed, and this consumer must not get it again. Only a Settle has it; see Consumers.exclude.
	NotHere
)

// Onwards is the range of all deliveries from first, including any not yet heard of.
func Onwards(first uint64) Range { return Range{First: first, Last: math.MaxUint64} }

var everything = []Range{Onwards(0)}

// byOperator reports whether a message that left its queue for this reason is on its way to another, and is not a dead
// letter.
func (d Disposition) byOperator() bool { return d == Moved || d == Redriven }

// Settle ends deliveries, named by their numbers. Consuming one that has already ended answers Stale, and makes the
// transaction, if there is one, roll back.
type Settle struct {
	Consumer    uint64
	Disposition Disposition
	Deliveries  []Range
	// Transaction, if not zero, stages Consumed deliveries under that serial.
	Transaction uint64
}

func (*Settle) kind() byte { return kindSettle }

func (c *Settle) append(dst []byte) []byte {
	dst = append(codec.AppendUint(dst, c.Consumer), byte(c.Disposition))
	return codec.AppendUint(codec.AppendList(dst, c.Deliveries, func(dst []byte, g Range) []byte { return g.append(dst) }), c.Transaction)
}

func (c *Settle) code(f *codec.Coder) {
	r := f.In
	c.Consumer, c.Disposition = r.Uint(), Disposition(r.Byte())
	c.Deliveries, c.Transaction = codec.ReadList(r, readRange), r.Uint()
	newer := c.Disposition.shared() || c.Disposition == NotHere
	if newer {
		r.Require(format.V2)
	}
	known := c.Disposition >= Consumed && c.Disposition <= Undeliverable || newer
	if !known || c.Transaction != 0 && c.Disposition != Consumed {
		r.Fail("bad disposition")
	}
}

func (c *Settle) apply(s *State, call invocation) Result {
	tx := call.conn.transaction(c.Transaction)
	var named, settled uint64
	for _, g := range c.Deliveries {
		// Nobody holds this many, and the cap keeps the sum from wrapping.
		named += min(g.Last-g.First, math.MaxUint32) + 1
	}
	if target := call.conn.consumers[c.Consumer]; target != nil {
		if c.Disposition == NotHere {
			s.Consumers.exclude(target, c.Deliveries)
		} else {
			settled = s.Consumers.settle(target, c.Deliveries, c.Disposition, tx)
		}
		s.Consumers.removeIfDone(target)
	}
	if c.Disposition == Consumed && settled != named {
		return Result{Status: tx.doom(Stale)}
	}
	return Result{}
}

func (cs *Consumers) settle(c *consumer, deliveries []Range, how Disposition, tx *transaction) (settled uint64) {
	for _, g := range deliveries {
		if tx != nil { // growing a long list by appends would copy it several times
			tx.acks = slices.Grow(tx.acks, int(min(g.Last-g.First, uint64(c.unacked.Len())))+1)
		}
		for {
			u, ok := c.unacked.Ceiling(ordered.Key{Minor: g.First})
			if !ok || u.Number > g.Last {
				break
			}
			if tx == nil && cs.store.settlesLater(min(g.Last-u.Number, uint64(c.unacked.Len()))) {
				rest := &settlement{how: how, deliveries: c.unacked.Cut(u.OrderKey(), ordered.Key{Minor: g.Last})}
				cs.store.settleLater(c.queue, rest)
				settled += uint64(rest.len())
				break
			}
			c.removeUnacked(u)
			if tx != nil {
				tx.acks = append(tx.acks, queuedRecord{queue: c.queue.id, record: u.Record})
			} else {
				cs.store.settle(c.queue, u.Record, how)
			}
			settled++
		}
	}
	return settled
}

// LateAck acknowledges messages by their IDs' fingerprints, for a client whose
// deliveries ended with an earlier connection or consumer. It succeeds for a
// message that is ready, held by this connection or gone, and answers Stale if
// any has passed to someone else.
type LateAck struct {
	// Queue is a queue's name, or else Subscription is a subscription's key.
	Queue, Subscription string
	Fingerprints        []uint64
}

func (c *LateAck) code(f *codec.Coder) {
	f.Fields(&c.Queue, &c.Subscription, codec.List(&c.Fingerprints, func(v *uint64, f *codec.Coder) { f.Fields(codec.Word(v)) }))
}

func (c *LateAck) apply(s *State, call invocation) Result {
	q := s.Queues.byKey[c.Subscription]
	if c.Queue != "" {
		q = s.Queues.byName[c.Queue]
	}
	// A message can be found only once it has returned. A client seldom reconnects before all have.
	for q != nil && len(q.settlements) > 0 {
		s.store.settleNext(q)
	}
	var result Result
	for _, fingerprint := range c.Fingerprints {
		if q != nil && !s.Consumers.consumeReturned(call.conn, q, fingerprint) {
			result.Status = Stale
		}
	}
	return result
}

// consumeReturned consumes the first returned message with a fingerprint that is ready or with one of conn's consumers.
// It reports false if there are such messages, but all are elsewhere.
func (cs *Consumers) consumeReturned(conn *connection, q *queue, fingerprint uint64) bool {
	gone := true
	for at := range q.returned.From(ordered.Key{Major: fingerprint}) {
		if at.fingerprint != fingerprint {
			break
		}
		if r, ready := q.ready.Get(at.sortKey.OrderKey()); ready {
			cs.store.takeReady(q, r)
			cs.store.dispose(q, r, Consumed)
			return true
		}
		if holder := cs.byKey[at.consumer]; at.number != 0 && holder.conn == conn {
			cs.settle(holder, []Range{{First: at.number, Last: at.number}}, Consumed, nil)
			cs.removeIfDone(holder)
			return true
		}
		gone = false
	}
	return gone
}
