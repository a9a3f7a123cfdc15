package client

import (
	"bytes"
	"sync"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
)

// maxPooledBody keeps one large message from pinning its memory.
const maxPooledBody = 128 << 10

// payload is a send's own copy of its message. It is pooled because fresh memory
// for each message costs more than all else that a send does.
type payload struct {
	message    message.Message
	ttl, delay time.Duration
	room       []byte // for the body
}

var payloads = sync.Pool{New: func() any { return new(payload) }}

func newPayload() *payload { return payloads.Get().(*payload) }

// copyBody leaves room that is far too large unused, since the send window counts only the body.
func (p *payload) copyBody(body []byte) {
	if len(body) > cap(p.room) || len(body) < cap(p.room)/2 {
		p.room = bytes.Clone(body)
	} else {
		p.room = append(p.room[:0], body...)
	}
	p.message.Body = p.room
}

// recycle is for a payload that no writer can still be reading.
func (p *payload) recycle() {
	if cap(p.room) <= maxPooledBody {
		p.message = message.Message{}
		payloads.Put(p)
	}
}
