package bridge

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/bridgetest"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

var (
	seed         = flag.Uint64("bridge.seed", 1, "chooses the steps at which TestFailover cuts the network")
	messageCount = flag.Int("bridge.messages", 5000, "how many messages cross each way in TestFailover")
	rounds       = flag.Int("bridge.rounds", 1, "how often TestFailover goes through its faults")
)

func testCutAtEachStep(t *testing.T, near, far site) {
	bridgetest.CutAtEachStep(t, near, far, far.Address, "stepped")
}

// Lost acknowledgements repeat messages, which a duplicate key can remove.
func testSTOMPRepeats(t *testing.T, near, far site) {
	proxy := bridgetest.NewProxy(t, far.Address)
	proxy.Tap(func(data []byte) bool { return !bytes.HasPrefix(data, []byte("ACK\n")) })
	near.Provide("lossy", api.Remote{Protocol: api.STOMP, Address: proxy.Addresses[0], User: far.User, Password: password})
	far.Send("queue:repeated", bridgetest.Numbered(0, 10)...)
	near.Create("queue:repeated", "pull_from=queue:repeated@lossy", "duplicate_key="+firstIDProperty)
	proxy.AwaitCut(t)
	proxy.Heal()
	far.Send("queue:repeated", bridgetest.Numbered(10, 11)...)
	near.Listen("queue:repeated").ExpectNumbers(0, 11)
	far.AwaitDepth("queue:repeated", 0)
	near.Bridge("queue:repeated", "to have repeated some", func(b api.Bridge) bool { return b.Forwarded > 11 })
}

func testRepointed(t *testing.T, near, far site) {
	proxy := bridgetest.NewProxy(t, far.Address)
	proxy.CutAt(packet.CommitTransaction)
	near.Provide("moved", api.Remote{Address: proxy.Direct(), User: far.User, Password: password})
	near.Create("queue:moved", "push_to=queue:moved_there@moved")
	near.Send("queue:moved", client.NewTextMessage("decided"))
	proxy.AwaitCut(t)
	near.Provide("moved", api.Remote{Address: near.Address})
	near.Bridge("queue:moved", "to miss its branch", func(b api.Bridge) bool { return strings.Contains(b.LastError, "in doubt") })
	near.Provide("moved", api.Remote{Address: far.Address, User: far.User, Password: password})
	near.Send("queue:moved", client.NewTextMessage("next"))
	far.Listen("queue:moved_there").Expect("decided", "next")
}

// A target that takes nothing, and does not say so, must not leave the bridge looking well.
func testStalled(_ *testing.T, near, far site) {
	far.Create("queue:blocked", "max_depth=1", "when_full=block")
	far.Send("queue:blocked", bridgetest.Numbered(0, 1)...)
	near.Create("queue:blocked", "push_to=queue:blocked@stomp")
	near.Running("queue:blocked")
	near.Send("queue:blocked", bridgetest.Numbered(1, 2)...)
	near.Bridge("queue:blocked", "to stall", func(b api.Bridge) bool { return b.State == api.BridgeStalled })
	far.Listen("queue:blocked").ExpectNumbers(0, 2)
	near.Running("queue:blocked")
}

// An ERROR for a destination that is full, or takes nothing from this user, is no message's fault.
func testSTOMPRefusesAll(t *testing.T, near, far site) {
	bridgetest.Call(far, api.CreateUser, api.NewUser{Name: "limited", Roles: []string{"limited"}, Secret: api.Secret{Password: password}})
	near.Provide("limited", api.Remote{Protocol: api.STOMP, Address: far.Address, User: "limited", Password: password})
	far.Create("queue:closed", "roles=limited=read")
	far.Create("queue:crowded", "roles=limited=write", "max_depth=1")
	for _, queue := range []string{"queue:closed", "queue:crowded"} {
		near.Send(queue, bridgetest.Numbered(0, 3)...)
		near.Create(queue, "push_to="+queue+"@limited", "redelivery_limit=0")
		if b := near.Bridge(queue, "to try again", func(b api.Bridge) bool { return b.Failures >= 5 }); b.State != api.BridgeRetrying {
			t.Errorf("a bridge that moves nothing is listed as %+v", b)
		}
		far.Create(queue, "roles=limited=write")
		far.Listen(queue).ExpectNumbers(0, 3)
	}
}

func testForeignUser(t *testing.T, near, far site) {
	far.Send("queue:signed", with("signed", userProperty, "link"))
	near.Create("queue:signed", "pull_from=queue:signed@far")
	if user := near.Listen("queue:signed").Expect("signed").Properties[userProperty].String(); user != "far:link" {
		t.Errorf("a user of the provider arrives as %q", user)
	}
}

// TestFailover pushes one queue and pulls another between two clusters, and injects faults while batches are in
// progress.
func TestFailover(t *testing.T) {
	t.Parallel()
	options := harness.Options{Config: "partitions = 2\nsession_lease = \"5s\"\nlog_level = \"debug\"\n"}
	near, far := bridgetest.Start(t, options), bridgetest.Start(t, options)
	proxy := bridgetest.NewProxy(t, strings.Split(far.Address, ",")...)
	near.Provide("far", api.Remote{Address: proxy.Direct()})
	far.Create("queue:out")
	far.Create("queue:in", "redelivery_limit=unlimited")
	near.Create("queue:out", "push_to=queue:out@far", "redelivery_limit=0")
	near.Create("queue:in", "pull_from=queue:in@far")

	// Each fault comes while the proxy is cut, with a batch left at some step of XA, or just after it is back.
	var restore func()
	kill := func(n *harness.Node) { n.Kill(); restore = n.Restart }
	faults := []func(){
		func() { kill(near.LeaderOf("out")); proxy.Heal() },
		func() { proxy.Heal(); kill(far.LeaderOf("out")) },
		func() { proxy.Heal(); kill(near.LeaderOf("in")) },
		func() { kill(far.LeaderOf("in")); proxy.Heal() },
	}
	t.Logf("seed %d", *seed)
	random := rand.New(rand.NewPCG(*seed, 0))
	total, stages := *messageCount, *rounds*len(faults)+1
	pushed, pulled := far.Listen("queue:out"), near.Listen("queue:in")
	began, seen, disorder := time.Now(), make([]bool, total), 0
	for stage := range stages {
		first, end := stage*total/stages, (stage+1)*total/stages
		restore = func() {}
		var frozen *harness.Node
		if stage < stages-1 {
			proxy.CutAt(bridgetest.XASteps[random.IntN(len(bridgetest.XASteps))])
		} else { // the old leader keeps its sockets, and wakes up after its successor has begun
			frozen = near.LeaderOf("in")
			near.Bridge("queue:in", "to run on its leader", func(b api.Bridge) bool { return b.State == api.BridgeRunning })
			frozen.Pause()
			near.Address = near.Others(frozen)[0].Address
		}
		near.Send("queue:out", bridgetest.Numbered(first, end)...)
		far.Send("queue:in", bridgetest.Numbered(first, end)...)
		if frozen == nil {
			proxy.AwaitCut(t)
			faults[stage%len(faults)]()
		}
		for i := first; i < end; i++ {
			pushed.ExpectNumbers(i, i+1)
			var n int
			text, _ := pulled.Next().Text()
			if _, err := fmt.Sscan(text, &n); err != nil || n < first || n >= end || seen[n] {
				t.Fatalf("%q was pulled twice, or never sent", text)
			}
			if seen[n] = true; n != i {
				disorder++
			}
			if frozen != nil && i == first {
				frozen.Resume()
			}
		}
		harness.Check(t, pushed.Flush(wait.Context(t)))
		harness.Check(t, pulled.Flush(wait.Context(t)))
		restore()
	}
	if disorder > 0 {
		t.Errorf("%d messages were pulled out of order", disorder)
	}
	for _, s := range []site{near, far} {
		for _, queue := range []string{"queue:out", "queue:in"} {
			s.AwaitDepth(queue, 0)
		}
		wait.For(t, "no transaction to be left", func() bool {
			page := bridgetest.Call(s, api.ListTransactions, api.Search{})
			return len(page.Items) == 0 && len(page.Warnings) == 0
		})
	}
	var settled int
	for _, n := range near.Nodes {
		settled += strings.Count(n.Log(), "settled a batch")
	}
	if t.Logf("%d messages each way in %v; %d batches in doubt were settled", total, time.Since(began), settled); settled == 0 {
		t.Error("no fault left a batch in doubt")
	}
}

// A message that was refused once is tried again after a redrive.
func testRedriven(_ *testing.T, near, far site) {
	large := strings.Repeat("x", 2000)
	far.Create("queue:grown", "max_message_size=1000")
	near.Create("queue:grown", "push_to=queue:grown@far", "dead_letter=queue:grown_dead")
	near.Send("queue:grown", client.NewTextMessage(large))
	near.Bridge("queue:grown", "to count", func(b api.Bridge) bool { return b.Dead == 1 })
	near.AwaitDepth("queue:grown_dead", 1)
	far.Create("queue:grown", "max_message_size=3000")
	bridgetest.Call(near, api.Redrive, api.Selection{DestinationRef: bridgetest.Ref("queue:grown_dead")})
	far.Listen("queue:grown").Expect(large)
}
