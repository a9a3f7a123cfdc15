package state

import (
	"math"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
)

// CountedAsDropped reports whether the partition counts an Unwatched send that ends so.
// After NoDestination and Gone it has no queue to count in, and leaves that to the node.
func (s Status) CountedAsDropped() bool {
	return s == Full || s == TooLarge || s.ForDisk() || s == Malformed || s == TooCostly
}

// countRefusal counts a send in every queue that would have had it.
func (c *Send) countRefusal(s *State, conn *connection) {
	switch {
	case s.Queues.absent(c.Destination):
	case c.NoSpace || c.TooCostly:
		s.Queues.countDropped(c.Destination, 1)
	default:
		targets, _ := c.route(s, conn, nil)
		for _, q := range targets {
			q.totals.Dropped++
		}
	}
}

// countDropped is for messages whose bytes are not at hand, so every subscription counts them whatever its selector.
func (qs *Queues) countDropped(d message.Destination, messages uint64) {
	if d.Kind == message.Queue {
		qs.open(d.Name).totals.Dropped += messages
		return
	}
	for q := range qs.subscribers(d) {
		q.totals.Dropped += messages
	}
}

// CountDropped counts messages that a node refused itself, and whose senders
// do not hear of it. It answers NoDestination if the destination is not here.
type CountDropped struct {
	Destination message.Destination
	Messages    uint64
}

func (c *CountDropped) code(f *codec.Coder) {
	f.Require(format.V2)
	f.Fields(c.Destination.Code, &c.Messages)
	f.Check(c.Messages <= math.MaxUint32, "number out of range")
}

func (c *CountDropped) apply(s *State, _ invocation) Result {
	if s.Queues.absent(c.Destination) {
		return Result{Status: NoDestination}
	}
	s.Queues.countDropped(c.Destination, c.Messages)
	return Result{}
}

// CloseStuck is CloseConsumer for a consumer that its node ends. If that ends a subscription, the result
// counts the messages that are dropped with it.
type CloseStuck struct{ Consumer uint64 }

func (c *CloseStuck) code(f *codec.Coder) {
	f.Require(format.V2)
	f.Fields(&c.Consumer)
}

func (c *CloseStuck) apply(s *State, call invocation) Result {
	target := call.conn.consumers[c.Consumer]
	if target == nil || target.closed {
		return Result{}
	}
	q, depth := target.queue, target.queue.depth
	if s.Consumers.close(target); !q.deleted {
		return Result{}
	}
	return counted(depth)
}
