package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/client"
)

// listening is a `quorate listen` on a queue of its own, in a directory of its own.
type listening struct {
	*harness.Process
	t       *testing.T
	ctx     context.Context
	session *client.Session
	dir     string
	queue   string
}

var lastListenQueue atomic.Int64

func prepareListen(t *testing.T, address string) *listening {
	t.Parallel()
	l := &listening{t: t, dir: t.TempDir(), queue: fmt.Sprint("listen", lastListenQueue.Add(1))}
	l.ctx, l.session = runner{t, address}.session()
	return l
}

func startListen(t *testing.T, address string, args ...string) *listening {
	l := prepareListen(t, address)
	args = append([]string{"listen", l.queue, "--connection", "imqOnMessageExceptionRedeliveryIntervals=1"}, args...)
	l.Process = runner{t, address}.spawn(harness.Command{Args: args, Dir: l.dir, Env: []string{"JMS_PROPERTY_stale=1"}})
	return l
}

func (l *listening) must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatalf("%v\n%s", err, l.Stderr())
	}
}

func (l *listening) send(queue string, m *client.Message) client.MessageID {
	l.t.Helper()
	id, err := l.session.Send(l.ctx, client.Queue(queue), m)
	l.must(err)
	return id
}

func (l *listening) receive(queue string) (*client.Message, string) {
	l.t.Helper()
	consumer, err := l.session.NewConsumer(l.ctx, client.Queue(queue))
	l.must(err)
	defer consumer.Close()
	m, err := consumer.Receive(l.ctx)
	l.must(err)
	l.must(m.Ack(l.ctx))
	body, err := m.Body()
	l.must(err)
	return m, string(body)
}

func (l *listening) ask(queue string, m *client.Message) (*client.Message, string) {
	l.t.Helper()
	m.ReplyTo = client.Queue(l.queue + ".replies")
	l.send(queue, m)
	return l.receive(m.ReplyTo.Name())
}

func (l *listening) wantReply(queue, request, want string) {
	l.t.Helper()
	if _, got := l.ask(queue, client.NewTextMessage(request)); got != want {
		l.t.Errorf("the reply to %q is %q, want %q", request, got, want)
	}
}

func (l *listening) awaitLog(words string, times int) {
	l.t.Helper()
	wait.For(l.t, words, func() bool { return strings.Count(l.Stderr(), words) >= times || !l.Running() })
	if strings.Count(l.Stderr(), words) < times {
		l.t.Fatalf("it ended without saying %q: %s", words, l.Stderr())
	}
}

func (l *listening) write(name, content string) {
	l.t.Helper()
	l.must(os.WriteFile(filepath.Join(l.dir, name), []byte(content), 0o600))
}

func (l *listening) stop() {
	l.t.Helper()
	l.Signal(syscall.SIGTERM)
	if result := l.Wait(); result.Code != 0 {
		l.t.Errorf("exit code %d: %s", result.Code, result.Stderr)
	}
}

func awkwardMessage() *client.Message {
	m := client.NewTextMessage("$(touch body); `touch body`")
	m.CorrelationID, m.Type = "c\r\nX-Extra: 1", "é\x00'$(touch type)'"
	m.Properties = client.Properties{
		"PATH": client.StringValue("/nowhere"), "LD_PRELOAD": client.StringValue("/none.so"), "n": client.IntValue(7),
		"a=b\r\nX-Name: 1": client.StringValue("&v=1"), "nul": client.StringValue("\x00"),
		"type": client.StringValue("text/html\r\nX-Type: 1"),
	}
	return m
}

func TestListen(t *testing.T) {
	node, _ := startOne(t)
	for name, test := range map[string]func(*testing.T, string){
		"output is the reply": testListenReplies, "failure redelivers": testListenRedelivers,
		"message data stays data": testListenEnvironment, "limits": testListenLimits,
		"shutdown": testListenShutdown, "second signal": testListenSecondSignal,
		"post": testListenPost, "file and reload": testListenReload, "giving up": testListenGivesUp,
	} {
		t.Run(name, func(t *testing.T) { test(t, node.Address) })
	}
}

func testListenReplies(t *testing.T, address string) {
	l := startListen(t, address, "--exec", "cat", "--workers", "2", "--transactions", "local")
	table, err := client.NewMapMessage(map[string]client.Value{"k": client.IntValue(1)})
	l.must(err)
	large := strings.Repeat("\xff\x00", 200_000)
	for want, m := range map[string]*client.Message{
		"text é\r\n": client.NewTextMessage("é\r\n"), "bytes " + large: client.NewBytesMessage([]byte(large)),
		`text {"k":1}`: table, "text ": new(client.Message),
	} {
		m.CorrelationID = "c"
		if reply, body := l.ask(l.queue, m); reply.Kind().String()+" "+body != want || reply.CorrelationID != "c" {
			t.Errorf("got %v %.20q for %q, want %.20q", reply.Kind(), body, reply.CorrelationID, want)
		}
	}
	l.send(l.queue, client.NewTextMessage("nowhere to go"))
	wait.For(t, "the output", func() bool { return l.Stdout() == "nowhere to go\n" })
	l.awaitLog("jms:/"+l.queue+"?transport.jms.DestinationType=queue&transport.Transactionality=local", 1)
	l.stop()
}

func testListenRedelivers(t *testing.T, address string) {
	l := startListen(t, address, "--exec", `echo "try $JMS_DELIVERY_COUNT"; echo complaint >&2; test "$JMS_DELIVERY_COUNT" = 3`)
	l.wantReply(l.queue, "", "try 3\n")
	l.awaitLog("exit status 1", 2)
	l.awaitLog("complaint", 5)
}

func testListenEnvironment(t *testing.T, address string) {
	l := startListen(t, address, "--exec", `printf '%s|' "$(cat)" "$PATH" "$LD_PRELOAD" "$JMS_PROPERTY_PATH" "$JMS_PROPERTY_n" `+
		`"$JMS_PROPERTY_a$JMS_PROPERTY_nul$JMS_PROPERTY_stale" "$JMS_CORRELATION_ID" "$JMS_TYPE" "$JMS_CONTENT_TYPE" "$JMS_PROPERTIES"`,
		"--set", "content_type=text/xml")
	m := awkwardMessage()
	_, got := l.ask(l.queue, m)
	want := "$(touch body); `touch body`|" + os.Getenv("PATH") + "|" + os.Getenv("LD_PRELOAD") +
		"|/nowhere|7||c\r\nX-Extra: 1|é\uFFFD'$(touch type)'|text/xml|"
	all, ok := strings.CutPrefix(strings.TrimSuffix(got, "|"), want)
	var properties map[string]json.RawMessage
	if !ok || json.Unmarshal([]byte(all), &properties) != nil || len(properties) != len(m.Properties) || string(properties["nul"]) != `"\u0000"` {
		t.Errorf("got %q\nwant %q and the properties", got, want)
	}
	if made, _ := os.ReadDir(l.dir); len(made) > 0 {
		t.Errorf("the message made %v", made)
	}
}

func testListenLimits(t *testing.T, address string) {
	script := `case $JMS_DELIVERY_COUNT in 1) yes;; *) printf 1234;; esac`
	l := startListen(t, address, "--exec", script, "--max-output", "4", "--transactions", "local")
	l.wantReply(l.queue, "", "1234")
	l.awaitLog("max_output of 4 bytes", 1)
	l.stop()

	l.Process = runner{t, address}.spawn(harness.Command{Args: []string{
		"listen", l.queue, "--exec", "sleep 600; true", "--handler-timeout", "100ms", "--set", "rollback_on_failure=false",
	}})
	l.send(l.queue, new(client.Message))
	l.awaitLog("handler_timeout of 100ms", 1)
	l.stop()
}

const gatedScript = `echo begun >&2; until test -e go; do sleep 0.05; done; cat`

func testListenShutdown(t *testing.T, address string) {
	l := startListen(t, address, "--exec", gatedScript, "--reply-to", "listen.finished")
	id := l.send(l.queue, client.NewTextMessage("first"))
	l.send(l.queue, client.NewTextMessage("second"))
	l.awaitLog("begun", 1)
	l.Signal(syscall.SIGTERM)
	l.awaitLog("shutting down", 1)
	l.write("go", "")
	if result := l.Wait(); result.Code != 0 {
		t.Errorf("exit code %d: %s", result.Code, result.Stderr)
	}
	if reply, body := l.receive("listen.finished"); body != "first" || reply.CorrelationID != id.String() {
		t.Errorf("the reply is %q to %s", body, reply.CorrelationID)
	}
	if m, body := l.receive(l.queue); body != "second" || m.Redelivered {
		t.Errorf("left on the queue: %q, redelivered %v", body, m.Redelivered)
	}
}

func testListenSecondSignal(t *testing.T, address string) {
	l := startListen(t, address, "--exec", "(echo begun >&2; sleep 600; true) > pipe; true")
	// The pipe ends only when the command's children have.
	l.must(syscall.Mkfifo(filepath.Join(l.dir, "pipe"), 0o600))
	pipe, err := os.OpenFile(filepath.Join(l.dir, "pipe"), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	l.must(err)
	defer pipe.Close()
	l.send(l.queue, client.NewTextMessage("first"))
	l.awaitLog("begun", 1)
	l.Signal(syscall.SIGTERM)
	l.awaitLog("shutting down", 1)
	l.Signal(syscall.SIGINT)
	if result := l.Wait(); result.Code != command.ExitFailure || !strings.Contains(result.Stderr, "will come again") {
		t.Errorf("exit code %d: %s", result.Code, result.Stderr)
	}
	_ = pipe.SetReadDeadline(time.Now().Add(wait.Timeout)) // where pipes have none, the read does not wait
	_, err = io.ReadAll(pipe)
	l.must(err)
	if m, body := l.receive(l.queue); body != "first" || !m.Redelivered {
		t.Errorf("left on the queue: %q, redelivered %v", body, m.Redelivered)
	}
}

func testListenGivesUp(t *testing.T, address string) {
	t.Parallel()
	for words, result := range map[string]harness.Result{
		"gave up after retry 1: not connected": runner{t, harness.Loopback(harness.ReservePorts(t))}.run("",
			"listen", "jms:/q?transport.jms.InitialReconnectDuration=1&recovery_retries=1", "--exec", "true"),
		"gave up: invalid": runner{t, address}.run("", "listen", "q", "--exec", "true", "--selector", "a ="),
	} {
		if result.Code != command.ExitFailure || !strings.Contains(result.Stderr, "quorate: queue:q: the listener "+words) {
			t.Errorf("want %q, got exit code %d and %s", words, result.Code, result.Stderr)
		}
	}
}

func TestListenRefusesABadCommandLine(t *testing.T) {
	nowhere := runner{t, harness.Loopback(harness.ReservePorts(t))}
	for line, want := range map[string]string{
		"":                                  "DEST is missing",
		"q":                                 "one of exec and post",
		"q --exec a --post http://[::1]":    "one of exec and post",
		"q --exec echo hello":               "in quotes",
		"q --post ftp://[::1]":              "--post",
		"q --exec a --header A:b":           "header is for post",
		"q --exec a --max-output 1GiB":      "at most 64 MiB",
		"q --exec a --set workers":          "not KEY=VALUE",
		"q --exec a --set idleLimit=1":      "did you mean idle_limit?",
		"q --exec a --transactions xa":      "only a Go program",
		"topic:t --exec a --workers 2":      "one worker",
		"jms:/q?colour=red --exec a":        `"colour"`,
		"q --exec a --factory f --user ann": "--user applies to the default factory",
	} {
		wantFailure(t, nowhere.spawn(harness.Command{Args: strings.Fields("listen " + line)}).Wait(), command.ExitUsage, want)
	}
}
