//go:build release

package release

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// format1Commit is the release that wrote data format 1.
const format1Commit = "f2b6737"

// TestUpgradeFromFormat1 first tries to roll, as an operator who has not read the changelog would.
func TestUpgradeFromFormat1(t *testing.T) {
	source := t.TempDir()
	run(t, source, "git", "clone", "--quiet", "--no-checkout", inCheckout(t, "."), ".")
	run(t, source, "git", "checkout", "--quiet", format1Commit)
	build(t, source, "go", "build", "-o", "quorate", "./cmd/quorate")
	old := filepath.Join(source, "quorate")

	c := harness.Start(t, harness.Options{Binary: old})
	first, sent := c.Nodes[0], ""
	send := func(body string, via *harness.Node) {
		t.Helper()
		run(t, "", old, "send", "orders", body, "--address", via.Address)
		sent += body + "\n"
	}
	restart := func(node *harness.Node, binary string) {
		node.Stop()
		node.Binary = binary
		node.Start()
	}
	send("before", first)

	restart(first, harness.Binary(t))
	wait.For(t, "the new node to say why it waits", func() bool {
		_, reason := harness.Get(first.Address, api.ReadyPath)
		return strings.Contains(reason, "stop all nodes") && strings.Contains(first.Log(), "stop all nodes")
	})
	send("beside a new node", c.Nodes[1])

	restart(first, old)
	first.WaitReady()
	send("after going back", first)

	c.KillAll()
	for _, node := range c.Nodes {
		node.Binary = harness.Binary(t)
	}
	c.RestartAll()
	send("after the upgrade", first)
	wait.For(t, "the cluster version to rise", func() bool { return first.Status().ClusterVersion > 1 })

	restart(first, old)
	if result := first.WaitExit(); result.Code == 0 || !strings.Contains(result.Stderr, "newer version") {
		t.Errorf("the old release on new data: code %d, %s", result.Code, result.Stderr)
	}
	first.Binary = harness.Binary(t)
	first.Restart()
	if got := harness.Run(t, "", "receive", "orders", "--count", "4", "--address", first.Address); got.Stdout != sent {
		t.Errorf("received %q, want %q: %s", got.Stdout, sent, got.Stderr)
	}
}
