//go:build interop

package interop

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

// spreadQueues creates queues and returns three that are in different partitions.
func spreadQueues(t *testing.T, cluster *harness.Cluster) []string {
	t.Helper()
	var names []string
	for i := range 16 {
		names = append(names, fmt.Sprintf("spread%d", i))
	}
	stock.run(t, "Failover.createQueues", cluster.AddressList(), names...)
	byPartition := map[uint32]string{}
	wait.For(t, "queues in three partitions", func() bool {
		for _, queue := range cluster.Nodes[0].Status().Queues {
			if slices.Contains(names, queue.Name) {
				byPartition[queue.Partition] = queue.Name
			}
		}
		return len(byPartition) >= 3
	})
	return slices.Sorted(maps.Values(byPartition))[:3]
}

func TestLeaderKilledUnderClientOfAnotherNode(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t)
	queue := spreadQueues(t, cluster)[0]
	// Leadership may still be settling, and move to the client's node.
	for range 3 {
		own := cluster.Nodes[0]
		if own == cluster.LeaderOf(queue) {
			own = cluster.Nodes[1]
		}
		java := stock.start(t, "Failover.undisturbed", own.Address, queue)
		java.await("flowing")
		leader := cluster.LeaderOf(queue)
		if leader != own {
			leader.Kill()
		}
		java.answer("go on")
		java.finish()
		if leader != own {
			return
		}
	}
	t.Fatal("leadership kept following the client")
}

// The client knows one address, so it must learn the others from the cluster.
func TestOwnNodeLost(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*harness.Node){"killed": (*harness.Node).Kill, "stopped": (*harness.Node).Stop} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := startCluster(t)
			java := stock.start(t, "Failover.reconnect", cluster.Nodes[0].Address)
			java.await("flowing")
			end(cluster.Nodes[0])
			java.answer("go on")
			java.finish()
		})
	}
}

func TestPreparedXASurvivesFullRestart(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t)
	queues := spreadQueues(t, cluster)
	stock.run(t, "Recovery.prepare", cluster.Nodes[0].Address, queues...)
	cluster.RestartAll()
	stock.run(t, "Recovery.resolve", cluster.Nodes[1].Address, queues...)
}

func TestTransactedMovesWhileNodesAreKilled(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t)
	java := stock.start(t, "Mover.move", cluster.AddressList(), spreadQueues(t, cluster)...)
	for _, node := range cluster.Nodes {
		java.await("moving")
		node.Kill()
		java.answer("go on")
		java.await("moving")
		node.Restart()
		java.answer("go on")
	}
	java.await("moving")
	java.answer("finish")
	java.finish()
}
