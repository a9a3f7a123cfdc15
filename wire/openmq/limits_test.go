package openmq

import (
	"bytes"
	"encoding/binary"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/internal/nodetest"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

func withBody(p *packet.Packet, size int) *packet.Packet {
	p.Body = make([]byte, size)
	return p
}

// claiming returns the head of p with a false size.
func (c *client) claiming(p *packet.Packet, size int) []byte {
	p.Body = nil
	data := c.encode(p)
	binary.BigEndian.PutUint32(data[8:], uint32(size))
	return data
}

func TestBadInputClosesOnlyItsConnection(t *testing.T) {
	t.Parallel()
	text := func() *packet.Packet { return packet.New(packet.TextMessage) }
	for name, bad := range map[string]struct {
		loggedIn bool
		input    func(c *client) []byte
		logged   string
	}{
		"request before hello": {false, func(c *client) []byte { return c.encode(packet.New(packet.Ping)) }, "expecting HELLO, got PING"},
		"large hello":          {false, func(c *client) []byte { return c.claiming(hello(), 1<<20) }, "the limit is 8192"},
		"send before login": {false, func(c *client) []byte {
			return append(c.encode(c.number(hello())), c.encode(text())...)
		}, "expecting AUTHENTICATE"},
		"garbage":           {true, func(*client) []byte { return bytes.Repeat([]byte("junk"), 50) }, "malformed packet"},
		"truncated":         {true, func(c *client) []byte { return c.claiming(text(), 1000) }, "truncated packet"},
		"huge message":      {true, func(c *client) []byte { return c.claiming(c.number(text()), 1<<30) }, "too large"},
		"large, no reply":   {true, func(c *client) []byte { return c.claiming(text(), packet.MaxSize+1) }, "too large"},
		"large request":     {true, func(c *client) []byte { return c.claiming(c.number(ack()), packet.MaxSize+1) }, "too large"},
		"ragged ack":        {true, func(c *client) []byte { return c.encode(withBody(ack(), 41)) }, "not a list of ack"},
		"short XID":         {true, func(c *client) []byte { return c.encode(withBody(packet.New(packet.EndTransaction), 9)) }, "an XID has 9"},
		"reply from client": {true, func(c *client) []byte { return c.encode(c.number(packet.New(packet.Info))) }, "not a request"},
		"second hello":      {true, func(c *client) []byte { return c.encode(hello()) }, "already logged in"},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, Config{})
			bystander, c := f.connect(), f.dial()
			if bad.loggedIn {
				c.logIn(hello())
			}
			c.write(bad.input(c))
			if name == "truncated" {
				_ = c.socket.(*net.TCPConn).CloseWrite()
			}
			c.awaitClose()
			f.awaitLog(bad.logged)
			bystander.ok(packet.New(packet.Ping))
			if lines := strings.Count(f.log.String(), "\n"); lines != 1 {
				t.Errorf("logged %d lines", lines)
			}
		})
	}
}

func TestSilenceBeforeLoginIsCutShort(t *testing.T) {
	t.Parallel()
	f := start(t, Config{options: conn.Options{LoginTimeout: 20 * time.Millisecond}})
	c := f.dial()
	c.write([]byte(packet.Magic))
	c.awaitClose()
	f.awaitLog("no login within 20ms")

	ours, theirs := net.Pipe()
	defer ours.Close()
	go func() { _, _ = ours.Write([]byte("1")) }()
	f.ServePortMapper(theirs)
	f.awaitLog("reading the port mapper query")
}

func TestMessageTooLargeIsRefusedAndTheConnectionGoesOn(t *testing.T) {
	c := connect(t)
	queue := newQueue()
	session := c.session(0)
	p := c.producerIn(session, queue)
	p.transaction = c.begin(session)
	p.send("must not commit alone")

	const size = packet.MaxSize + 1
	skipped := c.number(p.message(""))
	head := c.claiming(skipped, size)
	c.write(head)
	filler := make([]byte, 1<<20)
	for left := size - len(head); left > 0; left -= len(filler) {
		c.write(filler[:min(left, len(filler))])
	}
	c.replyTo(skipped, packet.StatusTooLarge)
	c.call(local(packet.CommitTransaction, p.transaction), packet.StatusTimeout)

	wide := c.producer(queue).message("")
	wide.Properties.Set("p", message.Object(make([]byte, message.MaxHeadSize)))
	c.call(wide, packet.StatusTooLarge)
	c.holdsOnly(queue)
}

func TestRefusedRequestsAreAnswered(t *testing.T) {
	c := connect(t)
	queue, session := newQueue(), c.session(packet.AckModeAuto)
	c.call(packet.New(80), packet.StatusNotImplemented)
	c.call(packet.New(packet.CreateSession).SetInt(packet.JMQAckMode, 7), packet.StatusBadRequest)
	c.call(packet.New(packet.CreateDestination), packet.StatusBadRequest)
	c.call(inSession(packet.AddProducer, session+1).SetTarget(queue), packet.StatusNotFound)
	c.call(inSession(packet.AddProducer, session).SetTarget(newTemporaryQueue()), packet.StatusNotFound)
	c.call(addConsumer(session, queue).SetText(packet.JMQSelector, "a ="), packet.StatusBadRequest)
	c.call(addConsumer(session, queue).SetText(packet.JMQSelector, strings.Repeat("'", 1<<16-1)), packet.StatusBadRequest)
	c.call(packet.New(packet.VerifyDestination).SetTarget(queue).SetText(packet.JMQSelector, "a ="), packet.StatusBadRequest)
	c.call(packet.New(packet.DeleteConsumer).SetText(packet.JMQDurableName, uniqueName()), packet.StatusNotFound)
	c.call((&producer{id: 1 << 40, destination: queue}).message("x"), packet.StatusNotFound)
}

func TestRequestsThatWantNoReplyGetNone(t *testing.T) {
	c := connect(t)
	c.post(packet.New(packet.Ping))
	c.post(packet.New(packet.CreateDestination))
	c.post(packet.New(packet.InfoRequest))
	c.post(packet.New(packet.RollbackTransaction).SetLong(packet.JMQTransactionID, 1))
	c.post((&producer{id: 1 << 40, destination: newQueue()}).message("x"))
	if c.ok(packet.New(packet.Ping)); len(c.inbox) > 0 {
		t.Errorf("got %v", c.inbox[0].Type)
	}
}

// A pipe has no buffer, so what the broker reads is exactly what it must hold replies for.
func TestClientThatStopsReadingIsBoundedThenClosed(t *testing.T) {
	t.Parallel()
	f := start(t, Config{options: conn.Options{StallTimeout: 2 * time.Second}})
	ours, theirs := net.Pipe()
	defer ours.Close()
	go f.ServePackets(nodetest.Loopback{Conn: theirs})
	c := (&client{t: t, socket: ours, in: packet.NewReader(ours, packet.MaxSize)}).logIn(hello())

	pings, taken := bytes.Repeat(c.encode(c.number(packet.New(packet.Ping))), 1000), 0
	for err := error(nil); err == nil; {
		var n int
		n, err = ours.Write(pings)
		if taken += n; taken > 2*maxBacklog {
			t.Fatalf("the broker took %d bytes of requests without writing a reply", taken)
		}
	}
	f.awaitLog("stopped reading")
}

func TestSlowConsumerGetsEverythingInTheEnd(t *testing.T) {
	slow := connect(t)
	queue := newQueue()
	k := slow.consumer(queue)
	p := slow.front.connect().producer(queue)
	bodies := []string{strings.Repeat("L", 3<<20)}
	for i := range 100 {
		bodies = append(bodies, strings.Repeat(string(rune('a'+i%26)), 1+i*i*20))
	}
	p.send(bodies...)
	for _, body := range bodies {
		k.receive(body, 1)
	}
}
