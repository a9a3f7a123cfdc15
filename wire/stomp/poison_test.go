package stomp

import (
	"testing"
	"time"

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

func TestAckTimeoutSparesWhatWaitsBehindAnotherSubscription(t *testing.T) {
	const timeout, count = 2 * time.Second, 30
	f := startPlain(t)
	busy, timed, p := newQueue(), f.set(newQueue(), "ack_timeout", timeout.String()), f.connect()
	var backlog []*frame.Frame
	p.subscribe(busy, "ack", "client").subscribe(timed, "ack", "client")
	for range count {
		p.send(busy, "work")
		backlog = append(backlog, p.receive("work"))
	}
	p.send(timed, "last")
	for _, m := range append(backlog, p.receive("last")) {
		time.Sleep(3 * timeout / 2 / count) // the application's work
		p.settle(frame.Ack, m)
	}
	p.do(frame.Disconnect)
	f.holds(timed)
}
