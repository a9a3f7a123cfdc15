package partition

import (
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/quoratemq/quorate/fsm/compress"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

var archive = message.Destination{Kind: message.Queue, Name: "archive"}

// list follows a listing to its end, and returns the correlation IDs.
func (n *node) list(q Listing) (ids []string) {
	n.t.Helper()
	for more := true; more; {
		page, err := n.p.Queries.List(q)
		if n.check(err); q.Limit > 0 && len(page.Items) > q.Limit {
			n.t.Fatalf("a page has %d items", len(page.Items))
		}
		for _, item := range page.Items {
			var m message.Message
			n.check(m.Decode(item.Data))
			ids = append(ids, m.CorrelationID)
		}
		q.From, more = page.Next, page.More
	}
	return ids
}

// runJob runs a job to its end, and calls between after each step.
func (n *node) runJob(s JobStep, between func()) (total int) {
	n.t.Helper()
	for more := true; more; between() {
		done, err := n.p.Operator.RunJobStep(n.ctx, s)
		if n.check(err); done.Count > MaxPageItems {
			n.t.Fatalf("one step took %d messages", done.Count)
		}
		s.From, more, total = done.Next, done.More, total+done.Count
	}
	return total
}

// numbered gives each message its number, and delays those from one on.
func numbered(delayedFrom int) func(int, *message.Message) {
	later := time.Now().Add(time.Hour).UnixMilli()
	return func(number int, m *message.Message) {
		if m.Properties.Set("n", message.Int(int32(number))); number >= delayedFrom {
			m.DeliveryTime = later
		}
	}
}

func TestBacklogIsListedAndPurgedInSteps(t *testing.T) {
	n := newNode(t)
	const ready = 2*MaxPageItems + 10
	n.send(0, ready+3, numbered(ready))
	n.consume(1, "", 3)
	n.expect(1, "0", "1", "2")
	for phase, want := range [][]string{
		state.PhaseReady:     {"3", strconv.Itoa(ready - 1)},
		state.PhaseScheduled: {strconv.Itoa(ready), strconv.Itoa(ready + 1), strconv.Itoa(ready + 2)},
		state.PhaseHeld:      {"0", "1", "2"},
	} {
		q := Listing{Address: ordersAddress, Phase: state.Phase(phase), Selector: "n < 4 OR n >= " + strconv.Itoa(ready-1), Limit: 2}
		if got := n.list(q); !slices.Equal(got, want) {
			t.Errorf("phase %d lists %v, want %v", phase, got, want)
		}
	}

	done, err := n.p.Operator.RunJobStep(n.ctx, JobStep{Address: ordersAddress, Action: Purge, Limit: 1})
	if n.check(err); done.Count != 1 || !done.More {
		t.Errorf("a limit of one: %+v", done)
	}
	if got := n.runJob(JobStep{Address: ordersAddress, Action: Purge, Selector: "n < 10 OR n > " + strconv.Itoa(ready+1)}, func() {}); got != 8 {
		t.Errorf("the selector purged %d", got)
	}
	// A job ends though messages keep coming, and spares those that come once it has begun on the ready ones.
	arrivals := 0
	n.runJob(JobStep{Address: ordersAddress, Action: Purge}, func() {
		n.send(-1, 1, nil)
		arrivals++
	})
	if f := n.stats(); f.Ready != arrivals-1 || f.Held != 3 || f.Scheduled != 0 || f.Totals.Purged != ready+1 {
		t.Errorf("after %d arrivals: %+v", arrivals, f)
	}
}

func TestListingUnpacksABoundedAmount(t *testing.T) {
	n := newNode(t)
	packed := message.Message{Body: make([]byte, scanBytes/2)}
	compress.Pack(&packed)
	n.send(0, 3, func(_ int, m *message.Message) { m.BodyKind, m.Body, m.Packed = message.BytesBody, packed.Body, true })
	page, err := n.p.Queries.List(Listing{Address: ordersAddress, BodyBytes: 1})
	if n.check(err); len(page.Items) != 2 || !page.More {
		t.Errorf("one page unpacked %d bodies", len(page.Items))
	}
}

func TestMoveWaitsForItsTarget(t *testing.T) {
	n := newNode(t)
	n.send(0, maxWaiting+5, nil)
	s := JobStep{Address: ordersAddress, Action: Move, Target: archive}
	step := func() JobStepResult {
		done, err := n.p.Operator.RunJobStep(n.ctx, s)
		n.check(err)
		s.From = done.Next
		return done
	}
	step()
	step()
	if done := step(); !done.Waiting || !done.More || n.stats().Ready != 5 {
		t.Fatalf("nothing was carried, and yet: %+v", done)
	}
	n.p.machine.leader.Forwarded(state.Route{Address: state.Address{Destination: archive}}, maxWaiting)
	wait.For(n.t, "the rest to move", func() bool { return !step().More })
	if transits, err := n.p.Queries.Transits(); err != nil || len(transits) != 1 || transits[0].Entries != 5 {
		t.Errorf("%+v, %v", transits, err)
	}
}

func TestJobCoversEverySubscriptionOfATopic(t *testing.T) {
	n := newNode(t)
	topic := message.Destination{Kind: message.Topic, Name: "prices"}
	for id, key := range []string{"a", "b", "c"} {
		n.do(&state.Subscribe{Consumer: uint64(id + 1), Subscription: state.Subscription{Key: key, Topic: topic.Name, Durable: true}})
	}
	n.submit(state.AppendSend(nil, 1, state.Send{Destination: topic}, &message.Message{Destination: topic}))
	one := state.Address{Destination: topic, Subscription: "b"}
	if got := n.runJob(JobStep{Address: one, Action: Purge}, func() {}); got != 1 {
		t.Errorf("purged %d from one subscription", got)
	}
	if got := n.runJob(JobStep{Address: state.Address{Destination: topic}, Action: Purge}, func() {}); got != 2 {
		t.Errorf("purged %d from the others", got)
	}
	if err := n.p.Operator.Unsubscribe(n.ctx, "b"); !errors.Is(err, ErrInUse) {
		t.Errorf("unsubscribing under a consumer: %v", err)
	}
	n.do(&state.CloseConsumer{Consumer: 2})
	n.check(n.p.Operator.Unsubscribe(n.ctx, "b"))
	if _, err := n.p.Queries.List(Listing{Address: one}); !errors.Is(err, ErrNoSubscription) {
		t.Errorf("listing it afterwards: %v", err)
	}
}

func TestRefusedDeleteTakesNothing(t *testing.T) {
	n := newNode(t)
	n.set()
	n.send(0, MaxPageItems+1, nil)
	n.do(&state.Send{Destination: orders, Transaction: 7})
	n.do(&state.Prepare{Serial: 7})
	for want, d := range map[error]state.Delete{
		ErrStale:    {Destination: orders, Version: 1},
		ErrNotEmpty: {Destination: orders, Version: 2, IfEmpty: true},
		ErrPrepared: {Destination: orders, Version: 2},
	} {
		if err := n.p.Operator.Delete(n.ctx, d); !errors.Is(err, want) || n.stats().Ready != MaxPageItems+1 {
			t.Errorf("got %v, want %v, and left %+v", err, want, n.stats())
		}
	}
	n.do(&state.Finish{Tx: state.TxID{Connection: 1, Serial: 7}, Acks: state.Consumed})
	n.check(n.p.Operator.Delete(n.ctx, state.Delete{Destination: orders, Version: 2}))
	if all, err := n.p.Queries.DestinationStats(StatsQuery{}); err != nil || len(all) > 0 || !n.p.Queries.Versions()[orders].Deleted {
		t.Errorf("it left %+v, %v", all, err)
	}
	wait.For(n.t, "the backlog to go without further traffic", func() bool {
		n.p.machine.mu.Lock()
		defer n.p.machine.mu.Unlock()
		left, _ := n.p.machine.state.Usage()
		return left == 0
	})
}

func TestBadRequestsAreRefused(t *testing.T) {
	n := newNode(t)
	topic := message.Destination{Kind: message.Topic, Name: "t"}
	for _, s := range []JobStep{
		{Action: Purge},
		{Address: ordersAddress},
		{Address: ordersAddress, Action: Purge, Selector: "n >"},
		{Address: ordersAddress, Action: Move},
		{Address: ordersAddress, Action: Move, Target: orders},
		{Address: ordersAddress, Action: Move, Target: topic},
	} {
		if _, err := n.p.Operator.RunJobStep(n.ctx, s); !errors.Is(err, ErrInvalid) {
			t.Errorf("%+v: %v", s, err)
		}
	}
	if _, err := n.p.Queries.List(Listing{Address: state.Address{Destination: topic}}); !errors.Is(err, ErrInvalid) {
		t.Errorf("listing a topic: %v", err)
	}
	n.check(n.p.Close())
	if err := n.p.Operator.Reset(n.ctx, state.Reset{Address: ordersAddress}); !errors.Is(err, ErrNotLeader) {
		t.Errorf("an operation without a leader: %v", err)
	}
}

// BenchmarkPurgeOfAMillion also reports the longest that another queue's send waited meanwhile.
func BenchmarkPurgeOfAMillion(b *testing.B) {
	n := newNode(b)
	var longest time.Duration
	for b.Loop() {
		b.StopTimer()
		n.send(0, 1_000_000, nil)
		b.StartTimer()
		done := make(chan error, 1)
		go func() {
			var err error
			for done := (JobStepResult{More: true}); done.More && err == nil; {
				done, err = n.p.Operator.RunJobStep(n.ctx, JobStep{Address: ordersAddress, Action: Purge, From: done.Next})
			}
			done <- err
		}()
		for len(done) == 0 {
			began := time.Now()
			n.do(&state.Send{Destination: archive})
			longest = max(longest, time.Since(began))
		}
		n.check(<-done)
	}
	b.ReportMetric(float64(longest.Microseconds())/1000, "longest-ms")
}

// BenchmarkListPage takes a page from the middle of a queue. What it allocates does not depend on the depth.
func BenchmarkListPage(b *testing.B) {
	n, sent := newNode(b), 0
	for _, depth := range []int{1000, 1_000_000} {
		b.Run("depth="+strconv.Itoa(depth), func(b *testing.B) {
			n.send(sent, depth-sent, nil)
			sent = depth
			first, err := n.p.Queries.List(Listing{Address: ordersAddress, Limit: 1})
			n.check(err)
			q := Listing{Address: ordersAddress, From: state.Cursor{SortKey: first.Items[0].SortKey + state.SortKey(depth/2)}, Limit: 100, BodyBytes: 100}
			b.ReportAllocs()
			for b.Loop() {
				if page, err := n.p.Queries.List(q); err != nil || len(page.Items) != q.Limit {
					b.Fatalf("%d items, %v", len(page.Items), err)
				}
			}
		})
	}
}
