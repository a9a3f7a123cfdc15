package openmq

import (
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/jepsen/harness/transcript"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/body/javaser"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/internal/nodetest"
	"github.com/quoratemq/quorate/wire/openmq/packet"
	"github.com/quoratemq/quorate/wire/session"
)

func (f *frontEnd) greet(hello *packet.Packet) *client {
	f.t.Helper()
	c := f.dial()
	c.ok(hello)
	c.ok(c.login("guest"))
	return c
}

func (f *frontEnd) offersJMS() bool {
	c := f.dial()
	c.write([]byte(packet.PortMapQuery))
	answer, _ := io.ReadAll(c.socket)
	return strings.Contains(string(answer), "\njms ")
}

// An INFO that repeats a list would cancel the Java client's adoption of it.
func TestAddressListFollowsMembershipWithoutRepeating(t *testing.T) {
	t.Parallel()
	node := nodetest.Script(ready, "b:1", "c:1", "a:1")
	c := start(t, Config{Node: node}).connect()
	for _, step := range []struct{ live, told string }{
		{"c:1 b:1 a:1", ""},
		{"c:1 a:1", "c:1 b:1 a:1"},
		{"a:1", ""},
		{"d:1 a:1", "d:1 c:1 b:1 a:1"},
		{"b:1 d:1 a:1", "b:1 d:1 c:1 a:1"},
	} {
		node.Set(ready, strings.Fields(step.live)...)
		if step.told == "" {
			c.ok(packet.New(packet.Ping))
			continue
		}
		info := c.await(packet.Info)
		table, err := javaser.DecodeMap(info.Body)
		state := javaser.ToMap(table)["State"]
		if info.Text(packet.JMQBrokerList) != addressList(strings.Fields(step.told)).String() || err != nil || state.Int() != 2 {
			t.Errorf("with %s live, INFO is %v with %v, %v", step.live, info.Properties, table, err)
		}
	}
}

func TestAbsentAddressesAreBounded(t *testing.T) {
	var told addressList
	for i := range 100 {
		told = told.withAbsent(addressList{strconv.Itoa(i), "self"})
	}
	if len(told) != maxAbsent+2 || !slices.Equal(told[:2], addressList{"99", "98"}) || told[maxAbsent+1] != "self" {
		t.Errorf("told %v", told)
	}
}

func TestGoClientHearsOfNewNodesWithoutHA(t *testing.T) {
	t.Parallel()
	node := nodetest.Script(ready, "a:1")
	c := start(t, Config{Node: node, DisableHA: true}).greet(quorateHello().SetBool(packet.JMQReconnectable, true))
	node.Set(ready, "b:1", "a:1")
	c.await(packet.Info)
}

func TestDrainingNodeSendsOnThoseThatCanMove(t *testing.T) {
	t.Parallel()
	node := nodetest.Script(ready, "a:1")
	f := start(t, Config{Node: node})
	mobile := f.connect()
	fixed := f.greet(defaultHello())

	node.Set(draining, "a:1") // nowhere to go yet
	late := f.connect()
	mobile.ok(packet.New(packet.Ping))

	node.Set(draining, "b:1", "a:1")
	mobile.await(packet.Info)
	if last := mobile.await(packet.Goodbye); last.Bool(packet.JMQExit) || last.Text(packet.QuorateCause) != "draining" {
		t.Errorf("GOODBYE is %v", last.Properties)
	}
	mobile.awaitClose()

	// The second INFO shows that the first look at these connections is over.
	late.await(packet.Info)
	node.Set(draining, "c:1", "b:1", "a:1")
	late.await(packet.Info)
	late.ok(packet.New(packet.Ping))
	fixed.ok(packet.New(packet.Ping))
}

func TestOnlyALoginCountsInTheConnectionLimit(t *testing.T) {
	t.Parallel()
	f := start(t, Config{Node: nodetest.Script(ready, "b:1", "a:1"), options: conn.Options{Limit: session.NewConnectionLimit(1, hclog.NewNullLogger())}})
	stranger := f.dial()
	stranger.ok(quorateHello())
	f.greet(quorateHello())
	if reply := stranger.call(stranger.login("guest"), packet.StatusUnavailable); reply.Text(packet.QuorateCause) != "node-full" {
		t.Errorf("reply is %v", reply.Properties)
	}
}

func TestFullNodeSendsClientsOnUntilOneLeaves(t *testing.T) {
	t.Parallel()
	var log transcript.Buffer
	limit := session.NewConnectionLimit(2, hclog.New(&hclog.LoggerOptions{Output: &log}))
	f := start(t, Config{Node: nodetest.Script(ready, "b:1", "c:1", "a:1"), options: conn.Options{Limit: limit}})
	first := f.connect()
	if !f.offersJMS() {
		t.Error("jms is left out below the limit")
	}
	second := f.greet(quorateHello())
	if f.offersJMS() {
		t.Error("jms is offered at the limit")
	}
	if !strings.Contains(log.String(), "limit of connections") {
		t.Error("reaching the limit is not logged")
	}
	f.dial().call(reconnectHello(), packet.StatusMoved)
	reply := f.dial().call(quorateHello(), packet.StatusMoved)
	if reply.Text(packet.QuorateCause) != "node-full" || reply.Text(packet.JMQStoreOwner) != "mq://b:1/" ||
		reply.Text(packet.JMQBrokerList) != "mq://b:1/,mq://c:1/,mq://a:1/" {
		t.Errorf("reply is %v", reply.Properties)
	}
	direct := f.connect() // the Java client would throw at a refusal
	second.ok(packet.New(packet.Ping))

	first.socket.Close()
	direct.socket.Close()
	wait.For(t, "capacity", f.offersJMS)
	f.greet(quorateHello())
}
