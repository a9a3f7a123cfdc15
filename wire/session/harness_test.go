package session

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/cluster/inspect"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/wire/internal/nodetest"
)

func TestMain(m *testing.M) {
	// memberlist cannot cut a probe short; it ends by itself within seconds.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/hashicorp/memberlist.(*Memberlist).probeNode"))
}

const testTimeout = time.Minute

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func refused(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

// node is a cluster node with its broker. It can be started again on its data.
type node struct {
	*Broker
	t        testing.TB
	cluster  *cluster.Node
	settings cluster.Config
}

func startNode(t testing.TB) *node { return startCluster(t, 1)[0] }

func startCluster(t testing.TB, size int) []*node {
	t.Helper()
	var nodes []*node
	for i := range size {
		n := &node{t: t, settings: cluster.Config{Name: fmt.Sprint("n", i), DataDir: t.TempDir(), Listen: "127.0.0.1:0", Expect: size}}
		n.start(nodes...)
		t.Cleanup(n.stop)
		nodes = append(nodes, n)
	}
	for _, n := range nodes {
		n.awaitReady()
	}
	return nodes
}

func (n *node) start(seeds ...*node) {
	n.t.Helper()
	n.settings.Join = nil
	for _, seed := range seeds {
		if seed != n {
			n.settings.Join = append(n.settings.Join, seed.cluster.Address())
		}
	}
	n.settings.Memory = memory.New(memory.Config{})
	started, err := cluster.Start(n.settings)
	check(n.t, err)
	n.cluster, n.Broker = started, NewBroker(Config{Cluster: started, Memory: n.settings.Memory})
}

func (n *node) awaitReady() {
	n.t.Helper()
	wait.For(n.t, n.settings.Name+" to be ready", func() bool { health, _ := n.cluster.Health(); return health.Ready })
}

// stop closes the node under its connections, which get no chance to give anything back.
func (n *node) stop() {
	if err := n.cluster.Close(); err != nil {
		n.t.Error(err)
	}
	n.closeBroker()
}

// closeBroker also checks that all memory has come back.
func (n *node) closeBroker() {
	n.Close()
	wait.For(n.t, "the last answers", func() bool { return n.node.closingChannels.Load() == 0 })
	if err := nodetest.Leaks(n.Memory()); err != nil {
		n.t.Error(err)
	}
	// The budget does not hear of the last bytes of a holder.
	all := n.node.shares
	for _, s := range slices.AppendSeq(slices.Collect(maps.Values(all.partitions)), maps.Values(all.destinations)) {
		if !s.unused() {
			n.t.Errorf("the share of %q in partition %d has %d bytes and %d waiters", s.destination, s.partition, s.small.Held()+s.large.Held(), s.full.Load())
		}
	}
	if all.overdrawn.Load() != nil {
		n.t.Error("a connection is still overdrawn")
	}
}

func queue(name string) message.Destination {
	return message.Destination{Kind: message.Queue, Name: name}
}

func topic(name string) message.Destination {
	return message.Destination{Kind: message.Topic, Name: name}
}

func (n *node) partitionOf(d message.Destination) uint32 {
	n.t.Helper()
	partition, err := n.cluster.Locate(n.t.Context(), d, true)
	check(n.t, err)
	return partition
}

// spread creates three destinations, prefix0 to prefix2, each in a partition of its own.
func (n *node) spread(kind func(string) message.Destination, prefix string) (list []message.Destination) {
	n.t.Helper()
	used := map[uint32]bool{}
	for i := range 3 {
		list = append(list, kind(prefix+strconv.Itoa(i)))
		used[n.partitionOf(list[i])] = true
	}
	if len(used) != 3 {
		n.t.Fatalf("%v share partitions", list)
	}
	return list
}

// status waits until every partition's leader has answered.
func (n *node) status() (s inspect.Status) {
	n.t.Helper()
	wait.For(n.t, "every leader's status", func() bool {
		s = n.cluster.Inspector.Status(context.Background())
		return !slices.ContainsFunc(s.Partitions, func(p inspect.PartitionStatus) bool { return p.Leader == "" }) &&
			!slices.ContainsFunc(s.Queues, func(q inspect.QueueStatus) bool { return !q.Counted })
	})
	return s
}

func (n *node) stats(d message.Destination) inspect.QueueStatus {
	n.t.Helper()
	for _, q := range n.status().Queues {
		if q.Name == d.Name {
			return q
		}
	}
	return inspect.QueueStatus{}
}

func (n *node) awaitDepth(d message.Destination, ready, held int) {
	n.t.Helper()
	wait.For(n.t, fmt.Sprintf("%v to have %d ready and %d held", d, ready, held), func() bool {
		q := n.stats(d)
		return q.Ready == ready && q.Held == held
	})
}

func (n *node) awaitFinished() {
	n.t.Helper()
	wait.For(n.t, "every transaction to finish", func() bool {
		return !slices.ContainsFunc(n.status().Partitions, func(p inspect.PartitionStatus) bool { return p.Unfinished > 0 })
	})
}

var lastMessage atomic.Uint64

// labelled returns a message that tests know by its correlation ID.
func labelled(d message.Destination, label string) *message.Message {
	m := &message.Message{Destination: d, CorrelationID: label, Priority: 4, Persistent: true, BodyKind: message.BytesBody}
	binary.BigEndian.PutUint64(m.ID[:], lastMessage.Add(1))
	return m
}

func numbers(count int) []string {
	labels := make([]string, count)
	for i := range labels {
		labels[i] = strconv.Itoa(i)
	}
	return labels
}
