//go:build interop && linux

package bridges

import (
	"crypto/sha256"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/bridgetest"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// direct names a jms service without its port mapper.
func direct(address string) string { return "mqtcp://" + address + "/jms" }

func TestOpenMQ(t *testing.T) {
	t.Parallel()
	first, second := startOpenMQ(t), startOpenMQ(t)
	near, far := bridgetest.Start(t, harness.Options{Nodes: 1}), bridgetest.Site{Address: direct(first.native)}
	near.Provide("openmq", api.Remote{Address: far.Address})

	t.Run("there and back", func(t *testing.T) {
		near := near.In(t)
		near.Create("queue:out", "push_to=queue:there@openmq")
		near.Create("queue:back", "pull_from=queue:there@openmq")
		near.Send("queue:out", bridgetest.Numbered(0, 2000)...)
		in := near.Listen("queue:back")
		in.ExpectNumbers(0, 2000)
		harness.Check(t, in.Close())
		bridgetest.CheckContents(t, near, "queue:out", "queue:back")
	})
	t.Run("mirrored topic", func(t *testing.T) { testMirror(t, near.In(t), far.In(t)) })
	t.Run("cut at each step", func(t *testing.T) { bridgetest.CutAtEachStep(t, near.In(t), far.In(t), first.native, "stepped") })
	t.Run("two brokers", func(t *testing.T) { testTwoBrokers(t, near.In(t), first, second) })
	t.Run("branch of the first release", func(t *testing.T) { testOldBranch(t, near.In(t), first, second) })
}

func testMirror(t *testing.T, near, far bridgetest.Site) {
	const topic = "topic:mirror"
	near.Create(topic, "push_to="+topic+"@openmq", "pull_from="+topic+"@openmq")
	wait.For(t, "both bridges of the topic to run", func() bool {
		rows := near.Bridges(topic)
		return len(rows) == 2 && rows[0].State == api.BridgeRunning && rows[1].State == api.BridgeRunning
	})
	here, there := near.Listen(topic), far.Listen(topic)
	for i, from := range []bridgetest.Site{near, far, near, far} {
		from.Send(topic, bridgetest.Numbered(i, i+1)...)
		here.ExpectNumbers(i, i+1)
		there.ExpectNumbers(i, i+1)
	}
	for _, b := range bridgetest.Call(near, api.ListBridges, api.Search{}).Items {
		if b.Failures > 0 {
			t.Errorf("a bridge failed without cause: %+v", b)
		}
	}
	near.Unset(topic, "push_to", "pull_from")
	near.AwaitNoBridge(topic)
}

// testTwoBrokers kills the first of a provider's two brokers, and then this node, with batches at three points.
// The second broker knows nothing of the first one's branches.
func testTwoBrokers(t *testing.T, near bridgetest.Site, first, second *broker) {
	atFirst, atSecond := openMQClient(direct(first.native)), openMQClient(direct(second.native))
	proxies := map[string]*bridgetest.Proxy{}
	for name, c := range map[string]struct {
		setting string
		cut     packet.Type
	}{
		"pushed": {"push_to", packet.CommitTransaction}, "pulled": {"pull_from", packet.CommitTransaction}, "undecided": {"push_to", packet.PrepareTransaction},
	} {
		proxies[name] = bridgetest.NewProxy(t, first.native)
		near.Provide(name, api.Remote{Address: proxies[name].Direct() + "," + direct(second.native)})
		near.Create("queue:"+name, c.setting+"=queue:"+name+"@"+name)
		near.Running("queue:" + name)
		proxies[name].CutAt(c.cut)
	}
	near.Send("queue:pushed", client.NewTextMessage("decided"))
	near.Send("queue:undecided", client.NewTextMessage("undecided"))
	atFirst.send(t, "queue:pulled", "text", "decided")
	for _, proxy := range proxies {
		proxy.AwaitCut(t)
	}
	first.kill()
	near.Nodes[0].Kill()
	near.Nodes[0].Restart()

	expect := func(at openMQClient, queue string, bodies ...string) {
		t.Helper()
		for i, m := range at.receive(t, queue, len(bodies)) {
			if m.Get("body") != bodies[i] {
				t.Errorf("%s gave %q, want %q", queue, m.Get("body"), bodies[i])
			}
		}
	}
	expect(atSecond, "queue:undecided", "undecided")
	near.Failing("queue:pushed", "in doubt")
	near.Failing("queue:pulled", "in doubt")

	first.start()
	for _, proxy := range proxies {
		proxy.Heal()
	}
	expect(atFirst, "queue:pushed", "decided")
	in := near.Listen("queue:pulled")
	in.Expect("decided")
	near.AwaitDepth("queue:pushed", 0)
	wait.For(t, "the first broker to have no branch left", func() bool {
		xids, err := bridgetest.Site{Address: string(atFirst)}.In(t).Session(client.AutoAck).XA().Recover(wait.Context(t))
		return err == nil && len(xids) == 0
	})
	near.Unset("queue:pulled", "pull_from")
	near.AwaitNoBridge("queue:pulled")
	for _, queue := range []string{"queue:pushed", "queue:pulled", "queue:undecided"} {
		atFirst.send(t, queue, "text", "nothing else")
		expect(atFirst, queue, "nothing else")
	}
}

// The first release's XID names a provider's whole list of addresses, and not the broker that has the branch.
func testOldBranch(t *testing.T, near bridgetest.Site, first, second *broker) {
	proxy, ctx := bridgetest.NewProxy(t, first.native), wait.Context(t)
	proxy.Cut()
	addresses := proxy.Direct() + "," + direct(second.native)
	near.Create("queue:old", "push_to=queue:old@old")
	mark := func(text string) string {
		sum := sha256.Sum256([]byte(text))
		return string(sum[:3])
	}
	global := near.Failing("queue:old", "no provider").ID + "twelve bytes" + mark("old") + mark("@"+addresses)
	prepare := func(s *client.Session, branch string, work func() error) {
		xid := client.XID{Format: 0x51425247, GlobalID: global, Branch: branch}
		harness.Check(t, s.XA().Start(ctx, xid, client.XANew))
		harness.Check(t, work())
		harness.Check(t, s.XA().End(ctx, xid, client.XASuccess))
		harness.Check(t, s.XA().Prepare(ctx, xid))
	}
	far := bridgetest.Site{Address: direct(first.native)}.In(t)
	near.Send("queue:old", client.NewTextMessage("decided"))
	here, there := near.Session(client.AutoAck), far.Session(client.AutoAck)
	prepare(there, mark("old"), func() error {
		_, err := there.Send(ctx, client.Queue("old"), client.NewTextMessage("decided"))
		return err
	})
	consumer, err := here.NewConsumer(ctx, client.Queue("old"))
	harness.Check(t, err)
	prepare(here, "", func() error {
		_, err := consumer.Receive(ctx)
		return err
	})
	harness.Check(t, consumer.Close())

	near.Provide("old", api.Remote{Address: addresses})
	near.Failing("queue:old", "in doubt")
	proxy.Heal()
	near.AwaitDepth("queue:old", 0)
	far.Send("queue:old", client.NewTextMessage("nothing else"))
	far.Listen("queue:old").Expect("decided", "nothing else")
}
