package bridge

import (
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/bridgetest"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

func subscriptionsOf(s site, topic string) []api.Destination {
	return bridgetest.Call(s, api.ListDestinations, api.DestinationQuery{Kind: "subscription", Topic: topic}).Items
}

// What a topic's bridges have collected crosses after their settings have gone, whichever node then runs them.
func TestRemovedTopicBridgesDrain(t *testing.T) {
	t.Parallel()
	near, far := bridgetest.Start(t, harness.Options{Nodes: 1}), bridgetest.Start(t, harness.Options{Nodes: 1})
	proxy := bridgetest.NewProxy(t, far.Address)
	near.Provide("far", api.Remote{Address: proxy.Direct()})
	near.Create("topic:out", "push_to=queue:out@far")
	near.Create("queue:in", "pull_from=topic:in@far")
	near.Running("topic:out")
	near.Running("queue:in")
	proxy.Cut()
	near.Send("topic:out", bridgetest.Numbered(0, 50)...)
	far.Send("topic:in", bridgetest.Numbered(0, 50)...)
	near.Unset("topic:out", "push_to")
	near.Unset("queue:in", "pull_from")
	near.Send("topic:out", client.NewTextMessage("too late"))
	near.Nodes[0].Kill()
	near.Nodes[0].Restart()
	if b := near.Failing("topic:out", proxy.Addresses[0]); b.State != api.BridgeStopping {
		t.Errorf("a removed bridge is listed as %+v", b)
	}

	proxy.Heal()
	pushed := far.Listen("queue:out")
	pushed.ExpectNumbers(0, 50)
	near.Listen("queue:in").ExpectNumbers(0, 50)
	near.AwaitNoBridge("topic:out")
	far.Send("queue:out", client.NewTextMessage("nothing else"))
	pushed.Expect("nothing else")
	session := far.Session(client.AutoAck)
	wait.For(t, "the pull to end, though its topic is never quiet", func() bool {
		_, err := session.Send(wait.Context(t), client.Topic("in"), client.NewTextMessage("more"))
		harness.Check(t, err)
		return len(near.Bridges("queue:in")) == 0
	})
	if left := append(subscriptionsOf(near, "out"), subscriptionsOf(far, "in")...); len(left) > 0 {
		t.Errorf("the bridges left %+v", left)
	}
}

// A topic that its first message creates pushes that message too.
func testPolicy(_ *testing.T, near, far site) {
	near.Create("topic:policed.>", "push_to=queue:policed@far")
	in := far.Listen("queue:policed")
	for _, name := range []string{"a", "b", "c"} {
		near.Send("topic:policed."+name, client.NewTextMessage(name))
		in.Expect(name)
	}
}

// Purging is how an operator gives up the copies for a provider that will not be back.
func testGivenUp(t *testing.T, near, _ site) {
	near.Create("topic:abandoned", "push_to=topic:abandoned@nowhere")
	near.Failing("topic:abandoned", "no provider")
	near.Send("topic:abandoned", bridgetest.Numbered(0, 3)...)
	near.Unset("topic:abandoned", "push_to")
	near.Bridge("topic:abandoned", "to be stopping", func(b api.Bridge) bool { return b.State == api.BridgeStopping })
	if left := subscriptionsOf(near, "abandoned"); len(left) != 1 || left[0].Depth != 3 {
		t.Fatalf("the subscriptions are %+v", left)
	}
	bridgetest.Call(near, api.Purge, api.Selection{DestinationRef: bridgetest.Ref("topic:abandoned")})
	near.AwaitNoBridge("topic:abandoned")
}

// A pull from a topic of this cluster drains too.
func testRemovedLocalPull(t *testing.T, near, _ site) {
	near.Create("queue:copies", "pull_from=topic:originals", "max_depth=2")
	near.Running("queue:copies")
	near.Send("topic:originals", bridgetest.Numbered(0, 6)...)
	near.AwaitDepth("queue:copies", 2)
	near.Unset("queue:copies", "pull_from")
	near.Bridge("queue:copies", "to be stopping", func(b api.Bridge) bool { return b.State == api.BridgeStopping })
	near.Listen("queue:copies").ExpectNumbers(0, 6)
	near.AwaitNoBridge("queue:copies")
	if left := subscriptionsOf(near, "originals"); len(left) > 0 {
		t.Errorf("the bridge left %+v", left)
	}
}

// A variable that moves a pull to another topic does not discard what the first had published.
func testTopicMoved(t *testing.T, near, far site) {
	proxy := bridgetest.NewProxy(t, far.Address)
	near.Provide("editions", api.Remote{Address: proxy.Direct(), User: far.User, Password: password})
	choose := func(edition string) {
		bridgetest.Call(near, api.PutVariable, api.NewVariable{NameRef: api.NameRef{Name: "edition"}, Value: edition})
	}
	choose("morning")
	near.Create("queue:editions", "pull_from=topic:edition.${edition}@editions")
	near.Running("queue:editions")
	proxy.Cut()
	far.Send("topic:edition.morning", client.NewTextMessage("morning"))
	choose("evening")
	near.Bridge("queue:editions", "to be stopping", func(b api.Bridge) bool { return b.State == api.BridgeStopping })
	proxy.Heal()
	near.Running("queue:editions")
	far.Send("topic:edition.evening", client.NewTextMessage("evening"))
	near.Listen("queue:editions").Expect("morning", "evening")
}
