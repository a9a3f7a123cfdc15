package stomp

import (
	"testing"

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
// A message that was sent behind one on which the client is stuck has not been seen, and counts no failure.
// The tests of wire/session show that such a timer also waits while the client works through a backlog.
func TestAckTimeoutSparesWhatWaitsBehindAnotherSubscription(t *testing.T) {
	f, dead := startPlain(t), uniqueName()
	stuck, behind, p := newQueue(), newQueue(), f.connect()
	for _, queue := range []string{stuck, behind} {
		f.set(queue, "ack_timeout", "1h", "redelivery_limit", "0", "dead_letter", dead)
		p.subscribe(queue, "ack", "client").send(queue, queue)
		p.receive(queue)
	}
	f.set(stuck, "ack_timeout", "20ms")
	f.connect().subscribe("/queue/" + dead).receive(stuck)
	f.set(behind, "ack_timeout", "20ms")
	p.receive(behind, "redelivered", "true") // after a failure it would be dead too
}
