package harness

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/samber/lo"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// Options says what cluster to start. The zero value is three nodes with
// default settings.
type Options struct {
	Nodes int
	// Config is the text of a TOML file that every node reads.
	Config string
	// Args and Env are added to those of every node.
	Args, Env []string
	// Proxied puts a relay before each cluster port, so that Cut and Impair can work.
	Proxied bool
	// Nice lowers the nodes' CPU priority. On an overloaded machine they would otherwise retry faster than the test's
	// relays can serve them, and never recover.
	Nice bool
	// Binary, if set, is what the nodes run.
	Binary string
	// Crashed, if set, is called in place of failing the test when a node exits by itself, panics or has a data race.
	Crashed func(what string)
}

// Cluster is a set of nodes that have joined each other.
type Cluster struct {
	Nodes []*Node

	t       testing.TB
	options Options // with the defaults filled in
	dir     string
	base    int // of its block of ports
	network *network
	heal    func()
	closed  bool
}

// Start starts a cluster and waits until every node is ready. The nodes are
// killed when the test ends.
func Start(t testing.TB, options Options) *Cluster {
	t.Helper()
	c := New(t, options)
	c.RestartAll()
	return c
}

// New gives each node its name, ports and data directory, and starts none.
func New(t testing.TB, options Options) *Cluster {
	t.Helper()
	dir := t.TempDir()
	options.Nodes = cmp.Or(options.Nodes, 3)
	if options.Crashed == nil {
		options.Crashed = func(what string) { t.Error(what) }
	}
	args := []string{"--stop-on-eof"}
	if options.Config != "" {
		path := filepath.Join(dir, "quorate.toml")
		Check(t, os.WriteFile(path, []byte(options.Config), 0o600))
		args = append(args, "--config", path)
	}
	options.Args = append(args, options.Args...)
	c := &Cluster{t: t, options: options, dir: dir, base: ReservePorts(t)}
	if options.Proxied {
		c.network = newNetwork(t)
	}
	for range options.Nodes {
		c.newNode()
	}
	if options.Nodes > 1 {
		for _, node := range c.Nodes {
			node.Join, node.expect = c.clusterAddresses(), options.Nodes
		}
	}
	t.Cleanup(c.Close)
	return c
}

// Add returns one more node, which will join the others once it is started.
func (c *Cluster) Add() *Node {
	c.t.Helper()
	join := c.clusterAddresses()
	node := c.newNode()
	node.Join = join
	return node
}

func (c *Cluster) newNode() *Node {
	c.t.Helper()
	i := len(c.Nodes)
	if i == MaxNodes {
		c.t.Fatalf("a cluster has at most %d nodes", MaxNodes)
	}
	name, port := "node"+strconv.Itoa(i), c.base+i*portStride
	node := &Node{
		Name: name, Address: Loopback(port), Port: port, ClusterAddress: Loopback(port + 1),
		DataDir: filepath.Join(c.dir, name), Args: slices.Clone(c.options.Args), Env: slices.Clone(c.options.Env), t: c.t, cluster: c,
	}
	if c.network != nil {
		node.proxyAddress = Loopback(port + 2)
		node.Args = append(node.Args, "--cluster-advertise", node.proxyAddress)
		node.relay = c.network.newRelay(node)
	}
	c.Nodes = append(c.Nodes, node)
	return node
}

func (c *Cluster) clusterAddresses() []string {
	return lo.Map(c.Nodes, func(n *Node, _ int) string { return cmp.Or(n.proxyAddress, n.ClusterAddress) })
}

// Others returns the nodes that are up, except the given ones.
func (c *Cluster) Others(but ...*Node) []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return !n.up || slices.Contains(but, n) })
}

// Cut silences all traffic between the given nodes and the rest, as a broken
// switch would. Their client ports still work. It needs Options.Proxied.
func (c *Cluster) Cut(side ...*Node) {
	c.heal = c.Impair(func(from, to *Node) Link {
		return Link{Cut: slices.Contains(side, from) != slices.Contains(side, to)}
	})
}

// Heal undoes Cut. What was written to open connections meanwhile arrives late.
func (c *Cluster) Heal() { c.heal() }

// Impair applies a rule to all traffic between nodes, on top of earlier rules, until
// undo is called. Any goroutine may call either. It needs Options.Proxied.
func (c *Cluster) Impair(rule func(from, to *Node) Link) (undo func()) { return c.network.impair(rule) }

// AddressList returns every node's client port, in imqAddressList syntax.
func (c *Cluster) AddressList() string {
	return strings.Join(lo.Map(c.Nodes, func(n *Node, _ int) string { return n.Address }), ",")
}

// Node returns the node with the given name.
func (c *Cluster) Node(name string) *Node {
	c.t.Helper()
	node, found := lo.Find(c.Nodes, func(n *Node) bool { return n.Name == name })
	if !found {
		c.t.Fatalf("no node is called %q", name)
	}
	return node
}

// LeaderOf waits until the partition that holds a queue has a leader that is up. No node may be paused.
func (c *Cluster) LeaderOf(queue string) (leader *Node) {
	c.t.Helper()
	wait.For(c.t, "a leader for "+queue, func() bool {
		if name := PartitionOf(c.Others()[0].Status(), queue).Leader; name != "" {
			leader = c.Node(name)
		}
		return leader != nil && leader.up
	})
	return leader
}

// PartitionOf returns the partition that holds a queue, or the zero Partition.
func PartitionOf(s api.Status, queue string) api.Partition {
	q, found := lo.Find(s.Queues, func(q api.Queue) bool { return q.Name == queue })
	return lo.FindOrElse(s.Partitions, api.Partition{}, func(p api.Partition) bool { return found && p.ID == q.Partition })
}

// WaitReady waits until every node that is up is ready.
func (c *Cluster) WaitReady() {
	c.t.Helper()
	for _, node := range c.Others() {
		node.WaitReady()
	}
}

// KillAll sends SIGKILL to every node at once and waits until all have gone.
func (c *Cluster) KillAll() {
	c.t.Helper()
	for _, node := range c.Others() {
		node.signalKill()
	}
	for _, node := range c.Nodes {
		if len(node.runs) > 0 {
			node.process().Kill()
		}
	}
}

// RestartAll kills the nodes that are up, starts all and waits until they are ready.
func (c *Cluster) RestartAll() {
	c.t.Helper()
	c.KillAll()
	for _, node := range c.Nodes {
		node.Start()
	}
	c.WaitReady()
}

// Close kills the nodes and reports their crashes. The end of the test does that too.
func (c *Cluster) Close() {
	if c.closed {
		return
	}
	c.closed = true
	c.KillAll()
	for _, node := range c.Nodes {
		for _, sign := range []string{"WARNING: DATA RACE", "\npanic: ", "\nfatal error: "} {
			if _, report, found := strings.Cut(node.Log(), sign); found {
				c.options.Crashed(fmt.Sprintf("%s crashed: %s%.6000s", node.Name, sign, report))
			}
		}
	}
	if c.t.Failed() {
		for _, node := range c.Nodes {
			c.t.Logf("the log of %s ends:\n%s", node.Name, tail(node.Log()))
		}
	}
}
