package gossip

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/memberlist"
	"go.uber.org/goleak"

	"github.com/quoratemq/quorate/cluster/transport"
	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/jepsen/harness/allocation"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

func TestMain(m *testing.M) {
	// memberlist cannot cut a probe short; it ends by itself within seconds.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/hashicorp/memberlist.(*Memberlist).probeNode"))
}

type testNode struct {
	*Gossip
	refusing atomic.Bool // gossip streams
	stop     func()
}

var boots atomic.Uint64

func start(t *testing.T, id, listen string, c Config) *testNode {
	t.Helper()
	port, err := transport.Listen(transport.Config{Node: id, Listen: listen, Secret: "sixteen bytes or more"})
	if err != nil {
		t.Fatal(err)
	}
	if c.Cluster == "" {
		c.Cluster = "c"
	}
	port.SetCluster(c.Cluster)
	c.Port, c.Packets = port, port.Packets().LocalAddr().(*net.UDPAddr)
	c.Self = Member{ID: id, Name: id, Address: port.Addr().String(), ClientAddress: id + ":1", Boot: boots.Add(1)}
	if c.probeInterval == 0 {
		c.probeInterval = 100 * time.Millisecond
	}
	g, err := Start(c)
	if err != nil {
		t.Fatal(err)
	}
	n := &testNode{Gossip: g, stop: func() { port.Close(); g.Close() }}
	port.Serve(func(context.Context, transport.Route) (func(net.Conn), error) {
		if n.refusing.Load() {
			return nil, errors.New("not now")
		}
		return g.Serve, nil
	})
	t.Cleanup(n.stop)
	return n
}

const anyPort = "127.0.0.1:0"

func (n *testNode) address() string { return n.config.Self.Address }

func (n *testNode) await(t *testing.T, other *testNode, alive bool) {
	t.Helper()
	want := other.config.Self
	want.Alive = alive
	wait.For(t, fmt.Sprintf("%s to see %+v", n.config.Self.ID, want), func() bool {
		members, _ := n.Members()
		return slices.Contains(members, want)
	})
}

func TestMembersSpreadFromASeedNamedInDNS(t *testing.T) {
	slow := Config{probeInterval: time.Hour} // so that only a Leave can mark a node down
	a := start(t, "a", anyPort, slow)
	slow.Seeds = []string{strings.Replace(a.address(), "127.0.0.1", "localhost", 1)}
	b, c := start(t, "b", anyPort, slow), start(t, "c", anyPort, slow)
	b.await(t, c, true)
	c.await(t, b, true)
	c.Leave()
	a.await(t, c, false)
}

func TestReturnAtANewAddressNeedsNoFailureDetection(t *testing.T) {
	a := start(t, "a", anyPort, Config{probeInterval: time.Hour})
	b := start(t, "b", anyPort, Config{Seeds: []string{a.address()}, probeInterval: time.Hour})
	b.await(t, a, true)
	b.stop()
	known, _ := b.Members()
	moved := start(t, "b", anyPort, Config{Known: known, probeInterval: time.Hour})
	a.await(t, moved, true)

	// A late notice of the earlier start's death says nothing about this one.
	a.table.NotifyLeave(&memberlist.Node{Meta: codec.Append([]byte{metaVersion}, b.config.Self.Code)})
	if m, _ := a.Member("b"); !m.Alive || m.Address != moved.address() {
		t.Fatalf("b is %+v", m)
	}
}

func TestAMemberFoundDeadIsContactedAgain(t *testing.T) {
	a := start(t, "a", anyPort, Config{})
	b := start(t, "b", anyPort, Config{Seeds: []string{a.address()}})
	a.await(t, b, true)
	b.stop()
	a.await(t, b, false)
	// It knows no one, so only a can heal the split.
	b = start(t, "b", b.address(), Config{})
	a.await(t, b, true)
	b.await(t, a, true)
}

func TestALongPartitionHeals(t *testing.T) {
	var (
		split   atomic.Pointer[map[string]int] // the side of each address
		nodes   []*testNode
		sides   = make(map[string]int)
		dropped atomic.Int32 // packets and dials
	)
	for i, id := range []string{"a", "b", "c", "d"} {
		c := Config{cutOff: func(address string) bool {
			sides := split.Load()
			across := sides != nil && (*sides)[address] != i/2
			if across {
				dropped.Add(1)
			}
			return across
		}}
		if i == 1 || i == 3 {
			c.Seeds = []string{nodes[i-1].address()}
		}
		nodes = append(nodes, start(t, id, anyPort, c))
		sides[nodes[i].address()] = i / 2
	}
	// No seed leads across, so only the memory of members can heal the split.
	if _, err := nodes[0].list.Join([]string{nodes[2].address()}); err != nil {
		t.Fatal(err)
	}
	awaitAcross := func(alive bool) {
		for _, near := range nodes[:2] {
			for _, far := range nodes[2:] {
				near.await(t, far, alive)
				far.await(t, near, alive)
			}
		}
	}
	awaitAcross(true)
	split.Store(&sides)
	awaitAcross(false)
	// The split outlasts the probes under way: only rejoining goes on trying, for eight pairs of nodes.
	soFar := dropped.Load()
	wait.For(t, "several rounds of rejoining", func() bool { return dropped.Load() > soFar+3*8 })
	split.Store(nil)
	awaitAcross(true)
}

func TestAForgottenMemberIsNotListedAgain(t *testing.T) {
	a := start(t, "a", anyPort, Config{})
	b := start(t, "b", anyPort, Config{Seeds: []string{a.address()}})
	a.await(t, b, true)
	a.Forget("b")
	a.table.NotifyLeave(&memberlist.Node{Meta: codec.Append([]byte{metaVersion}, b.config.Self.Code)})
	if members, _ := a.Members(); len(members) != 0 {
		t.Errorf("members are %+v", members)
	}
}

func TestANodeThatIsNotReadyIsInvited(t *testing.T) {
	a := start(t, "a", anyPort, Config{})
	a.refusing.Store(true)
	b := start(t, "b", anyPort, Config{Seeds: []string{a.address()}, Invite: func(_ context.Context, address string) {
		a.refusing.Store(address != a.address())
	}})
	a.await(t, b, true)
}

func TestOtherClustersAndStrayPacketsAreIgnored(t *testing.T) {
	a := start(t, "a", anyPort, Config{})
	foreign := start(t, "x", anyPort, Config{Cluster: "other"})
	if _, err := foreign.list.Join([]string{a.address()}); err == nil {
		t.Error("joined another cluster")
	}
	stray, err := net.Dial("udp", a.address())
	if err != nil {
		t.Fatal(err)
	}
	defer stray.Close()
	for _, packet := range []string{"", "\xf4", "\xf4\x01c", "\xf4\x01c\x01garbage", strings.Repeat("\x07", 2000)} {
		_, _ = stray.Write([]byte(packet))
	}
	b := start(t, "b", anyPort, Config{Seeds: []string{a.address()}})
	a.await(t, b, true)
	for attempt := 0; ; attempt++ {
		if _, err := b.list.Ping(a.config.Self.gossipName(), a.config.Packets); err == nil {
			break
		} else if attempt == 200 {
			t.Fatalf("packets are no longer answered: %v", err)
		}
	}
	if members, _ := a.Members(); len(members) != 1 {
		t.Errorf("members are %+v", members)
	}
}

func FuzzMeta(f *testing.F) {
	f.Add(codec.Append([]byte{metaVersion}, (&Member{ID: "i", Name: "n", Address: "h:1", ClientAddress: "h:2", Boot: 7}).Code))
	f.Fuzz(func(t *testing.T, data []byte) {
		allocation.Bound(t, allocation.Usual)
		if m, err := decodeMeta(data); err == nil {
			if again, err := decodeMeta(append(codec.Append([]byte{metaVersion}, m.Code), "later fields"...)); err != nil || again != m {
				t.Fatalf("%+v became %+v, %v", m, again, err)
			}
		}
	})
}
