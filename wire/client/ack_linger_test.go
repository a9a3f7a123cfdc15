package client_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

func TestAcksLingerUntilSomethingWaits(t *testing.T) {
	type scene struct {
		session  *client.Session
		consumer *client.Consumer
		last     *client.Message
	}
	for name, c := range map[string]struct {
		forbidden bool
		then      func(*testing.T, scene)
		held      time.Duration
	}{
		"nothing waits":       {then: func(_ *testing.T, s scene) { s.last.AckAsync() }, held: 10 * time.Millisecond},
		"the broker may wait": {then: func(_ *testing.T, s scene) { s.last.AckAsync() }, forbidden: true},
		"Ack":                 {then: func(t *testing.T, s scene) { check(s.last.Ack(t.Context())) }},
		"Wait":                {then: func(t *testing.T, s scene) { check(s.last.AckAsync().Wait(t.Context())) }},
		"Done":                {then: func(_ *testing.T, s scene) { <-s.last.AckAsync().Done() }},
		"Flush":               {then: func(t *testing.T, s scene) { s.last.AckAsync(); check(s.consumer.Flush(t.Context())) }},
		"Close":               {then: func(_ *testing.T, s scene) { s.last.AckAsync(); check(s.session.Close()) }},
	} {
		t.Run(name, piped(func(t *testing.T, m *mock) {
			m.on(packet.AddConsumer, func(reply *packet.Packet) *packet.Packet {
				return reply.SetBool(packet.QuorateGatherAcks, !c.forbidden)
			})
			session, consumer, p, id := m.consumer(client.ClientAck, queue)
			p.deliver(id, "abc", 0)
			equal(t, "the first one's delay", timed(func() {
				receive(t, consumer, "a").AckAsync()
				p.answer(p.expectPairs(packet.Acknowledge, id, "a"), packet.StatusOK)
			}), 0)
			receive(t, consumer, "b").AckAsync()
			synctest.Wait()
			together := "bc"
			if c.forbidden {
				p.answer(p.expectPairs(packet.Acknowledge, id, "b"), packet.StatusOK)
				together = "c"
			}
			last := receive(t, consumer, "c")
			done := background(func() bool { c.then(t, scene{session, consumer, last}); return true })
			equal(t, "the delay", timed(func() { p.answer(p.expectPairs(packet.Acknowledge, id, together), packet.StatusOK) }), c.held)
			<-done
		}))
	}
}
