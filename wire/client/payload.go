package client

import (
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/partition/slab"
)

// A producer copies its small messages one behind another into a slab, which is reused once they are all
// answered.
const (
	// maxSlabBody is the largest body that goes into a slab. It is small because the copy is made under the Conn's
	// lock.
	maxSlabBody = 16 << 10
	// A slab's size is within these bounds, and it has one payload for each slotSize of bytes.
	slotSize, maxSlabSize = 512, 128 << 10
)

// payload is a send's own copy of its message.
type payload struct {
	message    message.Message
	ttl, delay time.Duration
	borrowed   bool         // the body is still the caller's
	slab       *payloadSlab // nil if it has memory of its own
}

// payloadSlab holds bodies, and the payloads that they belong to. Its users are the payloads that a writer may yet read.
type payloadSlab = slab.Slab[[]payload]

var slabs slab.Pool[[]payload]

// keep returns a copy of draft that shares no memory with the caller of the send.
func (p *Producer) keep(draft *payload) *payload {
	if !draft.borrowed {
		return new(*draft)
	}
	body, c := draft.message.Body, p.slab
	if c == nil || len(c.Extra) == cap(c.Extra) || len(c.Bytes)+len(body) > cap(c.Bytes) {
		// They grow with what is unanswered, so that a slow sender holds little.
		c = slabs.Get(min(max(len(body), slotSize)*(p.backlog.count+1), maxSlabSize))
		if p.slab = c; c.Extra == nil {
			c.Extra = make([]payload, 0, cap(c.Bytes)/slotSize)
		}
	}
	c.Users++
	c.Extra, c.Bytes = append(c.Extra, *draft), append(c.Bytes, body...)
	kept := &c.Extra[len(c.Extra)-1]
	kept.message.Body, kept.slab = c.Bytes[len(c.Bytes)-len(body):], c
	return kept
}

// recycle is for a payload that no writer can still be reading. A slab with any other is left to the collector.
func (p *Producer) recycle(used *payload) {
	c := used.slab
	if c == nil {
		return
	}
	if c.Users--; c.Users > 0 {
		return
	}
	if p.slab == c {
		p.slab = nil
	}
	clear(c.Extra)
	c.Extra = c.Extra[:0]
	slabs.Put(c)
}
