package bridge

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

const password = "a password for the far site"

// TestBridges runs its cases at once, between two single nodes. The far one has a user and TLS.
func TestBridges(t *testing.T) {
	t.Parallel()
	authority := harness.NewAuthority(t)
	certificate := authority.Issue("far")
	far := startSite(t, harness.Options{Nodes: 1, Config: fmt.Sprintf("[tls]\ncertificate = %q\nkey = %q\n", certificate.File, certificate.KeyFile)})
	call(far, api.CreateUser, api.NewUser{Name: "link", Roles: []string{"admin"}, Secret: api.Secret{Password: password}})
	far.user, far.password = "link", password
	near := startSite(t, harness.Options{Nodes: 1, Config: fmt.Sprintf(`
log_level = "debug"
[variables]
region = "eu"
[[provider]]
name = "far"
address = "mqssl://%[1]s/ssljms"
user = "link"
password = %[2]q
options = { "javax.net.ssl.trustStore" = %[3]q }
[[provider]]
name = "stomp"
protocol = "stomp"
address = "stomp+ssl://%[1]s"
user = "link"
password = %[2]q
options = { "javax.net.ssl.trustStore" = %[3]q }
`, far.address, password, authority.File)})
	far.provide("near", api.Remote{Address: near.address})

	t.Run("cases", func(t *testing.T) {
		for name, test := range map[string]func(*testing.T, site, site){
			"contents":         testContents,
			"several routes":   testSeveralRoutes,
			"variables":        testVariables,
			"topics":           testTopics,
			"loops":            testLoops,
			"dead remote":      testDeadRemote,
			"full target":      testFullTarget,
			"too large":        testTooLarge,
			"wrong password":   testWrongPassword,
			"cut at each step": testCutAtEachStep,
			"deleted":          testDeleted,
			"STOMP repeats":    testSTOMPRepeats,
			"rights":           testRights,
			"repointed":        testRepointed,
			"redriven":         testRedriven,
			"overruled":        testOverruled,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, near.in(t), far.in(t))
			})
		}
	})

	listed := harness.Run(t, "", "bridge", "list", "--address", near.address)
	_, metrics := harness.Get(near.address, api.MetricsPath)
	if !strings.Contains(listed.Stdout, "queue:fan_a@far,queue:fan_b@stomp,queue:fan_c") {
		t.Errorf("bridge list printed %+v", listed)
	}
	if want := `destination="queue:fan",direction="push"} 2500`; !strings.Contains(metrics, want) {
		t.Errorf("the metrics lack %s", want)
	}
	if strings.Contains(near.Nodes[0].Log()+listed.Stdout+metrics, password) {
		t.Error("the password was shown")
	}
}

func testContents(t *testing.T, near, far site) {
	for _, provider := range []string{"far", "stomp"} {
		out, there, back := "queue:out_"+provider, "queue:there_"+provider, "queue:back_"+provider
		near.create(out, "push_to="+there+"@"+provider)
		far.create("queue:further_"+provider, "pull_from="+there)
		near.create(back, "pull_from=queue:further_"+provider+"@"+provider)
		checkContents(t, near, out, back)
	}
}

// checkContents sends every kind of message, and compares what arrives.
func checkContents(t *testing.T, s site, out, back string) {
	table, err := client.NewMapMessage(map[string]client.Value{"n": client.LongValue(7)})
	check(t, err)
	stream, err := client.NewStreamMessage(client.StringValue("é"), client.BoolValue(true))
	check(t, err)
	session, in := s.session(client.AutoAck), s.listen(back)
	for i, sent := range []*client.Message{
		client.NewTextMessage("zwölf 十二"), client.NewBytesMessage([]byte{0, 255, 10}), table, stream,
		client.NewObjectMessage([]byte{0xAC, 0xED, 0, 5, 0x70}), {}, client.NewTextMessage(strings.Repeat("long ", 200_000)),
	} {
		sent.CorrelationID, sent.Type, sent.ReplyTo = "c:1", "order", client.Queue("replies")
		sent.Properties = client.Properties{
			"b": client.BoolValue(true), "y": client.ByteValue(-1), "h": client.ShortValue(2), "i": client.IntValue(3), "l": client.LongValue(1 << 40),
			"f": client.FloatValue(1.5), "d": client.DoubleValue(0.1), "s": client.StringValue("a:b\nc"),
		}
		id, err := session.Send(patient(t), destination(t, out), sent, client.WithPriority(7), client.WithTTL(time.Hour), client.WithCompression(i == 0))
		check(t, err)
		want, _ := sent.Body()
		got := in.expect(string(want))
		if left := time.Until(got.Expiration); got.Kind() != sent.Kind() || got.CorrelationID != "c:1" || got.Type != "order" ||
			got.ReplyTo != sent.ReplyTo || got.Priority != 7 || !got.Persistent || left < 50*time.Minute || left > 61*time.Minute {
			t.Errorf("a %v message arrived as %v, with %+v", sent.Kind(), got.Kind(), got)
		}
		sent.SetProperty(firstIDProperty, client.StringValue(id.String()))
		for name, value := range sent.Properties {
			if got.Properties[name] != value {
				t.Errorf("property %s of a %v message is %v, want %v", name, sent.Kind(), got.Properties[name], value)
			}
		}
	}
}

func testSeveralRoutes(t *testing.T, near, far site) {
	const count = 2500
	near.send("queue:fan", numbered(0, count)...)
	near.create("queue:fan", "push_to=queue:fan_a@far,queue:fan_b@stomp,queue:fan_c")
	far.listen("queue:fan_a").expectNumbers(0, count)
	far.listen("queue:fan_b").expectNumbers(0, count)
	near.listen("queue:fan_c").expectNumbers(0, count)
	near.awaitDepth("queue:fan", 0)
	if b := near.bridge("queue:fan", "to count", func(b api.Bridge) bool { return b.Forwarded == count }); b.ExactlyOnce || b.Node != "node0" {
		t.Errorf("the bridge is listed as %+v", b)
	}
}

func testVariables(t *testing.T, near, far site) {
	near.create("queue:routed", "push_to=topic:routed.${region}.${kind}@far", "dead_letter=queue:routed_dead")
	all := far.listen("topic:routed.>")
	own := with("own region", "kind", "b")
	own.SetProperty("region", client.StringValue("us"))
	bad := []string{"a,queue:b", "a@near", "*", ">", "a b", "a-b", ""}
	messages := []*client.Message{with("configured region", "kind", "a"), client.NewTextMessage("no kind")}
	for _, value := range bad {
		messages = append(messages, with(value, "kind", value))
	}
	near.send("queue:routed", append(messages, own)...)
	got := map[string]string{}
	for range 2 { // two topics have no order between them
		m := all.next()
		got[m.Destination.Name()], _ = m.Text()
	}
	if got["routed.eu.a"] != "configured region" || got["routed.us.b"] != "own region" {
		t.Errorf("the messages went to %v", got)
	}
	near.listen("queue:routed_dead").expect(append([]string{"no kind"}, bad...)...)
	b := near.bridge("queue:routed", "to count", func(b api.Bridge) bool { return b.Forwarded == 2 && b.Dead == uint64(1+len(bad)) })
	if !strings.Contains(b.LastError, "${kind}") {
		t.Errorf("the last error is %q", b.LastError)
	}

	near.create("queue:shifted", "pull_from=queue:shift.${shift}@far")
	near.bridge("queue:shifted", "to miss its variable", func(b api.Bridge) bool { return strings.Contains(b.LastError, "${shift} has no value") })
	in := near.listen("queue:shifted")
	for _, shift := range []string{"day", "night"} {
		far.send("queue:shift."+shift, client.NewTextMessage(shift))
		call(near, api.PutVariable, api.NewVariable{NameRef: api.NameRef{Name: "shift"}, Value: shift})
		in.expect(shift)
	}
}

func testTopics(t *testing.T, near, far site) {
	subscriptions := func(s site, topic string, want int) {
		t.Helper()
		harness.Eventually(t, fmt.Sprint(topic, " to have subscriptions: ", want), func() bool {
			return len(call(s, api.ListDestinations, api.DestinationQuery{Kind: "subscription", Topic: topic}).Items) == want
		})
	}
	remove := func(destination, key string) {
		call(near, api.ChangeSettings, api.SettingsChange{DestinationRef: ref(destination), Unset: []string{key}})
		harness.Eventually(t, "the bridge to go", func() bool { return len(near.bridges(destination)) == 0 })
	}
	line := newLine(t, far.address)
	line.cut()
	near.provide("news", api.Remote{Address: line.direct(), User: far.user, Password: password})
	near.create("topic:news", "push_to=topic:news_copy@news")
	subscriptions(near, "news", 1)
	here, there := near.listen("topic:news"), far.listen("topic:news_copy")
	near.send("topic:news", numbered(0, 50)...)
	here.expectNumbers(0, 50)
	line.heal()
	there.expectNumbers(0, 50)
	remove("topic:news", "push_to")
	subscriptions(near, "news", 1) // the listener's

	for _, provider := range []string{"news", "stomp"} {
		topic := "prices_" + provider
		far.create("topic:" + topic)
		near.create("queue:"+topic, "pull_from=topic:"+topic+"@"+provider)
		subscriptions(far, topic, 1)
		line.cut()
		far.send("topic:"+topic, numbered(0, 50)...)
		line.heal()
		near.listen("queue:"+topic).expectNumbers(0, 50)
		remove("queue:"+topic, "pull_from")
		subscriptions(far, topic, 0)
	}
}

func testLoops(t *testing.T, near, far site) {
	near.create("topic:chat", "push_to=topic:chat@far")
	far.create("topic:chat", "push_to=topic:chat@near")
	near.create("topic:mirror", "push_to=topic:mirror@stomp", "pull_from=topic:mirror@stomp")
	near.running("topic:chat")
	far.running("topic:chat")
	harness.Eventually(t, "both ends of the mirror to subscribe", func() bool {
		query := api.DestinationQuery{Kind: "subscription", Topic: "mirror"}
		return len(call(near, api.ListDestinations, query).Items) == 1 && len(call(far, api.ListDestinations, query).Items) == 1
	})
	for _, topic := range []string{"topic:chat", "topic:mirror"} {
		here, there := near.listen(topic), far.listen(topic)
		// An echo of one would come before the next.
		for i, from := range []site{near, far, near, far} {
			from.send(topic, numbered(i, i+1)...)
			here.expectNumbers(i, i+1)
			there.expectNumbers(i, i+1)
		}
		near.bridge(topic, "to count", func(b api.Bridge) bool { return b.Looped == 2 && b.Forwarded == 2 && b.Dead == 0 })
	}

	near.create("queue:ring", "push_to=queue:ring@far")
	far.create("queue:ring", "push_to=queue:ring@near", "dead_letter=queue:ring_dead")
	near.send("queue:ring", client.NewTextMessage("round"))
	far.listen("queue:ring_dead").expect("round")
	far.bridge("queue:ring", "to count", func(b api.Bridge) bool { return b.Looped == 1 && b.Dead == 1 })

	near.create("queue:yoyo", "push_to=queue:yoyo@far", "pull_from=queue:yoyo@far", "dead_letter=queue:yoyo_dead")
	near.send("queue:yoyo", client.NewTextMessage("back"))
	near.listen("queue:yoyo_dead").expect("back")
}

func testDeadRemote(t *testing.T, near, far site) {
	near.create("queue:patient", "push_to=queue:patient@later", "redelivery_limit=0")
	near.send("queue:patient", numbered(0, 100)...)
	near.bridge("queue:patient", "to miss its provider", func(b api.Bridge) bool { return b.LastError == `there is no provider "later"` })
	line := newLine(t, far.address)
	line.cut()
	near.provide("later", api.Remote{Address: line.direct(), User: far.user, Password: password})
	near.bridge("queue:patient", "to fail", func(b api.Bridge) bool {
		return b.State == api.BridgeRetrying && strings.Contains(b.LastError, line.addresses[0])
	})
	near.awaitDepth("queue:patient", 100)
	line.heal()
	far.listen("queue:patient").expectNumbers(0, 100)
	near.running("queue:patient")
	line.cut()
	near.bridge("queue:patient", "to notice while idle", func(b api.Bridge) bool { return b.State == api.BridgeRetrying })
}

// With redelivery_limit=0, one failure counted against a message would dead-letter it.
func testFullTarget(_ *testing.T, near, far site) {
	const count = 12
	far.create("queue:narrow_far", "max_depth=5")
	near.send("queue:wide_near", numbered(0, count)...)
	near.create("queue:wide_near", "push_to=queue:narrow_far@far", "redelivery_limit=0")
	far.create("queue:wide_far", "redelivery_limit=0")
	far.send("queue:wide_far", numbered(0, count)...)
	near.create("queue:narrow_near", "max_depth=5", "pull_from=queue:wide_far@far")
	far.awaitDepth("queue:narrow_far", 5)
	near.awaitDepth("queue:narrow_near", 5)
	for _, d := range []string{"queue:wide_near", "queue:narrow_near"} {
		near.bridge(d, "to find it full", func(b api.Bridge) bool { return b.State == api.BridgeRetrying && strings.Contains(b.LastError, "full") })
	}
	far.listen("queue:narrow_far").expectNumbers(0, count)
	near.listen("queue:narrow_near").expectNumbers(0, count)
}

func testTooLarge(t *testing.T, near, far site) {
	large := strings.Repeat("x", 2000)
	messages := []*client.Message{client.NewTextMessage("before"), client.NewTextMessage(large), client.NewTextMessage("after")}
	for _, provider := range []string{"far", "stomp"} {
		name := "queue:small_" + provider
		far.create(name, "max_message_size=1000")
		near.send(name, messages...)
		near.create(name, "push_to="+name+"@"+provider, "dead_letter="+name+"_dead", "redelivery_limit=1")
		far.listen(name).expect("before", "after")
		near.listen(name + "_dead").expect(large)
	}

	far.send("queue:tiny", messages...)
	near.create("queue:tiny", "max_message_size=1000", "pull_from=queue:tiny@far")
	near.listen("queue:tiny").expect("before", "after")
	dead := near.listen("queue:mq.sys.dmq").expect(large)
	if comment := dead.Properties["JMS_SUN_DMQ_UNDELIVERED_COMMENT"].String(); !strings.Contains(comment, "max_message_size") ||
		dead.Properties[state.OriginProperty].String() != "queue:tiny" {
		t.Errorf("the dead message has %v", dead.Properties)
	}
	far.awaitDepth("queue:tiny", 0)
}

func testDeleted(t *testing.T, near, _ site) {
	near.create("queue:brief", "push_to=queue:brief_out@far", "pull_from=queue:brief_in@far")
	for _, direction := range []string{api.BridgePush, api.BridgePull} {
		near.bridge("queue:brief", "to run", func(b api.Bridge) bool { return b.Direction == direction && b.State == api.BridgeRunning })
	}
	call(near, api.DeleteDestination, ref("queue:brief"))
	harness.Eventually(t, "the bridges to go", func() bool { return len(near.bridges("queue:brief")) == 0 })
	if left := call(near, api.ListDestinations, api.DestinationQuery{Search: api.Search{Search: "brief"}}).Items; len(left) > 0 {
		t.Errorf("a bridge brought back %+v", left)
	}
}

// A name that the provider refuses is the operator's to mend, and no message's fault.
func testRights(_ *testing.T, near, far site) {
	call(far, api.CreateUser, api.NewUser{Name: "partner", Roles: []string{"partner"}, Secret: api.Secret{Password: password}})
	far.create("queue:guarded", "roles=partner=read")
	near.provide("partner", api.Remote{Address: far.address, User: "partner", Password: password})
	near.create("queue:offered", "push_to=queue:guarded@partner", "redelivery_limit=0")
	near.create("queue:returned", "pull_from=queue:guarded@partner")
	near.send("queue:offered", client.NewTextMessage("allowed"))
	near.bridge("queue:offered", "to be refused", func(b api.Bridge) bool { return strings.Contains(b.LastError, "no right to write") })
	far.create("queue:guarded", "roles=partner=read+write")
	near.listen("queue:returned").expect("allowed")
}

func testWrongPassword(_ *testing.T, near, far site) {
	near.provide("locked", api.Remote{Address: near.address, User: "nobody", Password: password})
	near.create("queue:locked", "push_to=queue:unlocked@locked")
	near.send("queue:locked", client.NewTextMessage("waited"))
	near.bridge("queue:locked", "to be refused", func(b api.Bridge) bool { return strings.Contains(b.LastError, "login refused") })
	near.provide("locked", api.Remote{Address: far.address, User: far.user, Password: password})
	far.listen("queue:unlocked").expect("waited")
}
