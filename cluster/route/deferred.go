package route

import (
	"time"

	"github.com/quoratemq/quorate/fsm/state"
)

// SubmitLater is Submit for a command that is not worth a commit of its own. It is sent just ahead of the
// channel's next command, or alone after linger.
func (ch *Channel) SubmitLater(c state.Command, linger time.Duration, done func(state.Result)) {
	s := ch.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if ch.closed {
		return
	}
	timer := time.AfterFunc(linger, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		ch.flushDeferred()
	})
	ch.deferred = append(ch.deferred, deferredCommand{command{data: ch.Encode(c), done: done}, timer})
}

// deferredCommand is one that SubmitLater is holding back.
type deferredCommand struct {
	command
	timer *time.Timer
}

// flushDeferred queues the deferred commands. The session's mutex must be held.
func (ch *Channel) flushDeferred() {
	for _, c := range ch.deferred {
		if c.timer.Stop(); !ch.closed {
			ch.enqueue(c.command)
		}
	}
	ch.deferred = nil
}
