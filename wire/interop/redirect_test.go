//go:build interop

package interop

import (
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/client"
)

// The client connects to a cluster of one, so only an INFO can tell it of the others.
func TestDrainedNodeSendsClientToNodesThatJoinedLater(t *testing.T) {
	t.Parallel()
	stock.classPath(t) // skips early
	cluster := harness.Start(t, harness.Options{Nodes: 1})
	first := cluster.Nodes[0]
	java := stock.start(t, "Failover.reconnect", first.Address)
	java.await("flowing")
	cluster.Add().Start()
	cluster.Add().Start()
	cluster.WaitReady()
	wait.For(t, "three metadata voters", func() bool { return len(first.Status().Metadata.Replicas) == 3 })
	first.Run(t, "", "node", "remove", first.Name, "--yes")
	first.WaitExit()
	java.answer("go on")
	java.finish()
}

func TestFirstConnectPassesOverAFullNode(t *testing.T) {
	t.Parallel()
	stock.classPath(t) // skips early
	cluster := harness.New(t, harness.Options{})
	full := cluster.Nodes[0]
	full.Env = []string{"QUORATE_MAX_CONNECTIONS=1"}
	for _, node := range cluster.Nodes {
		node.Start()
	}
	cluster.WaitReady()
	occupant, err := client.Dial(t.Context(), full.Address)
	harness.Check(t, err)
	defer occupant.Close()

	stock.run(t, "Failover.passOver", cluster.AddressList())
}
