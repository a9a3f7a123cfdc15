package session

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"testing"
	"weak"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition"
)

func TestGroupStaysWithItsConsumerWhileAnyIsHeld(t *testing.T) {
	n := startNode(t)
	first, second := n.connect(ClientAck), n.connect(ClientAck)
	q := queue("q")
	send := func(labels ...string) {
		for _, label := range labels {
			m := labelled(q, label)
			m.Properties.Set("JMSXGroupID", message.String(label[:1]))
			second.store(0, m)
		}
	}
	send("a1", "a2", "b1", "a3", "b2")
	one := first.add(ConsumerOptions{Destination: q}, 2)
	held := first.expect(one, "a1 a2")
	two := second.consume(q)
	second.expect(two, "b1 b2")
	first.acknowledge(0, held[:1])
	second.expectNothing(two)

	first.Grant(one, 1)
	first.expect(one, "a3")
	send("a4")
	first.Abandon()
	second.expect(two, "a2*2 a3*2 a4")
}

func TestNoAckConsumesAsItDelivers(t *testing.T) {
	n := startNode(t)
	c := n.connect(NoAck)
	q := queue("q")
	c.send(0, q, "a", "b", "c")
	c.expect(c.add(ConsumerOptions{Destination: q}, 2), "a b")
	c.Abandon()
	c = n.connect(ClientAck)
	c.expect(c.consume(q), "c")
	n.awaitDepth(q, 0, 1)
}

func TestConsumerThatIsNeverWrittenToIsBoundedAndDelaysNobody(t *testing.T) {
	const count, size = 200, 64 << 10
	n := startNode(t)
	stuck, lively := n.connect(ClientAck), n.connect(ClientAck)
	q := queue("q")
	consumer := stuck.consume(q)
	var messages []*message.Message
	for _, label := range numbers(count) {
		m := labelled(q, label)
		m.Body = make([]byte, size)
		messages = append(messages, m)
	}
	lively.store(0, messages...)
	wait.For(t, "the socket to fill", func() bool { return stuck.waiting(consumer) >= socketWindow/size })
	stuck.barrier()
	const most = (socketWindow+consumerWindow)/size + 2
	if held := n.stats(q).Held; held > most || stuck.waiting(consumer) > socketWindow/size+1 {
		t.Fatalf("it holds %d messages and was handed %d", held, stuck.waiting(consumer))
	}
	other := lively.consume(q)
	lively.receive(other, count-most)
	n.awaitDepth(q, 0, count)
	wait.For(t, "the rest, once both sockets drain", func() bool {
		stuck.receive(consumer, 0)
		lively.receive(other, 0)
		return stuck.waiting(consumer)+lively.waiting(other) == most
	})
}

func TestWaitingMessageDoesNotPinItsBatch(t *testing.T) {
	c := startNode(t).connect(ClientAck)
	q := queue("q")
	consumer := c.add(ConsumerOptions{Destination: q}, 0)
	data := labelled(q, "small").Append(make([]byte, 0, 512<<10))
	batch := weak.Make(&data[0])
	c.arrive(c.consumers[consumer].legs[0], partition.Event{
		Kind: partition.DeliveryEvent, Position: state.Position{Number: 1, Bytes: uint64(len(data))}, Deliveries: 1, Data: data,
	})
	if runtime.GC(); batch.Value() != nil {
		t.Error("the batch is still in memory")
	}
	c.Grant(consumer, 1)
	c.expect(consumer, "small")
}

func TestThrottleThenAdmitHoldASenderBack(t *testing.T) {
	n := startNode(t)
	c, blocker := n.connect(AutoAck), n.connect(AutoAck)
	q := queue("q")
	producer := c.producer(q)
	// A callback that blocks keeps every later answer of the partition from this node.
	blocked, gate := make(chan struct{}), make(chan struct{})
	release := sync.OnceFunc(func() { close(gate) })
	defer release()
	blocker.Send(Send{Producer: blocker.producer(q), Message: labelled(q, "")}, func(error) { close(blocked); <-gate })
	<-blocked

	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	m := labelled(q, "")
	m.Body = make([]byte, 1<<20)
	for sent := len(m.Body); sent <= stallBytes; sent += len(m.Body) {
		check(t, c.Admit(impatient))
		c.Send(Send{Producer: producer, Message: m}, nil)
		if paused := len(c.throttles) > 0; paused != (sent >= pauseBytes) {
			t.Fatalf("after %d bytes the client was told %v", sent, c.throttles)
		}
	}
	refused(t, c.Admit(impatient), context.Canceled)
	release()
	check(t, c.Admit(t.Context()))
	c.barrier()
	if !slices.Equal(c.throttles, []bool{true, false}) || c.backlogBytes != 0 {
		t.Fatalf("the client was told %v, and %d bytes are still counted", c.throttles, c.backlogBytes)
	}
	n.awaitDepth(q, 1+stallBytes>>20, 0)
}

func TestMessagesWithOneIDAreSettledOldestFirst(t *testing.T) {
	n := startNode(t)
	c := n.connect(Transacted)
	q := queue("q")
	var messages []*message.Message
	for _, label := range numbers(5) {
		m := labelled(q, label)
		m.ID = message.ID{1}
		messages = append(messages, m)
	}
	n.connect(AutoAck).store(0, messages...)
	consumer := c.consume(q)
	got := c.expect(consumer, "0 1 2 3 4")
	tx := c.id(c.Begin(c.own))
	c.acknowledge(tx, got[:1])
	c.acknowledge(0, got[:1])
	check(t, c.RemoveConsumer(t.Context(), consumer, Seen{Exact: true, IDs: []message.ID{{1}, {1}}}))
	c.Rollback(tx)
	c.barrier()
	c.expect(c.consume(q), "0*2 4")
	n.awaitDepth(q, 0, 4)
}

// A list that had to be walked would keep this busy for many minutes, as it would a node's link.
func TestMessagesWithOneIDTakeLinearTime(t *testing.T) {
	const count = 400_000
	var held holdings
	var tx transaction
	for range count {
		held.add(new(holding))
	}
	if unseen, _ := held.sort(Seen{Exact: true, IDs: make([]message.ID, count-1)}, false); len(unseen) != 1 || unseen[0].order != count {
		t.Fatalf("%d are unseen, want the last alone", len(unseen))
	}
	for range count {
		held.stage(held.unacknowledged(message.ID{}), &tx)
	}
	for _, h := range slices.Backward(tx.acks) {
		held.remove(h)
	}
	if !held.empty() {
		t.Fatal("some are left")
	}
}

func TestLateAcknowledgementSparesAFirstDeliveryWithTheSameID(t *testing.T) {
	n := startNode(t)
	c := n.connect(ClientAck)
	q := queue("q")
	m := labelled(q, "twin")
	c.store(0, m, m)
	first := c.expect(c.add(ConsumerOptions{Destination: q}, 1), "twin")
	second := c.expect(c.consume(q), "twin")
	c.acknowledge(0, first)
	c.acknowledge(0, first)
	c.acknowledge(0, second)
	if got := n.stats(q); got.Held+got.Ready != 0 {
		t.Fatalf("both were acknowledged, and the queue is %+v", got)
	}
}

func TestClosedConsumersDoNotPileUp(t *testing.T) {
	n := startNode(t)
	c := n.connect(ClientAck)
	q := queue("q")
	var closing sync.WaitGroup
	var last []received
	// The client took the later, urgent message; whether it saw the other before cannot be told.
	closeInDoubt := func(selector string) {
		consumer := c.add(ConsumerOptions{Destination: q, Selector: "JMSCorrelationID = '" + selector + "'"}, 2)
		urgent := labelled(q, selector)
		urgent.Priority++
		c.send(0, q, selector)
		last = c.receive(consumer, 1)
		c.store(0, urgent)
		seen := c.receive(consumer, 1)
		check(t, c.RemoveConsumer(t.Context(), consumer, Seen{IDs: []message.ID{urgent.ID}}))
		closing.Add(1)
		c.Acknowledge(refs(seen), 0, func(error) { closing.Done() })
	}
	for _, selector := range numbers(maxLingering + 3) {
		closeInDoubt(selector)
	}
	closing.Wait()
	c.acknowledge(0, last)
	n.awaitDepth(q, maxLingering+2, 0)
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.consumers) > maxLingering {
		t.Fatalf("%d closed consumers count against the connection's limit", len(c.consumers))
	}
}

func TestNoCallPanicsOnceTheConnectionIsOver(t *testing.T) {
	c := startNode(t).connect(Transacted)
	ctx, q := t.Context(), queue("q")
	tx, producer, consumer := c.id(c.Begin(c.own)), c.producer(q), c.consume(q)
	c.id(c.StartXA("x", false))
	c.Evict()
	unanswered := func(err error) { t.Errorf("a request was answered %v", err) }
	named := []Ref{{Consumer: consumer}}
	c.Send(Send{Producer: producer, Transaction: tx, Message: labelled(q, "")}, unanswered)
	c.Acknowledge(named, 0, unanswered)
	c.DeadLetter(named, true, unanswered)
	c.Redeliver(named, true)
	c.Grant(consumer, 1)
	c.Start(0)
	c.ResumeChunk()
	c.Rollback(tx)
	c.Abandon()
	second := func(_ int64, err error) error { return err }
	for i, err := range []error{
		second(c.CreateSession(AutoAck)), second(c.Begin(c.own)), second(c.StartXA("y", false)),
		second(c.AddProducer(ctx, c.own, q)), second(c.AddConsumer(ctx, ConsumerOptions{Destination: q})),
		c.RemoveConsumer(ctx, consumer, Seen{}), c.DestroySession(ctx, c.own), c.SetClientID(ctx, "me", false),
		c.Unsubscribe(ctx, "s"), c.Check(tx), c.Commit(ctx, tx), c.EndXA(ctx, "x", false),
		c.CommitXA(ctx, "x", true), c.RollbackXA(ctx, "x"), c.Close(ctx),
	} {
		if !errors.Is(err, ErrUnknown) {
			t.Errorf("call %d gave %v", i, err)
		}
	}
}
