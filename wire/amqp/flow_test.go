package amqp

import (
	"bytes"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	goamqp "github.com/Azure/go-amqp"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/wire/amqp/frame"
	"github.com/quoratemq/quorate/wire/session"
)

// drain is for the link with handle 0. It expects some messages, and then a flow that has given up the rest of the credit.
func (p *peer) drain(limit uint32, bodies ...string) {
	p.t.Helper()
	p.drainLink(0, limit, bodies...)
}

func (p *peer) drainLink(handle, limit uint32, bodies ...string) {
	p.t.Helper()
	request := p.credit(handle, limit)
	request.Drain = true
	p.post(request)
	for _, body := range bodies {
		p.receive(body)
	}
	if f := expect[*frame.Flow](p); !f.Drain || f.LinkCredit.Value != 0 || f.DeliveryCount.Value != limit {
		p.t.Fatalf("the drain was answered with %+v", f)
	}
}

func TestDrainFindsEveryConfirmedSend(t *testing.T) {
	f, queue := start(t, setup{}), newQueue(t)
	p, s := f.begin(), f.connect(nil).sender(queue, nil)
	p.consume(0, "c", &frame.Terminus{Address: queue})
	p.drain(0)
	for limit := uint32(0); limit < 60; limit += 6 {
		p.drain(limit + 1)
		for _, body := range []string{"a", "b"} {
			check(t, s.Send(wait.Context(t), &goamqp.Message{Value: body}, nil))
		}
		p.drain(limit+2, "a")
		p.drain(limit+6, "b")
	}
}

func TestCreditAboveTheFlowLimitLeavesMessagesToOthers(t *testing.T) {
	f, queue := start(t, setup{}), newQueue(t, "consumer_flow_limit", "1")
	f.connect(nil).send(queue, "a", "b", "c")
	p := f.begin()
	p.consume(0, "c", &frame.Terminus{Address: queue})
	p.post(p.credit(0, 1000))
	p.post(&frame.Disposition{Receiver: true, First: p.receive("a"), Settled: true, State: frame.State{Outcome: frame.Accepted}})
	p.receive("b")
	f.holds(queue, "c")
}

func TestTheSessionWindowHoldsInTheMiddleOfAMessage(t *testing.T) {
	f, queue, body := start(t, setup{}), newQueue(t), strings.Repeat("x", 40<<10)
	f.connect(nil).send(queue, body)
	p, open := f.dial(), newOpen()
	open.MaxFrameSize, p.in.MaxSize = frame.MinSize, frame.MinSize
	p.open(open)
	p.post(&frame.Begin{HandleMax: 1})
	expect[*frame.Begin](p)
	p.consume(0, "c", &frame.Terminus{Address: queue})
	request := p.credit(0, 2)
	request.IncomingWindow, request.Drain = 0, true
	p.post(request)
	var got []byte
	for frames, more := uint32(0), true; more; frames++ {
		p.post(&frame.Flow{NextIncomingID: frame.Some(frames), IncomingWindow: 1})
		more = expect[*frame.Transfer](p).More
		if got = append(got, p.payload...); more {
			p.post(&frame.Flow{NextIncomingID: frame.Some(frames + 1), Echo: true})
			if echo := expect[*frame.Flow](p); echo.Handle.Set || echo.NextOutgoingID != frames+1 {
				t.Fatalf("after %d frames the echo is %+v", frames+1, echo)
			}
		}
	}
	if !bytes.HasSuffix(got, text(body)) || !expect[*frame.Flow](p).Drain {
		t.Error("the message, or the drain behind it, is wrong")
	}
}

func TestADispositionMayCoverAnyRange(t *testing.T) {
	f, queue := start(t, setup{}), newQueue(t)
	f.connect(nil).send(queue, "a", "b", "c")
	p := f.begin()
	p.consume(0, "c", &frame.Terminus{Address: queue})
	p.drain(3, "a", "b", "c")
	p.post(&frame.Disposition{Receiver: true, First: math.MaxUint32 - 1<<30, Last: 1, Settled: true, State: frame.State{Outcome: frame.Accepted}}, &frame.End{})
	expect[*frame.End](p)
	f.holds(queue, "c")
}

func TestInterleavedAndAbortedTransfers(t *testing.T) {
	f, queue := start(t, setup{}), newQueue(t)
	p := f.begin()
	for handle, body := range []string{"second", "first", "aborted"} {
		p.produce(uint32(handle), frame.Terminus{Address: queue})
		begun := p.first(uint32(handle))
		begun.More = true
		p.transfer(begun, text(body)[:4])
	}
	p.transfer(frame.Transfer{Handle: 2, Aborted: true}, nil)
	p.transfer(frame.Transfer{Handle: 1}, text("first")[4:])
	expect[*frame.Disposition](p)
	p.transfer(frame.Transfer{Handle: 0}, text("second")[4:])
	expect[*frame.Disposition](p)
	p.call(2, nil, text("third"))
	f.holds(queue, "first", "second", "third")
}

func TestAFullQueueTakesOnlyItsProducersCredit(t *testing.T) {
	f, full := start(t, setup{}), newQueue(t, "max_depth", "1", "when_full", "block")
	f.connect(nil).send(full, "x")
	p := f.begin()
	p.produce(0, frame.Terminus{Address: full})
	p.produce(1, frame.Terminus{Address: newQueue(t)})
	for range firstWindow {
		p.transfer(p.first(0), text("x"))
	}
	if state := p.call(1, nil, text("elsewhere")); state.Outcome != frame.Accepted {
		t.Fatal(state)
	}
	p.post(&frame.Flow{NextOutgoingID: p.transfers, Handle: frame.Some[uint32](0), Echo: true})
	if credit := expect[*frame.Flow](p).LinkCredit.Value; credit != 0 {
		t.Fatalf("it has %d credit", credit)
	}
	a := f.connect(nil)
	r := a.receiver(full, nil)
	for range firstWindow + 1 {
		check(t, r.AcceptMessage(wait.Context(t), a.receive(r, "x", 0)))
	}
	for answered := uint32(0); answered < firstWindow; {
		d := expect[*frame.Disposition](p)
		answered += d.Last - d.First + 1
	}
	p.transfer(p.first(0), text("with new credit"))
	a.receive(r, "with new credit", 0)
}

// The budget has 4.5 MiB for incomplete messages. Each is larger.
func TestLargeTransfersFinishInASmallBudget(t *testing.T) {
	budget := memory.New(memory.Config{Total: 32 << 20})
	f := start(t, setup{broker: session.Config{Memory: budget}})
	var clients sync.WaitGroup
	for range 3 {
		p, payload := f.begin(), text(strings.Repeat("x", 5<<20))
		p.produce(0, frame.Terminus{Address: "topic://" + newName()})
		p.produce(1, frame.Terminus{Address: "topic://" + newName()})
		var stream strings.Builder
		for parts := []frame.Transfer{p.first(0), p.first(1)}; len(payload) > 0; payload = payload[min(len(payload), 60<<10):] {
			for _, part := range parts {
				part.More = len(payload) > 60<<10
				stream.WriteString(p.encode(part, payload[:min(len(payload), 60<<10)]))
			}
		}
		clients.Go(func() {
			p.raw(stream.String())
			for answered := uint32(0); answered < 2; {
				d := expect[*frame.Disposition](p)
				p.condition(d.State.Error, "")
				answered += d.Last - d.First + 1
			}
		})
	}
	clients.Wait()
	wait.For(t, "the memory to come back", func() bool { return budget.Used(memory.Transfers)+budget.Used(memory.Sends) == 0 })
}

func TestAClientThatStopsInALargeMessageMakesWay(t *testing.T) {
	f := start(t, setup{broker: session.Config{Memory: memory.New(memory.Config{Total: 32 << 20})}, Config: Config{stallTimeout: 100 * time.Millisecond}})
	stopped := f.begin()
	stopped.produce(0, frame.Terminus{Address: newQueue(t)})
	for part := stopped.first(0); stopped.transfers < 100; {
		part.More = true
		stopped.transfer(part, make([]byte, 60<<10))
	}
	wait.For(t, "it to pass the budget", func() bool { return f.overdraft.holder.Load() != nil })
	f.connect(nil).send("topic://"+newName(), strings.Repeat("x", 5<<20))
	stopped.closed(frame.ConnectionForced)
}
