package main

import (
	"bufio"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"

	goamqp "github.com/Azure/go-amqp"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// stompFrame reads up to the end of the next frame, which must have the given text.
func stompFrame(t *testing.T, from *bufio.Reader, want string) {
	t.Helper()
	if frame, err := from.ReadString(0); !strings.Contains(frame, want) {
		t.Fatalf("got %q, %v; want a frame with %q", frame, err, want)
	}
}

func TestAnyPrintableNameIsTheSameEverywhere(t *testing.T) {
	t.Parallel()
	const name = `1st a-b/../c//d:e?f#g%2F,h@"i"\<b 😀 `
	node, c := startOne(t)
	c.ok("", "queue", "set", "*.eu-west", "max_depth=9")
	c.ok("", "queue", "create", name, `aliases=queue/orders,"a,b"`)
	c.ok("", "queue", "create", "source", "dead_letter="+strconv.Quote(name), "push_to="+strconv.Quote(name+"@"))
	for _, to := range []string{name, "queue/orders", "a,b", "source"} {
		c.ok("", "send", to, "x")
	}
	wait.For(t, "the bridge's message", func() bool { return c.counts(name).Ready == 4 })
	if code, text := harness.Get(node.Address, "/api/v1/destinations/"+url.PathEscape("queue:"+name)+"/messages"); code != http.StatusOK {
		t.Errorf("listing its messages: %d %s", code, text)
	}
	wait.For(t, "its label", func() bool {
		_, text := harness.Get(node.Address, api.MetricsPath)
		return strings.Contains(text, strconv.Quote(name)[1:])
	})
	c.says("Made 0 changes", "config", "apply", writeFile(t, "q.toml", c.ok("", "config", "show")), "--prune")
	c.receiveJSON(name, 1)[0].want(t, "destination", strconv.Quote("queue:"+name))

	header := "\ndestination:/queue/" + strings.NewReplacer(`\`, `\\`, ":", `\c`).Replace(name) + "\n"
	frames := bufio.NewReader(dialRaw(t, node.Address, []byte("CONNECT\naccept-version:1.2\n\n\x00SUBSCRIBE\nid:s"+header+"\n\x00")))
	stompFrame(t, frames, "CONNECTED")
	stompFrame(t, frames, header)
}

func TestExtraPortsServeEveryProtocol(t *testing.T) {
	t.Parallel()
	port, ctx := harness.ReservePorts(t), wait.Context(t)
	first, second := harness.Loopback(port), harness.Loopback(port+1)
	node := harness.Start(t, harness.Options{Nodes: 1, Config: fmt.Sprintf("extra_listen = [%q, %q]", first, second)}).Nodes[0]

	conn, err := goamqp.Dial(ctx, "amqp://"+first, nil)
	harness.Check(t, err)
	defer conn.Close()
	session, err := conn.NewSession(ctx, nil)
	harness.Check(t, err)
	sender, err := session.NewSender(ctx, "/queues/alerts-userk3x9q2", nil)
	harness.Check(t, err)
	harness.Check(t, sender.Send(ctx, &goamqp.Message{Value: "by AMQP"}, nil))
	runner{t, "mqtcp://" + second + "/jms"}.ok("", "send", "alerts-userk3x9q2", "by OpenMQ")

	frames := bufio.NewReader(dialRaw(t, second, []byte("CONNECT\n\n\x00SUBSCRIBE\nid:s\ndestination:/queue/alerts-userk3x9q2\n\n\x00")))
	for _, want := range []string{"CONNECTED", "by AMQP", "by OpenMQ"} {
		stompFrame(t, frames, want)
	}
	if code, text := harness.Get(first, api.ReadyPath); code != http.StatusOK {
		t.Errorf("HTTP: %d %s", code, text)
	}
	node.Stop()
}
