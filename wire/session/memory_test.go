package session

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/quoratemq/quorate/wire/session/internal/memory"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

// with returns another broker on the same node.
func (n *node) with(config Config) *node {
	config.Cluster = n.cluster
	b := NewBroker(config)
	n.t.Cleanup(b.Close)
	return &node{Broker: b, cluster: n.cluster, t: n.t}
}

func TestNodeLimits(t *testing.T) {
	together(t, startNode(t), map[string]func(*testing.T, *node){
		"client_memory": testClientMemory, "orphaned sends": testOrphans, "transaction sizes": testTransactionSizes,
		"transaction_timeout": testTransactionTimeout, "listing": testListing, "many consumers": testManyConsumers,
		"expanded bodies": testExpansion,
	})
}

// Without the bound, the stalled clients would hold all 36 MiB of their copies here.
func testClientMemory(t *testing.T, n *node) {
	const limit, size, count, stalledCount = 3 << 20, 64 << 10, 48, 12
	n, news := n.with(Config{ClientMemory: limit}), topic("flood")
	var stalled []*client
	for range stalledCount {
		c := n.connect(ClientAck)
		c.consume(news)
		stalled = append(stalled, c)
	}
	healthy := n.connect(ClientAck)
	consumer, labels := healthy.consume(news), numbers(count)
	for _, label := range labels {
		healthy.store(nil, sized(news, label, size))
		healthy.expect(consumer, label)
		held := 0
		for _, c := range stalled {
			c.pipe.mu.Lock()
			held += c.dispatcher.memory.Held()
			c.pipe.mu.Unlock()
		}
		if held > limit+stalledCount*2*memory.Reserve {
			t.Fatalf("the stalled clients hold %d bytes", held)
		}
	}

	closed := -1
	wait.For(t, "a stalled client to be closed", func() bool {
		n.relieveOnce()
		closed = slices.IndexFunc(stalled, func(c *client) bool { return c.cause() != nil })
		return closed >= 0
	})
	stalled[closed].awaitEviction("client_memory")
	check(t, healthy.cause())
	for _, c := range append(stalled, healthy) {
		c.Abandon()
	}
	if counted := n.node.memory.Used(); counted != 0 {
		t.Fatalf("%d bytes are still counted", counted)
	}
}

// Every consumer has asked for a message before memory is short, so only turning them back bounds it.
func testManyConsumers(t *testing.T, n *node) {
	const limit, size = 1 << 20, 64 << 10
	n, news := n.with(Config{ClientMemory: limit}), topic("crowd")
	c := n.connect(ClientAck)
	c.allow(1)
	var consumers []*Receiver
	for range 48 {
		consumers = append(consumers, c.consume(news))
	}
	c.store(nil, sized(news, "a", size), sized(news, "b", size))
	wait.For(t, "every consumer to be offered a message", func() bool {
		c.pipe.mu.Lock()
		defer c.pipe.mu.Unlock()
		if c.dispatcher.memory.Held() > limit+2*size {
			t.Fatalf("it holds %d bytes", c.dispatcher.memory.Held())
		}
		return !slices.ContainsFunc(consumers, func(r *Receiver) bool { return r.consumers[0].received.Number == 0 })
	})
	wait.For(t, "every message", func() bool {
		c.receive(consumers[0], 0)
		c.allow(1)
		return !slices.ContainsFunc(consumers, func(r *Receiver) bool { return c.waiting(r) < 2 })
	})
	for _, consumer := range consumers {
		c.expect(consumer, "a b")
	}
}

func testExpansion(t *testing.T, n *node) {
	const limit = 1 << 20
	n = n.with(Config{ClientMemory: limit})
	first, second := n.connect(AutoAck), n.connect(AutoAck)
	release, err := first.Expand(func() int { return 2 * limit })
	check(t, err)
	ctx, giveUp := context.WithCancel(t.Context())
	err = n.node.memory.Expand(ctx, giveUp, func() int { t.Fatal("another body may grow while the node is over its limit"); return 0 })
	refused(t, err, context.Canceled)
	expanded := make(chan error, 1)
	go func() {
		_, err := second.Expand(func() int { return 3 * limit })
		expanded <- err
	}()
	release()
	check(t, second.awaitOutcome(expanded))
	if counted := n.node.memory.Used(); counted != 3*limit {
		t.Fatalf("%d bytes are counted", counted)
	}
}

func testOrphans(t *testing.T, n *node) {
	n = n.with(Config{ClientMemory: 1 << 20})
	q, leaver, c := queue("orphans"), n.connect(AutoAck), n.connect(AutoAck)
	partition := n.partitionOf(q)
	n.node.memory.Orphan(partition+1, 1<<20)
	c.send(nil, q, "another partition's trouble")
	n.node.memory.Orphan(partition+1, -1<<20)

	leaver.send(nil, q, "opens the channel")
	// The lock keeps the partition's answers from being taken, as an outage would.
	var orphaned int
	var tooMany bool
	leaver.pipe.locked(func() {
		o := leaver.sends.outgoing(Send{Message: sized(q, "left", 1<<20)}, func(error) {})
		leaver.sends.submit(&o, q, leaver.senders[q].targets)
		leaver.end(errClientLeft, false)
		orphaned, tooMany = n.node.memory.TooManyOrphans(partition)
	})
	if !tooMany || orphaned < 1<<20 {
		t.Fatalf("%d bytes are counted as orphaned", orphaned)
	}
	wait.For(t, "the orphans to be answered", func() bool { return n.node.closingChannels.Load() == 0 })
	c.send(nil, q, "after")

	n.node.memory.Orphan(partition, 1<<20)
	refusedFor(t, c.try(Send{Message: labelled(q, "refused")}), ErrUnavailable, "closed connections")
}

func testTransactionSizes(t *testing.T, n *node) {
	n = n.with(Config{TransactionMaxBytes: 8 << 10, TransactionMemory: 12 << 10})
	q, first, second := queue("sizes"), n.connect(Transacted), n.connect(Transacted)
	tx := first.begin()
	first.store(tx, sized(q, "a", 6<<10))
	refusedFor(t, second.try(Send{Transaction: second.begin(), Message: sized(q, "b", 7<<10)}), ErrFull, "transaction_memory")
	refusedFor(t, first.try(Send{Transaction: tx, Message: sized(q, "c", 3<<10)}), ErrFull, "transaction_max_bytes")
	refused(t, tx.Commit(t.Context()), ErrRolledBack)
}

func testTransactionTimeout(t *testing.T, n *node) {
	n = n.with(Config{TransactionTimeout: 10 * time.Millisecond})
	q, other, c := queue("slow"), n.connect(ClientAck), n.connect(Transacted)
	other.send(nil, q, "a")
	idle, tx, branch := c.begin(), c.begin(), c.startXA("slow")
	c.acknowledge(tx, c.expect(c.add(ReceiverOptions{Destination: q}, 1), "a"))
	c.send(branch, q, "never")
	other.expect(other.consume(q), "a*2")
	wait.For(t, "the sends to be let go", func() bool { return n.node.transactionBytes.Load() == 0 })
	refusedFor(t, tx.Commit(t.Context()), ErrRolledBack, "transaction_timeout")
	refusedFor(t, c.XA().End(t.Context(), "slow", false), ErrRolledBack, "transaction_timeout")
	check(t, idle.Commit(t.Context()))
}

func testListing(t *testing.T, n *node) {
	n = n.with(Config{})
	q, c := queue("listed"), n.connect(Transacted)
	check(t, c.SetClientID(t.Context(), "lister", false))
	tx := c.begin()
	c.send(tx, q, "a", "b")
	check(t, tx.Commit(t.Context()))
	tx = c.begin()
	consumer := c.add(ReceiverOptions{Destination: q, Selector: "TRUE"}, 5)
	c.acknowledge(tx, c.expect(consumer, "a b")[:1])
	c.send(tx, message.Destination{Kind: message.Topic, Name: "listed"}, "c")

	list := n.Connections()
	info := list[0]
	if len(list) != 1 || info.User != "guest" || info.ClientID != "lister" || info.ID == uint64(c.options.ID) || info.Producers != 2 ||
		info.Consumers[0] != (ConsumerInfo{Unacknowledged: 2}) ||
		len(info.Transactions) != 1 || info.Transactions[0].Sends != 1 || info.Transactions[0].Acknowledgements != 1 {
		t.Fatalf("got %+v", list)
	}
	if n.CloseConnection(info.ID+1) || !n.CloseConnection(info.ID) || len(n.Connections()) != 0 {
		t.Fatal("the wrong connection was closed")
	}
	c.awaitEviction("administrator")
	n.awaitDepth(q, 2, 0)
}
