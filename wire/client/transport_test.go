package client_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/openmq"
	"github.com/quoratemq/quorate/wire/openmq/packet"
	"github.com/quoratemq/quorate/wire/port"
	"github.com/quoratemq/quorate/wire/tunnel"
)

// serveTLS returns another port of the shared node.
func serveTLS(t *testing.T, settings port.TLSSettings) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	served := port.Serve(listener, port.Config{TLS: must(port.LoadTLS(settings)), Logger: hclog.NewNullLogger(), Protocols: []port.Protocol{
		{Prefixes: openmq.PortMapperPrefixes, Serve: solo.server.ServePortMapper, Public: true},
		{Prefixes: openmq.Prefixes, Serve: solo.server.ServePackets},
	}})
	t.Cleanup(func() { served.Close() })
	return listener.Addr().String()
}

// serveWeb returns a port with tunnels to the shared node, and another with TLS.
func serveWeb(t *testing.T, certificate harness.Certificate) (plain, secure string) {
	tunnels, mux := tunnel.NewServer(solo.server.ServeCarried), http.NewServeMux()
	for pattern, handler := range tunnels.Mounts() {
		mux.Handle(pattern, handler)
	}
	open, closed := httptest.NewServer(mux), httptest.NewUnstartedServer(mux)
	closed.TLS = &tls.Config{Certificates: []tls.Certificate{certificate.Pair}}
	closed.Config.ErrorLog = hclog.NewNullLogger().StandardLogger(nil)
	closed.StartTLS()
	t.Cleanup(func() {
		tunnels.Close()
		open.Close()
		closed.Close()
	})
	return open.Listener.Addr().String(), closed.Listener.Addr().String()
}

func TestTransports(t *testing.T) {
	ca := harness.NewAuthority(t)
	node := ca.Issue("node")
	secure := serveTLS(t, port.TLSSettings{Certificate: node.File, Key: node.KeyFile, Required: true})
	web, secureWeb := serveWeb(t, node)
	large := make([]byte, 700_000) // more than a tunnel's window
	must(rand.NewChaCha8([32]byte{}).Read(large))
	for _, form := range []string{
		"mqssl://TLS", "mq://TLS/ssljms", "mq+ssl://TLS", "http://WEB", "http://WEB/imq/tunnel?ServerName=n",
		"https://SECURE", "mqws://WEB", "mqwss://SECURE",
	} {
		t.Run(strings.ReplaceAll(form, "/", ""), func(t *testing.T) {
			ctx, q := testContext(t), client.Queue(uniqueName())
			list := strings.NewReplacer("TLS", secure, "WEB", web, "SECURE", secureWeb).Replace(form)
			conn, sockets := dialCuttable(t, list, client.WithTLS(ca.ClientConfig()))
			s := must(conn.NewSession(ctx, client.AutoAck))
			producer, consumer := must(s.NewProducer(ctx, q)), must(s.NewConsumer(ctx, q))
			must(producer.SendAsync(ctx, client.NewBytesMessage(large)))
			sockets.cut()
			sendAsync(t, producer, "after")
			equal(t, "body intact", bytes.Equal(must(must(consumer.Receive(ctx)).Body()), large), true)
			receive(t, consumer, "after")
			check(conn.Close())

			if must(client.ParseAddressList(list))[0].TLS() {
				if _, err := client.Dial(ctx, list, client.WithConnectTimeout(wait.Timeout)); !strings.Contains(err.Error(), "certificate") {
					t.Errorf("with an unknown authority: %v", err)
				}
			}
		})
	}
	for _, scheme := range []string{"http", "mqws"} {
		if _, err := client.Dial(testContext(t), scheme+"://"+web+"/wrong", client.WithConnectTimeout(wait.Timeout)); !strings.Contains(err.Error(), "404") {
			t.Errorf("at a wrong path: %v", err)
		}
	}
}

func TestTLSProperties(t *testing.T) {
	ca := harness.NewAuthority(t)
	node, own := ca.Issue("node"), ca.Issue("ann")
	list := "mqssl://" + serveTLS(t, port.TLSSettings{
		Certificate: node.File, Key: node.KeyFile, ClientCA: ca.File, ClientAuth: tls.RequireAndVerifyClientCert,
	})
	file := func(content ...[]byte) string {
		path := filepath.Join(t.TempDir(), "store")
		check(os.WriteFile(path, slices.Concat(content...), 0o600))
		return path
	}
	block, _ := pem.Decode(must(os.ReadFile(ca.File)))
	root := []*x509.Certificate{must(x509.ParseCertificate(block.Bytes))}
	var (
		keysPEM  = " imqKeyStore=" + file(must(os.ReadFile(own.KeyFile)), must(os.ReadFile(own.File)))
		keysP12  = " imqKeyStore=" + file(must(pkcs12.Modern.Encode(own.Pair.PrivateKey, must(x509.ParseCertificate(own.Pair.Certificate[0])), root, "k")))
		trustPEM = " javax.net.ssl.trustStore=" + ca.File
		trustP12 = " javax.net.ssl.trustStorePassword=t javax.net.ssl.trustStore=" + file(must(pkcs12.Modern.EncodeTrustStore(root, "t")))
	)
	for _, test := range []struct{ query, properties, failure string }{
		{"", keysPEM + trustPEM, ""},
		{"", keysP12 + trustP12 + " imqKeyStorePassword=k", ""},
		{"", keysP12 + trustP12 + " imqKeyStorePassword=wrong", "password incorrect"},
		{"", " imqKeyStore=" + file([]byte("\xfe\xed\xfe\xed")), "keytool -importkeystore"},
		{"", trustPEM, "not connected"},
		{"", keysPEM, "unknown authority"},
		{"", keysPEM + " imqSSLIsHostTrusted=true", ""},
		{"?isHostTrusted=true", keysPEM, ""},
		{"?isHostTrusted=false", keysPEM + " imqSSLIsHostTrusted=true", "unknown authority"},
	} {
		conn, err := client.Dial(testContext(t), list+test.query, with(test.properties), client.WithConnectTimeout(wait.Timeout))
		if err == nil {
			check(conn.Close())
		}
		if (err == nil) != (test.failure == "") || err != nil && !strings.Contains(err.Error(), test.failure) {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}

func TestNoAnnouncementLeadsFromTLSToPlainText(t *testing.T) {
	ca := harness.NewAuthority(t)
	server := &tls.Config{Certificates: []tls.Certificate{ca.Issue("node").Pair}}
	for cause, want := range map[string]string{packet.CauseDraining: "mqssl://%s/ssljms", "": "mq://%s/ssljms"} {
		m := newMockOn(t, tls.NewListener(must(net.Listen("tcp", "127.0.0.1:0")), server))
		m.on(packet.Hello, func(reply *packet.Packet) *packet.Packet {
			if cause != "" {
				reply.SetText(packet.QuorateCause, cause)
			}
			return reply.SetInt(packet.JMQStatus, int32(packet.StatusMoved)).
				SetText(packet.JMQStoreOwner, "mqtcp://owner:1/").SetText(packet.JMQBrokerList, "mq://listed:1/")
		})
		tried := map[string]bool{}
		_, err := client.Dial(testContext(t), "mqssl://"+m.address(), client.WithTLS(ca.ClientConfig()),
			client.WithConnectTimeout(wait.Timeout), client.WithAddressListIterations(2),
			client.WithEventHook(func(e client.Event) { tried[e.Address.String()] = true }),
			client.WithDialer(func(ctx context.Context, network, hostPort string) (net.Conn, error) {
				if hostPort != m.address() {
					return nil, os.ErrNotExist
				}
				return new(net.Dialer).DialContext(ctx, network, hostPort)
			}))
		wantError(t, err, client.ErrDisconnected)
		if len(tried) != 3 || !tried[strings.Replace(want, "%s", "owner:1", 1)] || !tried[strings.Replace(want, "%s", "listed:1", 1)] {
			t.Errorf("tried %v", tried)
		}
	}

	m := newMock(t)
	m.services.Store(&[]packet.Service{{Name: "ssljms", Protocol: "tcp", Type: "NORMAL", Port: m.listener.Addr().(*net.TCPAddr).Port}})
	if _, err := client.Dial(testContext(t), m.address()+"/ssljms"); err == nil || !strings.Contains(err.Error(), "only without TLS") {
		t.Errorf("got %v", err)
	}
}
