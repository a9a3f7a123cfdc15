package cluster

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quoratemq/quorate/cluster/controller"
	"github.com/quoratemq/quorate/cluster/inspect"
	"github.com/quoratemq/quorate/cluster/readiness"
	"github.com/quoratemq/quorate/cluster/rpc"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
)

func TestGrowthFromOneNodeToThreeAndFive(t *testing.T) {
	t.Parallel()
	first := newNode(t, "n0", func(c *Config) { c.Partitions = 5 }).start()
	awaitReady(first)
	load := startTraffic(first)
	nodes := []*testNode{first, first.join("n1"), first.join("n2")}
	first.awaitSettled(3, 3, nodes...)
	nodes = append(nodes, first.join("n3"), first.join("n4"))
	s := first.awaitSettled(5, 3, nodes...)
	for _, n := range nodes {
		if got := n.in(s); got.Replicas != 3 || got.Leads != 1 || !got.Voter {
			t.Errorf("%s has %+v", n.Name(), got)
		}
		n.await("only its own replicas on disk", func() bool {
			found, _ := n.dir().Groups()
			return len(found) == 4 && n.aside() == nil
		})
	}
	load.end()

	// No node has seeds, and the first node stays away.
	for _, n := range nodes {
		n.crash()
		n.settings.Join, n.settings.Listen = nil, n.Address()
	}
	for _, n := range nodes[1:] {
		n.start()
	}
	load.verify(nodes[4])
}

func TestANodeJoinsAfterEveryInitialMemberHasGone(t *testing.T) {
	t.Parallel()
	first := newNode(t, "first", func(c *Config) { c.Partitions = 1 }).start()
	second := first.join("second")
	awaitReady(second)
	load := startTraffic(second)
	second.awaitSettled(2, 2, first, second)
	second.must(second.Operator.SetNodeState(second.context(), "first", meta.Removing))
	first.await("its removal", func() bool { return errors.Is(first.Err(), ErrRemoved) })
	first.crash()
	late := second.join("late")
	second.awaitSettled(2, 2, second, late)
	load.verifyCopies(late)
}

func TestARestartNeedsNoMetadataLeader(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3, func(c *Config) { c.Partitions = 1 })
	n := nodes[0].join("late")
	nodes[0].awaitSettled(3, 3, append(nodes, n)...)
	id, err := n.Operator.CreatePartition(n.context(), controller.PartitionSpec{Name: "own", AllowedNodes: []string{"late"}})
	n.must(err)
	attached := func() bool { return n.Session(id).Leader() == n.ID() }
	n.await("its partition running", attached)
	for _, n := range append(nodes, n) {
		n.crash()
	}
	n.start().await("its partition running again", attached)
}

func TestFiveNodesLoseTwoInTurn(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 5, func(c *Config) { c.RepairAfter = 2 * time.Second })
	n := nodes[4]
	n.awaitSettled(5, 3, nodes...)
	load := startTraffic(n)
	for range 2 {
		s := n.awaitStatus("a metadata leader", func(s inspect.Status) bool { return s.Metadata.Leader != "" })
		// The controller dies too, if it can.
		victim := max(0, slices.IndexFunc(nodes[:len(nodes)-1], func(n *testNode) bool { return n.ID() == s.Metadata.Leader }))
		nodes[victim].crash()
		nodes = slices.Delete(nodes, victim, victim+1)
		n.awaitSettled(3, 3, nodes...)
	}
	load.verifyCopies(n)
}

func TestAMoveSurvivesTheControllersDeath(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3, func(c *Config) { c.Partitions = 8 })
	n := nodes[1]
	n.awaitSettled(3, 3, nodes...)
	load := startTraffic(n, "a", "b")
	late := n.join("n3")
	n.await("a move under way", func() bool { return n.cache.Layout().Holds(late.ID()) })
	nodes[0].crash()
	n.awaitStatus("another controller", func(s inspect.Status) bool { return s.Metadata.Leader != "" })
	nodes[0].start(n)
	if s := n.awaitSettled(3, 3, append(nodes, late)...); late.in(s).Replicas != 6 || late.in(s).Leads != 2 {
		t.Errorf("the new node has %+v", late.in(s))
	}
	load.verifyCopies(late)
}

func TestAWipedNodeIsRebuiltWithoutWaiting(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	n, wiped := nodes[1], nodes[0]
	n.awaitSettled(3, 3, nodes...)
	load := startTraffic(n)
	// It has no seeds, so it must be found at its old address.
	oldID := wiped.ID()
	wiped.crash()
	wiped.remove("")
	wiped.settings.Listen = wiped.Address()
	wiped.start()
	if s := n.awaitSettled(3, 3, nodes...); len(s.Nodes) != 3 || wiped.ID() == oldID {
		t.Errorf("nodes are %+v", s.Nodes)
	}
	load.verifyCopies(wiped)
}

func TestNothingMovesWhileManyNodesAreDown(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 5, func(c *Config) { c.Partitions, c.RepairAfter = 1, 2*time.Second })
	n := nodes[0]
	n.awaitSettled(5, 3, nodes...)
	nodes[2].crash()
	nodes[3].crash()
	n.awaitLog("too many nodes are down")
	if s := n.Inspector.Status(t.Context()); !strings.Contains(s.Waiting, "n2") || s.Settled || nodes[4].in(s).Replicas != 0 || len(s.Metadata.Replicas) != 5 {
		t.Errorf("status is %+v", s)
	}
	n.must(n.Operator.SetNodeState(n.context(), "n3", meta.Removing))
	n.awaitSettled(3, 3, n, nodes[1], nodes[4])
}

func TestPauseDrainAndRemove(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	n, leaving := nodes[1], nodes[0]
	ctx := n.context()
	load := startTraffic(n)

	// With nowhere to put its replicas, a drained node gives up only its leads and clients.
	n.must(n.Operator.SetNodeState(ctx, "n0", meta.Draining))
	s := n.awaitStatus("n0 drained", func(s inspect.Status) bool { return leaving.in(s).State == inspect.NodeDrained && s.Settled })
	if got := leaving.in(s); got.Replicas != 3 || got.Leads != 0 || s.Metadata.Leader == leaving.ID() || slices.Contains(n.ClientAddresses(), "n0:7676") {
		t.Errorf("the drained node has %+v, and clients are offered %v", got, n.ClientAddresses())
	}
	leaving.crash()
	leaving.start(n).awaitHealth(func(h readiness.Health) bool {
		return h == readiness.Health{Cause: readiness.CauseDraining, Reason: "n0 is drained"}
	})
	n.must(n.Operator.SetNodeState(ctx, "n0", meta.Active))
	awaitReady(leaving)

	n.must(n.Operator.SetPaused(ctx, true))
	n.must(n.Operator.SetPaused(ctx, true))
	late := n.join("n3")
	n.must(n.Operator.SetNodeState(ctx, leaving.ID(), meta.Removing))
	s = n.awaitStatus("the leads moved, and the new node", func(s inspect.Status) bool {
		_, admitted := n.cache.Layout().Member(late.ID())
		return admitted && leaving.in(s).Leads == 0 && s.Metadata.Leader != leaving.ID()
	})
	if !s.Paused || s.Settled || s.Waiting == "" || leaving.in(s).State != inspect.NodeRemoving || n.cache.Layout().Holds(late.ID()) {
		t.Errorf("while paused the status is %+v", s)
	}
	n.must(n.Operator.SetPaused(ctx, false))
	if s := n.awaitSettled(3, 3, n, nodes[2], late); len(s.Nodes) != 3 {
		t.Errorf("nodes are %+v", s.Nodes)
	}
	leaving.await("its removal", func() bool { return errors.Is(leaving.Err(), ErrRemoved) })
	if h, _ := leaving.Health(); h.Ready {
		t.Error("a removed node invites clients")
	}
	leaving.crash()
	if found, _ := leaving.dir().Groups(); found != nil {
		t.Errorf("the removed node keeps replicas %v", found)
	}
	if _, err := Start(leaving.settings); !errors.Is(err, ErrRemoved) {
		t.Errorf("starting a removed node: %v", err)
	}
	n.must(n.Operator.SetNodeState(ctx, "n0", meta.Removing))
	load.verifyCopies(late)
}

func TestNamedPartitionsAndAGrownPoolReachANodeWithoutAVote(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 4, func(c *Config) { c.Partitions = 1 })
	n, outsider := nodes[0], nodes[3]
	ctx := n.context()
	n.awaitSettled(3, 3, nodes...)
	spec := controller.PartitionSpec{Name: "audit", Replicas: 2, AllowedNodes: []string{"n3", "n1"}}
	for range 2 {
		if id, err := n.Operator.CreatePartition(ctx, spec); id != 2 || err != nil {
			t.Fatalf("created partition %d: %v", id, err)
		}
		n.set(queue("log"), "partition=audit")
		n.must(n.Operator.GrowPool(ctx, 2))
	}
	if got, err := outsider.CurrentPartitions(ctx); len(got) != 3 || outsider.Session(3) == nil {
		t.Errorf("current partitions are %v, %v", got, err)
	}
	n.must(n.Operator.GrowPool(ctx, 3))
	topic := message.Destination{Kind: message.Topic, Name: "news"}
	_, err := n.Locate(ctx, topic, true)
	n.must(err)
	outsider.await("the change, unasked", func() bool {
		d := outsider.Catalog().Lookup(topic)
		return d != nil && d.Partition == 1 && len(outsider.Partitions()) == 4
	})
	if outsider.holds(meta.MetadataGroup) || outsider.locate("log", false) != 2 || n.locate("new", true) != 3 || len(n.InitialPartitions()) != 1 {
		t.Error("a queue is misplaced, or the fourth node has a vote")
	}
	load := startTraffic(n, "log", "new")
	p := n.awaitSettled(3, 3, nodes...).Partitions[1]
	if p.Name != "audit" || len(p.Replicas) != 2 || !outsider.holds(2) || !nodes[1].holds(2) {
		t.Errorf("the named partition is %+v", p)
	}
	load.verifyCopies(outsider)

	create := func(spec controller.PartitionSpec) error { _, err := n.Operator.CreatePartition(ctx, spec); return err }
	for _, other := range nodes[1:] {
		n.must(n.Operator.SetNodeState(ctx, other.Name(), meta.Draining))
	}
	for want, err := range map[string]error{
		"other settings":          create(controller.PartitionSpec{Name: "audit"}),
		"must be a letter":        create(controller.PartitionSpec{Name: "7"}),
		"reserved":                create(controller.PartitionSpec{Name: "metadata"}),
		"replicas is -1":          create(controller.PartitionSpec{Name: "p", Replicas: -1}),
		"do not fit":              create(controller.PartitionSpec{Name: "p", Replicas: 2, AllowedNodes: []string{"n0"}}),
		"is up and active":        create(controller.PartitionSpec{Name: "p", AllowedNodes: []string{"n1"}}),
		"there is no node named":  create(controller.PartitionSpec{Name: "p", AllowedNodes: []string{"nobody"}}),
		"longer than":             create(controller.PartitionSpec{Name: strings.Repeat("p", 2<<20)}),
		"cannot shrink":           n.Operator.GrowPool(ctx, 1),
		"at most 256":             n.Operator.GrowPool(ctx, 1<<40),
		"keeps no replica":        n.Operator.TransferLeader(ctx, "audit", "n0"),
		"last node":               n.Operator.SetNodeState(ctx, "n0", meta.Removing),
		`there is no node "none"`: outsider.Operator.SetNodeState(ctx, "none", meta.Draining),
	} {
		refusal, ok := errors.AsType[*rpc.RefusedError](err)
		if !ok || !strings.Contains(refusal.Reason, want) || refusal.NotFound != strings.HasPrefix(want, "there is no") {
			t.Errorf("got %#v, want a refusal with %q", err, want)
		}
	}
}

func TestZonesAndTheOrderOfClientAddresses(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 4, func(c *Config) {
		c.Partitions, c.Zone = 2, map[string]string{"n0": "x", "n1": "x", "n2": "y", "n3": "z"}[c.Name]
		c.Priority = map[string]int{"n3": 2, "n1": -1}[c.Name]
		if c.Name == "n1" {
			c.AddressListBehavior = AtRandom
		}
	})
	n := nodes[0]
	s := n.awaitSettled(3, 3, nodes...)
	if nodes[2].in(s).Replicas != 2 || nodes[3].in(s).Replicas != 2 || n.in(s).Replicas != 1 || !nodes[3].in(s).Voter {
		t.Errorf("nodes are %+v", s.Nodes)
	}
	n.await("addresses by priority", func() bool { return fmt.Sprint(n.ClientAddresses()) == "[n3:7676 n2:7676 n1:7676 n0:7676]" })
	firsts := make(map[string]bool)
	n.await("each other node first at random", func() bool {
		if list := nodes[1].ClientAddresses(); list[len(list)-1] == "n1:7676" && len(list) == 4 {
			firsts[list[0]] = true
		}
		return len(firsts) == 3
	})
}
