package nodetest

import (
	"sync"

	"github.com/quoratemq/quorate/cluster"
)

// Scripted is a node that has whatever health and peers a test gives it.
type Scripted struct {
	mu        sync.Mutex
	health    cluster.Health
	addresses []string
	changed   chan struct{}
}

// Script returns a node in its first state.
func Script(health cluster.Health, addresses ...string) *Scripted {
	return &Scripted{health: health, addresses: addresses, changed: make(chan struct{})}
}

// Set changes the state, and tells those who wait.
func (n *Scripted) Set(health cluster.Health, addresses ...string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	close(n.changed)
	n.health, n.addresses, n.changed = health, addresses, make(chan struct{})
}

// Health is as for a cluster.Node.
func (n *Scripted) Health() (cluster.Health, <-chan struct{}) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.health, n.changed
}

// ClientAddresses is as for a cluster.Node.
func (n *Scripted) ClientAddresses() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.addresses
}

// ClusterID is as for a cluster.Node.
func (n *Scripted) ClusterID() string { return "scripted" }
