package bridge

import (
	"bytes"
	"encoding/binary"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

var (
	messages = flag.Int("bridge.messages", 5000, "how many messages cross each way in TestFailover")
	rounds   = flag.Int("bridge.rounds", 1, "how often TestFailover goes through its faults")
)

// cutAt has the line break in place of the next packet of a type. The steps of XA each wait for an answer, so each begins a read.
func (l *line) cutAt(t packet.Type) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tap = func(data []byte) bool {
		return len(data) < packet.HeaderSize || packet.Type(binary.BigEndian.Uint16(data[6:])) != t
	}
}

func (l *line) awaitCut(t *testing.T) {
	t.Helper()
	harness.Eventually(t, "the line to be cut", l.isDown)
}

var xaSteps = []packet.Type{packet.EndTransaction, packet.PrepareTransaction, packet.CommitTransaction}

func testCutAtEachStep(t *testing.T, near, far site) {
	cutAtEachStep(t, near, far, far.address, "stepped")
}

// cutAtEachStep breaks the line at each step of a batch, in both directions. port is the far site's, for packets.
func cutAtEachStep(t *testing.T, near, far site, port, name string) {
	for _, direction := range []string{"push_to", "pull_from"} {
		line, provider := newLine(t, port), name+"_"+direction
		queue, from, to := "queue:"+provider, near, far
		if direction == "pull_from" {
			from, to = far, near
		}
		near.provide(provider, api.Remote{Address: line.direct(), User: far.user, Password: far.password})
		near.create(queue, direction+"="+queue+"@"+provider)
		in, next := to.listen(queue), 0
		for _, step := range xaSteps {
			near.running(queue)
			line.cutAt(step)
			from.send(queue, numbered(next, next+20)...)
			line.awaitCut(t)
			line.heal()
			from.send(queue, numbered(next+20, next+21)...)
			in.expectNumbers(next, next+21)
			next += 21
			if from.Cluster != nil {
				from.awaitDepth(queue, 0)
			}
		}
	}
}

// Lost acknowledgements repeat messages, which a duplicate key can remove.
func testSTOMPRepeats(t *testing.T, near, far site) {
	line := newLine(t, far.address)
	line.mu.Lock()
	line.tap = func(data []byte) bool { return !bytes.HasPrefix(data, []byte("ACK\n")) }
	line.mu.Unlock()
	near.provide("lossy", api.Remote{Protocol: api.STOMP, Address: line.addresses[0], User: far.user, Password: password})
	far.send("queue:repeated", numbered(0, 10)...)
	near.create("queue:repeated", "pull_from=queue:repeated@lossy", "duplicate_key="+firstIDProperty)
	line.awaitCut(t)
	line.heal()
	far.send("queue:repeated", numbered(10, 11)...)
	near.listen("queue:repeated").expectNumbers(0, 11)
	far.awaitDepth("queue:repeated", 0)
	near.bridge("queue:repeated", "to have repeated some", func(b api.Bridge) bool { return b.Forwarded > 11 })
}

func testRepointed(t *testing.T, near, far site) {
	line := newLine(t, far.address)
	line.cutAt(packet.CommitTransaction)
	near.provide("moved", api.Remote{Address: line.direct(), User: far.user, Password: password})
	near.create("queue:moved", "push_to=queue:moved_there@moved")
	near.send("queue:moved", client.NewTextMessage("decided"))
	line.awaitCut(t)
	near.provide("moved", api.Remote{Address: near.address})
	near.bridge("queue:moved", "to miss its branch", func(b api.Bridge) bool { return strings.Contains(b.LastError, "in doubt") })
	near.provide("moved", api.Remote{Address: far.address, User: far.user, Password: password})
	near.send("queue:moved", client.NewTextMessage("next"))
	far.listen("queue:moved_there").expect("decided", "next")
}

// An operator who rolls back the far branch of a decided batch causes no loss.
func testOverruled(t *testing.T, near, far site) {
	line := newLine(t, far.address)
	line.cutAt(packet.CommitTransaction)
	near.provide("overruled", api.Remote{Address: line.direct(), User: far.user, Password: password})
	near.create("queue:overruled", "push_to=queue:overruled@overruled")
	near.send("queue:overruled", client.NewTextMessage("once"))
	line.awaitCut(t)
	id := near.bridges("queue:overruled")[0].ID
	rolledBack := 0
	for _, tx := range call(far, api.ListTransactions, api.Search{}).Items {
		if strings.Contains(tx.XID, fmt.Sprintf("%x", id)) {
			call(far, api.RollBackTransaction, api.IDRef{ID: tx.ID})
			rolledBack++
		}
	}
	if rolledBack != 1 {
		t.Fatalf("the far site lists %d branches of the bridge", rolledBack)
	}
	line.heal()
	near.send("queue:overruled", client.NewTextMessage("next"))
	far.listen("queue:overruled").expect("once", "next")
}

// leaderOf returns the node that leads a destination's partition.
func (s site) leaderOf(destination string) (leader *harness.Node) {
	s.t.Helper()
	id := call(s, api.GetDestination, ref(destination)).Partition
	harness.Eventually(s.t, "a leader for "+destination, func() bool {
		for _, p := range call(s, api.GetStatus, api.Empty{}).Partitions {
			if p.ID == id && p.Leader != "" {
				leader = s.Node(p.Leader)
			}
		}
		return leader != nil && leader.Up()
	})
	return leader
}

// TestFailover pushes one queue and pulls another between two clusters, and strikes while batches are under way.
func TestFailover(t *testing.T) {
	t.Parallel()
	options := harness.Options{Config: "partitions = 2\nsession_lease = \"5s\"\nlog_level = \"debug\"\n"}
	near, far := startSite(t, options), startSite(t, options)
	line := newLine(t, strings.Split(far.address, ",")...)
	near.provide("far", api.Remote{Address: line.direct()})
	far.create("queue:out")
	far.create("queue:in", "redelivery_limit=unlimited")
	near.create("queue:out", "push_to=queue:out@far", "redelivery_limit=0")
	near.create("queue:in", "pull_from=queue:in@far")

	// Each fault comes while the line is down, with a batch left at some step of XA, or just after it is back.
	var restore func()
	kill := func(n *harness.Node) { n.Kill(); restore = n.Restart }
	faults := []func(){
		func() { kill(near.leaderOf("queue:out")); line.heal() },
		func() { line.heal(); kill(far.leaderOf("queue:out")) },
		func() { line.heal(); kill(near.leaderOf("queue:in")) },
		func() { kill(far.leaderOf("queue:in")); line.heal() },
	}
	total, stages := *messages, *rounds*len(faults)+1
	pushed, pulled := far.listen("queue:out"), near.listen("queue:in")
	began, seen, disorder := time.Now(), make([]bool, total), 0
	for stage := range stages {
		first, end := stage*total/stages, (stage+1)*total/stages
		restore = func() {}
		var frozen *harness.Node
		if stage < stages-1 {
			line.cutAt(xaSteps[rand.IntN(len(xaSteps))])
		} else { // the old leader keeps its sockets, and wakes up after its successor has begun
			frozen = near.leaderOf("queue:in")
			near.bridge("queue:in", "to run on its leader", func(b api.Bridge) bool { return b.State == api.BridgeRunning })
			frozen.Pause()
			near.address = near.Others(frozen)[0].Address
		}
		near.send("queue:out", numbered(first, end)...)
		far.send("queue:in", numbered(first, end)...)
		if frozen == nil {
			line.awaitCut(t)
			faults[stage%len(faults)]()
		}
		for i := first; i < end; i++ {
			pushed.expectNumbers(i, i+1)
			var n int
			text, _ := pulled.next().Text()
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
		check(t, pushed.Flush(patient(t)))
		check(t, pulled.Flush(patient(t)))
		restore()
	}
	if disorder > 0 {
		t.Errorf("%d messages were pulled out of order", disorder)
	}
	for _, s := range []site{near, far} {
		for _, queue := range []string{"queue:out", "queue:in"} {
			s.awaitDepth(queue, 0)
		}
		harness.Eventually(t, "no transaction to be left", func() bool {
			page := call(s, api.ListTransactions, api.Search{})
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

// A verdict on a message must not outlast its cause.
func testRedriven(_ *testing.T, near, far site) {
	large := strings.Repeat("x", 2000)
	far.create("queue:grown", "max_message_size=1000")
	near.create("queue:grown", "push_to=queue:grown@far", "dead_letter=queue:grown_dead")
	near.send("queue:grown", client.NewTextMessage(large))
	near.bridge("queue:grown", "to count", func(b api.Bridge) bool { return b.Dead == 1 })
	near.awaitDepth("queue:grown_dead", 1)
	far.create("queue:grown", "max_message_size=3000")
	call(near, api.Redrive, api.Selection{DestinationRef: ref("queue:grown_dead")})
	far.listen("queue:grown").expect(large)
}
