package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/wire/auth"
)

// smallBudget has 9 MiB for sends, and 11 MiB each for transactions and connections.
const smallBudget = 32 << 20

func (n *node) withBudget(c Config) (*node, *memory.Budget) {
	c.Memory = memory.New(memory.Config{Total: smallBudget})
	return n.with(c), c.Memory
}

func (c *client) slowedBy() (cause Cause, waiting bool) {
	c.pipe.locked(func() { cause, _ = c.slowed(); waiting = c.pipe.intake.waitingFor.size > 0 })
	return cause, waiting
}

func (c *client) awaitSlowed(want Cause) {
	c.t.Helper()
	wait.For(c.t, "a reader to wait because of "+string(want), func() bool { cause, waiting := c.slowedBy(); return waiting && cause == want })
}

// sendAsReader sends as a front end does, which reserves the memory of a large message before it reads that.
func (c *client) sendAsReader(sender *Sender, m *message.Message, done Done) error {
	if len(m.Body) > 128<<10 {
		if err := c.Reserve(m.Destination, len(m.Body)); err != nil {
			return err
		}
	}
	sender.Send(Send{Message: m}, done)
	return c.Admit(c.t.Context())
}

// flood has producers send without waiting for answers, and counts what is stored.
func (n *node) flood(d message.Destination, producers, each, size int) (clients []*client, stored *atomic.Int64) {
	stored = new(atomic.Int64)
	var readers sync.WaitGroup
	for range producers {
		c := n.connect(AutoAck)
		c.Attach(Socket{Context: n.t.Context()})
		sender := c.sender(d)
		clients = append(clients, c)
		readers.Go(func() {
			for sent := 0; sent < each && c.sendAsReader(sender, sized(d, "", size), func(err error) {
				if err == nil {
					stored.Add(1)
				}
			}) == nil; {
				sent++
			}
		})
	}
	n.t.Cleanup(readers.Wait)
	return clients, stored
}

func (n *node) bystanderGoesOn(d message.Destination, budget *memory.Budget) {
	n.t.Helper()
	c := n.connect(AutoAck)
	for _, size := range []int{4, 100 << 10, largeSend} {
		check(n.t, c.outcome(func(done Done) { check(n.t, c.sendAsReader(c.sender(d), sized(d, "", size), done)) }))
	}
	if budget.Over(memory.Sends) {
		n.t.Fatalf("sends hold %d bytes", budget.Used(memory.Sends))
	}
}

func awaitReleased(t testing.TB, budget *memory.Budget, p memory.Purpose) {
	t.Helper()
	wait.For(t, fmt.Sprintf("the memory for %v to come back", p), func() bool { return budget.Used(p) == 0 })
}

func TestProducersAreSlowed(t *testing.T) {
	together(t, startNode(t), map[string]func(*testing.T, *node){
		"a full queue": testFloodOfFullQueue, "a producer that consumes": testProducerThatConsumes, "a client that has gone": testSlowedClientLeaves,
		"large bodies": testLargeBodies, "transactions": testTransactionsShare, "what is open": testFootprint, "records": testRecords,
		"a refused first send": testRefusedSendTimesOut, "wildcards": testWildcardSendersCount,
		"a deadlock": testProducersThatConsumeDoNotDeadlock, "a probe": testProbeLeavesNoPause, "a late overdraft": testOverdraftEndsWithItsConnection,
	})
}

func testFloodOfFullQueue(t *testing.T, n *node) {
	const producers, each = 100, 4
	n, budget := n.withBudget(Config{})
	full := n.set(queue("flooded"), "max_depth", "1", "when_full", "block")
	n.connect(AutoAck).send(nil, full, "first")
	clients, stored := n.flood(full, producers, each, 64<<10)
	for _, c := range clients[producers/2:] {
		wait.For(t, "a producer to be slowed", func() bool { cause, _ := c.slowedBy(); return cause == DestinationFull })
	}
	n.bystanderGoesOn(queue("beside.flooded"), budget)
	n.set(full, "max_depth", "1000")
	wait.For(t, "every message to be stored", func() bool { return stored.Load() == producers*each })
	awaitReleased(t, budget, memory.Sends)
}

func TestProducersAtAStalledPartitionLeaveMemoryToOthers(t *testing.T) {
	const producers, each = 100, 4
	n, budget := startNode(t).withBudget(Config{})
	queues, blocker, leaver := n.spread(queue, "q"), n.connect(AutoAck), n.connect(AutoAck)
	// A callback that blocks keeps every later answer of the partition from this node.
	blocked, gate := make(chan struct{}), make(chan struct{})
	release := sync.OnceFunc(func() { close(gate) })
	defer release()
	blocker.sender(queues[0]).Send(Send{Message: labelled(queues[0], "")}, func(error) { close(blocked); <-gate })
	<-blocked

	// What a connection leaves behind still counts, and then even the smallest send waits its turn.
	leaver.post(Send{Message: sized(queues[0], "", 3<<19)})
	if leaver.Abandon(); budget.Used(memory.Sends) < 3<<19 {
		t.Fatalf("%d bytes are counted", budget.Used(memory.Sends))
	}
	_, stored := n.flood(queues[0], producers, each, 64<<10)
	wait.For(t, "the producers to wait", func() bool { return budget.Waiting(memory.Sends) > producers*3/4 })
	late, one := n.flood(queues[0], 1, 1, 4)
	late[0].awaitSlowed(MemoryShort)
	n.bystanderGoesOn(queues[1], budget)
	release()
	wait.For(t, "every message to be stored", func() bool { return stored.Load() == producers*each && one.Load() == 1 })
	awaitReleased(t, budget, memory.Sends)
}

// Its acknowledgement is behind sends for which the queue's share has no room, nor at last the whole budget.
func testProducerThatConsumes(t *testing.T, n *node) {
	const size, count = 512 << 10, 20
	n, _ = n.withBudget(Config{})
	q, c := n.set(queue("loop"), "max_depth", "1", "when_full", "block"), n.connect(ClientAck)
	c.send(nil, q, "first")
	consumer := c.consume(q)
	held := c.expect(consumer, "first")
	others, _ := n.flood(q, 1, count, size)
	others[0].awaitSlowed(DestinationFull)
	for range count {
		check(t, c.sendAsReader(c.sender(q), sized(q, "", size), nil))
	}
	if len(c.throttles) != 1 || !c.throttles[0] {
		t.Fatalf("the client was told %v", c.throttles)
	}
	for range 2 * count {
		c.acknowledge(nil, held)
		held = c.receive(consumer, 1)
	}
	wait.For(t, "the overdraft and the pause to end", func() (ended bool) {
		c.pipe.locked(func() { ended = n.node.shares.overdrawn.Load() == nil && !c.pipe.backlog.paused })
		return ended
	})
}

// Another connection has the overdraft, and can free no capacity.
func testProducersThatConsumeDoNotDeadlock(t *testing.T, n *node) {
	n, budget := n.withBudget(Config{capacityTimeout: 50 * time.Millisecond})
	q, c, other := n.set(queue("deadlock"), "max_depth", "1", "when_full", "block"), n.connect(ClientAck), n.connect(ClientAck)
	n.node.shares.overdrawn.Store(&other.pipe.intake)
	c.send(nil, q, "first")
	consumer := c.consume(q)
	held := c.expect(consumer, "first")
	plain, stored := n.flood(q, 1, 12, 512<<10)
	plain[0].awaitSlowed(DestinationFull)

	var accepted, refusals atomic.Int64
	sent := int64(0)
	for _, size := range []int{512 << 10, 100 << 10} { // with and without a reservation
		for before := refusals.Load(); refusals.Load() == before; sent++ {
			check(t, c.sendAsReader(c.sender(q), sized(q, "", size), func(err error) {
				if err == nil {
					accepted.Add(1)
				} else if refusals.Add(1); !errors.Is(err, ErrFull) || !strings.Contains(err.Error(), "separate connections") {
					t.Error(err)
				}
			}))
		}
	}
	refused(t, c.try(Send{Message: sized(q, "", 1<<20), Sequence: 1, ResentSince: n.cluster.Catalog().Revision()}), ErrUnavailable)
	for range 12 + sent - refusals.Load() {
		c.acknowledge(nil, held)
		held = c.receive(consumer, 1)
	}
	wait.For(t, "every other send to be stored", func() bool { return stored.Load() == 12 && accepted.Load() == sent-refusals.Load() })
	awaitReleased(t, budget, memory.Sends)
}

// OpenMQ's probe is a request to pause. Here it comes after an answer has ended the pause.
func testProbeLeavesNoPause(t *testing.T, n *node) {
	n, budget := n.withBudget(Config{probeInterval: time.Millisecond})
	c, q, others := n.connect(AutoAck), queue("probed"), budget.Holder(memory.Sends)
	var probes atomic.Int64
	c.pipe.intake.probe = func() { c.Throttle(true); probes.Add(1) }
	others.Force(smallBudget)
	sender, outcome := c.sender(q), make(chan error, 1)
	go sender.Send(Send{Message: sized(q, "", 1<<20)}, func(err error) { outcome <- err })
	c.awaitSlowed(MemoryShort)
	c.pipe.locked(func() { c.pipe.backlog.shrink(0); probes.Store(0) })
	wait.For(t, "a probe", func() bool { return probes.Load() > 0 })
	others.Release(smallBudget)
	check(t, c.awaitOutcome(outcome))
	c.pipe.locked(func() {
		if c.throttles[len(c.throttles)-1] {
			t.Error("the client was left paused")
		}
	})
}

func testOverdraftEndsWithItsConnection(t *testing.T, n *node) {
	n, budget := n.withBudget(Config{})
	c, others := n.connect(AutoAck), budget.Holder(memory.Sends)
	others.Force(smallBudget)
	defer others.Release(smallBudget)
	c.Abandon()
	_, _ = c.pipe.intake.take(want{size: 1 << 20}) // as a reader that was waiting may
	if n.node.shares.overdrawn.Load() != nil {
		t.Error("no other connection can overdraw")
	}
}

// No answer comes, as when sends are paced and their connections have yet to hear of it.
func TestSendsToOneTopicLeaveMemoryInTheirPartition(t *testing.T) {
	const producers, each, size = 30, 8, 64 << 10
	n, budget := startNode(t).withBudget(Config{})
	costly, blocker := topic("costly"), n.connect(AutoAck)
	var neighbours []message.Destination
	for _, kind := range []func(string) message.Destination{queue, topic} {
		all := n.spread(kind, "beside")
		neighbours = append(neighbours, all[slices.IndexFunc(all, func(d message.Destination) bool { return n.partitionOf(d) == n.partitionOf(costly) })])
	}
	blocked, gate := make(chan struct{}), make(chan struct{})
	release := sync.OnceFunc(func() { close(gate) })
	defer release()
	blocker.sender(costly).Send(Send{Message: labelled(costly, "")}, func(error) { close(blocked); <-gate })
	<-blocked
	clients, stored := n.flood(costly, producers, each, size)
	wait.For(t, "the producers to wait", func() bool {
		return len(slices.DeleteFunc(slices.Clone(clients), func(c *client) bool { _, waiting := c.slowedBy(); return !waiting })) > producers/2
	})
	for _, d := range neighbours {
		c := n.connect(AutoAck)
		ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
		c.Attach(Socket{Context: ctx})
		check(t, c.Reserve(d, 4*size))
		check(t, c.Admit(ctx))
		cancel()
	}
	release()
	wait.For(t, "every message to be stored", func() bool { return stored.Load() == producers*each })
	awaitReleased(t, budget, memory.Sends)
}

func testSlowedClientLeaves(t *testing.T, n *node) {
	n, budget := n.withBudget(Config{probeInterval: time.Millisecond})
	q, c := n.set(queue("left"), "max_depth", "1", "when_full", "block"), n.connect(AutoAck)
	socket, gone := context.WithCancel(t.Context())
	c.Attach(Socket{Context: socket})
	c.pipe.intake.probe = gone // as a write to a closed socket does
	var err error
	for err == nil {
		err = c.sendAsReader(c.sender(q), sized(q, "", 1<<20), nil)
	}
	refused(t, err, ErrUnavailable)
	c.Abandon()
	awaitReleased(t, budget, memory.Sends)
}

// Each of these is more than the budget has for sends, or needs more than was reserved for it.
func testLargeBodies(t *testing.T, n *node) {
	n, budget := n.withBudget(Config{})
	c := n.connect(AutoAck)
	consumers := []*Receiver{c.consume(topic("wide.a")), c.consume(topic("wide.b"))}
	for d, size := range map[message.Destination]int{queue("huge"): 10 << 20, topic("wide.*"): 3 << 20, n.set(queue("packed"), "compress", "true"): 5 << 20} {
		_, stored := n.flood(d, 2, 1, size)
		wait.For(t, "the messages to be stored", func() bool { return stored.Load() == 2 })
	}
	if got := c.receive(consumers[1], 1)[0].Body; string(got) != strings.Repeat("body", 3<<18) {
		t.Fatal("a copy differs")
	}
	if got := c.receive(c.consume(queue("huge")), 1)[0].Body; string(got) != strings.Repeat("body", 10<<18) {
		t.Fatal("the body differs")
	}
	awaitReleased(t, budget, memory.Sends)
}

func testTransactionsShare(t *testing.T, n *node) {
	n, budget := n.withBudget(Config{})
	q, hog, other := queue("shared.work"), n.connect(Transacted), n.connect(Transacted)
	for _, size := range []int{1 << 20, 64 << 10, 1 << 10} {
		var err error
		for i := 0; err == nil; i++ {
			tx := hog.begin()
			if i%2 == 1 {
				tx = hog.startXA(XID(fmt.Sprint(size, i)))
			}
			err = hog.try(Send{Transaction: tx, Message: sized(q, "", size)})
		}
		refusedFor(t, err, ErrFull, "transaction_memory")
	}
	tx := other.begin()
	other.store(tx, sized(q, "a", 512<<10), sized(q, "b", 100<<10))
	check(t, tx.Commit(t.Context()))

	// A transaction that has nothing yet waits for memory.
	tx = other.begin()
	outcome := make(chan error, 1)
	go other.sender(q).Send(Send{Transaction: tx, Message: sized(q, "c", 4<<20)}, func(err error) { outcome <- err })
	other.awaitSlowed(MemoryShort)
	hog.Abandon()
	check(t, other.awaitOutcome(outcome))
	check(t, tx.Commit(t.Context()))
	awaitReleased(t, budget, memory.Transactions)
}

// The body is within the limit, and its commands are not.
func testRefusedSendTimesOut(t *testing.T, n *node) {
	n, budget := n.withBudget(Config{TransactionMaxBytes: 1 << 20, TransactionTimeout: 10 * time.Millisecond})
	c := n.connect(Transacted)
	refusedFor(t, c.try(Send{Transaction: c.begin(), Message: sized(queue("forgotten"), "", 1<<20)}), ErrFull, "transaction_max_bytes")
	awaitReleased(t, budget, memory.Transactions)
}

func testWildcardSendersCount(t *testing.T, n *node) {
	n, _ = n.withBudget(Config{})
	topics, c := numbers(3), n.connect(AutoAck)
	for _, name := range topics {
		n.partitionOf(topic("counted." + name)) // creates it
	}
	things, all := c.pipe.footprint.things, topic("counted.*")
	for _, closeIt := range []func(*Sender){(*Sender).Close, func(s *Sender) { check(t, s.session.Close(t.Context())); s.Close() }} {
		s, err := c.NewSession(AutoAck)
		check(t, err)
		before, sender := things.Held(), s.LazySender(all)
		check(t, c.outcome(func(done Done) { sender.Send(Send{Message: labelled(all, "")}, done) }))
		if got := things.Held() - before; got < senderCost+len(topics)*targetCost {
			t.Errorf("the sender counts as %d bytes", got)
		}
		closeIt(sender)
	}
	if got := things.Held(); got != 2*sessionCost {
		t.Errorf("%d bytes are still counted", got)
	}
}

func testFootprint(t *testing.T, n *node) {
	n, budget := n.withBudget(Config{})
	q, selector := queue("opened"), "a = '"+strings.Repeat("x", 10<<10)+"'"
	for what, open := range map[string]func(*client, int) error{
		"producer": func(c *client, _ int) error { _, err := c.own.NewSender(t.Context(), q); return err },
		"consumer": func(c *client, _ int) error {
			_, err := c.own.NewReceiver(t.Context(), ReceiverOptions{Destination: q, Selector: selector}, c.deliver)
			return err
		},
		"session":     func(c *client, _ int) error { _, err := c.NewSession(AutoAck); return err },
		"transaction": func(c *client, _ int) error { _, err := c.own.Begin(); return err },
		"temporary destination": func(c *client, i int) error {
			return c.CreateDestination(t.Context(), queue(fmt.Sprint(message.TemporaryPrefix, "queue/", i)))
		},
	} {
		// This stands for many other connections, and leaves little to fill.
		others := budget.LastingHolder(memory.Connections)
		others.Force(6 << 20)
		hog, err := n.connect(Transacted), error(nil)
		for i := 0; err == nil; i++ {
			err = open(hog, i)
		}
		refusedFor(t, err, ErrFull, "no memory for another "+what)
		c := n.connect(AutoAck)
		c.consume(q)
		c.Abandon()
		hog.Abandon()
		others.Release(6 << 20)
		awaitReleased(t, budget, memory.Connections)
	}
}

func testRecords(t *testing.T, n *node) {
	const count = 4000
	n, budget := n.withBudget(Config{})
	q, c := queue("hoarded"), n.connect(ClientAck)
	others := budget.LastingHolder(memory.Connections)
	others.Force(6 << 20)
	n.connect(AutoAck).send(nil, q, numbers(count)...)
	consumer := c.consume(q)
	wait.For(t, "deliveries to stop", func() bool { c.receive(consumer, 0); cause, _ := c.slowedBy(); return cause == MemoryShort })
	if held := c.waiting(consumer); held == count {
		t.Fatal("it holds them all")
	}
	others.Release(6 << 20)
	c.acknowledge(nil, c.receive(consumer, count))
	if held := c.pipe.footprint.things.Held(); held > memory.Step {
		t.Fatalf("%d bytes are still counted", held)
	}
}

func TestConnectionsAreBoundedByTheBudget(t *testing.T) {
	roomy := startNode(t)
	small, _ := roomy.withBudget(Config{})
	for n, fit := range map[*node]bool{roomy: true, small: false} {
		guest, err := n.Guard().Guest(auth.Peer{Local: true})
		for i := 0; i < 10_000 && err == nil; i++ {
			var c *Connection
			if c, err = n.Connect(ConnectOptions{ID: NewConnectionID(), Identity: guest}, Client{Drop: func(error) {}}); err == nil {
				_, err = c.NewSession(AutoAck)
			}
		}
		if fit && err != nil || !fit && (!errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), "memory_budget")) {
			t.Errorf("after %d connections: %v", n.ConnectionCount(), err)
		}
	}
}
