package admission

import (
	"container/list"
	"context"
	"net"
	"net/http"
	"net/netip"
	"time"

	"golang.org/x/sync/semaphore"
)

// Ticket is one connection's place in a Table. It starts as pending. Its methods are safe for concurrent use.
type Ticket struct {
	table  *Table
	from   netip.Prefix
	turns  *semaphore.Weighted // of its source
	evict  func()
	ctx    context.Context // ends when it is evicted or leaves
	cancel context.CancelFunc

	// These need the table's lock.
	list  *list.List // nil once it has left
	place *list.Element
	since time.Time
}

func (k *Ticket) join(l *list.List) { k.list, k.place = l, l.PushBack(k) }

func (k *Ticket) end() {
	k.cancel()
	k.evict()
}

// Leave gives up the place. It may be called twice.
func (k *Ticket) Leave() {
	k.cancel()
	k.move(func(*Table) {})
}

// LoggedIn makes the connection a client. It does nothing to a nil Ticket.
func (k *Ticket) LoggedIn() {
	k.move(func(t *Table) {
		t.lastLogin, t.lastLoginFrom = time.Now(), k.from
		if s := t.sources[k.from]; s != nil {
			s.lastLogin = t.lastLogin
		}
		k.join(&t.clients)
	})
}

// IsClient reports whether the connection has logged in, and has not left.
func (k *Ticket) IsClient() bool {
	k.table.mu.Lock()
	defer k.table.mu.Unlock()
	return k.list == &k.table.clients
}

// Busy is for a connection that serves one request of a caller who has logged in. Until done is called, pending
// connections are evicted first. It does nothing to a nil Ticket.
func (k *Ticket) Busy() (done func()) {
	k.move(func(t *Table) { k.join(&t.busy) })
	return func() { k.move(func(t *Table) { t.addPending(k) }) }
}

// move takes a Ticket that has not left out of its list, and has place put it in another.
func (k *Ticket) move(place func(*Table)) {
	if k == nil {
		return
	}
	t := k.table
	t.mu.Lock()
	defer t.mu.Unlock()
	if k.list != nil {
		t.remove(k)
		place(t)
	}
}

// ticketAddr is a local address that leads to its connection's Ticket.
type ticketAddr struct {
	net.Addr
	ticket *Ticket
}

// Attach returns what the connection must give as its LocalAddr, for TicketOf. TLS, net/http and WebSockets all
// wrap a connection in types of their own, and its address is the one thing that each passes on.
func (k *Ticket) Attach(local net.Addr) net.Addr { return ticketAddr{local, k} }

// TicketOf returns the Ticket of the connection with this local address, or nil.
func TicketOf(local net.Addr) *Ticket {
	a, _ := local.(ticketAddr)
	return a.ticket
}

// TicketOfRequest returns the Ticket of the connection on which a request came, or nil.
func TicketOfRequest(r *http.Request) *Ticket {
	local, _ := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	return TicketOf(local)
}

// Paced returns conn for a TLS handshake, which then computes only in its turn. It takes a turn at the end of each
// read or write, and ends it at the start of the next, so a slow client holds none. After the handshake the caller
// must call done, and the connection then takes no more turns. A wait for a turn ends with the deadline.
func (k *Ticket) Paced(conn net.Conn, deadline time.Time) (_ net.Conn, done func()) {
	ctx, cancel := context.WithDeadline(k.ctx, deadline)
	c := &pacedConn{Conn: conn, ticket: k, ctx: ctx}
	return c, func() {
		c.endTurn()
		c.ticket = nil
		cancel()
	}
}

type pacedConn struct {
	net.Conn
	ticket  *Ticket // nil after the handshake
	ctx     context.Context
	hasTurn bool
}

func (c *pacedConn) Read(p []byte) (int, error)  { return c.between(c.Conn.Read, p) }
func (c *pacedConn) Write(p []byte) (int, error) { return c.between(c.Conn.Write, p) }

// between does I/O between two turns.
func (c *pacedConn) between(transfer func([]byte) (int, error), p []byte) (int, error) {
	if c.ticket == nil {
		return transfer(p)
	}
	c.endTurn()
	n, err := transfer(p)
	if err != nil {
		return n, err
	}
	// The bytes are withheld on failure, or the handshake would go on with them.
	if err := c.ticket.turns.Acquire(c.ctx, 1); err != nil {
		return 0, err
	}
	if err := c.ticket.table.turns.Acquire(c.ctx, 1); err != nil {
		c.ticket.turns.Release(1)
		return 0, err
	}
	c.hasTurn = true
	return n, nil
}

func (c *pacedConn) endTurn() {
	if c.hasTurn {
		c.hasTurn = false
		c.ticket.table.turns.Release(1)
		c.ticket.turns.Release(1)
	}
}
