package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cluster/gossip"
	"github.com/quoratemq/quorate/cluster/route"
	"github.com/quoratemq/quorate/cluster/transport"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/partition/consensus"
)

// member is the part of a Node that exists once it has a cluster.
type member struct {
	node     *Node
	logger   hclog.Logger
	founding *meta.Bootstrap
	gossip   *gossip.Gossip
	keeper   *keeper

	known watched[*meta.Layout] // the newest that this node has seen
	// berths holds the seats whose files are here, by group. Only the keeper sets it.
	berths watched[map[uint32]berth]

	mu       sync.RWMutex // guards links and orders changes of known
	links    map[uint32]*route.Session
	unlinked bool

	machine      *machine
	metadataTerm atomic.Pointer[consensus.Term] // set while this node leads the metadata group
	metadataHint atomic.Pointer[string]         // the node that last answered as its leader
	amending     sync.Mutex                     // held while the leader proposes an amendment
	editing      sync.RWMutex                   // held while it changes the catalog
	lookups      chan struct{}                  // bounds the requests under way to that leader
	strangers    chan string                    // addresses to invite

	informed    watched[bool] // the metadata leader has confirmed the catalog since this node started
	catalogCopy catalogCopy
	assurances  assurances
	tasks       []anyTask
}

func openMember(n *Node, saved record) (*member, error) {
	m := &member{
		node: n, logger: n.config.Logger.Named("cluster"), founding: &saved.state.Bootstrap,
		links: make(map[uint32]*route.Session), lookups: make(chan struct{}, maxLookups), strangers: make(chan string, maxInvitations),
		tasks: leaderTasks(), assurances: assurances{byPartition: make(map[uint32]assurance)},
	}
	if saved.layout == nil {
		saved.layout = m.founding.Layout()
	}
	if saved.layout.HasRemoved(n.ID()) {
		return nil, fmt.Errorf("%w; to join as a new node, empty %s", ErrRemoved, n.config.DataDir)
	}
	m.machine = &machine{fail: n.fail, publish: m.applied, state: meta.New()}
	m.logger.Info("member of a cluster", "cluster", m.founding.ClusterID, "id", n.ID(), "partitions", len(saved.layout.Groups)-1)
	if n.config.overruledBy(saved.layout) {
		m.logger.Warn("the partitions and replicas settings count only when a cluster is founded",
			"partitions", poolSize(saved.layout), "replicas", saved.layout.Replicas)
	}
	var err error
	m.gossip, err = gossip.Start(gossip.Config{
		Port: n.port, Cluster: m.founding.ClusterID, Self: n.self, Packets: n.packets,
		Seeds: n.config.Join, Known: saved.state.Peers, Invite: n.former.Invite, Logger: m.logger,
	})
	if err != nil {
		return nil, err
	}
	m.adopt(saved.layout)
	layout, catalog, err := loadCatalog(n.config.DataDir, m.founding.ClusterID)
	if err != nil {
		m.logger.Warn("this node's copy of the catalog is unreadable, and will be fetched again", "error", err)
	}
	m.adopt(layout)
	n.catalog.take(catalog)
	m.catalogCopy.revision = catalog.Revision()
	m.keeper = &keeper{member: m, saved: saved, built: make(map[uint32]meta.ReplicaID), wake: make(chan struct{}, 1)}
	if err := m.keeper.start(); err != nil {
		_ = m.close()
		return nil, err
	}
	return m, nil
}

func (m *member) layout() *meta.Layout {
	l, _ := m.known.get()
	return l
}

// adopt takes a committed layout, from whichever source, if it is newer. A
// partition has its link before anyone can learn of it.
func (m *member) adopt(l *meta.Layout) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if old := m.layout(); l == nil || old != nil && l.Version <= old.Version {
		return
	}
	m.known.set(l)
	for _, g := range l.Groups[1:] {
		if m.links[g.ID] == nil && !m.unlinked {
			m.links[g.ID] = m.openLink(g.ID)
		}
	}
	m.node.port.SetClusterVersion(l.Format())
	for _, link := range m.links {
		link.SetClusterVersion(l.Format())
	}
	for _, n := range l.Removed {
		m.gossip.Forget(n.ID)
	}
	self, _ := l.Member(m.node.ID())
	m.node.health.setDrained(self.State != meta.Active || l.HasRemoved(m.node.ID()), m.node.Name())
}

func (m *member) openLink(id uint32) *route.Session {
	return route.Open(route.Config{
		Partition: id, Node: m.node.ID(), Logger: m.node.config.Logger.Named(groupName(id)),
		Local: func() (*partition.Partition, <-chan struct{}) {
			berths, changed := m.berths.get()
			if r := berths[id].replica; r != nil {
				return r.partition, changed
			}
			return nil, changed
		},
		Replicas: func() []string { return m.layout().Groups[id].Nodes() },
		Dial: func(ctx context.Context, node string) (net.Conn, error) {
			return m.dial(ctx, node, transport.Route{Service: transport.PartitionSession, Group: id})
		},
	})
}

func (m *member) link(id uint32) *route.Session {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.links[id]
}

// replica returns this node's replica of a group if it is running, or nil. It
// may be closed at any moment, after which its calls fail.
func (m *member) replica(group uint32) *replica {
	berths, _ := m.berths.get()
	return berths[group].replica
}

// running returns the replicas that are running, in order of group.
func (m *member) running() (replicas []*replica) {
	berths, _ := m.berths.get()
	for _, id := range slices.Sorted(maps.Keys(berths)) {
		if r := berths[id].replica; r != nil {
			replicas = append(replicas, r)
		}
	}
	return replicas
}

// run starts the member's background work, which ends when Close begins.
func (m *member) run() {
	n := m.node
	for _, work := range []func(context.Context){
		m.watchHealth, m.watchCatchUp, m.keeper.run, m.register, m.follow, m.keepCatalog, m.campaign, m.handBack, m.compactMetadata,
		m.inviteStrangers,
	} {
		n.workers.Go(func() { work(n.ctx) })
	}
}

func (m *member) route(r transport.Route) (func(net.Conn), error) {
	replica := m.replica(r.Group)
	switch {
	case r.Service == transport.Gossip:
		return m.gossip.Serve, nil
	case r.Service == transport.Calls:
		return func(conn net.Conn) { transport.ServeCalls(conn, m.answer) }, nil
	// A rebuilt replica must not answer for the one that it replaced.
	case r.Service == transport.Raft && replica != nil && replica.seat.Number == r.Replica:
		return replica.group.Serve, nil
	case r.Service == transport.Backup && replica != nil:
		return m.serveBackup(replica), nil
	case r.Service == transport.PartitionSession && replica != nil && replica.partition != nil:
		return func(conn net.Conn) { route.Serve(replica.partition, conn) }, nil
	}
	return nil, fmt.Errorf("%s does not serve channel %d of %s", m.node.Name(), r.Service, groupName(r.Group))
}

// target resolves a node's ID, at each dial, since nodes change address.
func (m *member) target(node string) (transport.Target, error) {
	var address string
	if node == m.node.ID() {
		address = m.node.self.Address
	} else if peer, ok := m.gossip.Member(node); ok {
		address = peer.Address
	} else if recorded, ok := m.layout().Member(node); ok {
		address = recorded.Address
	}
	if address == "" {
		return transport.Target{}, fmt.Errorf("the address of %s is not known", m.nameOf(node))
	}
	return transport.Target{Address: address, Node: node}, nil
}

func (m *member) dial(ctx context.Context, node string, route transport.Route) (net.Conn, error) {
	to, err := m.target(node)
	if err != nil {
		return nil, err
	}
	conn, err := m.node.port.Dial(ctx, to, route)
	m.noteStranger(to.Address, err)
	return conn, err
}

// nameOf returns the latest known name of a node, or else its ID.
func (m *member) nameOf(node string) string {
	if node == m.node.ID() {
		return m.node.Name()
	}
	if peer, ok := m.gossip.Member(node); ok {
		return peer.Name
	}
	if recorded, ok := m.layout().Member(node); ok {
		return recorded.Name
	}
	return node
}

// depart is the part of Close that needs the other nodes.
func (m *member) depart() {
	m.handOver()
	m.closeLinks()
	m.gossip.Leave()
}

func (m *member) closeLinks() {
	m.mu.Lock()
	m.unlinked = true
	m.mu.Unlock()
	var wg sync.WaitGroup
	for _, l := range m.links {
		wg.Go(func() { l.Close() })
	}
	wg.Wait()
}

func (m *member) close() error {
	m.closeLinks()
	return errors.Join(each(m.running(), (*replica).close), m.gossip.Close())
}

// awaitBeat is clock.Sleep for periodic work, until the next multiple of period.
func awaitBeat(ctx context.Context, period time.Duration) bool {
	select {
	case <-clock.Next(period):
		return true
	case <-ctx.Done():
		return false
	}
}
