package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"flag"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

// backupFixture is a backup that every later release must restore. Once its
// format is released it is never written again: a new format gets a new file.
const backupFixture = "testdata/backup-v1.qbk"

var (
	rewriteBackup = flag.Bool("rewrite-backup", false, "write "+backupFixture+" anew with this build")

	// chunkedBody takes more than one command.
	chunkedBody = strings.Repeat("0123456789abcdef", 17_000)
	preparedXID = client.XID{Format: 1, GlobalID: "payment", Branch: "1"}
	endedXID    = client.XID{Format: 1, GlobalID: "abandoned", Branch: "1"}
)

func fatalIf(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (c runner) dial(mode client.AckMode) (context.Context, *client.Conn, *client.Session) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), wait.Timeout)
	c.t.Cleanup(cancel)
	conn, err := client.Dial(ctx, c.address, client.WithReconnect(false))
	fatalIf(c.t, err)
	c.t.Cleanup(func() { conn.Close() })
	session, err := conn.NewSession(ctx, mode)
	fatalIf(c.t, err)
	return ctx, conn, session
}

func (c runner) subscribeDurably() (context.Context, *client.Consumer) {
	c.t.Helper()
	ctx, _, session := c.dial(client.ClientAck)
	consumer, err := session.NewConsumer(ctx, client.Topic("news"), client.WithSharedDurableSubscription("reader"))
	fatalIf(c.t, err)
	return ctx, consumer
}

// endBranch moves a queue's only message to another queue in an XA branch, and ends that.
func (c runner) endBranch(xid client.XID, from, to string) (context.Context, *client.XAResource) {
	c.t.Helper()
	c.ok("", "send", from, "debit")
	ctx, _, session := c.dial(client.AutoAck)
	fatalIf(c.t, session.XA().Start(ctx, xid, client.XANew))
	consumer, err := session.NewConsumer(ctx, client.Queue(from))
	fatalIf(c.t, err)
	_, err = consumer.Receive(ctx)
	fatalIf(c.t, err)
	_, err = session.Send(ctx, client.Queue(to), client.NewTextMessage("credit"))
	fatalIf(c.t, err)
	fatalIf(c.t, session.XA().End(ctx, xid, client.XASuccess))
	return ctx, session.XA()
}

// fillWithEverything leaves a message in each place that one can be in.
func fillWithEverything(c runner) {
	c.t.Helper()
	c.ok("acknowledged\nheld\n", "send", "orders", "--lines")
	c.ok("", "receive", "orders", "--count", "1")
	c.ok(chunkedBody, "send", "large")
	c.ok("", "send", "later", "delayed", "--delay", "2000000h")
	c.ok("", "send", "brief", "expired", "--ttl", "1ms")
	wait.For(c.t, "a dead letter", func() bool { return c.counts("mq.sys.dmq").Ready == 1 })

	ctx, conn, session := c.dial(client.ClientAck)
	holder, err := session.NewConsumer(ctx, client.Queue("orders"))
	fatalIf(c.t, err)
	_, err = holder.Receive(ctx)
	fatalIf(c.t, err)
	c.ok("", "send", "ranked", "low", "--priority", "1")
	c.ok("", "send", "ranked", "high", "--priority", "8", "--property", "amount:long=250")
	temporary, err := conn.NewTemporaryQueue(ctx)
	fatalIf(c.t, err)
	_, err = session.Send(ctx, temporary, client.NewTextMessage("reply"))
	fatalIf(c.t, err)

	_, subscriber := c.subscribeDurably()
	fatalIf(c.t, subscriber.Close())
	c.ok("", "send", "topic:news", "headline")

	c.endBranch(endedXID, "kept", "never")
	ctx, xa := c.endBranch(preparedXID, "payer", "payee")
	fatalIf(c.t, xa.Prepare(ctx, preparedXID))
}

func wantEverything(c runner) {
	c.t.Helper()
	t := c.t
	c.receiveJSON("orders", 1)[0].want(t, "body", `"held"`, "redelivered", "true", "delivery_count", "2")
	ranked := c.receiveJSON("ranked", 2)
	ranked[0].want(t, "body", `"high"`, "redelivered", "true", "properties", `{"amount":250}`)
	ranked[1].want(t, "body", `"low"`)
	if c.ok("", "receive", "large", "--count", "1") != chunkedBody+"\n" {
		t.Error("the large body has changed")
	}
	c.receiveJSON("mq.sys.dmq", 1)[0].want(t, "body", `"expired"`)
	c.receiveJSON("kept", 1)[0].want(t, "body", `"debit"`)

	c.ok("", "send", "topic:news", "update")
	ctx, subscriber := c.subscribeDurably()
	for _, want := range []string{"headline", "update"} {
		m, err := subscriber.Receive(ctx)
		fatalIf(t, err)
		if got, _ := m.Text(); got != want || m.Redelivered != (want == "headline") {
			t.Errorf("the subscription gave %q, redelivered %v; want %q", got, m.Redelivered, want)
		}
	}

	ctx, _, session := c.dial(client.AutoAck)
	xids, err := session.XA().Recover(ctx)
	if err != nil || !slices.Equal(xids, []client.XID{preparedXID}) || c.counts("payee").Ready != 0 || c.counts("payer").InProcess != 1 {
		t.Fatalf("prepared are %v (%v), with %+v and %+v", xids, err, c.counts("payer"), c.counts("payee"))
	}
	fatalIf(t, session.XA().Commit(ctx, preparedXID, false))
	c.receiveJSON("payee", 1)[0].want(t, "body", `"credit"`)

	for _, queue := range []string{"orders", "ranked", "brief", "mq.sys.dmq", "never", "payer", "payee", "later"} {
		left := c.counts(queue)
		if left.Ready+left.InProcess != 0 || (left.Scheduled == 1) != (queue == "later") {
			t.Errorf("%s is left with %+v", queue, left)
		}
	}
}

func succeed(t *testing.T, stdin string, args ...string) harness.Result {
	t.Helper()
	result := harness.Run(t, stdin, args...)
	if result.Code != 0 {
		t.Fatalf("%q exited with %d: %s", args, result.Code, result.Stderr)
	}
	return result
}

func wantWords(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is missing from:\n%s", word, text)
		}
	}
}

// restored starts a node from a backup.
func restored(t *testing.T, stdin, file string) (*harness.Node, runner) {
	t.Helper()
	node := harness.New(t, harness.Options{Nodes: 1}).Nodes[0]
	result := succeed(t, stdin, "restore", file, "--data", node.DataDir, "--progress")
	wantWords(t, result.Stdout, "Restored ", "1 XA transaction", "quorate serve --data")
	wantWords(t, result.Stderr, "Restoring [####", "100%")
	node.Start()
	node.WaitReady()
	return node, runner{t, node.Address}
}

func TestBackupThroughPipesKeepsEverything(t *testing.T) {
	_, c := startOne(t)
	fillWithEverything(c)
	result := succeed(t, "", "backup", "-", "--address", c.address, "--progress")
	wantWords(t, result.Stderr, "Copying   [####", "100%", "Backed up 9 messages", "3 partitions")

	node, c := restored(t, result.Stdout, "-")
	node.Restart()
	wantEverything(c)
}

func TestRestoresBackupOfVersion1(t *testing.T) {
	if *rewriteBackup {
		_, c := startOne(t)
		fillWithEverything(c)
		c.ok("", "backup", backupFixture, "--force")
	}
	_, c := restored(t, "", backupFixture)
	wantEverything(c)
}

func readFixtureBackup(t *testing.T) []byte {
	t.Helper()
	data, err := os.ReadFile(backupFixture)
	fatalIf(t, err)
	return data
}

func filesUnder(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	fatalIf(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() || path == "lock" {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, path))
		files[path] = string(data)
		return err
	}))
	return files
}

func TestRestoreRefusesABadBackupAndLeavesNothing(t *testing.T) {
	good := readFixtureBackup(t)
	flipped := bytes.Clone(good)
	flipped[len(good)-1000] ^= 4
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = packer.Write(good) // a buffer never fails
	packer.Close()
	for _, bad := range []struct{ data, want string }{
		{string(good[:len(good)/2]), "cut short"},
		{string(good[:len(good)-1]), "cut short"},
		{string(flipped), "damaged near byte"},
		{string(good) + "\n", "something follows its end"},
		{strings.ReplaceAll(string(good), "\r\n", "\n"), "binary mode"},
		{packed.String(), "gzip"},
		{"", "it is empty"},
	} {
		file, dir := writeFile(t, "bad.qbk", bad.data), filepath.Join(t.TempDir(), "data")
		wantFailure(t, harness.Run(t, "", "restore", file, "--check"), command.ExitFailure, "bad.qbk", bad.want)
		wantFailure(t, harness.Run(t, "", "restore", file, "--data", dir), command.ExitFailure, "bad.qbk", bad.want)
		if _, err := os.Stat(dir); err == nil {
			t.Errorf("%s: the data directory was created", bad.want)
		}
		wantFailure(t, harness.Run(t, bad.data, "restore", "-", "--data", t.TempDir()), command.ExitFailure, "standard input", bad.want)
	}

	dir := t.TempDir()
	wantFailure(t, harness.Run(t, string(flipped), "restore", "-", "--data", dir), command.ExitFailure, "damaged")
	if left := filesUnder(t, dir); len(left) > 0 {
		t.Errorf("a refused pipe left %v", slices.Collect(maps.Keys(left)))
	}
	succeed(t, "", "restore", backupFixture, "--data", dir)
	before := filesUnder(t, dir)
	wantFailure(t, harness.Run(t, "", "restore", backupFixture, "--data", dir), command.ExitFailure, "is not empty")
	if !maps.Equal(before, filesUnder(t, dir)) {
		t.Error("a refused restore changed the directory")
	}
}

func TestBackupFileAppearsWholeOrNotAtAll(t *testing.T) {
	good := readFixtureBackup(t)
	nodeSending := func(data []byte) runner {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", api.BackupType)
			_, _ = w.Write(data)
		}))
		t.Cleanup(server.Close)
		return runner{t, server.Listener.Addr().String()}
	}
	sound, dying := nodeSending(good), nodeSending(good[:len(good)-50])
	file := writeFile(t, "monday.qbk", "older")
	dir := filepath.Dir(file)

	wantFailure(t, sound.run("", "backup", file), command.ExitFailure, "--force")
	wantFailure(t, sound.run("", "backup", dir, "--force"), command.ExitFailure, "not a plain file")
	wantFailure(t, dying.run("", "backup", file, "--force"), command.ExitFailure, "no backup was made", "stopped sending")
	if left := filesUnder(t, dir); !maps.Equal(left, map[string]string{"monday.qbk": "older"}) {
		t.Errorf("failed backups left %v", slices.Collect(maps.Keys(left)))
	}
	sound.address = harness.Loopback(harness.ReservePorts(t)) + "," + sound.address
	sound.ok("", "backup", file, "--force")
	if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o600 || filesUnder(t, dir)["monday.qbk"] != string(good) {
		t.Errorf("the file is %v (%v), or differs from what was sent", info, err)
	}
}
