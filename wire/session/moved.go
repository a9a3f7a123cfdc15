package session

import "github.com/quoratemq/quorate/cluster"

// Cluster returns the node that the broker runs on.
func (b *Broker) Cluster() *cluster.Node { return b.node.Cluster.(*cluster.Node) }

type moved interface {
	Health() (cluster.Health, <-chan struct{})
}
