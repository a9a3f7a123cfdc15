package cluster

import (
	"slices"

	"github.com/quoratemq/quorate/cluster/transport"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/storage"
)

const (
	// baseDescriptors covers the listeners, gossip, small files, backups and bridges.
	baseDescriptors = 64
	// replicaDescriptors covers a replica's files other than segments and packs, with a snapshot under way.
	replicaDescriptors = 10
	// raftDescriptors is for each other replica of a group, and sessionDescriptors for each end of a partition session.
	raftDescriptors, sessionDescriptors = 4, 3
)

// Descriptors returns how many file descriptors the node may need for storage and for other nodes.
// The channel closes when that may have changed.
func (n *Node) Descriptors() (need int, changed <-chan struct{}) {
	layout, changed := n.cache.WatchLayout()
	peers := len(layout.Members) - 1
	groups := layout.Groups
	if len(groups) == 0 { // it has no cluster yet, and expects a replica of every group
		peers, groups = max(n.config.Expect, defaultReplicas)-1, make([]meta.Group, n.config.Partitions+1)
	}
	need = baseDescriptors + storage.MaxOpenFiles() + transport.Descriptors(peers)
	for i := range groups {
		need += sessionDescriptors
		if nodes := groups[i].Nodes(); len(nodes) == 0 || slices.Contains(nodes, n.ID()) {
			// Any replica may come to lead, and then serves a session of every node.
			need += replicaDescriptors + raftDescriptors*max(len(nodes)-1, min(peers, defaultReplicas-1)) + sessionDescriptors*peers
		}
	}
	return need, changed
}
