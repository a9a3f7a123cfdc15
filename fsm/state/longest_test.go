package state

import (
	"fmt"
	"math"
	"runtime"
	"testing"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
)

// BenchmarkLongestEntry gives the longest time for which one entry, or one snapshot, holds the partition after a client
// has built up a million messages or 100,000 of something else.
func BenchmarkLongestEntry(b *testing.B) {
	const messages, many = 1_000_000, 100_000
	q, ack := queueNamed("q"), &Settle{Consumer: 1, Disposition: Consumed, Deliveries: everything}
	stagedAck := &Settle{Consumer: 1, Disposition: Consumed, Deliveries: []Range{{First: 1, Last: messages}}, Transaction: 1}
	sent := func(send Send) func(*load) {
		return func(l *load) {
			l.each(messages, func(i uint64) (uint64, Command) {
				send.Destination, send.Fingerprint, send.Group = q, i*0x9e3779b97f4a7c15, min(send.Group, 1)*uint32(i+1)
				return 1, &send
			})
		}
	}
	held := func(send Send, then ...Command) func(*load) {
		return func(l *load) {
			sent(send)(l)
			l.begin().Deliver(1, []Grant{{Consumer: ConsumerKey{1, 1}, Limit: Position{messages, math.MaxInt64}}})
			l.apply()
			for _, c := range then {
				l.each(1, func(uint64) (uint64, Command) { return 1, c })
				l.drain(0)
			}
		}
	}
	several := func(commands ...func(i uint64) (uint64, Command)) func(*load) {
		return func(l *load) {
			for _, command := range commands {
				l.each(many, command)
			}
		}
	}
	connect := func(i uint64) (uint64, Command) { return i + 2, &Connect{Connection: i + 2, Epoch: 1} }
	clients := several(connect, func(i uint64) (uint64, Command) {
		return i + 2, &Send{Destination: q, Numbering: Numbering{Sequence: 1}}
	}, func(i uint64) (uint64, Command) { return i + 2, &Claim{Name: fmt.Sprint(i)} })
	temporaries := several(func(i uint64) (uint64, Command) {
		return 1, &CreateTemporary{Target{queueNamed(fmt.Sprint(message.TemporaryPrefix, "queue/", i)).ScopedTo("user")}}
	})
	run := func(c Command) func(*load) { return func(l *load) { l.add(AppendCommand(nil, 1, c)) } }
	expire, cleanup := func(l *load) { l.entry.ExpireSession(1) }, func(l *load) { l.entry.Cleanup() }
	snapshot := func(l *load) { l.Snapshot() }
	for _, c := range []struct {
		name          string
		prepare, work func(*load)
	}{
		{"acknowledge", held(Send{}), run(ack)},
		{"disconnect", held(Send{}), run(&Disconnect{})},
		{"lease/groups", held(Send{Group: 1}), expire},
		{"stage-acks", held(Send{}), run(stagedAck)},
		{"roll-back-acks", held(Send{}, stagedAck), run(&Disconnect{})},
		{"commit-sends", sent(Send{Transaction: 1}), run(&Commit{Serial: 1})},
		{"roll-back-sends", sent(Send{Transaction: 1}), run(&Disconnect{})},
		{"delete", sent(Send{}), run(&Delete{Destination: q, Version: 1})},
		{"expire", sent(Send{Expires: 1}), func(*load) {}},
		{"come-due", sent(Send{Due: 1}), func(*load) {}},
		{"withdraw", held(Send{}, &Settle{Consumer: 1, Disposition: Undeliverable, Deliveries: everything}), run(&Withdraw{Route: failedRoute, TargetGone: true})},
		{"snapshot/held", held(Send{}), snapshot},
		{"snapshot/transaction", sent(Send{Transaction: 1}), snapshot},
		{"snapshot/clients", clients, snapshot},
		{"cleanup/clients", clients, cleanup},
		{"lease/clients", clients, expire},
		{"lease/consumers", several(connect, func(i uint64) (uint64, Command) { return i + 2, &Consume{Consumer: i + 2, Queue: "q"} }), expire},
		{"close/temporaries", temporaries, run(&Disconnect{Final: true})},
	} {
		b.Run(c.name, func(b *testing.B) {
			var longest time.Duration
			for range b.N {
				l := newLoad(b, &Consume{Consumer: 1, Queue: "q"})
				c.prepare(l)
				runtime.GC()
				l.begin()
				began := time.Now()
				c.work(l)
				l.apply()
				longest = max(longest, time.Since(began), l.drain(1))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(longest.Microseconds())/1000, "longest-ms")
		})
	}
}

// each applies n commands, each from the connection with the handle that comes with it.
func (l *load) each(n uint64, command func(i uint64) (handle uint64, c Command)) {
	for i := uint64(0); i < n; l.apply() {
		for l.begin(); i < n && len(l.entry.data) < 1<<19; i++ {
			handle, c := command(i)
			l.add(AppendCommand(nil, handle, c))
		}
	}
}

// drain applies empty entries until nothing is due at a time, and returns how long the longest took.
func (l *load) drain(now int64) (longest time.Duration) {
	for at, ok := l.NextDue(); ok && at <= now; at, ok = l.NextDue() {
		began := time.Now()
		l.entry = *NewEntry(now, 0)
		l.apply()
		longest = max(longest, time.Since(began))
	}
	return longest
}
