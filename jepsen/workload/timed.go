package workload

import (
	"time"

	"github.com/quoratemq/quorate/jepsen/checker"
	"github.com/quoratemq/quorate/wire/client"
)

func timedDelivery(skew time.Duration) checker.Checker {
	return checker.All(checker.Delivery, checker.NotEarly(skew))
}

// timed is messages that are held back for up to a second and a half.
var timed = Workload{Name: "delay", Check: timedDelivery, start: func(t *application) {
	const name = "later"
	p := t.connect("producer", client.ClientAck)
	p.produce(client.Queue(name), 3, func() *outgoing {
		out, delay := p.nextMessage("", name), time.Duration(1+p.random.IntN(1500))*time.Millisecond
		out.Due, out.options = out.Start+delay, append(out.options, client.WithDelay(delay))
		return out
	})
	t.connect("consumer", client.ClientAck).consume(subscription{source: name, from: client.Queue(name)})
}}
