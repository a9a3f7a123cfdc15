package openmq

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"go.uber.org/goleak"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/cluster/readiness"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/jepsen/harness/transcript"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/internal/nodetest"
	"github.com/quoratemq/quorate/wire/port"
	"github.com/quoratemq/quorate/wire/session"
	"github.com/quoratemq/quorate/wire/stomp"
)

// testTimeout bounds every wait. Only a failing test uses it up.
const testTimeout = 30 * time.Second

// shared has the Broker and the Node of a one-node cluster. Tests keep apart by their destinations' names.
var shared Config

func TestMain(m *testing.M) {
	config, stop, err := startBroker()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	shared = config
	code := m.Run()
	stop()
	if err := errors.Join(goleak.Find(), nodetest.Leaks(shared.Broker.Memory())); code == 0 && err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func startBroker() (_ Config, stop func(), _ error) {
	dir, err := os.MkdirTemp("", "quorate-openmq-")
	if err != nil {
		return Config{}, nil, err
	}
	logger := hclog.New(&hclog.LoggerOptions{Level: hclog.Error})
	n, err := cluster.Start(cluster.Config{
		Name: "solo", DataDir: dir, Listen: "127.0.0.1:0", ClientAddress: "127.0.0.1:7676", Logger: logger,
	})
	if err != nil {
		return Config{}, nil, err
	}
	broker := session.NewBroker(session.Config{Cluster: n, Logger: logger})
	stop = func() {
		broker.Close()
		_ = n.Close()
		_ = os.RemoveAll(dir)
	}
	return Config{Broker: broker, Node: n}, stop, nil
}

// awaitReady waits for the real node behind a front end, which is the shared one if node is nil or scripted.
func awaitReady(t *testing.T, node conn.Node) {
	t.Helper()
	if _, isReal := node.(*cluster.Node); !isReal {
		node = shared.Node
	}
	wait.For(t, "the node to be ready", func() bool { health, _ := node.Health(); return health.Ready })
}

// frontEnd is a Server on a loopback port of its own.
type frontEnd struct {
	*Server
	t       *testing.T
	address string
	log     *transcript.Buffer
}

func start(t *testing.T, config Config) *frontEnd {
	t.Helper()
	awaitReady(t, config.Node)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	f := &frontEnd{t: t, address: listener.Addr().String(), log: new(transcript.Buffer)}
	if config.Broker == nil {
		config.Broker = shared.Broker
	}
	if config.Node == nil {
		config.Node = shared.Node
	}
	config.Port, config.Version = listener.Addr().(*net.TCPAddr).Port, "test"
	config.Logger = hclog.New(&hclog.LoggerOptions{Level: hclog.Info, Output: f.log})
	f.Server = NewServer(config)
	other := stomp.NewServer(stomp.Config{Broker: config.Broker, Node: shared.Node, Logger: config.Logger})
	clientPort := port.Serve(listener, port.Config{Protocols: []port.Protocol{
		{Prefixes: PortMapperPrefixes, Serve: f.ServePortMapper},
		{Prefixes: Prefixes, Serve: f.ServePackets},
		{Prefixes: stomp.Prefixes, Serve: other.ServeConn},
	}})
	t.Cleanup(func() {
		f.Close()
		other.Close()
		clientPort.Close()
		if t.Failed() {
			t.Logf("log:\n%s", f.log.String())
		}
	})
	return f
}

// connect returns a client of a new front end that has logged in and started.
func connect(t *testing.T) *client {
	t.Helper()
	t.Parallel()
	return start(t, Config{}).connect()
}

// awaitLog waits until the log has a line with text.
func (f *frontEnd) awaitLog(text string) {
	f.t.Helper()
	wait.For(f.t, "a log line with "+text, func() bool { return strings.Contains(f.log.String(), text) })
}

var (
	ready    = readiness.Health{Ready: true}
	starting = readiness.Health{Cause: readiness.CauseStarting, Reason: "starting"}
	cutOff   = readiness.Health{Cause: readiness.CauseNoQuorum, Reason: "no quorum: a cannot reach b, c"}
	draining = readiness.Health{Cause: readiness.CauseDraining, Reason: "a is draining"}
)

var uniqueCounter atomic.Int32

func uniqueName() string { return fmt.Sprint("n", uniqueCounter.Add(1)) }

func newQueue() message.Destination {
	return message.Destination{Kind: message.Queue, Name: uniqueName()}
}
func newTopic() message.Destination {
	return message.Destination{Kind: message.Topic, Name: uniqueName()}
}

func newTemporaryQueue() message.Destination {
	return message.Destination{Kind: message.Queue, Name: message.TemporaryPrefix + "queue/127.0.0.1/1/" + uniqueName()}
}
