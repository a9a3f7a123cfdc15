package conn

import (
	"github.com/quoratemq/quorate/cluster/readiness"
	"github.com/quoratemq/quorate/fsm/meta"
)

// Node is what a front end asks of the cluster directly. Everything else goes through wire/session.
type Node interface {
	// Health also returns a channel that closes at the next change.
	Health() (readiness.Health, <-chan struct{})
	// ClientAddresses returns the client ports of the nodes that can serve, in the order to try them. This node is the last.
	ClientAddresses() []string
	ClusterID() string
	Catalog() *meta.Catalog
}
