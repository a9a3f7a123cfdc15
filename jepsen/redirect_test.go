package jepsen

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// advertised returns the address list in a node's answer to HELLO.
func advertised(t *testing.T, node *harness.Node) []string {
	t.Helper()
	socket, err := net.Dial("tcp", node.Address)
	harness.Check(t, err)
	defer socket.Close()
	_ = socket.SetDeadline(time.Now().Add(wait.Timeout))
	hello := packet.New(packet.Hello).SetInt(packet.JMQProtocolLevel, packet.ProtocolLevel).SetInt(packet.QuorateProtocol, 1)
	hello.Flags, hello.CID = packet.FlagWantsReply, 1
	data, err := hello.Append(nil)
	if err == nil {
		_, err = socket.Write(data)
	}
	var reply packet.Packet
	if err == nil {
		err = packet.NewReader(socket, packet.MaxHeadSize).Read(&reply)
	}
	harness.Check(t, err)
	return strings.Fields(strings.NewReplacer("mq://", "", "/", "", ",", " ").Replace(reply.Text(packet.JMQBrokerList)))
}

func awaitAdvertised(t *testing.T, node *harness.Node, order ...*harness.Node) {
	t.Helper()
	var want []string
	for _, n := range order {
		want = append(want, n.Address)
	}
	wait.For(t, node.Name+" to advertise "+strings.Join(want, ", "), func() bool {
		return slices.Equal(advertised(t, node), want)
	})
}

// connect returns a client and the address at which it ended up.
func connect(t *testing.T, address string, options ...client.Option) (*client.Conn, string) {
	t.Helper()
	var at atomic.Value
	conn, err := client.Dial(wait.Context(t), address, append(options, client.WithEventHook(func(event client.Event) {
		if event.Kind == client.EventConnected {
			at.Store(event.Address.HostPort())
		}
	}))...)
	harness.Check(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn, at.Load().(string)
}

func TestAdvertisedOrder(t *testing.T) {
	t.Parallel()
	c := harness.New(t, harness.Options{Nodes: 4})
	n := c.Nodes
	n[0].Env = []string{"QUORATE_PRIORITY=-1"}
	n[2].Env = []string{"QUORATE_PRIORITY=5"}
	n[3].Env = []string{"QUORATE_ADDRESS_LIST_BEHAVIOR=RANDOM"}
	startAll(n...)
	awaitAdvertised(t, n[1], n[2], n[3], n[0], n[1])
	awaitAdvertised(t, n[2], n[1], n[3], n[0], n[2])

	orders := map[string]bool{}
	wait.For(t, "every random order", func() bool {
		if list := advertised(t, n[3]); list[len(list)-1] != n[3].Address {
			t.Fatalf("the answering node is not last in %v", list)
		} else if len(list) == len(n) {
			orders[strings.Join(list, " ")] = true
		}
		return len(orders) == 3*2
	})

	n[2].Stop()
	awaitAdvertised(t, n[1], n[3], n[0], n[1])
}

func TestFullNodesSendClientsOn(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Config: "max_connections = 1"})
	awaitAdvertised(t, c.Nodes[0], c.Nodes[1], c.Nodes[2], c.Nodes[0])

	// The first two nodes name each other, so the third client must use the whole list.
	connections := map[string]*client.Conn{}
	for range c.Nodes {
		conn, at := connect(t, c.Nodes[0].Address)
		connections[at] = conn
	}
	if len(connections) != 3 {
		t.Fatalf("three clients are on %d nodes", len(connections))
	}

	_, err := client.Dial(wait.Context(t), c.Nodes[0].Address, client.WithAddressListIterations(2))
	if !errors.Is(err, client.ErrNodeFull) {
		t.Errorf("a fourth client got %v", err)
	}
	c.Nodes[0].Run(t, "", "status") // HTTP has a limit of its own

	connections[c.Nodes[2].Address].Close()
	if _, at := connect(t, c.Nodes[0].Address); at != c.Nodes[2].Address {
		t.Errorf("the node with capacity is %s, and the client on %s", c.Nodes[2].Address, at)
	}
}

// overhearing is a socket that notes when the broker mentions a word.
type overhearing struct {
	net.Conn
	word  string
	heard *atomic.Bool
}

func (o overhearing) Read(data []byte) (int, error) {
	n, err := o.Conn.Read(data)
	if strings.Contains(string(data[:n]), o.word) {
		o.heard.Store(true)
	}
	return n, err
}

func TestClientLearnsOfNodesThatJoinAfterIt(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 1})
	first, second, third := c.Nodes[0], c.Add(), c.Add()
	var heard atomic.Bool
	conn, _ := connect(t, first.Address, client.WithDialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		socket, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return overhearing{socket, third.Address, &heard}, nil
	}))
	session, err := conn.NewSession(wait.Context(t), client.AutoAck)
	harness.Check(t, err)
	send := func(body string) {
		if _, err := session.Send(wait.Context(t), client.Queue("q"), client.NewTextMessage(body)); err != nil {
			t.Fatal(err)
		}
	}
	send("before")
	startAll(second, third)
	awaitReplicas(t, c, 3)
	wait.For(t, "the client to be told", heard.Load)
	first.Kill()
	send("after")
	if got := second.Run(t, "", "receive", "q", "--count", "2").Stdout; got != "before\nafter\n" {
		t.Errorf("received %q", got)
	}
}

func TestShutdownHandsOverBeforeItSendsClientsOn(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	l := startLoad(t, c, c.AddressList())
	// On a starved machine the node may lose its lead by itself, or run out of time to give it away.
	wait.For(t, "a shutdown that hands a lead over first", func() bool {
		leader := c.LeaderOf(l.workloads[0].queue)
		before := len(leader.Log())
		leader.Stop()
		_, log, _ := strings.Cut(leader.Log()[before:], "shutting down")
		leader.Restart()
		early, _, found := strings.Cut(log, "sending clients on")
		return found && strings.Contains(early, "handed over")
	})
	l.finish()
}
