package client_test

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/quoratemq/quorate/wire/client"
)

func newSession(t testing.TB, mode client.AckMode, options ...client.Option) *client.Session {
	return must(dial(t, address, options...).NewSession(testContext(t), mode))
}

func sendTexts(t *testing.T, s *client.Session, to client.Destination, letters string) {
	for _, letter := range letters {
		m := client.NewTextMessage(string(letter))
		m.SetProperty("letter", client.StringValue(string(letter)))
		must(s.Send(testContext(t), to, m))
	}
}

// receiveTexts checks the letters and their delivery counts, as in "a1 b2".
func receiveTexts(t *testing.T, c *client.Consumer, want string) {
	t.Helper()
	got := ""
	for len(got) < len(want) {
		m := must(c.Receive(testContext(t)))
		equal(t, "redelivered", m.Redelivered, m.DeliveryCount > 1)
		got += fmt.Sprintf(" %s%d", must(m.Text()), m.DeliveryCount)
	}
	equal(t, "received", got[1:], want)
}

func TestHeadersAndProperties(t *testing.T) {
	ctx, q, s := testContext(t), client.Queue(uniqueName()), newSession(t, client.AutoAck)
	sent := &client.Message{CorrelationID: "c😀", Type: "t", ReplyTo: client.Topic("r"), Properties: client.Properties{
		"a": client.BoolValue(true), "b": client.ByteValue(-2), "c": client.ShortValue(-300), "d": client.IntValue(70000),
		"e": client.LongValue(5e9), "f": client.FloatValue(1.5), "g": client.DoubleValue(-2.25),
		"h": client.StringValue("é\x00😀"), "i": client.ObjectValue([]byte{1, 2}),
	}}
	producer := must(s.NewProducer(ctx, q, client.WithPriority(1), client.WithTTL(time.Hour)))
	id := must(producer.Send(ctx, sent, client.WithPriority(7), client.WithDelay(100*time.Millisecond)))

	m := must(must(s.NewConsumer(ctx, q)).Receive(ctx))
	equal(t, "headers", fmt.Sprint(m.ID, m.Destination, m.ReplyTo, m.Priority, m.Persistent, m.Kind(), m.CorrelationID+m.Type),
		fmt.Sprint(id, q, sent.ReplyTo, 7, true, client.NoBody, "c😀t"))
	equal(t, "time to live", m.Expiration.Sub(m.Timestamp), time.Hour)
	equal(t, "delay", m.DeliveryTime.Sub(m.Timestamp), 100*time.Millisecond)
	if time.Now().Before(m.DeliveryTime) || !maps.Equal(m.Properties, sent.Properties) {
		t.Errorf("got %+v at %v", m, time.Now())
	}
}

func TestBodies(t *testing.T) {
	ctx, q, s := testContext(t), client.Queue(uniqueName()), newSession(t, client.AutoAck)
	consumer := must(s.NewConsumer(ctx, q))
	values := []client.Value{
		{}, client.BoolValue(true), client.ByteValue(-2), client.ShortValue(-3), client.CharValue('é'), client.IntValue(-4),
		client.LongValue(-5), client.FloatValue(0.1), client.DoubleValue(0.2), client.StringValue("😀"), client.BytesValue([]byte{1, 2}),
	}
	equal(t, "values as text", fmt.Sprint(values), "[ true -2 -3 é -4 -5 0.1 0.2 😀 AQI=]")
	table := map[string]client.Value{}
	for _, v := range values {
		table[v.Kind().String()] = v
	}
	for _, sent := range []*client.Message{
		client.NewTextMessage("héllo"), client.NewBytesMessage(bytes.Repeat([]byte{1, 2, 3}, 500_000)),
		must(client.NewMapMessage(table)), must(client.NewStreamMessage(values...)), client.NewObjectMessage([]byte{0xAC, 0xED}),
	} {
		// The second pass sends on a message that arrived compressed.
		m := sent
		for _, compress := range []bool{true, false} {
			must(s.Send(ctx, q, m, client.WithCompression(compress)))
			m = must(consumer.Receive(ctx))
			equal(t, "kind", m.Kind(), sent.Kind())
			equal(t, "compressed", m.Compressed(), compress)
			equal(t, "has properties", len(m.Properties) > 0, compress)
			if !bytes.Equal(must(m.Body()), must(sent.Body())) ||
				m.Kind() == client.MapBody && !maps.Equal(must(m.Map()), table) ||
				m.Kind() == client.StreamBody && !slices.Equal(must(m.Stream()), values) {
				t.Errorf("the %v body changed", m.Kind())
			}
		}
	}
}

func TestSelectorsAndBrowsing(t *testing.T) {
	ctx, q, s := testContext(t), client.Queue(uniqueName()), newSession(t, client.AutoAck)
	equal(t, "a new queue", len(browse(t, q, "")), 0)
	sendTexts(t, s, q, "abc")
	equal(t, "browsed", fmt.Sprint(browse(t, q, "letter <> 'b'")), "[a c]")
	receiveTexts(t, must(s.NewConsumer(ctx, q, client.WithSelector("letter = 'c'"))), "c1")
	_, err := s.NewConsumer(ctx, q, client.WithSelector("letter ="))
	wantError(t, err, client.ErrInvalid)
	_, err = s.NewBrowser(ctx, q, "letter =")
	wantError(t, err, client.ErrInvalid)
}

func TestOnlySeenMessagesComeBackMarked(t *testing.T) {
	ctx, q := testContext(t), client.Queue(uniqueName())
	conn := dial(t, address)
	s := must(conn.NewSession(ctx, client.ClientAck))
	sendTexts(t, s, q, "abcd")
	consumer := must(s.NewConsumer(ctx, q))
	check(receive(t, consumer, "a").Ack(ctx))
	receiveTexts(t, consumer, "b1")
	check(s.Recover(ctx))
	receiveTexts(t, consumer, "b2 c1")
	awaitBuffered(t, consumer, 1)
	check(conn.Close())
	receiveTexts(t, must(newSession(t, client.AutoAck).NewConsumer(ctx, q)), "b3 c2 d1")
}

func TestLocalTransaction(t *testing.T) {
	ctx, q, s := testContext(t), client.Queue(uniqueName()), newSession(t, client.Transacted)
	check(s.Commit(ctx))
	sendTexts(t, s, q, "x")
	check(s.Rollback(ctx))
	sendTexts(t, s, q, "abc")
	equal(t, "visible before the commit", len(browse(t, q, "")), 0)
	check(s.Commit(ctx))

	consumer := must(s.NewConsumer(ctx, q))
	receiveTexts(t, consumer, "a1")
	check(s.Rollback(ctx))
	receiveTexts(t, consumer, "a2")
	check(s.Commit(ctx))
	receiveTexts(t, consumer, "b1")
	check(s.Close())
	receiveTexts(t, must(newSession(t, client.AutoAck).NewConsumer(ctx, q)), "b2 c1")
}

func TestXA(t *testing.T) {
	ctx, q := testContext(t), client.Queue(uniqueName())
	conn, s := dial(t, address), newSession(t, client.AutoAck)
	origin := must(conn.NewSession(ctx, client.AutoAck))
	xid := client.XID{Format: 1, GlobalID: uniqueName(), Branch: "\x00\xff"}
	check(origin.XA().Start(ctx, xid, client.XANew))
	sendTexts(t, origin, q, "a")
	check(origin.XA().End(ctx, xid, client.XASuspend))
	check(origin.XA().Start(ctx, xid, client.XAResume))
	joined := must(conn.NewSession(ctx, client.AutoAck))
	check(joined.XA().Start(ctx, xid, client.XAJoin))
	check(origin.XA().End(ctx, xid, client.XASuccess))
	sendTexts(t, joined, q, "b")
	check(joined.XA().End(ctx, xid, client.XASuccess))
	check(origin.XA().Prepare(ctx, xid))
	check(conn.Close())

	xa := s.XA()
	equal(t, "recovered", slices.Contains(must(xa.Recover(ctx)), xid), true)
	equal(t, "visible before the commit", len(browse(t, q, "")), 0)
	check(xa.Commit(ctx, xid, false))

	consumer := must(s.NewConsumer(ctx, q))
	branch := func(want string) client.XID {
		xid := client.XID{GlobalID: uniqueName()}
		check(xa.Start(ctx, xid, client.XANew))
		receiveTexts(t, consumer, want)
		check(xa.End(ctx, xid, client.XASuccess))
		return xid
	}
	check(xa.Rollback(ctx, branch("a1")))
	check(xa.Commit(ctx, branch("a2"), true))
	receiveTexts(t, consumer, "b1")
	wantError(t, xa.Commit(ctx, client.XID{GlobalID: "none"}, false), client.ErrNotFound)
}

func TestDurableSubscriptionAndNoLocal(t *testing.T) {
	ctx, topic, clientID := testContext(t), client.Topic(uniqueName()), client.WithClientID(uniqueName())
	s, other := newSession(t, client.AutoAck, clientID), newSession(t, client.AutoAck)
	_, err := client.Dial(ctx, address, clientID)
	wantError(t, err, client.ErrInUse)

	check(must(s.NewConsumer(ctx, topic, client.WithDurableSubscription("d"))).Close())
	remote := must(s.NewConsumer(ctx, topic, client.WithNoLocal()))
	sendTexts(t, s, topic, "a")
	sendTexts(t, other, topic, "b")
	receiveTexts(t, remote, "b1")
	durable := must(s.NewConsumer(ctx, topic, client.WithDurableSubscription("d")))
	receiveTexts(t, durable, "a1 b1")

	wantError(t, s.Unsubscribe(ctx, "d"), client.ErrInUse)
	check(durable.Close())
	check(s.Unsubscribe(ctx, "d"))
	wantError(t, s.Unsubscribe(ctx, "d"), client.ErrNotFound)
}

func TestSharedSubscriptions(t *testing.T) {
	for _, shared := range []client.ConsumerOption{
		client.WithSharedSubscription(uniqueName()), client.WithSharedDurableSubscription(uniqueName()),
	} {
		ctx, topic := testContext(t), client.Topic(uniqueName())
		s := newSession(t, client.AutoAck, client.WithConsumerFlowLimit(1))
		first, second := must(s.NewConsumer(ctx, topic, shared)), must(s.NewConsumer(ctx, topic, shared))
		sendTexts(t, s, topic, "ab")
		awaitBuffered(t, first, 1)
		awaitBuffered(t, second, 1)
		if a, b := must(first.Receive(ctx)), must(second.Receive(ctx)); a.ID == b.ID {
			t.Errorf("both consumers got %v", a.ID)
		}
	}
}

func TestTemporaryDestinations(t *testing.T) {
	ctx, owner, other := testContext(t), dial(t, address), newSession(t, client.AutoAck)
	for _, d := range []client.Destination{must(owner.NewTemporaryQueue(ctx)), must(owner.NewTemporaryTopic(ctx))} {
		consumer := must(must(owner.NewSession(ctx, client.AutoAck)).NewConsumer(ctx, d))
		sendTexts(t, other, d, "a")
		receiveTexts(t, consumer, "a1")
		_, err := other.NewConsumer(ctx, d)
		wantError(t, err, client.ErrForbidden)

		wantError(t, owner.DeleteTemporary(ctx, d), client.ErrInUse)
		check(consumer.Close())
		check(owner.DeleteTemporary(ctx, d))
		_, err = other.Send(ctx, d, new(client.Message))
		wantError(t, err, client.ErrNotFound)
	}
}

// BenchmarkPipeline moves 1 KiB messages through a one-node broker in this process.
func BenchmarkPipeline(b *testing.B) {
	ctx, q := b.Context(), client.Queue(uniqueName())
	producer := must(newSession(b, client.AutoAck).NewProducer(ctx, q))
	consumer := must(newSession(b, client.ClientAck).NewConsumer(ctx, q))
	m := client.NewBytesMessage(make([]byte, 1024))
	b.ReportAllocs()
	b.ResetTimer()
	produced := background(func() error {
		for range b.N {
			must(producer.SendAsync(ctx, m))
		}
		return producer.Flush(ctx)
	})
	for range b.N {
		must(consumer.Receive(ctx)).AckAsync()
	}
	check(<-produced)
	check(consumer.Flush(ctx))
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msgs/s")
}
