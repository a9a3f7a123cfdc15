package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

func TestRecoverAsksFirstAndKeepsTheOldFiles(t *testing.T) {
	node, c := startOne(t)
	fillWithEverything(c)
	oldID := node.Status().ClusterID
	wantFailure(t, harness.Run(t, "", "recover", "--data", node.DataDir, "--yes"), command.ExitFailure, "stop the node first")
	node.Kill()

	for _, answer := range []string{"", "no\n"} {
		result := harness.Run(t, answer, "recover", "--data", node.DataDir)
		if wantWords(t, result.Stderr, "[y/N]", "nothing was done", "--yes"); result.Code != command.ExitFailure {
			t.Errorf("exit code %d after %q", result.Code, answer)
		}
		wantWords(t, result.Stdout, oldID, "MAY BE LOST", "what came later", "1 rolled back", "1 stay prepared")
	}
	kept := filepath.Join(node.DataDir, "before-recover-"+oldID)
	wantWords(t, succeed(t, "yes\r\n", "recover", "--data", node.DataDir).Stdout, kept, "quorate serve --data")
	node.Start()
	node.WaitReady()
	if node.Status().ClusterID == oldID {
		t.Error("the cluster has kept its ID")
	}
	wantEverything(c)

	node.Kill()
	node.DataDir = kept
	node.Start()
	node.WaitReady()
	if id := node.Status().ClusterID; id != oldID || c.counts("ranked").Ready != 2 {
		t.Errorf("the old files make cluster %s, with %+v", id, c.counts("ranked"))
	}
}

func TestRecoverNamesWhatTheNodeHasNoCopyOf(t *testing.T) {
	node, c := startOne(t)
	queues := []string{"first", "second", "third"}
	homes := map[string]uint32{}
	for _, queue := range queues {
		c.ok("", "send", queue, queue)
	}
	ctx, xa := c.endBranch(preparedXID, "first", "second")
	fatalIf(t, xa.Prepare(ctx, preparedXID))
	for _, q := range node.Status().Queues {
		homes[q.Name] = q.Partition
	}
	catalog := filepath.Join(node.DataDir, "catalog")
	wait.For(t, "the node to save its catalog", func() bool {
		saved, _ := os.ReadFile(catalog) // it may not be there yet
		return strings.Contains(string(saved), "third")
	})
	node.Kill()

	lost := filepath.Join(node.DataDir, fmt.Sprint("partition-", homes["second"]))
	fatalIf(t, os.WriteFile(filepath.Join(lost, "manifest"), []byte(strings.Repeat("rot", 30)), 0o600))
	wantFailure(t, harness.Run(t, "", "recover", "--data", node.DataDir, "--yes"), command.ExitFailure, "move "+lost+" elsewhere")
	fatalIf(t, os.RemoveAll(lost))
	wantWords(t, harness.Run(t, "", "recover", "--data", node.DataDir).Stdout,
		"everything: this node has no copy", "Its destinations: queue:second.", "1 transaction may be torn")

	fatalIf(t, os.RemoveAll(filepath.Join(node.DataDir, "metadata")))
	if plan := harness.Run(t, "", "recover", "--data", node.DataDir).Stdout; !strings.Contains(plan, "queue:second") || strings.Contains(plan, "no copy of the metadata") {
		t.Errorf("the saved catalog did not stand in for the metadata:\n%s", plan)
	}
	fatalIf(t, os.Remove(catalog))
	wantWords(t, succeed(t, "", "recover", "--data", node.DataDir, "--yes").Stdout, "no copy of the metadata", "2 destinations")
	node.Start()
	node.WaitReady()
	c.ok("", "send", "second", "again")
	for queue, want := range map[string]string{"third": "third\n", "second": "again\n"} {
		if got := c.ok("", "receive", queue, "--count", "1"); got != want {
			t.Errorf("%s gave %q", queue, got)
		}
	}
}

func TestRecoverRefusesADirectoryWithoutANode(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "typo")
	for _, dir := range []string{missing, filepath.Dir(writeFile(t, "notes", ""))} {
		wantFailure(t, harness.Run(t, "", "recover", "--data", dir, "--yes"), command.ExitFailure, dir, "no node's data")
		if _, err := os.Stat(filepath.Join(dir, "lock")); err == nil {
			t.Errorf("%s was written to", dir)
		}
	}
}
