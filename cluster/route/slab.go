package route

import (
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition/slab"
)

const (
	// maxSlabSend is the largest send that goes into a slab. It is small because it is encoded under the session's mutex.
	maxSlabSend              = 16 << 10
	minSlabSize, maxSlabSize = 512, 256 << 10
)

// sendSlab holds encoded sends of the channel in its Extra. It is reused once they are all
// answered. The session's mutex guards it.
type sendSlab = slab.Slab[*Channel]

var slabs slab.Pool[*Channel]

// SubmitSend is SubmitEncoded for a send that its caller will not submit again. It allocates nothing. It returns
// the size of the command. Zero means that nothing was done, and that the send needs EncodeSend.
func (ch *Channel) SubmitSend(done func(state.Result), c *state.Send, m *message.Message) int {
	size := c.SizeWith(m)
	if size > maxSlabSend {
		return 0
	}
	ch.session.mu.Lock()
	defer ch.session.mu.Unlock()
	if ch.closed {
		return 0
	}
	b := ch.slab
	if b == nil {
		b = slabs.Get(max(size, minSlabSize))
	} else if len(b.Bytes)+size > cap(b.Bytes) {
		// Slabs grow with what is unanswered, so that a slow sender holds little memory.
		b = slabs.Get(min(max(4*min(b.Users*size, len(b.Bytes)), size, minSlabSize), maxSlabSize))
	}
	data := append(c.AppendWithHead(b.Bytes[len(b.Bytes):], ch.handle, m), m.Body...)
	ch.slab, b.Extra, b.Bytes = b, ch, b.Bytes[:min(len(b.Bytes)+len(data), cap(b.Bytes))]
	b.Users++
	ch.flushDeferred()
	ch.enqueue(command{data: slices.Clip(data), slab: b, done: done, precedence: state.Yielding})
	return len(data)
}

// releaseSlab follows the answer to one of a slab's sends.
func releaseSlab(b *sendSlab) {
	if b.Users--; b.Users == 0 {
		detachSlab(b)
		b.Extra = nil
		slabs.Put(b)
	}
}

// detachSlab makes the slab's channel put no more sends into it.
func detachSlab(b *sendSlab) {
	if b.Extra.slab == b {
		b.Extra.slab = nil
	}
}
