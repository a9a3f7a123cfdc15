package harness

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/quoratemq/quorate/partition/watch"
)

// Link is the state of the network path from one node to another.
type Link struct {
	// Cut drops packets, and holds back what is written to connections.
	Cut   bool
	Delay time.Duration
}

type rule struct{ link func(from, to *Node) Link }

// network holds the rules for the relays in front of a cluster's ports. It identifies a packet's sender by its address,
// and a connection's by the ID in its handshake, so it works only without a cluster secret.
type network struct {
	t       testing.TB
	ctx     context.Context
	workers sync.WaitGroup

	mu      sync.Mutex
	nodes   map[string]*Node // by cluster address, and by every ID that they were dialled under
	rules   []*rule
	changed watch.Signal
}

func newNetwork(t testing.TB) *network {
	ctx, cancel := context.WithCancel(context.Background())
	n := &network{t: t, ctx: ctx, nodes: map[string]*Node{}}
	t.Cleanup(func() {
		cancel()
		n.workers.Wait()
	})
	return n
}

func (n *network) change(edit func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	edit()
	n.changed.Notify()
}

func (n *network) impair(link func(from, to *Node) Link) (undo func()) {
	added := &rule{link}
	n.change(func() { n.rules = append(n.rules, added) })
	return func() {
		n.change(func() { n.rules = slices.DeleteFunc(n.rules, func(r *rule) bool { return r == added }) })
	}
}

func (n *network) learn(name string, node *Node) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.nodes[name] = node
}

// link returns the state of the path between two nodes, named as in n.nodes.
func (n *network) link(from, to string) (link Link) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if a, b := n.nodes[from], n.nodes[to]; a != nil && b != nil && a != b {
		for _, r := range n.rules {
			l := r.link(a, b)
			link = Link{Cut: link.Cut || l.Cut, Delay: link.Delay + l.Delay}
		}
	}
	return link
}

// pass waits while the path is cut, and then for its delay. It reports false if the test has ended.
func (n *network) pass(from, to string) bool {
	var link Link
	err := n.changed.Await(n.ctx, func() bool {
		link = n.link(from, to)
		return !link.Cut
	})
	time.Sleep(link.Delay)
	return err == nil
}
