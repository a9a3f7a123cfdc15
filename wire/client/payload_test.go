package client_test

import (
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
