package state

import (
	"cmp"
	"slices"
	"testing"

	"github.com/quoratemq/quorate/fsm/format"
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

// finish applies entries until nothing is due, each to a replica that has just been restored.
func (b *bulk) finish() {
	for at, ok := b.NextDue(); ok && at <= b.now; at, ok = b.NextDue() {
		audit(b.t, b.State)
		before := b.Snapshot().Digest()
		if b.restart(b.t); b.Snapshot().Digest() != before {
			b.t.Fatal("the restored state differs")
		}
		b.propose(func(*Entry) {})
	}
	audit(b.t, b.State)
}

// hold sends n messages to q, numbered by their fingerprints and in ten groups, and delivers them to consumer 1.
func (b *bulk) hold(n int) {
	b.run(series(n, func(i uint64) Command {
		return &Send{Destination: queueNamed("q"), Fingerprint: i, Group: uint32(i % 10)}
	})...)
	b.feed(1, uint64(n))
}

const manyHeld = settledPerEntry + timedPerEntry + 100

func TestManyDeliveriesReturnInStepsAndInOrder(t *testing.T) {
	staged := &Settle{Consumer: 1, Disposition: Consumed, Deliveries: []Range{{First: 1, Last: manyHeld}}, Transaction: 1}
	for name, commands := range map[string][]Command{"held": nil, "in a transaction": {staged}} {
		t.Run(name, func(t *testing.T) {
			b := newBulk(t)
			b.hold(manyHeld)
			b.run(append(commands, &Send{Destination: queueNamed("q"), Fingerprint: manyHeld})...)
			b.run(&Disconnect{}, &Connect{Connection: 2, Epoch: 1}, &Consume{Consumer: 3, Queue: "q"})
			if got := b.Queues.Stats()[0]; got.Ready != settledPerEntry+1 || got.Held != manyHeld-settledPerEntry {
				t.Fatalf("one entry left %+v", got)
			}
			if got := b.feed(3, 2*manyHeld); got != 0 {
				t.Fatalf("%d were delivered while earlier ones had yet to return", got)
			}
			if b.finish(); !slices.Contains(b.deliverable, 1) || b.feed(3, 2*manyHeld) != manyHeld+1 {
				t.Fatalf("%d were delivered in the end", len(b.deliveries))
			}
			for i, d := range b.deliveries {
				if d.Record.Fingerprint != uint64(i) {
					t.Fatalf("delivery %d is message %d", i, d.Record.Fingerprint)
				}
			}
		})
	}
}

func TestManyAcknowledgementsGoInSteps(t *testing.T) {
	b := newBulk(t)
	b.hold(manyHeld)
	b.want(OK, &Settle{Consumer: 1, Disposition: Consumed, Deliveries: []Range{{First: 2, Last: manyHeld - 1}}})
	if got := b.Queues.Stats()[0].Totals.Acknowledged; got != settledPerEntry {
		t.Errorf("one entry consumed %d", got)
	}
	// They have ended all the same, so the end of their connection returns only the other two.
	b.run(&Disconnect{})
	if b.finish(); b.Queues.Stats()[0].Ready != 2 || b.Queues.Stats()[0].Held != 0 {
		t.Errorf("the queue is left with %+v", b.Queues.Stats())
	}
}

func TestLateAckFindsAMessageThatHasYetToReturn(t *testing.T) {
	b := newBulk(t)
	b.hold(manyHeld)
	b.want(OK, &Disconnect{}, &Connect{Connection: 1, Epoch: 2}, &LateAck{Queue: "q", Fingerprints: []uint64{manyHeld - 1}})
	if b.finish(); b.Queues.Stats()[0].Ready != manyHeld-1 {
		t.Errorf("the queue is left with %+v", b.Queues.Stats())
	}
}

func TestDeletedQueueOutlastsItsSettlements(t *testing.T) {
	b := newBulk(t)
	b.hold(manyHeld)
	b.run(&Delete{Destination: queueNamed("q"), Version: 1}, &Disconnect{})
	if b.finish(); len(b.Queues.byID) != 0 {
		t.Errorf("%d queues are left", len(b.Queues.byID))
	}
}

func TestEntryOfVersion1SettlesAllAtOnce(t *testing.T) {
	b := newBulk(t)
	b.format = format.V1
	b.hold(manyHeld)
	if b.run(&Disconnect{}); b.Queues.Stats()[0].Ready != manyHeld {
		t.Errorf("the queue is left with %+v", b.Queues.Stats())
	}
}

func TestAGoneTargetsEntriesAreWithdrawnInSteps(t *testing.T) {
	const n = 2*MaxWithdrawn + 10
	b, route := newBulk(t), Route{Address: Address{Destination: queueNamed("r")}}
	b.run(&Configure{Destination: queueNamed("q"), Version: 1, Settings: set("dead_letter=r")})
	b.hold(n)
	b.run(&Settle{Consumer: 1, Disposition: Undeliverable, Deliveries: everything})
	for step := range 3 {
		b.want(OK, &Withdraw{Route: route, Ends: uint64(step), TargetGone: true})
		if left := max(n-(step+1)*MaxWithdrawn, 0); b.Outboxes.Waiting(route) != left || b.Outboxes.LastPositions()[route] != uint64(left) {
			t.Fatalf("step %d left %d entries, up to position %d", step, b.Outboxes.Waiting(route), b.Outboxes.LastPositions()[route])
		}
		if audit(t, b.State); step == 1 {
			b.restart(t)
		}
	}
	onward := slices.Collect(b.Outboxes.Entries(failedRoute, 0))
	if len(onward) != n || !slices.IsSortedFunc(onward, func(a, b OutboxEntry) int { return cmp.Compare(a.Record.Fingerprint, b.Record.Fingerprint) }) {
		t.Errorf("%d of %d went on, or their order changed", len(onward), n)
	}
}
