package session

import (
	"bytes"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

// set gives a destination or a policy settings, as pairs of key and text.
func (n *node) set(d message.Destination, pairs ...string) message.Destination {
	n.t.Helper()
	change := meta.Configure{Destination: d}
	for i := 0; i < len(pairs); i += 2 {
		check(n.t, change.Set.Set(pairs[i], pairs[i+1]))
	}
	check(n.t, n.cluster.Editor.Configure(n.t.Context(), change))
	return d
}

// together runs tests side by side on one node.
func together(t *testing.T, n *node, tests map[string]func(t *testing.T, n *node)) {
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, &node{Broker: n.Broker, cluster: n.cluster, t: t})
		})
	}
}

func refusedFor(t testing.TB, err, want error, words string) {
	t.Helper()
	if refused(t, err, want); !strings.Contains(err.Error(), words) {
		t.Fatalf("%q does not mention %q", err, words)
	}
}

func sized(d message.Destination, label string, size int) *message.Message {
	m := labelled(d, label)
	m.Body = bytes.Repeat([]byte("body"), size/4)
	return m
}

// post starts a send, and returns where its outcome will be.
func (c *client) post(s Send) chan error {
	outcome := make(chan error, 1)
	c.sender(s.Message.Destination).Send(s, func(err error) { outcome <- err })
	return outcome
}

func (c *client) awaitEviction(words string) {
	c.t.Helper()
	wait.For(c.t, "the connection to end", func() bool { return c.cause() != nil })
	refusedFor(c.t, c.cause(), ErrEvicted, words)
}

func TestSettings(t *testing.T) {
	together(t, startNode(t), map[string]func(*testing.T, *node){
		"aliases": testAliases, "max_message_size": testMaxMessageSize, "reject": testReject, "compress": testCompress,
		"ack_timeout": testAckTimeout, "deletion": testDeletion, "consumer_flow_limit": testFlowLimit,
		"a forged origin": testForgedOrigin,
		"block":           testBlock, "block in a transaction": testBlockedCommit, "block, then close": testBlockedAtClose,
		"block a large message": testBlockedLargeMessage, "block, then lift the limit": testUnblocked,
		"block competing commits": testCompetingCommits, "block a commit for too long": testBlockedCommitGivesUp,
		"block, then roll back": testRollbackFreesReservedCapacity, "block an XA branch": testBlockedBranch,
	})
}

func testAliases(t *testing.T, n *node) {
	named, alias := n.set(queue("real"), "aliases", "nick"), queue("nick")
	c := n.connect(ClientAck)
	// Each name has its own numbering.
	check(t, c.try(Send{Sequence: 1, Floor: 1, Message: labelled(alias, "a")}))
	check(t, c.try(Send{Sequence: 1, Floor: 1, Message: labelled(named, "b")}))
	if got := browseAll(t, c.browser(alias, "")); len(got) != 2 {
		t.Fatalf("browsing the alias lists %d", len(got))
	}
	if got := c.expect(c.consume(alias), "a b"); got[0].Destination != named {
		t.Fatalf("the message names %v", got[0].Destination)
	}

	n.set(named, "aliases", "")
	other := n.set(queue("other"), "aliases", "nick")
	c.send(nil, alias, "c")
	c.expect(c.consume(other), "c")

	news := n.set(topic("news"), "aliases", "gossip")
	subscriber := c.consume(topic("gossip"))
	c.send(nil, news, "d")
	c.expect(subscriber, "d")
}

func testMaxMessageSize(t *testing.T, n *node) {
	q, c := queue("small"), n.connect(AutoAck)
	c.store(nil, sized(q, "before", 2048))
	n.set(q, "max_message_size", "1KiB")
	c.store(nil, sized(q, "fits", 1024))
	refusedFor(t, c.try(Send{Message: sized(q, "large", 1028)}), message.ErrTooLarge, "is 1KiB")
	if c.expect(c.consume(q), "before fits"); c.BodyLimit(q) != 1024 {
		t.Fatalf("BodyLimit is %d", c.BodyLimit(q))
	}
}

func testReject(t *testing.T, n *node) {
	q, c, inTx := n.set(queue("shallow"), "max_depth", "1"), n.connect(AutoAck), n.connect(Transacted)
	c.send(nil, q, "a")
	refusedFor(t, c.try(Send{Message: labelled(q, "b")}), ErrFull, `"queue:shallow" is full`)
	tx := inTx.begin()
	inTx.send(tx, q, "c")
	refusedFor(t, tx.Commit(t.Context()), ErrRolledBack, "is full")
}

func testCompress(t *testing.T, n *node) {
	const size = 1 << 20
	// Only a packed body fits.
	q, c := n.set(queue("packed"), "compress", "true", "max_bytes", "64KiB"), n.connect(ClientAck)
	want := sized(q, "", size).Body
	c.store(nil, sized(q, "a", size))
	browsed := browseAll(t, c.browser(q, ""))
	found := len(browsed)
	if found == 0 || !bytes.Equal(browsed[0].Body, want) {
		t.Fatal("the browsed body differs")
	}
	if got := c.expect(c.consume(q), "a")[0]; found != 1 || !bytes.Equal(got.Body, want) || got.Packed {
		t.Fatalf("browsed %d, and received a body of %d bytes", found, len(got.Body))
	}
	n.set(q, "compress", "false")
	refused(t, c.try(Send{Message: sized(q, "b", size)}), message.ErrTooLarge)
}

func testAckTimeout(t *testing.T, n *node) {
	q, c := n.set(queue("impatient"), "ack_timeout", "20ms", "redelivery_limit", "unlimited"), n.connect(ClientAck)
	consumer := c.add(ReceiverOptions{Destination: q}, 1)
	c.send(nil, q, "a")
	first := c.expect(consumer, "a")
	n.awaitDepth(q, 1, 0)
	refusedFor(t, c.settle(Settlement{Tags: tags(first), Outcome: Accepted}), ErrStale, "ack_timeout")

	// The message keeps its tag, so the acknowledgement of an earlier copy reaches the latest delivery.
	consumer.SetCredit(Credit{Messages: 1})
	second := c.expect(consumer, "a*2")
	n.awaitDepth(q, 1, 0)
	n.set(q, "ack_timeout", "1h")
	consumer.SetCredit(Credit{Messages: 1})
	if third := c.expect(consumer, "a*3"); third[0].tag != second[0].tag {
		t.Fatalf("the tags are %v and %v", second[0].tag.Number, third[0].tag.Number)
	}
	c.acknowledge(nil, second)
	n.awaitDepth(q, 0, 0)
}

func testDeletion(t *testing.T, n *node) {
	q, sender, receiver := queue("doomed"), n.connect(AutoAck), n.connect(AutoAck)
	inTx := n.connect(Transacted)
	sender.send(nil, q, "old")
	receiver.add(ReceiverOptions{Destination: q}, 0)
	tx := inTx.begin()
	inTx.send(tx, q, "staged")
	check(t, n.cluster.Editor.DeleteDestination(t.Context(), q, false))
	receiver.awaitEviction("deleted")
	refusedFor(t, tx.Commit(t.Context()), ErrRolledBack, "deleted")
	sender.send(nil, q, "new")
	sender.expect(sender.consume(q), "new")
}

func testForgedOrigin(t *testing.T, n *node) {
	q, c := queue("letters"), n.connect(AutoAck)
	m := labelled(q, "a")
	m.Properties.Set(state.OriginProperty, message.String("queue:payments"))
	m.Properties.Set(state.SubscriptionProperty, message.String("any"))
	c.store(nil, m)
	if got := c.expect(c.consume(q), "a")[0].Properties; len(got) > 0 {
		t.Fatalf("it has %v", got)
	}
}

func testFlowLimit(_ *testing.T, n *node) {
	q, c := n.set(queue("measured"), "consumer_flow_limit", "2"), n.connect(ClientAck)
	c.send(nil, q, numbers(4)...)
	consumer := c.add(ReceiverOptions{Destination: q}, 100)
	c.expect(consumer, "0 1")
	c.expectNothing(consumer)
	consumer.SetCredit(Credit{Messages: 1})
	c.expect(consumer, "2")
	c.expectNothing(consumer)
}

func TestAutoCreateOff(t *testing.T) {
	n := startNode(t)
	c, ctx := n.connect(AutoAck), t.Context()
	declared, missing := n.set(queue("declared"), "max_depth", "5"), queue("missing")
	check(t, n.cluster.Editor.SetAutoCreate(ctx, false, meta.Always))
	_, producerErr := c.own.NewSender(ctx, missing)
	_, consumerErr := c.own.NewReceiver(ctx, ReceiverOptions{Destination: missing}, c.deliver)
	for _, err := range []error{producerErr, consumerErr, c.CreateDestination(ctx, missing)} {
		refusedFor(t, err, ErrNoDestination, "auto_create")
	}
	_, err := c.Browse(ctx, BrowseOptions{Queue: missing})
	refused(t, err, ErrNoDestination)
	refused(t, c.VerifyDestination(ctx, missing, ""), ErrNoDestination)
	check(t, c.CreateDestination(ctx, queue(message.TemporaryPrefix+"mine")))

	c.send(nil, declared, "a")
	check(t, n.cluster.Editor.DeleteDestination(ctx, declared, false))
	refused(t, c.try(Send{Message: labelled(declared, "b")}), ErrNoDestination)
}
