package client_test

import (
	"testing"
	"time"

	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

func TestEachWaitKeepsItsOwnTimeout(t *testing.T) {
	piped(func(t *testing.T, m *mock) {
		ctx := t.Context()
		session, p := m.session(client.AutoAck, with("imqAckTimeout=7000 imqAsyncSendCompletionWaitTimeout=60000"))
		producer := must(session.NewProducer(ctx, queue))
		answered := sendInBackground(ctx, producer, "a")
		p.answer(p.expectText("a"), packet.StatusOK)
		check(<-answered)

		time.Sleep(time.Second)
		long := background(func() time.Duration {
			return timed(func() {
				wantError(t, sendAsync(t, producer, "b").Wait(ctx), client.ErrTimeout, client.ErrOutcomeUnknown)
			})
		})
		time.Sleep(20 * time.Second)
		for range 2 {
			equal(t, "a short wait within a long one", timed(func() {
				wantError(t, <-sendInBackground(ctx, producer, "c"), client.ErrTimeout, client.ErrOutcomeUnknown)
			}), 7*time.Second)
		}
		equal(t, "the long wait", <-long, time.Minute)
	})(t)
}
