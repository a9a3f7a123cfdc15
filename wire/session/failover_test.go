package session

import (
	"slices"
	"testing"

	"github.com/quoratemq/quorate/cluster/inspect"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/wire/auth"
	"github.com/quoratemq/quorate/wire/internal/nodetest"
)

func TestRightsAndBlockedSendsHoldThroughFailoverAndRestart(t *testing.T) {
	nodes := startCluster(t, 3)
	q := nodes[0].set(queue("q"), "max_depth", "2", "when_full", "block", "compress", "true", "roles", "app=read+write")
	nodetest.PutUser(t, nodes[0].cluster, meta.User{Name: "ann", Roles: []string{"app"}})
	partitions, number := nodes[0].status().Partitions, nodes[0].partitionOf(q)
	leads := partitions[slices.IndexFunc(partitions, func(p inspect.PartitionStatus) bool { return p.ID == number })].Leader
	first := slices.IndexFunc(nodes, func(n *node) bool { return n.cluster.ID() == leads })
	leader, own, third := nodes[first], nodes[(first+1)%3], nodes[(first+2)%3]

	c := own.connectAs(ConnectOptions{ID: NewConnectionID(), Epoch: 1, Identity: auth.Identity{Name: "ann"}}, ClientAck)
	labels := numbers(12)
	var outcomes []chan error
	for i, label := range labels {
		outcomes = append(outcomes, c.post(Send{Sequence: uint64(i + 1), Floor: 1, Message: sized(q, label, 1024)}))
	}
	c.awaitBlocked(q)
	consumer := c.consume(q)
	for i, label := range labels {
		if i == 4 {
			leader.stop()
		}
		c.acknowledge(nil, c.expect(consumer, label))
		check(t, c.awaitOutcome(outcomes[i]))
	}
	c.expectNothing(consumer)
	nodetest.DeleteUser(t, third.cluster, "ann")
	c.awaitEviction("removed")

	// Alone, with nobody to ask, a restarted node must not take the cluster for one without users.
	own.stop()
	third.stop()
	leader.start()
	if id, err := leader.Guard().Guest(auth.Peer{Local: true}); err == nil {
		t.Fatalf("it admits %+v", id)
	}
}
