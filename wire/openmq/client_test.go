package openmq

import (
	"errors"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// client speaks packets as the Java client does, one step at a time.
type client struct {
	t       *testing.T
	front   *frontEnd
	socket  net.Conn
	in      *packet.Reader
	inbox   []*packet.Packet // read while waiting for something else
	lastCID int64
	welcome *packet.Packet // HELLO_REPLY
}

func (f *frontEnd) dial() *client {
	f.t.Helper()
	socket, err := net.Dial("tcp", f.address)
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { socket.Close() })
	return &client{t: f.t, front: f, socket: socket, in: packet.NewReader(socket, packet.MaxSize)}
}

// defaultHello is that of a Java client with its default settings.
func defaultHello() *packet.Packet {
	return packet.New(packet.Hello).SetInt(packet.JMQProtocolLevel, packet.ProtocolLevel).
		SetBool(packet.JMQHAClient, true).SetBool(packet.JMQReconnectable, false)
}

// hello is that of a Java client with imqReconnectEnabled.
func hello() *packet.Packet { return defaultHello().SetBool(packet.JMQReconnectable, true) }

func quorateHello() *packet.Packet {
	return hello().SetInt(packet.QuorateProtocol, packet.QuorateProtocolVersion)
}

// login answers the broker's challenge.
func (c *client) login(password string) *packet.Packet {
	c.t.Helper()
	p := packet.New(packet.Authenticate).SetText(packet.JMQAuthType, packet.AuthDigest)
	p.Body, _ = packet.DigestLogin("guest", password, c.await(packet.AuthenticateRequest).Body)
	return p
}

func (c *client) logIn(hello *packet.Packet) *client {
	c.t.Helper()
	c.welcome = c.ok(hello)
	c.ok(c.login("guest"))
	return c
}

func (c *client) start() *client {
	c.post(packet.New(packet.Start))
	return c
}

func (f *frontEnd) connect() *client {
	f.t.Helper()
	return f.dial().logIn(hello()).start()
}

// reconnect quotes c's ID on a new socket and leaves the old one as it is.
func (c *client) reconnect(hello *packet.Packet) *client {
	c.t.Helper()
	next := c.front.dial()
	next.lastCID = c.lastCID
	return next.logIn(hello.SetLong(packet.JMQConnectionID, c.welcome.Int(packet.JMQConnectionID)))
}

func (c *client) encode(p *packet.Packet) []byte {
	c.t.Helper()
	data, err := p.Append(nil)
	if err != nil {
		c.t.Fatal(err)
	}
	return data
}

func (c *client) write(data []byte) {
	c.t.Helper()
	_ = c.socket.SetWriteDeadline(time.Now().Add(testTimeout))
	if _, err := c.socket.Write(data); err != nil {
		c.t.Fatal(err)
	}
}

// post sends p as it is.
func (c *client) post(p *packet.Packet) {
	c.t.Helper()
	c.write(c.encode(p))
}

// number makes p a request that wants a reply.
func (c *client) number(p *packet.Packet) *packet.Packet {
	c.lastCID++
	p.CID = c.lastCID
	p.Flags |= packet.FlagWantsReply
	return p
}

func (c *client) read() (*packet.Packet, error) {
	_ = c.socket.SetReadDeadline(time.Now().Add(testTimeout))
	p := new(packet.Packet)
	err := c.in.Read(p)
	p.Body = c.in.KeepBody(p)
	return p, err
}

// find returns the first packet that matches, and keeps the others.
func (c *client) find(what string, matches func(*packet.Packet) bool) *packet.Packet {
	c.t.Helper()
	if i := slices.IndexFunc(c.inbox, matches); i >= 0 {
		p := c.inbox[i]
		c.inbox = slices.Delete(c.inbox, i, i+1)
		return p
	}
	for {
		p, err := c.read()
		if err != nil {
			c.t.Fatalf("waiting for %s: %v", what, err)
		}
		if matches(p) {
			return p
		}
		c.inbox = append(c.inbox, p)
	}
}

func (c *client) await(kind packet.Type) *packet.Packet {
	c.t.Helper()
	return c.find(kind.String(), func(p *packet.Packet) bool { return p.Type == kind })
}

// replyTo waits for the reply to a request, and checks what the Java client relies on.
func (c *client) replyTo(request *packet.Packet, want packet.Status) *packet.Packet {
	c.t.Helper()
	reply := c.find(request.Type.Reply().String(), func(p *packet.Packet) bool {
		return p.Type == request.Type.Reply() && p.CID == request.CID
	})
	if reply.Status() != want {
		c.t.Fatalf("%v: status %d %q, want %d", request.Type, reply.Status(), reply.Text(packet.JMQReason), want)
	}
	if want != packet.StatusOK && reply.Text(packet.JMQReason) == "" {
		c.t.Errorf("%v: status %d has no reason", request.Type, want)
	}
	for _, property := range reply.Properties {
		if want, ok := javaTypes[property.Name]; ok && property.Value.Kind() != want {
			c.t.Errorf("%v: %s is a %v, not a %v", reply.Type, property.Name, property.Value.Kind(), want)
		}
	}
	return reply
}

// javaTypes are the types to which the Java client casts the numbers in replies.
var javaTypes = map[string]message.ValueKind{
	packet.JMQStatus: message.IntKind, packet.JMQProtocolLevel: message.IntKind,
	packet.JMQSize: message.IntKind, packet.JMQQuantity: message.IntKind,
	packet.JMQConnectionID: message.LongKind, packet.JMQBrokerSessionID: message.LongKind,
	packet.JMQSessionID: message.LongKind, packet.JMQProducerID: message.LongKind,
	packet.JMQConsumerID: message.LongKind, packet.JMQTransactionID: message.LongKind,
}

func (c *client) call(request *packet.Packet, want packet.Status) *packet.Packet {
	c.t.Helper()
	c.post(c.number(request))
	return c.replyTo(request, want)
}

func (c *client) ok(request *packet.Packet) *packet.Packet {
	c.t.Helper()
	return c.call(request, packet.StatusOK)
}

// awaitClose reads to the end of the stream, keeping what comes first.
func (c *client) awaitClose() {
	c.t.Helper()
	for {
		p, err := c.read()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			c.t.Fatal("the broker did not close the socket")
		} else if err != nil {
			return
		}
		c.inbox = append(c.inbox, p)
	}
}

// session creates a session, which is transacted if mode is 0.
func (c *client) session(mode int32) int64 {
	c.t.Helper()
	p := packet.New(packet.CreateSession)
	if mode != 0 {
		p.SetInt(packet.JMQAckMode, mode)
	}
	return c.ok(p).Int(packet.JMQSessionID)
}

func inSession(kind packet.Type, session int64) *packet.Packet {
	return packet.New(kind).SetLong(packet.JMQSessionID, session)
}

type producer struct {
	c           *client
	id          int64
	destination message.Destination
	transaction int64
}

func (c *client) producerIn(session int64, d message.Destination) *producer {
	c.t.Helper()
	if !d.Temporary() {
		c.ok(packet.New(packet.CreateDestination).SetTarget(d))
	}
	return &producer{c: c, destination: d, id: c.ok(inSession(packet.AddProducer, session).SetTarget(d)).Int(packet.JMQProducerID)}
}

func (c *client) producer(d message.Destination) *producer {
	c.t.Helper()
	return c.producerIn(c.session(packet.AckModeAuto), d)
}

func (p *producer) message(text string) *packet.Packet {
	var out packet.Packet
	out.SetMessage(&message.Message{
		ID:          message.NewID(time.Now().UnixMilli(), [16]byte{}, 1, uniqueCounter.Add(1)),
		Destination: p.destination,
		Priority:    message.DefaultPriority,
		Persistent:  true,
		BodyKind:    message.TextBody,
		Body:        []byte(text),
	})
	out.ProducerID, out.TransactionID = p.id, p.transaction
	return &out
}

func (p *producer) send(texts ...string) {
	p.c.t.Helper()
	for _, text := range texts {
		p.c.ok(p.message(text))
	}
}

type consumer struct {
	c           *client
	id, session int64
}

func addConsumer(session int64, d message.Destination) *packet.Packet {
	return inSession(packet.AddConsumer, session).SetTarget(d).SetInt(packet.JMQSize, 1000)
}

func (c *client) subscribe(request *packet.Packet) *consumer {
	c.t.Helper()
	c.ok(packet.New(packet.CreateDestination).SetTarget(request.Target()))
	return &consumer{c, c.ok(request).Int(packet.JMQConsumerID), request.Int(packet.JMQSessionID)}
}

func (c *client) consumer(d message.Destination) *consumer {
	c.t.Helper()
	return c.subscribe(addConsumer(c.session(packet.AckModeClient), d))
}

func (k *consumer) owns(p *packet.Packet) bool { return p.Type.IsMessage() && p.CID == k.id }

func (k *consumer) next() *packet.Packet {
	k.c.t.Helper()
	return k.c.find("a message", k.owns)
}

// receive checks the text and the delivery count of the next message.
func (k *consumer) receive(text string, count int32) *packet.Packet {
	k.c.t.Helper()
	p := k.next()
	if string(p.Body) != text || p.DeliveryCount != count || p.Flags.Has(packet.FlagRedelivered) != (count > 1) {
		k.c.t.Fatalf("got %.40q with count %d and flags %#x, want %.40q with count %d", p.Body, p.DeliveryCount, p.Flags, text, count)
	}
	return p
}

// receivesNothing makes a round trip through the queue's partition, which
// anything that was due would not be slower than.
func (k *consumer) receivesNothing(d message.Destination) {
	k.c.t.Helper()
	k.c.ok(packet.New(packet.Browse).SetTarget(d))
	if i := slices.IndexFunc(k.c.inbox, k.owns); i >= 0 {
		k.c.t.Fatalf("received %.40q", k.c.inbox[i].Body)
	}
}

func (k *consumer) remove() *packet.Packet {
	return packet.New(packet.DeleteConsumer).SetLong(packet.JMQConsumerID, k.id)
}

// listing returns an ACKNOWLEDGE or REDELIVER for deliveries.
func listing(kind packet.Type, deliveries ...*packet.Packet) *packet.Packet {
	p := packet.New(kind)
	for _, d := range deliveries {
		p.Body = packet.Pair{ConsumerID: d.CID, MessageID: d.ID}.Append(p.Body)
	}
	return p
}

func ack(deliveries ...*packet.Packet) *packet.Packet {
	return listing(packet.Acknowledge, deliveries...)
}

// holdsOnly checks, through a new consumer, which messages a queue has to offer.
func (c *client) holdsOnly(d message.Destination, texts ...string) {
	c.t.Helper()
	c.producer(d).send("end")
	k := c.consumer(d)
	for _, want := range append(texts, "end") {
		p := k.next()
		if string(p.Body) != want {
			c.t.Fatalf("%v has %.40q where %q belongs", d, p.Body, want)
		}
		c.ok(ack(p))
	}
	c.ok(k.remove())
}

// leave says GOODBYE, which returns whatever the client holds.
func (c *client) leave() {
	c.t.Helper()
	c.ok(packet.New(packet.Goodbye).SetBool(packet.JMQBlock, true))
	c.awaitClose()
	c.socket.Close()
}
