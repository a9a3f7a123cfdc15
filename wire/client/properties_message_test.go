package client_test

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// waits reports whether call is still waiting after a second.
func waits(call func(context.Context)) bool {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	return timed(func() { call(ctx) }) > 0
}

func TestAckOnProduceAndAcknowledgeProperties(t *testing.T) {
	// Each is for a persistent message, and then for another.
	for value, want := range map[string][2]bool{"": {true, false}, "true": {true, true}, "false": {false, false}} {
		t.Run("send "+value, piped(func(t *testing.T, m *mock) {
			session, p := m.session(client.AutoAck, with("imqAckOnProduce="+value))
			producer := must(session.NewProducer(t.Context(), queue))
			for i, persistent := range []bool{true, false} {
				equal(t, "Send waits", waits(func(ctx context.Context) {
					_, _ = producer.Send(ctx, client.NewTextMessage("a"), client.WithPersistence(persistent))
				}), want[i])
				p.answer(p.expectText("a"), packet.StatusResourceFull)
				if !want[i] {
					wantError(t, producer.Flush(t.Context()), client.ErrFull)
				}
			}
		}))
		t.Run("ack "+value, piped(func(t *testing.T, m *mock) {
			_, consumer, p, id := m.consumer(client.AutoAck, queue, with("imqAckOnAcknowledge="+value))
			transient := textPacket(id, "b", 0)
			transient.Flags &^= packet.FlagPersistent
			p.deliver(id, "a", 0)
			p.write(transient)
			for i := range want {
				equal(t, "Receive waits", waits(func(ctx context.Context) { must(consumer.Receive(ctx)) }), want[i])
			}
			_, consumer, p, id = m.consumer(client.ClientAck, queue, with("imqAckOnAcknowledge="+value))
			p.deliver(id, "c", 0)
			c := receive(t, consumer, "c")
			equal(t, "Ack waits", waits(func(ctx context.Context) { _ = c.Ack(ctx) }), want[0])
			p.expectPairs(packet.Acknowledge, id, "c")
		}))
	}
}

func TestConsumerFlowProperties(t *testing.T) {
	for name, test := range map[string]struct {
		conn     string
		consumer []client.ConsumerOption
	}{
		"connection": {conn: "imqConsumerFlowLimit=4 imqConsumerFlowThreshold=25"},
		"consumer":   {"imqConsumerFlowLimit=9", []client.ConsumerOption{client.WithPrefetch(4), client.WithPrefetchThreshold(25)}},
	} {
		t.Run(name, piped(func(t *testing.T, m *mock) {
			session, p := m.session(client.ClientAck, with(test.conn))
			consumer := must(session.NewConsumer(t.Context(), queue, test.consumer...))
			added := p.expect(packet.AddConsumer)
			equal(t, "first credit", added.Int(packet.JMQSize), 4)
			id := added.reply.Int(packet.JMQConsumerID)
			p.deliver(id, "abc", 0)
			p.deliver(id, "d", packet.FlagCreditSpent)
			synctest.Wait()
			receive(t, consumer, "a")
			receive(t, consumer, "b")
			equal(t, "grants above the threshold", len(p.unread(packet.ResumeFlow)), 0)
			receive(t, consumer, "c")
			equal(t, "grant", p.expect(packet.ResumeFlow).Int(packet.JMQSize), 3)
		}))
	}
}

func TestPrefetchProperty(t *testing.T) {
	piped(func(t *testing.T, m *mock) {
		_, consumer, p, id := m.consumer(client.ClientAck, queue, with("imqConsumerFlowLimitPrefetch=false"))
		for _, letter := range []string{"a", "b"} {
			p.deliver(id, letter, packet.FlagCreditSpent)
			receive(t, consumer, letter)
			equal(t, "grants while the application works", len(p.unread(packet.ResumeFlow)), 0)
			for range 2 {
				equal(t, "Receive waits", waits(func(ctx context.Context) { _, _ = consumer.Receive(ctx) }), true)
			}
			grants := p.unread(packet.ResumeFlow)
			equal(t, "grants", len(grants), 1)
			equal(t, "credit", grants[0].Int(packet.JMQSize), 1)
		}
	})(t)
}

func TestConnectionFlowProperties(t *testing.T) {
	piped(func(t *testing.T, m *mock) {
		for properties, want := range map[string]int64{
			"": 10_000, "imqConnectionFlowCount=7": 7, "imqConnectionFlowCount=0": 0, "imqConnectionFlowLimitEnabled=true": 100,
		} {
			m.dial(with(properties))
			equal(t, properties, m.accept().expect(packet.Hello).Int(packet.JMQRBufferSize), want)
		}
		for _, c := range []struct {
			limit client.Option
			want  [2]int
		}{
			{with("imqConnectionFlowLimit=3 imqConnectionFlowLimitEnabled=false"), [2]int{1, 0}},
			{with("imqConnectionFlowLimit=3 imqConnectionFlowLimitEnabled=true"), [2]int{0, 1}},
			{client.WithConnectionFlowLimit(3), [2]int{0, 1}},
		} {
			session, first, p, id := m.consumer(client.ClientAck, queue, c.limit)
			must(session.NewConsumer(t.Context(), client.Queue("other")))
			p.deliver(id, "ab", 0)
			p.deliver(p.consumerID(), "c", packet.FlagConnectionFlow)
			equal(t, "requests at the limit", len(p.unread(packet.ResumeFlow)), c.want[0])
			receive(t, first, "a")
			equal(t, "requests below the limit", len(p.unread(packet.ResumeFlow)), c.want[1])
		}
	})(t)
}

func TestBrowserProperties(t *testing.T) {
	for properties, want := range map[string]time.Duration{"": time.Minute, "imqQueueBrowserRetrieveTimeout=2000": 2 * time.Second} {
		t.Run(properties, piped(func(t *testing.T, m *mock) {
			session, p := m.session(client.AutoAck, with("imqQueueBrowserMaxMessagesPerRetrieve=2 "+properties))
			browser := must(session.NewBrowser(t.Context(), queue, ""))
			ended := background(func() (last error) {
				for _, last = range browser.Messages(t.Context()) {
					continue
				}
				return last
			})
			list := packet.NewReply(packet.Browse, p.expect(packet.Browse).CID, packet.StatusOK).SetLong(packet.JMQConsumerID, 100)
			list.Body = packet.AppendIDs(nil, idOf("a"), idOf("b"), idOf("c"), idOf("d"), idOf("e"))
			p.write(list)
			for _, page := range []string{"ab", "cd"} {
				fetch := p.expect(packet.Deliver)
				equal(t, "page", string(fetch.Body), string(packet.AppendIDs(nil, idOf(page[:1]), idOf(page[1:]))))
				p.answer(fetch, packet.StatusOK)
				p.deliver(100, page[:1], packet.FlagLast)
			}
			equal(t, "wait for the last page", timed(func() { wantError(t, <-ended, client.ErrTimeout) }), want)
		}))
	}
}

func TestOverrideProperties(t *testing.T) {
	const all = "imqOverrideJMSDeliveryMode=true imqOverrideJMSExpiration=true imqOverrideJMSPriority=true "
	const values = "imqJMSDeliveryMode=PERSISTENT imqJMSExpiration=5000 imqJMSPriority=9 "
	const own, forced = "false 1000 1", "true 5000 9"
	piped(func(t *testing.T, m *mock) {
		for _, test := range []struct {
			options             []client.Option
			ordinary, temporary string
		}{
			{[]client.Option{with(values)}, own, own},
			{[]client.Option{with(all), with(values)}, forced, own},
			{[]client.Option{with(all + values + "imqOverrideJMSHeadersToTemporaryDestinations=true")}, forced, forced},
			{[]client.Option{with(values + "imqOverrideJMSPriority=true")}, "false 1000 9", own},
			{[]client.Option{with(values + "imqOverrideJMSExpiration=true")}, "false 5000 1", own},
			{[]client.Option{with(all + "imqJMSDeliveryMode=1")}, "false 0 4", own},
			{[]client.Option{with(values), with(all + "imqJMSDeliveryMode=7 imqJMSExpiration=-1 imqJMSPriority=10")}, "true 0 4", own},
			{[]client.Option{client.WithForcedPersistence(true), client.WithForcedTTL(5 * time.Second), client.WithForcedPriority(9)}, forced, own},
		} {
			conn, p := m.dial(test.options...), m.accept()
			session := must(conn.NewSession(t.Context(), client.AutoAck))
			for to, want := range map[client.Destination]string{queue: test.ordinary, must(conn.NewTemporaryQueue(t.Context())): test.temporary} {
				sendAsync(t, must(session.NewProducer(t.Context(), to, client.WithPersistence(false), client.WithTTL(time.Second), client.WithPriority(1))), "a")
				sent := p.expectText("a")
				p.answer(sent, packet.StatusOK)
				equal(t, to.String(), fmt.Sprint(sent.Flags.Has(packet.FlagPersistent), max(0, sent.Expiration-sent.ID.Timestamp()), sent.Priority), want)
			}
		}
	})(t)
}

func TestJMSXProperties(t *testing.T) {
	for name, pattern := range map[string]string{
		"JMSXAppID": `^127\.0\.0\.1-\d+-\d{13}$`, "JMSXUserID": "^guest$",
		"JMSXProducerTXID": `^\d+$`, "JMSXConsumerTXID": `^\d+$`, "JMSXRcvTimestamp": `^\d{13}$`,
	} {
		ctx, q := testContext(t), client.Queue(uniqueName())
		s := newSession(t, client.Transacted, with("imqSet"+name+"=true"))
		sent := client.NewTextMessage("a")
		must(s.Send(ctx, q, sent))
		check(s.Commit(ctx))
		got := receive(t, must(s.NewConsumer(ctx, q)), "a").Properties
		if len(got) != 1 || !regexp.MustCompile(pattern).MatchString(got[name].String()) || len(sent.Properties) > 0 {
			t.Errorf("%s: got %v, and the original has %v", name, got, sent.Properties)
		}
	}
}

func TestJMSXOption(t *testing.T) {
	s, q := newSession(t, client.AutoAck, client.WithJMSXProperties(client.JMSXUserID|client.JMSXAppID)), client.Queue(uniqueName())
	must(s.Send(testContext(t), q, client.NewTextMessage("a")))
	got := receive(t, must(s.NewConsumer(testContext(t), q)), "a").Properties
	equal(t, "properties", fmt.Sprint(slices.Sorted(maps.Keys(got))), "[JMSXAppID JMSXUserID]")
}

// The listener's own tests show what it does with these.
func TestHandlerProperties(t *testing.T) {
	for properties, want := range map[string]string{
		"": "1 500ms true",
		"imqOnMessageExceptionRedeliveryAttempts=3 imqOnMessageExceptionRedeliveryIntervals=20 imqLoadMaxToServerSession=false": "3 20ms false",
	} {
		s := dial(t, address, with(properties)).Settings()
		equal(t, properties, fmt.Sprint(s.HandlerRetries, s.HandlerRetryInterval, s.HandlerBatches), want)
	}
	s := dial(t, address, client.WithHandlerRetries(3, time.Second)).Settings()
	equal(t, "WithHandlerRetries", fmt.Sprint(s.HandlerRetries, s.HandlerRetryInterval), "3 1s")
}

func TestDeadLetter(t *testing.T) {
	ctx, q, s := testContext(t), client.Queue(uniqueName()), newSession(t, client.ClientAck)
	for _, text := range []string{"a", "b"} {
		m := client.NewTextMessage(text)
		m.SetProperty("origin", client.StringValue(q.Name()))
		must(s.Send(ctx, q, m))
	}
	consumer := must(s.NewConsumer(ctx, q))
	a, b := receive(t, consumer, "a"), receive(t, consumer, "b")
	a.AckAsync()
	wantError(t, a.DeadLetter(ctx), client.ErrInvalid)
	check(b.DeadLetter(ctx))
	receive(t, must(s.NewConsumer(ctx, client.Queue("mq.sys.dmq"), client.WithSelector("origin = '"+q.Name()+"'"))), "b")
}

func TestRefusalsMatchTheirErrors(t *testing.T) {
	for status, want := range map[packet.Status]error{
		packet.StatusResourceFull: client.ErrFull, packet.StatusTooLarge: client.ErrTooLarge, packet.StatusForbidden: client.ErrForbidden,
		packet.StatusNotAllowed: client.ErrForbidden, packet.StatusNotFound: client.ErrNotFound,
	} {
		t.Run(strconv.Itoa(int(status)), piped(func(t *testing.T, m *mock) {
			session, p := m.session(client.AutoAck)
			sent := sendAsync(t, must(session.NewProducer(t.Context(), queue)), "a")
			p.answer(p.expectText("a"), status)
			wantError(t, sent.Wait(t.Context()), want)
		}))
	}
}

func TestLowerFlowLimitOfTheDestinationApplies(t *testing.T) {
	piped(func(t *testing.T, m *mock) {
		m.on(packet.AddConsumer, func(reply *packet.Packet) *packet.Packet { return reply.SetInt(packet.JMQSize, 50) })
		for limit, want := range map[int]int64{30: 29, 1000: 49} {
			_, _, p, id := m.consumer(client.ClientAck, queue, client.WithConsumerFlowLimit(limit))
			p.deliver(id, "a", packet.FlagCreditSpent)
			equal(t, "grant", p.expect(packet.ResumeFlow).Int(packet.JMQSize), want)
		}
	})(t)
}
