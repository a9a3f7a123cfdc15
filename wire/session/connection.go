package session

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/wire/auth"
)

// What one connection may have open.
const (
	maxSessions     = 4096
	maxReceivers    = 4096
	maxTransactions = 2 * maxSessions
	maxTemporaries  = 65536
)

var errClientLeft = errors.New("the connection was closed")

// Client is how a connection calls its front end. Like every callback of this package, its functions
// run with the connection's lock held: they must not block, and must not call into the connection.
type Client struct {
	// Drop closes the socket. Done callbacks that have not run never will.
	Drop func(cause error)
	// Throttle, if not nil, tells the client to pause or resume its sends.
	Throttle func(paused bool)
	// Probe, if not nil, writes something harmless. While the reader waits, only that finds out that the client has gone.
	Probe func()
	// Ready, if not nil, is asked before each delivery. It is for a protocol that limits the deliveries of
	// a whole connection. After it has returned false, the front end must call Connection.Resume to get more.
	Ready func() bool
}

// Done receives a request's outcome, once, under the same rules as a Client's
// functions. It may run before the request returns. Nil asks for no outcome.
type Done func(error)

func (d Done) report(err error) {
	if d != nil {
		d(err)
	}
}

// ConnectOptions identify a connection.
type ConnectOptions struct {
	// ID stays the same across reconnects, and Epoch grows with each.
	ID    int64
	Epoch uint64
	// Resumed says that the client has had this ID before.
	Resumed bool
	// SingleThreaded says that the client may take the deliveries of all its sessions one after another.
	SingleThreaded bool
	// Encoding is what the client reads. Receivers and browsers convert the messages of any other.
	Encoding message.Encoding

	// Identity is from the Guard. The rest is for listings.
	Identity        auth.Identity
	Peer            auth.Peer
	Protocol, Agent string
}

// NewConnectionID returns a positive ID that nobody can guess, since quoting it takes a connection over.
func NewConnectionID() int64 {
	var random [8]byte
	_, _ = rand.Read(random[:]) // it never fails
	return max(int64(binary.BigEndian.Uint64(random[:])>>1), 1)
}

// Connection is one epoch of a client's connection. It puts the parts together, and ends them together.
type Connection struct {
	options ConnectOptions
	client  Client
	since   time.Time
	onEnd   func(*Connection)
	stalled func() bool // see Socket

	// Each part uses only those above it.
	pipe          *pipeline
	access        *access
	temporaries   *temporaries
	subscriptions *subscriptions
	sends         *sendPath
	dispatcher    *dispatcher
	transactions  *transactions
	xa            *XA

	sessions       map[*Session]struct{}
	defaultSession *Session
}

func newConnection(node *shared, o ConnectOptions, client Client, onEnd func(*Connection)) *Connection {
	c := &Connection{options: o, client: client, since: time.Now(), onEnd: onEnd, sessions: map[*Session]struct{}{}}
	// The ID that the cluster knows depends on the user, so that quoting another user's ID takes nothing over.
	sum := sha256.Sum256(append(binary.BigEndian.AppendUint64(nil, uint64(o.ID)), o.Identity.Name...))
	connect := state.Connect{Connection: max(binary.BigEndian.Uint64(sum[:])>>1, 1), Epoch: o.Epoch, Resumed: o.Resumed}
	serials := newSerials(o.Epoch)

	c.pipe = newPipeline(node, connect, client.Throttle, c.fail)
	c.access = &access{pipe: c.pipe, login: o.Identity, onChange: c.review}
	c.temporaries = &temporaries{pipe: c.pipe, access: c.access, own: map[message.Destination]bool{}}
	c.subscriptions = &subscriptions{pipe: c.pipe, access: c.access}
	c.sends = newSendPath(c.pipe, c.access, c.temporaries, serials)
	c.dispatcher = newDispatcher(c.pipe, c.access, c.temporaries, client.Ready)
	c.pipe.footprint.retry = c.dispatcher.feedLater()
	c.transactions = &transactions{
		pipe: c.pipe, access: c.access, blocked: c.sends.blocked, dispatcher: c.dispatcher, serials: serials,
		byID: map[int64]*Transaction{}, byXID: map[XID]*Transaction{},
	}
	c.xa = &XA{pipe: c.pipe, access: c.access, open: c.transactions}
	c.defaultSession = c.newSession(ClientAck)
	if c.pipe.intake.consumes, c.pipe.intake.consumesFrom = c.mayFreeCapacity, c.consumesFrom; client.Probe != nil {
		c.pipe.intake.probe = client.Probe
	}
	return c
}

// mayFreeCapacity reports whether the connection consumes from a destination that blocks.
func (c *Connection) mayFreeCapacity() bool {
	for r := range c.dispatcher.receivers {
		if r.target.blocks() || r.target.name.Wildcard() {
			return true
		}
	}
	return false
}

func (c *Connection) consumesFrom(d message.Destination) bool {
	for r := range c.dispatcher.receivers {
		if from := r.target.name; from == d || d.Kind == message.Topic && from.Wildcard() && message.MatchTopic(from.Name, d.Name) {
			return true
		}
	}
	return false
}

// ID returns the ID by which partitions and listings know the connection.
// It can be shown, since the client's own ID cannot be worked out from it.
func (c *Connection) ID() uint64 { return c.pipe.connect.Connection }

// XA returns the connection's XA transactions.
func (c *Connection) XA() *XA { return c.xa }

// review applies a new catalog to what is open. It returns why the connection cannot go on.
// Clients cannot be told that one receiver has ended, so that ends the connection too.
func (c *Connection) review(checked uint64) error {
	for r := range c.dispatcher.receivers {
		if err := r.review(checked); err != nil {
			return err
		}
	}
	c.transactions.review()
	c.sends.blocked.review()
	return nil
}

// Close ends the connection at the client's request. It returns once all its
// sends are stored, its messages are back and its client ID is free. ErrFull
// means that it has ended without some sends, whose destination stayed full.
func (c *Connection) Close(ctx context.Context) error {
	ctx, cancel := c.pipe.bounded(ctx)
	defer cancel()
	refused := c.sends.drain(ctx, RequestTimeout/2)
	var closed []chan error
	if err := c.pipe.ifAlive(func() error {
		for s := range c.sessions {
			s.early.end()
		}
		closed = c.end(errClientLeft, true)
		return nil
	}); err != nil {
		return err
	}
	for _, result := range closed {
		var err error
		select {
		case err = <-result:
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
		if err != nil {
			c.pipe.locked(func() { c.client.Drop(err) })
			return fmt.Errorf("%w: %w", ErrUnknown, err)
		}
	}
	return refused
}

// Abandon ends a connection whose client has gone without closing it. One of its messages may have killed the client.
func (c *Connection) Abandon() { c.endUnasked(true) }

// Evict ends a connection that the broker closes for reasons of its own, which are no message's fault.
func (c *Connection) Evict() { c.endUnasked(false) }

// endUnasked takes the lock, and ends a connection that its client has not closed. blame counts that against its messages.
func (c *Connection) endUnasked(blame bool) {
	c.sends.wildcards.awaitDecided(context.Background())
	c.pipe.mu.Lock()
	defer c.pipe.mu.Unlock()
	if blame && !c.pipe.over {
		c.dispatcher.settleCrash()
	}
	c.end(errClientLeft, false)
}

// fail ends a connection that cannot go on, and tells its front end.
func (c *Connection) fail(cause error) {
	if !c.pipe.over {
		c.end(cause, false)
		c.client.Drop(cause)
	}
}

// end releases everything. Commands already submitted still take effect. final says that the
// client will not reconnect. Each result comes when a partition has applied the end.
func (c *Connection) end(cause error, final bool) []chan error {
	if c.pipe.over {
		return nil
	}
	c.pipe.end(cause)
	c.onEnd(c)
	c.sends.blocked.abandon()
	c.sends.wildcards.abandon()
	for _, tx := range c.transactions.byID {
		tx.remove()
	}
	c.dispatcher.end()
	clear(c.sessions)
	return c.pipe.closeChannels(final)
}
