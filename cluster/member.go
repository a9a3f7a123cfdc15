package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cluster/formation"
	"github.com/quoratemq/quorate/cluster/gossip"
	"github.com/quoratemq/quorate/cluster/link"
	"github.com/quoratemq/quorate/cluster/transport"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition/consensus"
)

// member is the part of a Node that exists once it has a cluster. Its maps do
// not change after openMember.
type member struct {
	node       *Node
	logger     hclog.Logger
	founding   *meta.Founding
	remembered []gossip.Member // as in the record at start
	gossip     *gossip.Gossip
	replicas   map[uint32]*replica   // by group
	links      map[uint32]*link.Link // by partition

	catalog      *catalog
	metadataTerm atomic.Pointer[consensus.Term] // set while this node leads the metadata group
	metadataHint atomic.Pointer[string]         // the node that last answered as its leader
	lookups      chan struct{}                  // bounds the requests under way to that leader
}

func openMember(n *Node, state formation.State) (*member, error) {
	m := &member{
		node: n, logger: n.config.Logger.Named("cluster"), founding: &state.Founding, remembered: state.Peers,
		replicas: make(map[uint32]*replica), links: make(map[uint32]*link.Link),
		catalog: newCatalog(n.fail), lookups: make(chan struct{}, maxLookups),
	}
	held := m.presentReplicas()
	m.logger.Info("member of a cluster", "cluster", m.founding.ClusterID, "id", n.ID(),
		"founders", len(m.founding.Nodes), "partitions", len(m.founding.Partitions), "groups_here", len(held))
	if n.config.overruledBy(m.founding) {
		m.logger.Warn("the partitions and replicas settings count only when a cluster is founded",
			"partitions", len(m.founding.Partitions), "replicas", len(m.founding.Partitions[0].Replicas))
	}
	var err error
	m.gossip, err = gossip.Start(gossip.Config{
		Port: n.port, Cluster: m.founding.ClusterID, Self: n.self, Packets: n.packets,
		Seeds: n.config.Join, Known: state.Peers, Invite: n.former.Invite, Logger: m.logger,
	})
	if err != nil {
		return nil, err
	}
	if err := m.openReplicas(held); err != nil {
		_ = m.close()
		return nil, err
	}
	for _, p := range m.founding.Partitions {
		c := link.Config{
			Partition: p.ID, Node: n.ID(), Logger: n.config.Logger.Named(groupName(p.ID)),
			Replicas: func() []string { return slices.Clone(p.Replicas) },
			Dial:     m.dialer(transport.Route{Channel: transport.Link, Group: p.ID}),
		}
		if r := m.replicas[p.ID]; r != nil {
			c.Local = r.partition
		}
		m.links[p.ID] = link.Open(c)
	}
	return m, nil
}

// presentReplicas returns the groups to open. One whose directory has vanished
// is left out: opened empty, it would vote as if it had promised nothing.
func (m *member) presentReplicas() []meta.Partition {
	return slices.DeleteFunc(heldBy(m.node.ID(), m.founding), func(g meta.Partition) bool {
		dir := filepath.Join(m.node.config.DataDir, groupName(g.ID))
		entries, err := os.ReadDir(dir)
		gone := errors.Is(err, fs.ErrNotExist) || err == nil && len(entries) == 0
		if gone {
			m.logger.Error("a replica's files are gone; its group runs without this node", "directory", dir)
		}
		return gone
	})
}

func (m *member) openReplicas(held []meta.Partition) error {
	cacheBytes := m.node.config.CacheBytes
	partitions := slices.DeleteFunc(slices.Clone(held), func(g meta.Partition) bool { return g.ID == metadataGroup })
	if cacheBytes > 0 && len(partitions) > 0 {
		cacheBytes = max(1, cacheBytes/int64(len(partitions)))
	}
	var mu sync.Mutex
	return eachGroup(held, func(g meta.Partition) error {
		r, err := m.openReplica(g, cacheBytes)
		if err == nil {
			mu.Lock()
			defer mu.Unlock()
			m.replicas[g.ID] = r
		}
		return err
	})
}

// run starts the member's background work, which ends when Close begins.
func (m *member) run() {
	n := m.node
	for _, work := range []func(context.Context){
		m.watchHealth, m.rememberPeers, m.register, m.campaign, m.handBack, m.compactMetadata,
	} {
		n.workers.Go(func() { work(n.ctx) })
	}
	for id, r := range m.replicas {
		n.workers.Go(func() {
			select {
			case <-r.running().Failed():
				n.fail(fmt.Errorf("%s: %w", groupName(id), r.running().Err()))
			case <-n.ctx.Done():
			}
		})
	}
}

func (m *member) route(r transport.Route) (func(net.Conn), error) {
	replica := m.replicas[r.Group]
	switch {
	case r.Channel == transport.Gossip:
		return m.gossip.Serve, nil
	case r.Channel == transport.Calls:
		return func(conn net.Conn) { transport.ServeCalls(conn, m.answer) }, nil
	case r.Channel == transport.Raft && replica != nil:
		return replica.group.Serve, nil
	case r.Channel == transport.Link && replica != nil && replica.partition != nil:
		return func(conn net.Conn) { link.Serve(replica.partition, conn) }, nil
	}
	return nil, fmt.Errorf("%s does not serve channel %d of %s", m.node.Name(), r.Channel, groupName(r.Group))
}

// target resolves a node's ID, at each dial, since nodes change address.
func (m *member) target(node string) (transport.Target, error) {
	peer, ok := m.gossip.Member(node)
	if node == m.node.ID() {
		peer, ok = m.node.self, true
	}
	if !ok {
		return transport.Target{}, fmt.Errorf("the address of %s is not known", m.nameOf(node))
	}
	return transport.Target{Address: peer.Address, Node: node}, nil
}

func (m *member) dialer(route transport.Route) func(context.Context, string) (net.Conn, error) {
	return func(ctx context.Context, node string) (net.Conn, error) {
		to, err := m.target(node)
		if err != nil {
			return nil, err
		}
		return m.node.port.Dial(ctx, to, route)
	}
}

// nameOf returns the latest known name of a node, or else its ID.
func (m *member) nameOf(node string) string {
	if node == m.node.ID() {
		return m.node.Name()
	}
	if peer, ok := m.gossip.Member(node); ok {
		return peer.Name
	}
	if i := slices.IndexFunc(m.founding.Nodes, func(n meta.Node) bool { return n.ID == node }); i >= 0 {
		return m.founding.Nodes[i].Name
	}
	return node
}

// rememberPeers keeps the peers' addresses in the record, so that a restart
// finds them even if the seeds are gone.
func (m *member) rememberPeers(ctx context.Context) {
	saved := m.remembered
	for {
		peers, changed := m.gossip.Members()
		for i := range peers {
			peers[i].Alive = false
		}
		if slices.ContainsFunc(peers, func(p gossip.Member) bool { return !slices.Contains(saved, p) }) {
			if err := m.node.save(formation.State{Phase: formation.Member, Founding: *m.founding, Peers: peers}); err != nil {
				m.logger.Warn("cannot store the other nodes' addresses", "error", err)
			} else {
				saved = peers
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// depart is the part of Close that needs the other nodes.
func (m *member) depart() {
	m.handOver()
	m.closeLinks()
	m.gossip.Leave()
}

func (m *member) closeLinks() {
	var wg sync.WaitGroup
	for _, l := range m.links {
		wg.Go(func() { l.Close() })
	}
	wg.Wait()
}

func (m *member) close() error {
	m.closeLinks()
	held := slices.DeleteFunc(groupsOf(m.founding), func(g meta.Partition) bool { return m.replicas[g.ID] == nil })
	err := eachGroup(held, func(g meta.Partition) error { return m.replicas[g.ID].close() })
	return errors.Join(err, m.gossip.Close())
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
