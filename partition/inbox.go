package partition

import (
	"context"
	"time"

	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/partition/memory"
)

// inboxPause is how often a RemoteInbox that waits looks again.
const inboxPause = 2 * time.Millisecond

// RemoteInbox counts another node's commands in this node's budget, while they wait for a round. Those of this
// node's own session are counted by their senders. It is for the goroutine that calls Submit.
type RemoteInbox struct {
	stream *Stream
	held   *memory.Holder
}

// RemoteInbox returns the stream's account, which must be closed.
func (s *Stream) RemoteInbox() RemoteInbox {
	return RemoteInbox{stream: s, held: s.leader.config.Memory.Holder(memory.Proposals)}
}

// Size returns the bytes of a request's commands. Call it before Submit, after which the leader may replace them.
func (r *Request) Size() (size int) {
	for _, command := range r.Commands {
		size += len(command)
	}
	return size
}

// Submitted counts a request of this Size. While this node's leaders are short of memory, it then waits until the stream's commands
// are in a round. So each stream holds about one request, and waits for no partition but its own.
func (in RemoteInbox) Submitted(size int) {
	// Most requests are spared the mutex. An idle node sends empty ones, which clear the account.
	if in.held.Force(size); size > 0 && in.held.Held() < memory.Small {
		return
	}
	for in.recount() > memory.Step && in.stream.leader.config.Memory.Tight(memory.Proposals) {
		clock.Sleep(context.Background(), inboxPause) // the inbox empties, or else the term and the stream end
	}
}

// recount releases what has left the inbox, and returns the rest.
func (in RemoteInbox) recount() (queued int) {
	s := in.stream
	s.leader.mu.Lock()
	if s.err == nil {
		queued = s.queued
	}
	s.leader.mu.Unlock()
	in.held.Release(max(in.held.Held()-queued, 0))
	return queued
}

// Close releases what is counted.
func (in RemoteInbox) Close() { in.held.Release(in.held.Held()) }
