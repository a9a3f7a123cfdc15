package main

import (
	"strings"
	"testing"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/jepsen/harness"
)

func TestClientCommandsTakePropertiesAndCertificates(t *testing.T) {
	ca := harness.NewAuthority(t)
	served, own := ca.Issue("node"), ca.Issue("ann")
	node := harness.Start(t, harness.Options{Nodes: 1, Env: []string{
		"QUORATE_TLS_CERTIFICATE=" + served.File, "QUORATE_TLS_KEY=" + served.KeyFile,
		"QUORATE_TLS_CLIENT_CA=" + ca.File, "QUORATE_TLS_CLIENT_AUTH=optional",
	}}).Nodes[0]
	stranger := harness.NewAuthority(t).Issue("ann")
	secure := func(certificate harness.Certificate, args ...string) []string {
		return append(args, "--tls-ca", ca.File, "--tls-cert", certificate.File, "--tls-key", certificate.KeyFile)
	}
	c := runner{t, "https://" + node.Address}
	wantFailure(t, c.run("", "send", "q", "a"), command.ExitFailure, "unknown authority")
	wantFailure(t, runner{t, "mqssl://" + node.Address}.run("", secure(stranger, "send", "q", "a")...), command.ExitFailure, "nothing was sent")

	whole := "\ufeffdos\r\ncaf\xe9\r\n" + strings.Repeat("long", 200_000)
	c.ok("", secure(own, "send", "q", "--file", writeFile(t, "body", whole))...)
	c.ok("", secure(own, "send", "q", "b", "--priority", "9", "--connection", "imqJMSPriority=2",
		"--connection-file", writeFile(t, "mq.properties", "imqOverrideJMSPriority true\nimqSetJMSXUserID: true"))...)

	c.address = "mqwss://" + node.Address
	if got := c.ok("", secure(own, "receive", "q", "--count", "1")...); got != whole+"\n" {
		t.Errorf("got %d bytes that differ from the file's %d", len(got), len(whole))
	}
	c.address = "mqws://" + node.Address
	c.receiveJSON("q", 1)[0].want(t, "priority", "2", "properties", `{"JMSXUserID":"guest"}`)
}
