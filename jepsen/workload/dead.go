package workload

import (
	"time"

	"github.com/quoratemq/quorate/jepsen/checker"
	"github.com/quoratemq/quorate/jepsen/history"
	"github.com/quoratemq/quorate/wire/client"
)

// dead is messages that always fail and messages that expire. Each must reach its
// dead message queue, which lies in another partition, exactly once.
var dead = Workload{Name: "dead-letters", Check: checker.Delivery, start: func(t *application) {
	const deadQueue = "dead"
	t.create("poison", map[string]string{"redelivery_limit": "1", "dead_letter": deadQueue})
	t.create("expiring", map[string]string{"expiry_destination": deadQueue})
	poison := client.Queue("poison")
	poisonProducer := t.connect("poison-producer", client.ClientAck)
	poisonProducer.produce(poison, 2, func() *outgoing { return poisonProducer.nextMessage("", deadQueue) })

	expiringProducer := t.connect("expiring-producer", client.ClientAck)
	expiringProducer.produce(client.Queue("expiring"), 3, func() *outgoing {
		out, ttl := expiringProducer.nextMessage("", deadQueue), time.Duration(1+expiringProducer.random.IntN(1000))*time.Millisecond
		out.Due, out.options = out.Start+ttl, append(out.options, client.WithTTL(ttl))
		return out
	})
	t.connect("dead-consumer", client.ClientAck).consume(subscription{source: deadQueue, from: client.Queue(deadQueue)})

	rejecter := t.connect("rejecter", client.ClientAck)
	consumer := rejecter.newConsumer(poison)
	rejecter.consumers.Go(func() {
		for {
			m, err := consumer.Receive(rejecter.alive)
			if err != nil {
				rejecter.clientError(0, "receive", err)
				return
			}
			if consumer.Buffered() == 0 {
				rejecter.reject(rejecter.begin(history.Reject, int(m.Properties[numberProperty].Int())))
			}
		}
	})
}}
