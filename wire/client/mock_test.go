package client_test

import (
	"bufio"
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

func testContext(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// must panics, which fails the test with the line of the call.
func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// wantError checks that err matches all of targets, and matches
// ErrOutcomeUnknown only if that is among them.
func wantError(t testing.TB, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Fatalf("got error %q, want one that matches %q", err, target)
		}
	}
	if errors.Is(err, client.ErrOutcomeUnknown) && !slices.Contains(targets, client.ErrOutcomeUnknown) {
		t.Fatalf("got error %q, want a certain outcome", err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func background[T any](f func() T) <-chan T {
	result := make(chan T, 1)
	go func() { result <- f() }()
	return result
}

// mock is a broker that answers the routine requests itself and leaves sends,
// acknowledgements and decisions to the test.
type mock struct {
	t        *testing.T
	listener net.Listener
	pipe     client.DialFunc // in place of listener
	peers    chan *peer
	lastID   atomic.Int64
	// override can replace the reply to a routine request. Nil means no reply.
	override atomic.Pointer[func(request, reply *packet.Packet) *packet.Packet]
	services atomic.Pointer[[]packet.Service]
}

func newMock(t *testing.T) *mock { return newMockOn(t, must(net.Listen("tcp", "127.0.0.1:0"))) }

func newMockOn(t *testing.T, listener net.Listener) *mock {
	m := &mock{t: t, listener: listener, peers: make(chan *peer, 1000)}
	m.services.Store(&[]packet.Service{packet.QuorateService(1)})
	m.replyWith(func(_, reply *packet.Packet) *packet.Packet { return reply })
	var running sync.WaitGroup
	ctx, cancel := context.WithCancel(context.Background())
	running.Go(func() {
		for {
			socket, err := m.listener.Accept()
			if err != nil {
				return
			}
			context.AfterFunc(ctx, func() { socket.Close() })
			running.Go(func() { m.serve(socket) })
		}
	})
	t.Cleanup(func() {
		m.listener.Close()
		cancel()
		running.Wait()
	})
	return m
}

func (m *mock) address() string {
	if m.pipe != nil {
		return "mock"
	}
	return m.listener.Addr().String()
}

func (m *mock) replyWith(f func(request, reply *packet.Packet) *packet.Packet) { m.override.Store(&f) }

// on changes the replies to one type of request, and resets the others.
func (m *mock) on(t packet.Type, f func(reply *packet.Packet) *packet.Packet) {
	m.replyWith(func(request, reply *packet.Packet) *packet.Packet {
		if request.Type == t {
			return f(reply)
		}
		return reply
	})
}

func (m *mock) refuse(t packet.Type, status packet.Status) {
	m.on(t, func(reply *packet.Packet) *packet.Packet { return reply.SetInt(packet.JMQStatus, int32(status)) })
}

func (m *mock) loseQuorum() {
	m.on(packet.Hello, func(reply *packet.Packet) *packet.Packet {
		return reply.SetInt(packet.JMQStatus, int32(packet.StatusUnavailable)).
			SetText(packet.QuorateCause, packet.CauseNoQuorum).SetText(packet.JMQReason, "1 of 3 nodes is up")
	})
}

func (m *mock) heal() { m.on(0, nil) }

func (m *mock) actAsOpenMQ() {
	m.on(packet.Hello, func(reply *packet.Packet) *packet.Packet {
		reply.Properties.Delete(packet.QuorateProtocol)
		return reply
	})
}

func (m *mock) dial(options ...client.Option) *client.Conn {
	options = append([]client.Option{client.WithConnectTimeout(wait.Timeout), client.WithCloseTimeout(time.Second)}, options...)
	if m.pipe != nil {
		options = append(options, client.WithDialer(m.pipe))
	}
	conn := must(client.Dial(testContext(m.t), m.address(), options...))
	m.t.Cleanup(func() { conn.Close() })
	return conn
}

// session dials, and returns a session with the mock's side of the socket.
func (m *mock) session(mode client.AckMode, options ...client.Option) (*client.Session, *peer) {
	return must(m.dial(options...).NewSession(testContext(m.t), mode)), m.accept()
}

// accept returns the next socket whose HELLO was welcomed.
func (m *mock) accept() *peer {
	m.t.Helper()
	select {
	case p := <-m.peers:
		return p
	case <-time.After(wait.Timeout):
		m.t.Fatal("nobody connected")
		return nil
	}
}

func (m *mock) serve(socket net.Conn) {
	defer socket.Close()
	in := bufio.NewReader(socket)
	if first, _ := in.Peek(len(packet.PortMapQuery)); string(first) == packet.PortMapQuery {
		_, _ = socket.Write(packet.PortMap{Instance: "mock", Services: *m.services.Load()}.Append(nil))
		return
	}
	p := &peer{t: m.t, socket: socket, received: make(chan received, 100_000)}
	defer close(p.received)
	for reader := packet.NewReader(in, packet.MaxSize); ; {
		request := new(packet.Packet)
		if reader.Read(request) != nil {
			return
		}
		request.Body = reader.KeepBody(request)
		reply := m.routineReply(request)
		if reply != nil {
			reply = (*m.override.Load())(request, reply)
		}
		if reply != nil {
			p.write(reply)
		}
		if request.Type == packet.Hello && reply != nil && reply.Status() == packet.StatusOK {
			challenge := packet.New(packet.AuthenticateRequest).SetText(packet.JMQAuthType, packet.AuthDigest)
			challenge.Body = []byte("79412ed88d88759130337d6381e00885")
			p.write(challenge)
			m.peers <- p
		}
		p.received <- received{request, reply}
	}
}

func (m *mock) routineReply(request *packet.Packet) *packet.Packet {
	reply := packet.NewReply(request.Type, request.CID, packet.StatusOK)
	switch request.Type {
	case packet.Hello:
		return reply.SetLong(packet.JMQConnectionID, 77).
			SetInt(packet.QuorateProtocol, packet.QuorateProtocolVersion).
			SetLong(packet.QuorateResendWindow, time.Hour.Milliseconds())
	case packet.CreateSession:
		return reply.SetLong(packet.JMQSessionID, m.lastID.Add(1))
	case packet.AddProducer:
		return reply.SetLong(packet.JMQProducerID, m.lastID.Add(1))
	case packet.AddConsumer:
		return reply.SetLong(packet.JMQConsumerID, m.lastID.Add(1))
	case packet.StartTransaction:
		return reply.SetLong(packet.JMQTransactionID, m.lastID.Add(1))
	case packet.Authenticate, packet.SetClientID, packet.CreateDestination, packet.DestroyDestination,
		packet.VerifyDestination, packet.Stop, packet.Ping, packet.EndTransaction,
		packet.DeleteProducer, packet.DeleteConsumer, packet.DestroySession, packet.Goodbye:
		return reply
	}
	return nil
}

type received struct {
	*packet.Packet
	reply *packet.Packet
}

// peer is the mock's side of one socket.
type peer struct {
	t        *testing.T
	socket   net.Conn
	received chan received
}

// expect returns the next packet of a type. It skips those that the mock has
// answered and START, and fails at any other.
func (p *peer) expect(want packet.Type) received {
	p.t.Helper()
	for {
		select {
		case r, open := <-p.received:
			switch {
			case !open:
				p.t.Fatalf("the client hung up before %v", want)
			case r.Type == want:
				return r
			case r.reply == nil && r.Type != packet.Start:
				p.t.Fatalf("got %v, want %v", r.Type, want)
			}
		case <-time.After(wait.Timeout):
			p.t.Fatalf("no %v came", want)
		}
	}
}

func (p *peer) consumerID() int64 {
	p.t.Helper()
	return p.expect(packet.AddConsumer).reply.Int(packet.JMQConsumerID)
}

func (p *peer) write(out *packet.Packet) { _, _ = p.socket.Write(must(out.Append(nil))) }

func (p *peer) answer(r received, status packet.Status) {
	p.write(packet.NewReply(r.Type, r.CID, status))
}

func (p *peer) cut() { p.socket.Close() }

// idOf makes the ID of a test message from its one-letter text.
func idOf(text string) message.ID { return message.NewID(1, [16]byte{}, 0, int32(text[0])) }

func textPacket(consumer int64, text string, flags packet.Flags) *packet.Packet {
	return &packet.Packet{
		Type: packet.TextMessage, Flags: flags | packet.FlagQueue | packet.FlagPersistent, CID: consumer,
		ID: idOf(text), Destination: "q", Priority: 4, Body: []byte(text),
	}
}

// deliver sends one message for each letter.
func (p *peer) deliver(consumer int64, letters string, flags packet.Flags) {
	for _, letter := range letters {
		p.write(textPacket(consumer, string(letter), flags))
	}
}

// expectPairs checks the letters that an ACKNOWLEDGE or REDELIVER names.
func (p *peer) expectPairs(t packet.Type, consumer int64, letters string) received {
	p.t.Helper()
	r, got := p.expect(t), ""
	for _, pair := range must(packet.ParsePairs(nil, r.Body)) {
		equal(p.t, "consumer ID", pair.ConsumerID, consumer)
		got += string(pair.MessageID[31:])
	}
	equal(p.t, t.String(), got, letters)
	return r
}

func (p *peer) expectText(text string) received {
	p.t.Helper()
	r := p.expect(packet.TextMessage)
	equal(p.t, "text sent", string(r.Body), text)
	return r
}

func receive(t testing.TB, c *client.Consumer, want string) *client.Message {
	t.Helper()
	m, err := c.Receive(testContext(t))
	if err != nil {
		t.Fatalf("receiving %q: %v", want, err)
	}
	equal(t, "text received", must(m.Text()), want)
	return m
}

func sendAsync(t testing.TB, p *client.Producer, text string) *client.Confirmation {
	return must(p.SendAsync(testContext(t), client.NewTextMessage(text)))
}

func sendInBackground(ctx context.Context, p *client.Producer, text string) <-chan error {
	return background(func() error {
		_, err := p.Send(ctx, client.NewTextMessage(text))
		return err
	})
}

var queue = client.Queue("q")
