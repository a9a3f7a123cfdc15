package state

import (
	"maps"
	"math"
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/ordered"
)

// Clients holds the sessions of the nodes, and the client connections that are attached through them. Whatever a
// connection has (consumers, open transactions, claims) ends with it, and its connections end with a session.
type Clients struct {
	env          *env
	temporaries  *temporaries
	queues       *Queues
	consumers    *Consumers
	transactions *Transactions

	sessions map[SessionID]*session
	byID     map[uint64]*client
	claims   map[string]*claim
	leaving  ordered.Set[*client] // the absent ones whose temporary destinations later entries are to delete
	forgot   forgetting

	producers producers
}

// client is what outlives a connection's socket, so that a reconnect can pick it up.
type client struct {
	id      uint64
	epoch   uint64
	resumed bool        // older epochs may exist, so the fence must outlast a clean close
	conn    *connection // nil while the client is away
	leftAt  uint64      // the number of the cleanup when conn became nil

	windows     map[windowKey]*sendWindow
	commits     map[slotKey]commitMark
	temporaries map[message.Destination]struct{}

	// latest is windows[latestKey], or nil. Most clients send to one destination.
	latest    *sendWindow
	latestKey windowKey
}

// OrderKey implements ordered.Item.
func (c *client) OrderKey() ordered.Key { return ordered.Key{Minor: c.id} }

func newClient(id uint64) *client {
	return &client{
		id:          id,
		windows:     map[windowKey]*sendWindow{},
		commits:     map[slotKey]commitMark{},
		temporaries: map[message.Destination]struct{}{},
	}
}

// connection is one epoch of a client, attached through one partition session.
type connection struct {
	client    *client
	session   *session
	handle    uint64
	consumers map[uint64]*consumer
	claims    []string
	blocked   []message.Destination   // where its sends are Blocked until a CheckCapacity succeeds
	postponed bool                    // see Postpone
	chunks    []Ref                   // of the message that the next Send completes
	open      map[uint64]*transaction // by serial; staged but not prepared
}

func (cl *Clients) attach(c *client, sess *session, handle uint64) {
	c.conn = &connection{
		client: c, session: sess, handle: handle,
		consumers: map[uint64]*consumer{}, open: map[uint64]*transaction{},
	}
	sess.connections[handle] = c.conn
	cl.byID[c.id] = c
}

// disconnect ends a connection's consumers, open transactions and claims. Its messages return to their queues, and that
// does not count as their failure.
func (cl *Clients) disconnect(conn *connection) {
	for _, c := range sorted(conn.consumers) {
		cl.consumers.settle(c, everything, Interrupted, nil)
		cl.consumers.close(c)
	}
	for _, tx := range sorted(conn.open) {
		cl.transactions.abort(tx, Interrupted)
	}
	for _, name := range conn.claims {
		cl.releaseClaim(name)
	}
	delete(conn.session.connections, conn.handle)
	conn.client.conn, conn.client.leftAt = nil, cl.env.cleanups
	cl.transactions.reportUnfinished()
}

// unfinishedTransactions returns the open and the prepared transactions, in no order.
func (cl *Clients) unfinishedTransactions() []*transaction {
	all := slices.Collect(maps.Values(cl.transactions.prepared))
	for _, sess := range cl.sessions {
		for _, conn := range sess.connections {
			all = slices.AppendSeq(all, maps.Values(conn.open))
		}
	}
	return all
}

// Connect binds a handle to a client connection and fences the connection's older epochs.
type Connect struct {
	Connection uint64
	Epoch      uint64
	// Resumed says that older epochs may exist.
	Resumed bool
}

func (c *Connect) code(f *codec.Coder) {
	f.Fields(codec.Word(&c.Connection), &c.Epoch, &c.Resumed)
}

func (c *Connect) apply(s *State, call invocation) Result {
	if call.conn != nil {
		return Result{Status: Malformed}
	}
	known := s.Clients.byID[c.Connection]
	switch {
	case known == nil:
		known = newClient(c.Connection)
	case known.epoch >= c.Epoch:
		return Result{Status: Fenced}
	case known.conn != nil:
		s.Clients.disconnect(known.conn)
	}
	if _, leaving := s.Clients.leaving.Get(known.OrderKey()); leaving {
		s.Clients.destroyUpTo(known, math.MaxInt) // or it would find some of them, and lose those later
	}
	known.epoch, known.resumed = c.Epoch, known.resumed || c.Resumed
	s.Clients.attach(known, call.session, call.handle)
	return Result{}
}

// Fence ends another client's connection, up to an epoch, as a Connect of its next epoch would.
type Fence struct{ Connection, Epoch uint64 }

func (c *Fence) code(f *codec.Coder) {
	f.Require(format.V2)
	f.Fields(codec.Word(&c.Connection), &c.Epoch)
}

func (c *Fence) apply(s *State, _ invocation) Result {
	known := s.Clients.byID[c.Connection]
	switch {
	case known == nil: // its Connect may still be on the way
		known = newClient(c.Connection)
		s.Clients.byID[c.Connection], known.leftAt = known, s.env.cleanups
	case known.epoch > c.Epoch:
		return Result{}
	case known.conn != nil:
		s.Clients.disconnect(known.conn)
	}
	known.epoch, known.resumed = c.Epoch, true
	return Result{}
}

// Disconnect ends a connection.
type Disconnect struct {
	// Final says that the client closed the connection and will not reconnect.
	Final bool
}

func (c *Disconnect) code(f *codec.Coder) { f.Fields(&c.Final) }

func (c *Disconnect) apply(s *State, call invocation) Result {
	me := call.conn.client
	s.Clients.disconnect(call.conn)
	if c.Final {
		s.Clients.destroyTemporaries(me)
		clear(me.windows)
		me.latest = nil
		clear(me.commits)
	}
	if !me.resumed && len(me.temporaries)+len(me.windows)+len(me.commits) == 0 {
		delete(s.Clients.byID, me.id)
	}
	return Result{}
}
