// Package cluster runs one node of a cluster: its cluster port, its replicas of
// the metadata group and of partitions, and its links to the partitions' leaders.
//
// Invariants:
//   - A node is its data directory. An empty one is a new node, whatever its name.
//   - A node belongs to one cluster for ever.
//   - A replica votes under its seat, and the files of a seat are made once. When
//     they are damaged or gone, the group gets a new, empty replica instead.
//   - Only a group's own log changes its members, and a replica is deleted only
//     after the metadata has committed that the group removed it.
//   - Opening groups and finding peers needs only the node's own record, never
//     the metadata group, whose state is unknown until it has a leader.
//   - Gossip supplies addresses and hints. It decides nothing.
package cluster

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/quoratemq/quorate/cluster/bootstrap"
	"github.com/quoratemq/quorate/cluster/gossip"
	"github.com/quoratemq/quorate/cluster/transport"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/storage"
)

// ErrClosed is returned by calls that Close cut short or preceded.
var ErrClosed = errors.New("the node is shutting down")

// Node is this process's part of a cluster. Its methods are safe for concurrent use.
type Node struct {
	config  Config
	self    gossip.Member
	packets *net.UDPAddr // self.Address, resolved
	lock    io.Closer
	port    *transport.Port
	former  *bootstrap.Bootstrapper
	health  healthCell
	catalog catalogCell
	loaded  record
	// orphaned says how the data directory lost its identity. Its files are not
	// touched until a cluster is found that this node can join as a new one.
	orphaned error

	handlersMu sync.Mutex
	handlers   map[string]Handler

	formed chan struct{} // closed once member is set
	member *member

	ctx     context.Context // ends when Close begins
	cancel  context.CancelFunc
	workers sync.WaitGroup

	failing sync.Once
	failed  chan struct{}
	err     error

	leaving  atomic.Bool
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
	n := &Node{config: c, lock: lock, formed: make(chan struct{}), failed: make(chan struct{}), handlers: make(map[string]Handler)}
	n.catalog.take(new(meta.Catalog))
	n.health.set(Health{Cause: CauseStarting, Reason: "looking for the other nodes"})
	n.ctx, n.cancel = context.WithCancel(context.Background())
	if err := n.start(); err != nil {
		_ = n.Close()
		return nil, err
	}
	return n, nil
}

// route is the cluster port's transport.Handler. A connection that comes while
// the groups are opening waits, since a refused vote would cost an election.
func (n *Node) route(ctx context.Context, r transport.Route) (func(net.Conn), error) {
	if r.Service == transport.Bootstrap {
		return n.former.Serve, nil
	}
	m, err := n.awaitMember(ctx)
	if err != nil {
		return nil, err
	}
	return m.route(r)
}

// ID returns the node's identity, which lasts as long as its data directory.
func (n *Node) ID() string { return n.self.ID }

// Name returns the configured name.
func (n *Node) Name() string { return n.self.Name }

// Address returns the advertised address of the cluster port.
func (n *Node) Address() string { return n.self.Address }

// ClusterID is empty until the node has a cluster.
func (n *Node) ClusterID() string {
	if m := n.joined(); m != nil {
		return m.founding.ClusterID
	}
	return ""
}

// Failed is closed when the node cannot go on and should be closed: it was
// removed, or cannot read the metadata, or could not store its first record. A
// replica that fails is reopened or rebuilt instead.
func (n *Node) Failed() <-chan struct{} { return n.failed }

// Err returns why Failed was closed, or nil.
func (n *Node) Err() error {
	select {
	case <-n.failed:
		return n.err
	default:
		return nil
	}
}

func (n *Node) fail(err error) {
	n.failing.Do(func() {
		n.err = err
		close(n.failed)
	})
}

// HandOver begins a shutdown while clients are still served: it gives this
// node's leads away, for a bounded time, and no other node hands one back.
func (n *Node) HandOver() {
	n.leaving.Store(true)
	if m := n.joined(); m != nil {
		m.handOver()
	}
}

// Close hands this node's leaderships over, for a bounded time, then leaves the
// cluster's gossip and releases everything. It may be called again.
func (n *Node) Close() error { return n.stop(true) }

// stop without grace tells no other node, as a crash would not.
func (n *Node) stop(graceful bool) error {
	n.closing.Do(func() {
		n.health.set(Health{Cause: CauseDraining, Reason: n.config.Name + " is shutting down"})
		n.leaving.Store(true)
		n.cancel()
		n.workers.Wait()
		m := n.joined()
		if m != nil && graceful {
			m.depart()
		}
		var errs []error
		if n.port != nil {
			errs = append(errs, n.port.Close())
		}
		if m != nil {
			errs = append(errs, m.close())
		}
		n.closeErr = errors.Join(append(errs, n.lock.Close())...)
	})
	return n.closeErr
}
