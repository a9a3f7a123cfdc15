package client_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

func TestUnconfirmedSendsAreResentInOrder(t *testing.T) {
	m, ctx := newMock(t), testContext(t)
	session, p := m.session(client.AutoAck)
	producer, other := must(session.NewProducer(ctx, queue)), must(session.NewProducer(ctx, client.Topic("q")))
	a, b := sendAsync(t, producer, "a"), sendAsync(t, producer, "b")
	sendAsync(t, other, "x")
	sendAsync(t, producer, "c")
	p.answer(p.expectText("a"), packet.StatusOK)
	originals := []received{p.expectText("b"), p.expectText("x"), p.expectText("c")}
	check(a.Wait(ctx))
	p.cut()

	p = m.accept()
	producerID := p.expect(packet.AddProducer).reply.Int(packet.JMQProducerID)
	var resends []received
	for i, want := range [][2]uint64{{2, 2}, {1, 1}, {3, 2}} {
		r := p.expectText(string(originals[i].Body))
		equal(t, "ID", r.ID, originals[i].ID)
		equal(t, "first sequence", originals[i].Sequence, want[0])
		equal(t, "sequence and floor", [2]uint64{r.Sequence, r.Floor}, want)
		resends = append(resends, r)
	}
	equal(t, "producer ID", resends[0].ProducerID, producerID)
	equal(t, "message ID", b.MessageID().String(), resends[0].ID.String())
	p.answer(resends[2], packet.StatusResourceFull)
	p.answer(resends[1], packet.StatusOK)
	p.answer(resends[0], packet.StatusOK)
	<-b.Done()
	check(b.Wait(ctx))
	wantError(t, producer.Flush(ctx), client.ErrFull)
	check(producer.Flush(ctx))
}

func TestSendsThatCannotBeResentAreUnknown(t *testing.T) {
	for name, change := range map[string]func(*packet.Packet){
		"no extensions":     func(hello *packet.Packet) { hello.Properties.Delete(packet.QuorateProtocol) },
		"new connection ID": func(hello *packet.Packet) { hello.SetLong(packet.JMQConnectionID, 78) },
		"window passed":     func(hello *packet.Packet) { hello.SetLong(packet.QuorateResendWindow, 0) },
	} {
		t.Run(name, func(t *testing.T) {
			m, ctx := newMock(t), testContext(t)
			session, p := m.session(client.AutoAck)
			producer := must(session.NewProducer(ctx, queue))
			a := sendAsync(t, producer, "a")
			p.expectText("a")
			m.on(packet.Hello, func(reply *packet.Packet) *packet.Packet { change(reply); return reply })
			p.cut()
			wantError(t, a.Wait(ctx), client.ErrOutcomeUnknown)
			check(ctx.Err())

			sendAsync(t, producer, "b")
			p = m.accept()
			b := p.expectText("b")
			equal(t, "floor", b.Floor, b.Sequence)
			p.answer(b, packet.StatusOK)
		})
	}
}

func TestOpenMQGetsNoExtensions(t *testing.T) {
	m, ctx := newMock(t), testContext(t)
	m.actAsOpenMQ()
	session, p := m.session(client.ClientAck)
	consumer := must(session.NewConsumer(ctx, queue))
	id := p.consumerID()
	p.deliver(id, "ab", 0)
	a, b := receive(t, consumer, "a"), receive(t, consumer, "b")
	sent := sendAsync(t, must(session.NewProducer(ctx, queue)), "x")
	equal(t, "sequence", p.expectText("x").Sequence, 0)
	a.AckAsync()
	p.expectPairs(packet.Acknowledge, id, "a")
	p.cut()

	wantError(t, sent.Wait(ctx), client.ErrOutcomeUnknown, client.ErrDisconnected)
	wantError(t, a.Ack(ctx), client.ErrOutcomeUnknown, client.ErrDisconnected)
	wantError(t, b.Ack(ctx), client.ErrReturned)
	p = m.accept()
	id = p.consumerID()
	p.expect(packet.Start)
	p.deliver(id, "b", packet.FlagRedelivered)
	receive(t, consumer, "b")
	wantError(t, consumer.Close(), client.ErrOutcomeUnknown)
	closing := p.expect(packet.DeleteConsumer)
	equal(t, "QuorateSeen", closing.Has(packet.QuorateSeen), false)
	equal(t, "last seen", message.ID(closing.Body), idOf("b"))
}

func TestContextEndsDuringAnOutage(t *testing.T) {
	m, ctx := newMock(t), testContext(t)
	refused := make(chan struct{}, 1000)
	session, p := m.session(client.AutoAck, client.WithEventHook(func(e client.Event) {
		if e.Kind == client.EventAttemptFailed {
			refused <- struct{}{}
		}
	}))
	producer := must(session.NewProducer(ctx, queue))
	short, cancel := context.WithCancel(ctx)
	written := sendInBackground(short, producer, "a")
	p.expectText("a")
	m.loseQuorum()
	p.cut()
	<-refused
	cancel()
	wantError(t, <-written, client.ErrOutcomeUnknown, client.ErrNoQuorum, context.Canceled)

	short, cancel = context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	wantError(t, <-sendInBackground(short, producer, "withdrawn"), client.ErrNoQuorum, context.DeadlineExceeded)

	sendAsync(t, producer, "b")
	m.heal()
	p = m.accept()
	p.answer(p.expectText("a"), packet.StatusOK)
	b := p.expectText("b")
	equal(t, "sequence", b.Sequence, 2)
	p.answer(b, packet.StatusOK)
	check(producer.Flush(ctx))
}

// expectBlocked is for a piped test. Its clock moves only once every goroutine is blocked, so the time-out proves that the send is.
func expectBlocked(t *testing.T, producer *client.Producer) {
	t.Helper()
	ctx, cancel := context.WithTimeout(testContext(t), 30*time.Millisecond)
	defer cancel()
	_, err := producer.SendAsync(ctx, client.NewTextMessage("blocked"))
	wantError(t, err, context.DeadlineExceeded)
}

func TestSendWindow(t *testing.T) {
	for _, window := range []client.Option{client.WithSendWindow(1, 1<<20), client.WithSendWindow(100, 10)} {
		piped(func(t *testing.T, m *mock) {
			session, p := m.session(client.AutoAck, window)
			producer := must(session.NewProducer(testContext(t), queue))
			sendAsync(t, producer, "a")
			expectBlocked(t, producer)
			next := sendInBackground(testContext(t), producer, "b")
			p.answer(p.expectText("a"), packet.StatusOK)
			p.answer(p.expectText("b"), packet.StatusOK)
			check(<-next)
		})(t)
	}
}

func TestProducerCredit(t *testing.T) { piped(testProducerCredit)(t) }

func testProducerCredit(t *testing.T, m *mock) {
	m.on(packet.AddProducer, func(reply *packet.Packet) *packet.Packet { return reply.SetInt(packet.JMQSize, 2) })
	session, p := m.session(client.AutoAck)
	producer := must(session.NewProducer(testContext(t), queue))
	sendAsync(t, producer, "a")
	sendAsync(t, producer, "b")
	a, b := p.expectText("a"), p.expectText("b")
	equal(t, "flag C", [2]bool{a.Flags.Has(packet.FlagCreditSpent), b.Flags.Has(packet.FlagCreditSpent)}, [2]bool{false, true})
	p.answer(a, packet.StatusOK)
	p.answer(b, packet.StatusOK)
	expectBlocked(t, producer)
	p.write(packet.New(packet.ResumeFlow).SetLong(packet.JMQProducerID, a.ProducerID).SetInt(packet.JMQSize, 5))
	sendAsync(t, producer, "c")
	p.answer(p.expectText("c"), packet.StatusOK)
}

func TestAcknowledgementsPassPausedSends(t *testing.T) {
	m, ctx := newMock(t), testContext(t)
	session, p := m.session(client.ClientAck)
	consumer, producer := must(session.NewConsumer(ctx, queue)), must(session.NewProducer(ctx, queue))
	id := p.consumerID()
	p.write(packet.New(packet.ResumeFlow).SetInt(packet.JMQSize, 0))
	p.deliver(id, "a", 0)
	a := receive(t, consumer, "a")
	sendAsync(t, producer, "x")
	a.AckAsync()
	p.answer(p.expectPairs(packet.Acknowledge, id, "a"), packet.StatusOK)
	p.write(&packet.Packet{Type: packet.Ping, Flags: packet.FlagWantsReply})
	p.expect(packet.PingReply)

	p.write(packet.New(packet.ResumeFlow).SetInt(packet.JMQSize, 1))
	x := p.expectText("x")
	equal(t, "flag F", x.Flags.Has(packet.FlagConnectionFlow), true)
	p.answer(x, packet.StatusOK)
}

func TestProducerThatCannotBeRestoredFailsAlone(t *testing.T) {
	m, ctx := newMock(t), testContext(t)
	session, p := m.session(client.AutoAck)
	producer := must(session.NewProducer(ctx, queue))
	a := sendAsync(t, producer, "a")
	p.expectText("a")
	m.refuse(packet.AddProducer, packet.StatusNotFound)
	p.cut()
	wantError(t, a.Wait(ctx), client.ErrOutcomeUnknown, client.ErrNotFound)
	wantError(t, <-sendInBackground(ctx, producer, "b"), client.ErrNotFound)
	must(session.NewConsumer(ctx, queue))
	wantError(t, producer.Close(), client.ErrOutcomeUnknown)
	check(producer.Close())
	wantError(t, session.Close(), client.ErrOutcomeUnknown)
}

func TestRefusalDoesNotHideAnUnknownOutcomeFromFlush(t *testing.T) {
	m, ctx := newMock(t), testContext(t)
	session, p := m.session(client.AutoAck, client.WithReconnect(false))
	producer := must(session.NewProducer(ctx, queue))
	a := sendAsync(t, producer, "a")
	sendAsync(t, producer, "b")
	p.answer(p.expectText("a"), packet.StatusResourceFull)
	p.expectText("b")
	wantError(t, a.Wait(ctx), client.ErrFull)
	p.cut()
	wantError(t, producer.Flush(ctx), client.ErrOutcomeUnknown)
}

func TestCloseReportsUnconfirmedSends(t *testing.T) {
	m, ctx := newMock(t), testContext(t)
	conn := m.dial(client.WithCloseTimeout(50 * time.Millisecond))
	producer := must(must(conn.NewSession(ctx, client.AutoAck)).NewProducer(ctx, queue))
	must(producer.Send(ctx, client.NewTextMessage("a"), client.WithPersistence(false)))
	m.accept().expectText("a")
	wantError(t, conn.Close(), client.ErrOutcomeUnknown)
	wantError(t, <-sendInBackground(ctx, producer, "b"), client.ErrClosed)
	check(conn.Close())
}

func TestBadMessagesAreRefusedBeforeSending(t *testing.T) {
	m, ctx := newMock(t), testContext(t)
	session, _ := m.session(client.AutoAck)
	send := func(to client.Destination, m *client.Message, options ...client.SendOption) error {
		_, err := session.Send(ctx, to, m, options...)
		return err
	}
	wantError(t, send(queue, nil), client.ErrInvalid)
	wantError(t, send(client.Queue("a\tb"), new(client.Message)), client.ErrInvalid)
	wantError(t, send(queue, new(client.Message), client.WithPriority(256)), client.ErrInvalid)
	wantError(t, send(queue, new(client.Message), client.WithTTL(-1)), client.ErrInvalid)
	wantError(t, send(queue, &client.Message{Properties: client.Properties{"p": client.CharValue('x')}}), client.ErrInvalid)
	wantError(t, send(queue, client.NewBytesMessage(make([]byte, client.MaxBodySize+1))), client.ErrTooLarge)
}

func TestNumbersNeverGoBackAmongManyDestinations(t *testing.T) {
	m, ctx := newMock(t), testContext(t)
	session, p := m.session(client.AutoAck)
	send := func(to client.Destination) received {
		must(session.Send(ctx, to, client.NewTextMessage("a"), client.WithPersistence(false)))
		r := p.expectText("a")
		p.answer(r, packet.StatusOK)
		return r
	}
	send(queue)
	send(queue)
	for i := range 1100 {
		send(client.Queue(fmt.Sprint("temporary_destination://queue/", i)))
	}
	again := send(queue)
	equal(t, "sequence and floor", [2]uint64{again.Sequence, again.Floor}, [2]uint64{3, 3})
}
