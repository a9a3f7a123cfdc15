package main

import (
	"archive/zip"
	"bytes"
	"context"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/client"
)

// fixturePath is a data directory that every later release must open. Once its
// format is released it is never written again: a new format gets a new file.
const fixturePath = "testdata/data-v1.zip"

const fixturePassword = "only for this fixture"

var (
	rewriteFixture = flag.Bool("rewrite-fixture", false, "write "+fixturePath+" anew with this build")

	// largeBody takes several log entries.
	largeBody = strings.Repeat("0123456789abcdef", 100_000)
)

// fixtureNode returns a node, not yet started, with the fixture as its data directory.
func fixtureNode(t *testing.T) *harness.Node {
	t.Helper()
	archive, err := zip.OpenReader(fixturePath)
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close()
	node := harness.New(t, harness.Options{Nodes: 1}).Nodes[0]
	if err := os.CopyFS(node.DataDir, archive); err != nil {
		t.Fatal(err)
	}
	return node
}

func TestOpensDataOfFormatVersion1(t *testing.T) {
	if *rewriteFixture {
		writeFixture(t)
	}
	node := fixtureNode(t)
	node.Start()
	node.WaitReady()

	c := runner{t, node.Address}
	wantFailure(t, c.run("", "send", "in_log", "as guest"), 1, "--user")
	c = c.as("operator", fixturePassword)
	if providers := c.ok("", "provider", "list"); !strings.Contains(providers, "mq://127.0.0.1:1") {
		t.Errorf("the providers are %s", providers)
	}
	for _, queue := range []string{"in_snapshot", "in_log"} {
		checkFixtureSettings(c, queue)
		m := c.receiveJSON(queue, 4)
		m[0].want(t, "body", `"seen"`, "priority", "9", "redelivered", "true", "delivery_count", "2")
		m[1].want(t, "body", `"urgent"`, "priority", "7", "redelivered", "false", "properties", `{"amount":250,"region":"eu"}`)
		m[2].want(t, "body_base64", `"/wA="`)
		if string(m[3]["body"]) != `"`+largeBody+`"` {
			t.Errorf("%s: the large body has changed", queue)
		}
		if left := c.counts(queue); left.Scheduled != 1 || left.Ready+left.InProcess != 0 {
			t.Errorf("%s: left %+v, want only the delayed message", queue, left)
		}
	}
	c.ok("", "send", "in_log", "new")
	c.receiveJSON("in_log", 1)[0].want(t, "body", `"new"`)
}

func writeFixture(t *testing.T) {
	t.Helper()
	node := harness.Start(t, harness.Options{Nodes: 1, Config: "partitions = 1"}).Nodes[0]
	c := runner{t, node.Address}
	fillFixtureQueue(c, "in_snapshot")
	fillFixtureSettings(c, "in_snapshot")
	filler := strings.Repeat(strings.Repeat("-", 1<<20)+"\n", 8)
	wait.For(t, "the log to grow enough for a snapshot", func() bool {
		c.ok(filler, "send", "filler", "--lines")
		c.ok("", "receive", "filler", "--count", "8")
		snapshots, _ := filepath.Glob(filepath.Join(node.DataDir, "partition-*", "*.snap"))
		return len(snapshots) > 0
	})
	fillFixtureQueue(c, "in_log")
	fillFixtureSettings(c, "in_log")
	c.ok("", "provider", "set", "unused", "mq://127.0.0.1:1")
	if r := c.run(fixturePassword, "user", "add", "operator", "--roles", "admin"); r.Code != 0 {
		t.Fatal(r.Stderr)
	}
	node.Stop()

	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	if err := archive.AddFS(os.DirFS(node.DataDir)); err != nil {
		t.Fatal(err)
	}
	if err := archive.Close(); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(fixturePath, packed.Bytes(), 0o600); err != nil {
		t.Fatal(err)
	}
}

// fillFixtureSettings leaves a policy, an alias, a packed body, a duplicate key, an expired
// message and a durable subscription, all with names that begin with prefix.
func fillFixtureSettings(c runner, prefix string) {
	c.t.Helper()
	c.ok("", "queue", "set", prefix+".>", "compress=true", "duplicate_key=key", "duplicate_window=87600h")
	c.ok("", "queue", "create", prefix+".keyed", "aliases="+prefix+"_alias", "expiry_destination="+prefix+"_expired")
	c.ok(largeBody, "send", prefix+".keyed", "--property", "key=1")
	c.ok("", "send", prefix+".keyed", "late", "--ttl", "1ms")
	wait.For(c.t, "the message to expire", func() bool {
		return c.run("", "queue", "show", prefix+"_expired").Code == 0 && c.counts(prefix+"_expired").Ready == 1
	})
	if err := subscribeFixture(c, prefix).Close(); err != nil {
		c.t.Fatal(err)
	}
	c.ok("", "send", "topic:"+prefix, "published")
}

func subscribeFixture(c runner, topic string) *client.Consumer {
	c.t.Helper()
	ctx, session := c.session()
	consumer, err := session.NewConsumer(ctx, client.Topic(topic), client.WithSharedDurableSubscription(topic))
	if err != nil {
		c.t.Fatal(err)
	}
	return consumer
}

func checkFixtureSettings(c runner, prefix string) {
	c.t.Helper()
	if got := c.ok("", "receive", prefix+"_alias", "--count", "1"); got != largeBody+"\n" {
		c.t.Errorf("%s: the packed body has changed", prefix)
	}
	c.ok("", "send", prefix+".keyed", "again", "--property", "key=1")
	c.ok("", "send", prefix+".keyed", "new", "--property", "key=2")
	c.receiveJSON(prefix+".keyed", 1)[0].want(c.t, "body", `"new"`)
	c.receiveJSON(prefix+"_expired", 1)[0].want(c.t, "body", `"late"`)

	ctx, cancel := context.WithTimeout(c.t.Context(), wait.Timeout)
	defer cancel()
	m, err := subscribeFixture(c, prefix).Receive(ctx)
	if err != nil {
		c.t.Fatal(err)
	}
	if text, _ := m.Text(); text != "published" {
		c.t.Errorf("%s: the subscription holds %q", prefix, text)
	}
}

func fillFixtureQueue(c runner, queue string) {
	c.t.Helper()
	c.ok("", "send", queue, "acknowledged")
	c.ok("", "receive", queue, "--count", "1")

	c.ok("", "send", queue, "seen", "--priority", "9")
	ctx, session := c.session()
	consumer, err := session.NewConsumer(ctx, client.Queue(queue))
	if err == nil {
		_, err = consumer.Receive(ctx)
	}
	if err != nil {
		c.t.Fatal(err)
	}
	if err := session.Close(); err != nil {
		c.t.Fatal(err)
	}

	c.ok("\xff\x00", "send", queue)
	c.ok(largeBody, "send", queue)
	c.ok("", "send", queue, "urgent", "--priority", "7", "--property", "region=eu", "--property", "amount:long=250")
	c.ok("", "send", queue, "delayed", "--delay", "2000000h")
}
