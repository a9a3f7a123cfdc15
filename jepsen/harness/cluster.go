package harness

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// Options says what cluster to start. The zero value is three nodes with
// default settings.
type Options struct {
	Nodes int
	// Config is the text of a TOML file that every node reads.
	Config string
	// Args and Env are added to those of every node.
	Args, Env []string
}

// Cluster is a set of nodes that have joined each other.
type Cluster struct {
	Nodes []*Node
	t     testing.TB
}

// Start starts a cluster and waits until every node is ready. The nodes are
// killed when the test ends.
func Start(t testing.TB, options Options) *Cluster {
	t.Helper()
	c := New(t, options)
	for _, node := range c.Nodes {
		node.Start()
	}
	c.WaitReady()
	return c
}

// New gives each node its name, ports and data directory, and starts none.
func New(t testing.TB, options Options) *Cluster {
	t.Helper()
	if options.Nodes == 0 {
		options.Nodes = 3
	}
	if options.Nodes > MaxNodes {
		t.Fatalf("%d nodes asked for; the limit is %d", options.Nodes, MaxNodes)
	}
	dir, base := t.TempDir(), ReservePorts(t)
	c := &Cluster{t: t}
	var join []string
	for i := range options.Nodes {
		name, port := "node"+strconv.Itoa(i), base+i*portStride
		c.Nodes = append(c.Nodes, &Node{
			Name: name, Address: Loopback(port), Port: port, ClusterAddress: Loopback(port + 1),
			DataDir: filepath.Join(dir, name), t: t,
		})
		join = append(join, Loopback(port+1))
	}

	shared := []string{"--stop-on-eof"}
	if options.Nodes > 1 {
		shared = append(shared, "--join", strings.Join(join, ","), "--expect", strconv.Itoa(options.Nodes))
	}
	if options.Config != "" {
		path := filepath.Join(dir, "quorate.toml")
		if err := os.WriteFile(path, []byte(options.Config), 0o600); err != nil {
			t.Fatal(err)
		}
		shared = append(shared, "--config", path)
	}
	shared = append(shared, options.Args...)
	for _, node := range c.Nodes {
		args := []string{
			"serve", "--name", node.Name, "--data", node.DataDir,
			"--listen", node.Address, "--cluster", node.ClusterAddress,
		}
		node.command = Command{Args: append(args, shared...), Env: options.Env}
	}
	t.Cleanup(c.finish)
	return c
}

// AddressList returns every node's client port, in imqAddressList syntax.
func (c *Cluster) AddressList() string {
	var addresses []string
	for _, node := range c.Nodes {
		addresses = append(addresses, node.Address)
	}
	return strings.Join(addresses, ",")
}

// Node returns the node with the given name.
func (c *Cluster) Node(name string) *Node {
	c.t.Helper()
	for _, node := range c.Nodes {
		if node.Name == name {
			return node
		}
	}
	c.t.Fatalf("no node is called %q", name)
	return nil
}

// WaitReady waits until every node that is up is ready.
func (c *Cluster) WaitReady() {
	c.t.Helper()
	for _, node := range c.Nodes {
		if node.up {
			node.WaitReady()
		}
	}
}

// KillAll sends SIGKILL to every node at once and waits until all have gone.
func (c *Cluster) KillAll() {
	c.t.Helper()
	for _, node := range c.Nodes {
		if node.up {
			node.signalKill()
		}
	}
	for _, node := range c.Nodes {
		if len(node.runs) > 0 {
			node.process().kill()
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

func (c *Cluster) finish() {
	c.KillAll()
	for _, node := range c.Nodes {
		if _, report, found := strings.Cut(node.Log(), "WARNING: DATA RACE"); found {
			c.t.Errorf("%s has a data race:%.6000s", node.Name, report)
		}
		if _, report, found := strings.Cut(node.Log(), "\npanic: "); found {
			c.t.Errorf("%s panicked: %.6000s", node.Name, report)
		}
	}
	if c.t.Failed() {
		for _, node := range c.Nodes {
			c.t.Logf("the log of %s ends:\n%s", node.Name, tail(node.Log()))
		}
	}
}
