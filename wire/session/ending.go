package session

import (
	"errors"
	"fmt"
	"time"

	"github.com/quoratemq/quorate/fsm/state"
)

// This file has the ways in which the broker ends a receiver that its client has not closed.

// ErrStuck is wrapped by the cause for which a stuck non-durable subscription is ended. Messages were lost, so the
// application must hear of it: its client must not subscribe again by itself.
var ErrStuck = errors.New("the subscription was ended")

// OnEnd is for a protocol that can tell its client that one receiver has ended. The front end calls it once the
// client knows the receiver. ended is called at most once, under the same rules as a Client's functions. The receiver
// is closed by then, and its deliveries can no longer be settled.
//
// Without OnEnd, the whole connection ends with the receiver, and Client.Drop gets the cause.
func (r *Receiver) OnEnd(ended func(cause error)) { r.pipe.locked(func() { r.onEnd = ended }) }

// end ends an open receiver, and tells its client why.
func (r *Receiver) end(cause error) {
	if r.onEnd == nil {
		r.pipe.fail(fmt.Errorf("%w: %w", ErrEvicted, cause))
		return
	}
	r.retire(nil)
	r.onEnd(cause)
}

// endIfStuck is for a receiver whose subscription a leader has no more space for. It is spared if its
// application has accepted a message within timeout, which the leader may not have seen.
func (r *Receiver) endIfStuck(timeout time.Duration) {
	if r.pipe.over || r.closed || time.Since(r.unsettled.acceptedAt) < timeout {
		return
	}
	node := r.pipe.node
	node.dropped.Stuck.Consumers.Add(1)
	node.Logger.Warn("ended a stuck consumer of a non-durable subscription; the messages that wait for it are dropped",
		"topic", r.target.name.Name, "connection", r.pipe.connect.Connection, "user", r.dispatcher.access.login.Name, "no_acknowledgement_for", timeout)
	for _, c := range r.consumers {
		// Not through the pipeline, which gives no results once the connection has ended.
		c.channel.Submit(&state.CloseStuck{Consumer: uint64(r.id)}, func(result state.Result) {
			if messages := uint64(result.Count()); messages > 0 {
				node.dropped.Stuck.Messages.Add(messages)
				node.dropped.Add(deadMessageQueue, messages)
			}
		})
	}
	r.end(fmt.Errorf("%w: its consumer of %q acknowledged nothing for %v, and there is no space for its backlog, which is dropped",
		ErrStuck, r.target.name, timeout))
}

// StuckTotals returns how many stuck consumers this node has ended, and how many messages were dropped with them.
func (b *Broker) StuckTotals() (consumers, messages uint64) {
	stuck := &b.node.dropped.Stuck
	return stuck.Consumers.Load(), stuck.Messages.Load()
}
