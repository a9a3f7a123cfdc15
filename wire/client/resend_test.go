package client_test

import (
	"fmt"
	"testing"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/cluster/controller"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/wire/client"
)

func TestResendsWhileAPartitionIsDown(t *testing.T) {
	t.Parallel()
	ctx, wires := testContext(t), new(sockets)
	near := startNode(cluster.Config{Name: "n0", Expect: 3})
	t.Cleanup(near.stop)
	t.Cleanup(startNode(cluster.Config{Name: "n1", Expect: 3, Join: []string{near.Address()}}).stop)
	far := startNode(cluster.Config{Name: "n2", Expect: 3, Join: []string{near.Address()}})
	t.Cleanup(far.stop)
	reader := must(dial(t, near.address).NewSession(ctx, client.AutoAck))
	must(near.Operator.CreatePartition(ctx, controller.PartitionSpec{Name: "far", Replicas: 1, AllowedNodes: []string{"n2"}}))
	set := func(d client.Destination, key, text string) {
		change := meta.Configure{Destination: destinationOf(d)}
		check(change.Set.Set(key, text))
		check(near.Editor.Configure(ctx, change))
	}
	moved, stayed, aliased, alias := client.Queue("moved"), client.Queue("stayed"), client.Queue("aliased"), client.Queue("alias")
	set(moved, "partition", "far")
	set(aliased, "aliases", alias.Name())

	session := must(wires.dialAt(t, near.address).NewSession(ctx, client.AutoAck))
	producers := map[client.Destination]*client.Producer{}
	for _, d := range []client.Destination{stayed, alias, moved} {
		producers[d] = must(session.NewProducer(ctx, d))
	}
	// A change of settings that the client has sent under is no reason to ask other partitions.
	set(stayed, "max_depth", "10")
	must(producers[stayed].Send(ctx, client.NewTextMessage("z")))

	wires.deaf.Store(true)
	sent := map[client.Destination]*client.Confirmation{}
	for _, d := range []client.Destination{stayed, alias, moved} {
		sent[d] = must(producers[d].SendAsync(ctx, client.NewTextMessage("a")))
	}
	for d, texts := range map[client.Destination]string{stayed: "z1 a1", aliased: "a1", moved: "a1"} {
		consumer := must(reader.NewConsumer(ctx, d))
		receiveTexts(t, consumer, texts)
		check(consumer.Close())
	}
	set(moved, "partition", "default")
	set(aliased, "aliases", "") // the name becomes a queue without settings
	far.stop()
	wires.cut()

	check(sent[stayed].Wait(ctx))
	if err := sent[alias].Wait(ctx); err != nil { // its partition may be slow to elect a leader
		wantError(t, err, client.ErrOutcomeUnknown)
	}
	wantError(t, sent[moved].Wait(ctx), client.ErrOutcomeUnknown)
	for d, producer := range producers {
		must(producer.Send(ctx, client.NewTextMessage("b")))
		first := must(must(reader.NewConsumer(ctx, d)).Receive(ctx))
		equal(t, fmt.Sprint("the first message in ", d), must(first.Text()), "b")
	}
	// An orderly close would wait for the partition that is down.
	near.stop()
}
