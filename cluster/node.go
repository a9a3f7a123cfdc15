// Package cluster starts and stops one node of a cluster. Node only connects the
// parts, which are the packages below this one. Each imports only those listed before it:
//
//	transport    the cluster port: handshake, encryption, frames
//	gossip       which nodes exist, and where
//	bootstrap    how a new node creates or joins a cluster
//	datadir      the files in the data directory
//	metacache    this node's copy of the layout and the catalog
//	peers        from a node's ID to a connection
//	rpc          calls between nodes
//	route        a partition session: clients' commands on their way to a leader
//	forward      dead letters, moved messages and in-doubt transactions
//	replicas     the Raft replicas on this node
//	sessionpool  one partition session for each partition
//	metagroup    the metadata group's state machine and its leader
//	poll         the state of all replicas, by asking every node
//	leadership   early elections, and moving leads between nodes
//	catalog      destinations, settings and users
//	controller   adding, moving and removing replicas and nodes
//	readiness    whether this node can serve clients
//	inspect      status, stats and listings
//	jobs         purge, move, redrive and other changes to partitions' contents
//	backup       backup, restore and recover
//
// Invariants:
//   - A node is its data directory. An empty one is a new node, whatever its name.
//   - A node belongs to one cluster for ever.
//   - All parts exist from Start. Until the node has a cluster, calls that need one wait for it.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cluster/backup"
	"github.com/quoratemq/quorate/cluster/bootstrap"
	"github.com/quoratemq/quorate/cluster/catalog"
	"github.com/quoratemq/quorate/cluster/controller"
	"github.com/quoratemq/quorate/cluster/datadir"
	"github.com/quoratemq/quorate/cluster/forward"
	"github.com/quoratemq/quorate/cluster/gossip"
	"github.com/quoratemq/quorate/cluster/inspect"
	"github.com/quoratemq/quorate/cluster/jobs"
	"github.com/quoratemq/quorate/cluster/leadership"
	"github.com/quoratemq/quorate/cluster/metacache"
	"github.com/quoratemq/quorate/cluster/metagroup"
	"github.com/quoratemq/quorate/cluster/peers"
	"github.com/quoratemq/quorate/cluster/poll"
	"github.com/quoratemq/quorate/cluster/readiness"
	"github.com/quoratemq/quorate/cluster/replicas"
	"github.com/quoratemq/quorate/cluster/route"
	"github.com/quoratemq/quorate/cluster/rpc"
	"github.com/quoratemq/quorate/cluster/sessionpool"
	"github.com/quoratemq/quorate/cluster/transport"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/storage"
)

// ErrRemoved is why a node stops once the cluster has removed it.
var ErrRemoved = replicas.ErrRemoved

// Node is this process's part of a cluster. It is safe for concurrent use. Its
// methods, and those of its Resolver, are what clients' traffic needs; see api.go. Its other fields are for operators.
type Node struct {
	*catalog.Resolver
	Editor    *catalog.Editor
	Operator  *controller.Operator
	Inspector *inspect.Inspector
	Jobs      *jobs.Runner
	RPC       *rpc.Endpoint

	config       Config
	logger       hclog.Logger
	lock         io.Closer // of the data directory
	port         *transport.Port
	bootstrapper *bootstrap.Bootstrapper
	cache        *metacache.Cache
	peers        *peers.Directory
	replicas     *replicas.Manager
	sessions     *sessionpool.Pool
	metadata     *metagroup.Group
	poller       *poll.Poller
	balancer     *leadership.Balancer
	readiness    *readiness.Monitor

	ctx     context.Context // ends when Close begins
	cancel  context.CancelFunc
	workers sync.WaitGroup

	failure context.Context // ends, with a cause, when the node cannot go on
	fail    context.CancelCauseFunc

	closing  sync.Once
	closeErr error
}

// Start locks the data directory, binds the cluster port and opens the replicas
// that the node has. It does not wait for other nodes: see Health.
func Start(c Config) (*Node, error) {
	if err := c.complete(); err != nil {
		return nil, err
	}
	if err := storage.CheckFormat(c.DataDir); err != nil {
		return nil, err
	}
	lock, err := storage.LockDir(c.DataDir)
	if err != nil {
		return nil, err
	}
	n := &Node{config: c, logger: c.Logger.Named("cluster"), lock: lock}
	n.failure, n.fail = context.WithCancelCause(context.Background())
	if err := n.start(); err != nil {
		_ = n.Close()
		return nil, err
	}
	return n, nil
}

// assemble creates the parts and registers their calls. It starts nothing.
func (n *Node) assemble(self gossip.Member) {
	c, dir := &n.config, datadir.Dir(n.config.DataDir)
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.cache = metacache.New(dir, n.logger, n.layoutChanged)
	n.peers = peers.New(self, n.port, n.cache.Layout)
	n.metadata = metagroup.New(n.cache, n.fail, n.leadMetadata)
	n.replicas = replicas.New(replicas.Config{
		Dir: dir, Peers: n.peers, Cache: n.cache, Metadata: n.metadata, WhileLeading: n.leadPartition, Memory: c.Memory, Logger: c.Logger,
		Storage:     storage.Options{FS: c.fs, CacheBytes: c.CacheBytes, CachedWrites: c.CachedWrites, ScrubInterval: c.ScrubInterval},
		DiskReserve: c.DiskReserve, ElectionTimeout: c.ElectionTimeout, SessionLease: c.SessionLease,
	})
	n.sessions = &sessionpool.Pool{Peers: n.peers, Replicas: n.replicas, Memory: c.Memory, Logger: c.Logger}
	n.RPC = rpc.New(n.ctx, rpc.Config{
		Self: self.ID, Peers: n.peers, Cache: n.cache, MetadataLeader: n.replicas.MetadataLeader, PartitionLeader: n.sessions.Leader,
		WhyNotOpen: func() string { health, _ := n.Health(); return health.Reason },
	})
	n.poller = &poll.Poller{Peers: n.peers, Cache: n.cache, RPC: n.RPC}
	n.balancer = &leadership.Balancer{Replicas: n.replicas, Cache: n.cache, RPC: n.RPC, SteadyPeriod: c.steadyPeriod}
	n.readiness = &readiness.Monitor{Peers: n.peers, Cache: n.cache, Sessions: n.sessions, Poller: n.poller, Grace: c.quorumGrace}
	propagator := catalog.NewPropagator(self.ID, n.cache, n.RPC, n.sessions, n.replicas)
	n.Resolver = &catalog.Resolver{Cache: n.cache, RPC: n.RPC, Propagator: propagator, Limit: c.destinations}
	n.Operator = &controller.Operator{Cache: n.cache, RPC: n.RPC, Poller: n.poller}
	n.Editor = &catalog.Editor{Resolver: n.Resolver, ProvideMemory: n.Operator.ProvideMemory}
	n.Inspector = &inspect.Inspector{
		Peers: n.peers, Cache: n.cache, RPC: n.RPC, Replicas: n.replicas, Sessions: n.sessions, Poller: n.poller, Resolver: n.Resolver,
		Memory: c.Memory, Health: n.Health, Zone: c.Zone, Priority: c.Priority, RepairAfter: c.RepairAfter, Rebalance: !c.NoRebalance,
	}
	n.Jobs = &jobs.Runner{Cache: n.cache, RPC: n.RPC, Sessions: n.sessions, Resolver: n.Resolver, Inspector: n.Inspector}

	n.replicas.Serve(n.RPC)
	n.ServeLeader(n.metadata)
	n.Operator.Serve(n.metadata, n.replicas, meta.Node{ID: self.ID, Name: self.Name})
	n.Inspector.Serve()
	n.Jobs.Serve(n.replicas)
	n.readiness.SetStarting("looking for the other nodes")
}

// run starts the background work of a member, which ends when Close begins.
func (n *Node) run() {
	for _, work := range []func(context.Context){
		n.register, n.cache.KeepSaved, n.readiness.WatchSessions, n.readiness.WatchCatchUp, n.balancer.Campaign, n.balancer.HandBack,
		func(ctx context.Context) { n.FollowCatalog(ctx, n.replicas, n.readiness.SetCatalogConfirmed) },
		func(ctx context.Context) { n.metadata.Compact(ctx, n.replicas, n.config.snapshotBytes, n.logger) },
		func(ctx context.Context) { n.peers.SendInvitations(ctx, n.bootstrapper.Invite) },
		func(ctx context.Context) {
			if err := n.replicas.Run(ctx); err != nil {
				n.fail(err)
			}
		},
	} {
		n.workers.Go(func() { work(n.ctx) })
	}
}

// layoutChanged runs before any part can read a new layout from the cache.
func (n *Node) layoutChanged(l *meta.Layout) {
	n.port.SetClusterVersion(l.Format())
	n.sessions.Update(l)
	for _, removed := range l.Removed {
		n.peers.Gossip().Forget(removed.ID)
	}
	self, _ := l.Member(n.ID())
	n.readiness.SetDrained(self.State != meta.Active || l.HasRemoved(n.ID()))
}

// leadMetadata runs while this node leads the metadata group, until Close begins.
func (n *Node) leadMetadata(ctx context.Context, leader *metagroup.Leader) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(n.ctx, cancel)()
	if n.RPC.AwaitOpen(ctx) != nil {
		return
	}
	var retiring sync.WaitGroup
	defer retiring.Wait()
	retiring.Go(func() { catalog.FinishRetirements(ctx, leader, n.cache, n.RPC) })
	c := controller.Controller{
		Leader: leader, Cache: n.cache, RPC: n.RPC, Poller: n.poller, Logger: n.logger,
		AbandonAfter: 2 * n.config.quorumGrace, RepairAfter: n.config.RepairAfter, Rebalance: !n.config.NoRebalance,
	}
	c.Run(ctx)
}

// leadPartition runs while this node leads a partition.
func (n *Node) leadPartition(ctx context.Context, r *replicas.Replica, leader *partition.Leader, logger hclog.Logger) {
	var propagating sync.WaitGroup
	defer propagating.Wait()
	propagating.Go(func() { n.Propagator.WhileLeading(ctx, r.Partition) })
	forward.Run(ctx, leader, n, logger)
}

// accept is the cluster port's transport.Handler. A connection that comes while
// the replicas are opening waits, because a refused vote would cost an election.
func (n *Node) accept(ctx context.Context, to transport.Route) (func(net.Conn), error) {
	if to.Service == transport.Bootstrap {
		return n.bootstrapper.Serve, nil
	}
	if err := n.RPC.AwaitOpen(ctx); err != nil {
		return nil, err
	}
	switch r := n.replicas.Get(to.Group); {
	case to.Service == transport.Gossip:
		return n.peers.Gossip().Serve, nil
	case to.Service == transport.Calls:
		return n.RPC.Serve, nil
	case r == nil:
	// A rebuilt replica must not answer for the one that it replaced.
	case to.Service == transport.Raft && r.ID.Number == to.Replica:
		return r.Group.Serve, nil
	case to.Service == transport.PartitionSession && r.Partition != nil:
		return func(conn net.Conn) { route.Serve(r.Partition, conn) }, nil
	case to.Service == transport.Backup:
		source := backup.Source{Group: r.Group, Partition: r.Partition, Metadata: n.metadata.Encode}
		return func(conn net.Conn) { source.Serve(n.ctx, conn) }, nil
	}
	return nil, fmt.Errorf("%s does not offer service %d of %s", n.Name(), to.Service, datadir.GroupName(to.Group))
}

// Failed is closed when the node cannot go on and should be closed: it was
// removed, or cannot read the metadata, or could not store its first record. A
// replica that fails is reopened or rebuilt instead.
func (n *Node) Failed() <-chan struct{} { return n.failure.Done() }

// Err returns why Failed was closed, or nil.
func (n *Node) Err() error { return context.Cause(n.failure) }

// HandOver begins a shutdown while clients are still served: it gives this
// node's leads away, for a bounded time, and no other node hands one back.
func (n *Node) HandOver() {
	n.replicas.SetDraining()
	n.balancer.HandOver()
}

// Close hands this node's leads over, for a bounded time, then leaves the
// cluster's gossip and releases everything. It may be called again.
func (n *Node) Close() error { return n.stop(true) }

// stop tells no other node unless it is graceful, so tests can use it for a crash.
func (n *Node) stop(graceful bool) error {
	n.closing.Do(func() { n.closeErr = errors.Join(n.stopParts(graceful), n.lock.Close()) })
	return n.closeErr
}

func (n *Node) stopParts(graceful bool) error {
	if n.peers == nil { // Start failed before assemble
		return nil
	}
	n.readiness.SetShuttingDown()
	n.replicas.SetDraining()
	n.cancel()
	n.workers.Wait()
	if graceful && n.RPC.IsOpen() {
		n.balancer.HandOver()
		n.sessions.Close()
		n.peers.Gossip().Leave()
	}
	err := n.port.Close()
	n.sessions.Close()
	err = errors.Join(err, n.replicas.Close())
	if g := n.peers.Gossip(); g != nil {
		err = errors.Join(err, g.Close())
	}
	return err
}
