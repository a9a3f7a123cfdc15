package cluster

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"go.uber.org/goleak"

	"github.com/quoratemq/quorate/cluster/datadir"
	"github.com/quoratemq/quorate/cluster/inspect"
	"github.com/quoratemq/quorate/cluster/readiness"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/jepsen/harness/transcript"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

func TestMain(m *testing.M) {
	// memberlist cannot cut a probe short; it ends by itself within seconds.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/hashicorp/memberlist.(*Memberlist).probeNode"))
}

const timeout = 60 * time.Second

// lastConnection numbers the connections that tests open.
var lastConnection atomic.Uint64

// testNode is a node that can be stopped and started on one data directory.
type testNode struct {
	*Node
	t        testing.TB
	settings Config
	log      transcript.Buffer
}

func newNode(t testing.TB, name string, adjust ...func(*Config)) *testNode {
	n := &testNode{t: t}
	n.settings = Config{
		Name: name, DataDir: filepath.Join(t.TempDir(), "data"), Listen: "127.0.0.1:0", ClientAddress: name + ":7676",
		Logger:       hclog.New(&hclog.LoggerOptions{Output: &n.log}),
		steadyPeriod: 300 * time.Millisecond,
	}
	for _, a := range adjust {
		a(&n.settings)
	}
	t.Cleanup(func() {
		if n.Node != nil {
			if t.Failed() {
				t.Logf("status at %s: %+v", name, n.Inspector.Status(context.Background()))
			}
			n.crash()
		}
		if t.Failed() {
			t.Logf("log of %s:\n%s", name, &n.log)
		}
	})
	return n
}

// start binds a new port unless settings.Listen says otherwise.
func (n *testNode) start(seeds ...*testNode) *testNode {
	n.t.Helper()
	if len(seeds) > 0 {
		n.settings.Join = nil
	}
	for _, s := range seeds {
		n.settings.Join = append(n.settings.Join, s.Address())
	}
	node, err := Start(n.settings)
	if err != nil {
		n.t.Fatal(err)
	}
	n.Node = node
	return n
}

func (n *testNode) crash() {
	if err := n.stop(false); err != nil {
		n.t.Error(err)
	}
}

func (n *testNode) dir() datadir.Dir { return datadir.Dir(n.settings.DataDir) }

func (n *testNode) remove(name string) {
	if err := os.RemoveAll(filepath.Join(n.settings.DataDir, name)); err != nil {
		n.t.Fatal(err)
	}
}

// startCluster returns ready nodes named n0, n1 and so on. Each has those before it as seeds.
func startCluster(t testing.TB, size int, adjust ...func(*Config)) []*testNode {
	t.Helper()
	var nodes []*testNode
	for i := range size {
		n := newNode(t, fmt.Sprint("n", i), adjust...)
		n.settings.Expect = size
		nodes = append(nodes, n.start(nodes...))
	}
	awaitReady(nodes...)
	return nodes
}

func (n *testNode) awaitHealth(want func(readiness.Health) bool) readiness.Health {
	n.t.Helper()
	expired := time.After(timeout)
	for {
		h, changed := n.Health()
		if want(h) {
			return h
		}
		select {
		case <-changed:
		case <-expired:
			n.t.Fatalf("%s stays at %+v", n.Name(), h)
		}
	}
}

func awaitReady(nodes ...*testNode) {
	for _, n := range nodes {
		n.t.Helper()
		n.awaitHealth(func(h readiness.Health) bool { return h.Ready })
	}
}

func (n *testNode) await(what string, done func() bool) {
	n.t.Helper()
	wait.For(n.t, n.Name()+" to see "+what, done)
}

func (n *testNode) awaitStatus(what string, want func(inspect.Status) bool) (s inspect.Status) {
	n.t.Helper()
	n.await(what, func() bool { s = n.Inspector.Status(context.Background()); return want(s) })
	return s
}

func (n *testNode) awaitLog(text string) {
	n.t.Helper()
	n.await("in its log "+text, func() bool { return strings.Contains(n.log.String(), text) })
}

// leadersSpread reports whether every partition has a leader of its own.
func leadersSpread(s inspect.Status) bool {
	leaders := map[string]bool{"": true}
	for _, p := range s.Partitions {
		leaders[p.Leader] = true
	}
	return len(leaders) == len(s.Partitions)+1 && s.Metadata.Leader != ""
}

func (n *testNode) context() context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	n.t.Cleanup(cancel)
	return ctx
}

func queue(name string) message.Destination {
	return message.Destination{Kind: message.Queue, Name: name}
}

func (n *testNode) locate(name string, create bool) uint32 {
	n.t.Helper()
	partition, err := n.Locate(n.context(), queue(name), create)
	if err != nil {
		n.t.Fatalf("%s: %v", n.Name(), err)
	}
	return partition
}
