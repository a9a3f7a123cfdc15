package session

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/cluster/route"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/wire/auth"
)

const (
	// RequestTimeout bounds every call that waits for the cluster.
	RequestTimeout = 30 * time.Second
	// ResendWindow is how long a numbered send may be repeated, and a commit
	// asked about. Partitions remember both for twice as long.
	ResendWindow = state.RememberedCleanups * state.CleanupMillis * time.Millisecond / 2

	// farewellTimeout is how long Close waits for connections to give their messages back.
	farewellTimeout = time.Second
)

// Config describes a Broker.
type Config struct {
	Cluster *cluster.Node
	Logger  hclog.Logger
	// DigestLogin has OpenMQ clients log in by digest even when there are users.
	DigestLogin bool
	// MaxConnections is how many clients the node takes before it sends further ones on. 0 means no limit.
	MaxConnections int

	// For the rest, zero means the default.

	// ClientMemory bounds the deliveries that wait at this node for their sockets.
	// Half as much may be left by ended connections for partitions to answer.
	ClientMemory int64
	// TransactionMaxBytes bounds one transaction's messages, and TransactionMemory those of all open ones.
	TransactionMaxBytes, TransactionMemory int64
	// TransactionTimeout is how long a transaction may hold work at this node before it is rolled back.
	TransactionTimeout time.Duration

	roomTimeout time.Duration // for a commit to find room; tests replace it
}

// Broker makes the connections of one node.
type Broker struct {
	cluster *cluster.Node
	log     hclog.Logger
	guard   *auth.Guard
	config  Config
	seats   *ConnectionLimit
	memory  memory
	drops   *dropCounts

	closing chan struct{}
	running sync.WaitGroup

	expectsUsers     atomic.Bool
	lastID           atomic.Int64
	transactionBytes atomic.Int64

	mu          sync.Mutex
	closed      bool
	connections map[*Connection]struct{}
	// leaving counts the lanes whose last command is unanswered; left hears when it falls.
	leaving atomic.Int64
	left    chan struct{}
}

// NewBroker returns a Broker on a running node. It must be closed.
func NewBroker(c Config) *Broker {
	if c.Logger == nil {
		c.Logger = hclog.NewNullLogger()
	}
	c.TransactionMaxBytes = cmp.Or(c.TransactionMaxBytes, DefaultTransactionMaxBytes)
	c.TransactionMemory = cmp.Or(c.TransactionMemory, DefaultTransactionMemory)
	c.TransactionTimeout = cmp.Or(c.TransactionTimeout, DefaultTransactionTimeout)
	c.roomTimeout = cmp.Or(c.roomTimeout, RequestTimeout)
	b := &Broker{
		cluster: c.Cluster, log: c.Logger, config: c, seats: NewConnectionLimit(c.MaxConnections, c.Logger),
		memory: memory{
			limit: cmp.Or(c.ClientMemory, DefaultClientMemory), short: make(chan struct{}, 1),
			expanding: make(chan struct{}, maxExpanding), byPartition: map[uint32]int{},
		},
		drops:   newDropCounts(),
		closing: make(chan struct{}), connections: map[*Connection]struct{}{}, left: make(chan struct{}, 1),
	}
	b.guard = auth.NewGuard(auth.Config{Users: b.users, Digest: c.DigestLogin})
	// A client may quote an ID from another node, so nodes must not count from the same place.
	b.lastID.Store(NewConnectionID() / 2)
	b.running.Go(b.relieve)
	b.running.Go(b.reportDrops)
	b.running.Go(b.followCatalog)
	return b
}

// Cluster returns the node that the broker runs on.
func (b *Broker) Cluster() *cluster.Node { return b.cluster }

// Guard returns what checks the logins of every protocol on this node.
func (b *Broker) Guard() *auth.Guard { return b.guard }

// ConnectionLimit returns the count that every protocol keeps of its clients.
func (b *Broker) ConnectionLimit() *ConnectionLimit { return b.seats }

// NewConnectionID returns a positive ID that nobody can guess, since quoting it takes a connection over.
func NewConnectionID() int64 {
	var random [8]byte
	_, _ = rand.Read(random[:]) // it never fails
	return max(int64(binary.BigEndian.Uint64(random[:])>>1), 1)
}

// scopedID returns the ID by which the cluster knows a connection. It depends on
// the user, so that quoting another user's ID takes nothing over, and it can be
// shown, since the client's own ID cannot be worked out from it.
func scopedID(o ConnectOptions) uint64 {
	sum := sha256.Sum256(append(binary.BigEndian.AppendUint64(nil, uint64(o.ID)), o.Identity.Name...))
	return max(binary.BigEndian.Uint64(sum[:])>>1, 1)
}

func (b *Broker) newID() int64 { return b.lastID.Add(1) }

// ConnectOptions identify a connection.
type ConnectOptions struct {
	// ID stays the same across reconnects, and Epoch grows with each.
	ID    int64
	Epoch uint64
	// Resumed says that the client has had this ID before.
	Resumed bool
	// Chunk is how many deliveries the client takes between calls of ResumeChunk. Zero or less is no limit.
	Chunk int
	// SingleThreaded says that the client may take the deliveries of all its sessions one after another.
	SingleThreaded bool

	// Identity is from the Guard. The rest is for listings.
	Identity        auth.Identity
	Peer            auth.Peer
	Protocol, Agent string
}

// Connect starts a connection for a client that has logged in. A resumed one
// fences its older epochs in every partition, ahead of any command of its own.
func (b *Broker) Connect(o ConnectOptions, client Client) (*Connection, error) {
	partitions := b.cluster.Partitions()
	if len(partitions) == 0 {
		return nil, fmt.Errorf("%w: it has not formed yet", ErrUnavailable)
	}
	c := &Connection{
		broker: b, options: o, client: client, chunkLeft: o.Chunk,
		lanes: map[uint32]*countedLane{}, sessions: map[int64]*jmsSession{}, producers: map[int64]*producer{},
		consumers: map[int64]*consumer{}, replaced: map[int64]*consumer{}, receipts: map[int64]*jmsSession{},
		transactions: map[int64]*transaction{}, branches: map[XID]*transaction{},
		lobbies: map[message.Destination]*lobby{}, vacated: make(chan struct{}, 1),
		gone: map[message.Destination]bool{}, temporaries: map[message.Destination]bool{},
		firstSerial: serialAt(time.Now()), clusterID: scopedID(o), since: time.Now(),
	}
	c.lastSerial = c.firstSerial | c.epochTag()
	if err := c.adopt(b.cluster.Catalog()); err != nil {
		return nil, fmt.Errorf("%w: %w", auth.ErrBadLogin, err)
	}
	c.alive, c.cancel = context.WithCancelCause(context.Background())
	b.mu.Lock()
	if b.closed {
		b.mu.Unlock()
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, route.ErrClosed)
	}
	b.connections[c] = struct{}{}
	b.mu.Unlock()

	c.mu.Lock()
	defer c.mu.Unlock()
	c.review() // for a change that came before the connection was listed
	if o.Resumed {
		for _, partition := range partitions {
			c.lane(partition)
		}
	}
	return c, nil
}

func (b *Broker) forget(c *Connection) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.connections, c)
}

func (b *Broker) laneLeft() {
	b.leaving.Add(-1)
	notify(b.left)
}

// Close drops the remaining connections. It waits briefly for their messages to
// return to their queues, which would otherwise take until the node's lease lapsed.
func (b *Broker) Close() {
	b.mu.Lock()
	if !b.closed {
		b.closed = true
		close(b.closing)
	}
	b.mu.Unlock()
	b.running.Wait()
	for _, c := range b.snapshot() {
		c.drop(route.ErrClosed)
	}
	deadline := time.NewTimer(farewellTimeout)
	defer deadline.Stop()
	for b.leaving.Load() > 0 {
		select {
		case <-b.left:
		case <-deadline.C:
			return
		}
	}
}

var errClientLeft = errors.New("the connection was closed")
