package cluster

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/quoratemq/quorate/cluster/backup"
	"github.com/quoratemq/quorate/cluster/controller"
	"github.com/quoratemq/quorate/cluster/datadir"
	"github.com/quoratemq/quorate/fsm/message"
)

func succeeds(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestStartFinishesARecoveryThatCrashedAtAnyStep(t *testing.T) {
	old := startCluster(t, 1, func(c *Config) { c.Partitions = 1 })[0]
	orders := message.Destination{Kind: message.Queue, Name: "orders"}
	_, err := old.Locate(t.Context(), orders, true)
	succeeds(t, err)
	old.crash()
	survivor, err := backup.OpenSurvivor(old.settings.DataDir)
	succeeds(t, err)
	newID, keptPath, err := survivor.Recover(t.Context(), backup.Rebuild{})
	survivor.Close()
	succeeds(t, err)

	kept, names := filepath.Base(keptPath), []string{"metadata", "partition-1", datadir.RecordFile}
	// Undo the moves, which leaves the directory as it was at the commit point.
	succeeds(t, os.Mkdir(old.dir().Path(datadir.RebuiltDir), 0o700))
	for _, name := range names {
		succeeds(t, os.Rename(old.dir().Path(name), filepath.Join(old.dir().Path(datadir.RebuiltDir), name)))
		succeeds(t, os.Rename(filepath.Join(keptPath, name), old.dir().Path(name)))
	}
	succeeds(t, os.Remove(keptPath))
	for done := range 2*len(names) + 1 {
		n := newNode(t, "n0", func(c *Config) { c.Expect = 1 })
		dir := n.settings.DataDir
		succeeds(t, os.CopyFS(dir, os.DirFS(old.settings.DataDir)))
		succeeds(t, os.Mkdir(filepath.Join(dir, kept), 0o700))
		for i := range done {
			from, to, name := "", kept, names[i%len(names)]
			if i >= len(names) {
				from, to = datadir.RebuiltDir, ""
			}
			succeeds(t, os.Rename(filepath.Join(dir, from, name), filepath.Join(dir, to, name)))
		}
		awaitReady(n.start())
		if _, err := n.Locate(t.Context(), orders, false); err != nil || n.ClusterID() != newID {
			t.Errorf("after %d moves: cluster %s, and %v", done, n.ClusterID(), err)
		}
		n.crash()
		oldFiles, _ := os.ReadDir(filepath.Join(dir, kept))
		if _, err := os.Stat(filepath.Join(dir, datadir.RebuiltDir)); err == nil || len(oldFiles) != len(names) {
			t.Errorf("after %d moves: %v are kept, and of %s: %v", done, oldFiles, datadir.RebuiltDir, err)
		}
	}
}

func TestRestoreKeepsAddedPartitionsAndTheirRestrictions(t *testing.T) {
	old := startCluster(t, 1)[0]
	id, err := old.Operator.CreatePartition(t.Context(), controller.PartitionSpec{Name: "ledger", Replicas: 1, AllowedNodes: []string{"n0"}})
	succeeds(t, err)
	old.set(queue("payments"), "partition=ledger")
	cut, err := old.Capture(t.Context())
	succeeds(t, err)
	defer cut.Close()
	var file bytes.Buffer
	succeeds(t, cut.Write(t.Context(), &file))

	for _, anywhere := range []bool{false, true} {
		image, _, err := backup.Open(bytes.NewReader(file.Bytes()))
		succeeds(t, err)
		n := newNode(t, "elsewhere", func(c *Config) { c.Expect = 1 })
		_, err = backup.Restore(t.Context(), n.settings.DataDir, image, backup.Rebuild{Anywhere: anywhere})
		succeeds(t, err)
		awaitReady(n.start())
		at, err := n.Locate(t.Context(), message.Destination{Kind: message.Queue, Name: "payments"}, false)
		if err != nil || at != id || n.Home("key") != old.Home("key") || !slices.Equal(n.Partitions(), old.Partitions()) {
			t.Errorf("the queue is in %d (%v) of %v", at, err, n.Partitions())
		}
		if p := n.Inspector.Status(t.Context()).Partitions[id-1]; p.Name != "ledger" || p.Wanted != 1 || (len(p.Allowed) == 0) != anywhere {
			t.Errorf("anywhere %v: %+v", anywhere, p)
		}
		again, err := n.Capture(t.Context()) // which needs every partition to have a leader
		succeeds(t, err)
		again.Close()
	}
}

func TestBackupOutlastsAChangeOfLeaders(t *testing.T) {
	nodes := startCluster(t, 3)
	cut, err := nodes[0].Capture(t.Context())
	succeeds(t, err)
	defer cut.Close()
	for _, partition := range []string{"1", "2", "3"} {
		succeeds(t, nodes[0].Operator.TransferLeader(t.Context(), partition, "n1"))
	}
	var file bytes.Buffer
	succeeds(t, cut.Write(t.Context(), &file))
	_, err = backup.Check(t.Context(), &file, nil)
	succeeds(t, err)
}
