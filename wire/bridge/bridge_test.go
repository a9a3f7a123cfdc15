package bridge

import (
	"fmt"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/bridgetest"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

func TestMain(m *testing.M) { harness.Main(m) }

type site = bridgetest.Site

func with(text, property, value string) *client.Message {
	m := client.NewTextMessage(text)
	m.SetProperty(property, client.StringValue(value))
	return m
}

const password = "a password for the far site"

// TestBridges runs its cases at once, between two single nodes. The far one has a user and TLS.
func TestBridges(t *testing.T) {
	t.Parallel()
	authority := harness.NewAuthority(t)
	certificate := authority.Issue("far")
	far := bridgetest.Start(t, harness.Options{Nodes: 1, Config: fmt.Sprintf("[tls]\ncertificate = %q\nkey = %q\n", certificate.File, certificate.KeyFile)})
	bridgetest.Call(far, api.CreateUser, api.NewUser{Name: "link", Roles: []string{"admin"}, Secret: api.Secret{Password: password}})
	far.User, far.Password = "link", password
	near := bridgetest.Start(t, harness.Options{Nodes: 1, Config: fmt.Sprintf(`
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
`, far.Address, password, authority.File)})
	far.Provide("near", api.Remote{Address: near.Address})

	t.Run("cases", func(t *testing.T) {
		for name, test := range map[string]func(*testing.T, site, site){
			"contents":            testContents,
			"several routes":      testSeveralRoutes,
			"variables":           testVariables,
			"topics":              testTopics,
			"loops":               testLoops,
			"dead remote":         testDeadRemote,
			"full target":         testFullTarget,
			"too large":           testTooLarge,
			"wrong password":      testWrongPassword,
			"cut at each step":    testCutAtEachStep,
			"deleted":             testDeleted,
			"STOMP repeats":       testSTOMPRepeats,
			"rights":              testRights,
			"repointed":           testRepointed,
			"redriven":            testRedriven,
			"overruled":           testOverruled,
			"topic moved":         testTopicMoved,
			"operator is refused": testOperatorIsRefused,
			"settled by hand":     testSettledByHand,
			"policy":              testPolicy,
			"given up":            testGivenUp,
			"removed local pull":  testRemovedLocalPull,
			"stalled":             testStalled,
			"STOMP refuses all":   testSTOMPRefusesAll,
			"foreign user":        testForeignUser,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, near.In(t), far.In(t))
			})
		}
	})

	listed := harness.Run(t, "", "bridge", "list", "--address", near.Address)
	_, metrics := harness.Get(near.Address, api.MetricsPath)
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
		near.Create(out, "push_to="+there+"@"+provider)
		far.Create("queue:further_"+provider, "pull_from="+there)
		near.Create(back, "pull_from=queue:further_"+provider+"@"+provider)
		bridgetest.CheckContents(t, near, out, back)
	}
}

func testSeveralRoutes(t *testing.T, near, far site) {
	const count = 2500
	near.Send("queue:fan", bridgetest.Numbered(0, count)...)
	near.Create("queue:fan", "push_to=queue:fan_a@far,queue:fan_b@stomp,queue:fan_c")
	far.Listen("queue:fan_a").ExpectNumbers(0, count)
	far.Listen("queue:fan_b").ExpectNumbers(0, count)
	near.Listen("queue:fan_c").ExpectNumbers(0, count)
	near.AwaitDepth("queue:fan", 0)
	if b := near.Bridge("queue:fan", "to count", func(b api.Bridge) bool { return b.Forwarded == count }); b.ExactlyOnce || b.Node != "node0" {
		t.Errorf("the bridge is listed as %+v", b)
	}
}

func testVariables(t *testing.T, near, far site) {
	near.Create("queue:routed", "push_to=topic:routed.${region}.${kind}@far", "dead_letter=queue:routed_dead")
	all := far.Listen("topic:routed.>")
	own := with("own region", "kind", "b")
	own.SetProperty("region", client.StringValue("us"))
	bad := []string{"a,queue:b", "a@near", "*", ">", "a b", "a/b", ""}
	messages := []*client.Message{with("configured region", "kind", "a"), client.NewTextMessage("no kind")}
	for _, value := range bad {
		messages = append(messages, with(value, "kind", value))
	}
	near.Send("queue:routed", append(messages, own)...)
	got := map[string]string{}
	for range 2 { // two topics have no order between them
		m := all.Next()
		got[m.Destination.Name()], _ = m.Text()
	}
	if got["routed.eu.a"] != "configured region" || got["routed.us.b"] != "own region" {
		t.Errorf("the messages went to %v", got)
	}
	near.Listen("queue:routed_dead").Expect(append([]string{"no kind"}, bad...)...)
	b := near.Bridge("queue:routed", "to count", func(b api.Bridge) bool { return b.Forwarded == 2 && b.Dead == uint64(1+len(bad)) })
	if !strings.Contains(b.LastError, "${kind}") {
		t.Errorf("the last error is %q", b.LastError)
	}

	near.Create("queue:shifted", "pull_from=queue:shift.${shift}@far")
	near.Bridge("queue:shifted", "to miss its variable", func(b api.Bridge) bool { return strings.Contains(b.LastError, "${shift} has no value") })
	in := near.Listen("queue:shifted")
	for _, shift := range []string{"day", "night"} {
		far.Send("queue:shift."+shift, client.NewTextMessage(shift))
		bridgetest.Call(near, api.PutVariable, api.NewVariable{NameRef: api.NameRef{Name: "shift"}, Value: shift})
		in.Expect(shift)
	}
}

func testTopics(t *testing.T, near, far site) {
	subscriptions := func(s site, topic string, want int) {
		t.Helper()
		wait.For(t, fmt.Sprint(topic, " to have subscriptions: ", want), func() bool {
			return len(subscriptionsOf(s, topic)) == want
		})
	}
	remove := func(destination, key string) {
		near.Unset(destination, key)
		near.AwaitNoBridge(destination)
	}
	proxy := bridgetest.NewProxy(t, far.Address)
	proxy.Cut()
	near.Provide("news", api.Remote{Address: proxy.Direct(), User: far.User, Password: password})
	near.Create("topic:news", "push_to=topic:news_copy@news")
	subscriptions(near, "news", 1)
	here, there := near.Listen("topic:news"), far.Listen("topic:news_copy")
	near.Send("topic:news", bridgetest.Numbered(0, 50)...)
	here.ExpectNumbers(0, 50)
	proxy.Heal()
	there.ExpectNumbers(0, 50)
	remove("topic:news", "push_to")
	subscriptions(near, "news", 1) // the listener's

	for _, provider := range []string{"news", "stomp"} {
		topic := "prices_" + provider
		far.Create("topic:" + topic)
		near.Create("queue:"+topic, "pull_from=topic:"+topic+"@"+provider)
		subscriptions(far, topic, 1)
		proxy.Cut()
		far.Send("topic:"+topic, bridgetest.Numbered(0, 50)...)
		proxy.Heal()
		near.Listen("queue:"+topic).ExpectNumbers(0, 50)
		remove("queue:"+topic, "pull_from")
		subscriptions(far, topic, 0)
	}
}

func testLoops(t *testing.T, near, far site) {
	near.Create("topic:chat", "push_to=topic:chat@far")
	far.Create("topic:chat", "push_to=topic:chat@near")
	far.Provide("near_stomp", api.Remote{Protocol: api.STOMP, Address: near.Address})
	near.Create("topic:echo", "push_to=topic:echo@stomp")
	far.Create("topic:echo", "push_to=topic:echo@near_stomp")
	near.Create("topic:mirror", "push_to=topic:mirror@stomp", "pull_from=topic:mirror@stomp")
	near.Running("topic:chat")
	far.Running("topic:chat")
	wait.For(t, "both ends of the mirror to subscribe", func() bool {
		return len(subscriptionsOf(near, "mirror")) == 1 && len(subscriptionsOf(far, "mirror")) == 1
	})
	for _, topic := range []string{"topic:chat", "topic:mirror", "topic:echo"} {
		here, there := near.Listen(topic), far.Listen(topic)
		// An echo of one would come before the next.
		for i, from := range []site{near, far, near, far} {
			from.Send(topic, bridgetest.Numbered(i, i+1)...)
			here.ExpectNumbers(i, i+1)
			there.ExpectNumbers(i, i+1)
		}
		near.Bridge(topic, "to count", func(b api.Bridge) bool { return b.Looped == 2 && b.Forwarded == 2 && b.Dead == 0 })
	}

	near.Create("queue:ring", "push_to=queue:ring@far")
	far.Create("queue:ring", "push_to=queue:ring@near", "dead_letter=queue:ring_dead")
	near.Send("queue:ring", client.NewTextMessage("round"))
	far.Listen("queue:ring_dead").Expect("round")
	far.Bridge("queue:ring", "to count", func(b api.Bridge) bool { return b.Looped == 1 && b.Dead == 1 })

	near.Create("queue:yoyo", "push_to=queue:yoyo@far", "pull_from=queue:yoyo@far", "dead_letter=queue:yoyo_dead")
	near.Send("queue:yoyo", client.NewTextMessage("back"))
	near.Listen("queue:yoyo_dead").Expect("back")
}

func testDeadRemote(t *testing.T, near, far site) {
	near.Create("queue:patient", "push_to=queue:patient@later", "redelivery_limit=0")
	near.Send("queue:patient", bridgetest.Numbered(0, 100)...)
	near.Bridge("queue:patient", "to miss its provider", func(b api.Bridge) bool { return b.LastError == `there is no provider "later"` })
	proxy := bridgetest.NewProxy(t, far.Address)
	proxy.Cut()
	near.Provide("later", api.Remote{Address: proxy.Direct(), User: far.User, Password: password})
	near.Bridge("queue:patient", "to fail", func(b api.Bridge) bool {
		return b.State == api.BridgeRetrying && strings.Contains(b.LastError, proxy.Addresses[0])
	})
	near.AwaitDepth("queue:patient", 100)
	proxy.Heal()
	far.Listen("queue:patient").ExpectNumbers(0, 100)
	near.Running("queue:patient")
	proxy.Cut()
	near.Bridge("queue:patient", "to notice while idle", func(b api.Bridge) bool { return b.State == api.BridgeRetrying })
}

// With redelivery_limit=0, one failure counted against a message would dead-letter it.
func testFullTarget(_ *testing.T, near, far site) {
	const count = 12
	far.Create("queue:narrow_far", "max_depth=5")
	near.Send("queue:wide_near", bridgetest.Numbered(0, count)...)
	near.Create("queue:wide_near", "push_to=queue:narrow_far@far", "redelivery_limit=0")
	far.Create("queue:wide_far", "redelivery_limit=0")
	far.Send("queue:wide_far", bridgetest.Numbered(0, count)...)
	near.Create("queue:narrow_near", "max_depth=5", "pull_from=queue:wide_far@far")
	far.AwaitDepth("queue:narrow_far", 5)
	near.AwaitDepth("queue:narrow_near", 5)
	for _, d := range []string{"queue:wide_near", "queue:narrow_near"} {
		near.Bridge(d, "to find it full", func(b api.Bridge) bool { return b.State == api.BridgeRetrying && strings.Contains(b.LastError, "full") })
	}
	far.Listen("queue:narrow_far").ExpectNumbers(0, count)
	near.Listen("queue:narrow_near").ExpectNumbers(0, count)
}

func testTooLarge(t *testing.T, near, far site) {
	large := strings.Repeat("x", 2000)
	messages := []*client.Message{client.NewTextMessage("before"), client.NewTextMessage(large), client.NewTextMessage("after")}
	for _, provider := range []string{"far", "stomp"} {
		name := "queue:small_" + provider
		far.Create(name, "max_message_size=1000")
		near.Send(name, messages...)
		near.Create(name, "push_to="+name+"@"+provider, "dead_letter="+name+"_dead", "redelivery_limit=1")
		far.Listen(name).Expect("before", "after")
		near.Listen(name + "_dead").Expect(large)
	}

	far.Send("queue:tiny", messages...)
	near.Create("queue:tiny", "max_message_size=1000", "pull_from=queue:tiny@far")
	near.Listen("queue:tiny").Expect("before", "after")
	dead := near.Listen("queue:mq.sys.dmq").Expect(large)
	if comment := dead.Properties["JMS_SUN_DMQ_UNDELIVERED_COMMENT"].String(); !strings.Contains(comment, "max_message_size") ||
		dead.Properties[state.OriginProperty].String() != "queue:tiny" {
		t.Errorf("the dead message has %v", dead.Properties)
	}
	far.AwaitDepth("queue:tiny", 0)
}

func testDeleted(t *testing.T, near, _ site) {
	near.Create("queue:brief", "push_to=queue:brief_out@far", "pull_from=queue:brief_in@far")
	for _, direction := range []string{api.BridgePush, api.BridgePull} {
		near.Bridge("queue:brief", "to run", func(b api.Bridge) bool { return b.Direction == direction && b.State == api.BridgeRunning })
	}
	bridgetest.Call(near, api.DeleteDestination, bridgetest.Ref("queue:brief"))
	near.AwaitNoBridge("queue:brief")
	if left := bridgetest.Call(near, api.ListDestinations, api.DestinationQuery{Search: api.Search{Search: "brief"}}).Items; len(left) > 0 {
		t.Errorf("a bridge brought back %+v", left)
	}
}

// A destination that the provider refuses is an error of configuration, and dead-letters no message.
func testRights(_ *testing.T, near, far site) {
	bridgetest.Call(far, api.CreateUser, api.NewUser{Name: "partner", Roles: []string{"partner"}, Secret: api.Secret{Password: password}})
	far.Create("queue:guarded", "roles=partner=read")
	near.Provide("partner", api.Remote{Address: far.Address, User: "partner", Password: password})
	near.Create("queue:offered", "push_to=queue:guarded@partner", "redelivery_limit=0")
	near.Create("queue:returned", "pull_from=queue:guarded@partner")
	near.Send("queue:offered", client.NewTextMessage("allowed"))
	near.Bridge("queue:offered", "to be refused", func(b api.Bridge) bool { return strings.Contains(b.LastError, "no right to write") })
	far.Create("queue:guarded", "roles=partner=read+write")
	near.Listen("queue:returned").Expect("allowed")
}

func testWrongPassword(_ *testing.T, near, far site) {
	near.Provide("locked", api.Remote{Address: near.Address, User: "nobody", Password: password})
	near.Create("queue:locked", "push_to=queue:unlocked@locked")
	near.Send("queue:locked", client.NewTextMessage("waited"))
	near.Bridge("queue:locked", "to be refused", func(b api.Bridge) bool { return strings.Contains(b.LastError, "login refused") })
	near.Provide("locked", api.Remote{Address: far.Address, User: far.User, Password: password})
	far.Listen("queue:unlocked").Expect("waited")
}
