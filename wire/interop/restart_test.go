//go:build interop

package interop

import (
	"flag"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
)

var restartRounds = flag.Int("restart-rounds", 1, "how often applications go through a rolling restart and a series of kills")

// The applications have the client's default settings, so they reconnect by themselves or through their framework.
func TestApplicationsComeThroughRestarts(t *testing.T) {
	t.Parallel()
	for scenario, p := range map[string]program{"Restarts.producerForEachMessage": stock, "SpringRestarts.everyFactory": spring} {
		t.Run(scenario, func(t *testing.T) {
			t.Parallel()
			p.classPath(t)
			cluster := startCluster(t)
			java := p.start(t, scenario, cluster.AddressList())
			java.await("working")
			for range *restartRounds {
				for _, end := range []func(*harness.Node){(*harness.Node).Stop, (*harness.Node).Kill} {
					// Clients take the first address that answers, so each of these has some when its turn comes.
					for _, node := range cluster.Nodes[:2] {
						end(node)
						java.answer("go on")
						java.await("working")
						node.Restart()
						cluster.WaitReady()
					}
				}
			}
			java.answer("finish")
			java.finish()
		})
	}
}

func TestResourceAdapter(t *testing.T) {
	t.Parallel()
	node := startNode(t, managed)
	java := managed.start(t, "Adapter.outboundAndInbound", node.Address, t.TempDir())
	java.await("listening")
	node.Kill()
	node.Restart()
	node.WaitReady()
	java.answer("go on")
	java.finish()
}
