package stomp

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"go.uber.org/goleak"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/cluster/admission"
	"github.com/quoratemq/quorate/jepsen/harness/transcript"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin"
	"github.com/quoratemq/quorate/wire/internal/nodetest"
	"github.com/quoratemq/quorate/wire/openmq"
	"github.com/quoratemq/quorate/wire/port"
	"github.com/quoratemq/quorate/wire/session"
)

// testTimeout bounds every wait. Only a failing test uses it up.
const testTimeout = time.Minute

// sharedNode is a one-node cluster. Tests keep apart by their destinations' names.
var sharedNode *cluster.Node

func TestMain(m *testing.M) {
	code, err := runWithNode(m)
	if err == nil && code == 0 {
		// memberlist cannot cut a probe short; it ends by itself within seconds.
		err = goleak.Find(goleak.IgnoreAnyFunction("github.com/hashicorp/memberlist.(*Memberlist).probeNode"))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func runWithNode(m *testing.M) (int, error) {
	dir, err := os.MkdirTemp("", "quorate-stomp-")
	if err != nil {
		return 0, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if sharedNode, err = cluster.Start(cluster.Config{Name: "solo", DataDir: dir, Listen: "127.0.0.1:0"}); err != nil {
		return 0, err
	}
	defer sharedNode.Close()
	return m.Run(), nil
}

// frontEnd is a Server on a loopback port of its own, beside the other protocols.
type frontEnd struct {
	*Server
	t       *testing.T
	node    *cluster.Node
	address string
	log     transcript.Buffer
}

type setup struct {
	Config
	broker session.Config
	tls    *port.TLS
	table  *admission.Table
}

func start(t *testing.T, s setup) *frontEnd {
	t.Helper()
	node, own := s.broker.Cluster.(*cluster.Node)
	if !own {
		node, s.broker.Cluster = sharedNode, sharedNode
	}
	if s.Node == nil {
		s.Node = node
	}
	wait.For(t, "the node to be ready", func() bool { health, _ := node.Health(); return health.Ready })
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	f := &frontEnd{t: t, node: node, address: listener.Addr().String()}
	s.Broker, s.Version = session.NewBroker(s.broker), "test"
	s.Logger = hclog.New(&hclog.LoggerOptions{Level: hclog.Info, Output: &f.log})
	f.Server = NewServer(s.Config)
	packets := openmq.NewServer(openmq.Config{Broker: s.Broker, Node: node})
	mounts := map[string]http.Handler{}
	for _, pattern := range WebSocketPatterns {
		mounts[pattern] = f.Server
	}
	web := admin.NewServer(admin.Config{Mounts: mounts})
	clientPort := port.Serve(listener, port.Config{TLS: s.tls, Table: s.table, Protocols: []port.Protocol{
		{Prefixes: Prefixes, Serve: f.ServeConn},
		{Prefixes: openmq.Prefixes, Serve: packets.ServePackets},
		{Prefixes: port.HTTPPrefixes, Serve: web.ServeConn},
	}})
	t.Cleanup(func() {
		f.Close()
		packets.Close()
		web.Close()
		clientPort.Close()
		s.Broker.Close()
		wait.For(t, "all memory to come back", func() bool { return nodetest.Leaks(s.Broker.Memory()) == nil })
		if t.Failed() {
			t.Logf("log:\n%s", f.log.String())
		}
	})
	return f
}

// startPlain is how most tests begin.
func startPlain(t *testing.T) *frontEnd {
	t.Helper()
	t.Parallel()
	return start(t, setup{})
}

func (f *frontEnd) awaitLog(text string) {
	f.t.Helper()
	wait.For(f.t, "a log line with "+text, func() bool { return strings.Contains(f.log.String(), text) })
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var uniqueCounter atomic.Int32

func uniqueName() string { return fmt.Sprint("n", uniqueCounter.Add(1)) }
func newQueue() string   { return "/queue/" + uniqueName() }
func newTopic() string   { return "/topic/" + uniqueName() }
