package partition

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quoratemq/quorate/fsm/compress"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

// The rules of each setting are tested in package state. These tests are of the leader's part.

var ordersAddress = state.Address{Destination: orders}

// set configures orders with some settings, each as "key=value", and the defaults for the rest.
func (n *node) set(changes ...string) {
	n.t.Helper()
	var values settings.Values
	for _, change := range changes {
		key, text, _ := strings.Cut(change, "=")
		n.check(values.Set(key, text))
	}
	version := n.p.Queries.Versions()[orders].Number + 1
	n.check(n.p.Operator.Configure(n.ctx, state.Configure{Destination: orders, Version: version, Settings: values.Over(settings.Default())}))
}

func (n *node) stats() DestinationStats {
	n.t.Helper()
	all, err := n.p.Queries.DestinationStats(StatsQuery{Address: ordersAddress})
	n.check(err)
	return all[0]
}

func (n *node) why(want ...Reason) {
	n.t.Helper()
	wait.For(n.t, "the reasons "+string(want[0]), func() bool { return slices.Equal(n.stats().Reasons, want) })
}

// quiet checks that the leader proposes nothing of its own between two commands.
func (n *node) quiet() {
	n.t.Helper()
	probe := &state.Probe{Target: state.Target{Destination: orders}}
	n.do(probe)
	wait.For(n.t, "the leader to rest", func() bool {
		n.p.machine.mu.Lock()
		defer n.p.machine.mu.Unlock()
		return len(n.p.machine.leader.dispatcher.dirty) == 0
	})
	before := n.entries()
	if n.do(probe); n.entries()-before > 2 {
		n.t.Fatalf("one command took %d entries", n.entries()-before)
	}
}

func sized(size int) func(int, *message.Message) {
	return func(_ int, m *message.Message) { m.BodyKind, m.Body = message.BytesBody, make([]byte, size) }
}

func TestPacedQueuesDeliverAsSoonAsTheyMay(t *testing.T) {
	for _, selector := range []string{"", "colour IS NULL"} {
		n := newNode(t)
		n.set("suspended=true")
		n.consume(1, selector, 100)
		n.send(0, 5, nil)
		n.why(ReasonSuspended)
		n.quiet()
		n.set("max_unacked=2")
		n.expect(1, "0", "1")
		n.why(ReasonMaxUnacked)
		n.quiet()
		n.settle(1, state.Consumed, 1, 1)
		n.expect(1, "2")
		n.set("in_order=true", "redelivery_delay=20ms")
		n.settle(1, state.Consumed, 2, 2)
		n.why(ReasonInOrder)
		n.settle(1, state.Failed, 3, 3)
		n.expect(1, "2")
		n.set("in_order=true", "redelivery_delay=1h")
		n.settle(1, state.Failed, 4, 4)
		n.why(ReasonDelayed)
		n.quiet()
	}
}

func TestInOrderHoldsBesideASelector(t *testing.T) {
	n := newNode(t)
	n.set("suspended=true")
	n.consume(1, "colour = 'red'", 100)
	n.consume(2, "", 100)
	n.send(0, 2, colour(func(number int) string { return []string{"blue", "red"}[number] }))
	n.set("in_order=true")
	n.until(func() bool { return len(n.received[1])+len(n.received[2]) > 0 })
	n.expect(2, "0")
}

func TestExclusiveConsumerIsFollowedByTheNext(t *testing.T) {
	n := newNode(t)
	n.set("dispatch=exclusive")
	n.consume(1, "", 3)
	n.consume(2, "", 100)
	for number := range 4 {
		n.send(number, 1, nil)
	}
	n.expect(1, "0", "1", "2")
	n.why(ReasonNoCredit)
	n.do(&state.CloseConsumer{Consumer: 1})
	n.expect(2, "3")
}

func TestOnlyPessimisticDetectionKeepsDuplicatesOffTheDisk(t *testing.T) {
	n := newNode(t)
	const size = 100_000
	for i, detection := range []string{"pessimistic", "optimistic"} {
		n.set("duplicate_key=JMSMessageID", "duplicate_detection="+detection)
		n.send(0, 1, nil)
		n.send(1, 1, sized(size))
		var last raft.Log
		n.check(n.p.config.Store.Log.GetLog(n.entries(), &last))
		if written := len(last.Data); (written < size) != (detection == "pessimistic") {
			t.Errorf("%s: a duplicate wrote %d bytes", detection, written)
		}
		if f := n.stats(); f.Ready != 1 || f.Totals.Duplicates != uint64(2*i+1) {
			t.Errorf("%s: %+v", detection, f)
		}
	}
}

func TestPessimisticDetectionForgetsWhileNothingIsLogged(t *testing.T) {
	n := newNode(t)
	n.set("duplicate_key=JMSMessageID", "duplicate_detection=pessimistic", "duplicate_window=20ms")
	n.send(0, 1, nil)
	lapsed := n.stats().LastEnqueued + 25
	wait.For(n.t, "the window to pass", func() bool { return time.Now().UnixMilli() > lapsed })
	if n.send(1, 1, nil); n.stats().Ready != 2 {
		t.Errorf("a message was dropped after its window: %+v", n.stats())
	}
}

func TestMaxInMemoryBoundsTheCache(t *testing.T) {
	n := newNode(t)
	const size, count = 100_000, 20
	cached := func(most int64) {
		t.Helper()
		if bodies := n.p.config.Store.CachedBytes() / size; bodies > most {
			t.Fatalf("%d bodies are cached, want at most %d", bodies, most)
		}
	}
	n.set("max_in_memory=3")
	for number := range count {
		n.send(number, 1, sized(size))
	}
	cached(3 + 1) // and the log's last entry, which Raft is about to read
	n.consume(1, "", count)
	n.until(func() bool { return len(n.received[1]) == count })
	cached(3 + 1)
}

func TestCacheFollowsTheLiveMessages(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	const size, count, left = 50_000, 20, 2
	for number := range count {
		n.send(number, 1, sized(size))
	}
	cached := n.p.config.Store.CachedBytes
	if cached() < count*size/2 {
		t.Fatalf("only %d bytes of a backlog are cached", cached())
	}
	n.consume(1, "", count)
	n.until(func() bool { return len(n.received[1]) == count })
	n.do(&state.Settle{Consumer: 1, Disposition: state.Consumed, Deliveries: []state.Range{{First: 1, Last: count - left}}})
	wait.For(n.t, "consumed bodies to leave the cache", func() bool { return cached() < (2*left+1)*size })
	if cached() < left*size {
		t.Errorf("only %d bytes are cached for %d messages", cached(), left)
	}
}

func TestIdleQueueReleasesItsCacheAndItsTransientMessages(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	const size = 100_000
	n.set("idle_timeout=1ms", "store_transient=false")
	n.consume(1, "", 0)
	n.send(0, 6, func(number int, m *message.Message) {
		sized(size)(number, m)
		m.Persistent, m.DeliveryTime = number%2 == 0, int64(number/4)*time.Now().Add(time.Hour).UnixMilli()
	})
	n.p.machine.mu.Lock()
	for id := range n.p.machine.state.Queues.Idle(time.Now().Add(time.Hour).UnixMilli()) {
		t.Errorf("queue %d is idle though it has a consumer", id)
	}
	n.p.machine.mu.Unlock()
	n.do(&state.CloseConsumer{Consumer: 1})
	wait.For(n.t, "the transient messages to go", func() bool { return n.stats().Totals.Dropped == 3 })
	wait.For(n.t, "the cache to be released", func() bool { return n.p.config.Store.CachedBytes() < size })
	n.consume(2, "", 10)
	n.expect(2, "0", "2")
}

func TestPackedBodiesAreSelectedBrowsedAndListedAsSent(t *testing.T) {
	n := newNode(t)
	body := bytes.Repeat([]byte("line "), 100_000)
	n.send(0, 2, func(number int, m *message.Message) {
		m.BodyKind, m.Body = message.TextBody, body
		m.Properties.Set("n", message.Int(int32(number)))
		compress.Pack(m)
	})
	if stored := n.stats().Bytes; stored > 2000 {
		t.Errorf("%d bytes are stored", stored)
	}
	list, err := n.p.Queries.List(Listing{Address: ordersAddress, Selector: "n = 1", BodyBytes: 7})
	n.check(err)
	var m message.Message
	if n.check(m.Decode(list.Items[0].Data)); len(list.Items) != 1 || string(m.Body) != "line li" || list.Items[0].BodySize != len(body) {
		t.Errorf("listed %+v", list)
	}
	page, err := n.p.Queries.Browse(Query{Queue: orders.Name, From: list.Items[0].SortKey})
	n.check(err)
	if n.check(m.Decode(page.Items[0].Data)); m.Packed || !bytes.Equal(m.Body, body) {
		t.Errorf("browsed %d bytes", len(m.Body))
	}
	n.consume(1, "n = 1", 1)
	n.expect(1, "1")
}

func TestReasonsAndTheStallSignal(t *testing.T) {
	n := newNode(t)
	stalledLater := func(want bool) {
		t.Helper()
		n.p.machine.mu.Lock()
		f := n.p.machine.leader.stats(1, time.Now().Add(StallTime).UnixMilli())
		n.p.machine.mu.Unlock()
		if f.Stalled != want {
			t.Fatalf("stalled is %t with %v", f.Stalled, f.Reasons)
		}
	}
	n.set()
	n.why(ReasonEmpty, ReasonNoConsumer)
	n.send(0, 2, func(_ int, m *message.Message) { m.Properties.Set("JMSXGroupID", message.String("g")) })
	n.why(ReasonNoConsumer)
	stalledLater(false)

	// A consumer whose credit never reaches the leader.
	n.do(&state.Consume{Consumer: 1, Queue: orders.Name})
	n.why(ReasonNoCredit)
	stalledLater(true)

	n.consume(2, "colour = 'red'", 5)
	n.why(ReasonNoMatch)
	stalledLater(false)
	n.credit(1, 1)
	n.expect(1, "0")
	n.consume(3, "", 7)
	n.why(ReasonBusyGroup)
	stalledLater(false)

	if f := n.stats(); f.Consumers != 3 || f.Receivers != 2 || f.Oldest == 0 || f.LastDelivered < f.LastEnqueued {
		t.Errorf("%+v", f)
	}
	all, err := n.p.Queries.Subscribers(ordersAddress)
	if n.check(err); len(all) != 3 || all[0].Held != 1 || all[0].Credit != 0 || all[1].Selector == "" || all[2].Credit != 7 || all[2].Node != "a" {
		t.Errorf("%+v", all)
	}
}
