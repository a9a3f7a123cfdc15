//go:build interop

package interop

import (
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
)

// startCluster starts three nodes, unless the test must be skipped.
func startCluster(t *testing.T) *harness.Cluster {
	t.Helper()
	stock.classPath(t)
	return harness.Start(t, harness.Options{Nodes: 3})
}

func TestStockClient(t *testing.T) {
	cluster := startCluster(t)
	for _, class := range []string{"Contents", "Queues", "Acknowledgement", "Topics", "Connections", "Transactions"} {
		t.Run(class, func(t *testing.T) { stock.runAll(t, class, cluster.AddressList()) })
	}
}

func TestSpring(t *testing.T) {
	spring.classPath(t)
	spring.runAll(t, "Spring", startCluster(t).AddressList())
}
