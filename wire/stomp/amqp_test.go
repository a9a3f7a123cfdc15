package stomp

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/auth"
	"github.com/quoratemq/quorate/wire/body"
	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/internal/messageid"
	"github.com/quoratemq/quorate/wire/session"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

// sendAMQP stores a message as AMQP's front end does.
func (f *frontEnd) sendAMQP(to message.Destination, sent *amqp.Message) (payload []byte) {
	var m message.Message
	ids, broker, done := messageid.NewSource(), f.config.Broker, make(chan error, 1)
	payload, err := sent.MarshalBinary()
	check(f.t, err)
	_, _, err = body.ParseAMQP(&m, payload, ids.Next(time.Now()), nil)
	guest, guestErr := broker.Guard().Guest(auth.Peer{Local: true})
	check(f.t, errors.Join(err, guestErr))
	c, err := broker.Connect(session.ConnectOptions{ID: session.NewConnectionID(), Epoch: 1, Identity: guest, Encoding: message.AMQP}, session.Client{Drop: func(error) {}})
	check(f.t, err)
	defer c.Abandon()
	m.Destination = to
	c.DefaultSession().LazySender(to).Send(session.Send{Message: &m}, func(err error) { done <- err })
	check(f.t, <-done)
	return payload
}

func TestAMQPMessagesReachSTOMPAndTheGoClient(t *testing.T) {
	f, ctx, news := startPlain(t), t.Context(), message.Destination{Kind: message.Topic, Name: uniqueName()}
	p := f.connect().subscribe("/topic/"+news.Name, "ack", "client")
	consumer, err := f.goSession().NewConsumer(ctx, client.Topic(news.Name))
	check(t, err)
	for _, text := range []string{"small", strings.Repeat("x", 1<<20)} {
		f.sendAMQP(news, &amqp.Message{
			Value: map[string]any{"k": text}, Properties: &amqp.MessageProperties{MessageID: uint64(7)},
			ApplicationProperties: map[string]any{"my-count": uint32(3), "large": uint64(1 << 63)},
		})
		p.settle(frame.Ack, p.receive(`{"k":"`+text+`"}`, body.SenderIDProperty, "ID:AMQP_ULONG:7", "my-count", "3", "large", "9223372036854775808"))
		m, err := consumer.Receive(ctx)
		check(t, err)
		if table, err := m.Map(); err != nil || table["k"].Text() != text || m.Properties["my-count"] != client.LongValue(3) {
			t.Fatalf("the Go client got a %v with %v: %v", m.Kind(), m.Properties, err)
		}
	}
	nested := f.sendAMQP(news, &amqp.Message{Value: []any{[]any{}}})
	p.receive(string(nested), headerBodyKind, "bytes",
		headerBodyError, "this stream message is given as it is stored: it holds a value of type list, and JMS has only simple values")
}
