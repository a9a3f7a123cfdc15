package session

import (
	"errors"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition/memory"
)

// relay moves messages, one to a transaction, from a source to some targets.
type relay struct {
	t       *testing.T
	source  message.Destination
	targets []message.Destination
	random  *rand.Rand
	moved   int
	took    time.Duration // by the last commit that ran to its end
}

func newRelay(t *testing.T, queues []message.Destination) *relay {
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	return &relay{t: t, source: queues[0], targets: queues[1:], random: rand.New(rand.NewPCG(seed, 0))}
}

// attempt commits one move on c, and calls cut at a random moment of that. It
// then asks through next, and checks the queues against the answer.
func (r *relay) attempt(c *client, cut func(), next *node) *client {
	t := r.t
	t.Helper()
	tx := c.begin()
	consumer := c.add(ReceiverOptions{Destination: r.source}, 1)
	got := c.receive(consumer, 1)
	if got[0].CorrelationID != strconv.Itoa(r.moved) {
		t.Fatalf("after %d moves the source gave %q", r.moved, describe(got))
	}
	c.acknowledge(tx, got)
	for _, target := range r.targets {
		c.send(tx, target, got[0].CorrelationID)
	}
	told := make(chan error, 1)
	began := time.Now()
	go func() { told <- tx.Commit(t.Context()) }()
	if r.took == 0 {
		told <- <-told
		r.took = time.Since(began)
	}
	time.Sleep(time.Duration(r.random.Int64N(int64(r.took))) - time.Since(began))
	cut()

	resumed := next.resume(c, Transacted)
	outcome, err := resumed.Transaction(tx.ID()).Verify(t.Context())
	check(t, err)
	if outcome == Committed {
		r.moved++
		// It has taken effect everywhere by the time that it is reported.
		r.checkTargets(next)
	}
	if err := <-told; err == nil && outcome != Committed || err != nil && !errors.Is(err, ErrUnknown) && outcome != RolledBack {
		t.Fatalf("Commit gave %v, and Verify outcome %d", err, outcome)
	}
	if again := resumed.Transaction(tx.ID()).Commit(t.Context()); (again == nil) != (outcome == Committed) {
		t.Fatalf("Verify gave outcome %d, and a second Commit %v", outcome, again)
	}
	r.checkTargets(next)
	return resumed
}

func (r *relay) checkTargets(n *node) {
	r.t.Helper()
	for _, target := range r.targets {
		if got := n.stats(target).Ready; got != r.moved {
			r.t.Fatalf("after %d moves %v has %d messages", r.moved, target, got)
		}
	}
	if got := n.stats(r.source).Totals.Acknowledged; got != uint64(r.moved) {
		r.t.Fatalf("after %d moves the source has lost %d messages", r.moved, got)
	}
}

func TestVerifyTellsTheTruthAboutACommitThatWasCutOff(t *testing.T) {
	const attempts = 60
	for _, name := range []string{"one partition", "three partitions"} {
		t.Run(name, func(t *testing.T) {
			n := startNode(t)
			queues := n.spread(queue, "q")
			r := newRelay(t, queues)
			if name == "one partition" {
				r.targets = nil
				for _, d := range n.spread(queue, "near") {
					if n.partitionOf(d) == n.partitionOf(r.source) {
						r.targets = append(r.targets, d)
					}
				}
			}
			n.connect(AutoAck).send(nil, r.source, numbers(attempts)...)
			c := n.connect(Transacted)
			for i := range attempts {
				cut := c.Evict
				if i%2 == 1 {
					cut = func() {} // the next epoch's fence does it
				}
				c = r.attempt(c, cut, n)
			}
			t.Logf("%d of %d committed", r.moved, attempts)
			n.awaitFinished()
			n.awaitDepth(r.source, attempts-r.moved, 0)
		})
	}
}

func TestVerifyTellsTheTruthAfterTheCommittingNodeCloses(t *testing.T) {
	t.Parallel()
	const attempts = 4
	nodes := startCluster(t, 3)
	queues := nodes[0].spread(queue, "q")
	r := newRelay(t, queues)
	nodes[0].connect(AutoAck).send(nil, r.source, numbers(attempts+1)...)
	c := nodes[0].connect(Transacted)
	c = r.attempt(c, func() {}, nodes[0])
	for i := range attempts {
		victim := nodes[i%3]
		c = r.attempt(c, func() {
			// Closing a node hands its leaderships over first, which would let every commit finish.
			var sessions sync.WaitGroup
			for _, partition := range victim.cluster.Partitions() {
				sessions.Go(victim.cluster.Session(partition).Close)
			}
			sessions.Wait()
			victim.stop()
		}, nodes[(i+1)%3])
		victim.start(nodes...)
		victim.awaitReady()
	}
	t.Logf("%d of %d committed", r.moved, attempts+1)
	nodes[0].awaitFinished()
	nodes[0].awaitDepth(r.source, attempts+1-r.moved, 0)
}

func TestCommitsOfOneTransactionAgree(t *testing.T) {
	n := startNode(t)
	queues := n.spread(queue, "q")
	c := n.connect(Transacted)
	const rounds = 20
	for range rounds {
		tx := c.begin()
		for _, q := range queues {
			c.send(tx, q, "a")
		}
		var commits sync.WaitGroup
		for range 4 {
			commits.Go(func() {
				if err := tx.Commit(t.Context()); err != nil {
					t.Error(err)
				}
			})
		}
		commits.Wait()
	}
	for _, q := range queues {
		n.awaitDepth(q, rounds, 0)
	}
}

func TestAnotherConnectionsCommitIsNotCalledRolledBack(t *testing.T) {
	n := startNode(t)
	c := n.connect(Transacted)
	tx := c.begin()
	c.send(tx, queue("q"), "a")
	check(t, tx.Commit(t.Context()))
	wait.For(t, "the clock to move", func() bool { return serialAt(time.Now()) > tx.ID() })
	_, err := n.connect(Transacted).Transaction(tx.ID()).Verify(t.Context())
	refused(t, err, ErrForgotten)
}

func TestTransactionLimits(t *testing.T) {
	n := startNode(t)
	c := n.connect(Transacted)
	q := queue("q")
	large := labelled(q, "large")
	large.Body = make([]byte, DefaultTransactionMaxBytes/8)
	tx := c.begin()
	for range 7 {
		c.store(tx, large)
	}
	refused(t, c.try(Send{Transaction: tx, Message: large}), ErrFull)
	refused(t, tx.Commit(t.Context()), ErrRolledBack)

	// Other connections' transactions leave memory for a small message only.
	others := n.Memory().Holder(memory.Transactions)
	others.Force(int(n.Memory().Free(memory.Transactions)) - 2<<20)
	defer others.Release(others.Held())
	tx = c.begin()
	c.store(tx, sized(q, "small", 512<<10))
	refused(t, c.try(Send{Transaction: tx, Message: large}), ErrFull)
	refused(t, tx.Check(), ErrRolledBack)
	if left := c.pipe.intake.transactions.Held(); left != 0 || n.stats(q).Totals.Enqueued != 0 {
		t.Fatalf("%d bytes are still counted, and the queue is %+v", left, n.stats(q))
	}
}

func TestEveryEndOfATransactionFreesItsBytes(t *testing.T) {
	n := startNode(t)
	ctx := t.Context()
	for name, end := range map[string]func(c *client, tx *Transaction){
		"commit":          func(_ *client, tx *Transaction) { check(t, tx.Commit(ctx)) },
		"rollback":        func(_ *client, tx *Transaction) { tx.Rollback() },
		"destroy session": func(c *client, _ *Transaction) { check(t, c.own.Close(ctx)) },
		"close":           func(c *client, _ *Transaction) { check(t, c.Close(ctx)) },
		"abandon":         func(c *client, _ *Transaction) { c.Abandon() },
		"xa end":          func(c *client, _ *Transaction) { check(t, c.XA().End(ctx, "xa end", false)) },
		"xa fail":         func(c *client, _ *Transaction) { check(t, c.XA().End(ctx, "xa fail", true)) },
		"xa rollback":     func(c *client, _ *Transaction) { check(t, c.XA().Rollback(ctx, "xa rollback")) },
		"xa evict":        func(c *client, _ *Transaction) { c.Evict() },
	} {
		c := n.connect(Transacted)
		tx := c.begin()
		if name[:2] == "xa" {
			tx = c.startXA(XID(name))
		}
		c.send(tx, queue("q"), "a", "b")
		during := c.pipe.intake.transactions.Held()
		end(c, tx)
		if after := c.pipe.intake.transactions.Held(); during == 0 || after != 0 {
			t.Fatalf("%s: %d bytes were counted before and %d after", name, during, after)
		}
	}
}

func TestCommitThatIsAnsweredBeforeItsAcknowledgementsFinishNeverRepeatsThem(t *testing.T) {
	n := startNode(t)
	queues := n.spread(queue, "q")
	source, target := queues[0], queues[1]
	ends := []func(*client){
		func(c *client) { c.Abandon() },
		func(c *client) { c.Evict() },
		func(c *client) { check(t, c.Close(t.Context())) },
		func(c *client) { n.awaitFinished(); c.Abandon() },
	}
	// With a credit of 2 the consumer has a message to get on with, so the Finish lingers.
	for _, credit := range []int{1, 2} {
		n.connect(AutoAck).send(nil, source, numbers(len(ends)+1)...)
		for i, end := range ends {
			c := n.connect(Transacted)
			tx := c.begin()
			got := c.receive(c.add(ReceiverOptions{Destination: source}, credit), credit)[:1]
			if got[0].CorrelationID != strconv.Itoa(i) {
				t.Fatalf("after %d commits the source gave %q", i, describe(got))
			}
			c.acknowledge(tx, got)
			c.send(tx, target, "moved")
			before := n.stats(target).Ready
			check(t, tx.Commit(t.Context()))
			end(c)
			if now := n.stats(target).Ready; now != before+1 {
				t.Fatalf("the commit took the target from %d to %d messages", before, now)
			}
			n.awaitDepth(source, len(ends)-i, 0)
		}
		n.awaitFinished()
		c := n.connect(ClientAck)
		c.acknowledge(nil, c.receive(c.consume(source), 1))
		check(t, c.Close(t.Context()))
	}
}

func TestSendsInEveryPartitionPrecedeTheAnswerToTheirCommit(t *testing.T) {
	n := startNode(t)
	queues := n.spread(queue, "q")
	c, later := n.connect(Transacted), n.connect(AutoAck)
	for range 10 {
		tx := c.begin()
		for _, q := range queues {
			c.send(tx, q, "first")
		}
		check(t, tx.Commit(t.Context()))
		for _, q := range queues {
			later.send(nil, q, "second")
		}
	}
	for _, q := range queues {
		for i, m := range later.receive(later.consume(q), 20) {
			if m.CorrelationID != []string{"first", "second"}[i%2] {
				t.Fatalf("message %d of %v is the %s", i, q, m.CorrelationID)
			}
		}
	}
}

func TestCapacityThatACommitFreesIsThereWhenItIsAnswered(t *testing.T) {
	n := startNode(t)
	queues := n.spread(queue, "q")
	source, target := n.set(queues[0], "max_depth", "3", "when_full", "reject"), queues[1]
	c, producer := n.connect(Transacted), n.connect(AutoAck)
	producer.send(nil, source, numbers(3)...)
	got := c.receive(c.add(ReceiverOptions{Destination: source}, 3), 3)
	for i := range got {
		tx := c.begin()
		c.acknowledge(tx, got[i:i+1])
		c.send(tx, target, "moved")
		check(t, tx.Commit(t.Context()))
		producer.send(nil, source, "next")
	}
}
