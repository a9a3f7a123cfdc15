package main

import (
	"archive/zip"
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/wire/client"
)

// fixturePath is a data directory that every later release must open. Once its
// format is released it is never written again: a new format gets a new file.
const fixturePath = "testdata/data-v1.zip"

var (
	rewriteFixture = flag.Bool("rewrite-fixture", false, "write "+fixturePath+" anew with this build")

	// largeBody takes several log entries.
	largeBody = strings.Repeat("0123456789abcdef", 100_000)
)

func TestOpensDataOfFormatVersion1(t *testing.T) {
	if *rewriteFixture {
		writeFixture(t)
	}
	archive, err := zip.OpenReader(fixturePath)
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close()
	node := harness.New(t, harness.Options{Nodes: 1}).Nodes[0]
	if err := os.CopyFS(node.DataDir, archive); err != nil {
		t.Fatal(err)
	}
	node.Start()
	node.WaitReady()

	c := cli{t, node.Address}
	for _, queue := range []string{"in_snapshot", "in_log"} {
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
	c := cli{t, node.Address}
	fillFixtureQueue(c, "in_snapshot")
	filler := strings.Repeat(strings.Repeat("-", 1<<20)+"\n", 8)
	harness.Eventually(t, "the log to grow enough for a snapshot", func() bool {
		c.ok(filler, "send", "filler", "--lines")
		c.ok("", "receive", "filler", "--count", "8")
		snapshots, _ := filepath.Glob(filepath.Join(node.DataDir, "partition-*", "*.snap"))
		return len(snapshots) > 0
	})
	fillFixtureQueue(c, "in_log")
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

func fillFixtureQueue(c cli, queue string) {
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
