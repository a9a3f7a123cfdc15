package jepsen

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
)

func TestGrowsFromOneNodeToThreeToFive(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 1})
	for range 4 {
		c.Add()
	}
	l := startLoad(t, c, c.AddressList())

	startAll(c.Nodes[1:3]...)
	awaitReplicas(t, c, 3)
	l.flows()

	startAll(c.Nodes[3:]...)
	awaitReplicas(t, c, 5)
	awaitStatus(t, c, "nine replicas and three leads to spread over five nodes", func(s api.Status) bool {
		return !slices.ContainsFunc(s.Nodes, func(n api.Node) bool { return n.Replicas < 1 || n.Replicas > 2 || n.Leads > 1 })
	})
	if breaks := l.breaks(); breaks > 0 {
		t.Errorf("growing cost the clients %d sockets", breaks)
	}

	c.Nodes[0].Kill() // the copies must be good without the first node
	l.finish()
}

// busiest returns the node that is up and holds the most replicas.
func busiest(c *harness.Cluster, s api.Status) *harness.Node {
	return slices.MaxFunc(c.Others(), func(a, b *harness.Node) int { return cmp.Compare(nodeIn(s, a).Replicas, nodeIn(s, b).Replicas) })
}

func TestFiveNodesLoseTwoAndRepairThemselves(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 5, Config: `repair_after = "1s"`})
	l := startLoad(t, c, c.AddressList())

	c.Node(awaitReplicas(t, c, 5).MetadataLeader).Kill()
	status := awaitStatus(t, c, "the first repair", func(s api.Status) bool {
		return s.Controller.Settled && !slices.ContainsFunc(s.Nodes, func(n api.Node) bool { return !n.Alive && n.Replicas > 0 })
	})
	l.flows()
	busiest(c, status).Kill()
	status = awaitReplicas(t, c, 3)

	busiest(c, status).Kill() // which only three true replicas can bear
	l.finish()
}

func TestDrainAndRemove(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 5})
	first, last := c.Nodes[0], c.Nodes[4]
	l := startLoad(t, c, first.Address)
	awaitReplicas(t, c, 5)

	if result := first.Run(t, "", "node", "drain", first.Name); result.Stdout != "node0 is drained.\n" {
		t.Errorf("drain: %+v", result)
	}
	if node := nodeIn(last.Status(), first); node.Replicas+node.Leads > 0 || first.Ready() {
		t.Errorf("the drained node is %+v, ready: %v", node, first.Ready())
	}
	wait.For(t, "every client to be sent on", func() bool { return l.breaks() >= int64(2*len(l.workloads)) })
	awaitAdvertised(t, last, c.Nodes[1:]...)
	l.flows()

	last.Run(t, "", "node", "undrain", first.Name)
	first.WaitReady()
	awaitStatus(t, c, "the node to get its share back", func(s api.Status) bool { return nodeIn(s, first).Replicas > 0 })

	// Through the node itself, which the command must outlive.
	if result := first.Run(t, "", "node", "remove", first.Name, "--yes"); result.Stdout != "node0 is removed.\n" {
		t.Errorf("remove: %+v", result)
	}
	if result := first.WaitExit(); result.Code != 0 {
		t.Errorf("the removed node exited with %d", result.Code)
	}
	l.flows()

	dead := busiest(c, last.Status())
	dead.Kill()
	c.Others()[0].Run(t, "", "node", "remove", dead.Name, "--yes") // long before repair_after
	if status := awaitReplicas(t, c, 3); len(status.Nodes) != 3 {
		t.Errorf("the nodes are %+v", status.Nodes)
	}
	l.finish()
}

func TestControllerDiesInTheMiddleOfAMove(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Config: "partitions = 16"})
	l := startLoad(t, c, c.AddressList())
	c.Nodes[0].Run(t, "", "controller", "pause")
	newcomer := c.Add()
	startAll(newcomer)
	status := awaitStatus(t, c, "the newcomer to be listed", func(s api.Status) bool { return nodeIn(s, newcomer).State == api.NodeActive })
	controller := c.Node(status.MetadataLeader)
	leaver := c.Others(controller)[0]
	leaver.Run(t, "", "node", "drain", leaver.Name, "--no-wait")
	if held := nodeIn(anyStatus(c), newcomer).Replicas; held > 0 {
		t.Fatalf("the paused controller gave the newcomer %d replicas", held)
	}

	// Freezing the newcomer keeps the moves from ending before the kill.
	leaver.Run(t, "", "controller", "resume")
	awaitStatus(t, c, "a move to begin", func(s api.Status) bool {
		return nodeIn(s, newcomer).Replicas > 0 || slices.ContainsFunc(s.Partitions, func(p api.Partition) bool { return len(p.Joining) > 0 })
	})
	newcomer.Pause()
	status = leaver.Status()
	controller = c.Node(cmp.Or(status.MetadataLeader, controller.Name))
	controller.Kill()
	newcomer.Resume()
	if nodeIn(status, leaver).Replicas == 0 {
		t.Fatal("the moves were over before the controller died")
	}

	awaitStatus(t, c, "another controller", func(s api.Status) bool { return s.MetadataLeader != "" })
	controller.Start()
	awaitHealthy(t, controller)
	awaitStatus(t, c, "the drain to end", func(s api.Status) bool {
		return nodeIn(s, leaver).State == api.NodeDrained && nodeIn(s, newcomer).Replicas == len(s.Partitions)
	})
	leaver.Kill()
	awaitReplicas(t, c, 3)
	l.finish()
}

func awaitHealthy(t *testing.T, node *harness.Node) {
	t.Helper()
	wait.For(t, node.Name+" to answer", func() bool {
		code, _ := harness.Get(node.Address, api.HealthPath)
		return code != 0
	})
}

// Spread evenly, some partition would have two replicas in the crowded zone.
func TestReplicasSpreadOverZonesAndSurviveOne(t *testing.T) {
	t.Parallel()
	c := harness.New(t, harness.Options{Nodes: 5})
	for i, zone := range []string{"east", "west", "crowded", "crowded", "crowded"} {
		c.Nodes[i].Env = append(c.Nodes[i].Env, "QUORATE_ZONE="+zone)
	}
	startAll(c.Nodes...)
	l := startLoad(t, c, c.Nodes[0].Address)
	awaitStatus(t, c, "a replica of each partition in each zone", func(s api.Status) bool {
		return s.Controller.Settled && nodeIn(s, c.Nodes[0]).Replicas == 3 && nodeIn(s, c.Nodes[1]).Replicas == 3
	})
	if table := c.Nodes[0].Run(t, "", "node", "list").Stdout; strings.Count(table, " crowded ") != 3 {
		t.Errorf("node list printed:\n%s", table)
	}
	for _, node := range c.Nodes[2:] {
		node.Kill()
	}
	l.finish()
}

func TestRebalanceOffLeavesANewNodeEmpty(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Config: "rebalance = false"})
	newcomer := c.Add()
	startAll(newcomer)
	awaitStatus(t, c, "the newcomer to be listed", func(s api.Status) bool { return nodeIn(s, newcomer).State == api.NodeActive })
	// Once this is in place, the controller has had its chance to use the newcomer.
	newcomer.Run(t, "", "partition", "create", "own", "--replicas", "1", "--allowed-nodes", newcomer.Name)
	status := awaitStatus(t, c, "the controller to be idle", func(s api.Status) bool {
		return s.Controller.Settled && len(s.Partitions) == 4 && s.Partitions[3].Leader != ""
	})
	if held := nodeIn(status, newcomer).Replicas; held != 1 {
		t.Errorf("the newcomer holds %d replicas, want only its own", held)
	}
}
