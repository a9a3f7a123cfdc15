package main

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

// document runs a command with --json. It may show progress on the side.
func document[T any](c runner, args ...string) (value T) {
	c.t.Helper()
	result := c.run("", append(args, "--json")...)
	if err := json.Unmarshal([]byte(result.Stdout), &value); err != nil || result.Code != 0 {
		c.t.Fatalf("%q: %+v, %v", args, result, err)
	}
	return value
}

func wantRow(t *testing.T, table string, cells ...string) {
	t.Helper()
	if !regexp.MustCompile(`(?m)^` + strings.Join(cells, ` {3,}`) + `( |$)`).MatchString(table) {
		t.Errorf("no row %q in:\n%s", cells, table)
	}
}

func TestPartitionCommands(t *testing.T) {
	t.Parallel()
	nodes := harness.Start(t, harness.Options{})
	c := runner{t, nodes.AddressList()}

	created := document[api.Partition](c, "partition", "create", "payments", "--replicas", "2", "--allowed-nodes", "node1,node2")
	if slices.Sort(created.Replicas); created.Name != "payments" || created.Leader == "" || !slices.Equal(created.Replicas, []string{"node1", "node2"}) {
		t.Errorf("created %+v", created)
	}
	if queue := document[api.Destination](c, "queue", "create", "invoices", "--partition", "payments"); queue.Partition != created.ID {
		t.Errorf("created %+v", queue)
	}
	c.ok("", "send", "invoices", "first")
	for _, name := range []string{"node1", "node2"} {
		if moved := document[api.Partition](c, "partition", "transfer-leader", "payments", name); moved.Leader != name {
			t.Errorf("asked for %s, got %+v", name, moved)
		}
	}
	wantRow(t, c.ok("", "partition", "list"), "payments", "node2", "node., node.", "2", "node1, node2")
	wantRow(t, c.ok("", "status"), "invoices", "payments", "1")
	if moved := document[api.Partition](c, "partition", "transfer-leader", "metadata", "node1"); moved.Leader != "node1" {
		t.Errorf("the metadata group is %+v", moved)
	}

	wantFailure(t, c.run("", "partition", "transfer-leader", "payments", "node0"), command.ExitFailure, "node0")
	wantFailure(t, c.run("", "partition", "transfer-leader", "nowhere", "node0"), command.ExitFailure, "nowhere")
	wantFailure(t, c.run("", "partition", "create", "payments", "--replicas", "1"), command.ExitFailure, "payments")
	wantFailure(t, c.run("", "queue", "create", "invoices", "--partition", "default"), command.ExitFailure, "invoices", "not empty")

	if result := c.run("n\n", "partition", "grow-pool", "6"); result.Code != command.ExitFailure || !strings.Contains(result.Stderr, "from 3 partitions to 6?") {
		t.Errorf("answering no: %+v", result)
	}
	if result := c.run("y\n", "partition", "grow-pool", "5"); result.Code != 0 {
		t.Errorf("answering yes: %+v", result)
	}
	wantFailure(t, c.run("", "partition", "grow-pool", "4"), command.ExitFailure, "5")
	if all := document[[]api.Partition](c, "partition", "list"); len(all) != 1+5+1 || slices.ContainsFunc(all, func(p api.Partition) bool { return p.Leader == "" }) {
		t.Errorf("the partitions are %+v", all)
	}
}

func TestNodeCommands(t *testing.T) {
	t.Parallel()
	nodes := harness.Start(t, harness.Options{})
	c := runner{t, nodes.Nodes[0].Address}
	wantFailure(t, c.run("", "node", "drain", "node7"), command.ExitFailure, `no node is called "node7"`, "node0, node1, node2")
	for _, answer := range []string{"", "\n", "no\n"} {
		if result := c.run(answer, "node", "remove", "node2"); result.Code != command.ExitFailure || !strings.Contains(result.Stderr, "nothing was done") {
			t.Errorf("answering %q: %+v", answer, result)
		}
	}
	wantRow(t, c.ok("", "node", "list"), "node2", "up", nodes.Nodes[2].Address)

	// Three nodes have nowhere to put a third replica.
	if result := c.run("", "node", "drain", "node0"); result.Code != 0 || !strings.Contains(result.Stdout, "keeps 3 replicas") {
		t.Errorf("drain: %+v", result)
	}
	wantRow(t, c.ok("", "node", "list"), "node0", "up, drained")
	if node := document[api.Node](c, "node", "undrain", "node0"); node.State != api.NodeActive {
		t.Errorf("undrain: %+v", node)
	}

	// A node that lost its disk shares its name with its old self, which stays while the controller is paused.
	if !document[api.Controller](c, "controller", "pause").Paused {
		t.Error("not paused")
	}
	wiped := nodes.Nodes[2]
	oldID := wiped.ID()
	wiped.Kill()
	if err := os.RemoveAll(wiped.DataDir); err != nil {
		t.Fatal(err)
	}
	wiped.Restart()
	wait.For(t, "both to be listed", func() bool { return len(nodes.Nodes[0].Status().Nodes) == 4 })
	wantFailure(t, c.run("", "node", "remove", "node2", "--yes"), command.ExitFailure, "give an ID", oldID+" (down")

	removal := c.spawn(harness.Command{Args: []string{"node", "remove", oldID}, Stdin: strings.NewReader("yes\n")})
	wait.For(t, "progress", func() bool {
		return strings.Contains(removal.Stderr(), "node2 holds 3 replicas and leads 0; the controller is paused\n")
	})
	if result := c.run("", "node", "remove", oldID, "--yes", "--timeout", "1ms"); result.Code != command.ExitFailure || !strings.Contains(result.Stderr, "took the order") {
		t.Errorf("with a timeout: %+v", result)
	}
	c.ok("", "controller", "resume")
	if result := removal.Wait(); result.Code != 0 || result.Stdout != "node2 is removed.\n" {
		t.Errorf("remove: %+v", result)
	}
	if listed := document[[]api.Node](c, "node", "list"); len(listed) != 3 {
		t.Errorf("the nodes are %+v", listed)
	}
}

func TestOperatorMistakesNeedNoCluster(t *testing.T) {
	c := runner{t, harness.Loopback(harness.ReservePorts(t))}
	wantFailure(t, harness.Run(t, "", "node", "drian"), command.ExitUsage, "drian")
	wantFailure(t, c.run("", "node", "drain"), command.ExitUsage, "NODE is missing")
	wantFailure(t, c.run("", "node", "list", "extra"), command.ExitUsage, "extra")
	wantFailure(t, c.run("", "partition", "transfer-leader", "1"), command.ExitUsage, "NODE is missing")
	wantFailure(t, c.run("", "partition", "grow-pool", "many"), command.ExitUsage, "SIZE")
	wantFailure(t, c.run("", "partition", "create", "p", "--replicas", "0"), command.ExitUsage, "--replicas")
	wantFailure(t, c.run("", "queue", "create", "q", "max_depth"), command.ExitUsage, "KEY=VALUE")
	wantFailure(t, c.run("", "queue", "set", "q"), command.ExitUsage, "KEY=VALUE is missing")
	wantFailure(t, c.run("", "queue", "list", "--limit", "0"), command.ExitUsage, "--limit")
	wantFailure(t, c.run("", "queue", "purge", "q", "--yes"), command.ExitFailure, "quorate: "+c.address, "refused")
	wantFailure(t, c.run("", "node", "list"), command.ExitFailure, c.address, "refused")
}

func TestStatusShowsSubscriptionsAndTotals(t *testing.T) {
	node, c := startOne(t)
	ctx := t.Context()
	conn, err := client.Dial(ctx, node.Address, client.WithClientID("app"))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	session, err := conn.NewSession(ctx, client.ClientAck)
	if err != nil {
		t.Fatal(err)
	}
	consumer, err := session.NewConsumer(ctx, client.Topic("news"), client.WithDurableSubscription("my feed"))
	if err != nil {
		t.Fatal(err)
	}
	consumer.Close()
	c.ok("a\nb\n", "send", "topic:news", "--lines")
	c.ok("", "send", "brief", "x", "--ttl", "1ms")
	wait.For(t, "the message to expire", func() bool {
		return slices.ContainsFunc(node.Status().Queues, func(q api.Queue) bool { return q.Totals != nil && q.Totals.Expired == 1 })
	})
	table := c.ok("", "status")
	wantRow(t, table, "news", "my feed", "app", `\d`, "2")
	wantRow(t, table, "brief", `\d`, `\d`, `\d`, "0", `\d+`, "0", "1")
}
