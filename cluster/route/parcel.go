package route

import (
	"math/bits"
	"slices"
	"sync"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
)

// Fresh memory for each send would cost more than encoding it. So a lane encodes its
// sends one behind another in a parcel, which is used again once they are all answered.
const (
	// largestPacked is small because sends are encoded under the link's mutex.
	largestPacked = 16 << 10
	// A parcel's size is a power of two within these bounds.
	smallestParcel, largestParcel = 512, 256 << 10
)

// parcel is guarded by the mutex of the link that has it.
type parcel struct {
	lane  *Channel
	data  []byte
	users int // unanswered sends
}

var parcels [bits.UintSize]sync.Pool

// newParcel returns one with room for size bytes, and less than twice that.
func newParcel(lane *Channel, size int) *parcel {
	class := bits.Len(uint(size - 1))
	p, ok := parcels[class].Get().(*parcel)
	if !ok {
		p = &parcel{data: make([]byte, 0, 1<<class)}
	}
	p.lane = lane
	return p
}

// SubmitSend is SubmitEncoded for a send that its caller will not submit again. It returns the size
// of the command. Zero means that nothing was done, and that the send needs EncodeSend.
func (lane *Channel) SubmitSend(done func(state.Result), c *state.Send, m *message.Message) int {
	size := c.SizeWith(m)
	if size > largestPacked {
		return 0
	}
	lane.session.mu.Lock()
	defer lane.session.mu.Unlock()
	if lane.over {
		return 0
	}
	p := lane.parcel
	if p == nil {
		p = newParcel(lane, max(size, smallestParcel))
	} else if len(p.data)+size > cap(p.data) {
		// They grow with what is unanswered, so that a slow sender holds little.
		p = newParcel(lane, min(max(4*min(p.users*size, len(p.data)), size, smallestParcel), largestParcel))
	}
	data := append(c.AppendWithHead(p.data[len(p.data):], lane.handle, m), m.Body...)
	lane.parcel, p.data = p, p.data[:min(len(p.data)+len(data), cap(p.data))]
	p.users++
	lane.release()
	lane.enqueue(command{data: slices.Clip(data), parcel: p, done: done})
	return len(data)
}

// leave follows the answer to one of the parcel's sends.
func (p *parcel) leave() {
	if p.users--; p.users > 0 {
		return
	}
	if p.lane.parcel == p {
		p.lane.parcel = nil
	}
	p.lane, p.data = nil, p.data[:0]
	parcels[bits.Len(uint(cap(p.data)-1))].Put(p)
}

// abandon keeps the parcel from being used again.
func (p *parcel) abandon() {
	if p.lane.parcel == p {
		p.lane.parcel = nil
	}
}
