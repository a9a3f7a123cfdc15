package openmq

import (
	"fmt"
	"slices"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// The Java client's createProducer(null) adds a producer for each destination that it sends to, and never deletes one.
func TestResponderThatNeverDeletesItsProducers(t *testing.T) {
	const replies, together = 66_000, 500
	f := start(t, Config{})
	requester, responder := f.connect(), f.connect()
	session, prefix := responder.session(packet.AckModeAuto), message.TemporaryPrefix+"queue/"+t.Name()
	lasting := message.Destination{Kind: message.Queue, Name: prefix}
	requester.ok(packet.New(packet.CreateDestination).SetTarget(lasting))
	first := responder.producerIn(session, lasting)

	// all makes one request for each queue, and then collects the replies.
	all := func(c *client, queues []message.Destination, request func(int) *packet.Packet) (answers []*packet.Packet) {
		var posted []*packet.Packet
		var data []byte
		for i := range queues {
			posted = append(posted, c.number(request(i)))
			data = append(data, c.encode(posted[i])...)
		}
		c.write(data)
		for _, p := range posted {
			answers = append(answers, c.replyTo(p, packet.StatusOK))
		}
		return answers
	}
	var queues []message.Destination
	for i := range replies {
		queues = append(queues, message.Destination{Kind: message.Queue, Name: fmt.Sprint(prefix, "/", i)})
	}
	for some := range slices.Chunk(queues, together) {
		all(requester, some, func(i int) *packet.Packet { return packet.New(packet.CreateDestination).SetTarget(some[i]) })
		added := all(responder, some, func(i int) *packet.Packet { return inSession(packet.AddProducer, session).SetTarget(some[i]) })
		all(responder, some, func(i int) *packet.Packet {
			return (&producer{id: added[i].Int(packet.JMQProducerID), destination: some[i]}).message("reply")
		})
		all(requester, some, func(i int) *packet.Packet { return packet.New(packet.DestroyDestination).SetTarget(some[i]) })
	}
	first.send("the first producer still works")
	requester.consumer(lasting).receive("the first producer still works", 1)
}
