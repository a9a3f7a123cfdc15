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
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quoratemq/quorate/cluster/formation"
	"github.com/quoratemq/quorate/cluster/gossip"
	"github.com/quoratemq/quorate/cluster/link"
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
	former  *formation.Former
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

func (n *Node) start() error {
	c := &n.config
	if err := finishRebuild(c.DataDir); err != nil {
		return err
	}
	saved, err := loadRecord(c.DataDir)
	switch {
	case errors.Is(err, errNoIdentity) && c.Expect == 1 && len(c.Join) == 0:
		return fmt.Errorf("%w; no other node is named that could replace its data, so the files are left alone", err)
	case errors.Is(err, errNoIdentity):
		c.Logger.Named("cluster").Error("this node will join its cluster as a new one", "error", err)
		n.orphaned, c.Expect = err, 0
	case err != nil:
		return err
	}
	n.loaded = saved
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
		if n.orphaned != nil {
			reason = fmt.Sprintf("%v; the files are left alone until a node of the cluster answers", n.orphaned)
		}
		n.health.set(Health{Cause: CauseStarting, Reason: reason})
		if reason != logged && time.Since(started) > 2*time.Second {
			logged = reason
			n.config.Logger.Named("cluster").Warn("no cluster yet", "reason", reason)
		}
	}
}

func (n *Node) recordOf(state formation.State) record {
	r := n.loaded
	r.boot, r.state = n.self.Boot, state
	return r
}

// save stores how far the node has come in finding its cluster.
func (n *Node) save(state formation.State) error {
	if n.orphaned != nil {
		if !state.Formed() {
			return nil
		}
		if _, err := setAside(n.config.DataDir, recordFile); err != nil {
			return err
		}
	}
	r := n.recordOf(state)
	return r.write(n.config.DataDir)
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
	m, err := openMember(n, n.recordOf(state))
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

// Partitions returns the IDs of the partitions that this node has heard of,
// ascending from 1. It is empty until the node has a cluster.
func (n *Node) Partitions() []uint32 {
	m := n.joined()
	if m == nil {
		return nil
	}
	m.mu.RLock() // so that each has its link
	defer m.mu.RUnlock()
	return convert(m.layout().Groups[1:], func(g meta.Group) uint32 { return g.ID })
}

// FoundingPartitions returns those that the cluster began with. They hold all
// topics and all that Home places, and are the same on every node for ever.
func (n *Node) FoundingPartitions() []uint32 {
	if m := n.joined(); m != nil {
		return convert(m.founding.Partitions, func(p meta.Partition) uint32 { return p.ID })
	}
	return nil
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

// InMemory reports whether a partition forgets everything when its node stops.
func (n *Node) InMemory(partition uint32) bool {
	m := n.joined()
	if m == nil {
		return false
	}
	groups := m.layout().Groups
	return int(partition) < len(groups) && groups[partition].InMemory
}

// Link returns the link to a partition's leader, or nil if Partitions lacks it.
func (n *Node) Link(partition uint32) *link.Link {
	if m := n.joined(); m != nil {
		return m.link(partition)
	}
	return nil
}

// ClientAddresses returns the client addresses of the nodes that gossip sees
// alive and that are not drained, ordered as AddressListBehavior says, and then
// this node's.
func (n *Node) ClientAddresses() []string {
	var addresses []string
	if m := n.joined(); m != nil {
		l := m.layout()
		recorded := func(p gossip.Member) meta.Member {
			found, _ := l.Member(p.ID)
			return found
		}
		peers, _ := m.gossip.Members()
		if n.config.AddressListBehavior == AtRandom {
			rand.Shuffle(len(peers), func(i, j int) { peers[i], peers[j] = peers[j], peers[i] })
		} else {
			slices.SortStableFunc(peers, func(a, b gossip.Member) int { return cmp.Compare(recorded(b).Priority, recorded(a).Priority) })
		}
		for _, p := range peers {
			// A wiped node shares its address with its predecessor for a few seconds.
			a := p.ClientAddress
			if p.Alive && recorded(p).Duty == meta.Active && a != "" && a != n.self.ClientAddress && !slices.Contains(addresses, a) {
				addresses = append(addresses, a)
			}
		}
	}
	if n.self.ClientAddress != "" {
		addresses = append(addresses, n.self.ClientAddress)
	}
	return addresses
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
