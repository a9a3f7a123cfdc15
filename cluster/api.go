package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/quoratemq/quorate/cluster/backup"
	"github.com/quoratemq/quorate/cluster/readiness"
	"github.com/quoratemq/quorate/cluster/replicas"
	"github.com/quoratemq/quorate/cluster/route"
	"github.com/quoratemq/quorate/cluster/transport"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
)

// ID returns the node's identity, which lasts as long as its data directory.
func (n *Node) ID() string { return n.peers.Self.ID }

// Name returns the configured name.
func (n *Node) Name() string { return n.peers.Self.Name }

// Address returns the advertised address of the cluster port.
func (n *Node) Address() string { return n.peers.Self.Address }

// ClusterID is empty until the node has a cluster.
func (n *Node) ClusterID() string { return n.cache.Bootstrap().ClusterID }

// NodeName returns the latest known name of the node with this ID, or else the ID.
func (n *Node) NodeName(id string) string { return n.peers.NameOf(id) }

// ClientAddresses returns the addresses to offer to clients, ordered as AddressListBehavior says. This node's is last.
func (n *Node) ClientAddresses() []string {
	return n.peers.ClientAddresses(n.config.AddressListBehavior == AtRandom)
}

// Health says whether the node can serve clients. The channel closes at the next change.
func (n *Node) Health() (readiness.Health, <-chan struct{}) { return n.readiness.Health() }

// AwaitCaughtUp is readiness.Monitor.AwaitCaughtUp. A node that is behind still serves clients.
func (n *Node) AwaitCaughtUp(ctx context.Context) error { return n.readiness.AwaitCaughtUp(ctx) }

// Metrics reads the numbers of this node's replicas.
func (n *Node) Metrics() replicas.Metrics { return n.replicas.Metrics() }

// Catalog returns the newest catalog that this node has, for the cost of one atomic load.
// It is not Known only on a node that has never been ready, or has lost its copy.
func (n *Node) Catalog() *meta.Catalog { return n.cache.Catalog() }

// WatchCatalog is Catalog, with a channel that closes when there is a newer one.
func (n *Node) WatchCatalog() (*meta.Catalog, <-chan struct{}) { return n.cache.WatchCatalog() }

// Session returns the partition session with a partition's leader, or nil if Partitions lacks it.
func (n *Node) Session(partition uint32) *route.Session { return n.sessions.Session(partition) }

// Extent is inspect.Pages.Extent.
func (n *Node) Extent(ctx context.Context, id uint32, queue string) (partition.Extent, error) {
	return n.Inspector.Extent(ctx, id, queue)
}

// ReadParts is inspect.Pages.ReadParts.
func (n *Node) ReadParts(ctx context.Context, id uint32, refs []state.Ref) ([][]byte, error) {
	return n.Inspector.ReadParts(ctx, id, refs)
}

// Browse is inspect.Pages.Browse.
func (n *Node) Browse(ctx context.Context, id uint32, q partition.Query) (partition.Page, error) {
	return n.Inspector.Browse(ctx, id, q)
}

// InMemory reports whether a partition forgets everything when its node stops.
func (n *Node) InMemory(partition uint32) bool { return n.sessions.InMemory(partition) }

// Partitions returns the IDs of the partitions that this node has heard of, ascending from 1.
func (n *Node) Partitions() []uint32 { return n.sessions.Partitions() }

// CurrentPartitions is Partitions with all that were created before the call. It waits as Refresh does.
func (n *Node) CurrentPartitions(ctx context.Context) ([]uint32, error) {
	if _, err := n.Refresh(ctx); err != nil {
		return nil, fmt.Errorf("list partitions: %w", err)
	}
	return n.Partitions(), nil
}

// InitialPartitions returns those that the cluster began with. They hold all
// topics and all that Home places, and are the same on every node for ever.
func (n *Node) InitialPartitions() []uint32 { return n.cache.InitialPartitions() }

// Home returns the partition that keeps the state named by key, such as a client ID or
// an XID. It is the same on every node for the life of the cluster, and 0 until the node has one.
func (n *Node) Home(key string) uint32 {
	if b := n.cache.Bootstrap(); len(b.Partitions) > 0 {
		return b.Home(key)
	}
	return 0
}

// Capture fixes the state of the whole cluster at one instant, for a backup. The caller closes the result.
func (n *Node) Capture(ctx context.Context) (*backup.Cut, error) {
	if !n.RPC.IsOpen() {
		return nil, errors.New("this node has no cluster yet")
	}
	return backup.Capture(ctx, backupCluster{n})
}

// backupCluster implements backup.Cluster.
type backupCluster struct{ node *Node }

func (c backupCluster) Partitions(ctx context.Context) (int, error) {
	all, err := c.node.CurrentPartitions(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		err = errors.New("the metadata group has no leader")
	}
	return len(all), err
}

func (c backupCluster) DialLeader(ctx context.Context, group uint32) (_ net.Conn, err error) {
	var leader string
	if group == meta.MetadataGroup {
		leader = c.node.RPC.GuessMetadataLeader("")
	} else if leader, _, err = c.node.sessions.Leader(group); err != nil {
		return nil, err
	}
	return c.node.peers.Dial(ctx, leader, transport.Route{Service: transport.Backup, Group: group})
}
