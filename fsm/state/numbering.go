package state

import (
	"cmp"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
)

// maxRefusedRanges bounds the memory for a client that never raises its Floor.
const maxRefusedRanges = 1 << 14

// Numbering is a send's number in the sequence of one connection and destination, or of a named producer.
type Numbering struct {
	// Sequence counts from 1; zero means that the send is not numbered.
	Sequence uint64
	// Floor is the lowest sequence that the client may still send again.
	Floor uint64
	// Via is the wildcard topic that the client numbered the send for, if any.
	Via string
	// Producer, if not zero, owns the sequence in place of the connection. The command encodes it.
	Producer ProducerID
}

func (n Numbering) append(dst []byte) []byte {
	return codec.AppendString(Range{First: n.Floor, Last: n.Sequence}.append(dst), n.Via)
}

func readNumbering(r *codec.Reader) Numbering {
	span := readRange(r)
	if span.Last == 0 {
		r.Fail("sequences count from 1")
	}
	return Numbering{Floor: span.First, Sequence: span.Last, Via: r.Text()}
}

type windowKey struct {
	destination message.Destination
	via         string
}

func compareWindowKeys(a, b windowKey) int {
	return cmp.Or(a.destination.Compare(b.destination), cmp.Compare(a.via, b.via))
}

// sendWindow remembers the outcome of every numbered send from the floor to last.
// A high-water mark alone would confirm the resend of a send that was refused.
type sendWindow struct {
	last    uint64
	refused []Range
	usedAt  uint64
}

func (c *client) window(k windowKey) *sendWindow {
	if c.latest == nil || c.latestKey != k {
		if c.windows[k] == nil {
			c.windows[k] = new(sendWindow)
		}
		c.latest, c.latestKey = c.windows[k], k
	}
	return c.latest
}

// storeOnce calls store unless the send is a repeat, which gets its first outcome again.
func (cl *Clients) storeOnce(c *client, send *Send, store func() Status) Status {
	n := &send.Numbering
	if n.Producer != (ProducerID{}) {
		status, repeat := cl.producers.storeOnce(n, store)
		if repeat {
			cl.countRepeat(send.Destination)
		}
		return status
	}
	key := windowKey{destination: send.Destination, via: n.Via}
	if send.Resent && cl.forgot.some() {
		// A window that was made afresh lists the numbers that it did not see as refused.
		if w := c.windows[key]; w == nil || covers(w.refused, n.Sequence) {
			return Forgotten
		}
	}
	w := c.window(key)
	w.usedAt = cl.env.cleanups
	w.last = max(w.last, max(n.Floor, 1)-1)
	for len(w.refused) > 0 && w.refused[0].Last < n.Floor {
		w.refused = w.refused[1:]
	}
	if n.Sequence <= w.last {
		if covers(w.refused, n.Sequence) {
			return RefusedBefore
		}
		cl.countRepeat(send.Destination)
		return OK
	}
	// A partition session has no gaps, so the numbers that were skipped were refused by the node.
	if n.Sequence > w.last+1 {
		w.refused = extendBy(w.refused, Range{First: w.last + 1, Last: n.Sequence - 1})
	}
	w.last = n.Sequence
	status := Full
	if len(w.refused) < maxRefusedRanges {
		status = store()
	}
	if status == Blocked {
		w.last-- // it will come again
	} else if status != OK {
		w.refused = Extend(w.refused, n.Sequence)
	}
	return status
}

func (cl *Clients) countRepeat(to message.Destination) {
	if q := cl.queues.byName[to.Name]; q != nil && to.Kind == message.Queue {
		q.totals.Duplicates++
	}
}

// LookUpSends asks what became of the numbered sends that the client addressed to a name, and changes nothing. Only the
// partition that took a send can recognize its repeat, and the name may lead to another partition by now.
// It answers Forgotten, with what it has, if that may not be all.
type LookUpSends struct{ Target }

func (c *LookUpSends) code(f *codec.Coder) {
	f.Require(format.V2)
	f.Fields(c.Target.code)
}

func (c *LookUpSends) apply(s *State, call invocation) Result {
	var found []SendHistory
	for k, w := range sortedBy(call.conn.client.windows, compareWindowKeys) {
		if k.destination.Kind == c.Destination.Kind && cmp.Or(k.via, k.destination.Name) == c.Destination.Name {
			found = append(found, SendHistory{Destination: k.destination, last: w.last, refused: w.refused})
		}
	}
	var result Result
	if s.Clients.forgot.some() {
		result.Status = Forgotten
	}
	if len(found) > 0 {
		result.Data = codec.Append(nil, codec.List(&found, (*SendHistory).code))
	}
	return result
}

// SendHistory is the outcomes of a client's numbered sends to one destination, under one name.
type SendHistory struct {
	Destination message.Destination
	last        uint64
	refused     []Range
}

// Stored reports whether the send with a number was stored. It holds for the numbers from the client's floor on.
func (h SendHistory) Stored(sequence uint64) bool {
	return sequence <= h.last && !covers(h.refused, sequence)
}

func (h *SendHistory) code(f *codec.Coder) {
	f.Fields(h.Destination.Code, &h.last, codec.List(&h.refused, (*Range).code))
}

// Histories decodes the data of a LookUpSends result.
func (r Result) Histories() (all []SendHistory) {
	codec.NewReader(r.Data).Fields(codec.List(&all, (*SendHistory).code))
	return all
}
