package listener_test

import (
	"context"
	"flag"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition/watch"
	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/client/listener"
)

var requests = flag.Int("requests", 1000, "how many the listener answers while nodes are killed")

func TestOneReplyEachWhileNodesAreKilled(t *testing.T) {
	before := goleak.IgnoreCurrent()
	t.Cleanup(func() { goleak.VerifyNone(t, before) }) // last, when the nodes have gone too
	cluster, count := harness.Start(t, harness.Options{}), *requests
	ctx, cancel := context.WithTimeout(t.Context(), 5*wait.Timeout)
	defer cancel()
	conn := must(client.Dial(ctx, cluster.AddressList()))
	defer conn.Close()
	session := must(conn.NewSession(ctx, client.DupsOKAck))
	// Three queues, so that most transactions span partitions.
	in, outs := client.Queue("requests"), []client.Destination{client.Queue("a"), client.Queue("b"), client.Queue("c")}
	producer := must(session.NewProducer(ctx, in))
	for i := range count {
		must(producer.SendAsync(ctx, &client.Message{CorrelationID: strconv.Itoa(i), ReplyTo: outs[i%len(outs)]}))
	}
	check(producer.Flush(ctx))

	container := must(listener.NewContainer())
	defer container.Close()
	check(container.SetFactory(listener.DefaultFactory, cluster.AddressList()))
	config := listener.NewConfig(in)
	config.Workers, config.Batch, config.Transactions, config.Reconnect.Max = 8, 16, listener.TransactionsLocal, time.Second
	// No handler passes the gate, so every kill finds transactions open and work left.
	var calls, gate atomic.Int64
	var gateMoved watch.Signal
	moveGate := func(to int64) {
		gate.Store(to)
		gateMoved.Notify()
	}
	l := must(container.Add(config, func(ctx context.Context, _ *listener.Delivery) (*client.Message, error) {
		call := calls.Add(1)
		_ = gateMoved.Await(ctx, func() bool { return call <= gate.Load() }) // the worker sees a context that has ended
		return new(client.Message), nil
	}))
	defer moveGate(1 << 62)
	check(l.Start(ctx))
	began, steps := time.Now(), len(cluster.Nodes)+2
	for step := 1; step < steps; step++ {
		mark := int64(count * step / steps)
		moveGate(mark + int64(count/steps/2))
		wait.For(t, "progress", func() bool { return calls.Load() >= mark })
		if step > len(cluster.Nodes) {
			cluster.RestartAll()
			break
		}
		victim := cluster.Nodes[step-1]
		victim.Kill()
		moveGate(mark + int64(count/steps*3/4))
		wait.For(t, "progress without "+victim.Name, func() bool { return calls.Load() > gate.Load() })
		victim.Restart()
	}
	moveGate(1 << 62)

	replies := make(map[string]int)
	for i, out := range outs {
		consumer := must(session.NewConsumer(ctx, out))
		for range (count + len(outs) - 1 - i) / len(outs) {
			replies[must(consumer.Receive(ctx)).CorrelationID]++
		}
		check(consumer.Close())
	}
	check(container.Close())
	t.Logf("%d requests in %v: %d calls, %+v", count, time.Since(began).Round(time.Millisecond), calls.Load(), l.Status())
	for i := range count {
		equal(t, "replies to "+strconv.Itoa(i), replies[strconv.Itoa(i)], 1)
	}
	equal(t, "some handlers ran twice", calls.Load() > int64(count), true)
	rest := &scene{t: t, ctx: ctx, session: session}
	for _, queue := range append(outs, in) {
		rest.wantEmpty(queue)
	}
}
