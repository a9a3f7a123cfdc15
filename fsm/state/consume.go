package state

import (
	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
)

// Consume adds a consumer to a point-to-point queue. The leader applies its selector.
type Consume struct {
	Consumer uint64
	Queue    string
	Selector string
}

func (c *Consume) code(f *codec.Coder) { f.Fields(&c.Consumer, &c.Queue, &c.Selector) }

func (c *Consume) apply(s *State, call invocation) Result {
	if s.Consumers.byKey[ConsumerKey{call.session.id, c.Consumer}] != nil {
		return Result{Status: Malformed}
	}
	status := s.Clients.mayConsume(call.conn, message.Destination{Kind: message.Queue, Name: c.Queue})
	if status == OK {
		s.Consumers.add(call.conn, s.Queues.open(c.Queue), c.Consumer, c.Selector)
	}
	return Result{Status: status}
}

// CloseConsumer ends deliveries to a consumer. What it holds stays held until it is settled.
type CloseConsumer struct{ Consumer uint64 }

func (c *CloseConsumer) code(f *codec.Coder) { f.Fields(&c.Consumer) }

func (c *CloseConsumer) apply(s *State, call invocation) Result {
	if target := call.conn.consumers[c.Consumer]; target != nil {
		s.Consumers.close(target)
	}
	return Result{}
}

// Demote puts a consumer behind the others of its queue, so that the next takes over from an exclusive one that hangs.
type Demote struct{ Consumer uint64 }

func (c *Demote) code(f *codec.Coder) {
	f.Require(format.V2)
	f.Fields(&c.Consumer)
}

func (c *Demote) apply(s *State, call invocation) Result {
	if target := call.conn.consumers[c.Consumer]; target != nil {
		s.Consumers.demote(target)
	}
	return Result{}
}
