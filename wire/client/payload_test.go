package client_test

import (
	"bytes"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

func TestSendInheritsNothingFromAnAnsweredOne(t *testing.T) {
	m, ctx := newMock(t), testContext(t)
	session, p := m.session(client.AutoAck)
	producer := must(session.NewProducer(ctx, queue))
	sendAsync(t, producer, "unanswered")
	p.expectText("unanswered")
	for i := range 200 {
		text, labelled := strings.Repeat(strconv.Itoa(i), i%7), i%3 == 0
		out := client.NewTextMessage(text)
		if labelled {
			out.CorrelationID = "c"
			out.SetProperty("p", client.IntValue(1))
		}
		sent := must(producer.SendAsync(ctx, out))
		r := p.expectText(text)
		equal(t, "headers", [2]bool{r.CorrelationID != "", r.Has("p")}, [2]bool{labelled, labelled})
		p.answer(r, packet.StatusOK)
		check(sent.Wait(ctx))
	}
	p.cut()
	p = m.accept()
	p.answer(p.expectText("unanswered"), packet.StatusOK)
	check(producer.Flush(ctx))
}

func TestBodiesStayWholeThroughCutConnections(t *testing.T) {
	const producers, count = 4, 1500
	// Each body is made in the same buffer, which a send must not keep.
	bodies := func(producer int) func() []byte {
		source, buffer := rand.NewChaCha8([32]byte{byte(producer)}), make([]byte, 20<<10)
		return func() []byte {
			body := buffer[:rand.New(source).IntN(len(buffer)>>(source.Uint64()%12))]
			_, _ = source.Read(body)
			return body
		}
	}
	ctx, q, proxy := testContext(t), client.Queue(uniqueName()), newCuttingProxy(t, 1<<20)
	var produced []<-chan error
	var expected []func() []byte
	for i := range producers {
		session := must(proxy.dial(t, client.WithSendWindow(1+60*i, 1<<20)).NewSession(ctx, client.AutoAck))
		producer, next := must(session.NewProducer(ctx, q)), bodies(i)
		expected = append(expected, bodies(i))
		produced = append(produced, background(func() error {
			for range count {
				m := client.NewBytesMessage(next())
				m.Type = strconv.Itoa(i)
				if _, err := producer.SendAsync(ctx, m); err != nil {
					return err
				}
			}
			return producer.Flush(ctx)
		}))
	}
	consumer := must(newSession(t, client.DupsOKAck).NewConsumer(ctx, q))
	for n := range producers * count {
		m := must(consumer.Receive(ctx))
		if !bytes.Equal(must(m.Body()), expected[must(strconv.Atoi(m.Type))]()) {
			t.Fatalf("message %d, of producer %s, has another body", n, m.Type)
		}
	}
	for _, done := range produced {
		check(<-done)
	}
	if proxy.cuts.Load() == 0 {
		t.Error("a connection was never cut")
	}
}
