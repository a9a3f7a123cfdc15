package stomp

import (
	"fmt"
	"sync"
	"testing"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/cluster/readiness"
	"github.com/quoratemq/quorate/wire/internal/nodetest"
	"github.com/quoratemq/quorate/wire/session"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

func TestDrainingNodeSendsClientsOnIfThereIsAnother(t *testing.T) {
	t.Parallel()
	draining := readiness.Health{Cause: readiness.CauseDraining, Reason: "a is draining"}
	node := nodetest.Script(draining, "a")
	f := start(t, setup{Config: Config{Node: node}})
	p := f.connect()
	p.send(newQueue(), "served")
	node.Set(draining, "b", "a")
	p.refused("a is draining")
	p = f.dial()
	p.post(frame.Connect)
	p.refused("a is draining")
}

func TestShutdownAndEvictionSayWhy(t *testing.T) {
	f := startPlain(t)
	evicted := f.connect()
	listed := f.config.Broker.Connections()
	if len(listed) != 1 || listed[0].Protocol != "stomp" || !f.config.Broker.CloseConnection(listed[0].ID) {
		t.Fatalf("listed as %+v", listed)
	}
	evicted.refused("an administrator")

	p := f.connect()
	var closing sync.WaitGroup
	closing.Go(f.Close)
	p.refused("shutting down")
	closing.Wait()
}

func TestMinorityConfirmsNothing(t *testing.T) {
	t.Parallel()
	var nodes []*cluster.Node
	var seeds []string
	for i := range 3 {
		n, err := cluster.Start(cluster.Config{Name: fmt.Sprint("n", i), DataDir: t.TempDir(), Listen: "127.0.0.1:0", Expect: 3, Join: seeds})
		check(t, err)
		t.Cleanup(func() { n.Close() })
		nodes, seeds = append(nodes, n), append(seeds, n.Address())
	}
	f, queue := start(t, setup{broker: session.Config{Cluster: nodes[0]}}), newQueue()
	sender, committer := f.connect(), f.connect()
	sender.send(queue, "confirmed")
	committer.do(frame.Begin, "transaction", "t")
	committer.send(queue, "in doubt", "transaction", "t")
	check(t, nodes[1].Close())
	check(t, nodes[2].Close())

	sender.write(sendFrame(queue, "in doubt", "receipt", "r"))
	committer.post(frame.Commit, "transaction", "t", "receipt", "r")
	for _, p := range []*peer{sender, committer} {
		// Neither a RECEIPT nor an ERROR that names it, which would mean "refused".
		p.has(p.refused("no quorum"), "receipt-id", "")
	}
	late := f.dial()
	late.post(frame.Connect)
	late.refused("no quorum")
}
