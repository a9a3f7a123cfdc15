package openmq

import (
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/cluster/readiness"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/internal/nodetest"
	"github.com/quoratemq/quorate/wire/openmq/packet"
	"github.com/quoratemq/quorate/wire/session"
)

func reconnectHello() *packet.Packet {
	return hello().SetLong(packet.JMQConnectionID, session.NewConnectionID())
}

func TestPortMapperOffersJMSOnlyWhenReady(t *testing.T) {
	t.Parallel()
	for health, offered := range map[readiness.Health]bool{ready: true, cutOff: false, draining: false} {
		f := start(t, Config{Node: nodetest.Script(health)})
		c := f.dial()
		c.write([]byte(packet.PortMapQuery))
		got, err := io.ReadAll(c.socket)
		_, port, _ := net.SplitHostPort(f.address)
		want := fmt.Sprintf("quorate tcp QUORATE %s\n.\n", port)
		if offered {
			want = fmt.Sprintf("jms tcp NORMAL %s\n", port) + want
		}
		if string(got) != "101 quorate 301\n"+want || err != nil {
			t.Errorf("%+v: answered %q, %v", health, got, err)
		}
	}
}

func TestHelloIsAnsweredThenChallenged(t *testing.T) {
	t.Parallel()
	c := start(t, Config{Node: nodetest.Script(ready, "b:1", "[::1]:2", "a:3")}).dial()
	c.lastCID = 41
	reply := c.ok(hello())
	if len(c.inbox) > 0 {
		t.Fatalf("%v came before the reply", c.inbox[0].Type)
	}
	if !reply.Bool(packet.JMQHA) || reply.Int(packet.JMQProtocolLevel) != 500 || reply.Int(packet.JMQConnectionID) <= 0 ||
		reply.Text(packet.JMQClusterID) != "scripted" || reply.Text(packet.JMQBrokerList) != "mq://b:1/,mq://[::1]:2/,mq://a:3/" ||
		reply.Has(packet.JMQSize) || reply.Has(packet.QuorateProtocol) {
		t.Errorf("reply is %v", reply.Properties)
	}
	challenge := c.await(packet.AuthenticateRequest)
	if challenge.CID != 42 || challenge.Text(packet.JMQAuthType) != "digest" || !challenge.Bool(packet.JMQChallenge) {
		t.Errorf("challenge is %+v", challenge)
	}
}

func TestOldClientIsLicensedToReconnect(t *testing.T) {
	if reply := connect(t).ok(packet.New(76)); reply.Type != 77 || reply.Text("imq.enable_failover") != "true" {
		t.Errorf("the reply is %v with %v", reply.Type, reply.Properties)
	}
}

func TestHelloNegotiates(t *testing.T) {
	t.Parallel()
	f := start(t, Config{})
	if reply := f.dial().ok(quorateHello()); reply.Int(packet.QuorateProtocol) != 1 ||
		reply.Int(packet.QuorateResendWindow) != session.ResendWindow.Milliseconds() {
		t.Errorf("reply to the Go client is %v", reply.Properties)
	}
	if f.dial().ok(defaultHello()).Bool(packet.JMQHA) {
		t.Error("HA was pressed on a client that did not ask to reconnect")
	}
	if f.dial().ok(hello().SetBool(packet.JMQHAClient, false)).Bool(packet.JMQHA) {
		t.Error("HA was pressed on a client that has it turned off")
	}
	if start(t, Config{DisableHA: true}).dial().ok(hello()).Bool(packet.JMQHA) {
		t.Error("DisableHA was ignored")
	}
	if reply := f.dial().call(hello().SetInt(packet.JMQProtocolLevel, 600), packet.StatusBadVersion); reply.Int(packet.JMQProtocolLevel) != 500 {
		t.Errorf("reply to a newer client is %v", reply.Properties)
	}
	f.dial().call(reconnectHello().SetText(packet.JMQClusterID, "another"), packet.StatusBadRequest)
}

func TestBadLoginIsRefusedAndClosed(t *testing.T) {
	t.Parallel()
	f := start(t, Config{})
	wrong, stale := f.dial(), f.dial()
	wrong.ok(hello())
	stale.ok(hello())
	earlier := f.dial()
	earlier.ok(hello())
	for c, attempt := range map[*client]*packet.Packet{wrong: wrong.login("wrong"), stale: earlier.login("guest")} {
		c.call(attempt, packet.StatusInvalidLogin)
		c.await(packet.Goodbye)
		c.awaitClose()
		c.socket.Close()
	}
	f.awaitLog("refusing connection")
}

// The Java client throws at a refused first connect, and moves on from a refused reconnect.
func TestRefusalAndRedirection(t *testing.T) {
	t.Parallel()
	peers := []string{"b:1", "a:1"}
	for name, c := range map[string]struct {
		health    readiness.Health
		addresses []string
		hello     *packet.Packet
		status    packet.Status
		cause     string
	}{
		"draining serves a first connect":  {draining, peers, hello(), packet.StatusOK, ""},
		"draining redirects a reconnect":   {draining, peers, reconnectHello(), packet.StatusMoved, "draining"},
		"draining redirects the Go client": {draining, peers, quorateHello(), packet.StatusMoved, "draining"},
		"cut off refuses a first connect":  {cutOff, peers, hello(), packet.StatusUnavailable, "no-quorum"},
		"cut off redirects a reconnect":    {cutOff, peers, reconnectHello(), packet.StatusMoved, "no-quorum"},
		"alone has nowhere to redirect":    {cutOff, peers[1:], quorateHello(), packet.StatusUnavailable, "no-quorum"},
		"starting redirects the Go client": {starting, peers, quorateHello(), packet.StatusMoved, "no-quorum"},
	} {
		t.Run(name, func(t *testing.T) {
			client := start(t, Config{Node: nodetest.Script(c.health, c.addresses...)}).dial()
			reply := client.call(c.hello, c.status)
			if reply.Text(packet.QuorateCause) != c.cause || (reply.Text(packet.JMQStoreOwner) == "mq://b:1/") != (c.status == packet.StatusMoved) {
				t.Errorf("reply is %v", reply.Properties)
			}
			if c.status != packet.StatusOK {
				if client.awaitClose(); reply.Text(packet.JMQReason) != c.health.Reason || len(client.inbox) > 0 {
					t.Errorf("reason is %q, and %d packets followed", reply.Text(packet.JMQReason), len(client.inbox))
				}
			}
		})
	}
}

// becomesReady is a node that is starting when first asked, and ready from then on.
type becomesReady struct{ *nodetest.Scripted }

func (n becomesReady) Health() (readiness.Health, <-chan struct{}) {
	defer n.Set(ready)
	return n.Scripted.Health()
}

func TestStartingNodeIsWaitedFor(t *testing.T) {
	t.Parallel()
	s := &Server{config: Config{Node: becomesReady{nodetest.Script(starting)}}}
	s.connections = conn.NewServer(conn.Options{}, s.newConnection)
	if health := s.healthOnceStarted(); !health.Ready {
		t.Errorf("health is %+v", health)
	}
}

// GOODBYE alone does not make the Java client reconnect: the socket must close.
func TestCutOffNodeSendsClientsAway(t *testing.T) {
	t.Parallel()
	node := nodetest.Script(ready)
	c := start(t, Config{Node: node}).connect()
	node.Set(cutOff)
	last := c.await(packet.Goodbye)
	if last.Bool(packet.JMQExit) || last.Text(packet.QuorateCause) != "no-quorum" ||
		last.Text(packet.JMQGoodbyeReasonString) != cutOff.Reason {
		t.Errorf("GOODBYE is %v", last.Properties)
	}
	c.awaitClose()
}

func TestCloseAnswersWhatItTookThenSaysGoodbye(t *testing.T) {
	c := connect(t)
	silent := c.front.dial()
	silent.ok(hello())
	queue := newQueue()
	p := c.producer(queue)
	var burst []byte
	for range 200 {
		burst = append(burst, c.encode(c.number(p.message("m")))...)
	}
	c.write(burst)
	c.await(packet.SendReply)
	c.front.Close()

	c.awaitClose()
	silent.awaitClose()
	last := c.inbox[len(c.inbox)-1]
	if last.Type != packet.Goodbye || last.Int(packet.JMQGoodbyeReason) != packet.GoodbyeShutdown || last.Text(packet.QuorateCause) != "draining" {
		t.Errorf("the last packet is %v %v", last.Type, last.Properties)
	}
	// On a slow disk the wait for replies may run out, so more can be stored than confirmed.
	confirmed := len(c.inbox)
	stored := len(slices.Concat(start(t, Config{}).connect().browseBatches(queue, "", idsPerBatch)...))
	if stored < confirmed {
		t.Errorf("%d sends were confirmed and %d stored", confirmed, stored)
	}
	c.front.dial().awaitCloseAfter(hello())
}

func (c *client) awaitCloseAfter(p *packet.Packet) {
	c.t.Helper()
	c.post(c.number(p))
	if c.awaitClose(); len(c.inbox) > 0 {
		c.t.Errorf("got %v", c.inbox[0].Type)
	}
}

func TestReconnectTakesOverFromALingeringConnection(t *testing.T) {
	old := connect(t)
	clientID := func() *packet.Packet {
		return packet.New(packet.SetClientID).SetText(packet.JMQClientID, fmt.Sprint(old.welcome.Int(packet.JMQConnectionID)))
	}
	old.ok(clientID())
	old.front.connect().call(clientID(), packet.StatusConflict)
	temporary := newTemporaryQueue()
	before := old.consumer(temporary)
	old.producer(temporary).send("held")
	before.receive("held", 1)

	// The Java client sometimes abandons an attempt straight after HELLO.
	abandoned := old.front.dial()
	abandoned.lastCID = old.lastCID
	abandoned.ok(hello().SetLong(packet.JMQConnectionID, old.welcome.Int(packet.JMQConnectionID)))
	abandoned.socket.Close()
	old.lastCID++
	old.ok(packet.New(packet.Ping))

	c := old.reconnect(hello())
	if got, want := c.welcome.Int(packet.JMQConnectionID), old.welcome.Int(packet.JMQConnectionID); got != want {
		t.Errorf("connection ID is %d, want %d", got, want)
	}
	c.ok(clientID())
	after := c.subscribe(addConsumer(c.session(packet.AckModeClient), temporary).SetLong(packet.JMQOldConsumerID, before.id))
	c.start()
	after.receive("held", 2)
	old.inbox = nil
	old.awaitCloseAfter(packet.New(packet.CreateDestination).SetTarget(temporary))
}

func TestGoodbyeFreesTheClientID(t *testing.T) {
	c := connect(t)
	id := uniqueName()
	c.ok(packet.New(packet.SetClientID).SetText(packet.JMQClientID, id))
	c.leave()
	c.front.connect().ok(packet.New(packet.SetClientID).SetText(packet.JMQClientID, id))
	if log := c.front.log.String(); strings.TrimSpace(log) != "" {
		t.Errorf("an ordinary connection logged %q", log)
	}
}

func TestShutdownReturnsHeldMessages(t *testing.T) {
	c := connect(t)
	queue := newQueue()
	c.producer(queue).send("held")
	c.consumer(queue).receive("held", 1)
	c.front.Close()
	start(t, Config{}).connect().consumer(queue).receive("held", 2)
}
