//go:build interop

package interop

import (
	"flag"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
)

// startCluster starts three nodes, unless the test must be skipped.
func startCluster(t *testing.T) *harness.Cluster {
	t.Helper()
	stock.classPath(t)
	return harness.Start(t, harness.Options{Nodes: 3})
}

var otherClients = flag.String("clients", "5.1.4", "the releases of the Java client that TestOtherClients runs, parted by commas")

func TestStockClient(t *testing.T) { runSemantics(t, stock) }

// Releases before 6.0 have the package javax.jms, and those before 6.1 ask for a licence.
func TestOtherClients(t *testing.T) {
	t.Parallel()
	for version := range strings.SplitSeq(*otherClients, ",") {
		t.Run(version, func(t *testing.T) {
			client := stockOf(version)
			cluster := runSemantics(t, client)
			java := client.start(t, "Failover.reconnect", cluster.Nodes[0].Address)
			java.await("flowing")
			cluster.Nodes[0].Kill()
			java.answer("go on")
			java.finish()
		})
	}
}

func runSemantics(t *testing.T, client program) *harness.Cluster {
	client.classPath(t)
	cluster := startCluster(t)
	for _, class := range []string{"Contents", "Queues", "Acknowledgement", "Topics", "Connections", "Transactions"} {
		t.Run(class, func(t *testing.T) { client.runAll(t, class, cluster.AddressList()) })
	}
	return cluster
}

func TestSpring(t *testing.T) {
	spring.classPath(t)
	spring.runAll(t, "Spring", startCluster(t).AddressList())
}
