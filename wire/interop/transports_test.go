//go:build interop

package interop

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/client"
)

const user, password = "zoe", "Grüße, 世界 und 😀"

// addUser returns once every node knows the user.
func addUser(t *testing.T, nodes []*harness.Node) {
	t.Helper()
	nodes[0].Run(t, password+"\n", "user", "add", user, "--roles", "admin")
	for _, node := range nodes {
		wait.For(t, "the user on "+node.Name, func() bool {
			conn, err := client.Dial(t.Context(), node.Address, client.WithCredentials(user, password))
			return err == nil && conn.Close() == nil
		})
	}
}

func TestBasicLogin(t *testing.T) {
	t.Parallel()
	stock.classPath(t)
	nodes := harness.Start(t, harness.Options{Nodes: 1, Env: []string{"QUORATE_OPENMQ_LOGIN=basic"}}).Nodes
	addUser(t, nodes)
	java := stock.with("imqutil.jar").start(t, "Peer.logIn", nodes[0].Address, user)
	java.await("password")
	java.answer(password) // how the JVM reads its arguments depends on the locale
	java.finish()
}

func writeTrustStore(t *testing.T, ca *harness.Authority) string {
	t.Helper()
	text, err := os.ReadFile(ca.File)
	harness.Check(t, err)
	block, _ := pem.Decode(text)
	root, err := x509.ParseCertificate(block.Bytes)
	harness.Check(t, err)
	store, err := pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{root}, "trust")
	harness.Check(t, err)
	path := filepath.Join(t.TempDir(), "trust.p12")
	harness.Check(t, os.WriteFile(path, store, 0o600))
	return path
}

// Both clients log in as a user, and reach different nodes by each transport in turn.
func TestGoAndJavaOverEveryTransport(t *testing.T) {
	t.Parallel()
	stock.classPath(t)
	ca := harness.NewAuthority(t)
	certificate, trustStore := ca.Issue("node"), writeTrustStore(t, ca)
	nodes := harness.Start(t, harness.Options{Nodes: 3, Env: []string{
		"QUORATE_TLS_CERTIFICATE=" + certificate.File, "QUORATE_TLS_KEY=" + certificate.KeyFile, "QUORATE_OPENMQ_LOGIN=digest",
	}}).Nodes
	addUser(t, nodes)
	ctx, cancel := context.WithTimeout(t.Context(), 3*wait.Timeout)
	defer cancel()
	options := []client.Option{client.WithCredentials(user, password), client.WithTrustStore(trustStore, "trust"), client.WithConnectTimeout(wait.Timeout)}
	open := func(t *testing.T, address string) *client.Session {
		conn, err := client.Dial(ctx, address, options...)
		harness.Check(t, err)
		t.Cleanup(func() { conn.Close() })
		session, err := conn.NewSession(ctx, client.AutoAck)
		harness.Check(t, err)
		return session
	}

	forms := []string{
		"mq://NODE", "mqtcp://NODE/jms", "mqssl://NODE/ssljms", "mq://NODE/ssljms",
		"http://NODE/imqhttp/tunnel", "http://NODE/imq/tunnel?ServerName=named", "https://NODE/imqhttps/tunnel",
		"mqws://NODE/wsjms", "mqwss://NODE/wssjms",
	}
	java := stock.with("imqbroker.jar", "tyrus-standalone-client.jar").start(t, "Peer.exchange", nodes[0].Address, user, trustStore)
	java.await("password")
	java.answer(password)
	java.await("ready")
	for i, form := range forms {
		t.Log(form)
		queue, compress := fmt.Sprint("samples", i), i == 1
		session := open(t, strings.Replace(form, "NODE", nodes[1].Address, 1))
		sendSamples(ctx, t, session, queue, compress)
		java.answer(fmt.Sprint(strings.Replace(form, "NODE", nodes[2].Address, 1), " ", queue, " ", compress))
		java.await("ready")
		expectSamples(ctx, t, session, queue+".back", compress)
	}
	java.answer("end")

	java.await("where")
	java.answer("http://" + nodes[0].Address + "/imqhttp/tunnel,http://" + nodes[2].Address + "/imqhttp/tunnel")
	java.await("listening")
	nodes[0].Kill()
	java.answer("killed")
	_, err := open(t, nodes[1].Address).Send(ctx, client.Queue("failover"), client.NewTextMessage("after"))
	harness.Check(t, err)
	java.finish()
}
