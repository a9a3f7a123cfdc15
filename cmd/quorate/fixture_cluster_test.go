package main

import (
	"archive/zip"
	"bytes"
	"context"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/storage/vfs/faulty"
	"github.com/quoratemq/quorate/wire/client"
)

// Each format has an archive of three nodes' data directories, as SIGKILL left them, and of a
// backup from just before. Every later release must open both. A released one is never written again.
const (
	clusterFixture = "testdata/cluster-v%d.zip"
	fixtureBackup  = "backup.qbk"
	fixtureBacklog = 300
)

var (
	writeClusterFixture = flag.Int("write-cluster-fixture", 0, "write the cluster fixture of this format; the binary must have the tag faults")

	// The fixture has everything twice: once in the snapshots, and once only in the logs.
	fixtureParts = []string{"snapshot", "log"}
)

func TestOpensClustersAndBackupsOfEveryFormat(t *testing.T) {
	if *writeClusterFixture != 0 {
		packCluster(t, fmt.Sprintf(clusterFixture, *writeClusterFixture))
		return
	}
	for version := format.V1; version <= format.Latest; version++ {
		archive, err := zip.OpenReader(fmt.Sprintf(clusterFixture, version))
		fatalIf(t, err)
		defer archive.Close()

		t.Run(fmt.Sprint("data of format ", version), func(t *testing.T) {
			c := harness.New(t, harness.Options{})
			for _, node := range c.Nodes {
				files, err := fs.Sub(archive, node.Name)
				fatalIf(t, err)
				fatalIf(t, os.CopyFS(node.DataDir, files))
			}
			// The second start reads what this release has made of the files.
			c.RestartAll()
			c.RestartAll()
			checkClusterFixture(t, c.AddressList())
		})
		t.Run(fmt.Sprint("backup of format ", version), func(t *testing.T) {
			backup, err := fs.ReadFile(archive, fixtureBackup)
			fatalIf(t, err)
			node := harness.New(t, harness.Options{Nodes: 1}).Nodes[0]
			succeed(t, string(backup), "restore", "-", "--data", node.DataDir)
			node.Start()
			node.WaitReady()
			checkClusterFixture(t, node.Address)
		})
	}
}

func packCluster(t *testing.T, path string) {
	c := harness.New(t, harness.Options{})
	for _, node := range c.Nodes {
		control := faulty.Control(t.TempDir())
		fatalIf(t, os.Mkdir(control.Journals(), 0o700))
		fatalIf(t, control.Order(faulty.Orders{SmallFiles: true}))
		node.Env = []string{faulty.Variable + "=" + string(control)}
	}
	c.RestartAll()
	guest := runner{t, c.AddressList()}
	fillClusterFixture(guest, fixtureParts[0])
	for i := range 12 { // enough queues to reach every partition
		queue := fmt.Sprint("filler", i)
		guest.ok(strings.Repeat(strings.Repeat("-", 1<<10)+"\n", 512), "send", queue, "--lines")
		guest.ok("", "receive", queue, "--count", "512")
	}
	wait.For(t, "a snapshot of every replica", func() bool {
		snapshots, _ := filepath.Glob(filepath.Join(filepath.Dir(c.Nodes[0].DataDir), "*", "partition-*", "*.snap"))
		return len(snapshots) == 9
	})
	for _, node := range c.Nodes {
		node.Env = nil
	}
	c.RestartAll()
	fillClusterFixture(guest, fixtureParts[1])
	guest.ok("", "queue", "set", "log.backlog", "roles=billing=read")
	succeed(t, fixturePassword, "user", "add", "operator", "--roles", "admin", "--address", guest.address)
	operator := guest.as("operator", fixturePassword)
	if result := operator.run(fixturePassword, "user", "add", "app", "--roles", "billing"); result.Code != 0 {
		t.Fatal(result.Stderr)
	}
	root := filepath.Dir(c.Nodes[0].DataDir)
	operator.ok("", "backup", filepath.Join(root, fixtureBackup))
	c.KillAll()

	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	fatalIf(t, archive.AddFS(os.DirFS(root)))
	fatalIf(t, archive.Close())
	fatalIf(t, os.WriteFile(path, packed.Bytes(), 0o644))
}

func fixtureSession(t *testing.T, address string, mode client.AckMode, options ...client.Option) (context.Context, *client.Session) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), wait.Timeout)
	t.Cleanup(cancel)
	conn, err := client.Dial(ctx, address, append(options, client.WithReconnect(false))...)
	fatalIf(t, err)
	t.Cleanup(func() { conn.Close() })
	session, err := conn.NewSession(ctx, mode)
	fatalIf(t, err)
	return ctx, session
}

// fixtureSubscription is a durable subscription, and the bodies that it holds.
type fixtureSubscription struct {
	topic   string
	options []client.ConsumerOption
	holds   []string
}

func fixtureSubscriptions(part string) []fixtureSubscription {
	return []fixtureSubscription{
		{part + ".news.eu", []client.ConsumerOption{client.WithDurableSubscription("all")}, []string{"small", "large"}},
		{part + ".news.eu", []client.ConsumerOption{client.WithDurableSubscription("some"), client.WithSelector("amount > 10")}, []string{"large"}},
		{part + ".news.us", []client.ConsumerOption{client.WithSharedDurableSubscription("shared")}, []string{"other"}},
		{part + ".news.*", []client.ConsumerOption{client.WithDurableSubscription("wild")}, []string{"small", "large", "other"}},
	}
}

func fixtureXID(part string) client.XID { return client.XID{Format: 1, GlobalID: part, Branch: "1"} }

func fillClusterFixture(c runner, part string) {
	t := c.t
	c.ok("consumed\n"+numbered(fixtureBacklog), "send", part+".backlog", "--lines")
	c.ok("", "receive", part+".backlog", "--count", "1")
	c.ok("", "send", part+".later", "delayed", "--delay", "2000000h")

	c.ok("", "queue", "create", part+".keyed", "duplicate_key=key", "duplicate_window=876000h")
	c.ok("", "send", part+".keyed", "first", "--property", "key=1")

	ctx, xa := c.endBranch(fixtureXID(part), part+".payer", part+".payee")
	fatalIf(t, xa.Prepare(ctx, fixtureXID(part)))

	ctx, session := fixtureSession(t, c.address, client.ClientAck, client.WithClientID(part))
	for _, s := range fixtureSubscriptions(part) {
		consumer, err := session.NewConsumer(ctx, client.Topic(s.topic), s.options...)
		fatalIf(t, err)
		fatalIf(t, consumer.Close())
	}
	c.ok("", "send", "topic:"+part+".news.eu", "small", "--property", "amount:int=1")
	c.ok("", "send", "topic:"+part+".news.eu", "large", "--property", "amount:int=100")
	c.ok("", "send", "topic:"+part+".news.us", "other")

	// One dead letter fits its target, and two stay in the outbox. A fourth message stays with the consumer.
	c.ok("", "queue", "create", part+".dead", "max_depth=1")
	c.ok("", "queue", "create", part+".work", "dead_letter="+part+".dead")
	c.ok("a\nb\nc\nheld\n", "send", part+".work", "--lines")
	consumer, err := session.NewConsumer(ctx, client.Queue(part+".work"))
	fatalIf(t, err)
	for i := range 4 {
		m, err := consumer.Receive(ctx)
		if fatalIf(t, err); i < 3 {
			fatalIf(t, m.DeadLetter(ctx))
		}
	}
	wait.For(t, "a dead letter", func() bool { return c.counts(part+".dead").Ready == 1 })
}

func checkClusterFixture(t *testing.T, address string) {
	guest := runner{t, address}
	operator, app := guest.as("operator", fixturePassword), guest.as("app", fixturePassword)
	wantFailure(t, guest.run("", "send", "log.backlog", "as guest"), 1, "--user")
	wantFailure(t, app.run("", "send", "log.backlog", "without the right"), 1, "write")
	login := client.WithCredentials("operator", fixturePassword)

	ctx, manager := fixtureSession(t, address, client.AutoAck, login)
	prepared, err := manager.XA().Recover(ctx)
	if fatalIf(t, err); len(prepared) != len(fixtureParts) {
		t.Errorf("prepared are %v", prepared)
	}
	for _, part := range fixtureParts {
		// The last message shows that the queue held nothing more.
		holds := func(reader runner, queue, want string) {
			t.Helper()
			got := reader.ok("", "receive", part+queue, "--count", fmt.Sprint(strings.Count(want, "\n")))
			wait.For(t, "capacity in "+part+queue, func() bool { return operator.run("", "send", part+queue, "last").Code == 0 })
			if got += reader.ok("", "receive", part+queue, "--count", "1"); got != want+"last\n" {
				t.Errorf("%s%s held %q, want %q", part, queue, got, want)
			}
		}
		holds(map[string]runner{"snapshot": operator, "log": app}[part], ".backlog", numbered(fixtureBacklog))
		holds(operator, ".work", "held\n")
		holds(operator, ".dead", "a\nb\nc\n")
		operator.ok("", "send", part+".keyed", "again", "--property", "key=1")
		holds(operator, ".keyed", "first\n")
		fatalIf(t, manager.XA().Commit(ctx, fixtureXID(part), false))
		holds(operator, ".payee", "credit\n")
		for _, queue := range []string{".payer", ".later"} {
			operator.ok("", "send", part+queue, "now")
			holds(operator, queue, "now\n")
		}
		wantWords(t, operator.ok("", "queue", "messages", part+".later", "--state", "scheduled"), "delayed")

		ctx, session := fixtureSession(t, address, client.AutoAck, login, client.WithClientID(part))
		for _, s := range fixtureSubscriptions(part) {
			consumer, err := session.NewConsumer(ctx, client.Topic(s.topic), s.options...)
			fatalIf(t, err)
			var got []string
			for range s.holds {
				m, err := consumer.Receive(ctx)
				fatalIf(t, err)
				text, _ := m.Text()
				got = append(got, text)
			}
			// A wildcard's topics have no order among them.
			if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(s.holds))) {
				t.Errorf("a subscription to %s held %q, want %q", s.topic, got, s.holds)
			}
		}
	}
}
