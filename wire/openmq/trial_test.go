package openmq

import (
	"net"
	"testing"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/openmq/packet"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

// trial is an OpenMQ client that stops at its first refusal, which must be for want of a right.
type trial struct {
	*client
	own     int64 // its session
	refusal string
}

func (c *trial) do(request *packet.Packet) *packet.Packet {
	c.t.Helper()
	if c.refusal != "" {
		return request
	}
	c.post(c.number(request))
	reply := c.await(request.Type.Reply())
	if c.refusal = reply.Text(packet.JMQReason); reply.Status() != packet.StatusOK && reply.Status() != packet.StatusForbidden {
		c.t.Fatalf("%v: status %d %q", request.Type, reply.Status(), c.refusal)
	}
	return reply
}

func (c *trial) send(d message.Destination, transaction int64, replyTo message.Destination) {
	c.t.Helper()
	id := c.do(inSession(packet.AddProducer, c.own).SetTarget(d)).Int(packet.JMQProducerID)
	var p packet.Packet
	p.SetMessage(&message.Message{Destination: d, ReplyTo: replyTo, BodyKind: message.TextBody, Body: []byte("x")})
	p.ProducerID = id
	c.do(within(transaction, &p))
	c.do(packet.New(packet.DeleteProducer).SetLong(packet.JMQProducerID, id))
}

func (c *trial) browse(d message.Destination) {
	c.t.Helper()
	listed := c.do(packet.New(packet.Browse).SetTarget(d))
	fetch := packet.New(packet.Deliver).SetLong(packet.JMQConsumerID, listed.Int(packet.JMQConsumerID))
	fetch.Body = listed.Body
	c.do(fetch)
}

func (c *trial) consume(request *packet.Packet, settle func(...*packet.Packet) *packet.Packet) {
	c.t.Helper()
	if k := (&consumer{c: c.client, id: c.do(request).Int(packet.JMQConsumerID)}); c.refusal == "" {
		c.do(settle(k.next()))
		c.do(k.remove())
	}
}

// stompTrial is a STOMP client that stops at its first ERROR.
type stompTrial struct {
	t       *testing.T
	conn    net.Conn
	in      *frame.Reader
	refusal string
	ack     string // of the last message
}

func (f *frontEnd) dialStomp() *stompTrial {
	conn := f.dial().socket
	_ = conn.SetDeadline(time.Now().Add(testTimeout))
	return &stompTrial{t: f.t, conn: conn, in: frame.NewReader(conn, frame.Limits{Head: 1 << 16, Headers: 64, Body: 1 << 16})}
}

func path(d message.Destination) string { return "/" + d.Kind.String() + "/" + d.Name }

func (c *stompTrial) read() frame.Command {
	c.t.Helper()
	var f frame.Frame
	check(c.t, c.in.Read(&f))
	switch f.Command {
	case frame.Error:
		c.refusal = f.Get("message")
	case frame.Message:
		c.ack = f.Get("ack")
	default:
		c.in.Version = frame.V12
	}
	return f.Command
}

func (c *stompTrial) do(command frame.Command, headers ...string) {
	c.t.Helper()
	if c.refusal != "" {
		return
	}
	_, err := c.conn.Write(frame.New(command, append(headers, "receipt", "r")...).Append(nil, c.in.Version))
	check(c.t, err)
	for answered := false; !answered; {
		answered = c.read() != frame.Message
	}
}

func (c *stompTrial) subscribe(destination string, headers ...string) {
	c.t.Helper()
	c.do(frame.Subscribe, append(headers, "destination", destination, "id", "s", "ack", "client")...)
}

func (c *stompTrial) durable(d message.Destination, name string) {
	c.t.Helper()
	c.subscribe(path(d), "durable-subscriber-name", name, "shared", "true")
}

func (c *stompTrial) consume(destination string, settle frame.Command) {
	c.t.Helper()
	for c.subscribe(destination); c.refusal == "" && c.ack == ""; {
		c.read()
	}
	c.do(settle, "id", c.ack)
	c.do(frame.Unsubscribe, "id", "s")
}
