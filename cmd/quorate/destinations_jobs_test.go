package main

import (
	"os"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

// TestJobCommands has three nodes, so that a job's questions cross between them.
func TestJobCommands(t *testing.T) {
	t.Parallel()
	nodes := harness.Start(t, harness.Options{})
	run := func(name string, test func(runner)) {
		t.Run(name, func(t *testing.T) { test(runner{t, nodes.Nodes[0].Address}) })
	}
	run("purge takes what was confirmed", testPurgeTakesWhatWasConfirmed)
	run("move into a full queue", testMoveIntoAFullQueue)
	run("interrupted move", testInterruptedMove)
	run("redrive to a deleted subscription", testRedriveToADeletedSubscription)
	run("cancel after an election", func(c runner) { testCancelAfterAnElection(c, nodes) })
}

func (c runner) fillQueue(name string, count int) {
	c.ok(strings.Repeat("m\n", count), "send", name, "--lines")
}

func (c runner) awaitDepth(name string, depth int64) {
	c.t.Helper()
	wait.For(c.t, "the depth of "+name, func() bool { return document[api.Destination](c, "queue", "show", name).Depth == depth })
}

func testPurgeTakesWhatWasConfirmed(c runner) {
	c.fillQueue("asked", 4)
	purge := c.spawn(harness.Command{Args: []string{"queue", "purge", "asked"}})
	wait.For(c.t, "the question", func() bool { return strings.Contains(purge.Stderr(), "[y/N]") })
	c.fillQueue("asked", 50)
	purge.Input("y\n")
	if result := purge.Wait(); result.Stdout != "Purged 4 messages.\n" || !strings.Contains(result.Stderr, "Delete for good 4 messages") {
		c.t.Fatalf("%+v", result)
	}
	c.awaitDepth("asked", 50)
}

func testMoveIntoAFullQueue(c runner) {
	c.fillQueue("many", 100)
	c.ok("", "queue", "create", "small", "max_depth=5")
	if got := c.ok("", "queue", "move", "many", "small", "--yes"); !strings.HasPrefix(got, "Moved 5 messages to small. Waiting for the target: 95") {
		c.t.Fatalf("it says %q", got)
	}
	wantRow(c.t, c.ok("", "queue", "transfers"), "queue:many", "queue:small", "moved", "95")
	c.says("95 incoming", "queue", "list")
	wantRow(c.t, c.ok("", "queue", "show", "many"), "Outgoing", "95")
	wantRow(c.t, c.ok("", "overview"), "In transfer", "95")
	if page := document[api.Page[api.Message]](c, "queue", "messages", "small", "--state", "incoming", "--limit", "200"); len(page.Items) != 95 {
		c.t.Errorf("%d are listed", len(page.Items))
	}
	c.declines("not deleted with it: 95", "queue", "delete", "small")
	c.ok("", "queue", "delete", "small", "--yes")
	c.awaitDepth("many", 95)
	wantFailure(c.t, c.run("", "queue", "show", "small"), command.ExitFailure, `no queue "small"`)
}

func testInterruptedMove(c runner) {
	const total = 3*partition.MaxPageItems + 100 // more than an outbox takes
	c.fillQueue("long", total)
	c.ok("", "queue", "create", "short", "max_depth=5")
	move := c.spawn(harness.Command{Args: []string{"queue", "move", "long", "short", "--yes"}})
	c.awaitDepth("short", 5)
	move.Signal(os.Interrupt)
	if result := move.Wait(); result.Code != command.ExitFailure || !strings.HasPrefix(result.Stdout, "Moved 5 messages to short. Took back ") || !strings.Contains(result.Stderr, "cancelled") {
		c.t.Fatalf("%+v", result)
	}
	c.awaitDepth("long", total-5)
}

func testRedriveToADeletedSubscription(c runner) {
	ctx, session := c.session()
	consumer, err := session.NewConsumer(ctx, client.Topic("feed"), client.WithSharedDurableSubscription("reader"))
	if err != nil || consumer.Close() != nil {
		c.t.Fatal(err)
	}
	c.ok("", "send", "topic:feed", "x", "--ttl", "1ms")
	wait.For(c.t, "it to die", func() bool { return len(document[[]api.DeadGroup](c, "queue", "dead")) == 1 })
	wait.For(c.t, "the deletion", func() bool { return c.run("", "subscription", "delete", "reader", "--yes").Code == 0 })
	if result := c.run("", "queue", "redrive", "--yes"); result.Code != command.ExitFailure || result.Stdout != "Redrove 0 messages. Left 1 with no origin to return to.\n" {
		c.t.Fatalf("%+v", result)
	}
	wantRow(c.t, c.ok("", "queue", "dead"), "topic:feed", "EXPIRED", "1")
}

func testCancelAfterAnElection(c runner, nodes *harness.Cluster) {
	c.fillQueue("lasting", 10)
	c.ok("", "queue", "create", "tiny", "max_depth=1")
	c.says("Waiting for the target: 9", "queue", "move", "lasting", "tiny", "--yes")
	id := document[api.Destination](c, "queue", "show", "lasting").Partition
	for _, p := range nodes.Nodes[0].Status().Partitions {
		if p.ID == id {
			c.address = nodes.Others(nodes.Node(p.Leader))[0].Address
			nodes.Node(p.Leader).Kill()
		}
	}
	wait.For(c.t, "every partition to answer", func() bool { return c.run("", "queue", "transfers").Code == 0 })
	c.says("Cancelled after 1 message had arrived. Took back 9", "queue", "cancel", "lasting")
	c.awaitDepth("lasting", 9)
	c.says("No move or redrive", "queue", "cancel", "lasting")
}
