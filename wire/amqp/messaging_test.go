package amqp

import (
	"fmt"
	"strings"
	"testing"

	goamqp "github.com/Azure/go-amqp"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/amqp/frame"
)

func TestEverySettleModeConsumes(t *testing.T) {
	f, ctx := start(t, setup{}), wait.Context(t)
	a := f.connect(&goamqp.ConnOptions{SASLType: goamqp.SASLTypeAnonymous()})
	for _, senderMode := range []goamqp.SenderSettleMode{goamqp.SenderSettleModeUnsettled, goamqp.SenderSettleModeSettled, goamqp.SenderSettleModeMixed} {
		for _, receiverMode := range []goamqp.ReceiverSettleMode{goamqp.ReceiverSettleModeFirst, goamqp.ReceiverSettleModeSecond} {
			queue := newQueue(t)
			s := a.sender(queue, &goamqp.SenderOptions{SettlementMode: &senderMode})
			r := a.receiver(queue, &goamqp.ReceiverOptions{RequestedSenderSettleMode: &senderMode, SettlementMode: &receiverMode})
			check(t, s.Send(ctx, &goamqp.Message{Value: "a"}, nil))
			check(t, r.AcceptMessage(ctx, a.receive(r, "a", 0)))
			check(t, r.Close(ctx))
			f.holds(queue)
		}
	}
}

func TestOutcomes(t *testing.T) {
	f, ctx, dead := start(t, setup{}), wait.Context(t), newName()
	a, queue := f.connect(nil), newQueue(t, "dead_letter", dead)
	a.send(queue, "a")
	r := a.receiver(queue, &goamqp.ReceiverOptions{SettlementMode: goamqp.ReceiverSettleModeSecond.Ptr()})
	check(t, r.ReleaseMessage(ctx, a.receive(r, "a", 0)))
	check(t, r.ModifyMessage(ctx, a.receive(r, "a", 0), nil))
	check(t, r.ModifyMessage(ctx, a.receive(r, "a", 0), &goamqp.ModifyMessageOptions{DeliveryFailed: true}))
	a.receive(r, "a", 1)
	check(t, r.Close(ctx)) // the application may have seen it
	r = a.receiver(queue, nil)
	check(t, r.RejectMessage(ctx, a.receive(r, "a", 2), nil))
	m, err := a.receiver(dead, nil).Receive(ctx, nil)
	if check(t, err); m.Value != "a" {
		t.Errorf("the dead letter is %v", m.Value)
	}
}

func TestMoreMessagesThanAnyWindowKeepTheirOrder(t *testing.T) {
	const count = 6000
	f, ctx, queue := start(t, setup{}), wait.Context(t), newQueue(t)
	a := f.connect(nil)
	s, r := a.sender(queue, nil), a.receiver(queue, &goamqp.ReceiverOptions{Credit: 500})
	var receipts []goamqp.SendReceipt
	for i := range count {
		receipt, err := s.SendWithReceipt(ctx, &goamqp.Message{Value: fmt.Sprint(i)}, nil)
		check(t, err)
		receipts = append(receipts, receipt)
	}
	for i, receipt := range receipts {
		state, err := receipt.Wait(ctx)
		if _, accepted := state.(*goamqp.StateAccepted); !accepted {
			t.Fatal(state, err)
		}
		check(t, r.AcceptMessage(ctx, a.receive(r, fmt.Sprint(i), 0)))
	}
	check(t, r.Close(ctx))
	f.holds(queue)
}

func TestLargeMessagesInFramesOfAnySize(t *testing.T) {
	f, queue := start(t, setup{}), newQueue(t)
	body := strings.Repeat("0123456789abcdef", 3<<16+1)
	for _, size := range []uint32{513, 1 << 20} {
		a := f.connect(&goamqp.ConnOptions{MaxFrameSize: size})
		a.send(queue, body, body[:20<<10], "small")
		r := a.receiver(queue, &goamqp.ReceiverOptions{Credit: 3, RequestedSenderSettleMode: goamqp.SenderSettleModeSettled.Ptr()})
		a.receive(r, body, 0)
		a.receive(r, body[:20<<10], 0)
		a.receive(r, "small", 0)
		check(t, r.Close(wait.Context(t)))
	}
	f.holds(queue)
}

func TestAMessageTooLargeForItsConsumerStaysInTheQueue(t *testing.T) {
	f, queue, body := start(t, setup{}), newQueue(t), strings.Repeat("x", 200)
	a := f.connect(nil)
	a.send(queue, body)
	_, err := a.receiver(queue, &goamqp.ReceiverOptions{MaxMessageSize: 100}).Receive(wait.Context(t), nil)
	refused(t, err, frame.MessageSizeExceeded)
	a.receive(a.receiver(queue, nil), body, 0)
}

func TestRefusals(t *testing.T) {
	f, ctx := start(t, setup{}), wait.Context(t)
	a, full := f.connect(nil), newQueue(t, "max_depth", "1", "max_message_size", "1KiB")
	s := a.sender(full, nil)
	refused(t, s.Send(ctx, goamqp.NewMessage(make([]byte, 1025)), nil), frame.MessageSizeExceeded)
	check(t, s.Send(ctx, &goamqp.Message{Value: "a"}, nil))
	refused(t, s.Send(ctx, &goamqp.Message{Value: "b"}, nil), frame.ResourceLimitExceeded)
	refused(t, a.sender("", nil).Send(ctx, &goamqp.Message{Value: "c"}, nil), frame.NotFound)
	_, err := a.NewSender(ctx, "mq.sys.nothing", nil)
	refused(t, err, frame.NotFound)
	_, err = a.NewReceiver(ctx, full, &goamqp.ReceiverOptions{Filters: []goamqp.LinkFilter{goamqp.NewSelectorFilter("a =")}})
	refused(t, err, frame.InvalidField)
	_, err = a.NewReceiver(ctx, full, &goamqp.ReceiverOptions{Filters: []goamqp.LinkFilter{goamqp.NewLinkFilter("other", 7, "x")}})
	refused(t, err, frame.NotImplemented)

	p := f.begin() // a settled send has no answer, so its link ends
	p.produce(0, frame.Terminus{Address: full})
	settled := p.first(0)
	settled.Settled = true
	p.transfer(settled, text("d"))
	p.condition(expect[*frame.Detach](p).Error, frame.ResourceLimitExceeded)
}

func TestRequestAndReplyThroughADynamicNodeAndTheRelay(t *testing.T) {
	f, ctx, queue := start(t, setup{}), wait.Context(t), newQueue(t)
	asker, answerer := f.connect(nil), f.connect(nil)
	replies, relay := asker.receiver("", &goamqp.ReceiverOptions{DynamicAddress: true}), answerer.sender("", nil)
	check(t, asker.sender(queue, nil).Send(ctx, &goamqp.Message{Value: "q", Properties: &goamqp.MessageProperties{ReplyTo: new(replies.Address())}}, nil))
	request := answerer.receive(answerer.receiver(queue, nil), "q", 0)
	reply := &goamqp.Message{Value: "a", Properties: &goamqp.MessageProperties{To: request.Properties.ReplyTo}}
	check(t, relay.Send(ctx, reply, nil))
	asker.receive(replies, "a", 0)
	_, err := answerer.NewReceiver(ctx, replies.Address(), nil)
	refused(t, err, frame.ResourceLocked)
	check(t, replies.Close(ctx))
	refused(t, relay.Send(ctx, reply, nil), frame.NotFound)
}

func TestSelectorsAndNoLocal(t *testing.T) {
	f, ctx, topic := start(t, setup{}), wait.Context(t), "topic://"+newName()
	a := f.connect(nil)
	red := a.receiver(topic, &goamqp.ReceiverOptions{Filters: []goamqp.LinkFilter{goamqp.NewSelectorFilter("color = 'red'")}})
	others := a.receiver(topic, &goamqp.ReceiverOptions{Filters: []goamqp.LinkFilter{goamqp.NewLinkFilter("x", 0x0000468C00000003, "NoLocalFilter{}")}})
	s := a.sender(topic, nil)
	for _, color := range []string{"blue", "red"} {
		check(t, s.Send(ctx, &goamqp.Message{Value: color, ApplicationProperties: map[string]any{"color": color}}, nil))
	}
	f.connect(nil).send(topic, "foreign")
	a.receive(red, "red", 0)
	a.receive(others, "foreign", 0)
}

func TestADurableSubscriptionOutlivesADetachButNotAClose(t *testing.T) {
	f, topic := start(t, setup{}), newName()
	p, a := f.begin(), f.connect(nil)
	p.consume(0, "sub", &frame.Terminus{Address: topic, Durable: 2, Capabilities: []string{"topic"}, Filters: frame.Map{frame.Selector("1 = 1")}})
	p.detach(0, false, "")
	a.send("topic://"+topic, "kept")
	if source := p.consume(0, "sub", nil).Source; source == nil || source.Durable != 2 || len(source.Filters) != 1 {
		t.Fatalf("the subscription's source is %+v", source)
	}
	p.post(p.credit(0, 1))
	p.receive("kept")
	p.consume(1, "sub", nil)
	p.detach(1, true, frame.ResourceLocked)
	p.detach(0, true, "")
	if p.consume(0, "sub", nil).Source != nil {
		t.Fatal("it still exists")
	}
	p.condition(expect[*frame.Detach](p).Error, frame.NotFound)
}

func TestAGlobalSubscriptionIsSharedAmongContainers(t *testing.T) {
	f, name := start(t, setup{}), newName()
	source := &frame.Terminus{Address: name, Durable: 2, Capabilities: []string{"topic", "shared", "global"}}
	peers := []*peer{f.begin(), f.begin()}
	for i, p := range peers {
		p.consume(0, fmt.Sprint(name, "|global", i), source)
	}
	f.connect(nil).send("topic://"+name, "0", "1")
	for i, p := range peers {
		p.post(p.credit(0, 1))
		p.receive(fmt.Sprint(i))
	}
}

func TestABrowserConsumesNothing(t *testing.T) {
	f, queue := start(t, setup{}), newQueue(t)
	f.connect(nil).send(queue, "a", "b")
	p := f.begin()
	p.consume(0, "browser", &frame.Terminus{Address: queue, DistributionMode: "copy"})
	p.post(p.credit(0, 1))
	p.post(&frame.Disposition{Receiver: true, First: p.receive("a"), Settled: true, State: frame.State{Outcome: frame.Accepted}})
	p.drain(10, "b")
	p.drain(20)
	p.detach(0, true, "")
	f.holds(queue, "a", "b")
}

func TestDeletingAQueueEndsOnlyItsLinks(t *testing.T) {
	f, ctx, queue := start(t, setup{}), wait.Context(t), newQueue(t)
	a := f.connect(nil)
	r := a.receiver(queue, nil)
	check(t, sharedNode.Editor.DeleteDestination(ctx, message.Destination{Kind: message.Queue, Name: queue}, false))
	_, err := r.Receive(ctx, nil)
	refused(t, err, frame.ResourceDeleted)
	a.send(newQueue(t), "a")
}
