package openmq

import (
	"bytes"
	"net"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/internal/nodetest"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// Small requests have large answers, and all of them can be read before the first is answered.
func TestBrowsingWithoutReadingIsBounded(t *testing.T) {
	t.Parallel()
	const depth, requests = 4000, 200
	queue, filler := newQueue(), start(t, Config{}).connect()
	p := filler.producer(queue)
	for range depth - 1 {
		filler.post(p.message(""))
	}
	p.send("last")

	f := start(t, Config{options: conn.Options{StallTimeout: 2 * time.Second}})
	ours, theirs := net.Pipe()
	defer ours.Close()
	go f.ServePackets(nodetest.Loopback{Conn: theirs})
	c := (&client{t: t, socket: ours, in: packet.NewReader(ours, packet.MaxSize)}).logIn(hello())
	served := f.connections.All()[0]

	_, _ = ours.Write(bytes.Repeat(c.encode(c.number(packet.New(packet.Browse).SetTarget(queue))), requests))
	f.awaitLog("stopped reading")
	if held := served.out.Browsed(); held > 2*maxBacklog {
		t.Fatalf("the broker held %d bytes of replies for a client that read none", held)
	}
}

// The Java client reads nothing from a PING until it has written the reply, which waits for
// any send that is being written. If the node waited for it to read first, both would wait.
func TestSendsAreReadWhileABrowsedMessageIsUnread(t *testing.T) {
	t.Parallel()
	f, queue := start(t, Config{}), newQueue()
	ours, theirs := net.Pipe()
	defer ours.Close()
	go f.ServePackets(nodetest.Loopback{Conn: theirs})
	c := (&client{t: t, socket: ours, in: packet.NewReader(ours, packet.MaxSize)}).logIn(defaultHello())
	served, p := f.connections.All()[0], c.producer(queue)
	c.ok(withBody(p.message(""), 2*maxBacklog))

	listed := c.ok(packet.New(packet.Browse).SetTarget(queue))
	fetch := packet.New(packet.Deliver).SetLong(packet.JMQConsumerID, listed.Int(packet.JMQConsumerID))
	fetch.Body = listed.Body
	c.post(c.number(fetch))
	wait.For(t, "the browsed message waits", func() bool { return served.out.Browsed() > maxBacklog })

	last := c.number(p.message("b"))
	c.post(c.number(p.message("a")))
	c.post(last)
	c.replyTo(last, packet.StatusOK)
}
