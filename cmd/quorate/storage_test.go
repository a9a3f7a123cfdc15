package main

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/cmd/quorate/internal/data"
	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/storage"
	"github.com/quoratemq/quorate/wire/client"
)

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// contents maps every path under dir to its bytes and the time of its last change.
func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	all := map[string]string{}
	noError(t, filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := e.Info()
		if err != nil {
			return err
		}
		data, _ := os.ReadFile(path) // a directory has none
		all[path] = info.ModTime().String() + string(data)
		return nil
	}))
	return all
}

// editFile changes a file and returns the function that puts it back.
func editFile(t *testing.T, path string, edit func([]byte) []byte) (undo func()) {
	t.Helper()
	data, err := os.ReadFile(path)
	noError(t, err)
	noError(t, os.WriteFile(path, edit([]byte(string(data))), 0o600))
	return func() { noError(t, os.WriteFile(path, data, 0o600)) }
}

func onlyFile(t *testing.T, pattern string) string {
	t.Helper()
	found, err := filepath.Glob(pattern)
	if err != nil || len(found) != 1 {
		t.Fatalf("%s matches %q: %v", pattern, found, err)
	}
	return found[0]
}

func TestDataOfANewerVersionIsRefusedUntouched(t *testing.T) {
	node, c := startOne(t)
	c.ok("", "send", "orders", "one")
	node.Stop()
	for _, pattern := range []string{"node", "metadata/manifest", "partition-2/manifest", "partition-3/*.seg"} {
		undo := editFile(t, onlyFile(t, filepath.Join(node.DataDir, pattern)), func(data []byte) []byte {
			data[8]++
			binary.LittleEndian.PutUint32(data[28:], crc32.Checksum(data[:28], crc32.MakeTable(crc32.Castagnoli)))
			return data
		})
		before := contents(t, node.DataDir)
		wantFailure(t, harness.Run(t, "", "serve", "--data", node.DataDir, "--listen", node.Address, "--cluster", node.ClusterAddress),
			1, "newer version", fmt.Sprint("format ", storage.FormatVersion+1))
		wantFailure(t, harness.Run(t, "", "verify", node.DataDir), 1, "newer version")
		if !maps.Equal(before, contents(t, node.DataDir)) {
			t.Errorf("with a newer %s, the directory was changed", pattern)
		}
		undo()
	}
}

func TestVerifySaysWhatIsAffected(t *testing.T) {
	node := harness.Start(t, harness.Options{Nodes: 1, Env: []string{"QUORATE_PARTITIONS=1"}}).Nodes[0]
	c, dir := runner{t, node.Address}, node.DataDir
	c.ok("", "send", "orders", "<first order>")
	c.ok("", "send", "orders", "<second order>")
	c.ok("", "queue", "create", "full", "max_depth=1")
	c.ok("<arrived>\n<waiting>\n", "send", "moving", "--lines")
	c.ok("", "queue", "move", "moving", "full", "--yes")
	c.ok("", "send", "done", "<consumed>")
	c.ok("", "receive", "done", "--count", "1")
	c.ok("", "bench", "--count", "70", "--size", "1MiB", "--window", "4") // enough for a snapshot
	wait.For(t, "a snapshot", func() bool {
		found, _ := filepath.Glob(filepath.Join(dir, "partition-1/*.snap"))
		return len(found) == 1
	})
	c.ok("", "send", "orders", "<latest order>")
	wantFailure(t, harness.Run(t, "", "verify", dir), 1, "in use", "stop the node")
	node.Stop()
	wantFailure(t, harness.Run(t, "", "verify", t.TempDir()), 1, "not a node's data directory")
	if result := harness.Run(t, "", "verify", dir); result.Code != 0 || result.Stdout != "metadata: sound\npartition-1: sound\n" {
		t.Fatalf("%+v", result)
	}

	segments, err := filepath.Glob(filepath.Join(dir, "partition-1/*.seg"))
	noError(t, err)
	oldest, active := segments[0], segments[len(segments)-1]
	flip := func(text string) func([]byte) []byte {
		return func(data []byte) []byte { data[strings.Index(string(data), text)] ^= 1; return data }
	}
	halve := func(data []byte) []byte { return data[:len(data)/2] }
	for _, damage := range []struct {
		path string
		edit func([]byte) []byte
		want string
	}{
		{oldest, flip("<second order>"), "affected: 1 message in queue orders\n"},
		{oldest, flip("<waiting>"), "affected: 1 message in transfer from queue moving to queue:full\n"},
		{oldest, flip("<consumed>"), "affected: no message that is still queued\n"},
		{oldest, halve, "affected: 2 messages in queue orders\n"},
		{active, flip("<latest order>"), "affected: all sends and acknowledgements from entry"},
		{onlyFile(t, filepath.Join(dir, "partition-1/*.snap")), halve, "affected: every message of this replica\n"},
		{filepath.Join(dir, "partition-1/manifest"), halve, "affected: every message of this replica\n"},
		{filepath.Join(dir, "partition-1/stable.db"), func(data []byte) []byte { return data[:100] }, "partition-1: DAMAGED\n"},
		{filepath.Join(dir, "metadata/log.db"), func(data []byte) []byte { return data[:100] }, "lists of nodes and destinations\n"},
		{filepath.Join(dir, "node"), halve, "identity is lost\n"},
	} {
		undo := editFile(t, damage.path, damage.edit)
		result := harness.Run(t, "", "verify", dir)
		wantFailure(t, result, 1, "is damaged")
		if file := strings.TrimPrefix(damage.path, dir+"/"); !strings.Contains(result.Stdout, file+" at offset") || !strings.Contains(result.Stdout, damage.want) {
			t.Errorf("want %s and %q in:\n%s", file, damage.want, result.Stdout)
		}
		undo()
	}

	editFile(t, oldest, flip("<first order>"))
	before := contents(t, dir)
	result := harness.Run(t, "", "verify", dir, "--json")
	var report data.VerifyReport
	noError(t, json.Unmarshal([]byte(result.Stdout), &report))
	if got := report.Replicas[1].Messages; result.Code != 1 || report.Sound || len(got) != 1 || got[0] != (data.LossReport{Queue: "orders", Count: 1}) {
		t.Errorf("%+v", result)
	}
	if !maps.Equal(before, contents(t, dir)) {
		t.Error("the directory was changed")
	}
}

func TestSendsAreRefusedBelowTheDiskReserve(t *testing.T) {
	node, c := startOne(t)
	c.ok("", "send", "orders", "stored")
	node.Stop()
	full := harness.Spawn(t, harness.Command{
		Args: []string{"serve", "--data", node.DataDir, "--listen", node.Address, "--cluster", node.ClusterAddress},
		Env:  []string{"QUORATE_DISK_RESERVE=1000000GiB"},
	})
	wait.For(t, "the node to be ready", node.Ready)
	wantFailure(t, c.run("", "send", "orders", "refused"), 1, "disk is below its reserve")

	conn, err := client.Dial(t.Context(), node.Address)
	noError(t, err)
	defer conn.Close()
	for _, mode := range []client.AckMode{client.ClientAck, client.Transacted} {
		session, err := conn.NewSession(t.Context(), mode)
		noError(t, err)
		_, err = session.Send(t.Context(), client.Queue("orders"), client.NewTextMessage("refused"))
		if mode == client.Transacted {
			commit := session.Commit(t.Context())
			if !errors.Is(commit, client.ErrRolledBack) {
				t.Errorf("the commit gave %v", commit)
			}
			err = errors.Join(err, commit)
		}
		if !errors.Is(err, client.ErrFull) || !strings.Contains(err.Error(), "disk") {
			t.Errorf("a send in mode %v gave %v", mode, err)
		}
	}
	if got := c.counts("orders"); got.Ready != 1 {
		t.Errorf("a refused message was stored: %+v", got)
	}
	if got := c.ok("", "receive", "orders", "--count", "1"); got != "stored\n" || !strings.Contains(full.Stderr(), "below its reserve") {
		t.Errorf("received %q; the log is:\n%s", got, full.Stderr())
	}
}
