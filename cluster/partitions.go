package cluster

import (
	"context"
	"fmt"

	"github.com/quoratemq/quorate/cluster/route"
	"github.com/quoratemq/quorate/fsm/meta"
)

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

// CurrentPartitions is Partitions with all that were created before the call.
// It waits for the metadata leader as Refresh does.
func (n *Node) CurrentPartitions(ctx context.Context) ([]uint32, error) {
	if _, err := n.Refresh(ctx); err != nil {
		return nil, fmt.Errorf("list partitions: %w", err)
	}
	return n.Partitions(), nil
}

// InitialPartitions returns those that the cluster began with. They hold all
// topics and all that Home places, and are the same on every node for ever.
func (n *Node) InitialPartitions() []uint32 {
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

// Session returns the link to a partition's leader, or nil if Partitions lacks it.
func (n *Node) Session(partition uint32) *route.Session {
	if m := n.joined(); m != nil {
		return m.link(partition)
	}
	return nil
}
