package partition

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/fsm/state"
)

func TestBacklogsStopShortOfTheReserve(t *testing.T) {
	const mebibyte, disk = 1 << 20, 100 << 30
	for _, queues := range []int64{1, 100, 10_000} {
		backlog := int64(0)
		for backlog <= backlogLimit(disk-queues*backlog, DefaultDiskReserve) {
			backlog += max(mebibyte/queues, 1)
		}
		if left := disk - queues*backlog; left < 200*mebibyte || left > disk/50 {
			t.Errorf("%d equal backlogs stop with %d MiB left", queues, left/mebibyte)
		}
	}
}

// reviewed is a leader without a log, with one session and one connection. Its ticks pass only when a test says so.
type reviewed struct {
	*testing.T
	*Leader
	index, sequence uint64
	stuck           []uint64 // the consumers that the latest review reported
}

func newReviewed(t *testing.T) *reviewed {
	config := &Config{DiskReserve: 64 << 10, SessionLease: DefaultSessionLease, Logger: hclog.NewNullLogger()}
	r := &reviewed{T: t, Leader: newLeader(config, nil, new(sync.Mutex), state.New(), bodyStore{})}
	r.state.Observe(nil)
	r.apply(func(e *state.Entry) { e.OpenSession(1, "node") })
	r.run(&state.Connect{Connection: 1, Epoch: 1})
	return r
}

func (r *reviewed) apply(fill func(*state.Entry)) {
	e := state.NewEntry(1, 0)
	fill(e)
	r.index++
	if err := r.state.Apply(r.index, e.Bytes()); err != nil {
		r.Fatal(err)
	}
}

func (r *reviewed) run(commands ...state.Command) {
	var encoded [][]byte
	for _, c := range commands {
		encoded = append(encoded, state.AppendCommand(nil, 1, c))
	}
	r.apply(func(e *state.Entry) { e.Commands(1, r.sequence+1, r.sequence, encoded) })
	r.sequence += uint64(len(commands))
}

var reviewedTopic = message.Destination{Kind: message.Topic, Name: "t"}

func (r *reviewed) subscribe(consumer uint64, durable bool) {
	r.run(&state.Subscribe{Consumer: consumer, Subscription: state.Subscription{Key: fmt.Sprint(consumer), Topic: "t", Durable: durable}})
}

func (r *reviewed) publish(count, size int) {
	r.run(slices.Repeat([]state.Command{&state.Send{Destination: reviewedTopic, Data: make([]byte, size)}}, count)...)
}

func (r *reviewed) consumeOne(consumer uint64) {
	key := state.ConsumerKey{Session: 1, ID: consumer}
	view, _ := r.state.Consumers.View(key)
	next := view.Delivered.Number + 1
	r.apply(func(e *state.Entry) {
		e.Deliver(view.Queue, []state.Grant{{Consumer: key, Limit: state.Position{Number: next, Bytes: 1 << 40}}})
	})
	r.run(&state.Settle{Consumer: consumer, Disposition: state.Consumed, Deliveries: []state.Range{{First: next, Last: next}}})
}

// review lets ticks pass, and applies what the leader then proposes.
func (r *reviewed) review(ticks int64, disks diskReport) {
	stream, _ := r.attach(Attachment{Session: 1})
	r.ticks += ticks
	r.reviewBacklogs(disks)
	for _, op := range r.operations {
		r.apply(func(e *state.Entry) { e.Operate(1, op.Operation) })
		op.answer <- state.Result{}
	}
	r.operations, r.stuck = nil, nil
	for _, e := range stream.pending {
		if e.Kind == StuckEvent {
			r.stuck = append(r.stuck, e.Consumer)
		}
	}
	slices.Sort(r.stuck)
}

func (r *reviewed) want(when string, refusal state.Status, stuck ...uint64) {
	r.Helper()
	if got := r.state.Refusals.Of(reviewedTopic); got != refusal || !slices.Equal(r.stuck, stuck) {
		r.Fatalf("%s: sends give %v and %v are stuck, want %v and %v", when, got, r.stuck, refusal, stuck)
	}
}

// The limit on a backlog is about 60 KiB with the first, and out of reach with the second.
var nearReserve, ampleDisks = diskReport{headroom: 68 << 10, complete: true}, diskReport{headroom: 1 << 40, complete: true}

func TestIdlePartitionGetsAnEntryWhenItsLogMustShrink(t *testing.T) {
	r := newReviewed(t)
	r.config.TrailingBytes = 1 << 20
	for _, step := range []struct{ headroom, entries uint64 }{{1 << 40, 0}, {1 << 30, 0}, {16 << 20, 1}, {15 << 20, 0}, {8 << 20, 1}, {1 << 30, 0}, {8 << 20, 1}} {
		before := r.index
		if r.review(1, diskReport{headroom: int64(step.headroom), complete: true}); r.index-before != step.entries {
			t.Errorf("%d entries follow a headroom of %d", r.index-before, step.headroom)
		}
	}
}

func TestOnlyAStuckNonDurableSubscriptionIsEnded(t *testing.T) {
	r := newReviewed(t)
	const hung, slow, durable = 1, 2, 3
	r.subscribe(hung, false)
	r.subscribe(slow, false)
	r.subscribe(durable, true)
	r.publish(40, 1<<10)
	r.review(0, nearReserve)
	r.review(stuckTicks, nearReserve)
	r.want("within the time-out", state.OK)
	r.consumeOne(slow)
	r.review(1, ampleDisks)
	r.want("with ample space", state.OK)
	r.review(0, nearReserve)
	r.want("before the topic is refused", state.OK, hung)

	r.run(&state.CloseStuck{Consumer: hung})
	r.publish(60, 1<<10)
	r.review(2*stuckTicks, nearReserve)
	r.want("in a longer pause of the slow one", state.Backlogged)
}

func TestSubscriptionToASuspendedTopicIsNotStuck(t *testing.T) {
	r, suspended := newReviewed(t), settings.Default()
	suspended.Suspended = true
	r.subscribe(1, false)
	r.run(&state.Configure{Destination: reviewedTopic, Version: 1, Settings: suspended})
	r.publish(100, 1<<10)
	r.review(0, nearReserve)
	r.review(maxStuckTicks+1, nearReserve)
	r.want("after the time-out", state.Backlogged)
}

func TestRecordsOfStuckSubscriptionsAreBounded(t *testing.T) {
	r := newReviewed(t)
	const subscriptions = 64
	for consumer := range uint64(subscriptions) {
		r.subscribe(consumer+1, false)
		r.publish(1, 2)
	}
	r.publish(maxStuckRecords/subscriptions, 2)
	r.review(0, ampleDisks)
	r.review(stuckTicks+1, ampleDisks)
	r.want("at the first time-out", state.OK)
	r.review(memoryFactor*stuckTicks, ampleDisks)
	r.want("at the second", state.OK, 1)
}

func TestRefusalEndsOnlyWellBelowTheLimitAndWithAllDisksKnown(t *testing.T) {
	r := newReviewed(t)
	r.subscribe(1, true)
	for r.state.Refusals.Of(reviewedTopic) == state.OK {
		r.publish(1, 1<<10)
		r.review(0, nearReserve)
	}
	r.consumeOne(1)
	r.consumeOne(1)
	r.review(0, nearReserve)
	r.want("just below the limit", state.Backlogged)
	r.config.ElectionTimeout = 1 << 50 // so that the leader stays new
	r.review(0, diskReport{headroom: ampleDisks.headroom})
	r.want("before a follower has answered", state.Backlogged)
	for range 10 {
		r.consumeOne(1)
	}
	r.review(0, nearReserve)
	r.want("well below the limit", state.OK)
}
