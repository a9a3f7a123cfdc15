package state

import (
	"bytes"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/selector"
	"github.com/quoratemq/quorate/fsm/settings"
)

// crowds are ways for many subscriptions to differ. Only number 7 gets seventh's message.
var crowds = map[string]struct{ topic, selector string }{
	"exact":             {"t.n%d.x", ""},
	"wildcard":          {"t.n%d.*", ""},
	"open wildcard":     {"**.n%d>", ""},
	"string":            {"t.n7.x", "name = 'n%d'"},
	"number":            {"t.n7.x", "id = %d"},
	"list":              {"t.n7.x", "name IN ('n%d', 'other')"},
	"conjunction":       {"t.n7.x", "region = 'eu' AND id = %d AND id > 0"},
	"wildcard selector": {"t.>", "id = %d"},
}

func seventh() *Send {
	m := message.Message{Destination: topicNamed("t.n7.x"), BodyKind: message.BytesBody}
	m.Properties.Set("name", message.String("n7"))
	m.Properties.Set("id", message.Int(7))
	m.Properties.Set("region", message.String("eu"))
	return &Send{Destination: m.Destination, Data: m.Append(nil)}
}

func crowd(n int, topic, selector string) []Command {
	return series(n, func(i uint64) Command {
		number := strings.NewReplacer("%d", fmt.Sprint(i))
		return &Subscribe{Consumer: 10 + i, Subscription: Subscription{Topic: number.Replace(topic), Selector: number.Replace(selector)}}
	})
}

func TestCostOfAPublishFollowsItsMatches(t *testing.T) {
	for name, c := range crowds {
		var few, many Forecast
		for n, f := range map[int]*Forecast{10: &few, 2000: &many} {
			b := newBulk(t)
			b.want(OK, crowd(n, c.topic, c.selector)...)
			restored := checkRestores(t, b.State)
			restored.Forecast(f, 1, AppendCommand(nil, 1, seventh()), noLimit)
			b.want(OK, seventh())
			if messages, _ := b.Usage(); messages != 1 || len(f.Fed) != 1 || b.Queues.byID[f.Fed[0]].depth != 1 {
				t.Errorf("%s: %d of %d subscriptions got it, and %v were expected to", name, messages, n, f.Fed)
			}
		}
		if many.Cost() != few.Cost() {
			t.Errorf("%s: it costs %v among many subscriptions, and %v among few", name, many.Cost(), few.Cost())
		}
	}
}

func TestCostlySubscriberIsRefusedAndNotItsNeighbours(t *testing.T) {
	costly := "text IS NULL AND (" + strings.Repeat("text LIKE '%a' OR ", 250) + "FALSE)"
	for _, topic := range []string{"t.n7.x", "t.>"} {
		b := newBulk(t)
		b.want(TooManySelectors, crowd(100, topic, costly)...)
		subscribe := func(consumer uint64, selector string) Command {
			return &Subscribe{Consumer: consumer, Subscription: Subscription{Topic: topic, Selector: selector}}
		}
		b.want(OK, subscribe(200, "name LIKE '%7%'"))
		if restored := checkRestores(t, b.State); restored.Queues.topics.wildcardLoad != b.Queues.topics.wildcardLoad {
			t.Error("a restored replica has another load")
		}
		b.want(OK, &CloseConsumer{Consumer: 10}, subscribe(201, costly))
		b.want(TooManySelectors, subscribe(202, costly))

		// Version 1 refused none, so those may be far beyond the limit.
		b.format = format.V1
		b.want(OK, series(200, func(i uint64) Command { return subscribe(300+i, costly) })...)
		b.format = format.Latest
		b.want(OK, subscribe(600, ""))
		b.want(OK, subscribe(601, "id = 7"))
		forecast := func(length int, subscription string) (f Forecast) {
			m := message.Message{Destination: topicNamed("t.n7.x"), BodyKind: message.BytesBody}
			m.Properties.Set("text", message.String(strings.Repeat("x", length)))
			send := &Send{Destination: m.Destination, Data: m.Append(nil)}
			if subscription != "" {
				send.Forward = Forward{Position: 1, Subscription: subscription}
			}
			b.Forecast(&f, 1, AppendCommand(nil, 1, send), noLimit)
			return f
		}
		if f := forecast(selector.UsualLength, ""); f.TooCostly || f.Matching < MaxSurplusCost {
			t.Errorf("a usual message costs %v, and is refused: %v", f.Matching, f.TooCostly)
		}
		if !forecast(60_000, "").TooCostly || forecast(60_000, "one").TooCostly {
			t.Error("a long property is to be refused only where selectors test it")
		}
	}
}

func TestCapacityCheckDoesNotPassEverySubscription(t *testing.T) {
	b := newBulk(t)
	b.want(OK, crowd(1000, "t.n7.x", "id = %d")...)
	set := b.Queues.topics.byName["t.n7.x"]
	visits := func() (n int) {
		set.allTake(func(q *queue) bool { n++; return q.depth == 0 })
		return n
	}
	if b.want(OK, seventh()); visits() > 0 {
		t.Error("it looks at subscriptions that cannot block")
	}
	blocking := *defaultPolicy
	blocking.WhenFull, blocking.MaxDepth = settings.Block, 1
	for q := range set.queues.All() {
		q.policy = &blocking
	}
	if _, fits := (&CheckCapacity{Destination: topicNamed("t.n7.x"), Messages: 1}).Fits(b.State, 0, 0); fits || visits() != 1 {
		t.Error("it does not find the full one at once")
	}
}

func checkRestores(t *testing.T, s *State) *State {
	var saved bytes.Buffer
	if err := s.Snapshot().Write(&saved); err != nil {
		t.Fatal(err)
	}
	restored, err := Restore(&saved)
	if err != nil {
		t.Fatal(err)
	}
	return restored
}

func TestTransactionCannotStageTooManyCopies(t *testing.T) {
	const subscriptions = 1000
	b := newBulk(t)
	b.want(OK, crowd(subscriptions, "t.>", "")...)
	send := seventh()
	send.Transaction = 5
	b.want(OK, send)
	var f Forecast
	if b.Forecast(&f, 1, AppendCommand(nil, 1, &Commit{Serial: 5}), noLimit); f.Cost() != subscriptions*copyCost || f.Topic != "t.>" {
		t.Errorf("the commit is to cost %v of %q", f.Cost(), f.Topic)
	}
	// Auditing a million real copies would take too long.
	conn := b.Clients.byID[1].conn
	tx, staged := conn.open[5], conn.open[5].sends
	tx.sends = make([]queuedRecord, MaxStagedCopies-subscriptions+1)
	if status := send.store(b.State, invocation{conn: conn}, nil); status != TooCostly {
		t.Fatalf("got %s", status)
	}
	tx.sends = staged
	if cause := b.run(&Commit{Serial: 5}).Cause(); cause != TooCostly {
		t.Errorf("the commit gives %s", cause)
	}
}

func BenchmarkPublishAmong10000(b *testing.B) {
	all := maps.Clone(crowds)
	all["like"] = struct{ topic, selector string }{"t.n7.x", "name LIKE '_%d'"}
	all["range"] = struct{ topic, selector string }{"t.n7.x", "id BETWEEN %d AND %d"}
	for name, c := range all {
		b.Run(name, func(b *testing.B) {
			s := New()
			s.Clients.openSession(1, "node")
			call := invocation{session: s.Clients.sessions[1], handle: 1}
			s.execute(&Connect{Connection: 1, Epoch: 1}, call)
			call.conn = call.session.connections[1]
			for _, subscribe := range crowd(10_000, c.topic, c.selector) {
				s.execute(subscribe, call)
			}
			var f Forecast
			send := seventh()
			s.Forecast(&f, 1, AppendCommand(nil, 1, send), noLimit)
			for b.Loop() {
				s.execute(send, call)
			}
			b.ReportMetric(float64(f.Cost()), "forecast-ns")
		})
	}
}
