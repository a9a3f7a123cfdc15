package session

import (
	"testing"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

// with returns another broker on the same node.
func (n *node) with(config Config) *node {
	config.Cluster = n.cluster
	other := &node{Broker: NewBroker(config), cluster: n.cluster, t: n.t}
	n.t.Cleanup(other.closeBroker)
	return other
}

func TestNodeLimits(t *testing.T) {
	together(t, startNode(t), map[string]func(*testing.T, *node){
		"transaction sizes":   testTransactionSizes,
		"transaction_timeout": testTransactionTimeout, "listing": testListing,
	})
}

func testTransactionSizes(t *testing.T, n *node) {
	n = n.with(Config{TransactionMaxBytes: 8 << 20, TransactionMemory: 12 << 20, capacityTimeout: time.Millisecond})
	q, first, second := queue("sizes"), n.connect(Transacted), n.connect(Transacted)
	tx := first.begin()
	first.store(tx, sized(q, "a", 6<<20))
	refusedFor(t, second.try(Send{Transaction: second.begin(), Message: sized(q, "b", 7<<20)}), ErrFull, "transaction_memory")
	refusedFor(t, first.try(Send{Transaction: tx, Message: sized(q, "c", 3<<20)}), ErrFull, "transaction_max_bytes")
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
	wait.For(t, "the sends to be let go", func() bool { return c.pipe.intake.transactions.Held() == 0 })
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
