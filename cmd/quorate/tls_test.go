package main

import (
	"crypto/tls"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

func TestHangUpReloadsTheCertificate(t *testing.T) {
	t.Parallel()
	ca := harness.NewAuthority(t)
	first, second := ca.Issue("first"), ca.Issue("second")
	node := harness.Start(t, harness.Options{Nodes: 1, Env: []string{
		"QUORATE_TLS_CERTIFICATE=" + first.File, "QUORATE_TLS_KEY=" + first.KeyFile,
	}}).Nodes[0]
	for _, step := range []struct{ from, to, logged, shown string }{
		{second.File, first.File, "cannot reload the TLS", "first"},
		{second.KeyFile, first.KeyFile, "reloaded the TLS", "second"},
	} {
		if err := os.Rename(step.from, step.to); err != nil {
			t.Fatal(err)
		}
		if err := syscall.Kill(node.Pid(), syscall.SIGHUP); err != nil {
			t.Fatal(err)
		}
		wait.For(t, step.logged, func() bool { return strings.Contains(node.Log(), step.logged) })
		conn, err := tls.Dial("tcp", node.Address, ca.ClientConfig())
		if err != nil {
			t.Fatal(err)
		}
		shown := conn.ConnectionState().PeerCertificates[0].Subject.CommonName
		if conn.Close(); shown != step.shown {
			t.Fatalf("the node shows %q, want %q", shown, step.shown)
		}
	}
}
