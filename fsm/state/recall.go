package state

import (
	"cmp"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
)

// LookUpSends asks what became of the numbered sends that the client addressed to a name, and changes nothing.
// Only the partition that took a send knows it for a repeat, and the name may lead to another by now.
type LookUpSends struct{ Target }

func (*LookUpSends) kind() byte { return kindRecall }

func (c *LookUpSends) read(r *codec.Reader) {
	r.Require(format.V2)
	c.Target.read(r)
}

func (c *LookUpSends) apply(_ *State, call invocation) Result {
	var found []SendHistory
	for k, w := range sortedBy(call.conn.client.windows, compareWindowKeys) {
		if k.destination.Kind == c.Destination.Kind && cmp.Or(k.via, k.destination.Name) == c.Destination.Name {
			found = append(found, SendHistory{Destination: k.destination, last: w.last, refused: w.refused})
		}
	}
	if len(found) == 0 {
		return Result{}
	}
	return Result{Data: appendList(nil, found, SendHistory.append)}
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

func (h SendHistory) append(dst []byte) []byte {
	return appendList(codec.AppendUint(appendDestination(dst, h.Destination), h.last), h.refused, Range.append)
}

// Histories decodes the data of a Recall's result.
func (r Result) Histories() []SendHistory {
	return codec.ReadList(codec.NewReader(r.Data), func(r *codec.Reader) SendHistory {
		return SendHistory{Destination: readDestination(r), last: r.Uint(), refused: codec.ReadList(r, readRange)}
	})
}
