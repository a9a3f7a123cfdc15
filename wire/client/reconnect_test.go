package client_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/body/javaser"
	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/internal/takeover"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// cutter is a dialer whose sockets the test can break.
type cutter struct {
	mu        sync.Mutex
	sockets   []net.Conn
	connected chan struct{}
}

func dialCuttable(t *testing.T, list string, options ...client.Option) (*client.Conn, *cutter) {
	c := &cutter{connected: make(chan struct{}, 100)}
	conn := dial(t, list, append(options, client.WithEventHook(func(e client.Event) {
		if e.Kind == client.EventConnected {
			c.connected <- struct{}{}
		}
	}), client.WithDialer(func(ctx context.Context, network, hostPort string) (net.Conn, error) {
		socket, err := new(net.Dialer).DialContext(ctx, network, hostPort)
		if err == nil {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.sockets = append(c.sockets, socket)
		}
		return socket, err
	}))...)
	<-c.connected
	return conn, c
}

func (c *cutter) cut() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, socket := range c.sockets {
		socket.Close()
	}
	c.sockets = nil
}

func (c *cutter) reconnect(t *testing.T) {
	c.cut()
	select {
	case <-c.connected:
	case <-testContext(t).Done():
		t.Fatal("no reconnect")
	}
}

// This holds with any broker, whether or not it has the extensions.
func TestReconnectRestoresEverything(t *testing.T) {
	ctx, q, topic := testContext(t), client.Queue(uniqueName()), client.Topic(uniqueName())
	conn, socket := dialCuttable(t, address, client.WithClientID(uniqueName()))
	s, transacted := must(conn.NewSession(ctx, client.ClientAck)), must(conn.NewSession(ctx, client.Transacted))
	temporary := must(conn.NewTemporaryQueue(ctx))
	consumers := map[client.Destination]*client.Consumer{
		q:         must(s.NewConsumer(ctx, q)),
		topic:     must(s.NewConsumer(ctx, topic, client.WithDurableSubscription("d"))),
		temporary: must(s.NewConsumer(ctx, temporary)),
	}
	sendTexts(t, s, q, "a")
	held := receive(t, consumers[q], "a")
	sendTexts(t, transacted, q, "x")
	socket.reconnect(t)

	wantError(t, transacted.Commit(ctx), client.ErrRolledBack)
	if err := held.Ack(ctx); errors.Is(err, client.ErrReturned) {
		check(receive(t, consumers[q], "a").Ack(ctx))
	} else {
		check(err)
	}
	for to, consumer := range consumers {
		sendTexts(t, transacted, to, "b")
		check(transacted.Commit(ctx))
		check(receive(t, consumer, "b").Ack(ctx))
	}
}

// More messages than any of the credits of either side, which must all be renewed.
func TestCreditsAreRenewed(t *testing.T) {
	for _, properties := range []string{"imqConnectionFlowCount=0", "imqConnectionFlowLimitEnabled=true imqConnectionFlowLimit=200"} {
		ctx, q, s := testContext(t), client.Queue(uniqueName()), newSession(t, client.DupsOKAck, with(properties))
		producer, consumer := must(s.NewProducer(ctx, q)), must(s.NewConsumer(ctx, q))
		const count = 2200
		for i := range count {
			sendAsync(t, producer, client.IntValue(int32(i)).String())
		}
		check(producer.Flush(ctx))
		for i := range count {
			receive(t, consumer, client.IntValue(int32(i)).String())
		}
	}
}

// OpenMQ puts what is returned at the head of the queue, so the order matters there.
func TestXARollbackReturnsThePrefetchFirst(t *testing.T) {
	piped(func(t *testing.T, m *mock) {
		session, consumer, p, id := m.consumer(client.AutoAck, queue)
		p.deliver(id, "b", 0)
		awaitBuffered(t, consumer, 1)
		ended := background(func() error { return session.XA().Rollback(t.Context(), client.XID{GlobalID: "x"}) })
		p.expectPairs(packet.Redeliver, id, "b")
		synctest.Wait()
		rollback := <-p.received
		equal(t, "next request", rollback.Type, packet.RollbackTransaction)
		equal(t, "starts before the reply", len(p.unread(packet.Start)), 0)
		p.answer(rollback, packet.StatusOK)
		check(<-ended)
		equal(t, "starts, one for each stop", len(p.unread(packet.Start)), 2)
	})(t)
}

func TestClosingAsOpenMQNeedsIt(t *testing.T) {
	piped(func(t *testing.T, m *mock) {
		m.actAsOpenMQ()
		session, consumer, p, id := m.consumer(client.Transacted, queue)
		p.deliver(id, "a", 0)
		receive(t, consumer, "a")
		p.answer(p.expectPairs(packet.Acknowledge, id, "a"), packet.StatusOK)
		check(session.Close())
		p.expect(packet.RollbackTransaction)
		p.expect(packet.DeleteConsumer)

		session, consumer, p, id = m.consumer(client.ClientAck, queue)
		p.deliver(id, "a", 0)
		receive(t, consumer, "a")
		check(session.Recover(t.Context()))
		p.expectPairs(packet.Redeliver, id, "a")
		check(consumer.Close())
		equal(t, "nothing counts as seen", p.expect(packet.DeleteConsumer).Bool(packet.JMQRedeliverAll), true)
	})(t)
}

func TestSendsOfASuccessorAreNotTakenForResends(t *testing.T) {
	ctx, q, id := testContext(t), client.Queue(uniqueName()), time.Now().UnixNano() // the ID must be new to the shared node
	for i, letters := range []string{"ab", "cd"} {
		claimed := takeover.With(ctx, takeover.Claim{ID: id, Epoch: int64(i) * 1000})
		conn := must(client.Dial(claimed, solo.address, client.WithReconnect(false), client.WithConnectTimeout(wait.Timeout)))
		t.Cleanup(func() { conn.Close() })
		sendTexts(t, must(conn.NewSession(ctx, client.AutoAck)), q, letters)
	}
	equal(t, "stored", fmt.Sprint(browse(t, q, "")), "[a b c d]")
}

func TestRefusedResendMayHaveBeenStored(t *testing.T) {
	for status, want := range map[packet.Status][]error{
		packet.StatusResourceFull: {client.ErrFull},
		packet.StatusTooLarge:     {client.ErrTooLarge, client.ErrOutcomeUnknown},
		packet.StatusForbidden:    {client.ErrForbidden, client.ErrOutcomeUnknown},
		packet.StatusUnavailable:  {client.ErrOutcomeUnknown},
	} {
		t.Run(fmt.Sprint(status), piped(func(t *testing.T, m *mock) {
			session, p := m.session(client.AutoAck)
			sent := sendAsync(t, must(session.NewProducer(t.Context(), queue)), "a")
			p.expectText("a")
			p.cut()
			p = m.accept()
			p.answer(p.expectText("a"), status)
			wantError(t, sent.Wait(t.Context()), want...)
		}))
	}
}

// A commit across partitions that is cut off keeps its messages until it is
// resolved, while later ones are delivered.
func TestPrefetchGoesBackWhenACommitInDoubtWasRolledBack(t *testing.T) {
	piped(func(t *testing.T, m *mock) {
		session, consumer, p, id := m.consumer(client.Transacted, queue)
		p.deliver(id, "a", 0)
		receive(t, consumer, "a")
		p.answer(p.expectPairs(packet.Acknowledge, id, "a"), packet.StatusOK)
		ended := background(func() error { return session.Commit(t.Context()) })
		p.expect(packet.CommitTransaction)
		p.cut()

		p = m.accept()
		id = p.consumerID()
		verdict := packet.NewReply(packet.VerifyTransaction, p.expect(packet.VerifyTransaction).CID, packet.StatusOK)
		verdict.Body = javaser.AppendMap(nil, []javaser.Entry{{Key: packet.StateKey, Value: message.Int(packet.StateRolledBack)}})
		p.deliver(id, "b", 0)
		p.write(verdict)
		wantError(t, <-ended, client.ErrRolledBack)
		p.expectPairs(packet.Redeliver, id, "b")
		p.deliver(id, "ab", packet.FlagRedelivered)
		receive(t, consumer, "a")
	})(t)
}
