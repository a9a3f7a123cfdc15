package state

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
)

// These cases need more messages than a script can list.

// bulk is a replica with one connection, which has consumers 1 and 2 on queue q.
type bulk struct {
	format format.Version
	*replica
	t   *testing.T
	now int64
}

func newBulk(t *testing.T) *bulk {
	b := &bulk{replica: newReplica(), t: t, format: format.Latest}
	b.propose(func(e *Entry) { e.OpenSession(1, "node") })
	b.run(&Connect{Connection: 1, Epoch: 1}, &Consume{Consumer: 1, Queue: "q"}, &Consume{Consumer: 2, Queue: "q"})
	return b
}

func (b *bulk) propose(build func(*Entry)) {
	e := NewVersionedEntry(b.format, b.now, 0)
	build(e)
	b.apply(b.t, e.Bytes())
}

func (b *bulk) submit(commands [][]byte) Result {
	applied, _, _ := b.Clients.Progress(1)
	b.propose(func(e *Entry) { e.Commands(1, applied+1, applied, commands) })
	return b.results[len(b.results)-1].Result
}

// run applies commands in one entry, and returns the result of the last.
func (b *bulk) run(commands ...Command) Result {
	var encoded [][]byte
	for _, c := range commands {
		encoded = append(encoded, AppendCommand(nil, 1, c))
	}
	return b.submit(encoded)
}

func (b *bulk) want(status Status, commands ...Command) {
	b.t.Helper()
	if got := b.run(commands...).Status; got != status {
		b.t.Fatalf("got %s, want %s", got, status)
	}
}

func (b *bulk) feed(consumer, limit uint64) int {
	b.propose(func(e *Entry) {
		e.Deliver(1, []Grant{{Consumer: ConsumerKey{1, consumer}, Limit: Position{limit, 1 << 40}}})
	})
	return len(b.deliveries)
}

func series(n int, command func(i uint64) Command) (commands []Command) {
	for i := range uint64(n) {
		commands = append(commands, command(i))
	}
	return commands
}

func TestDelayedMessagesKeepTheirOrderAcrossEntries(t *testing.T) {
	b := newBulk(t)
	const n = timedPerEntry + 10
	b.run(series(n, func(i uint64) Command { return &Send{Destination: queueNamed("q"), Fingerprint: i, Due: 100} })...)
	b.now = 200
	b.run(&Send{Destination: queueNamed("q"), Fingerprint: n, Due: 150})
	if at, ok := b.NextDue(); !ok || at > b.now {
		t.Fatalf("the rest is due at %d, %t", at, ok)
	}
	if got := b.feed(1, 2*n); got != n+1 {
		t.Fatalf("delivered %d of %d", got, n+1)
	}
	for i, d := range b.deliveries {
		if d.Record.Fingerprint != uint64(i) {
			t.Fatalf("delivery %d is message %d", i, d.Record.Fingerprint)
		}
	}
}

func TestExpiryBacklogIsNotDelivered(t *testing.T) {
	b := newBulk(t)
	const n = 2*timedPerEntry + 10
	b.run(series(n, func(uint64) Command { return &Send{Destination: queueNamed("q"), Expires: 100} })...)
	b.now = 100
	if b.propose(func(*Entry) {}); b.Queues.Stats()[0].Totals.Expired != timedPerEntry {
		t.Fatalf("one entry left %+v", b.Queues.Stats())
	}
	if got := b.feed(1, n); got != 0 || b.Queues.Stats()[0].Totals.Expired != n {
		t.Fatalf("delivered %d and left %+v", got, b.Queues.Stats())
	}
}

func TestGroupLookahead(t *testing.T) {
	b := newBulk(t)
	grouped, free := &Send{Destination: queueNamed("q"), Group: 1}, &Send{Destination: queueNamed("q")}
	b.run(append(slices.Repeat([]Command{grouped}, GroupLookahead), free, grouped, free)...)
	b.feed(1, 1)
	if got := b.feed(2, 10); got != 1 {
		t.Errorf("got %d messages, want only the one within the lookahead", got)
	}
}

func TestLargestMessageFitsAndNoMore(t *testing.T) {
	b := newBulk(t)
	m := &message.Message{Destination: queueNamed("q"), BodyKind: message.BytesBody, Body: make([]byte, message.MaxBodySize)}
	m.Properties.Set("padding", message.String(string(make([]byte, 60_000))))
	commands := AppendSend(nil, 1, Send{Destination: m.Destination}, m)
	if got := b.submit(commands).Status; got != OK || b.Queues.Stats()[0].Bytes != uint64(m.HeadSize()+len(m.Body)) {
		t.Fatalf("got %s and %+v", got, b.Queues.Stats())
	}
	chunks := slices.Repeat([]Command{&Chunk{Data: []byte("x")}}, maxChunks+5)
	b.want(Malformed, append(chunks, &Send{Destination: m.Destination, Transaction: 7})...)
	b.want(RolledBack, &Commit{Serial: 7})
	audit(t, b.State)
}

func TestRefusalsAreBoundedUntilTheFloorRises(t *testing.T) {
	b := newBulk(t)
	send := func(sequence, floor uint64) Command {
		return &Send{Destination: queueNamed("q"), Numbering: Numbering{Sequence: sequence, Floor: floor}}
	}
	const n = maxRefusedRanges + 100
	b.want(Full, series(n, func(i uint64) Command { return send(2*i+1, 1) })...)
	if got := len(b.Clients.byID[1].windows[windowKey{destination: queueNamed("q")}].refused); got > maxRefusedRanges {
		t.Errorf("%d ranges are remembered", got)
	}
	b.want(RefusedBefore, send(2*n-1, 1))
	b.want(OK, send(2*n, 2*n))
}

func TestXALimits(t *testing.T) {
	b := newBulk(t)
	b.want(OK, series(maxBranches, func(i uint64) Command { return &Enlist{XID: "joined", Serial: i} })...)
	b.want(RolledBack, &Enlist{XID: "joined", Serial: maxBranches})
	b.want(RolledBack, &Conclude{XID: "joined", Step: StepPrepare})

	b.run(series(maxListedXIDs+1, func(i uint64) Command { return &Enlist{XID: fmt.Sprint(i), Serial: i} })...)
	b.run(series(maxListedXIDs+1, func(i uint64) Command { return &Conclude{XID: fmt.Sprint(i), Step: StepPrepare} })...)
	if got := len(b.run(&ListPrepared{}).XIDs()); got != maxListedXIDs {
		t.Errorf("listed %d", got)
	}
}

// TestSnapshotIsWrittenWhileEntriesApply also gives the race detector its chance.
func TestSnapshotIsWrittenWhileEntriesApply(t *testing.T) {
	b := newBulk(t)
	sends := series(3*frameItems, func(i uint64) Command {
		return &Send{Destination: queueNamed("q"), Priority: uint8(i % 4), Fingerprint: i, Due: int64(i % 3 * 50), Expires: int64(i % 2 * 80)}
	})
	b.run(sends...)
	snap := b.Snapshot()
	want := written(t, snap)
	var got bytes.Buffer
	done := make(chan error)
	go func() { done <- snap.Write(&got) }()
	b.feed(1, 500)
	b.run(append(sends, &Settle{Consumer: 1, Disposition: Failed, Deliveries: everything})...)
	b.now = 90
	b.feed(2, 700)
	if err := <-done; err != nil || !bytes.Equal(got.Bytes(), want) || !bytes.Equal(written(t, snap), want) {
		t.Fatalf("the snapshot changed: %v", err)
	}
	checkSurvives(t, b.replica)
}

func TestFeeds(t *testing.T) {
	b := newBulk(t)
	b.run(&Subscribe{Consumer: 3, Subscription: Subscription{Topic: "t.a"}}, &Subscribe{Consumer: 4, Subscription: Subscription{Topic: "t.*"}})
	for command, want := range map[Command][]QueueID{
		&Send{Destination: queueNamed("q")}:   {1},
		&Send{Destination: queueNamed("t.a")}: nil,
		&Send{Destination: topicNamed("t.a")}: {2, 3},
		&Send{Destination: topicNamed("t.b")}: {3},
		&Probe{Target{queueNamed("q")}}:       nil,
	} {
		if send, ok := command.(*Send); ok {
			send.Data = []byte{0}
		}
		var f Forecast
		b.Forecast(&f, 0, AppendCommand(nil, 1, command), noLimit)
		if slices.Sort(f.Fed); !slices.Equal(f.Fed, want) {
			t.Errorf("%s feeds %v, want %v", described{command}, f.Fed, want)
		}
	}
}

// TestLeaderIsWoken covers the notices without which a leader would sit idle.
func TestLeaderIsWoken(t *testing.T) {
	b := newBulk(t)
	b.run(slices.Repeat([]Command{&Send{Destination: queueNamed("q"), Group: 1}}, 3)...)
	b.feed(1, 1)
	b.run(&Settle{Consumer: 1, Disposition: Consumed, Deliveries: []Range{{1, 1}}, Transaction: 7}, &Prepare{Serial: 7})
	if supply := b.Queues.Supply(1); supply.Ready != 2 || !supply.Grouped {
		t.Errorf("supply: %+v", supply)
	}
	if b.run(&Decide{Commit: Commit{Serial: 7}}); !slices.Contains(b.deliverable, 1) {
		t.Error("no word that a group came free")
	}
	b.feed(1, 2)
	if b.run(&Settle{Consumer: 1, Disposition: Undeliverable, Deliveries: everything}); !b.workPending {
		t.Error("no word of a dead letter")
	}
	if b.propose(func(e *Entry) { e.Cleanup() }); !b.workPending {
		t.Error("no word that a decision has aged")
	}
	if b.run(&Disconnect{}); !b.workPending || !slices.Equal(b.closed, []ConsumerKey{{1, 1}, {1, 2}}) {
		t.Errorf("a disconnect reported %+v", b.heard)
	}
}

func TestOverdueAndDroppedMessagesTakeBoundedSteps(t *testing.T) {
	b := newBulk(t)
	const n = timedPerEntry + 10
	q := queueNamed("q")
	b.format = format.V1 // which times acknowledgements itself
	b.run(&Configure{Destination: q, Version: 1, Settings: set("ack_timeout=1ms")})
	b.run(slices.Repeat([]Command{&Send{Destination: q}}, n)...)
	b.feed(1, n)
	b.now = 1
	for _, held := range []int{10, 0} {
		if b.propose(func(*Entry) {}); b.Queues.Stats()[0].Held != held {
			t.Fatalf("want %d held: %+v", held, b.Queues.Stats())
		}
	}
	b.run(&Configure{Destination: q, Version: 2, Settings: set("max_depth=1", "when_full=drop_oldest")})
	for _, ready := range []int{11, 1} {
		if b.run(&Send{Destination: q}); b.Queues.Stats()[0].Ready != ready {
			t.Fatalf("want %d ready: %+v", ready, b.Queues.Stats())
		}
	}
}

func TestAgesStayCloseInBoundedMemory(t *testing.T) {
	s := New()
	var times []int64
	for range 20 * maxMarks {
		s.env.now += markMillis
		times = append(times, s.env.now)
		if s.arrivals.nextSortKey(Record{}); len(s.arrivals.marks) > maxMarks {
			t.Fatalf("there are %d marks", len(s.arrivals.marks))
		}
	}
	for i, at := range times {
		if early := at - s.arrivals.timeOf(SortKey(i+1)); early < 0 || early > (s.env.now-at)/markShare {
			t.Fatalf("a message of age %d is taken to be older by %d", s.env.now-at, early)
		}
	}
}

func TestPackedMessageIsMeasuredAsItWasSent(t *testing.T) {
	b := newBulk(t)
	b.run(&Configure{Destination: queueNamed("q"), Version: 1, Settings: set("max_message_size=1000")})
	for size, want := range map[int]Status{1000: OK, 1001: TooLarge} {
		m := message.Message{Packed: true, Body: codec.AppendCount(nil, size)}
		b.want(want, &Send{Destination: queueNamed("q"), Data: m.Append(nil)})
	}
}

func TestNextExclusiveConsumerIsServedWhenTheOverdueMessageDies(t *testing.T) {
	b := newBulk(t)
	q := queueNamed("q")
	b.format = format.V1
	b.run(&Configure{Destination: q, Version: 1, Settings: set("dispatch=exclusive", "ack_timeout=1ms", "redelivery_limit=0")},
		&Send{Destination: q}, &Send{Destination: q})
	b.feed(1, 1)
	b.now = 1
	if b.propose(func(*Entry) {}); b.Queues.Supply(1).Sole.ID != 2 || !slices.Contains(b.deliverable, 1) {
		t.Errorf("consumer %d is next, and the leader heard of %v", b.Queues.Supply(1).Sole.ID, b.deliverable)
	}
}
