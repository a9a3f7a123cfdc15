package session

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cluster/route"
	"github.com/quoratemq/quorate/cluster/rpc"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/partition/watch"
	"github.com/quoratemq/quorate/wire/auth"
	"github.com/quoratemq/quorate/wire/session/internal/dropped"
)

const (
	// RequestTimeout bounds every call that waits for the cluster.
	RequestTimeout = 30 * time.Second
	// ResendWindow is how long a numbered send may be repeated, and a commit
	// asked about. Partitions remember both for twice as long.
	ResendWindow = state.RememberedCleanups * state.CleanupMillis * time.Millisecond / 2

	// closeTimeout is how long Broker.Close waits for connections to return their messages.
	closeTimeout = time.Second
	// reviewPause lets a burst of changes to the catalog share one walk of all connections.
	reviewPause = 20 * time.Millisecond
	// growthPause is how late idle connections hear of new destinations. They need to only so that old catalogs are freed.
	growthPause = 30 * time.Second
)

// The defaults of Config.
const (
	DefaultTransactionMaxBytes = 256 << 20
	DefaultTransactionTimeout  = 5 * time.Minute
)

// Cluster is what a Broker needs of its node. Package cluster documents the methods.
type Cluster interface {
	// The catalog has the destinations, settings and users.
	Catalog() *meta.Catalog
	WatchCatalog() (*meta.Catalog, <-chan struct{})
	Refresh(ctx context.Context) (*meta.Catalog, error)
	Open(ctx context.Context, name message.Destination, create bool) (*meta.Destination, error)
	Reopen(ctx context.Context, name message.Destination, create bool) (*meta.Destination, error)

	// The partitions hold the messages.
	Partitions() []uint32
	CurrentPartitions(ctx context.Context) ([]uint32, error)
	InitialPartitions() []uint32
	Home(key string) uint32
	InMemory(partition uint32) bool
	Session(partition uint32) *route.Session
	Pages
}

// Config describes a Broker.
type Config struct {
	Cluster Cluster
	// Peers reaches the other nodes' brokers. Without it, their connections are taken to be alive; see TakeClientID.
	Peers  *rpc.Endpoint
	Logger hclog.Logger
	// DigestLogin has OpenMQ clients log in by digest even when there are users.
	DigestLogin bool
	// MaxConnections is how many clients the node takes before it sends further ones on. 0 means no limit.
	MaxConnections int

	// For the rest, zero means the default.

	// Memory is the node's budget. The default one has ClientMemory and TransactionMemory as its caps.
	Memory *memory.Budget
	// ClientMemory bounds the deliveries that wait at this node for their sockets.
	ClientMemory int64
	// TransactionMaxBytes bounds one transaction's messages, and TransactionMemory those of all open ones.
	TransactionMaxBytes, TransactionMemory int64
	// TransactionTimeout is how long a transaction may hold work at this node before it is rolled back.
	TransactionTimeout time.Duration

	capacityTimeout time.Duration // for a commit to find capacity; tests replace it
	probeInterval   time.Duration
}

// Caps returns the caps that c sets on the node's budget.
func (c *Config) Caps() [memory.Purposes]int64 {
	return [memory.Purposes]int64{memory.Deliveries: c.ClientMemory, memory.Transactions: c.TransactionMemory}
}

// shared is what all the connections of a node use. It needs no lock.
type shared struct {
	Config
	deliveries sharedDeliveries
	dropped    *dropped.Counter
	lastID     atomic.Int64
	shares     *shares
	isAlive    func(context.Context, state.Holder) (bool, error)
	// closingChannels counts the channels whose last command is unanswered.
	closingChannels atomic.Int64
	channelClosed   watch.Signal
}

// newID returns an ID for a session, a receiver or a browser.
func (s *shared) newID() int64 { return s.lastID.Add(1) }

// Broker makes the connections of one node.
type Broker struct {
	node         *shared
	guard        *auth.Guard
	limit        *ConnectionLimit
	expectsUsers atomic.Bool

	running context.Context
	stop    context.CancelFunc
	tasks   sync.WaitGroup

	mu          sync.Mutex
	connections map[*Connection]struct{}
}

// NewBroker returns a Broker on a running node. It must be closed.
func NewBroker(c Config) *Broker {
	c.Logger = cmp.Or(c.Logger, hclog.NewNullLogger())
	if c.Memory == nil {
		c.Memory = memory.New(memory.Config{Caps: c.Caps()})
	}
	c.TransactionMaxBytes = cmp.Or(c.TransactionMaxBytes, DefaultTransactionMaxBytes)
	c.TransactionTimeout = cmp.Or(c.TransactionTimeout, DefaultTransactionTimeout)
	c.probeInterval = cmp.Or(c.probeInterval, probeInterval)
	c.capacityTimeout = cmp.Or(c.capacityTimeout, RequestTimeout)
	node := &shared{Config: c, shares: newShares(c.Memory), deliveries: newSharedDeliveries(c.Memory), dropped: dropped.New()}
	// A client may quote an ID from another node, so nodes must not count from the same number.
	node.lastID.Store(NewConnectionID() / 2)
	b := &Broker{node: node, limit: NewConnectionLimit(c.MaxConnections, c.Logger), connections: map[*Connection]struct{}{}}
	if node.isAlive = b.holderIsAlive; c.Peers != nil {
		isAliveMethod.Handle(c.Peers, b.serveIsAlive)
	}
	b.guard = auth.NewGuard(auth.Config{Users: b.users, Digest: c.DigestLogin})
	b.running, b.stop = context.WithCancel(context.Background())
	b.tasks.Go(b.relieveMemory)
	b.tasks.Go(b.followCatalog)
	b.tasks.Go(func() { node.reportDrops(b.running) })
	return b
}

// Guard returns what checks the logins of every protocol on this node.
func (b *Broker) Guard() *auth.Guard { return b.guard }

// Memory returns the node's budget.
func (b *Broker) Memory() *memory.Budget { return b.node.Memory }

// ConnectionLimit returns the count that every protocol keeps of its clients.
func (b *Broker) ConnectionLimit() *ConnectionLimit { return b.limit }

// ExpectUsers says that the cluster is about to get its first users. Until then this node admits nobody, not even guest.
func (b *Broker) ExpectUsers() { b.expectsUsers.Store(true) }

func (b *Broker) users() auth.Users {
	if catalog := b.node.Cluster.Catalog(); catalog.Known() && (len(catalog.Users()) > 0 || !b.expectsUsers.Load()) {
		return catalog
	}
	return nil
}

// Connect starts a connection for a client that has logged in. A resumed one
// fences its older epochs in every partition, ahead of any command of its own.
func (b *Broker) Connect(o ConnectOptions, client Client) (*Connection, error) {
	partitions := b.node.Cluster.Partitions()
	if len(partitions) == 0 {
		return nil, fmt.Errorf("%w: it has not formed yet", ErrUnavailable)
	}
	c := newConnection(b.node, o, client, b.remove)
	if err := c.access.adopt(b.node.Cluster.Catalog()); err != nil {
		return nil, fmt.Errorf("%w: %w", auth.ErrBadLogin, err)
	}
	if err := c.pipe.footprint.open(); err != nil {
		return nil, err
	}
	if !b.add(c) {
		c.pipe.footprint.end()
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, route.ErrClosed)
	}
	c.pipe.mu.Lock()
	defer c.pipe.mu.Unlock()
	c.access.review() // for a change that came before the connection was listed
	if o.Resumed {
		for _, partition := range partitions {
			c.pipe.channel(partition)
		}
	}
	return c, nil
}

func (b *Broker) add(c *Connection) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.running.Err() != nil {
		return false
	}
	b.connections[c] = struct{}{}
	return true
}

func (b *Broker) remove(c *Connection) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.connections, c)
}

func (b *Broker) snapshot() []*Connection {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Keys(b.connections))
}

// ConnectionCount returns how many connections this node has, without taking their locks.
func (b *Broker) ConnectionCount() int { return len(b.snapshot()) }

// followCatalog applies changes of users, rights and settings to the connections that are idle.
func (b *Broker) followCatalog() {
	for running := true; running; running = clock.Sleep(b.running, reviewPause) {
		reviewed := b.node.Cluster.Catalog()
		for _, c := range b.snapshot() {
			c.pipe.locked(c.access.review)
		}
		b.awaitReview(reviewed.Revision())
	}
}

// awaitReview returns once the connections need a newer catalog than a revision, or the broker closes.
func (b *Broker) awaitReview(revision uint64) {
	var overdue <-chan time.Time
	for {
		latest, changed := b.node.Cluster.WatchCatalog()
		switch {
		case latest.Revision() <= revision:
		case !latest.OnlyGrownSince(revision):
			return
		case overdue == nil:
			overdue = time.After(growthPause)
		}
		select {
		case <-changed:
		case <-overdue:
			return
		case <-b.running.Done():
			return
		}
	}
}

// Close drops the remaining connections. It waits briefly for their messages to
// return to their queues, which would otherwise take until the node's lease expired.
func (b *Broker) Close() {
	b.stop()
	b.tasks.Wait()
	for _, c := range b.snapshot() {
		_ = c.pipe.drop(route.ErrClosed)
	}
	b.node.deliveries.wait()
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	_ = b.node.channelClosed.Await(ctx, func() bool { return b.node.closingChannels.Load() == 0 }) // else the lease does it
}
