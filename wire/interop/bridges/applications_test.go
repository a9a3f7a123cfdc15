//go:build interop && linux

package bridges

import (
	"io"
	"net"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/bridgetest"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/stomp"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

// application is a user of the other broker, with that broker's own kind of client.
// What it sends has the headers that sendRich gives.
type application interface {
	send(t *testing.T, destination, kind string, bodies ...string)
	// subscribe makes the durable subscription from which receive takes a topic's messages.
	subscribe(t *testing.T, topic string)
	// receive takes messages, and gives each as its kind, its body and STOMP's names for its headers.
	receive(t *testing.T, destination string, count int) []url.Values
}

func dial(t *testing.T, address string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	harness.Check(t, err)
	harness.Check(t, conn.SetDeadline(time.Now().Add(2*wait.Timeout)))
	return conn
}

// jmsDriver is the address of Driver.java.
type jmsDriver string

func (d jmsDriver) ask(t *testing.T, words ...string) (messages []url.Values) {
	t.Helper()
	conn := dial(t, string(d))
	defer conn.Close()
	for i, word := range words {
		words[i] = url.QueryEscape(word)
	}
	_, err := io.WriteString(conn, strings.Join(words, " ")+"\n")
	harness.Check(t, err)
	answer, err := io.ReadAll(conn)
	lines, done := strings.CutSuffix(string(answer), "done\n")
	if !done {
		t.Fatalf("%s %s failed (%v): %s", words[0], words[1], err, answer[max(len(answer)-2000, 0):])
	}
	for line := range strings.FieldsSeq(lines) {
		fields, err := url.ParseQuery(line)
		harness.Check(t, err)
		messages = append(messages, fields)
	}
	return messages
}

func (d jmsDriver) send(t *testing.T, destination, kind string, bodies ...string) {
	d.ask(t, append([]string{"send", destination, kind}, bodies...)...)
}

func (d jmsDriver) subscribe(t *testing.T, topic string) { d.ask(t, "subscribe", topic) }

func (d jmsDriver) receive(t *testing.T, destination string, count int) []url.Values {
	return d.ask(t, "receive", destination, strconv.Itoa(count))
}

// openMQClient is the address list of an OpenMQ broker.
type openMQClient string

func (c openMQClient) open(t *testing.T) (*client.Session, func()) {
	t.Helper()
	conn, err := client.Dial(wait.Context(t), string(c), client.WithReconnect(false), client.WithClientID(t.Name()))
	harness.Check(t, err)
	session, err := conn.NewSession(wait.Context(t), client.Transacted)
	harness.Check(t, err)
	return session, func() {
		harness.Check(t, session.Commit(wait.Context(t)))
		harness.Check(t, conn.Close())
	}
}

func (c openMQClient) send(t *testing.T, destination, kind string, bodies ...string) {
	session, commit := c.open(t)
	sendRich(t, session, destination, kind, bodies...)
	commit()
}

func (c openMQClient) subscribe(t *testing.T, topic string) { c.receive(t, topic, 0) }

func (c openMQClient) receive(t *testing.T, destination string, count int) (messages []url.Values) {
	session, commit := c.open(t)
	var options []client.ConsumerOption
	if strings.HasPrefix(destination, "topic:") {
		options = append(options, client.WithDurableSubscription("test"))
	}
	consumer, err := session.NewConsumer(wait.Context(t), bridgetest.Destination(t, destination), options...)
	harness.Check(t, err)
	for range count {
		m, err := consumer.Receive(wait.Context(t))
		harness.Check(t, err)
		messages = append(messages, describe(m))
	}
	commit()
	return messages
}

// sendRich sends messages with every header set. A kind is text, bytes or map.
func sendRich(t *testing.T, session *client.Session, destination, kind string, bodies ...string) {
	t.Helper()
	for _, body := range bodies {
		m, err := client.NewMapMessage(map[string]client.Value{body: client.StringValue(body)})
		harness.Check(t, err)
		switch kind {
		case "text":
			m = client.NewTextMessage(body)
		case "bytes":
			m = client.NewBytesMessage([]byte(body))
		}
		m.CorrelationID, m.Type, m.ReplyTo = "c:1", "order", client.Queue("replies")
		m.SetProperty("region", client.StringValue("eu"))
		_, err = session.Send(wait.Context(t), bridgetest.Destination(t, destination), m, client.WithPriority(7), client.WithTTL(time.Hour))
		harness.Check(t, err)
	}
}

func describe(m *client.Message) url.Values {
	body, _ := m.Body()
	kind := map[client.BodyKind]string{client.TextBody: "text", client.BytesBody: "bytes", client.MapBody: "map"}[m.Kind()]
	return url.Values{
		"kind": {kind}, "body": {string(body)}, "priority": {strconv.Itoa(m.Priority)}, "persistent": {strconv.FormatBool(m.Persistent)},
		"expires": {strconv.FormatInt(m.Expiration.UnixMilli(), 10)}, "correlation-id": {m.CorrelationID}, "type": {m.Type},
		"reply-to": {"/queue/" + m.ReplyTo.Name()}, "region": {m.Properties["region"].String()},
	}
}

// rabbitClient is the address of RabbitMQ's STOMP.
type rabbitClient string

// exchange sends frames on a new connection, and shows each answer to more until that returns false.
func (c rabbitClient) exchange(t *testing.T, frames []*frame.Frame, more func(answer *frame.Frame, write func(*frame.Frame)) bool) {
	t.Helper()
	conn := dial(t, string(c))
	defer conn.Close()
	write := func(f *frame.Frame) {
		_, err := conn.Write(f.Append(nil, frame.V12))
		harness.Check(t, err)
	}
	write(frame.New(frame.Connect, "accept-version", "1.2", "login", "guest", "passcode", "guest"))
	for _, f := range frames {
		write(f)
	}
	reader := frame.NewReader(conn, stomp.ClientLimits())
	reader.Version = frame.V12
	for answer := new(frame.Frame); ; {
		if err := reader.Read(answer); err != nil || answer.Command == frame.Error {
			t.Fatalf("RabbitMQ answered %v %s (%v)", answer.Headers, answer.Body, err)
		}
		if answer.Command != frame.Connected && !more(answer, write) {
			return
		}
	}
}

func rabbitName(destination string) string { return "/" + strings.Replace(destination, ":", "/", 1) }

func (c rabbitClient) send(t *testing.T, destination, kind string, bodies ...string) {
	var frames []*frame.Frame
	for _, body := range bodies {
		f := frame.New(frame.Send, "destination", rabbitName(destination), "receipt", "sent", "persistent", "true", "priority", "7", "expiration", "3600000",
			"correlation-id", "c:1", "type", "order", "reply-to", "/queue/replies", "region", "eu", frame.ContentLength, "",
			"content-type", map[string]string{"text": "text/plain", "bytes": "application/octet-stream"}[kind])
		f.Body = []byte(body)
		frames = append(frames, f)
	}
	left := len(frames)
	c.exchange(t, frames, func(*frame.Frame, func(*frame.Frame)) bool { left--; return left > 0 })
}

// declare makes a queue with arguments, which are names and values.
func (c rabbitClient) declare(t *testing.T, queue string, arguments ...string) {
	f := frame.New(frame.Subscribe, append(arguments, "id", "test", "destination", rabbitName(queue), "ack", "client", "receipt", "declared")...)
	c.exchange(t, []*frame.Frame{f}, func(*frame.Frame, func(*frame.Frame)) bool { return false })
}

func (c rabbitClient) subscribe(t *testing.T, topic string) {
	c.declare(t, topic, "durable", "true", "auto-delete", "false")
}

func (c rabbitClient) receive(t *testing.T, destination string, count int) (messages []url.Values) {
	f := frame.New(frame.Subscribe, "id", "test", "destination", rabbitName(destination), "ack", "client-individual", "durable", "true", "auto-delete", "false")
	c.exchange(t, []*frame.Frame{f}, func(answer *frame.Frame, write func(*frame.Frame)) bool {
		if answer.Command != frame.Message || len(messages) == count {
			return answer.Command != frame.Receipt
		}
		fields := url.Values{"kind": {"bytes"}, "body": {string(answer.Body)}}
		if strings.HasPrefix(answer.Get("content-type"), "text/") {
			fields.Set("kind", "text")
		}
		if left, err := strconv.ParseInt(answer.Get("expiration"), 10, 64); err == nil { // RabbitMQ goes by this alone
			fields.Set("expires", strconv.FormatInt(time.Now().UnixMilli()+left, 10))
		} else {
			fields.Set("expires", "0")
		}
		for _, h := range answer.Headers {
			fields.Add(h.Name, h.Value)
		}
		write(frame.New(frame.Ack, "id", answer.Get("ack")))
		if messages = append(messages, fields); len(messages) == count {
			write(frame.New(frame.Disconnect, "receipt", "left"))
		}
		return true
	})
	return messages
}
