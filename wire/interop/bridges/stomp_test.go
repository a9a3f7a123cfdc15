//go:build interop && linux

package bridges

import (
	"bytes"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/bridgetest"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

// pair is a node of Quorate whose provider "far" is another broker's STOMP, with no option set.
type pair struct {
	near bridgetest.Site
	far  *broker
	app  application
}

type cases map[string]func(*testing.T, pair)

// run tries what every broker must do, and a broker's own cases, all at once. The kills come after those.
func run(t *testing.T, far *broker, app application, own cases) {
	p := pair{near: bridgetest.Start(t, harness.Options{Nodes: 1}), far: far, app: app}
	p.near.Provide("far", api.Remote{Protocol: api.STOMP, Address: far.stomp})
	own["push"], own["pull"], own["there and back"], own["removed topic"] = testPush, testPull, testThereAndBack, testRemovedTopic
	t.Run("cases", func(t *testing.T) {
		for name, test := range own {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, pair{p.near.In(t), far, app})
			})
		}
	})
	t.Run("kills", func(t *testing.T) { testKills(t, pair{p.near.In(t), far, app}) })
}

func TestActiveMQ(t *testing.T) {
	t.Parallel()
	far := startEmbedded(t, "activemq")
	run(t, far, jmsDriver(far.native), cases{"dropped bodies": testDroppedBodies, "empty bodies": testEmptyBodies})
}

func TestArtemis(t *testing.T) {
	t.Parallel()
	far := startEmbedded(t, "artemis")
	far.retriesIncomplete = true
	run(t, far, jmsDriver(far.native), cases{"withheld stream": testWithheldStream, "dropped bodies": testDroppedBodies, "empty bodies": testEmptyBodies})
}

func TestRabbitMQ(t *testing.T) {
	t.Parallel()
	far := startRabbitMQ(t)
	run(t, far, rabbitClient(far.native), cases{
		"quorum queue": testQuorumQueue, "properties that RabbitMQ obeys": testRabbitProperties, "too large": testTooLarge, "full queue": testFullQueue,
	})
}

func TestOpenMQOverSTOMP(t *testing.T) {
	t.Parallel()
	far := startOpenMQ(t)
	app := openMQClient(direct(far.native))
	run(t, far, app, cases{"unsupported body": testUnsupportedBody})
	// OpenMQ keeps such a message from all consumers until it restarts, as it has by now.
	if kind := app.receive(t, "queue:unsupported", 1)[0].Get("kind"); kind != "map" {
		t.Errorf("OpenMQ has a message of kind %q in place of the map", kind)
	}
}

func checkRich(t *testing.T, got url.Values, kind, body string) {
	t.Helper()
	for name, want := range map[string]string{
		"kind": kind, "body": body, "priority": "7", "persistent": "true", "correlation-id": "c:1", "type": "order", "reply-to": "/queue/replies", "region": "eu",
	} {
		if got.Get(name) != want {
			t.Errorf("the %s of a %s message is %q, want %q", name, kind, got.Get(name), want)
		}
	}
	expires, _ := strconv.ParseInt(got.Get("expires"), 10, 64)
	if left := time.Until(time.UnixMilli(expires)); left < 50*time.Minute || left > 61*time.Minute {
		t.Errorf("a %s message that had an hour to live has %v", kind, left)
	}
}

var samples = [][2]string{{"text", "zwölf 十二"}, {"bytes", "a\x00b\n"}}

func testPush(t *testing.T, p pair) {
	p.app.subscribe(t, "topic:published")
	for _, name := range []string{"queue:pushed", "topic:published"} {
		p.near.Create(name, "push_to="+name+"@far")
		for _, sample := range samples {
			sendRich(t, p.near.Session(client.AutoAck), name, sample[0], sample[1])
			checkRich(t, p.app.receive(t, name, 1)[0], sample[0], sample[1])
		}
		p.checkNoFailure(t, name)
	}
}

func (p pair) checkNoFailure(t *testing.T, destination string) {
	t.Helper()
	if b := p.near.Bridges(destination)[0]; b.Failures > 0 || b.State != api.BridgeRunning {
		t.Errorf("a bridge failed without cause: %+v", b)
	}
}

func testPull(t *testing.T, p pair) {
	for _, name := range []string{"queue:pulled", "topic:followed"} {
		p.near.Create(name, "pull_from="+name+"@far")
		p.near.Running(name)
		in := p.near.Listen(name)
		for _, sample := range samples {
			p.app.send(t, name, sample[0], sample[1])
			kind := sample[0]
			if _, openMQ := p.app.(openMQClient); openMQ { // its STOMP does not say which of the two a body is
				kind = "bytes"
			}
			checkRich(t, describe(in.Next()), kind, sample[1])
		}
		p.checkNoFailure(t, name)
	}
}

func testThereAndBack(t *testing.T, p pair) {
	p.near.Create("queue:out", "push_to=queue:there@far")
	p.near.Create("queue:back", "pull_from=queue:there@far")
	bridgetest.CheckContents(t, p.near, "queue:out", "queue:back")
	named := client.NewTextMessage("a NUL: \x00, and more")
	named.SetProperty("trace-id", client.StringValue("7"))
	p.near.Send("queue:out", named)
	if got := p.near.Listen("queue:back").Expect("a NUL: \x00, and more"); got.Kind() != client.TextBody || got.Properties["trace-id"].String() != "7" {
		t.Errorf("it came back as %+v", got)
	}
}

// What the subscription has collected crosses before it is deleted.
func testRemovedTopic(t *testing.T, p pair) {
	proxy := bridgetest.NewProxy(t, p.far.stomp)
	p.near.Provide("removed", api.Remote{Protocol: api.STOMP, Address: proxy.Addresses[0]})
	p.near.Create("queue:removed", "pull_from=topic:removed@removed")
	p.near.Running("queue:removed")
	proxy.Cut()
	p.near.Failing("queue:removed", proxy.Addresses[0])
	p.app.send(t, "topic:removed", "text", numbers(0, 20)...)
	p.near.Unset("queue:removed", "pull_from")
	proxy.Heal()
	in := p.near.Listen("queue:removed")
	in.ExpectNumbers(0, 20)
	p.near.AwaitNoBridge("queue:removed")

	p.app.send(t, "topic:removed", "text", "with no subscription")
	p.near.Create("queue:removed", "pull_from=topic:removed@removed")
	p.near.Running("queue:removed")
	p.app.send(t, "topic:removed", "text", "with a new one")
	in.Expect("with a new one")
}

func numbers(first, end int) (bodies []string) {
	for i := first; i < end; i++ {
		bodies = append(bodies, strconv.Itoa(i))
	}
	return bodies
}

// expectAtLeastOnce requires every number below end. take returns the next bodies, and no more than asked for.
func expectAtLeastOnce(t *testing.T, end int, take func(count int) []string) {
	t.Helper()
	for missing := numbers(0, end); len(missing) > 0; {
		for _, body := range take(len(missing)) {
			if n, err := strconv.Atoi(body); err != nil || n >= end {
				t.Fatalf("%q was never sent", body)
			}
			missing = slices.DeleteFunc(missing, func(wanted string) bool { return wanted == body })
		}
	}
}

// testKills kills the far broker while a push and two pulls each have a batch under way, and then this node.
func testKills(t *testing.T, p pair) {
	const each = 100
	routes := map[string]string{"queue:k_out": "push_to=queue:k_out", "queue:k_in": "pull_from=queue:k_in", "queue:k_news": "pull_from=topic:k_news"}
	proxies := map[string]*bridgetest.Proxy{}
	for name, route := range routes {
		proxies[name] = bridgetest.NewProxy(t, p.far.stomp)
		provider := strings.TrimPrefix(name, "queue:")
		p.near.Provide(provider, api.Remote{Protocol: api.STOMP, Address: proxies[name].Addresses[0]})
		p.near.Create(name, route+"@"+provider, "redelivery_limit=0")
	}
	publish := func(round int) {
		p.app.send(t, "queue:k_in", "text", numbers(round*each, (round+1)*each)...)
		p.app.send(t, "topic:k_news", "text", numbers(round*each, (round+1)*each)...)
	}
	node := p.near.Nodes[0]
	for round, kill := range []func(){
		func() { p.far.kill(); p.far.start(); publish(1) },
		func() {
			node.Kill()
			publish(3)
			if _, openMQ := p.app.(openMQClient); openMQ { // it may keep a broken STOMP connection's client ID and messages until it restarts
				p.far.kill()
				p.far.start()
			}
			node.Restart()
		},
	} {
		for name, proxy := range proxies {
			p.near.Running(name)
			proxy.Tap(func(data []byte) bool {
				return !bytes.Contains(data, []byte("ACK\n")) && !bytes.Contains(data, []byte("\n\n"+strconv.Itoa(2*round*each+each/2)+"\x00"))
			})
		}
		p.near.Send("queue:k_out", bridgetest.Numbered(2*round*each, 2*(round+1)*each)...)
		publish(2 * round)
		for _, proxy := range proxies {
			proxy.AwaitCut(t)
		}
		kill()
		for _, proxy := range proxies {
			proxy.Heal()
		}
		for _, name := range []string{"queue:k_in", "queue:k_news"} {
			p.near.Running(name)
		}
		p.near.AwaitDepth("queue:k_out", 0)
	}
	expectAtLeastOnce(t, 4*each, func(count int) (bodies []string) {
		// OpenMQ allows no more in a transaction.
		for _, m := range p.app.receive(t, "queue:k_out", min(count, 100)) {
			bodies = append(bodies, m.Get("body"))
		}
		return bodies
	})
	for _, name := range []string{"queue:k_in", "queue:k_news"} {
		in := p.near.Listen(name)
		expectAtLeastOnce(t, 4*each, func(int) []string { return []string{describe(in.Next()).Get("body")} })
	}
}

// stopAtSecond pulls a queue that has a text and then a message that cannot arrive whole.
func (p pair) stopAtSecond(t *testing.T, queue string, tries uint64) {
	t.Helper()
	p.near.Create(queue, "pull_from="+queue+"@far")
	p.near.Failing(queue, "did not arrive whole")
	if b := p.near.Bridge(queue, "to try again", func(b api.Bridge) bool { return b.Failures >= tries }); b.State != api.BridgeRetrying {
		t.Errorf("a bridge that moves nothing is listed as %+v", b)
	}
	p.near.Unset(queue, "pull_from")
	p.near.AwaitNoBridge(queue)
	if depth := bridgetest.Call(p.near, api.GetDestination, bridgetest.Ref(queue)).Depth; depth > 1 {
		t.Errorf("%d messages were stored", depth)
	}
}

func testDroppedBodies(t *testing.T, p pair) {
	for name, sample := range map[string][2]string{
		"map": {"map", "a"}, "larger_map": {"map", "a,b,c,d"}, "object": {"object", "a"},
		"stream": {"stream", "2,abc"}, "nul": {"text", "cut\x00short"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, queue := pair{p.near.In(t), p.far, p.app}, "queue:dropped_"+name
			p.app.send(t, queue, "text", "before")
			p.app.send(t, queue, sample[0], sample[1])
			p.app.send(t, queue, "text", "after")
			tries := uint64(1)
			if name == "map" && p.far.retriesIncomplete { // Artemis gives a message up after ten deliveries
				tries = 12
			}
			p.stopAtSecond(t, queue, tries)
			p.near.Listen(queue).Expect("before")
			p.awaitFarDepth(t, queue, "2")
		})
	}
}

// Artemis sends no frame for a stream that it cannot read as text. The ACKs of later messages must not cover it.
func testWithheldStream(t *testing.T, p pair) {
	p.app.send(t, "queue:withheld", "stream", "abc")
	p.app.send(t, "queue:withheld", "text", "after")
	p.near.Create("queue:withheld", "pull_from=queue:withheld@far")
	p.near.Listen("queue:withheld").Expect("after")
	p.near.Unset("queue:withheld", "pull_from")
	p.awaitFarDepth(t, "queue:withheld", "1")
}

func (p pair) awaitFarDepth(t *testing.T, queue, want string) {
	t.Helper()
	wait.For(t, "the broker to hold "+want, func() bool { return p.app.(jmsDriver).ask(t, "depth", queue)[0].Get("depth") == want })
}

func testEmptyBodies(t *testing.T, p pair) {
	p.near.Provide("trusted", api.Remote{Protocol: api.STOMP, Address: p.far.stomp, Options: map[string]string{"stomp.acceptEmptyBodies": "true"}})
	p.app.send(t, "queue:empty", "text", "", "next")
	p.near.Create("queue:empty", "pull_from=queue:empty@trusted")
	p.near.Listen("queue:empty").Expect("", "next")
}

func testUnsupportedBody(t *testing.T, p pair) {
	p.app.send(t, "queue:unsupported", "map", "a")
	p.near.Create("queue:unsupported", "pull_from=queue:unsupported@far")
	if b := p.near.Bridge("queue:unsupported", "to say why", func(b api.Bridge) bool { return strings.Contains(b.LastError, "not supported") }); b.Forwarded > 0 {
		t.Errorf("the bridge has stored something: %+v", b)
	}
	p.near.Unset("queue:unsupported", "pull_from")
	p.near.AwaitNoBridge("queue:unsupported")
}

// STOMP declares a queue as it uses it, which RabbitMQ refuses if the queue has arguments.
func testQuorumQueue(t *testing.T, p pair) {
	p.app.(rabbitClient).declare(t, "queue:quorum", "x-queue-type", "quorum")
	p.near.Create("queue:to_quorum", "push_to=queue:quorum@far")
	p.near.Create("queue:from_quorum", "pull_from=queue:quorum@far")
	p.near.Send("queue:to_quorum", bridgetest.Numbered(0, 200)...)
	p.near.Listen("queue:from_quorum").ExpectNumbers(0, 200)
}

// RabbitMQ closes the connection without saying which message was too large, and gives a message a new ID at each delivery.
func testTooLarge(t *testing.T, p pair) {
	large := strings.Repeat("x", rabbitMessageSize+1)
	p.near.Send("queue:large_out", client.NewTextMessage(large), client.NewTextMessage("after"))
	p.near.Create("queue:large_out", "push_to=queue:large_out@far", "dead_letter=queue:large_dead")
	dead := p.near.Listen("queue:large_dead")
	dead.Expect(large)
	if got := p.app.receive(t, "queue:large_out", 1)[0].Get("body"); got != "after" {
		t.Errorf("RabbitMQ has %.40q", got)
	}
	p.app.send(t, "queue:large_in", "text", large[:2000], "after")
	p.near.Create("queue:large_in", "pull_from=queue:large_in@far", "max_message_size=1000", "dead_letter=queue:large_dead")
	dead.Expect(large[:2000])
	p.near.Listen("queue:large_in").Expect("after")
}

// The queue's policy is in rabbitmq/definitions.json.
func testFullQueue(t *testing.T, p pair) {
	p.near.Send("queue:narrow", bridgetest.Numbered(0, 8)...)
	p.near.Create("queue:narrow", "push_to=queue:narrow@far", "redelivery_limit=0")
	p.near.Bridge("queue:narrow", "to find it full", func(b api.Bridge) bool { return b.LastError != "" })
	expectAtLeastOnce(t, 8, func(int) []string { return []string{p.app.receive(t, "queue:narrow", 1)[0].Get("body")} })
}

func testRabbitProperties(t *testing.T, p pair) {
	p.near.Create("queue:odd_out", "push_to=queue:odd@far")
	p.near.Create("queue:odd_back", "pull_from=queue:odd@far")
	sent := client.NewTextMessage("odd")
	sent.Properties = client.Properties{
		"durable": client.BoolValue(false), "exclusive": client.StringValue("true"), "expiration": client.StringValue("next May"),
	}
	_, err := p.near.Session(client.AutoAck).Send(wait.Context(t), client.Queue("odd_out"), sent, client.WithPersistence(false))
	harness.Check(t, err)
	got := p.near.Listen("queue:odd_back").Expect("odd")
	for name, want := range sent.Properties {
		if got.Properties[name] != want || got.Persistent {
			t.Errorf("it came back as %+v", got)
		}
	}
	p.checkNoFailure(t, "queue:odd_out")
}
