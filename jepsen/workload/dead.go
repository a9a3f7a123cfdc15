package workload

import (
	"time"

	"github.com/quoratemq/quorate/jepsen/history"
	"github.com/quoratemq/quorate/wire/client"
)

// dead is messages that always fail and messages that expire. Each must reach its
// dead message queue, which lies in another partition, exactly once.
var dead = Workload{Name: "dead-letters", Check: punctualDelivery, start: func(t *team) {
	const morgue = "morgue"
	t.create("poison", map[string]string{"redelivery_limit": "1", "dead_letter": morgue})
	t.create("perishable", map[string]string{"expiry_destination": morgue})
	poison := client.Queue("poison")
	poisoner := t.connect("poisoner", client.ClientAck)
	poisoner.produce(poison, 2, func() *letter { return poisoner.letterTo("", morgue) })

	grocer := t.connect("grocer", client.ClientAck)
	grocer.produce(client.Queue("perishable"), 3, func() *letter {
		l, ttl := grocer.letterTo("", morgue), time.Duration(1+grocer.random.IntN(1000))*time.Millisecond
		l.Due, l.options = l.Start+ttl, append(l.options, client.WithTTL(ttl))
		return l
	})
	t.connect("undertaker", client.ClientAck).consume(subscription{source: morgue, from: client.Queue(morgue)})

	victim := t.connect("victim", client.ClientAck)
	consumer := victim.newConsumer(poison)
	victim.goConsume(func() {
		for {
			m, err := consumer.Receive(victim.alive)
			if err != nil {
				victim.mishap(0, "receive", err)
				return
			}
			if consumer.Buffered() == 0 {
				victim.reject(victim.begin(history.Reject, int(m.Properties[numberProperty].Int())))
			}
		}
	})
}}
