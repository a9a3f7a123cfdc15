package amqp

import (
	"fmt"
	"strings"
	"testing"

	goamqp "github.com/Azure/go-amqp"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/amqp/frame"
)

// settleNext expects a message, and settles it.
func (p *peer) settleNext(body string, state frame.State) {
	p.t.Helper()
	id := p.receive(body)
	p.post(&frame.Disposition{Receiver: true, First: id, Last: id, Settled: true, State: state})
}

func TestDrainFindsWhatWasJustReleased(t *testing.T) {
	f, queue := start(t, setup{}), newQueue(t)
	f.connect(nil).send(queue, "a")
	p := f.begin()
	p.consume(0, "c", &frame.Terminus{Address: queue})
	for i := range uint32(10) {
		p.drain(5*(i+1), "a")
		p.post(&frame.Disposition{Receiver: true, First: i, Last: i, Settled: true, State: frame.State{Outcome: frame.Released}})
	}
}

func TestADrainedLinkLeavesTheNextMessageToOthers(t *testing.T) {
	f, queue := start(t, setup{}), newQueue(t)
	p, s := f.begin(), f.connect(nil).sender(queue, nil)
	p.consume(0, "c", &frame.Terminus{Address: queue})
	p.consume(1, "d", &frame.Terminus{Address: queue})
	for i := range uint32(10) {
		p.drain(5 * (i + 1))
		check(t, s.Send(wait.Context(t), &goamqp.Message{Value: "a"}, nil))
		p.drainLink(1, 5*(i+1), "a")
	}
}

func TestDrainWaitsForLargeMessagesAndForASearch(t *testing.T) {
	f, queue, large := start(t, setup{}), newQueue(t), strings.Repeat("x", 300<<10)
	a, ctx := f.connect(nil), wait.Context(t)
	s := a.sender(queue, &goamqp.SenderOptions{SettlementMode: goamqp.SenderSettleModeSettled.Ptr()})
	for range 5000 {
		check(t, s.Send(ctx, &goamqp.Message{Value: "other", ApplicationProperties: map[string]any{"k": "no"}}, nil))
	}
	s = a.sender(queue, nil)
	p := f.begin()
	p.consume(0, "c", &frame.Terminus{Address: queue, Filters: frame.Map{frame.Selector("k LIKE 'y%s'")}})
	for i, count := range []int{1, 0, 30} { // the last are more than a consumer's window of bytes
		for range count {
			check(t, s.Send(ctx, &goamqp.Message{Value: large, ApplicationProperties: map[string]any{"k": "yes"}}, nil))
		}
		request := p.credit(0, uint32(100*(i+1)))
		request.Drain = true
		p.post(request)
		for count > 0 {
			if !expect[*frame.Transfer](p).More {
				count--
			}
		}
		if !expect[*frame.Flow](p).Drain {
			t.Fatal("the drain has no answer")
		}
	}
}

func TestDrainEndsWhenTheMessagesAreForOthers(t *testing.T) {
	f := start(t, setup{})
	for _, settings := range [][]string{nil, {"in_order", "true"}, {"dispatch", "exclusive"}} {
		queue, p := newQueue(t, settings...), f.begin()
		s := f.connect(nil).sender(queue, nil)
		for i := range 2 {
			check(t, s.Send(wait.Context(t), &goamqp.Message{Value: fmt.Sprint(i), Properties: &goamqp.MessageProperties{GroupID: new("g")}}, nil))
		}
		p.consume(0, "c", &frame.Terminus{Address: queue})
		p.consume(1, "d", &frame.Terminus{Address: queue})
		p.drain(1, "0")
		p.drainLink(1, 5)
	}
}

func TestUndeliverableHereGoesToOtherLinksOnly(t *testing.T) {
	f, queue := start(t, setup{}), newQueue(t)
	a, p := f.connect(nil), f.begin()
	a.send(queue, "a")
	p.consume(0, "c", &frame.Terminus{Address: queue})
	p.post(p.credit(0, 10))
	notHere := frame.State{Outcome: frame.Modified, DeliveryFailed: true, UndeliverableHere: true}
	p.settleNext("a", notHere)
	a.send(queue, "b")
	p.settleNext("b", notHere)
	p.drain(10)
	a.send(queue, "c")
	p.drain(20, "c")
	r := a.receiver(queue, &goamqp.ReceiverOptions{Credit: 2})
	check(t, r.ReleaseMessage(wait.Context(t), a.receive(r, "a", 1)))
	p.drain(30)
}
