package listener_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/client/listener"
)

func TestFailureRedeliversAndSuccessAcknowledges(t *testing.T) {
	const quick = " imqOnMessageExceptionRedeliveryIntervals=1"
	for settings, want := range map[string]struct{ sent, replies string }{
		"acknowledgement=auto" + quick:            {"a1 a1 a2 b1", "a2 b1"},
		"acknowledgement=dups-ok batch=4" + quick: {"a1 a1 a2 b1", "a2 b1"},
		"cache=none" + quick:                      {"a1 a1 a2 b1", "a2 b1"},
		"acknowledgement=client":                  {"a1 a2 b1", "a2 b1"},
		"rollback_on_failure=false":               {"a1 b1", "b1"},
		"transactions=local":                      {"a2 b1", "a2 b1"},
		"transactions=local batch=4":              {"a2 b1", "a2 b1"},
		"transactions=local cache=connection":     {"a2 b1", "a2 b1"},
		"transactions=local cache=session":        {"a2 b1", "a2 b1"},
		"transactions=xa":                         {"a2 b1", "a2 b1"},

		"transactions=local rollback_on_failure=false":      {"b1", "b1"},
		"imqOnMessageExceptionRedeliveryAttempts=2" + quick: {"a1 a1 a1 b1", "b1"},
	} {
		t.Run(settings, func(t *testing.T) {
			s := newScene(t)
			config, side := s.config(settings), client.Queue(uniqueName())
			if config.Transactions == listener.TransactionsXA {
				config.Coordinator = new(coordinator)
			}
			s.send("ab")
			l := s.start(config, func(ctx context.Context, d *listener.Delivery) (*client.Message, error) {
				reply := must(numbered(ctx, d))
				if _, err := d.Send(ctx, side, reply); err != nil || must(reply.Text()) == "a1" {
					return reply, errNo
				}
				if config.Acknowledgement == listener.AckClient {
					return reply, d.Ack(ctx)
				}
				return reply, nil
			})
			equal(t, "the failure is reported", errors.Is(s.await(listener.EventFailed).Err, errNo), true)
			s.want(s.out, want.replies)
			check(l.Stop(s.ctx))
			equal(t, "failed", l.Status().Failed, 1)
			s.want(side, want.sent)
			for _, queue := range []client.Destination{s.in, s.out, side} {
				s.wantEmpty(queue)
			}
		})
	}
}

func TestLastRetryDeadLetters(t *testing.T) {
	s, marker := newScene(t), uniqueName()
	must(s.session.Send(s.ctx, s.in, &client.Message{CorrelationID: marker}))
	s.start(s.config("imqOnMessageExceptionRedeliveryAttempts=2 imqOnMessageExceptionRedeliveryIntervals=1"),
		func(context.Context, *listener.Delivery) (*client.Message, error) { panic("no") })
	dead := must(s.session.NewConsumer(s.ctx, client.Queue("mq.sys.dmq"), client.WithSelector("JMSCorrelationID = '"+marker+"'")))
	equal(t, "deliveries by the broker", must(dead.Receive(s.ctx)).Properties["JMS_SUN_DMQ_DELIVERY_COUNT"].Int(), 1)
}

// coordinator commits in two phases, and counts how its transactions end.
type coordinator struct {
	mu                           sync.Mutex
	begun, committed, rolledBack int
	veto                         int // so many commits are refused after the prepare
}

type transaction struct {
	*coordinator
	xid client.XID
}

func (c *coordinator) count(n *int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	*n++
	return *n
}

func (c *coordinator) Begin(context.Context) (listener.Transaction, error) {
	c.count(&c.begun)
	return transaction{c, client.XID{GlobalID: uniqueName()}}, nil
}

func (tx transaction) XID() client.XID { return tx.xid }

func (tx transaction) Rollback(context.Context) error {
	tx.count(&tx.rolledBack)
	return nil
}

func (tx transaction) Commit(ctx context.Context, branch *client.XAResource) error {
	if err := branch.Prepare(ctx, tx.xid); err != nil || tx.count(&tx.committed) <= tx.veto {
		return errors.Join(errNo, err, branch.Rollback(ctx, tx.xid))
	}
	return branch.Commit(ctx, tx.xid, false)
}

func TestTheCoordinatorDecides(t *testing.T) {
	s, c := newScene(t), &coordinator{veto: 1}
	config := s.config("transactions=xa receive_timeout=100ms")
	config.Coordinator = c
	l := s.start(config, func(ctx context.Context, d *listener.Delivery) (*client.Message, error) {
		equal(t, "the handler has the transaction", d.Transaction.(transaction).coordinator, c)
		return numbered(ctx, d)
	})
	wait.For(t, "empty polls", func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.rolledBack >= 2
	})
	s.send("a")
	s.want(s.out, "a2")
	check(l.Stop(s.ctx))
	equal(t, "commits", c.committed, 2)
	equal(t, "every transaction ended", c.committed+c.rolledBack, c.begun)
	s.wantEmpty(s.in)
	s.wantEmpty(s.out)
}

func TestWhereRepliesGo(t *testing.T) {
	for _, settings := range []string{"", "transactions=local", "transactions=local cache=consumer"} {
		t.Run(settings, func(t *testing.T) {
			s := newScene(t)
			var kept *listener.Delivery
			l := s.start(s.config(settings), func(_ context.Context, d *listener.Delivery) (*client.Message, error) {
				kept = d
				return client.NewTextMessage("r"), nil
			})
			id := must(s.session.Send(s.ctx, s.in, new(client.Message)))
			equal(t, "correlated by ID", s.take(s.out, 1)[0].CorrelationID, id.String())

			own := must(s.conn.NewTemporaryQueue(s.ctx))
			must(s.session.Send(s.ctx, s.in, &client.Message{ReplyTo: own, CorrelationID: "c"}))
			equal(t, "correlation ID", s.take(own, 1)[0].CorrelationID, "c")

			// A requester that has gone must not make its request a failure.
			check(s.conn.DeleteTemporary(s.ctx, own))
			must(s.session.Send(s.ctx, s.in, &client.Message{ReplyTo: own}))
			wait.For(t, "the third message", func() bool { return l.Status().Handled == 3 })
			check(l.Stop(s.ctx))
			equal(t, "failed", l.Status().Failed, 0)
			_, err := kept.Send(s.ctx, s.out, new(client.Message))
			equal(t, "a send after the handler", errors.Is(err, client.ErrClosed), true)

			s.start(s.config(settings+" reply_to="), numbered)
			for len(s.events) > 0 {
				<-s.events
			}
			id = must(s.session.Send(s.ctx, s.in, client.NewTextMessage("a")))
			equal(t, "nowhere to reply to", s.await(listener.EventReplyDropped).Message, id)
			s.wantEmpty(s.out)
		})
	}
}

func TestSelectorAndFactories(t *testing.T) {
	s := newScene(t)
	check(s.container.SetFactory("stranger", address, client.WithCredentials("nobody", "nothing")))
	err := must(s.container.Add(s.config("factory=stranger"), numbered)).Start(s.ctx)
	equal(t, "the factory's login is used", errors.Is(err, client.ErrAuthentication) && errors.Is(err, listener.ErrGaveUp), true)
	err = must(s.container.Add(s.config("selector=letter="), numbered)).Start(s.ctx)
	equal(t, "a bad selector", errors.Is(err, client.ErrInvalid), true)

	check(s.container.SetFactory("lost", harness.Loopback(harness.ReservePorts(t)), client.WithCredentials("nobody", "nothing")))
	s.start(s.config("factory=lost selector=letter<>'b' imqDefaultUsername=guest imqDefaultPassword=guest imqAddressList="+address), numbered)
	s.send("abc")
	s.want(s.out, "a1 c1")
	s.want(s.in, "b")
}

func TestSubscriptions(t *testing.T) {
	for settings, want := range map[string]string{
		"":                                       "a1 c1",
		"messages_per_worker=1":                  "a1 c1",
		"shared=true workers=3":                  "a1 c1",
		"shared=true durable=true workers=3":     "a1 b1 c1",
		"durable=true client_id=" + uniqueName(): "a1 b1 c1",
		"durable=true cache=none client_id=" + uniqueName(): "a1 b1 c1",
	} {
		t.Run(settings, func(t *testing.T) {
			s := newScene(t)
			s.in = client.Topic(uniqueName())
			config := s.config(settings)
			if config.Shared || config.Durable {
				config.Subscription = uniqueName()
			}
			l := s.start(config, numbered)
			s.send("a")
			s.want(s.out, want[:2])
			check(l.Stop(s.ctx))
			s.send("b")
			check(l.Start(s.ctx))
			if config.Durable {
				s.want(s.out, "b1")
			}
			s.send("c")
			s.want(s.out, "c1")
			check(l.Stop(s.ctx))
			s.wantEmpty(s.out)
			equal(t, "handled", int(l.Status().Handled), (len(want)+1)/3)
		})
	}
}

func TestFailureOnAPlainSubscriptionRedelivers(t *testing.T) {
	for _, settings := range []string{"imqOnMessageExceptionRedeliveryIntervals=1", "transactions=local"} {
		t.Run(settings, func(t *testing.T) {
			s := newScene(t)
			s.in = client.Topic(uniqueName())
			s.start(s.config(settings), func(ctx context.Context, d *listener.Delivery) (*client.Message, error) {
				if d.DeliveryCount == 1 {
					return nil, errNo
				}
				return numbered(ctx, d)
			})
			s.send("ab")
			s.want(s.out, "a2 b2")
		})
	}
}

func TestMessageOfAnAbortedHandlerComesBackMarked(t *testing.T) {
	for _, settings := range []string{"", "transactions=local", "transactions=xa"} {
		t.Run(settings, func(t *testing.T) {
			s, begun := newScene(t), make(chan struct{})
			config := s.config(settings)
			if config.Transactions == listener.TransactionsXA {
				config.Coordinator = new(coordinator)
			}
			l := s.start(config, func(ctx context.Context, _ *listener.Delivery) (*client.Message, error) {
				close(begun)
				<-ctx.Done()
				return nil, ctx.Err()
			})
			s.send("a")
			<-begun
			now, cancel := context.WithCancel(s.ctx)
			cancel()
			equal(t, "stop", errors.Is(l.Stop(now), context.Canceled), true)
			equal(t, "redelivered", s.take(s.in, 1)[0].Redelivered, true)
		})
	}
}

func TestNoLocal(t *testing.T) {
	for settings, want := range map[string]string{"no_local=true": "b1", "": "own1"} {
		t.Run(settings, func(t *testing.T) {
			s := newScene(t)
			s.in = client.Topic(uniqueName())
			s.start(s.config(settings), func(ctx context.Context, d *listener.Delivery) (*client.Message, error) {
				if must(d.Text()) == "a" {
					must(d.Send(ctx, s.in, client.NewTextMessage("own")))
				}
				return numbered(ctx, d)
			})
			s.send("a")
			s.want(s.out, "a1")
			s.send("b")
			s.want(s.out, want)
		})
	}
}

func TestHyphensAndContentType(t *testing.T) {
	for mode, want := range map[string]string{
		"none":    "[in_DASHED_a type] [out-b plain]",
		"replace": "[in-a type] [out_DASHED_b plain]",
		"delete":  "[in_DASHED_a type] [plain]",
	} {
		t.Run(mode, func(t *testing.T) {
			s, value := newScene(t), client.StringValue("text/csv")
			s.start(s.config("content_type_property=type hyphens="+mode), func(_ context.Context, d *listener.Delivery) (*client.Message, error) {
				reply := client.NewTextMessage(fmt.Sprint(slices.Sorted(maps.Keys(d.Properties))))
				reply.Type, reply.Properties = d.ContentType, client.Properties{"out-b": value, "plain": value}
				return reply, nil
			})
			must(s.session.Send(s.ctx, s.in, &client.Message{Properties: client.Properties{"in_DASHED_a": value, "type": value}}))
			reply := s.take(s.out, 1)[0]
			equal(t, "names", fmt.Sprint(must(reply.Text()), " ", slices.Sorted(maps.Keys(reply.Properties))), want)
			equal(t, "content type", reply.Type, "text/csv")
		})
	}
}

// Nothing else would tell of the refusal, and the request would be acknowledged.
func TestARefusedSendFailsThoughItIsNotPersistent(t *testing.T) {
	s := newScene(t)
	gone, refusals := must(s.conn.NewTemporaryQueue(s.ctx)), make(chan error, 1)
	s.start(s.config(""), func(ctx context.Context, d *listener.Delivery) (*client.Message, error) {
		must(d.Send(ctx, gone, new(client.Message)))
		check(s.conn.DeleteTemporary(ctx, gone))
		_, err := d.Send(ctx, gone, new(client.Message), client.WithPersistence(false))
		refusals <- err
		return nil, nil
	})
	s.send("a")
	select {
	case err := <-refusals:
		equal(t, "the handler hears of it", errors.Is(err, client.ErrNotFound), true)
	case <-s.ctx.Done():
		t.Fatal("the handler did not finish")
	}
}
