package jepsen

import (
	"slices"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// The cut lasts until each side's gossip has declared the other dead, and has stopped sending to it.
// memberlist goes on sending to the dead for 30 s, so these nodes are built to stop at once.
func TestLongNetworkPartitionHeals(t *testing.T) {
	t.Parallel()
	const config = "memberlist.DefaultLANConfig()\n"
	binary, err := harness.Build("quorate-no-gossip-to-the-dead", harness.Overlay(t,
		harness.Edit{File: "cluster/gossip/gossip.go", Old: config, New: config + "mc.GossipToTheDeadTime = 0\n"}))
	harness.Check(t, err)
	c := harness.Start(t, harness.Options{Proxied: true, Binary: binary})
	island, rest := c.Nodes[2], c.Nodes[:2]
	awaitAdvertised(t, island, c.Nodes...)
	l := startLoad(t, c, island.Address)

	c.Cut(island)
	wait.For(t, "the island to send its clients on", func() bool { return l.breaks() >= int64(2*len(l.workloads)) })
	l.flows()
	awaitAdvertised(t, rest[0], rest[1], rest[0])
	awaitAdvertised(t, rest[1], rest...)
	wait.For(t, "the island to give the others up", func() bool { return len(advertised(t, island)) <= 1 })
	if island.Ready() {
		t.Fatal("the island says that it is ready")
	}

	c.Heal()
	island.WaitReady()
	awaitAdvertised(t, island, c.Nodes...)
	awaitAdvertised(t, rest[0], rest[1], island, rest[0])
	rest[0].Kill() // now nothing is confirmed without the island
	l.finish()
}

func TestAllNodesReturnAtEachOthersAddresses(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	l := startLoad(t, c, c.AddressList())
	c.KillAll()
	for i := range 2 {
		a, b := c.Nodes[i], c.Nodes[i+1]
		a.Address, b.Address = b.Address, a.Address
		a.ClusterAddress, b.ClusterAddress = b.ClusterAddress, a.ClusterAddress
	}
	startAll(c.Nodes...)
	awaitAdvertised(t, c.Nodes[2], c.Nodes...)
	l.flows()

	// Then at addresses that none has had, which only --join can tell.
	c.KillAll()
	base := harness.ReservePorts(t)
	var join []string
	for i, node := range c.Nodes {
		node.ClusterAddress = harness.Loopback(base + 10*i)
		join = append(join, node.ClusterAddress)
	}
	for _, node := range c.Nodes {
		node.Join = join
	}
	startAll(c.Nodes...)
	awaitStatus(t, c, "every node at its new address", func(s api.Status) bool {
		return len(s.Nodes) == 3 && !slices.ContainsFunc(s.Nodes, func(n api.Node) bool {
			return !n.Alive || n.ClusterAddress != c.Node(n.Name).ClusterAddress
		})
	})
	l.finish()
}

func TestJoinByDNSName(t *testing.T) {
	t.Parallel()
	c := harness.New(t, harness.Options{})
	late := c.Add()
	for _, node := range c.Nodes {
		for i, address := range node.Join {
			node.Join[i] = strings.Replace(address, "127.0.0.1", "localhost", 1)
		}
	}
	startAll(c.Nodes[:3]...)
	l := startLoad(t, c, c.AddressList())
	startAll(late)
	awaitStatus(t, c, "the late node to get its share", func(s api.Status) bool { return nodeIn(s, late).Replicas > 0 })
	l.finish()
}

func TestStrangersAreRefused(t *testing.T) {
	t.Parallel()
	const secret = "QUORATE_CLUSTER_SECRET=the cluster's own secret"
	c := harness.Start(t, harness.Options{Env: []string{secret}})
	l := startLoad(t, c, c.AddressList())
	stranger := func(env ...string) *harness.Node {
		node := harness.New(t, harness.Options{Nodes: 1, Env: env}).Nodes[0]
		node.Name = "stranger"
		return node
	}
	tryToJoin := func(node *harness.Node, reason string) {
		node.Join = c.Nodes[0].Join
		node.Start()
		wait.For(t, "a stranger to log "+reason, func() bool { return strings.Contains(node.Log(), reason) })
	}

	foreign := stranger(secret)
	startAll(foreign)
	foreign.Run(t, "", "send", "load0", "foreign")
	foreign.Stop()
	tryToJoin(foreign, "cannot gossip")
	foreign.WaitReady()
	if status := foreign.Status(); len(status.Nodes) != 1 || status.ClusterID == anyStatus(c).ClusterID {
		t.Errorf("the node of another cluster sees %+v", status)
	}

	for _, node := range []*harness.Node{stranger("QUORATE_CLUSTER_SECRET=a secret that is wrong"), stranger()} {
		tryToJoin(node, "secret")
		if status := node.Status(); status.Ready || status.ClusterID != "" {
			t.Errorf("a node without the secret sees %+v", status)
		}
	}
	if nodes := anyStatus(c).Nodes; len(nodes) != 3 {
		t.Errorf("the nodes are %+v", nodes)
	}
	l.finish()
}
