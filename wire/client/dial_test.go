package client_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// deadHosts is a dialer that refuses everything, and records what was asked for.
type deadHosts struct{ dialled []string }

func (d *deadHosts) dial(_ context.Context, _, hostPort string) (net.Conn, error) {
	d.dialled = append(d.dialled, strings.TrimSuffix(hostPort, ":7676"))
	return nil, errors.New("refused")
}

func (d *deadHosts) try(t *testing.T, list string, options ...client.Option) (order string, err error) {
	d.dialled = nil
	_, err = client.Dial(testContext(t), list, append(options, client.WithDialer(d.dial))...)
	return strings.Join(d.dialled, ""), err
}

func TestDialMakesOnePassAndNamesEveryCause(t *testing.T) {
	order, err := new(deadHosts).try(t, "a,b")
	wantError(t, err, client.ErrDisconnected)
	equal(t, "order", order, "ab")
	equal(t, "error", err.Error(), "not connected: a:7676: refused; b:7676: refused")
}

func TestAttemptsIterationsAndInterval(t *testing.T) {
	start := time.Now()
	order, _ := new(deadHosts).try(t, "a,b", client.WithReconnectAttempts(2),
		client.WithAddressListIterations(2), client.WithReconnectInterval(60*time.Millisecond))
	equal(t, "order", order, "aabbaabb")
	if elapsed := time.Since(start); elapsed < 7*60*time.Millisecond {
		t.Errorf("seven pauses took only %v", elapsed)
	}
}

func TestRandomOrderStartsAnywhereAndGoesOnInOrder(t *testing.T) {
	seen := map[string]bool{}
	for range 200 {
		order, _ := new(deadHosts).try(t, "a,b,c", client.WithAddressListBehavior(client.RandomOrder))
		seen[order] = true
	}
	if len(seen) != 3 || !seen["abc"] || !seen["bca"] || !seen["cab"] {
		t.Errorf("got the orders %v", seen)
	}
}

func TestBadOptionsAreRefusedBeforeDialling(t *testing.T) {
	for _, option := range []client.Option{
		client.WithConsumerFlowLimit(0), client.WithConsumerFlowThreshold(101), client.WithSendWindow(1, 0),
		client.WithReconnectAttempts(0), client.WithAddressListIterations(-2), client.WithPingInterval(-1),
		client.WithEventHook(nil), client.WithAddressListBehavior(9),
	} {
		order, err := new(deadHosts).try(t, "a", option)
		wantError(t, err, client.ErrInvalid)
		equal(t, "dialled", order, "")
	}
}

func TestConnectTimeout(t *testing.T) {
	m := newMock(t)
	m.on(packet.Hello, func(*packet.Packet) *packet.Packet { return nil })
	_, err := client.Dial(testContext(t), m.address(), client.WithConnectTimeout(50*time.Millisecond))
	equal(t, "error", err.Error(), "not connected: "+m.address()+": no answer within 50ms")
}

func TestLogin(t *testing.T) {
	m := newMock(t)
	m.dial(client.WithClientID("me"))
	p := m.accept()
	if login := string(p.expect(packet.Authenticate).Body); !strings.HasSuffix(login, "6bae15b5324ea53e666485632bb82b97") {
		t.Errorf("the digest of guest is %q", login)
	}
	equal(t, "client ID", p.expect(packet.SetClientID).Text(packet.JMQClientID), "me")

	m.refuse(packet.SetClientID, packet.StatusConflict)
	_, err := client.Dial(testContext(t), m.address(), client.WithClientID("me"))
	wantError(t, err, client.ErrInUse)
	m.accept()

	m.refuse(packet.Authenticate, packet.StatusInvalidLogin)
	_, err = client.Dial(testContext(t), m.address(), client.WithCredentials("ann", "x"), client.WithAddressListIterations(client.Unlimited))
	wantError(t, err, client.ErrAuthentication)
	if login := string(m.accept().expect(packet.Authenticate).Body); !strings.Contains(login, "ann") {
		t.Errorf("the login is %q", login)
	}
}

func TestPortMapperOfOpenMQ(t *testing.T) {
	mapper, broker := newMock(t), newMock(t)
	mapper.services.Store(&[]packet.Service{packet.JMSService(broker.listener.Addr().(*net.TCPAddr).Port)})
	mapper.dial()
	broker.accept()

	mapper.services.Store(new([]packet.Service))
	if _, err := client.Dial(testContext(t), mapper.address()); err == nil || !strings.Contains(err.Error(), `no service "jms"`) {
		t.Errorf("got %v", err)
	}
	check(must(client.Dial(testContext(t), "mqtcp://"+mapper.address())).Close())
}

func TestDialWaitsForQuorum(t *testing.T) {
	m := newMock(t)
	m.loseQuorum()
	onThirdRefusal := func(f func()) client.Option {
		refusals := 0
		return client.WithEventHook(func(client.Event) {
			if refusals++; refusals == 3 {
				f()
			}
		})
	}
	ctx, cancel := context.WithCancel(testContext(t))
	defer cancel()
	_, err := client.Dial(ctx, m.address(), onThirdRefusal(cancel))
	wantError(t, err, context.Canceled, client.ErrNoQuorum)
	equal(t, "error", err.Error(), "context canceled: not connected: "+m.address()+": no quorum: 1 of 3 nodes is up")

	m.dial(onThirdRefusal(m.heal))
}

func TestRedirectAndLearnedAddresses(t *testing.T) {
	first, second, third := newMock(t), newMock(t), newMock(t)
	first.on(packet.Hello, func(reply *packet.Packet) *packet.Packet {
		return reply.SetInt(packet.JMQStatus, int32(packet.StatusMoved)).SetText(packet.JMQStoreOwner, "mq://"+second.address()+"/")
	})
	second.on(packet.Hello, func(reply *packet.Packet) *packet.Packet {
		return reply.SetText(packet.JMQBrokerList, "mq://"+third.address()+"/,mq://"+second.address()+"/")
	})
	conn := first.dial()
	address, _ := conn.Address()
	equal(t, "address", address.HostPort(), second.address())

	first.loseQuorum()
	old := second.accept()
	epoch := old.expect(packet.Hello).CID
	old.cut()
	hello := third.accept().expect(packet.Hello)
	equal(t, "connection ID", hello.Int(packet.JMQConnectionID), 77)
	if hello.CID <= epoch {
		t.Errorf("the epoch went from %d to %d", epoch, hello.CID)
	}
}

func TestSilentBrokerIsReplaced(t *testing.T) {
	m := newMock(t)
	var mu sync.Mutex
	var events []string
	conn := m.dial(client.WithPingInterval(10*time.Millisecond), client.WithPingTimeout(time.Second),
		client.WithEventHook(func(e client.Event) {
			mu.Lock()
			defer mu.Unlock()
			events = append(events, e.Kind.String())
			if e.Kind == client.EventDisconnected {
				events = append(events, e.Err.Error())
				m.heal()
			}
		}))
	p := m.accept()
	p.expect(packet.Ping)
	p.expect(packet.Ping)
	m.on(packet.Ping, func(*packet.Packet) *packet.Packet { return nil })
	m.accept().expect(packet.Start)
	check(conn.Close())
	equal(t, "events", strings.Join(events, ", "), "connected, disconnected, no answer to a ping within 1s, connected, closed")
}

func TestConnEnds(t *testing.T) {
	for name, test := range map[string]struct {
		option client.Option
		end    func(*mock, *peer)
		cause  error
	}{
		"reconnect off": {client.WithReconnect(false), func(_ *mock, p *peer) {
			p.write(packet.New(packet.Goodbye).SetText(packet.QuorateCause, packet.CauseDraining))
			p.cut()
		}, client.ErrDraining},
		"iterations spent": {client.WithAddressListIterations(2), func(m *mock, p *peer) {
			m.loseQuorum()
			p.cut()
		}, client.ErrNoQuorum},
		"dismissed": {client.WithReconnect(true), func(_ *mock, p *peer) {
			p.write(packet.New(packet.Goodbye).SetBool(packet.JMQExit, true))
		}, client.ErrDisconnected},
	} {
		t.Run(name, func(t *testing.T) {
			m, ctx := newMock(t), testContext(t)
			conn := m.dial(test.option)
			session, p := must(conn.NewSession(ctx, client.AutoAck)), m.accept()
			consumer := must(session.NewConsumer(ctx, queue))
			sent := sendAsync(t, must(session.NewProducer(ctx, queue)), "a")
			p.expectText("a")
			test.end(m, p)

			_, err := consumer.Receive(ctx)
			wantError(t, err, client.ErrClosed, test.cause)
			wantError(t, sent.Wait(ctx), client.ErrOutcomeUnknown, test.cause)
			<-conn.Done()
			wantError(t, conn.Err(), client.ErrClosed, test.cause)
		})
	}
}
