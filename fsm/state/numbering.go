package state

import (
	"cmp"
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/message"
)

// maxRefusedRanges bounds what a client that never raises its floor can make us remember.
const maxRefusedRanges = 1 << 14

// Numbering places a send in the sequence of one connection and destination.
type Numbering struct {
	// Sequence counts from 1; zero means that the send is not numbered.
	Sequence uint64
	// Floor is the lowest sequence that the client may still send again.
	Floor uint64
	// Via is the wildcard topic that the client numbered the send for, if any.
	Via string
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
	return cmp.Or(compareDestinations(a.destination, b.destination), cmp.Compare(a.via, b.via))
}

// window remembers the outcome of every numbered send from the floor to last.
// A high-water mark alone would confirm the resend of a send that was refused.
type window struct {
	last    uint64
	refused []Range
	usedAt  uint64
}

func (c *client) window(k windowKey) *window {
	if c.latest == nil || c.latestKey != k {
		if c.windows[k] == nil {
			c.windows[k] = new(window)
		}
		c.latest, c.latestKey = c.windows[k], k
	}
	return c.latest
}

func covers(ranges []Range, n uint64) bool {
	return slices.ContainsFunc(ranges, func(g Range) bool { return g.First <= n && n <= g.Last })
}

// storeOnce calls store unless the send is a repeat, which gets its first outcome again.
func (s *State) storeOnce(c *client, send *Send, store func() Status) Status {
	n := &send.Numbering
	w := c.window(windowKey{destination: send.Destination, via: n.Via})
	w.usedAt = s.sweeps
	w.last = max(w.last, max(n.Floor, 1)-1)
	for len(w.refused) > 0 && w.refused[0].Last < n.Floor {
		w.refused = w.refused[1:]
	}
	if n.Sequence <= w.last {
		if covers(w.refused, n.Sequence) {
			return RefusedBefore
		}
		if q := s.named[send.Destination.Name]; q != nil && send.Destination.Kind == message.Queue {
			q.totals.Duplicates++
		}
		return OK
	}
	// A node session has no gaps, so the numbers that were skipped were refused by the node.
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
