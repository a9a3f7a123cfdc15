package jepsen

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// A rollout stops the next node as soon as /readyz allows it. The paused controller keeps the replica from being rebuilt.
func TestNodeIsNotReadyWhileAPartitionLacksItsReplica(t *testing.T) {
	c := harness.Start(t, harness.Options{Config: "partitions = 1\n"})
	restarted, next := c.Nodes[0], c.Nodes[1]
	next.Run(t, "", "controller", "pause")
	restarted.Stop()
	if err := os.RemoveAll(filepath.Join(restarted.DataDir, "partition-1")); err != nil {
		t.Fatal(err)
	}
	restarted.Start()
	wait.For(t, "/readyz to name the partition", func() bool {
		code, reason := harness.Get(restarted.Address, api.ReadyPath)
		if code == http.StatusOK {
			t.Fatal("the node is ready, so stopping the next would stall the partition")
		}
		return strings.Contains(reason, "partition-1")
	})
	restarted.Run(t, "", "send", "orders", "served meanwhile")
	if !next.Ready() {
		t.Error("a healthy node is out of service")
	}

	next.Run(t, "", "controller", "resume")
	restarted.WaitReady()
	next.Kill()
	restarted.Run(t, "", "send", "orders", "committed by the rebuilt replica")
}
