package nodetest

import (
	"github.com/quoratemq/quorate/cluster/readiness"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition/watch"
)

// Scripted is a conn.Node that has whatever health and peers a test gives it, and an empty catalog.
type Scripted struct{ state watch.Value[scriptedState] }

type scriptedState struct {
	health    readiness.Health
	addresses []string
}

// Script returns a node in its first state.
func Script(health readiness.Health, addresses ...string) *Scripted {
	n := new(Scripted)
	n.Set(health, addresses...)
	return n
}

// Set changes the state, and wakes those who wait for a change.
func (n *Scripted) Set(health readiness.Health, addresses ...string) {
	n.state.Set(scriptedState{health, addresses})
}

// Health implements conn.Node.
func (n *Scripted) Health() (readiness.Health, <-chan struct{}) {
	state, changed := n.state.Get()
	return state.health, changed
}

// ClientAddresses implements conn.Node.
func (n *Scripted) ClientAddresses() []string {
	state, _ := n.state.Get()
	return state.addresses
}

// ClusterID implements conn.Node.
func (n *Scripted) ClusterID() string { return "scripted" }

// Catalog implements conn.Node.
func (n *Scripted) Catalog() *meta.Catalog { return new(meta.Catalog) }
