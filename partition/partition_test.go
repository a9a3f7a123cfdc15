package partition

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition/consensus"
	"github.com/quoratemq/quorate/storage"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var orders = message.Destination{Kind: message.Queue, Name: "orders"}

// node drives a one-replica partition through a stream, as a route.Session would.
// Replication, elections and leases are tested in package route.
type node struct {
	t      testing.TB
	ctx    context.Context
	p      *Partition
	stream *Stream

	sent, confirmed uint64
	received        map[uint64][]string // each consumer's correlation IDs
}

func newNode(t testing.TB) *node { return newNodeSnapshotting(t, 0) }

func newNodeSnapshotting(t testing.TB, snapshotBytes int64) *node {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(cancel)
	n := &node{t: t, ctx: ctx, received: map[uint64][]string{}}
	store, err := storage.OpenReplica(t.TempDir(), storage.Options{})
	n.check(err)
	t.Cleanup(func() { _ = store.Close() })
	n.check(consensus.Bootstrap(consensus.Stores{Log: store.Log, Stable: store.Stable, Snapshots: store.Snapshots}, "a", []string{"a"}))
	n.p, err = Open(Config{
		ID: 1, Self: "a", Store: store, SessionLease: time.Hour, SnapshotBytes: snapshotBytes,
		Dial: func(context.Context, string) (net.Conn, error) { return nil, errors.New("no peers") },
	})
	n.check(err)
	t.Cleanup(func() { _ = n.p.Close() })
	n.p.Group().Campaign()
	wait.For(t, "a leader", func() bool {
		n.stream, err = n.p.Attach(ctx, Attachment{Node: "a"})
		return !errors.Is(err, ErrNotLeader)
	})
	n.check(err)
	n.do(&state.Connect{Connection: 1, Epoch: 1})
	return n
}

func (n *node) check(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

func (n *node) submit(commands [][]byte) {
	n.t.Helper()
	n.check(n.stream.Submit(Request{First: n.sent + 1, Confirmed: n.confirmed, Commands: commands}))
	n.sent += uint64(len(commands))
	n.until(func() bool { return n.confirmed == n.sent })
}

func (n *node) do(command state.Command) {
	n.t.Helper()
	n.submit([][]byte{state.AppendCommand(nil, 1, command)})
}

func (n *node) until(done func() bool) {
	n.t.Helper()
	for !done() {
		events, err := n.stream.Next(n.ctx, nil)
		n.check(err)
		for _, e := range events {
			if e.Kind == DeliveryEvent {
				var m message.Message
				if e.Data == nil { // its first part has the head
					n.check(n.p.ReadPart(n.stream.Session(), e.Body, 0, func(part []byte) error { e.Data = part; return nil }))
				}
				n.check(m.Decode(e.Data))
				n.received[e.Consumer] = append(n.received[e.Consumer], m.CorrelationID)
			} else if e.Kind != ResultEvent {
				continue
			} else if n.confirmed = e.Sequence; e.Result.Status != state.OK {
				n.t.Fatalf("command %d gave %v", e.Sequence, e.Result.Status)
			}
		}
	}
}

// send stores count messages, numbered from first, after edit has had its say.
func (n *node) send(first, count int, edit func(number int, m *message.Message)) {
	n.t.Helper()
	var commands [][]byte
	for number := first; number < first+count; number++ {
		m := &message.Message{Destination: orders, Priority: 4, CorrelationID: strconv.Itoa(number), BodyKind: message.NoBody}
		if edit != nil {
			edit(number, m)
		}
		if commands = state.AppendSend(commands, 1, state.Send{Destination: orders}, m); len(commands) == 10_000 {
			n.submit(commands)
			commands = nil
		}
	}
	n.submit(commands)
}

func (n *node) consume(id uint64, selector string, credit uint64) {
	n.t.Helper()
	n.do(&state.Consume{Consumer: id, Queue: orders.Name, Selector: selector})
	n.credit(id, credit)
}

func (n *node) credit(id, upTo uint64) {
	n.t.Helper()
	n.check(n.stream.Submit(Request{Credits: []ConsumerPosition{{Consumer: id, Position: state.Position{Number: upTo, Bytes: 1 << 60}}}}))
}

func (n *node) expect(consumer uint64, want ...string) {
	n.t.Helper()
	n.until(func() bool { return len(n.received[consumer]) >= len(want) })
	if got := n.received[consumer]; !slices.Equal(got, want) {
		n.t.Fatalf("consumer %d got %v, want %v", consumer, got, want)
	}
	n.received[consumer] = nil
}

func (n *node) settle(consumer uint64, how state.Disposition, first, last uint64) {
	n.t.Helper()
	n.do(&state.Settle{Consumer: consumer, Disposition: how, Deliveries: []state.Range{{First: first, Last: last}}})
}

func (n *node) entries() uint64 { return n.p.Group().Status().LastIndex }

func colour(pick func(number int) string) func(int, *message.Message) {
	return func(number int, m *message.Message) { m.Properties.Set("colour", message.String(pick(number))) }
}

func TestWaitingConsumerIsServedByTheSameEntry(t *testing.T) {
	n := newNode(t)
	n.consume(1, "", 10)
	before := n.entries()
	n.send(0, 3, nil)
	n.expect(1, "0", "1", "2")
	if used := n.entries() - before; used != 1 {
		t.Errorf("three sends and their deliveries took %d entries", used)
	}
}

func TestEntriesAreCutNearTheirLimit(t *testing.T) {
	n := newNode(t)
	before := n.entries()
	n.send(0, 3000, func(_ int, m *message.Message) { m.BodyKind, m.Body = message.BytesBody, make([]byte, 1000) })
	if used := n.entries() - before; used != 7 && used != 8 {
		t.Errorf("3.2 MB of commands took %d entries, want 7 of 512 KiB, or 8 if the first of two rounds ends within one", used)
	}
}

func TestConsumersTakeTurns(t *testing.T) {
	n := newNode(t)
	for id := uint64(1); id <= 3; id++ {
		n.consume(id, "", 100)
	}
	// The rotation carries over from one round to the next, whatever their sizes.
	n.send(0, 1, nil)
	n.send(1, 4, nil)
	n.send(5, 1, nil)
	n.expect(1, "0", "3")
	n.expect(2, "1", "4")
	n.expect(3, "2", "5")
}

func TestDelayAndExpiryNeedNoTraffic(t *testing.T) {
	n := newNode(t)
	due := time.Now().Add(200 * time.Millisecond).UnixMilli()
	n.send(0, 1, func(_ int, m *message.Message) { m.Expiration = due - 100 })
	n.send(1, 1, func(_ int, m *message.Message) { m.DeliveryTime = due })
	n.consume(1, "JMSCorrelationID = '1'", 10)
	n.expect(1, "1")
	if now := time.Now().UnixMilli(); now < due {
		t.Errorf("it came %d ms early", due-now)
	}
	if q := n.p.Queries.Stats().Queues[0]; q.Totals.Expired != 1 || q.Ready != 0 {
		t.Errorf("the queue is %+v, want the first message expired", q)
	}
}

func TestSelectorsKeepQueueOrder(t *testing.T) {
	n := newNode(t)
	n.send(0, 8, func(number int, m *message.Message) {
		m.Properties.Set("colour", message.String([]string{"red", "blue"}[number%2]))
		m.Priority = uint8(number / 4)
	})
	n.consume(1, "colour = 'red'", 3)
	n.expect(1, "4", "6", "0")
	// A return lands behind the cursor, and a new message ahead of a lower priority.
	n.settle(1, state.Failed, 1, 1)
	n.send(8, 1, colour(func(int) string { return "red" }))
	n.credit(1, 10)
	n.expect(1, "8", "4", "2")
	n.consume(2, "colour = 'blue'", 10)
	n.expect(2, "5", "7", "1", "3")
}

func TestBusyGroupsDoNotSpin(t *testing.T) {
	for _, selector := range []string{"", "JMSXGroupID IS NOT NULL"} {
		n := newNode(t)
		n.consume(1, selector, 1)
		n.send(0, 4, func(number int, m *message.Message) {
			m.Properties.Set("JMSXGroupID", message.String([]string{"a", "a", "b", "a"}[number]))
		})
		n.expect(1, "0")
		n.consume(2, selector, 10)
		n.expect(2, "2")

		// The second consumer has credit and two messages are ready, but neither may go to it.
		n.do(&state.Release{})
		n.do(&state.Release{})
		n.p.machine.mu.Lock()
		dirty := len(n.p.machine.leader.dispatcher.dirty)
		n.p.machine.mu.Unlock()
		if dirty > 0 || len(n.received[2]) > 0 {
			t.Fatalf("selector %q: %d queues are still being dispatched, and the second consumer got %v", selector, dirty, n.received[2])
		}
		n.settle(1, state.Consumed, 1, 1)
		n.expect(2, "1", "3")
	}
}

func (n *node) examined(consumer uint64) int {
	n.p.machine.mu.Lock()
	defer n.p.machine.mu.Unlock()
	return n.p.machine.leader.dispatcher.receivers[state.ConsumerKey{Session: n.stream.Session(), ID: consumer}].search.examined
}

func TestSelectorReadsABacklogOnce(t *testing.T) {
	const backlog = 100_000
	n := newNode(t)
	n.send(0, backlog, colour(func(int) string { return "grey" }))
	n.send(backlog, 1, colour(func(int) string { return "red" }))
	n.consume(1, "colour = 'red'", 1000)

	// Another consumer is served in the middle of the search.
	n.consume(2, "", 1)
	n.expect(2, "0")
	if seen := n.examined(1); seen == 0 || seen >= backlog {
		t.Fatalf("the search had read %d messages when the other consumer was served", seen)
	}
	n.expect(1, strconv.Itoa(backlog))

	for i := 1; i <= 20; i++ {
		n.settle(2, state.Failed, uint64(i), uint64(i))
		n.credit(2, uint64(i+1))
		n.expect(2, "0")
		n.send(backlog+i, 1, colour(func(int) string { return "red" }))
		n.expect(1, strconv.Itoa(backlog+i))
	}
	if seen := n.examined(1); seen > backlog+50 {
		t.Errorf("21 deliveries read %d messages of a backlog of %d", seen, backlog)
	}
}

// BenchmarkMatchBehindAMillion reports how long the first match takes, and the longest that other commands wait meanwhile.
func BenchmarkMatchBehindAMillion(b *testing.B) {
	const backlog = 1_000_000
	n := newNode(b)
	n.send(0, backlog, colour(func(int) string { return "grey" }))
	n.send(backlog, 1, colour(func(int) string { return "red" }))
	var waits []time.Duration
	id := uint64(0)
	for b.Loop() {
		id++
		n.consume(id, "colour = 'red'", 1)
		for len(n.received[id]) == 0 {
			start := time.Now()
			n.do(&state.Release{})
			waits = append(waits, time.Since(start))
		}
		n.settle(id, state.Unseen, 1, 1)
	}
	slices.Sort(waits)
	b.ReportMetric(waits[len(waits)/2].Seconds()*1000, "ms-median-wait")
	b.ReportMetric(waits[len(waits)-1].Seconds()*1000, "ms-longest-wait")
}

func TestBrowsePages(t *testing.T) {
	n := newNode(t)
	const total = 2*MaxPageItems + 10
	n.send(0, total, colour(func(number int) string { return fmt.Sprint("c", number%2) }))
	n.consume(1, "", 3)
	n.expect(1, "0", "1", "2")
	n.settle(1, state.Consumed, 1, 1)
	var keys []state.SortKey
	for q, more := (Query{Queue: orders.Name, Selector: "colour = 'c0'"}), true; more; {
		page, err := n.p.Queries.Browse(q)
		n.check(err)
		for _, item := range page.Items {
			keys = append(keys, item.SortKey)
		}
		q.From, more = page.Next, page.More
	}
	if len(keys) != total/2-1 || !slices.IsSorted(keys) {
		t.Fatalf("listed %d messages, want %d in order", len(keys), total/2-1)
	}
	page, err := n.p.Queries.Browse(Query{Queue: orders.Name, From: keys[0]})
	n.check(err)
	var m message.Message
	if n.check(m.Decode(page.Items[0].Data)); m.CorrelationID != "2" {
		t.Errorf("the first is message %s, want the held one, 2", m.CorrelationID)
	}
}

func TestStreamRefusesWhatWouldStopTheReplicas(t *testing.T) {
	n := newNode(t)
	for what, request := range map[string]Request{
		"a large command": {First: n.sent + 1, Commands: [][]byte{append([]byte{1}, make([]byte, MaxCommandSize)...)}},
		"a later version": {Version: format.Latest + 1},
	} {
		if n.stream.Submit(request) == nil {
			t.Errorf("%s was accepted", what)
		}
	}
	whole := state.AppendCommand(nil, 2, &state.Connect{Connection: 2, Epoch: 1})
	for _, command := range [][]byte{{}, {200, 2}, whole[:len(whole)-1], append(whole, 0)} {
		n.sent++
		n.check(n.stream.Submit(Request{First: n.sent, Commands: [][]byte{command}}))
		events, err := n.stream.Next(n.ctx, nil)
		if n.check(err); len(events) != 1 || events[0].Sequence != n.sent || events[0].Result.Status != state.Malformed {
			t.Errorf("the command %x gave %+v", command, events)
		}
	}
	if err := n.p.Operator.Reset(n.ctx, state.Reset{}); !errors.Is(err, ErrInvalid) {
		t.Errorf("an operation without a destination gave %v", err)
	}
	n.send(0, 1, nil)
	n.check(n.p.Err())
}

func TestUnreadableEntryStopsTheReplica(t *testing.T) {
	n := newNode(t)
	n.p.machine.Apply(99, []byte{200})
	select {
	case <-n.p.Failed():
	case <-n.ctx.Done():
		t.Fatal("the replica went on")
	}
	if _, err := n.p.machine.Snapshot(); err == nil || n.p.Err() == nil {
		t.Error("a replica that skipped an entry must not snapshot")
	}
}
