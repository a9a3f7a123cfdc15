package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

func (c runner) says(want string, args ...string) {
	c.t.Helper()
	if got := c.ok("", args...); !strings.Contains(got, want) {
		c.t.Errorf("%q printed %q, want %q", args, got, want)
	}
}

// declines checks that a command asks, and fails when the answer is no.
func (c runner) declines(question string, args ...string) {
	c.t.Helper()
	if result := c.run("n\n", args...); result.Code != command.ExitFailure || !strings.Contains(result.Stderr, question) || !strings.Contains(result.Stderr, "nothing was done") {
		c.t.Errorf("%q: %+v", args, result)
	}
}

// TestAdministration sends its commands to one node, and has its clients on another.
func TestAdministration(t *testing.T) {
	t.Parallel()
	const file = "[[queue]]\nname = 'orders'\nmax_depth = 100\n"
	nodes := harness.Start(t, harness.Options{Config: file})
	run := func(name string, test func(t *testing.T, c, far runner)) {
		t.Run(name, func(t *testing.T) { test(t, runner{t, nodes.Nodes[0].Address}, runner{t, nodes.Nodes[1].Address}) })
	}
	run("queues", testQueueCommands)
	run("subscriptions and connections", testClientCommands)
	run("configuration", testConfigCommands)
	run("without a quorum", func(t *testing.T, c, _ runner) {
		_, metrics := harness.Get(nodes.Node(nodes.Nodes[0].Status().Partitions[0].Leader).Address, api.MetricsPath)
		if !strings.Contains(metrics, `quorate_replica_lag_entries{partition="1",replica="node`) ||
			!strings.Contains(metrics, "\nquorate_stomp_replies_dropped_total 0\n") {
			t.Error("a leader shows no follower's lag, or no count of dropped replies")
		}
		nodes.Nodes[1].Kill()
		c.address = nodes.Nodes[1].Address + "," + c.address
		wantFailure(t, c.run("", "connection", "list"), command.ExitFailure, "incomplete", "node1")
		nodes.Nodes[2].Kill()
		wait.For(t, "the reason", func() bool { return strings.Contains(c.run("", "queue", "why", "orders").Stdout, "majority") })
		listing := c.run("", "queue", "list")
		wantRow(t, listing.Stdout, "orders", `\?`)
		wantFailure(t, listing, command.ExitFailure, "incomplete")
		wait.For(t, "the metric", func() bool {
			_, metrics := harness.Get(nodes.Nodes[0].Address, api.MetricsPath)
			return strings.Contains(metrics, "\nquorate_ready 0\n")
		})
	})
}

func testQueueCommands(t *testing.T, c, far runner) {
	far.ok("a\nb\x1b[2J\nc\n", "send", "orders", "--lines", "--property", "region=eu")
	wantRow(t, c.ok("", "queue", "list"), "orders", "3", "0", "0")
	c.says("no consumer", "queue", "why", "orders")
	if got := c.spawn(harness.Command{Args: []string{"__complete", "queue", "why", "or"}}).Wait().Stdout; !strings.HasPrefix(got, "orders\n") {
		t.Errorf("the shell is offered %q", got)
	}
	page := document[api.Page[api.Message]](c, "queue", "messages", "orders", "--limit", "1")
	c.says(`b\x1b[2J`, "queue", "messages", "orders", "--cursor", page.Next)
	wantRow(t, c.ok("", "queue", "message", "orders", page.Items[0].Ref), "region", "string", "eu")
	wantRow(t, c.ok("", "queue", "history", "orders"), `[-\d]+ \d\d:\d\d:00`, `\d`)

	c.ok("", "queue", "create", "parked", "when_full=block")
	c.declines("It holds 3 messages", "queue", "move", "orders", "parked")
	c.says("Moved 3 messages", "queue", "move", "orders", "parked", "--selector", "region = 'eu'", "--yes")
	wait.For(t, "them to arrive", func() bool { return document[api.Destination](c, "queue", "show", "parked").Depth == 3 })
	c.declines("Delete for good 3 messages of the queue parked?", "queue", "purge", "parked")
	if result := c.run("y\n", "queue", "purge", "parked"); result.Stdout != "Purged 3 messages.\n" {
		t.Errorf("purge: %+v", result)
	}
	c.ok("", "queue", "suspend", "parked")
	wantRow(t, c.ok("", "queue", "settings", "parked"), "suspended", "true", "queue:parked")
	wantRow(t, c.ok("", "queue", "unset", "parked", "when_full"), "when_full", "reject", "default")
	c.declines("for good", "queue", "delete", "parked")
	c.ok("", "queue", "delete", "parked", "--yes")
	wantFailure(t, c.run("", "queue", "show", "parked"), command.ExitFailure, `no queue "parked"`)

	far.ok("", "send", "brief", "x", "--ttl", "1ms")
	wait.For(t, "it to die", func() bool { return len(document[[]api.DeadGroup](c, "queue", "dead")) == 1 })
	c.says("Redrove 0 messages", "queue", "redrive", "--origin", "orders", "--yes")
	c.says("Redrove 1 message", "queue", "redrive", "--origin", "brief", "--yes")
	wantRow(t, c.ok("", "overview"), "Nodes up", "3 of 3")
}

func testClientCommands(t *testing.T, c, far runner) {
	ctx := t.Context()
	conn, err := client.Dial(ctx, far.address, client.WithClientID("app"), client.WithReconnect(false))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	session, err := conn.NewSession(ctx, client.Transacted)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := session.NewConsumer(ctx, client.Topic("news"), client.WithDurableSubscription("my feed")); err != nil {
		t.Fatal(err)
	}
	if _, err := session.Send(ctx, client.Topic("news"), client.NewTextMessage("x")); err != nil {
		t.Fatal(err)
	}
	wantRow(t, c.ok("", "topic", "list"), "news", "1")
	wantRow(t, c.ok("", "subscription", "list"), "my feed", "app", "news")
	wait.For(t, "the open transaction", func() bool {
		return slices.ContainsFunc(document[[]api.Transaction](c, "tx", "list"), func(tx api.Transaction) bool { return tx.Node == "node1" })
	})
	id := document[[]api.Consumer](c, "subscription", "consumers", "my feed")[0].Connection
	wantRow(t, c.ok("", "connection", "list"), id, "node1", "guest", "app")
	wantFailure(t, c.run("", "subscription", "delete", "my feed", "--yes"), command.ExitFailure, "consumer")
	c.declines("Close the connection", "connection", "close", id)
	c.ok("", "connection", "close", id, "--yes")
	wait.For(t, "it to be free", func() bool { return c.run("", "subscription", "delete", "my feed", "--yes").Code == 0 })
}

func testConfigCommands(t *testing.T, c, _ runner) {
	c.ok("", "provider", "set", "east", "mq://127.0.0.1:1", "--remote-user", "u", "--remote-password-file", writeFile(t, "p", "far-secret"))
	c.ok("", "variable", "set", "region", "eu")
	c.ok("", "topic", "set", "news.>", "max_depth=5")
	shown := c.ok("", "config", "show")
	if !strings.Contains(shown, "max_depth = 100") || strings.Contains(shown, "far-secret") {
		t.Errorf("shown: %s", shown)
	}
	c.says("Made 0 changes", "config", "apply", writeFile(t, "q.toml", shown), "--prune")

	path := writeFile(t, "q.toml", "[[queue]]\nname = 'orders'\nmax_depth = 7\n")
	if result := harness.Run(t, "", "config", "check", path); result.Code != 0 {
		t.Errorf("check: %+v", result)
	}
	wantFailure(t, harness.Run(t, "", "config", "check", writeFile(t, "q.toml", "\nreplica = 1")), command.ExitFailure, "q.toml:2", "replicas")
	wantRow(t, c.ok("", "config", "apply", path, "--dry-run"), "update", "queue:orders", "max_depth: 100 -> 7")
	c.declines("max_depth: 100 -> 7", "config", "apply", path)
	c.says("Made 4 changes", "config", "apply", path, "--prune", "--yes")
	if left := c.ok("", "config", "show"); left != "auto_create = true\n\n[[queue]]\nname = \"orders\"\nmax_depth = 7\n" {
		t.Errorf("left: %s", left)
	}
}

func TestVerifyFindsReplicasOutsideTheDataDirectory(t *testing.T) {
	t.Parallel()
	node, c := startOne(t)
	dir := t.TempDir()
	document[api.Partition](c, "partition", "create", "fast", "--directory", dir)
	c.says("is kept under "+dir, "partition", "list")
	node.Stop()
	if result := harness.Run(t, "", "verify", node.DataDir); result.Code != 0 || !strings.Contains(result.Stdout, "partition-4: sound") {
		t.Errorf("%+v", result)
	}
}
