package stomp

import (
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

func TestOnlyThePoisonMessageOfABatchDies(t *testing.T) {
	f := startPlain(t)
	// Each fails the messages up to one, and returns the peer that goes on.
	for name, fail := range map[string]func(p *peer, queue string, last *frame.Frame) *peer{
		"death": func(p *peer, queue string, _ *frame.Frame) *peer {
			p.conn.Close()
			return f.connect().subscribe(queue, "ack", "client")
		},
		"NACK": func(p *peer, _ string, last *frame.Frame) *peer {
			p.settle(frame.Nack, last)
			return p
		},
		"ABORT": func(p *peer, _ string, last *frame.Frame) *peer {
			p.do(frame.Begin, "transaction", "batch")
			p.settle(frame.Ack, last, "transaction", "batch")
			p.do(frame.Abort, "transaction", "batch")
			return p
		},
	} {
		t.Log(name)
		dead := uniqueName()
		queue := f.set(newQueue(), "redelivery_limit", "0", "dead_letter", dead)
		f.connect().sendAll(queue, "a", "b", "poison")
		p := f.connect().subscribe(queue, "ack", "client")
		p.receive("a")
		p.receive("b")
		p = fail(p, queue, p.receive("poison"))
		p.settle(frame.Ack, p.receive("a"))
		p.settle(frame.Ack, p.receive("b"))
		fail(p, queue, p.receive("poison"))
		f.connect().subscribe("/queue/" + dead).receive("poison")
	}
}

// A client may take the messages of all its subscriptions one after another, so they share one ack timer.
// Messages that time out on it together are only suspects, where each alone would count a failure.
// The tests of wire/session show that such a timer also waits while the client works through a backlog.
func TestSubscriptionsShareAnAckTimer(t *testing.T) {
	const timeout = 20 * time.Millisecond
	f, prefix := startPlain(t), newQueue()
	both, p := f.set(prefix+".*", "ack_timeout", "1h", "redelivery_limit", "0"), f.connect()
	for _, queue := range []string{prefix + ".a", prefix + ".b"} {
		p.subscribe(queue, "ack", "client").send(queue, "work")
		p.receive("work")
	}
	received := time.Now()
	wait.For(t, "both to be older than the time-out", func() bool { return time.Since(received) > timeout })
	f.set(both, "ack_timeout", timeout.String())
	p.receive("work", "redelivered", "true") // after a failure it would be dead
}
