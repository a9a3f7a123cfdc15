// Package cluster runs one node of a cluster: its cluster port, its replicas of
// the metadata group and of partitions, and its links to the partitions' leaders.
//
// Invariants:
//   - A node is its data directory. An empty one is a new node, whatever its name.
//   - A node belongs to one cluster for ever, and bootstraps a Raft group only
//     as a founder, before it has run any.
//   - Opening groups and finding peers needs only the node's own record, never
//     the metadata group, whose state is unknown until it has a leader.
//   - Gossip supplies addresses and hints. It decides nothing.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/quoratemq/quorate/cluster/formation"
	"github.com/quoratemq/quorate/cluster/gossip"
	"github.com/quoratemq/quorate/cluster/link"
	"github.com/quoratemq/quorate/cluster/transport"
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
	former  *formation.Former
	health  healthCell

	formed chan struct{} // closed once member is set
	member *member

	ctx     context.Context // ends when Close begins
	cancel  context.CancelFunc
	workers sync.WaitGroup

	failing sync.Once
	failed  chan struct{}
	err     error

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
	n := &Node{config: c, lock: lock, formed: make(chan struct{}), failed: make(chan struct{})}
	n.health = healthCell{value: Health{Cause: CauseStarting, Reason: "looking for the other nodes"}, changed: make(chan struct{})}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	if err := n.start(); err != nil {
		_ = n.Close()
		return nil, err
	}
	return n, nil
}

func (n *Node) start() error {
	c := &n.config
	saved, err := loadRecord(c.DataDir)
	if err != nil {
		return err
	}
	// The clock covers a data directory restored from an older copy.
	boot := max(saved.boot+1, uint64(time.Now().UnixMilli()))
	n.self = gossip.Member{ID: saved.id, Name: c.Name, ClientAddress: c.ClientAddress, Boot: boot}
	n.port, err = transport.Listen(transport.Config{Node: n.self.ID, Listen: c.Listen, Secret: c.Secret, Logger: c.Logger.Named("cluster")})
	if err != nil {
		return err
	}
	if n.self.Address, n.packets, err = c.advertised(n.port.Addr()); err != nil {
		return err
	}
	if err := n.save(saved.state); err != nil {
		return err
	}
	n.former = formation.New(formation.Config{
		Port: n.port, Self: n.self, Seeds: c.Join,
		Settings: formation.Settings{Expect: c.Expect, Partitions: c.Partitions, Replicas: c.Replicas},
		State:    saved.state, Save: n.save, Waiting: n.waiting(),
	})
	n.port.Serve(n.route)
	if saved.state.Formed() || saved.state.Phase == formation.Fresh && c.Expect == 1 && len(c.Join) == 0 {
		return n.form()
	}
	n.workers.Go(func() {
		if err := n.form(); err != nil && n.ctx.Err() == nil {
			n.fail(err)
		}
	})
	return nil
}

// waiting returns the function that publishes why the node has no cluster yet.
// The reasons of the first seconds are routine, and stay out of the log.
func (n *Node) waiting() func(reason string) {
	started, logged := time.Now(), ""
	return func(reason string) {
		n.health.set(Health{Cause: CauseStarting, Reason: reason})
		if reason != logged && time.Since(started) > 2*time.Second {
			logged = reason
			n.config.Logger.Named("cluster").Warn("no cluster yet", "reason", reason)
		}
	}
}

// form waits until the node has a cluster, and starts to work in it.
func (n *Node) form() error {
	state, err := n.former.Run(n.ctx)
	if err != nil {
		return err
	}
	n.port.SetCluster(state.Founding.ClusterID)
	if state.Phase == formation.Founded {
		if err := bootstrap(n.config.DataDir, n.self.ID, &state.Founding); err != nil {
			return err
		}
		state.Phase = formation.Member
		if err := n.save(state); err != nil {
			return err
		}
	}
	m, err := openMember(n, state)
	if err != nil {
		return err
	}
	n.member = m
	close(n.formed)
	m.run()
	return nil
}

// joined returns nil until the node has a cluster.
func (n *Node) joined() *member {
	select {
	case <-n.formed:
		return n.member
	default:
		return nil
	}
}

// awaitMember waits until the node has a cluster.
func (n *Node) awaitMember(ctx context.Context) (*member, error) {
	if m := n.joined(); m != nil {
		return m, nil
	}
	select {
	case <-n.formed:
		return n.member, nil
	case <-n.ctx.Done():
		return nil, ErrClosed
	case <-ctx.Done():
		health, _ := n.Health()
		return nil, fmt.Errorf("%s: %w", health.Reason, ctx.Err())
	}
}

// route is the cluster port's transport.Handler. A connection that comes while
// the groups are opening waits, since a refused vote would cost an election.
func (n *Node) route(ctx context.Context, r transport.Route) (func(net.Conn), error) {
	if r.Channel == transport.Formation {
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

// Partitions returns the partitions' IDs, ascending from 1. It is empty until
// the node has a cluster.
func (n *Node) Partitions() []uint32 {
	var ids []uint32
	if m := n.joined(); m != nil {
		for _, p := range m.founding.Partitions {
			ids = append(ids, p.ID)
		}
	}
	return ids
}

// Home returns the partition that keeps the state named by key, such as a
// client ID or an XID. It is the same on every node for the life of the cluster,
// and 0 until the node has one.
func (n *Node) Home(key string) uint32 {
	if m := n.joined(); m != nil {
		return m.founding.Home(key)
	}
	return 0
}

// Link returns the link to a partition's leader, or nil if Partitions lacks it.
func (n *Node) Link(partition uint32) *link.Link {
	if m := n.joined(); m != nil {
		return m.links[partition]
	}
	return nil
}

// ClientAddresses returns the client addresses of the nodes that gossip sees
// alive, this node's last.
func (n *Node) ClientAddresses() []string {
	var addresses []string
	if m := n.joined(); m != nil {
		peers, _ := m.gossip.Members()
		for _, p := range peers {
			// A wiped node shares its address with its predecessor for a few seconds.
			if a := p.ClientAddress; p.Alive && a != "" && a != n.self.ClientAddress && !slices.Contains(addresses, a) {
				addresses = append(addresses, a)
			}
		}
	}
	if n.self.ClientAddress != "" {
		addresses = append(addresses, n.self.ClientAddress)
	}
	return addresses
}

// Failed is closed when a disk error or unreadable data has stopped a part of
// the node, which should then be closed.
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

// Close hands this node's leaderships over, for a bounded time, then leaves the
// cluster's gossip and releases everything. It may be called again.
func (n *Node) Close() error { return n.stop(true) }

// stop without grace tells no other node, as a crash would not.
func (n *Node) stop(graceful bool) error {
	n.closing.Do(func() {
		n.health.set(Health{Cause: CauseDraining, Reason: fmt.Sprintf("%s is shutting down", n.config.Name)})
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
