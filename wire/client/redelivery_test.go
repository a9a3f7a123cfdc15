package client_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// The broker takes a message back after its ack_timeout, and may deliver it to
// the same connection while that still has the first copy.

func TestCopyThatCrossesAnAckComesOnlyIfTheAckIsRefused(t *testing.T) {
	for name, ackFirst := range map[string]bool{"ack, then copy": true, "copy, then ack": false} {
		for status, want := range map[packet.Status]string{packet.StatusOK: "z", packet.StatusGone: "az"} {
			t.Run(name+": "+want, piped(func(t *testing.T, m *mock) {
				_, consumer, p, id := m.consumer(client.ClientAck, queue)
				p.deliver(id, "a", 0)
				a := receive(t, consumer, "a")
				if ackFirst {
					a.AckAsync()
				}
				p.deliver(id, "a", packet.FlagRedelivered)
				synctest.Wait()
				a.AckAsync()
				ack := p.expectPairs(packet.Acknowledge, id, "a")
				next := background(func() string { return must(must(consumer.Receive(t.Context())).Text()) })
				synctest.Wait()
				equal(t, "messages before the reply", len(next), 0)

				p.answer(ack, status)
				p.deliver(id, "z", 0)
				equal(t, "next", <-next, want[:1])
				synctest.Wait()
				equal(t, "buffered", consumer.Buffered(), len(want)-1)
			}))
		}
	}
}

func TestWithheldCopyOfAClosedConsumerGoesBack(t *testing.T) {
	piped(func(t *testing.T, m *mock) {
		session, first, p, id := m.consumer(client.ClientAck, queue)
		second := must(session.NewConsumer(t.Context(), queue))
		secondID := p.consumerID()
		p.deliver(id, "a", 0)
		receive(t, first, "a").AckAsync()
		ack := p.expectPairs(packet.Acknowledge, id, "a")
		p.deliver(secondID, "a", packet.FlagRedelivered)
		synctest.Wait()
		check(second.Close())
		p.answer(ack, packet.StatusGone)
		p.expectPairs(packet.Redeliver, secondID, "a")
	})(t)
}

func TestCopyReplacesOneThatIsStillBuffered(t *testing.T) {
	piped(func(t *testing.T, m *mock) {
		session, first, p, id := m.consumer(client.ClientAck, queue)
		second := must(session.NewConsumer(t.Context(), queue))
		secondID := p.consumerID()
		p.deliver(id, "abc", 0)
		p.deliver(id, "aa", packet.FlagRedelivered)
		p.deliver(secondID, "b", packet.FlagRedelivered)
		p.deliver(id, "d", 0)
		p.deliver(id, "d", packet.FlagRedelivered)
		synctest.Wait()
		equal(t, "buffered", [2]int{first.Buffered(), second.Buffered()}, [2]int{3, 1})
		equal(t, "redelivered", receive(t, first, "a").Redelivered, true)
		receive(t, first, "c")
		receive(t, first, "d")
		receive(t, second, "b")
	})(t)
}

func TestCopyThatCrossesATransactedAckIsNotReceivedTwice(t *testing.T) {
	piped(func(t *testing.T, m *mock) {
		_, consumer, p, id := m.consumer(client.Transacted, queue)
		p.deliver(id, "a", 0)
		receive(t, consumer, "a")
		ack := p.expectPairs(packet.Acknowledge, id, "a")
		p.deliver(id, "a", packet.FlagRedelivered)
		p.answer(ack, packet.StatusOK)
		p.deliver(id, "b", 0)
		receive(t, consumer, "b")
	})(t)
}

func TestCopyAfterARollbackComesThoughTheAckIsUnanswered(t *testing.T) {
	piped(func(t *testing.T, m *mock) {
		session, consumer, p, id := m.consumer(client.Transacted, queue)
		p.deliver(id, "a", 0)
		receive(t, consumer, "a")
		ack := p.expectPairs(packet.Acknowledge, id, "a")
		check(session.Rollback(t.Context()))
		p.deliver(id, "a", packet.FlagRedelivered)
		p.answer(ack, packet.StatusOK)
		receive(t, consumer, "a")
	})(t)
}

func TestCloseWaitsForARecoverUnderWay(t *testing.T) {
	ctx, q, s := testContext(t), client.Queue(uniqueName()), newSession(t, client.ClientAck)
	sendTexts(t, s, q, "a")
	consumer := must(s.NewConsumer(ctx, q))
	receiveTexts(t, consumer, "a1")
	ended, cancel := context.WithCancel(ctx)
	cancel()
	wantError(t, s.Recover(ended), context.Canceled)
	check(consumer.Close())
	receiveTexts(t, must(s.NewConsumer(ctx, q)), "a2")
}

func TestCloseNamesWhatARecoverHasYetToReturn(t *testing.T) {
	for _, closed := range []string{"consumer", "session"} {
		t.Run(closed, piped(func(t *testing.T, m *mock) {
			session, consumer, p, id := m.consumer(client.ClientAck, queue)
			p.deliver(id, "ab", 0)
			receive(t, consumer, "a")
			m.ignore(packet.Stop)
			ended, cancel := context.WithCancel(t.Context())
			cancel()
			wantError(t, session.Recover(ended), context.Canceled)
			if closed == "consumer" {
				check(consumer.Close())
			} else {
				wantError(t, session.Close(), context.DeadlineExceeded)
			}
			seen := p.unread(packet.DeleteConsumer)[0].Body
			equal(t, "seen", string(seen), string(packet.AppendIDs(nil, idOf("a"))))
		}))
	}
}
