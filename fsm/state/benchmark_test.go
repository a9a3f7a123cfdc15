package state

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/quoratemq/quorate/fsm/format"

	"github.com/quoratemq/quorate/fsm/dedup"
)

// load drives a state without keeping a log. Consumer n is on queue n.
type load struct {
	*State
	b               *testing.B
	entry           Entry
	index, sequence uint64
}

func newLoad(b *testing.B, consumers ...Command) *load {
	l := &load{State: New(), b: b, sequence: 1}
	l.begin().OpenSession(1, "node")
	for _, c := range append([]Command{&Connect{Connection: 1, Epoch: 1}}, consumers...) {
		l.add(AppendCommand(nil, 1, c))
	}
	l.apply()
	return l
}

func (l *load) begin() *Entry {
	l.entry.data = append(l.entry.data[:0], byte(format.Latest), 0)
	return &l.entry
}

func (l *load) add(commands ...[]byte) {
	l.entry.Commands(1, l.sequence, l.sequence-1, commands)
	l.sequence += uint64(len(commands))
}

func (l *load) apply() {
	l.index++
	if err := l.Apply(l.index, l.entry.Bytes()); err != nil {
		l.b.Fatal(err)
	}
}

func sends(n int, c Send) [][]byte {
	c.Data = make([]byte, 100)
	return slices.Repeat([][]byte{AppendCommand(nil, 1, &c)}, n)
}

// cycle sends, delivers and acknowledges b.N messages, in entries of a batch each.
func (l *load) cycle(batch int, send Send, queues uint64) {
	commands, grants, ack := sends(batch, send), make([]Grant, 1), []byte(nil)
	settle := &Settle{Disposition: Consumed, Deliveries: make([]Range, 1)}
	l.b.ReportAllocs()
	l.b.ResetTimer()
	var done uint64
	for ; done < uint64(l.b.N); done += uint64(batch) {
		l.begin()
		l.add(commands...)
		settle.Deliveries[0] = Range{First: done + 1, Last: done + uint64(batch)}
		for n := uint64(1); n <= queues; n++ {
			grants[0] = Grant{Consumer: ConsumerKey{1, n}, Limit: Position{done + uint64(batch), 1 << 60}}
			l.entry.Deliver(QueueID(n), grants)
			settle.Consumer = n
			ack = AppendCommand(ack[:0], 1, settle)
			l.add(ack)
		}
		l.apply()
	}
	if got := l.Queues.byID[QueueID(queues)].totals.Acknowledged; got != done {
		l.b.Fatalf("%d of %d were acknowledged", got, done)
	}
}

func BenchmarkSendDeliverAck(b *testing.B) {
	send := Send{Destination: queueNamed("orders")}
	for _, c := range []struct{ batch, backlog int }{{1, 0}, {1, 255}, {100, 0}, {500, 0}, {100, 1_000_000}} {
		b.Run(fmt.Sprintf("batch=%d/backlog=%d", c.batch, c.backlog), func(b *testing.B) {
			newLoad(b, &Consume{Consumer: 1, Queue: "orders"}).fill(c.backlog, send).cycle(c.batch, send, 1)
		})
	}
}

func BenchmarkPublishTo10(b *testing.B) {
	subscribers := series(10, func(i uint64) Command {
		return &Subscribe{Consumer: i + 1, Subscription: Subscription{Topic: "prices"}}
	})
	newLoad(b, subscribers...).cycle(100, Send{Destination: topicNamed("prices")}, 10)
}

func (l *load) fill(n int, send Send) *load {
	commands := sends(1000, send)
	for ; n > 0; n -= len(commands) {
		l.begin()
		l.add(commands[:min(n, len(commands))]...)
		l.apply()
	}
	return l
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

const backlog = 1_000_000

func BenchmarkBacklogMemory(b *testing.B) {
	q := queueNamed("orders")
	for _, c := range []struct {
		name string
		Send
	}{{"plain", Send{Destination: q}}, {"expiring", Send{Destination: q, Expires: 1}}, {"delayed", Send{Destination: q, Due: 1}}} {
		b.Run(c.name, func(b *testing.B) {
			var grown float64
			for b.Loop() {
				before := liveHeap()
				l := newLoad(b).fill(backlog, c.Send)
				grown = liveHeap() - before
				runtime.KeepAlive(l)
			}
			b.ReportMetric(grown/backlog, "B/message")
		})
	}
}

func BenchmarkSnapshotOfAMillion(b *testing.B) {
	l := newLoad(b).fill(backlog, Send{Destination: queueNamed("orders")})
	data := written(b, l.Snapshot())
	b.Run("take", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			l.Snapshot()
		}
	})
	b.Run("write", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			if err := l.Snapshot().Write(io.Discard); err != nil {
				b.Fatal(err)
			}
		}
		b.ReportMetric(float64(len(data))/backlog, "B/message")
	})
	b.Run("restore", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			if _, err := Restore(bytes.NewReader(data)); err != nil {
				b.Fatal(err)
			}
		}
	})
}

// BenchmarkDuplicateKeys looks for new keys and remembers them, with a million in the index and as many gone.
func BenchmarkDuplicateKeys(b *testing.B) {
	before := liveHeap()
	p, random := &policy{Settings: set("duplicate_key=id", fmt.Sprint("duplicate_max_keys=", backlog))}, rand.NewPCG(1, 2)
	step := func() {
		if d := (dedup.Digest{High: random.Uint64(), Low: random.Uint64()}); !p.seen(d, 0) {
			p.remember(d, 0)
		}
	}
	for range 2 * backlog {
		step()
	}
	b.ReportAllocs()
	for b.Loop() {
		step()
	}
	b.ReportMetric((liveHeap()-before)/float64(p.keys.Len()), "B/key")
}

// BenchmarkUnsubscribeOfAMillion also reports the longest that one entry took.
func BenchmarkUnsubscribeOfAMillion(b *testing.B) {
	var longest time.Duration
	b.ReportAllocs()
	for b.Loop() {
		b.StopTimer()
		l := newLoad(b, &Subscribe{Consumer: 1, Subscription: Subscription{Key: "k", Topic: "t", Durable: true}}, &CloseConsumer{Consumer: 1})
		l.fill(backlog, Send{Destination: topicNamed("t"), Expires: 1}).begin().Operate(1, &Unsubscribe{Key: "k"})
		b.StartTimer()
		for ; len(l.Queues.byID) > 0; l.begin() {
			began := time.Now()
			l.apply()
			longest = max(longest, time.Since(began))
		}
	}
	b.ReportMetric(float64(longest.Microseconds())/1000, "longest-ms")
}

// BenchmarkSnapshotOfManyQueues measures the part of a snapshot that is encoded while the partition waits.
func BenchmarkSnapshotOfManyQueues(b *testing.B) {
	l := newLoad(b, series(5000, func(i uint64) Command {
		return &Send{Destination: queueNamed(fmt.Sprint("q", i)), Numbering: Numbering{Sequence: 1}}
	})...)
	b.ReportAllocs()
	for b.Loop() {
		l.Snapshot()
	}
}

func BenchmarkCommit(b *testing.B) {
	l, commit := newLoad(b), &Commit{Serial: 1}
	b.ReportAllocs()
	for b.Loop() {
		l.begin()
		l.add(AppendCommand(make([]byte, 0, 16), 1, commit))
		l.apply()
	}
}
