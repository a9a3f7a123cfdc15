package session

import (
	"testing"

	"github.com/quoratemq/quorate/cluster/controller"
	"github.com/quoratemq/quorate/fsm/meta"
)

func TestWildcardSubscriptionHearsTopicsCreatedAfterThePoolGrew(t *testing.T) {
	n := startNode(t)
	c := n.connect(ClientAck)
	consumer := c.consume(topic("news.*"))
	check(t, n.cluster.Operator.GrowPool(t.Context(), 6))
	for _, label := range numbers(6) {
		c.send(nil, topic("news.t"+label), label)
	}
	c.expectAnyOrder(consumer, "0 1 2 3 4 5")
}

func TestVerifyFindsACommitInAPartitionAddedLater(t *testing.T) {
	// The last of four nodes has no replica of the metadata.
	nodes := startCluster(t, 4)
	n := nodes[0]
	c := n.connect(Transacted)
	_, err := n.cluster.Operator.CreatePartition(t.Context(), controller.PartitionSpec{Name: "late", AllowedNodes: []string{"n0"}})
	check(t, err)
	place := meta.Configure{Destination: queue("q")}
	check(t, place.Set.Set("partition", "late"))
	check(t, n.cluster.Editor.Configure(t.Context(), place))
	tx := c.begin()
	c.send(tx, queue("q"), "a")
	check(t, tx.Commit(t.Context()))
	if outcome, err := nodes[3].resume(c, Transacted).Transaction(tx.ID()).Verify(t.Context()); outcome != Committed {
		t.Errorf("got outcome %d, %v", outcome, err)
	}
}
