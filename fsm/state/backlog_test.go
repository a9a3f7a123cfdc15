package state

import (
	"slices"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
)

// No entry does work in proportion to a backlog.

func TestDeletedBacklogGoesInSteps(t *testing.T) {
	const n = 2*timedPerEntry + 10
	topic := topicNamed("t")
	replacement := &Subscribe{Consumer: 4, Subscription: Subscription{Key: "k", Topic: "u", Durable: true}}
	for _, deletion := range []Command{&Unsubscribe{Key: "k"}, &Delete{Destination: topic, Version: 1}, replacement} {
		b := newBulk(t)
		b.run(&Subscribe{Consumer: 3, Subscription: Subscription{Key: "k", Topic: "t", Durable: true}}, &CloseConsumer{Consumer: 3})
		b.run(&Send{Destination: queueNamed("q"), Due: 1000})
		// Some expire, and some come due, while they wait to be discarded.
		b.run(series(n, func(i uint64) Command {
			return &Send{Destination: topic, Expires: []int64{0, 1, 0, 0}[i%4], Due: []int64{0, 0, 1, 2000}[i%4]}
		})...)
		last := slices.Collect(b.Queues.Ready(2, 0))[n/2-1].SortKey
		b.want(OK, deletion)
		if left, _ := b.Usage(); left != 1+n-timedPerEntry {
			t.Fatalf("%s left %d of %d messages", described{deletion}, left, n)
		}
		if moved := b.remove(2, last); moved != 0 {
			t.Errorf("%d deleted messages were moved", moved)
		}
		for at, _ := b.NextDue(); at <= b.now; at, _ = b.NextDue() {
			audit(t, b.State)
			b.restart(t)
			b.now = 1
			b.propose(func(*Entry) {})
		}
		if left, _ := b.Usage(); left != 1 || b.Queues.byID[2] != nil || len(b.Outboxes.Backlogs()) > 0 {
			t.Errorf("%s left %d messages and %+v", described{deletion}, left, b.Outboxes.Backlogs())
		}
		audit(t, b.State)
	}
}

// remove moves one message without an entry, in which time would pass.
func (b *bulk) remove(id QueueID, sortKey SortKey) int {
	c := &Remove{Queue: id, Reason: Moved, Target: Address{Destination: queueNamed("q")}, Messages: []Cursor{{SortKey: sortKey}}}
	return c.apply(b.State, invocation{}).Count()
}

// A leader weighs a snapshot's cost, and the disk that it would free, by these.
func TestUsageCoversOutboxesAndKeys(t *testing.T) {
	b := newBulk(t)
	q, data := queueNamed("q"), new(message.Message).Append(nil)
	b.run(&Configure{Destination: q, Version: 1, Settings: set("duplicate_key=JMSMessageID")}, &Send{Destination: q, Data: data})
	b.feed(1, 1)
	b.run(&Settle{Consumer: 1, Disposition: Undeliverable, Deliveries: everything})
	if messages, bytes := b.Usage(); messages != 1 || bytes != int64(len(data)) || b.Policies.DuplicateKeys() != 1 {
		t.Errorf("%d messages, %d bytes and %d keys", messages, bytes, b.Policies.DuplicateKeys())
	}
	b.propose(func(e *Entry) { e.Forwarded(failedRoute, 1) })
	if messages, bytes := b.Usage(); messages != 0 || bytes != 0 {
		t.Errorf("%d messages and %d bytes are left", messages, bytes)
	}
}

func TestDeletionSearchesTheScheduleInSteps(t *testing.T) {
	b := newBulk(t)
	b.run(slices.Repeat([]Command{&Send{Destination: queueNamed("q"), Due: 100}}, maxScanned+1)...)
	b.run(&Send{Destination: queueNamed("r"), Due: 200}, &Delete{Destination: queueNamed("r"), Version: 1})
	if b.Queues.byID[2] == nil {
		t.Fatal("one entry searched the whole schedule")
	}
	b.restart(t)
	if b.propose(func(*Entry) {}); b.Queues.byID[2] != nil || b.store.schedule.Len() != maxScanned+1 {
		t.Errorf("the next entry left %d scheduled", b.store.schedule.Len())
	}
}

func TestDeliveryExpiresABacklogInSteps(t *testing.T) {
	b := newBulk(t)
	const n = 3 * timedPerEntry
	b.run(append(slices.Repeat([]Command{&Send{Destination: queueNamed("q"), Expires: 100}}, n), &Send{Destination: queueNamed("q")})...)
	b.now = 100
	if got := b.feed(1, 1); got != 0 || b.Queues.Stats()[0].Totals.Expired != 2*timedPerEntry || !slices.Contains(b.deliverable, 1) {
		t.Fatalf("one entry delivered %d, left %+v and woke %v", got, b.Queues.Stats(), b.deliverable)
	}
	if got := b.feed(1, 1); got != 1 {
		t.Errorf("the next delivered %d", got)
	}
}

// Each withdrawal numbers the whole outbox again, so steps would make the work grow with its square.
func TestAGoneTargetsEntriesAreWithdrawnAtOnce(t *testing.T) {
	const n = 5 * timedPerEntry
	b, route := newBulk(t), Route{Address: Address{Destination: queueNamed("r")}}
	b.run(&Configure{Destination: queueNamed("q"), Version: 1, Settings: set("dead_letter=r")})
	b.run(slices.Repeat([]Command{&Send{Destination: queueNamed("q")}}, n)...)
	b.feed(1, n)
	b.run(&Settle{Consumer: 1, Disposition: Undeliverable, Deliveries: everything})
	if b.want(OK, &Withdraw{Route: route, TargetGone: true}); b.Outboxes.Waiting(route) != 0 || b.Outboxes.Waiting(failedRoute) != n {
		t.Errorf("%d entries stayed, and %d of %d went on", b.Outboxes.Waiting(route), b.Outboxes.Waiting(failedRoute), n)
	}
	audit(t, b.State)
}
