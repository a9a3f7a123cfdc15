package port

import (
	"crypto/tls"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness"
)

func loadTLS(t *testing.T, own harness.Certificate, s TLSSettings) *TLS {
	t.Helper()
	s.Certificate, s.Key = own.File, own.KeyFile
	loaded, err := LoadTLS(s)
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

// secure sends a greeting inside TLS. A refusal shows when the answer is read.
func (f *fixture) secure(config *tls.Config, greeting string) *tls.Conn {
	config.ServerName = "localhost"
	conn := tls.Client(f.dial(""), config)
	_, _ = conn.Write([]byte(greeting))
	return conn
}

func TestEveryProtocolComesInsideTLSOrWithout(t *testing.T) {
	ca := harness.NewAuthority(t)
	f := start(t, Config{TLS: loadTLS(t, ca.Issue("node"), TLSSettings{})})
	for name, sent := range map[string]string{"mapper": "101\n", "packets": "\x1b\xff\xe3\xc2", "http": "GET " + strings.Repeat("x", 2*maxHandshakeSize)} {
		f.expect(f.secure(ca.ClientConfig(), sent), name+":"+sent)
		f.expect(f.dial(sent), name+":"+sent)
	}
	for _, inner := range []string{"junk", "\x16\x03\x01"} {
		if got := f.drain(f.secure(ca.ClientConfig(), inner)); got != "" {
			t.Errorf("%q inside TLS got %q", inner, got)
		}
	}
	old := ca.ClientConfig()
	old.MinVersion, old.MaxVersion = tls.VersionTLS10, tls.VersionTLS11
	if got := f.drain(f.secure(old, "GET ")); got != "" {
		t.Errorf("TLS 1.1 got %q", got)
	}
}

func TestRequiredTLSLeavesOnlyPublicProtocolsInPlainText(t *testing.T) {
	ca := harness.NewAuthority(t)
	offered := slices.Clone(protocols)
	offered[0].Public = true
	f := start(t, Config{Protocols: offered, TLS: loadTLS(t, ca.Issue("node"), TLSSettings{Required: true})})
	f.expect(f.dial("101\n"), "mapper:")
	f.expect(f.secure(ca.ClientConfig(), "GET "), "http:")
	if got := f.drain(f.dial("GET ")); got != "" || !strings.Contains(f.log(), "requires TLS") {
		t.Fatalf("plain text got %q, and the log has %q", got, f.log())
	}
}

func TestClientCertificates(t *testing.T) {
	ca := harness.NewAuthority(t)
	node, stranger := ca.Issue("node"), harness.NewAuthority(t).Issue("stranger")
	for _, mode := range []tls.ClientAuthType{tls.VerifyClientCertIfGiven, tls.RequireAndVerifyClientCert} {
		f := start(t, Config{TLS: loadTLS(t, node, TLSSettings{ClientCA: ca.File, ClientAuth: mode})})
		served := func(conn net.Conn) bool {
			_, err := io.ReadFull(conn, make([]byte, len("http:")))
			return err == nil
		}
		optional := mode == tls.VerifyClientCertIfGiven
		if !served(f.secure(ca.ClientConfig(ca.Issue("app")), "GET ")) || served(f.secure(ca.ClientConfig(stranger), "GET ")) ||
			served(f.secure(ca.ClientConfig(), "GET ")) != optional || served(f.dial("GET ")) != optional {
			t.Errorf("mode %d serves the wrong clients:\n%s", mode, f.log())
		}
	}
}

func TestReloadServesNewConnectionsAndSurvivesBadFiles(t *testing.T) {
	ca := harness.NewAuthority(t)
	first, second := ca.Issue("first"), ca.Issue("second")
	certificates := loadTLS(t, first, TLSSettings{})
	f := start(t, Config{TLS: certificates})
	open := f.secure(ca.ClientConfig(), "GET ")
	for _, step := range []struct{ from, to, want string }{{second.File, first.File, "first"}, {second.KeyFile, first.KeyFile, "second"}} {
		if err := os.Rename(step.from, step.to); err != nil {
			t.Fatal(err)
		}
		err := certificates.Reload()
		got := f.secure(ca.ClientConfig(), "GET ").ConnectionState().PeerCertificates[0].Subject.CommonName
		if got != step.want || (err == nil) != (step.want == "second") {
			t.Fatalf("Reload gave %v, and the port shows %q; want %q", err, got, step.want)
		}
	}
	_, _ = open.Write([]byte("still"))
	f.expect(open, "http:GET still")
}

func TestUnfinishedHandshakeIsCutShort(t *testing.T) {
	ca := harness.NewAuthority(t)
	f := start(t, Config{GreetingTimeout: 20 * time.Millisecond, TLS: loadTLS(t, ca.Issue("node"), TLSSettings{})})
	f.drain(f.dial("\x16\x03\x01"))
}

func TestTLSSettingsThatCannotWorkAreRefused(t *testing.T) {
	ca := harness.NewAuthority(t)
	node := ca.Issue("node")
	for _, s := range []TLSSettings{
		{Required: true},
		{Certificate: node.File},
		{Certificate: node.File, Key: ca.File},
		{Certificate: node.File, Key: node.KeyFile, ClientAuth: tls.RequireAndVerifyClientCert},
		{Certificate: node.File, Key: node.KeyFile, ClientCA: ca.File},
		{Certificate: node.File, Key: node.KeyFile, ClientCA: node.KeyFile, ClientAuth: tls.VerifyClientCertIfGiven},
	} {
		if _, err := LoadTLS(s); err == nil {
			t.Errorf("%+v was taken", s)
		}
	}
	if none, err := LoadTLS(TLSSettings{}); none != nil || err != nil || none.Required() {
		t.Errorf("no settings give %v, %v", none, err)
	}
}
