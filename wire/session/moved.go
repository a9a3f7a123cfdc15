package session

import (
	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/cluster/readiness"
)

// Cluster returns the node that the broker runs on.
func (b *Broker) Cluster() *cluster.Node { return b.node.Cluster.(*cluster.Node) }

type moved interface {
	Health() (readiness.Health, <-chan struct{})
}
