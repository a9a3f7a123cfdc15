package main

import (
	"cmp"
	"context"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/cmd/quorate/internal/connect"
	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/client"
)

func TestMain(m *testing.M) { harness.Main(m) }

// runner runs client commands against one address list.
type runner struct {
	t *testing.T
	// address is HOST:PORT, after USER:PASSWORD@ if the commands are to log in; see as.
	address string
}

func startOne(t *testing.T) (*harness.Node, runner) {
	t.Helper()
	node := harness.Start(t, harness.Options{Nodes: 1}).Nodes[0]
	return node, runner{t, node.Address}
}

// as returns a cli whose commands and sessions log in.
func (c runner) as(user, password string) runner {
	_, _, address := c.parts()
	return runner{c.t, user + ":" + password + "@" + address}
}

func (c runner) parts() (user, password, address string) {
	login, address, found := strings.Cut(c.address, "@")
	if !found {
		return "", "", c.address
	}
	user, password, _ = strings.Cut(login, ":")
	return user, password, address
}

func (c runner) run(stdin string, args ...string) harness.Result {
	c.t.Helper()
	user, password, address := c.parts()
	if user != "" {
		args = append(args, "--user", user, "--connection", "imqDefaultPassword="+password)
	}
	return harness.Run(c.t, stdin, append(args, "--address", address)...)
}

// ok returns the output of a command that must succeed quietly.
func (c runner) ok(stdin string, args ...string) string {
	c.t.Helper()
	result := c.run(stdin, args...)
	if result.Code != 0 || result.Stderr != "" {
		c.t.Fatalf("%q exited with %d: %s", args, result.Code, result.Stderr)
	}
	return result.Stdout
}

// spawn passes the address by the variable, so that both ways get used.
func (c runner) spawn(command harness.Command) *harness.Process {
	c.t.Helper()
	user, password, address := c.parts()
	if command.Env = append(command.Env, connect.AddressVariable+"="+address); user != "" {
		command.Env = append(command.Env, connect.UserVariable+"="+user, connect.PasswordVariable+"="+password)
	}
	return harness.Spawn(c.t, command)
}

func (c runner) session() (context.Context, *client.Session) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), wait.Timeout)
	c.t.Cleanup(cancel)
	user, password, address := c.parts()
	conn, err := client.Dial(ctx, address, client.WithReconnect(false), client.WithCredentials(cmp.Or(user, connect.Guest), cmp.Or(password, connect.Guest)))
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() { conn.Close() })
	session, err := conn.NewSession(ctx, client.ClientAck)
	if err != nil {
		c.t.Fatal(err)
	}
	return ctx, session
}

// wantFailure checks for an exit code and exactly one line, which holds the given words.
func wantFailure(t *testing.T, result harness.Result, code int, words ...string) {
	t.Helper()
	if result.Code != code || strings.Count(result.Stderr, "\n") != 1 || !strings.HasPrefix(result.Stderr, "quorate: ") {
		t.Errorf("want exit code %d and one line, got %d and %q", code, result.Code, result.Stderr)
	}
	for _, word := range words {
		if !strings.Contains(result.Stderr, word) {
			t.Errorf("%q does not say %q", result.Stderr, word)
		}
	}
}

func occupy(t *testing.T, network, address string) {
	t.Helper()
	if network == "udp" {
		conn, err := net.ListenPacket(network, address)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		return
	}
	listener, err := net.Listen(network, address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
}

func TestBadCommandLineIsOneLine(t *testing.T) {
	nowhere, dir := runner{t, harness.Loopback(harness.ReservePorts(t))}, t.TempDir()
	for line, want := range map[string]string{
		"sned":                              `unknown command "sned" for "quorate"; Did you mean this? send`,
		"serve --colour red":                "unknown flag: --colour (see quorate serve --help)",
		"serve extra":                       `unexpected argument "extra"`,
		"serve --listen 7676":               `--listen: "7676" is not HOST:PORT`,
		"serve --expect none":               `--expect: "none"`,
		"dev --nodes 0":                     "--nodes must be",
		"dev --port 65530":                  "--port must be",
		"send":                              "DEST is missing",
		"send topic:a*b x":                  `"a*b"`,
		"queue create topic:a":              `write "queue:topic:a"`,
		"send q two words":                  "in quotes",
		"send q x --lines":                  "cannot be combined",
		"send q x --priority 10":            "--priority must be",
		"send q x --ttl 5":                  "--ttl",
		"send q x --property k":             "is not K=V",
		"send q x --property k:byte=300":    `"300" is not a valid byte`,
		"send q x --property k:date=1":      `the type "date"`,
		"send q x --address amqp://a":       "--address: ",
		"receive q --count 0":               "--count must be",
		"receive q r":                       `unexpected argument "r"`,
		"status --address localhost:0":      "--address: ",
		"bench --size 1":                    "--size must be",
		"bench --count 1 --duration 1s":     "not both",
		"bench --producers 0 --consumers 1": "--producers",
		"status --\x1b[2J":                  `--\x1b[2J`,
	} {
		wantFailure(t, nowhere.spawn(harness.Command{Args: strings.Fields(line), Dir: dir}).Wait(), command.ExitUsage, want)
	}
	if left, _ := filepath.Glob(filepath.Join(dir, "*")); len(left) > 0 {
		t.Errorf("refused commands left %v", left)
	}
}

func TestUnreachableAddressIsOneLine(t *testing.T) {
	port := harness.ReservePorts(t)
	first, second := harness.Loopback(port), harness.Loopback(port+1)
	for _, line := range []string{"send q x", "send q --lines", "receive q", "status", "bench"} {
		result := runner{t, first + "," + second}.run("x\n", strings.Fields(line)...)
		wantFailure(t, result, command.ExitFailure, first, second, "connection refused")
	}
}

func TestSilentAddressIsGivenUpOn(t *testing.T) {
	address := harness.Loopback(harness.ReservePorts(t))
	occupy(t, "tcp", address)
	wantFailure(t, runner{t, address}.run("", "send", "q", "x", "--timeout", "200ms"), command.ExitFailure, "nothing was sent", "gave up after 200ms")
}

func TestEveryCommandHasHelpWithExamples(t *testing.T) {
	manual, err := os.ReadFile("../../docs/cli.md")
	if err != nil {
		t.Fatal(err)
	}
	var visit func(parent *cobra.Command)
	visit = func(parent *cobra.Command) {
		for _, cmd := range parent.Commands() {
			if _, examples, _ := strings.Cut(cmd.UsageString(), "Examples:"); !strings.Contains(examples, cmd.CommandPath()) {
				t.Errorf("%s has no example", cmd.CommandPath())
			}
			if !regexp.MustCompile("`([a-z]+ )?" + cmd.Name() + "[` ]").Match(manual) {
				t.Errorf("docs/cli.md does not have %s", cmd.CommandPath())
			}
			visit(cmd)
		}
	}
	visit(newRootCommand())
}

func writeFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
