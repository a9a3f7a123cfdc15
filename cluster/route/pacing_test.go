package route

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition"
)

var prices = message.Destination{Kind: message.Topic, Name: "prices"}

// slowSelector is estimated at a millisecond for a message of publish, and yet takes no time.
var slowSelector = "text IS NULL AND (" + strings.Repeat("text LIKE '%a' OR ", 250) + "FALSE)"

func (c *client) publish(label string, length int, transaction uint64, done func(state.Result)) {
	m := &message.Message{Destination: prices, CorrelationID: label, BodyKind: message.BytesBody}
	m.Properties.Set("text", message.String(strings.Repeat("x", length)))
	if send := (state.Send{Destination: prices, Transaction: transaction}); c.ch.SubmitSend(done, &send, m) == 0 {
		c.ch.SubmitEncoded(done, c.ch.EncodeSend(nil, send, m)...)
	}
}

func (c *client) subscribe(consumer uint64, selector string) {
	c.call(&state.Subscribe{Consumer: consumer, Subscription: state.Subscription{Topic: prices.Name, Selector: selector}})
}

func TestPacedSendsKeepTheirOrderThroughAnElection(t *testing.T) {
	const each = 100
	r := newRig(t, partition.Config{})
	sessions := []*Session{r.open("a"), r.open("b"), r.open("outsider")}
	reader := connect(t, sessions[0], 100)
	reader.subscribe(1, slowSelector)
	reader.subscribe(2, "")
	var mu sync.Mutex
	got, results := map[string][]int{}, map[string][]int{}
	reader.ch.Listen(2, func(e partition.Event) {
		var m message.Message
		if e.Kind == partition.DeliveryEvent && m.Decode(e.Data) == nil {
			mu.Lock()
			defer mu.Unlock()
			producer, number, _ := strings.Cut(m.CorrelationID, " ")
			got[producer] = append(got[producer], must(strconv.Atoi(number)))
		}
	})
	reader.ch.Credit(2, unlimited)
	var producers []*client
	var want []int
	for number := range each {
		want = append(want, number)
	}
	for i := range uint64(6) {
		c, name, transaction := connect(t, sessions[i%3], i+1), fmt.Sprint(i), i/3
		for number := range each {
			c.publish(fmt.Sprint(name, " ", number), 1000, transaction, func(r state.Result) {
				mu.Lock()
				defer mu.Unlock()
				if r.Status == state.OK {
					results[name] = append(results[name], number)
				}
			})
		}
		if producers = append(producers, c); transaction != 0 {
			c.ch.Submit(&state.Commit{Serial: transaction}, nil)
		}
	}
	wait.For(t, "pacing", func() bool { return !producers[1].ch.PacedUntil(time.Now()).IsZero() })
	r.moveLeader(r.names[(slices.Index(r.names, r.leader())+1)%3])
	for i := range producers {
		name := fmt.Sprint(i)
		wait.For(t, "all messages", func() bool {
			mu.Lock()
			defer mu.Unlock()
			return len(got[name]) >= each && len(results[name]) >= each
		})
		mu.Lock()
		if !slices.Equal(got[name], want) || !slices.Equal(results[name], want) {
			t.Errorf("of producer %s, %v arrived and %v were confirmed", name, got[name], results[name])
		}
		mu.Unlock()
	}
}

func TestOthersAndAcknowledgementsPassPacedSends(t *testing.T) {
	const burst = 2000
	s := newRig(t, partition.Config{}).open("b")
	producer, bystander := connect(t, s, 1), connect(t, s, 2)
	for consumer := range uint64(20) {
		producer.subscribe(10+consumer, slowSelector)
	}
	var confirmed atomic.Int64
	for range burst {
		producer.publish("", 1000, 0, func(state.Result) { confirmed.Add(1) })
	}
	bystander.send(0, nil)
	bystander.awaitConfirmed(1)
	producer.consume(unlimited)
	producer.expect(1, 1)
	producer.call(&state.Settle{Consumer: producer.id, Disposition: state.Consumed, Deliveries: []state.Range{{First: 1, Last: 1}}})
	if confirmed.Load() == burst {
		t.Error("they waited for the whole burst")
	}
}

func TestMessageThatSelectorsWouldTakeTooLongOverIsRefused(t *testing.T) {
	c := connect(t, newRig(t, partition.Config{}).open("a"), 1)
	c.subscribe(1, slowSelector)
	results := make(chan state.Status, 2)
	for _, length := range []int{60_000, 10} {
		c.publish("", length, 0, func(r state.Result) { results <- r.Status })
	}
	if long, short := <-results, <-results; long != state.TooCostly || short != state.OK {
		t.Errorf("the long one got %s, and the short one %s", long, short)
	}
}
