package amqp

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"testing"

	goamqp "github.com/Azure/go-amqp"
	"github.com/hashicorp/go-hclog"
	"go.uber.org/goleak"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/jepsen/harness/transcript"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin"
	"github.com/quoratemq/quorate/wire/port"
	"github.com/quoratemq/quorate/wire/session"
)

// sharedNode is a one-node cluster. Tests keep apart by their destinations' names.
var sharedNode *cluster.Node

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "quorate-amqp-")
	if err == nil {
		sharedNode, err = cluster.Start(cluster.Config{Name: "solo", DataDir: dir, Listen: "127.0.0.1:0"})
	}
	if err != nil {
		panic(err)
	}
	// memberlist cannot cut a probe short; it ends by itself within seconds.
	goleak.VerifyTestMain(withCleanup{m, dir}, goleak.IgnoreAnyFunction("github.com/hashicorp/memberlist.(*Memberlist).probeNode"))
}

type withCleanup struct {
	*testing.M
	dir string
}

func (m withCleanup) Run() int {
	defer func() { _ = os.RemoveAll(m.dir) }()
	defer sharedNode.Close()
	return m.M.Run()
}

// frontEnd is a Server on a loopback port of its own.
type frontEnd struct {
	*Server
	t       testing.TB
	address string
	log     transcript.Buffer
}

type setup struct {
	Config
	broker session.Config
	tls    *port.TLS
}

// start is how a test begins.
func start(t *testing.T, s setup) *frontEnd {
	t.Helper()
	t.Parallel()
	return serve(t, s)
}

func serve(t testing.TB, s setup) *frontEnd {
	t.Helper()
	node, own := s.broker.Cluster.(*cluster.Node)
	if !own {
		node = sharedNode
	}
	if s.broker.Cluster == nil {
		s.broker.Cluster = node
	}
	if s.Node == nil {
		s.Node = node
	}
	wait.For(t, "the node to be ready", func() bool { health, _ := node.Health(); return health.Ready })
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	f := &frontEnd{t: t, address: listener.Addr().String()}
	s.Broker, s.Logger = session.NewBroker(s.broker), hclog.New(&hclog.LoggerOptions{Level: hclog.Info, Output: &f.log})
	f.Server = NewServer(s.Config)
	web := admin.NewServer(admin.Config{WebSockets: []admin.WebSocket{{Subprotocols: Subprotocols, Handler: f.Server}}})
	clientPort := port.Serve(listener, port.Config{TLS: s.tls, Protocols: []port.Protocol{
		{Prefixes: Prefixes, Serve: f.ServeConn}, {Prefixes: port.HTTPPrefixes, Serve: web.ServeConn},
	}})
	t.Cleanup(func() {
		f.Close()
		web.Close()
		clientPort.Close()
		s.Broker.Close()
		if t.Failed() {
			t.Logf("log:\n%s", f.log.String())
		}
	})
	return f
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// refused checks the condition of an error from go-amqp.
func refused(t testing.TB, err error, condition string) {
	t.Helper()
	if e, ok := errors.AsType[*goamqp.Error](err); !ok || string(e.Condition) != condition {
		t.Fatalf("got %v, want %s", err, condition)
	}
}

var nameCounter atomic.Int32

func newName() string { return fmt.Sprint("n", nameCounter.Add(1)) }

// newQueue returns a queue with settings, as pairs of key and text.
func newQueue(t testing.TB, pairs ...string) string {
	t.Helper()
	change := meta.Configure{Destination: message.Destination{Kind: message.Queue, Name: newName()}}
	for i := 0; i < len(pairs); i += 2 {
		check(t, change.Set.Set(pairs[i], pairs[i+1]))
	}
	if len(pairs) > 0 {
		check(t, sharedNode.Editor.Configure(t.Context(), change))
	}
	return change.Destination.Name
}

// app is a go-amqp connection with one session.
type app struct {
	*goamqp.Session
	t    testing.TB
	conn *goamqp.Conn
}

func (f *frontEnd) connect(options *goamqp.ConnOptions) *app {
	f.t.Helper()
	conn, err := goamqp.Dial(wait.Context(f.t), "amqp://"+f.address, options)
	check(f.t, err)
	return newApp(f.t, conn)
}

func newApp(t testing.TB, conn *goamqp.Conn) *app {
	t.Helper()
	t.Cleanup(func() { _ = conn.Close() })
	s, err := conn.NewSession(wait.Context(t), nil)
	check(t, err)
	return &app{s, t, conn}
}

func (a *app) sender(address string, options *goamqp.SenderOptions) *goamqp.Sender {
	a.t.Helper()
	s, err := a.NewSender(wait.Context(a.t), address, options)
	check(a.t, err)
	return s
}

func (a *app) receiver(address string, options *goamqp.ReceiverOptions) *goamqp.Receiver {
	a.t.Helper()
	r, err := a.NewReceiver(wait.Context(a.t), address, options)
	check(a.t, err)
	return r
}

func (a *app) send(address string, bodies ...string) {
	a.t.Helper()
	s := a.sender(address, nil)
	for _, body := range bodies {
		check(a.t, s.Send(wait.Context(a.t), &goamqp.Message{Value: body}, nil))
	}
	check(a.t, s.Close(wait.Context(a.t)))
}

// receive checks the next message's body, and how many of its deliveries have failed.
func (a *app) receive(r *goamqp.Receiver, body string, failures uint32) *goamqp.Message {
	a.t.Helper()
	m, err := r.Receive(wait.Context(a.t), nil)
	check(a.t, err)
	if m.Header == nil {
		m.Header = new(goamqp.MessageHeader)
	}
	if m.Value != body || m.Header.DeliveryCount != failures {
		a.t.Fatalf("got %.40v after %d failures, want %.40s after %d", m.Value, m.Header.DeliveryCount, body, failures)
	}
	return m
}

// holds consumes a queue, and checks that it had just these messages.
func (f *frontEnd) holds(queue string, bodies ...string) {
	f.t.Helper()
	a, ctx := f.connect(nil), wait.Context(f.t)
	a.send(queue, "the end")
	r := a.receiver(queue, nil)
	for _, body := range append(bodies, "the end") {
		m, err := r.Receive(ctx, nil)
		if check(f.t, err); m.Value != body {
			f.t.Fatalf("%s has %.40v, want %.40s", queue, m.Value, body)
		}
		check(f.t, r.AcceptMessage(ctx, m))
	}
	check(f.t, r.Close(ctx))
}
