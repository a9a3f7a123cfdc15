package client_test

import (
	"context"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"go.uber.org/goleak"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/internal/nodetest"
	"github.com/quoratemq/quorate/wire/openmq"
	"github.com/quoratemq/quorate/wire/port"
	"github.com/quoratemq/quorate/wire/session"
)

// solo is a one-node cluster, which tests and examples share. They reach it at
// address, unless -broker puts another there, such as a fresh OpenMQ.
var (
	solo    *node
	address string
)

func TestMain(m *testing.M) {
	solo = startNode(cluster.Config{Name: "solo"})
	flag.StringVar(&address, "broker", solo.address, "the `ADDRESS` of the broker for the tests that need only one")
	goleak.VerifyTestMain(runner(func() int {
		defer solo.stop()
		return m.Run()
	}))
}

type runner func() int

func (r runner) Run() int { return r() }

// node is a broker in this process.
type node struct {
	*cluster.Node
	server  *openmq.Server
	address string
	stop    func()
}

func startNode(config cluster.Config) *node {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	logger := hclog.NewNullLogger()
	config.DataDir, config.Logger = must(os.MkdirTemp("", "quorate-client-")), logger
	config.Listen, config.ClientAddress = "127.0.0.1:0", listener.Addr().String()
	config.Memory = memory.New(memory.Config{})
	member := must(cluster.Start(config))
	broker := session.NewBroker(session.Config{Cluster: member, Memory: config.Memory, Logger: logger})
	server := openmq.NewServer(openmq.Config{Broker: broker, Node: member, Logger: logger, Port: listener.Addr().(*net.TCPAddr).Port})
	clientPort := port.Serve(listener, port.Config{Protocols: []port.Protocol{
		{Prefixes: openmq.PortMapperPrefixes, Serve: server.ServePortMapper},
		{Prefixes: openmq.Prefixes, Serve: server.ServePackets},
	}})
	return &node{Node: member, server: server, address: config.ClientAddress, stop: sync.OnceFunc(func() {
		server.Close()
		clientPort.Close()
		broker.Close()
		check(member.Close())
		check(os.RemoveAll(config.DataDir))
		check(nodetest.Leaks(config.Memory))
	})}
}

func dial(t testing.TB, list string, options ...client.Option) *client.Conn {
	conn := must(client.Dial(testContext(t), list, append(options, client.WithConnectTimeout(wait.Timeout))...))
	t.Cleanup(func() { conn.Close() })
	return conn
}

var lastName atomic.Int64

// uniqueName keeps repeated runs of a test apart.
func uniqueName() string { return fmt.Sprintf("n%d_%d", os.Getpid(), lastName.Add(1)) }

// cuttingProxy forwards to the shared node, and cuts each connection after a
// random number of bytes in one direction: in the middle of a packet, as a rule.
type cuttingProxy struct {
	listener net.Listener
	cuts     atomic.Int64
}

func newCuttingProxy(t *testing.T, atMost int64) *cuttingProxy {
	p := &cuttingProxy{listener: must(net.Listen("tcp", "127.0.0.1:0"))}
	random := rand.New(rand.NewPCG(1, 0))
	var running sync.WaitGroup
	running.Go(func() {
		for {
			near, err := p.listener.Accept()
			if err != nil {
				return
			}
			far := must(net.Dial("tcp", solo.address))
			pump := func(to, from net.Conn, limit int64) {
				if _, err := io.CopyN(to, from, limit); err == nil {
					p.cuts.Add(1)
				}
				to.Close()
				from.Close()
			}
			down, up := 1+random.Int64N(atMost), 1+random.Int64N(atMost)
			running.Go(func() { pump(near, far, down) })
			running.Go(func() { pump(far, near, up) })
		}
	})
	t.Cleanup(func() {
		p.listener.Close()
		running.Wait()
	})
	return p
}

// dial sends every socket through the proxy, those to learned addresses too.
func (p *cuttingProxy) dial(t *testing.T, options ...client.Option) *client.Conn {
	return dial(t, solo.address, append(options,
		client.WithAddressListIterations(client.Unlimited), client.WithReconnectInterval(time.Millisecond),
		client.WithDialer(func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, p.listener.Addr().String())
		}))...)
}
