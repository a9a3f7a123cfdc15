package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quoratemq/quorate/cluster/inspect"
	"github.com/quoratemq/quorate/cluster/readiness"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/state"
)

func TestReadyThroughAFailoverAndLeadersReturn(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3, func(c *Config) { c.quorumGrace = timeout })
	nodes[1].awaitStatus("spread leaders", leadersSpread)
	_, changed := nodes[1].Health()

	gone := nodes[0].ID()
	nodes[0].crash()
	nodes[1].locate("a", true)
	nodes[1].awaitStatus("new leaders", func(s inspect.Status) bool {
		return !s.Nodes[0].Alive && !slices.ContainsFunc(s.Partitions, func(p inspect.PartitionStatus) bool { return p.Leader == "" || p.Leader == gone })
	})
	nodes[0].start(nodes[1])
	nodes[1].awaitStatus("leaders back in place", func(s inspect.Status) bool { return leadersSpread(s) && s.Metadata.Leader == gone })
	select {
	case <-changed:
		t.Error("health changed")
	default:
	}
}

func TestCloseHandsLeadershipOver(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3, func(c *Config) { c.Partitions, c.ElectionTimeout = 6, 2*time.Second })
	leads := func(s inspect.Status, n *testNode) int {
		return len(slices.DeleteFunc(slices.Clone(s.Partitions), func(p inspect.PartitionStatus) bool { return p.Leader != n.ID() }))
	}
	nodes[0].awaitStatus("two leaders each, and followers that answer", func(s inspect.Status) bool {
		for _, r := range nodes[0].replicas.Running() {
			for _, p := range r.Group.Status().Peers {
				if !p.Reachable {
					return false
				}
			}
		}
		return leads(s, nodes[0]) == 2 && leads(s, nodes[1]) == 2 && leads(s, nodes[2]) == 2 && s.Metadata.Leader == nodes[0].ID()
	})
	before := len(nodes[0].log.String())
	nodes[0].HandOver()
	if h, _ := nodes[0].Health(); !h.Ready || leads(nodes[0].Inspector.Status(t.Context()), nodes[0]) > 0 {
		t.Errorf("after HandOver the node leads, or its health is %+v", h)
	}
	if err := nodes[0].Close(); err != nil {
		t.Fatal(err)
	}
	if got := strings.Count(nodes[0].log.String()[before:], "handed over the lead"); got != 3 {
		t.Errorf("%d groups were handed over, want 3", got)
	}
	nodes[1].awaitStatus("three leaders each", func(s inspect.Status) bool { return leads(s, nodes[1]) == 3 && leads(s, nodes[2]) == 3 })
	nodes[1].await("the address withdrawn", func() bool { return slices.Equal(nodes[1].ClientAddresses(), []string{"n2:7676", "n1:7676"}) })
}

func TestFiveNodesServeFromNodesWithoutAReplica(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 5, func(c *Config) { c.Partitions = 1 })
	outsider := nodes[4]
	if outsider.holds(1) || !outsider.holds(meta.MetadataGroup) {
		t.Fatal("the last node should hold metadata only")
	}
	nodes[0].crash()
	nodes[3].crash()
	outsider.locate("a", true)
	outsider.await("its session at a survivor", func() bool {
		leader := outsider.Session(1).Leader()
		return leader == nodes[1].ID() || leader == nodes[2].ID()
	})
}

func TestNoQuorumNamesTheMissingNodes(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3, func(c *Config) { c.quorumGrace = 500 * time.Millisecond })
	n := nodes[0]
	at := n.locate("known", true)
	nodes[1].crash()
	nodes[2].crash()
	want := readiness.Health{Cause: readiness.CauseNoQuorum, Reason: fmt.Sprintf("no quorum: n0 cannot reach n1 (%s), n2 (%s)", nodes[1].Address(), nodes[2].Address())}
	n.awaitHealth(func(h readiness.Health) bool { return h == want })

	s := n.awaitStatus("no leaders", func(s inspect.Status) bool { return s.Metadata.Leader == "" && s.Partitions[at-1].Leader == "" })
	if !s.Nodes[0].Alive || s.Nodes[1].Alive || !slices.Equal(s.Queues, []inspect.QueueStatus{{QueueStats: state.QueueStats{Name: "known"}, Partition: at}}) {
		t.Errorf("status is %+v", s)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := n.Locate(ctx, queue("unknown"), false); !errors.Is(err, context.DeadlineExceeded) || n.locate("known", false) != at {
		t.Errorf("a minority answered a lookup: %v", err)
	}

	// A node that starts without quorum says so too.
	n.crash()
	n.start().awaitHealth(func(h readiness.Health) bool { return h == want })
	awaitReady(nodes[2].start(n), n)
}

func TestAnUnreadableMetadataEntryFailsTheNode(t *testing.T) {
	t.Parallel()
	n := newNode(t, "solo", func(c *Config) { c.Partitions = 1 }).start()
	n.locate("a", true)
	if n.Err() != nil {
		t.Fatal(n.Err())
	}
	if err := n.replicas.Get(meta.MetadataGroup).Group.Leading().Propose(n.context(), []byte{99}); err != nil {
		t.Fatal(err)
	}
	<-n.Failed()
	if !strings.Contains(n.Err().Error(), "version 99") {
		t.Error(n.Err())
	}
	if _, err := n.metadata.Snapshot(); err == nil {
		t.Error("a state that skipped an entry can be saved")
	}
}

func TestOneLeaderlessPartitionDoesNotKeepANodeStarting(t *testing.T) {
	t.Parallel()
	n := newNode(t, "solo", func(c *Config) { c.quorumGrace = 200 * time.Millisecond }).start()
	n.crash()
	n.remove("partition-2")
	awaitReady(n.start())
	if attached, _ := n.Session(2).Attached(); attached {
		t.Error("a partition without a replica has a leader")
	}
}
