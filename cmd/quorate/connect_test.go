package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/quoratemq/quorate/jepsen/harness"
)

func TestFlagsOverrideVariablesAndTheConnectionFile(t *testing.T) {
	file := writeFile(t, "mq.properties", "imqAddressList=file\r\nimqDefaultUsername=file\r\nimqDefaultPassword=file\r\n")
	for _, test := range []struct{ variables, flags, want string }{
		{"", "", "localhost guest guest"},
		{"", "--connection-file " + file, "file file file"},
		{"QUORATE_CONNECTION_FILE=" + file + " QUORATE_USER=env", "", "file env file"},
		{"QUORATE_ADDRESS=env QUORATE_PASSWORD=env", "--connection-file " + file, "env file env"},
		{"QUORATE_ADDRESS=env QUORATE_USER=env", "--connection imqAddressList=a,b --connection imqDefaultUsername=k=v", "a k=v guest"},
		{"QUORATE_ADDRESS=bad:: QUORATE_PASSWORD=env", "--address flag --user flag --password-file " + writeFile(t, "secret", "\ufeffflag\r\n"), "flag flag flag"},
		{"", "--connection imqBrokerHostName=old", "old guest guest"},
		{"", "--connection imqAckTimout=1", `--connection: invalid: unknown connection property "imqAckTimout"; did you mean imqAckTimeout?`},
		{"", "--connection imqAckTimeout", `--connection "imqAckTimeout" is not NAME=VALUE`},
		{"", "--tls-key key.pem", "--tls-key needs --tls-cert"},
	} {
		for _, name := range []string{addressVariable, userVariable, passwordVariable, authorityVariable, connectionFileVariable} {
			t.Setenv(name, "")
		}
		for pair := range strings.FieldsSeq(test.variables) {
			name, value, _ := strings.Cut(pair, "=")
			t.Setenv(name, value)
		}
		var a addressFlag
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		a.register(flags)
		if err := flags.Parse(strings.Fields(test.flags)); err != nil {
			t.Fatal(err)
		}
		s, err := a.settings()
		got := fmt.Sprint(err)
		if err == nil {
			got = s.Addresses[0].Host + " " + s.User + " " + s.Password()
		}
		if got != test.want {
			t.Errorf("%s %s: got %q, want %q", test.variables, test.flags, got, test.want)
		}
	}
}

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
	c := cli{t, "https://" + node.Address}
	wantFailure(t, c.run("", "send", "q", "a"), exitFailure, "unknown authority")
	wantFailure(t, cli{t, "mqssl://" + node.Address}.run("", secure(stranger, "send", "q", "a")...), exitFailure, "nothing was sent")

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
