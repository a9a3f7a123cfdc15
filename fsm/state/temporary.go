package state

import (
	"cmp"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
)

func compareDestinations(a, b message.Destination) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
}

// missing reports whether d is a temporary destination that does not exist.
// Other destinations begin to exist in a partition when they are first used.
func (s *State) missing(d message.Destination) bool {
	if !d.Temporary() {
		return false
	}
	_, exists := s.temporaries[d]
	return !exists
}

// mayConsume says whether conn may consume from d: a temporary one is for its owner alone.
func (s *State) mayConsume(conn *connection, d message.Destination) Status {
	switch {
	case s.missing(d):
		return NoDestination
	case s.gone(d):
		return Gone
	case d.Temporary() && s.temporaries[d] != conn.client.id:
		return NotOwner
	}
	return OK
}

func (s *State) destroyTemporary(d message.Destination) {
	delete(s.clients[s.temporaries[d]].temporaries, d)
	delete(s.temporaries, d)
	s.rememberName(d)
	s.setPolicy(d, nil)
	if q := s.named[d.Name]; q != nil && d.Kind == message.Queue {
		s.deleteQueue(q)
	}
	for d.Kind == message.Topic && len(s.topics[d.Name]) > 0 {
		s.deleteQueue(s.topics[d.Name][0])
	}
}

func (s *State) destroyTemporaries(c *client) {
	for d := range sortedBy(c.temporaries, compareDestinations) {
		s.destroyTemporary(d)
	}
}

// Target is the destination that a command is about.
type Target struct{ Destination message.Destination }

func (t *Target) append(dst []byte) []byte { return appendDestination(dst, t.Destination) }
func (t *Target) read(r *codec.Reader)     { t.Destination = readDestination(r) }

// CreateTemporary creates a temporary destination, or finds the connection's own.
type CreateTemporary struct{ Target }

func (*CreateTemporary) kind() byte { return kindCreateTemporary }

func (c *CreateTemporary) apply(s *State, call invocation) Result {
	if !c.Destination.Temporary() {
		return Result{Status: Malformed}
	}
	me := call.conn.client
	if owner, exists := s.temporaries[c.Destination]; exists && owner != me.id {
		if s.clients[owner].conn != nil {
			return Result{Status: InUse}
		}
		// Clients build these names from their local port, so a dead owner's name can come again.
		s.destroyTemporary(c.Destination)
	}
	if s.missing(c.Destination) {
		s.namesakes.created(c.Destination)
	}
	s.temporaries[c.Destination] = me.id
	me.temporaries[c.Destination] = struct{}{}
	return Result{}
}

// DestroyTemporary deletes the connection's temporary destination with its messages.
type DestroyTemporary struct{ Target }

func (*DestroyTemporary) kind() byte { return kindDestroyTemporary }

func (c *DestroyTemporary) apply(s *State, call invocation) Result {
	if !c.Destination.Temporary() {
		return Result{Status: Malformed}
	}
	status := s.mayConsume(call.conn, c.Destination)
	if status == OK {
		s.destroyTemporary(c.Destination)
	}
	return Result{Status: status}
}

// Probe answers NoDestination for a temporary destination that does not exist, and changes nothing.
// If the name is unscoped and leads to a user's destination, that user's name is the Data.
type Probe struct{ Target }

func (*Probe) kind() byte { return kindProbe }

func (c *Probe) apply(s *State, _ invocation) Result {
	if !s.missing(c.Destination) {
		return Result{}
	}
	if user := s.soleUser(c.Destination); user != "" && s.entryVersion >= format.V2 {
		return Result{Status: NoDestination, Data: []byte(user)}
	}
	return Result{Status: NoDestination}
}
