package client

import (
	"math/bits"
	"sync"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
)

// Fresh memory for each message would cost more than all else that a send does. So a producer copies
// its small messages one behind another into a crate, which is used again once they are all answered.
const (
	// largestCrated is small because bodies are copied under the Conn's lock.
	largestCrated = 16 << 10
	// A crate holds a power of two of bytes within these bounds, and a payload for each slotSize.
	slotSize, largestCrate = 512, 128 << 10
)

// payload is a send's own copy of its message.
type payload struct {
	message    message.Message
	ttl, delay time.Duration
	borrowed   bool   // the body is still the caller's
	crate      *crate // nil if it has memory of its own
}

type crate struct {
	payloads []payload
	bodies   []byte
	users    int // payloads that a writer may yet read
}

var crates [bits.UintSize]sync.Pool

func newCrate(size int) *crate {
	class := bits.Len(uint(size - 1))
	if c, ok := crates[class].Get().(*crate); ok {
		return c
	}
	return &crate{payloads: make([]payload, 0, 1<<class/slotSize), bodies: make([]byte, 0, 1<<class)}
}

// keep returns a copy of draft that shares no memory with the caller of the send.
func (p *Producer) keep(draft *payload) *payload {
	if !draft.borrowed {
		return new(*draft)
	}
	body, c := draft.message.Body, p.crate
	if c == nil || len(c.payloads) == cap(c.payloads) || len(c.bodies)+len(body) > cap(c.bodies) {
		// They grow with what is unanswered, so that a slow sender holds little.
		c = newCrate(min(max(len(body), slotSize)*(p.backlog.count+1), largestCrate))
		p.crate = c
	}
	c.users++
	c.payloads, c.bodies = append(c.payloads, *draft), append(c.bodies, body...)
	kept := &c.payloads[len(c.payloads)-1]
	kept.message.Body, kept.crate = c.bodies[len(c.bodies)-len(body):], c
	return kept
}

// recycle is for a payload that no writer can still be reading. A crate with any other is left to the collector.
func (p *Producer) recycle(used *payload) {
	c := used.crate
	if c == nil {
		return
	}
	if c.users--; c.users > 0 {
		return
	}
	if p.crate == c {
		p.crate = nil
	}
	clear(c.payloads)
	c.payloads, c.bodies = c.payloads[:0], c.bodies[:0]
	crates[bits.Len(uint(cap(c.bodies)-1))].Put(c)
}
