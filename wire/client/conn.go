package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/quoratemq/quorate/fsm/fifo"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/partition/watch"
	"github.com/quoratemq/quorate/wire/internal/messageid"
	"github.com/quoratemq/quorate/wire/internal/takeover"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// Conn is a connection to a cluster. It outlasts the sockets that carry it.
type Conn struct {
	config         config
	jmsxProperties message.Properties // set on every message; fixed once Dial returns
	life           context.Context    // ends with the Conn
	cancel         context.CancelFunc
	goroutines     sync.WaitGroup

	mu      sync.Mutex
	changed watch.Signal // socket, closing or err changed, or the alarm fired
	socket  *socket      // nil while disconnected, and while a new socket is being restored
	outage  outage
	closing bool
	err     error // why the Conn ended

	alarm    *time.Timer // for the time-outs of all waiters
	alarmDue time.Time   // zero unless the alarm is set

	addresses    addressBook
	id           int64 // the broker's ID for this Conn
	clusterID    string
	storeSession int64
	lastRequest  int64
	ids          messageid.Source

	sessions    []*Session
	temporaries []Destination

	unsent    fifo.Queue[*send]
	sequences sequences
	sources   sources
	withAcks  []*Consumer // those with acknowledgements to write
	handed    uint64      // counts messages handed to the application
}

// EventKind says what happened to a Conn. Later versions may add kinds.
type EventKind uint8

// The kinds of event.
const (
	EventConnected     EventKind = iota + 1 // for the first time or again, with everything restored
	EventDisconnected                       // the socket broke
	EventAttemptFailed                      // one address could not be used
	EventClosed                             // by Close, or because the Conn gave up; always the last
)

// String returns the kind in lower-case words.
func (k EventKind) String() string {
	names := [...]string{"", "connected", "disconnected", "attempt failed", "closed"}
	if k > 0 && int(k) < len(names) {
		return names[k]
	}
	return fmt.Sprintf("EventKind(%d)", uint8(k))
}

// Event is a change in the state of a Conn. See [WithEventHook].
type Event struct {
	Kind    EventKind
	Address Address // zero for EventClosed
	Err     error   // nil for EventConnected
}

// Dial connects to the first address that answers; see [ParseAddressList] for
// the syntax. If the list is empty, [WithProperties] may supply it.
//
// By default it tries each address once and then fails with
// [ErrDisconnected], naming every cause. While a node answers that it has no
// quorum, is draining or is full, Dial keeps trying until ctx ends.
//
// Messages flow to a consumer as soon as it is made: there is no Start.
func Dial(ctx context.Context, addressList string, options ...Option) (*Conn, error) {
	config, addresses, err := resolve(addressList, options)
	if err != nil {
		return nil, err
	}
	claim := takeover.From(ctx)
	c := &Conn{
		config: config, addresses: addressBook{configured: addresses}, id: claim.ID, lastRequest: claim.Epoch,
		sequences: sequences{byDestination: map[message.Destination]*sendSequence{}}, sources: sources{},
	}
	// If this Conn takes over another's ID, its sends must be numbered above the other's. The other made fewer sends
	// than requests, and the epoch is above its request numbers.
	c.sequences.forgotten = uint64(claim.Epoch)
	c.life, c.cancel = context.WithCancel(context.WithoutCancel(ctx))
	c.alarm = c.newTimer(c.onAlarm)
	sock, err := newReconnector(c).connect(ctx, nil)
	if err != nil {
		c.cancel()
		c.goroutines.Wait()
		return nil, err
	}
	c.jmsxProperties = config.jmsxProperties(sock.netConn.LocalAddr())
	c.goroutines.Go(func() { newReconnector(c).run(sock) })
	return c, nil
}

// Address returns the node in use, or false during an outage.
func (c *Conn) Address() (Address, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.socket == nil {
		return Address{}, false
	}
	return c.socket.address, true
}

// Done returns a channel that is closed when the Conn is closed or gives up reconnecting.
func (c *Conn) Done() <-chan struct{} { return c.life.Done() }

// Err returns nil while connected. During an outage it matches [ErrDisconnected]
// and says why; once Done is closed it matches [ErrClosed].
func (c *Conn) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil || c.socket != nil {
		return c.err
	}
	return c.outage
}

// Close closes every session as [Session.Close] does, within one close timeout
// for all, and then the connection. No goroutine of the Conn outlives it.
func (c *Conn) Close() error {
	defer c.goroutines.Wait()
	ctx, cancel := c.closeContext()
	defer cancel()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closing {
		return nil
	}
	c.closing = true
	err := c.closeSessions(ctx, slices.Clone(c.sessions))
	if sock := c.socket; sock != nil {
		goodbye := packet.New(packet.Goodbye).SetBool(packet.JMQBlock, true).SetLong(packet.JMQConnectionID, c.id)
		// If no reply comes, the broker still cleans up, when it notices the closed socket.
		_ = sock.ask(goodbye, func(*request) { c.end(ErrClosed) }).wait(ctx)
	}
	c.end(c.withOutage(ErrClosed))
	return err
}

func (c *Conn) closeContext() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), c.config.closeTimeout)
}

// end fails all that is pending and stops the goroutines.
func (c *Conn) end(cause error) {
	if c.err != nil {
		return
	}
	c.err = cause
	c.cancel()
	if c.socket != nil {
		c.socket.fail(cause)
	}
	c.failUnsent(cause, func(*send) bool { return true })
	c.abandonDeliveries(cause)
	c.alarm.Stop()
	c.onAlarm()
}

func (c *Conn) usable() error {
	if c.err == nil && c.closing {
		return ErrClosed
	}
	return c.err
}

// awaitSocket returns the current socket, and waits for one during an outage.
func (c *Conn) awaitSocket(ctx context.Context) (*socket, error) {
	if err := c.until(ctx, 0, &c.changed, func() bool { return c.socket != nil || c.err != nil }); err != nil {
		return nil, err
	}
	return c.socket, c.err
}

// retry runs op, which must be safe to repeat, until it ends without a disconnect.
func (c *Conn) retry(ctx context.Context, op func(*socket) error) error {
	for {
		if err := c.interrupted(ctx); err != nil {
			return err
		}
		sock, err := c.awaitSocket(ctx)
		if err != nil {
			return err
		}
		if err := op(sock); !errors.Is(err, ErrDisconnected) {
			return err
		}
	}
}

// call sends a request that is safe to repeat. The result is nil only if the
// request was never queued.
func (c *Conn) call(ctx context.Context, p *packet.Packet) (r *request, err error) {
	err = c.retry(ctx, func(sock *socket) error {
		r = sock.ask(p, nil)
		return r.wait(ctx)
	})
	return r, err
}

func (c *Conn) nextRequest() int64 {
	c.lastRequest++
	return c.lastRequest
}

// ClusterID returns the ID of the cluster, which is the same through all its
// nodes. It is empty while the Conn is connected to OpenMQ.
func (c *Conn) ClusterID() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.socket != nil && !c.socket.extended {
		return ""
	}
	return c.clusterID
}
