package jepsen

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// nextRelease builds a release that supports one more cluster version, and needs it to set a variable.
func nextRelease(t *testing.T) string {
	t.Helper()
	binary, err := harness.Build("quorate-next", harness.Overlay(t,
		harness.Edit{File: "fsm/format/format.go", Old: "Latest = ", New: "Latest = 1 + "},
		harness.Edit{File: "fsm/meta/command.go", Old: "(*PutVariable).code, format.V1", New: "(*PutVariable).code, format.Latest"},
	))
	if err != nil {
		t.Fatal(err)
	}
	return binary
}

func TestRollingUpgrade(t *testing.T) {
	const current = int(format.Latest)
	next := nextRelease(t)
	c := harness.Start(t, harness.Options{})
	l := startLoad(t, c, c.AddressList())
	restart := func(node *harness.Node, binary string, supports, clusterVersion int) {
		t.Helper()
		node.Stop()
		node.Binary = binary
		node.Restart()
		s := awaitStatus(t, c, node.Name+" to describe itself", func(s api.Status) bool { return nodeIn(s, node).MaxClusterVersion == supports })
		if s.ClusterVersion != clusterVersion {
			t.Fatalf("after %s, the cluster has version %d, want %d", node.Name, s.ClusterVersion, clusterVersion)
		}
		l.flows()
	}
	run := func(args ...string) harness.Result {
		return harness.Run(t, "", append(args, "--address", c.Nodes[0].Address)...)
	}
	wantRefusal := func(r harness.Result, reason string) {
		t.Helper()
		if r.Code == 0 || !strings.Contains(r.Stderr, reason) {
			t.Errorf("got code %d and %q, want %q", r.Code, r.Stderr, reason)
		}
	}

	restart(c.Nodes[0], next, current+1, current)
	restart(c.Nodes[1], next, current+1, current)
	wantRefusal(run("variable", "set", "a", "b"), "upgrade every node first")
	// Until the last node is upgraded, any can go back.
	restart(c.Nodes[1], "", current, current)
	restart(c.Nodes[1], next, current+1, current)
	restart(c.Nodes[2], next, current+1, current+1)
	if r := run("variable", "set", "a", "b"); r.Code != 0 {
		t.Errorf("after the upgrade: %s", r.Stderr)
	}

	joiner := c.Add()
	joiner.Start()
	wait.For(t, "an old release to say why it cannot join", func() bool {
		_, reason := harness.Get(joiner.Address, api.ReadyPath)
		return strings.Contains(reason, "this node is too old")
	})
	joiner.Kill()

	member := c.Nodes[2]
	member.Stop()
	member.Binary = ""
	member.Start()
	wantRefusal(member.WaitExit(), "this node is too old")
	member.Binary = next
	member.Restart()
	l.finish()

	backup := filepath.Join(t.TempDir(), "next.qbk")
	if r := harness.Spawn(t, harness.Command{Binary: next, Args: []string{"backup", backup, "--address", member.Address}}).Wait(); r.Code != 0 {
		t.Fatal(r.Stderr)
	}
	wantRefusal(harness.Run(t, "", "restore", backup, "--data", filepath.Join(t.TempDir(), "data")), "newer release")
	for _, node := range c.Nodes {
		if strings.Contains(node.Log(), "this release reads") {
			t.Errorf("%s was sent what it cannot read", node.Name)
		}
	}
}
