package session

import (
	"context"
	"time"

	"github.com/quoratemq/quorate/partition/watch"
)

// A client is asked to pause when its unanswered commands pass pauseBytes. If it
// goes on, or its protocol has no way to ask, the node stops reading from it at stallBytes.
const (
	resumeBytes = 8 << 20
	pauseBytes  = 16 << 20
	stallBytes  = 48 << 20

	// commandOverhead makes many small commands count for the memory that they take.
	commandOverhead = 160

	// probeInterval spaces the writes that find out whether a stalled client is still there. It is longer than an election,
	// during which requests wait unread: if the client has sent them and closed its socket, a write loses them.
	probeInterval = 10 * time.Second
)

// backlog counts the bytes that a connection has submitted and had no answer to.
type backlog struct {
	throttle func(paused bool)
	changed  *watch.Signal

	bytes int
	// exempt is the size of the largest send that may be blocked. However large, it must not
	// stop the reader, which has to read the acknowledgements that would free capacity for it.
	exempt          int
	paused, stalled bool
	// resumeBelow is where a pause ends.
	resumeBelow int
}

func sizeOf(commands [][]byte) int {
	size := 0
	for _, command := range commands {
		size += len(command) + commandOverhead
	}
	return size
}

func dataSize(commands [][]byte) uint64 {
	return uint64(sizeOf(commands) - len(commands)*commandOverhead)
}

func (b *backlog) grow(size int) {
	if b.bytes += size; b.bytes > pauseBytes && !b.paused {
		b.paused, b.resumeBelow = true, resumeBytes
		b.throttle(true)
	}
}

// pauseForMemory asks the client to pause until half of what it has sent is answered.
func (b *backlog) pauseForMemory() {
	if !b.paused {
		b.paused, b.resumeBelow = true, min(b.bytes/2+1, resumeBytes)
		b.throttle(true)
	}
}

func (b *backlog) shrink(size int) {
	if b.bytes -= size; b.bytes < b.resumeBelow && b.paused {
		b.paused = false
		b.throttle(false)
	}
	if b.stalled && b.bytes-b.exempt <= stallBytes {
		b.stalled = false
		b.changed.Notify()
	}
}

// Admit ends a request, and waits while the connection has too many commands without an answer. The front end's reader
// calls it after each request, so that the socket holds the client back. A client that obeys Client.Throttle pauses before that.
func (c *Connection) Admit(ctx context.Context) error {
	p, b, in := c.pipe, &c.pipe.backlog, &c.pipe.intake
	p.mu.Lock()
	if in.reserved.size > 0 {
		in.release(in.reserved)
		in.reserved = charge{}
		b.shrink(0) // it may have been paused for this request alone
	}
	b.stalled = b.bytes-b.exempt > stallBytes
	stalled := b.stalled
	p.mu.Unlock()
	if !stalled {
		return nil
	}
	defer in.probeMeanwhile()()
	return p.until(ctx, func() bool { return !b.stalled })
}
