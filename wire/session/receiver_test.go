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
			second.store(nil, m)
		}
	}
	send("a1", "a2", "b1", "a3", "b2")
	one := first.add(ReceiverOptions{Destination: q}, 2)
	held := first.expect(one, "a1 a2")
	two := second.consume(q)
	second.expect(two, "b1 b2")
	first.acknowledge(nil, held[:1])
	second.expectNothing(two)

	one.SetCredit(Credit{Messages: 1})
	first.expect(one, "a3")
	send("a4")
	first.Abandon()
	second.expect(two, "a2*2 a3*2 a4")
}

func TestNoAckConsumesAsItDelivers(t *testing.T) {
	n := startNode(t)
	c := n.connect(NoAck)
	q := queue("q")
	c.send(nil, q, "a", "b", "c")
	c.expect(c.add(ReceiverOptions{Destination: q}, 2), "a b")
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
	lively.store(nil, messages...)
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
	consumer := c.add(ReceiverOptions{Destination: q}, 0)
	data := labelled(q, "small").Append(make([]byte, 0, 512<<10))
	batch := weak.Make(&data[0])
	consumer.arrive(consumer.consumers[0], partition.Event{
		Kind: partition.DeliveryEvent, Position: state.Position{Number: 1, Bytes: uint64(len(data))}, Deliveries: 1, Data: data,
		Body: partition.BodyRef{Size: uint32(len(data))},
	})
	if runtime.GC(); batch.Value() != nil {
		t.Error("the batch is still in memory")
	}
	consumer.SetCredit(Credit{Messages: 1})
	c.expect(consumer, "small")
}

func TestThrottleThenAdmitHoldASenderBack(t *testing.T) {
	n := startNode(t)
	c, blocker := n.connect(AutoAck), n.connect(AutoAck)
	q := queue("q")
	producer := c.sender(q)
	// A callback that blocks keeps every later answer of the partition from this node.
	blocked, gate := make(chan struct{}), make(chan struct{})
	release := sync.OnceFunc(func() { close(gate) })
	defer release()
	blocker.sender(q).Send(Send{Message: labelled(q, "")}, func(error) { close(blocked); <-gate })
	<-blocked

	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	m := labelled(q, "")
	m.Body = make([]byte, 1<<20)
	for sent := len(m.Body); sent <= stallBytes; sent += len(m.Body) {
		check(t, c.Admit(impatient))
		producer.Send(Send{Message: m}, nil)
		if paused := len(c.throttles) > 0; paused != (sent >= pauseBytes) {
			t.Fatalf("after %d bytes the client was told %v", sent, c.throttles)
		}
	}
	refused(t, c.Admit(impatient), context.Canceled)
	release()
	check(t, c.Admit(t.Context()))
	c.barrier()
	if !slices.Equal(c.throttles, []bool{true, false}) || c.pipe.backlog.bytes != 0 {
		t.Fatalf("the client was told %v, and %d bytes are still counted", c.throttles, c.pipe.backlog.bytes)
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
	n.connect(AutoAck).store(nil, messages...)
	consumer := c.consume(q)
	got := c.expect(consumer, "0 1 2 3 4")
	tx := c.begin()
	id := got[0].ID
	check(t, c.settle(Settlement{Tags: byID(consumer, id), Outcome: Accepted, Transaction: tx}))
	check(t, c.settle(Settlement{Tags: byID(consumer, id), Outcome: Accepted}))
	if found := consumer.Find(nil, []message.ID{id, id}, true); found[0] != got[0].tag || found[1] != got[2].tag {
		t.Fatalf("with those in transactions it finds %v", found)
	}
	check(t, consumer.Close(t.Context(), Seen{Exact: true, Tags: byID(consumer, id, id)}))
	tx.Rollback()
	c.barrier()
	c.expect(c.consume(q), "0*2 4")
	n.awaitDepth(q, 0, 4)
}

func (c *client) acceptLate(r received) error {
	return c.settle(Settlement{Tags: []Tag{{Receiver: r.tag.Receiver}}, IDs: []message.ID{r.ID}, Outcome: Accepted})
}

func TestLateAcknowledgementSparesAFirstDeliveryWithTheSameID(t *testing.T) {
	n := startNode(t)
	c := n.connect(ClientAck)
	q := queue("q")
	m := labelled(q, "twin")
	c.store(nil, m, m)
	first := c.expect(c.add(ReceiverOptions{Destination: q}, 1), "twin")
	second := c.expect(c.consume(q), "twin")
	c.acknowledge(nil, first)
	check(t, c.acceptLate(first[0]))
	c.acknowledge(nil, second)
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
		consumer := c.add(ReceiverOptions{Destination: q, Selector: "JMSCorrelationID = '" + selector + "'"}, 2)
		urgent := labelled(q, selector)
		urgent.Priority++
		c.send(nil, q, selector)
		last = c.receive(consumer, 1)
		c.store(nil, urgent)
		seen := c.receive(consumer, 1)
		check(t, consumer.Close(t.Context(), Seen{Tags: tags(seen)}))
		closing.Add(1)
		c.Settle(Settlement{Tags: tags(seen), Outcome: Accepted}, func(error) { closing.Done() })
	}
	for _, selector := range numbers(maxRetained + 3) {
		closeInDoubt(selector)
	}
	closing.Wait()
	check(t, c.acceptLate(last[0]))
	n.awaitDepth(q, maxRetained+2, 0)
	c.pipe.mu.Lock()
	defer c.pipe.mu.Unlock()
	if len(c.dispatcher.receivers) > maxRetained {
		t.Fatalf("%d closed consumers count against the connection's limit", len(c.dispatcher.receivers))
	}
}

func TestNoCallPanicsOnceTheConnectionIsOver(t *testing.T) {
	c := startNode(t).connect(Transacted)
	ctx, q := t.Context(), queue("q")
	tx, producer, consumer := c.begin(), c.sender(q), c.consume(q)
	c.startXA("x")
	c.Evict()
	unanswered := func(err error) { t.Errorf("a request was answered %v", err) }
	producer.Send(Send{Transaction: tx, Message: labelled(q, "")}, unanswered)
	for _, outcome := range []Outcome{Accepted, Failed, Expired} {
		c.Settle(Settlement{Tags: []Tag{{Receiver: consumer}}, Outcome: outcome}, unanswered)
	}
	c.Settle(Settlement{Tags: []Tag{{Receiver: consumer}}, IDs: []message.ID{{}}, Outcome: Accepted}, unanswered)
	consumer.SetCredit(Credit{Messages: 1})
	c.SetStarted(true)
	c.Resume()
	tx.Rollback()
	c.Abandon()
	second := func(_ any, err error) error { return err }
	for i, err := range []error{
		second(c.NewSession(AutoAck)), second(c.own.Begin()), second(c.XA().Start("y", false)), second(c.own.NewSender(ctx, q)),
		second(c.own.NewReceiver(ctx, ReceiverOptions{Destination: q}, c.deliver)),
		consumer.Close(ctx, Seen{}), c.own.Close(ctx), c.SetClientID(ctx, "me", false),
		c.Unsubscribe(ctx, "s"), tx.Check(), tx.Commit(ctx), c.XA().End(ctx, "x", false),
		c.XA().Commit(ctx, "x", true), c.XA().Rollback(ctx, "x"), c.Close(ctx),
	} {
		if !errors.Is(err, ErrUnknown) {
			t.Errorf("call %d gave %v", i, err)
		}
	}
}
