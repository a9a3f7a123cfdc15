package client_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// consumer returns a consumer of a destination with the mock's ID for it.
func (m *mock) consumer(mode client.AckMode, from client.Destination, options ...client.Option) (*client.Session, *client.Consumer, *peer, int64) {
	session, p := m.session(mode, options...)
	return session, must(session.NewConsumer(testContext(m.t), from)), p, p.consumerID()
}

func awaitBuffered(t *testing.T, c *client.Consumer, count int) {
	t.Helper()
	wait.For(t, "a full buffer", func() bool { return c.Buffered() == count })
}

func TestReconnectResendsAcksAndAbsorbsRedeliveries(t *testing.T) {
	m, ctx := newMock(t), testContext(t)
	_, consumer, p, oldID := m.consumer(client.ClientAck, queue)
	p.deliver(oldID, "abc", 0)
	a, b := receive(t, consumer, "a"), receive(t, consumer, "b")
	a.AckAsync()
	p.expectPairs(packet.Acknowledge, oldID, "a")
	awaitBuffered(t, consumer, 1)
	p.cut()

	p = m.accept()
	added := p.expect(packet.AddConsumer)
	equal(t, "old consumer ID", added.Int(packet.JMQOldConsumerID), oldID)
	id := added.reply.Int(packet.JMQConsumerID)
	ack := p.expectPairs(packet.Acknowledge, id, "a")
	p.expect(packet.Start)
	p.deliver(id, "abc", packet.FlagRedelivered)
	p.answer(ack, packet.StatusOK)
	p.deliver(id, "d", 0)

	receive(t, consumer, "c")
	receive(t, consumer, "d")
	check(a.Ack(ctx))
	b.AckAsync()
	p.answer(p.expectPairs(packet.Acknowledge, id, "b"), packet.StatusOK)
	check(consumer.Flush(ctx))
}

func TestRedeliveryThroughAnotherConsumerIsAbsorbed(t *testing.T) {
	m, ctx := newMock(t), testContext(t)
	session, first, p, id := m.consumer(client.ClientAck, queue)
	second, unrelated := must(session.NewConsumer(ctx, queue)), must(session.NewConsumer(ctx, client.Topic("q")))
	p.deliver(id, "a", 0)
	a := receive(t, first, "a")
	p.cut()

	p = m.accept()
	p.consumerID()
	secondID, unrelatedID := p.consumerID(), p.consumerID()
	p.expect(packet.Start)
	p.deliver(secondID, "ab", packet.FlagRedelivered)
	p.deliver(unrelatedID, "a", 0)
	receive(t, second, "b")
	receive(t, unrelated, "a")
	a.AckAsync()
	p.answer(p.expectPairs(packet.Acknowledge, secondID, "a"), packet.StatusOK)
}

func TestPrivateSubscriptionKeepsItsBufferThroughAReconnect(t *testing.T) {
	m := newMock(t)
	_, consumer, p, id := m.consumer(client.ClientAck, client.Topic("t"))
	p.deliver(id, "ab", 0)
	awaitBuffered(t, consumer, 2)
	p.cut()
	p = m.accept()
	id = p.consumerID()
	p.expect(packet.Start)
	p.deliver(id, "bc", packet.FlagRedelivered)
	for _, want := range "abc" {
		receive(t, consumer, string(want))
	}
}

func TestAutoAckNeverLosesAMessage(t *testing.T) {
	m, ctx := newMock(t), testContext(t)
	_, consumer, p, id := m.consumer(client.AutoAck, queue)
	receiveInBackground := func(ctx context.Context) <-chan *client.Message {
		return background(func() *client.Message { return must(consumer.Receive(ctx)) })
	}

	// The socket breaks before the reply.
	p.deliver(id, "a", 0)
	result := receiveInBackground(ctx)
	p.expectPairs(packet.Acknowledge, id, "a")
	p.cut()
	p = m.accept()
	id = p.consumerID()
	ack := p.expectPairs(packet.Acknowledge, id, "a")
	equal(t, "messages returned before the reply", len(result), 0)
	p.answer(ack, packet.StatusOK)
	equal(t, "text", must((<-result).Text()), "a")

	// Another connection has b; then the context ends before the reply for c.
	p.deliver(id, "bc", 0)
	short, cancel := context.WithCancel(ctx)
	result = receiveInBackground(short)
	p.answer(p.expectPairs(packet.Acknowledge, id, "b"), packet.StatusGone)
	ack = p.expectPairs(packet.Acknowledge, id, "c")
	cancel()
	c := <-result
	equal(t, "text", must(c.Text()), "c")
	wantError(t, c.Ack(short), client.ErrOutcomeUnknown)
	p.answer(ack, packet.StatusOK)
	check(c.Ack(ctx))
}

func TestAcksMergeAndARefusalIsTracedToItsMessage(t *testing.T) {
	m, ctx := newMock(t), testContext(t)
	_, consumer, p, id := m.consumer(client.DupsOKAck, queue)
	p.deliver(id, "abcdefg", 0)
	var unanswered []received
	for _, letter := range "abcd" {
		receive(t, consumer, string(letter))
		unanswered = append(unanswered, p.expectPairs(packet.Acknowledge, id, string(letter)))
	}
	e, f, g := receive(t, consumer, "e"), receive(t, consumer, "f"), receive(t, consumer, "g")
	for _, ack := range unanswered {
		p.answer(ack, packet.StatusOK)
	}
	p.answer(p.expectPairs(packet.Acknowledge, id, "efg"), packet.StatusGone)
	p.answer(p.expectPairs(packet.Acknowledge, id, "e"), packet.StatusOK)
	p.answer(p.expectPairs(packet.Acknowledge, id, "f"), packet.StatusGone)
	p.answer(p.expectPairs(packet.Acknowledge, id, "g"), packet.StatusOK)
	check(e.Ack(ctx))
	wantError(t, f.Ack(ctx), client.ErrReturned)
	check(g.Ack(ctx))
}

func TestRedeliveryWithoutAReconnect(t *testing.T) {
	m := newMock(t)
	_, consumer, p, id := m.consumer(client.ClientAck, queue)
	p.deliver(id, "ab", 0)
	a := receive(t, consumer, "a")
	receive(t, consumer, "b")
	p.deliver(id, "ab", packet.FlagRedelivered)
	awaitBuffered(t, consumer, 2)
	a.AckAsync()
	p.answer(p.expectPairs(packet.Acknowledge, id, "a"), packet.StatusOK)
	equal(t, "redelivered", receive(t, consumer, "b").Redelivered, true)
}

func TestBufferIsOrderedByPriorityAndDropsExpiredMessages(t *testing.T) {
	m := newMock(t)
	_, consumer, p, id := m.consumer(client.ClientAck, queue)
	urgent, expired := textPacket(id, "u", 0), textPacket(id, "x", 0)
	urgent.Priority, expired.Expiration = 9, time.Now().UnixMilli()-1000
	p.deliver(id, "a", 0)
	p.write(expired)
	p.deliver(id, "b", 0)
	p.write(urgent)
	awaitBuffered(t, consumer, 4)
	for _, want := range "uab" {
		receive(t, consumer, string(want))
	}
	dead := p.expectPairs(packet.Acknowledge, id, "x")
	equal(t, "ack type", dead.Int(packet.JMQAckType), packet.AckTypeDead)
	equal(t, "reason", dead.Int(packet.JMQDeadReason), packet.DeadReasonExpired)
}

func TestConsumerCredit(t *testing.T) {
	m := newMock(t)
	_, consumer, p, id := m.consumer(client.ClientAck, queue, client.WithConsumerFlowLimit(4), client.WithConsumerFlowThreshold(25))
	p.deliver(id, "abc", 0)
	p.deliver(id, "d", packet.FlagCreditSpent|packet.FlagConnectionFlow)
	equal(t, "consumer of the connection's grant", p.expect(packet.ResumeFlow).Has(packet.JMQConsumerID), false)
	for _, want := range "abc" {
		receive(t, consumer, string(want))
	}
	equal(t, "grant", p.expect(packet.ResumeFlow).Int(packet.JMQSize), 3)
}

func TestConsumerCreditFollowsMessageSize(t *testing.T) {
	m := newMock(t)
	_, _, p, id := m.consumer(client.ClientAck, queue, client.WithConsumerFlowBytes(55_000))
	p.write(textPacket(id, strings.Repeat("a", 10_000), packet.FlagCreditSpent))
	equal(t, "grant", p.expect(packet.ResumeFlow).Int(packet.JMQSize), 4)
}

func TestRecoverReturnsUnseenAndSeenMessagesApart(t *testing.T) {
	m, ctx := newMock(t), testContext(t)
	session, consumer, p, id := m.consumer(client.ClientAck, queue)
	p.deliver(id, "abcd", 0)
	a := receive(t, consumer, "a")
	receive(t, consumer, "b")
	check(session.Recover(ctx))
	p.expect(packet.Stop)
	equal(t, "marked", p.expectPairs(packet.Redeliver, id, "cd").Bool(packet.JMQSetRedelivered), false)
	equal(t, "marked", p.expectPairs(packet.Redeliver, id, "ab").Bool(packet.JMQSetRedelivered), true)
	p.expect(packet.Start)
	wantError(t, a.Ack(ctx), client.ErrReturned)
	p.deliver(id, "a", packet.FlagRedelivered)
	receive(t, consumer, "a")
}

func TestClosedConsumerLeavesItsMessagesToTheSession(t *testing.T) {
	m, ctx := newMock(t), testContext(t)
	session, consumer, p, id := m.consumer(client.ClientAck, queue)
	p.deliver(id, "abc", 0)
	a, b := receive(t, consumer, "a"), receive(t, consumer, "b")
	check(consumer.Close())
	closing := p.expect(packet.DeleteConsumer)
	equal(t, "QuorateSeen", closing.Bool(packet.QuorateSeen), true)
	equal(t, "seen", [2]message.ID(must(packet.ParseIDs(nil, closing.Body))), [2]message.ID{idOf("a"), idOf("b")})
	_, err := consumer.Receive(ctx)
	wantError(t, err, client.ErrClosed)

	a.AckAsync()
	p.answer(p.expectPairs(packet.Acknowledge, id, "a"), packet.StatusOK)
	check(a.Ack(ctx))
	check(session.Close())
	wantError(t, b.Ack(ctx), client.ErrClosed)
}

func TestAbandonedConsumerIsDeleted(t *testing.T) {
	m := newMock(t)
	session, p := m.session(client.AutoAck)
	ctx, cancel := context.WithCancel(testContext(t))
	m.on(packet.AddConsumer, func(*packet.Packet) *packet.Packet { cancel(); return nil })
	_, err := session.NewConsumer(ctx, queue)
	wantError(t, err, context.Canceled)
	p.write(packet.NewReply(packet.AddConsumer, p.expect(packet.AddConsumer).CID, packet.StatusOK).SetLong(packet.JMQConsumerID, 99))
	equal(t, "deleted", p.expect(packet.DeleteConsumer).Int(packet.JMQConsumerID), 99)
}

func TestCorruptBodyIsAnErrorOfTheMessageAlone(t *testing.T) {
	m := newMock(t)
	_, consumer, p, id := m.consumer(client.ClientAck, queue)
	p.deliver(id, "z", packet.FlagCompressed)
	p.deliver(id, "a", 0)
	_, err := must(consumer.Receive(testContext(t))).Text()
	wantError(t, err, client.ErrInvalid)
	_, err = receive(t, consumer, "a").Map()
	wantError(t, err, client.ErrInvalid)
}

func TestBrowsingGoesOnThroughAReconnect(t *testing.T) {
	m, ctx := newMock(t), testContext(t)
	session, p := m.session(client.AutoAck)
	browser := must(session.NewBrowser(ctx, queue, ""))
	result := background(func() (texts string) {
		for m, err := range browser.Messages(ctx) {
			texts += must(must(m, err).Text())
		}
		return texts
	})
	list := func(id int64, letters string) {
		reply := packet.NewReply(packet.Browse, p.expect(packet.Browse).CID, packet.StatusOK).SetLong(packet.JMQConsumerID, id)
		for _, letter := range letters {
			reply.Body = packet.AppendIDs(reply.Body, idOf(string(letter)))
		}
		p.write(reply)
	}
	list(100, "abcdefghijklmnopqr")
	p.answer(p.expect(packet.Deliver), packet.StatusOK)
	p.deliver(100, "a", packet.FlagLast)
	p.answer(p.expect(packet.Deliver), packet.StatusOK)
	p.deliver(100, "q", 0)
	p.cut()

	p = m.accept()
	list(101, "aqrz")
	fetch := p.expect(packet.Deliver)
	equal(t, "IDs asked for", string(fetch.Body), string(packet.AppendIDs(nil, idOf("q"), idOf("r"))))
	p.answer(fetch, packet.StatusOK)
	p.deliver(101, "q", 0)
	p.deliver(101, "r", packet.FlagLast)
	equal(t, "browsed", <-result, "aqr")
}
