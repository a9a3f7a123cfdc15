package workload

import (
	"time"

	"github.com/quoratemq/quorate/jepsen/checker"
	"github.com/quoratemq/quorate/wire/client"
)

func punctualDelivery(skew time.Duration) checker.Checker {
	return checker.All(checker.Delivery, checker.Punctual(skew))
}

// timed is messages that are held back for up to a second and a half.
var timed = Workload{Name: "delay", Check: punctualDelivery, start: func(t *team) {
	const name = "later"
	p := t.connect("producer", client.ClientAck)
	p.produce(client.Queue(name), 3, func() *letter {
		l, delay := p.letterTo("", name), time.Duration(1+p.random.IntN(1500))*time.Millisecond
		l.Due, l.options = l.Start+delay, append(l.options, client.WithDelay(delay))
		return l
	})
	t.connect("consumer", client.ClientAck).consume(subscription{source: name, from: client.Queue(name)})
}}
