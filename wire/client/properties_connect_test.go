package client_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

func TestPropertiesThatNameBrokers(t *testing.T) {
	const handlers = "imqConnectionHandler=com.sun.messaging.jmq.jmsclient.protocol."
	for properties, want := range map[string]string{
		"": "[mq://localhost:7676/jms]",
		"imqAddressList=a,b:1 imqBrokerHostName=c":                "[mq://a:7676/jms mq://b:1/jms]",
		"imqAddressList= imqBrokerHostName=c imqBrokerHostPort=9": "[mq://c:9/jms]",
		"imqBrokerHostName=::1 imqBrokerServiceName=other":        "[mq://[::1]:7676/other]",
		"imqBrokerServicePort=5":                                  "[mqtcp://localhost:5/jms]",
		"imqConnectionType=tls":                                   "[mq://localhost:7676/ssljms]",
		"imqConnectionType=TLS imqBrokerServicePort=5":            "[mqssl://localhost:5/ssljms]",
		"imqConnectionType=HTTP":                                  "[http://localhost:80/imq/tunnel]",
		"imqConnectionType=HTTP imqConnectionURL=https://h/t":     "[https://h:443/t]",
		"imqConnectionURL=https://h/t":                            "[mq://localhost:7676/jms]",
		handlers + "ssl.SSLStreamHandler":                         "[mq://localhost:7676/ssljms]",
		handlers + "tcp.TCPStreamHandler imqConnectionType=HTTP":  "[http://localhost:80/imq/tunnel]",
	} {
		equal(t, properties, fmt.Sprint(must(client.ResolveSettings("", with(properties))).Addresses), want)
	}
	order, _ := new(deadHosts).try(t, "", with("imqAddressList=a,b"))
	equal(t, "dialled", order, "ab")
	order, _ = new(deadHosts).try(t, "c", with("imqAddressList=a,b"))
	equal(t, "dialled with a list of its own", order, "c")
}

func TestBadPropertiesAreNamed(t *testing.T) {
	for properties, want := range map[string]string{
		"imqReconectEnabled=true":             `"imqReconectEnabled"; did you mean imqReconnectEnabled?`,
		"IMQACKTIMEOUT=1":                     "did you mean imqAckTimeout?",
		"colour=red":                          `unknown connection property "colour"`,
		"imqReconnectEnabled=yes":             `imqReconnectEnabled: "yes" is not FALSE or TRUE`,
		"imqAckTimeout=5s":                    `imqAckTimeout: "5s" is not a whole number of milliseconds`,
		"imqAckTimeout=-1":                    "imqAckTimeout",
		"imqAsyncSendCompletionWaitTimeout=0": "imqAsyncSendCompletionWaitTimeout: the asynchronous send timeout must be positive",
		"imqConsumerFlowThreshold=101":        "imqConsumerFlowThreshold: \"101\" is not a whole number from 0 to 100",
		"imqAddressList=ftp://a":              `imqAddressList: address "ftp://a"`,
		"imqBrokerHostName=a,b":               "imqBrokerHostName",
		"imqBrokerServiceName=a,b":            "imqBrokerServiceName",
		"imqConnectionURL=mq://a":             "imqConnectionURL",
		"imqConnectionHandler=my.Handler":     "imqConnectionHandler: the Java class \"my.Handler\" cannot run in Go; use the option WithDialer",
		"imqSSLProviderClassname=my.Provider": "use the option WithTLS",
		"imqKeyStore=no-such-file":            "no-such-file (imqKeyStore): no such file",

		"imqConnectionFlowLimitEnabled=true imqConnectionFlowCount=0": "needs a flow count",
	} {
		_, err := client.ResolveSettings("", with(properties))
		if wantError(t, err, client.ErrInvalid); !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %q, want %q", properties, err, want)
		}
	}
}

func TestReconnectProperties(t *testing.T) {
	piped(func(t *testing.T, m *mock) {
		for properties, want := range map[string]string{
			"imqReconnectInterval=30000":                           "ab 30s",
			"imqReconnectInterval=3000 imqReconnectAttempts=0":     "ab 3s",
			"imqReconnectInterval=3000 imqReconnectAttempts=2":     "aabb 9s",
			"imqReconnectInterval=3000 imqAddressListIterations=2": "abab 9s",
			// These end only with the context.
			"imqReconnectInterval=25000 imqReconnectAttempts=-1":     "aaaa 1m0s",
			"imqReconnectInterval=25000 imqAddressListIterations=-1": "abab 1m0s",
		} {
			var order string
			took := timed(func() { order, _ = new(deadHosts).try(t, "a,b", with(properties)) })
			equal(t, properties, fmt.Sprint(order, " ", took), want)
		}
		firsts := map[string]bool{}
		for range 100 {
			order, _ := new(deadHosts).try(t, "a,b", with("imqAddressListBehavior=random"))
			firsts[order] = true
		}
		equal(t, "random orders", len(firsts), 2)

		conn := m.dial(with("imqReconnectEnabled=false"))
		m.accept().cut()
		<-conn.Done()
		m.dial(with("imqReconnectEnabled=true"))
		m.accept().cut()
		m.accept()
	})(t)
}

func TestConnectTimeoutProperties(t *testing.T) {
	piped(func(t *testing.T, m *mock) {
		for _, test := range []struct {
			address, properties string
			want                time.Duration
		}{
			{"unreachable", "", 5 * time.Second},
			{"unreachable", "imqSocketConnectTimeout=20000 imqPortMapperSoTimeout=1", 20 * time.Second},
			{"unreachable", "imqSocketConnectTimeout=0", time.Hour},
			{"mqssl://silent:1", "imqSocketConnectTimeout=7000", 7 * time.Second},
			{"silent", "imqSocketConnectTimeout=7000", 7 * time.Second},
			{"silent", "imqPortMapperSoTimeout=60000", time.Minute},
			{"silent", "imqPortMapperSoTimeout=0", time.Hour},
		} {
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			equal(t, test.address+" "+test.properties, timed(func() {
				if _, err := client.Dial(ctx, test.address, with(test.properties), client.WithDialer(m.pipe)); err == nil {
					t.Fatal("connected")
				}
			}), test.want)
			cancel()
		}
	})(t)
}

func TestAckTimeoutProperty(t *testing.T) {
	piped(func(t *testing.T, m *mock) {
		ctx := t.Context()
		session, consumer, p, id := m.consumer(client.ClientAck, queue, with("imqAckTimeout=40000"))
		producer := must(session.NewProducer(ctx, queue))
		p.deliver(id, "a", 0)
		a := receive(t, consumer, "a")
		m.ignore(packet.AddProducer)
		for what, call := range map[string]func(){
			"send": func() {
				wantError(t, <-sendInBackground(ctx, producer, "b"), client.ErrTimeout, client.ErrOutcomeUnknown)
			},
			"ack":   func() { wantError(t, a.Ack(ctx), client.ErrTimeout, client.ErrOutcomeUnknown) },
			"other": func() { _, err := session.NewProducer(ctx, queue); wantError(t, err, client.ErrTimeout) },
		} {
			equal(t, what, timed(call), 40*time.Second)
		}
		equal(t, "reconnects", len(m.peers), 0)
	})(t)
}

func TestAsyncSendTimeoutProperty(t *testing.T) {
	for properties, want := range map[string]time.Duration{"": 3 * time.Minute, "imqAsyncSendCompletionWaitTimeout=5000": 5 * time.Second} {
		t.Run(properties, piped(func(t *testing.T, m *mock) {
			ctx := t.Context()
			session, p := m.session(client.AutoAck, with(properties))
			producer := must(session.NewProducer(ctx, queue))
			sent := sendAsync(t, producer, "a")
			send := p.expectText("a")
			for _, wait := range []func(context.Context) error{sent.Wait, producer.Flush} {
				equal(t, "wait", timed(func() { wantError(t, wait(ctx), client.ErrTimeout, client.ErrOutcomeUnknown) }), want)
			}
			p.answer(send, packet.StatusOK)
			check(sent.Wait(ctx))
		}))
	}
}

func TestPingProperties(t *testing.T) {
	const never = time.Hour
	for properties, want := range map[string]struct {
		pings  int
		broken time.Duration
	}{
		"":                    {1, 40 * time.Second},
		"imqPingInterval=100": {1, 110 * time.Second},
		"imqPingInterval=0":   {0, never},
		"imqPingInterval=-1":  {0, never},

		"imqPingAckTimeout=60000 imqAbortOnPingAckTimeout=true":  {1, 90 * time.Second},
		"imqPingAckTimeout=60000 imqAbortOnPingAckTimeout=false": {1, never},
		"imqPingAckTimeout=0": {1, never},
	} {
		t.Run(properties, piped(func(t *testing.T, m *mock) {
			m.ignore(packet.Ping)
			conn, p := m.dial(with(properties), client.WithReconnect(false)), m.accept()
			equal(t, "time until the break", timed(func() {
				select {
				case <-conn.Done():
				case <-time.After(never):
				}
			}).Truncate(2*time.Second), want.broken)
			equal(t, "pings", len(p.unread(packet.Ping)), want.pings)
		}))
	}
}

func TestLoginProperties(t *testing.T) {
	piped(func(t *testing.T, m *mock) {
		conn := m.dial(client.WithProperties(map[string]string{"imqDefaultUsername": " ann ", "imqDefaultPassword": "sésame "}))
		want := must(packet.DigestLogin("ann", "sésame ", []byte("79412ed88d88759130337d6381e00885")))
		equal(t, "login", string(m.accept().expect(packet.Authenticate).Body), string(want))
		if shown := fmt.Sprintf("%v %+v %#v", conn.Settings(), conn.Settings(), conn.Settings()); strings.Contains(shown, "sésame") {
			t.Errorf("the settings print as %s", shown)
		}
	})(t)
}

func TestClientIDProperties(t *testing.T) {
	piped(func(t *testing.T, m *mock) {
		claimed := func(options ...client.Option) string {
			m.dial(options...)
			return m.accept().expect(packet.SetClientID).Text(packet.JMQClientID)
		}
		equal(t, "preset", claimed(with("imqConfiguredClientID=a")), "a")
		equal(t, "overridden", claimed(client.WithClientID("b"), with("imqConfiguredClientID=a")), "b")
		equal(t, "locked", claimed(with("imqConfiguredClientID=a imqDisableSetClientID=true")), "a")
		_, err := client.ResolveSettings("", client.WithClientID("b"), with("imqConfiguredClientID=a imqDisableSetClientID=true"))
		wantError(t, err, client.ErrInvalid)
	})(t)
}

func TestSharedClientIDProperty(t *testing.T) {
	for _, options := range [][]client.ConsumerOption{nil, {client.WithDurableSubscription("d")}} {
		ctx, topic := testContext(t), client.Topic(uniqueName())
		shared := with("imqEnableSharedClientID=true imqConsumerFlowLimit=1 imqConfiguredClientID=" + uniqueName())
		one, other := newSession(t, client.AutoAck, shared), newSession(t, client.AutoAck, shared)
		first, second := must(one.NewConsumer(ctx, topic, options...)), must(other.NewConsumer(ctx, topic, options...))
		sendTexts(t, one, topic, "ab")
		awaitBuffered(t, first, 1)
		awaitBuffered(t, second, 1)
		if a, b := must(first.Receive(ctx)), must(second.Receive(ctx)); a.ID == b.ID {
			t.Errorf("both connections got %v", a.ID)
		}
	}
}
