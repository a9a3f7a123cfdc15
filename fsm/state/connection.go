package state

import (
	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/message"
)

// client is what outlives a connection's socket, so that a reconnect can pick it up.
type client struct {
	id      uint64
	epoch   uint64
	resumed bool        // older epochs may exist, so the fence must outlast a clean close
	conn    *connection // nil while the client is away
	leftAt  uint64      // the sweep when conn became nil

	windows     map[windowKey]*window
	commits     map[slotKey]commitMark
	temporaries map[message.Destination]struct{}

	// latest is windows[latestKey], or nil. Most clients send to one destination.
	latest    *window
	latestKey windowKey
}

func newClient(id uint64) *client {
	return &client{
		id:          id,
		windows:     map[windowKey]*window{},
		commits:     map[slotKey]commitMark{},
		temporaries: map[message.Destination]struct{}{},
	}
}

// connection is one epoch of a client, attached through one node session.
type connection struct {
	client    *client
	session   *session
	handle    uint64
	consumers map[uint64]*consumer
	claims    []string
	blocked   []message.Destination   // where its sends are Blocked until it has asked for Room
	chunks    []Ref                   // of the message that the next Send completes
	open      map[uint64]*transaction // by serial; staged but not prepared
}

func (s *State) attach(c *client, sess *session, handle uint64) {
	c.conn = &connection{
		client: c, session: sess, handle: handle,
		consumers: map[uint64]*consumer{}, open: map[uint64]*transaction{},
	}
	sess.connections[handle] = c.conn
	s.clients[c.id] = c
}

// disconnect gives back all that a connection holds. Nothing is blamed on the messages.
func (s *State) disconnect(conn *connection) {
	for _, c := range sorted(conn.consumers) {
		s.settle(c, everything, Interrupted, nil)
		s.closeConsumer(c)
	}
	for _, tx := range sorted(conn.open) {
		s.abort(tx)
	}
	for _, name := range conn.claims {
		s.releaseClaim(name)
	}
	delete(conn.session.connections, conn.handle)
	conn.client.conn, conn.client.leftAt = nil, s.sweeps
	if len(s.prepared)+len(s.decisions) > 0 {
		s.observer.WorkPending()
	}
}

// Connect binds a handle to a client connection and fences the connection's older epochs.
type Connect struct {
	Connection uint64
	Epoch      uint64
	// Resumed says that older epochs may exist.
	Resumed bool
}

func (*Connect) kind() byte { return kindConnect }

func (c *Connect) append(dst []byte) []byte {
	return codec.AppendBool(codec.AppendUint(codec.AppendWord(dst, c.Connection), c.Epoch), c.Resumed)
}

func (c *Connect) read(r *codec.Reader) {
	c.Connection, c.Epoch, c.Resumed = r.Word(), r.Uint(), r.Bool()
}

func (c *Connect) apply(s *State, call invocation) Result {
	if call.conn != nil {
		return Result{Status: Malformed}
	}
	known := s.clients[c.Connection]
	switch {
	case known == nil:
		known = newClient(c.Connection)
	case known.epoch >= c.Epoch:
		return Result{Status: Fenced}
	case known.conn != nil:
		s.disconnect(known.conn)
	}
	known.epoch, known.resumed = c.Epoch, known.resumed || c.Resumed
	s.attach(known, call.session, call.handle)
	return Result{}
}

// Disconnect ends a connection.
type Disconnect struct {
	// Final says that the client said goodbye and will not reconnect.
	Final bool
}

func (*Disconnect) kind() byte                 { return kindDisconnect }
func (d *Disconnect) append(dst []byte) []byte { return codec.AppendBool(dst, d.Final) }
func (d *Disconnect) read(r *codec.Reader)     { d.Final = r.Bool() }

func (d *Disconnect) apply(s *State, call invocation) Result {
	c := call.conn.client
	s.disconnect(call.conn)
	if d.Final {
		s.destroyTemporaries(c)
		clear(c.windows)
		c.latest = nil
		clear(c.commits)
	}
	if !c.resumed && len(c.temporaries)+len(c.windows)+len(c.commits) == 0 {
		delete(s.clients, c.id)
	}
	return Result{}
}
