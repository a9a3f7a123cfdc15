package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

// printed is a line of `receive --json` as another program would read it.
type printed map[string]json.RawMessage

func (c runner) receiveJSON(queue string, count int, args ...string) []printed {
	c.t.Helper()
	var messages []printed
	for line := range strings.Lines(c.ok("", append(args, "receive", queue, "--json", "--count", strconv.Itoa(count))...)) {
		var m printed
		if err := json.Unmarshal([]byte(line), &m); err != nil {
			c.t.Fatalf("%v in %q", err, line)
		}
		messages = append(messages, m)
	}
	if len(messages) != count {
		c.t.Fatalf("got %d lines, want %d", len(messages), count)
	}
	return messages
}

// want takes pairs of a field and its JSON.
func (m printed) want(t *testing.T, pairs ...string) {
	t.Helper()
	for ; len(pairs) > 0; pairs = pairs[2:] {
		if got := string(m[pairs[0]]); got != pairs[1] {
			t.Errorf("%s is %s, want %s", pairs[0], got, pairs[1])
		}
	}
}

func (c runner) counts(queue string) api.Counts {
	c.t.Helper()
	var status api.Status
	if err := json.Unmarshal([]byte(c.ok("", "status", "--json")), &status); err != nil {
		c.t.Fatal(err)
	}
	for _, q := range status.Queues {
		if q.Name == queue && q.Counts != nil {
			return *q.Counts
		}
	}
	return api.Counts{}
}

func numbered(count int) string {
	var lines strings.Builder
	for i := range count {
		fmt.Fprintln(&lines, i)
	}
	return lines.String()
}

func TestBodyComesFromArgumentFileOrInput(t *testing.T) {
	_, c := startOne(t)
	c.ok("ignored", "send", "q", "<é> & co")
	c.ok("", "send", "queue:q", "--file", writeFile(t, "body", "\xff\x00\r\n"))
	c.ok("two\nlines\n", "send", "q")
	c.ok("", "send", "q", "")
	c.ok("", "send", "q", "--lines", "--file", writeFile(t, "lines", "from a file\n"))
	c.ok("", "send", "q", "--lines")

	m := c.receiveJSON("q", 5)
	m[0].want(t, "body", `"<é> & co"`, "body_type", `"text"`, "destination", `"queue:q"`, "priority", "4",
		"persistent", "true", "redelivered", "false", "delivery_count", "1", "properties", "{}", "expiration", "")
	m[1].want(t, "body", "", "body_base64", `"/wANCg=="`, "body_type", `"bytes"`)
	m[2].want(t, "body", `"two\nlines\n"`)
	m[3].want(t, "body", `""`)
	m[4].want(t, "body", `"from a file"`)
	if left := c.counts("q"); left.Ready+left.InProcess != 0 {
		t.Errorf("also sent %+v", left)
	}
	if got := c.ok("", "receive", "q", "--timeout", "1ms"); got != "" {
		t.Errorf("received %q from an empty queue", got)
	}
	wantFailure(t, c.run("", "send", "q", "--file", "no-such-file"), command.ExitFailure, "no-such-file")
}

func TestLinesRoundTrip(t *testing.T) {
	_, c := startOne(t)
	long := strings.Repeat("long ", 400_000)
	c.ok("\ufeff"+numbered(20_000)+"dos\r\n\n"+long+"\ncaf\xe9\nlast", "send", "q", "--lines")
	if got, want := c.ok("", "receive", "q", "--count", "20005"), numbered(20_000)+"dos\n\n"+long+"\ncaf\xe9\nlast\n"; got != want {
		t.Errorf("got %d bytes that differ from the %d sent", len(got), len(want))
	}
}

func TestOversizedInputIsRefused(t *testing.T) {
	_, c := startOne(t)
	huge := func() io.Reader { return io.LimitReader(endless{}, client.MaxBodySize+1) }
	result := c.spawn(harness.Command{Args: []string{"send", "q", "--lines"}, Stdin: io.MultiReader(strings.NewReader("a\n"), huge())}).Wait()
	wantFailure(t, result, command.ExitFailure, "after 1 confirmed line", "line 2 is longer")
	wantFailure(t, c.spawn(harness.Command{Args: []string{"send", "q"}, Stdin: huge()}).Wait(), command.ExitFailure, "limit of 64 MiB")
}

func TestHeadersPropertiesAndSelector(t *testing.T) {
	_, c := startOne(t)
	c.ok("", "send", "q", "low", "--priority", "0", "--property", "amount=250")
	c.ok("", "send", "q", "match", "--ttl", "1h", "--property", "amount:int=250", "--property", "note=a=b,c", "--property", "rush:boolean=true")
	c.ok("", "send", "q", "high", "--priority", "9")
	c.ok("", "send", "q", "later", "--delay", "1h")

	match := c.receiveJSON("q", 1, "--selector=amount > 100")[0]
	match.want(t, "body", `"match"`, "properties", `{"amount":250,"note":"a=b,c","rush":true}`)
	var sent, expires time.Time
	if sent.UnmarshalJSON(match["timestamp"]) != nil || expires.UnmarshalJSON(match["expiration"]) != nil || expires.Sub(sent) != time.Hour {
		t.Errorf("sent at %v, expires at %v", sent, expires)
	}
	if got := c.ok("", "receive", "q", "--count", "2"); got != "high\nlow\n" {
		t.Errorf("received %q", got)
	}
	if got := c.counts("q"); got.Scheduled != 1 || got.Ready+got.InProcess != 0 {
		t.Errorf("left %+v", got)
	}
	wantFailure(t, c.run("", "receive", "q", "--selector", "amount >"), command.ExitFailure, "selector")
}

func TestTopicReachesItsSubscriber(t *testing.T) {
	_, c := startOne(t)
	subscriber := c.spawn(harness.Command{Args: []string{"receive", "topic:news", "--count", "1"}})
	// A topic keeps nothing for a subscriber that has yet to arrive.
	wait.For(t, "the subscriber to get a message", func() bool {
		c.ok("", "send", "topic:news", "extra")
		return !subscriber.Running()
	})
	if result := subscriber.Wait(); result.Code != 0 || result.Stdout != "extra\n" {
		t.Errorf("%+v", result)
	}
}

func TestEveryBodyTypePrints(t *testing.T) {
	_, c := startOne(t)
	ctx, session := c.session()
	asMap, _ := client.NewMapMessage(map[string]client.Value{"n": client.LongValue(1), "s": client.StringValue("\n")})
	asStream, _ := client.NewStreamMessage(client.DoubleValue(math.NaN()), client.Value{}, client.BytesValue([]byte{1}))
	for _, queue := range []string{"plain", "json"} {
		for _, m := range []*client.Message{asMap, asStream, client.NewObjectMessage([]byte{0xac, 0xed}), {Type: "ping"}, client.NewBytesMessage(nil)} {
			if _, err := session.Send(ctx, client.Queue(queue), m, client.WithCompression(true)); err != nil {
				t.Fatal(err)
			}
		}
	}
	const mapJSON, streamJSON = `{"n":1,"s":"\n"}`, `["NaN",null,"AQ=="]`
	if got := c.ok("", "receive", "plain", "--count", "5"); got != mapJSON+"\n"+streamJSON+"\nrO0=\n\n\n" {
		t.Errorf("received %q", got)
	}
	m := c.receiveJSON("json", 5)
	m[0].want(t, "body_type", `"map"`, "body", mapJSON)
	m[1].want(t, "body_type", `"stream"`, "body", streamJSON)
	m[2].want(t, "body_type", `"object"`, "body_base64", `"rO0="`)
	m[3].want(t, "body_type", `"none"`, "type", `"ping"`, "body", "", "body_base64", "")
	m[4].want(t, "body_type", `"bytes"`, "body_base64", `""`)
}

func TestSlowInputStreamsAndCtrlCEndsReceive(t *testing.T) {
	_, c := startOne(t)
	sender := c.spawn(harness.Command{Args: []string{"send", "q", "--lines"}})
	receiver := c.spawn(harness.Command{Args: []string{"receive", "q"}})
	for _, line := range []string{"one\n", "two\n"} {
		sender.Input(line)
		wait.For(t, line+" while the input is open", func() bool { return strings.HasSuffix(receiver.Stdout(), line) })
	}
	sender.CloseInput()
	receiver.Signal(syscall.SIGINT)
	for _, p := range []*harness.Process{sender, receiver} {
		if result := p.Wait(); result.Code != 0 {
			t.Errorf("%s: %+v", p, result)
		}
	}
	if got := c.counts("q"); got.Ready+got.InProcess != 0 {
		t.Errorf("left %+v", got)
	}
}

func TestInterruptedSendFails(t *testing.T) {
	_, c := startOne(t)
	sender := c.spawn(harness.Command{Args: []string{"send", "q", "--lines"}})
	sender.Input("one\n")
	c.ok("", "receive", "q", "--count", "1")
	sender.Signal(syscall.SIGINT)
	wantFailure(t, sender.Wait(), command.ExitFailure, "interrupted")
}

func TestOutageIsReportedNotTakenForTheEnd(t *testing.T) {
	t.Parallel()
	node, c := startOne(t)
	sender := c.spawn(harness.Command{Args: []string{"send", "q", "--lines", "--timeout", "4s"}})
	receiver := c.spawn(harness.Command{Args: []string{"receive", "q", "--timeout", "4s"}})
	sender.Input("one\n")
	wait.For(t, "the first line to be acknowledged", func() bool {
		return receiver.Stdout() != "" && c.counts("q").InProcess == 0
	})
	node.Kill()
	sender.Input("two\n") // and the input stays open
	wantFailure(t, sender.Wait(), command.ExitFailure, "confirmed line", "gave up after 4s", "connection refused")
	wantFailure(t, receiver.Wait(), command.ExitFailure, "after 1 message", "connection refused")
}

func TestReceiveLeavesTheRestUnmarked(t *testing.T) {
	t.Parallel()
	_, c := startOne(t)
	c.ok(numbered(100), "send", "q", "--lines")
	if got := c.ok("", "receive", "q", "--count", "10"); got != numbered(10) {
		t.Errorf("received %q", got)
	}
	for i, m := range c.receiveJSON("q", 89) {
		m.want(t, "body", strconv.Quote(strconv.Itoa(10+i)), "redelivered", "false", "delivery_count", "1")
	}
	short := c.run("", "receive", "q", "--count", "2", "--timeout", "3s")
	wantFailure(t, short, command.ExitFailure, "received 1 of 2 messages")
	if got := c.counts("q"); short.Stdout != "99\n" || got.Ready+got.InProcess != 0 {
		t.Errorf("printed %q and left %+v", short.Stdout, got)
	}
}

func TestReceiveAcknowledgesOnlyWhatItWrote(t *testing.T) {
	_, c := startOne(t)
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	receiver := c.spawn(harness.Command{Args: []string{"receive", "q"}, Stdout: writer})
	writer.Close()
	c.ok("", "send", "q", "written")
	if line, err := bufio.NewReader(reader).ReadString('\n'); line != "written\n" {
		t.Fatalf("read %q, %v", line, err)
	}
	reader.Close()
	c.ok("unwritten\nuntouched\n", "send", "q", "--lines")
	wantFailure(t, receiver.Wait(), command.ExitFailure, "after 1 message", "broken pipe")

	m := c.receiveJSON("q", 2)
	m[0].want(t, "body", `"unwritten"`)
	m[1].want(t, "body", `"untouched"`, "redelivered", "false")
}

func TestSendAndReceiveOutlastTheirNode(t *testing.T) {
	cluster := harness.Start(t, harness.Options{})
	c := runner{t, cluster.AddressList()}
	const count = 20_000
	lines := numbered(count)
	sender := c.spawn(harness.Command{Args: []string{"send", "q", "--lines"}})
	receiver := c.spawn(harness.Command{Args: []string{"receive", "q", "--count", strconv.Itoa(count)}})
	sender.Input(lines[:len(lines)/2])
	wait.For(t, "messages to flow", func() bool { return receiver.Stdout() != "" })
	cluster.Nodes[0].Kill()
	sender.Input(lines[len(lines)/2:])
	sender.CloseInput()

	if result := sender.Wait(); result.Code != 0 {
		t.Errorf("send: %+v", result)
	}
	if result := receiver.Wait(); result.Code != 0 || result.Stdout != lines {
		t.Errorf("receive exited with %d after %d of %d bytes: %s", result.Code, len(result.Stdout), len(lines), result.Stderr)
	}
}

// endless reads as zero bytes without end.
type endless struct{}

func (endless) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}
