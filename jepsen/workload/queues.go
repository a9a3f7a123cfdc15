package workload

import (
	"fmt"
	"strconv"
	"time"

	"github.com/quoratemq/quorate/jepsen/checker"
	"github.com/quoratemq/quorate/wire/client"
)

// queue is two pipelined producers with three priorities, and one consumer.
var queue = Workload{Name: "queue", Check: checker.Delivery, start: func(t *application) {
	const name = "orders"
	for i := range 2 {
		p := t.connect("producer"+strconv.Itoa(i), client.ClientAck)
		p.produce(client.Queue(name), 12, func() *outgoing {
			priority := 3 + p.random.IntN(3)
			out := p.nextMessage(fmt.Sprintf("%s priority %d", p.name, priority), name)
			out.options = append(out.options, client.WithPriority(priority))
			return out
		})
	}
	t.connect("consumer", client.ClientAck).consume(subscription{source: name, from: client.Queue(name)})
}}

const backlogName = "backlog"

// backlog has no consumer until the drain, so its messages must outlast every snapshot, compaction and rebuilt replica.
var backlog = Workload{Name: backlogName, Check: checker.Delivery, start: func(t *application) {
	p := t.connect("producer", client.ClientAck)
	p.produce(client.Queue(backlogName), 5, func() *outgoing { return p.nextMessage(p.name, backlogName) })
	t.connect("consumer", client.ClientAck).consume(subscription{source: backlogName, from: client.Queue(backlogName), late: true})
}}

// competing is two consumers for each of two selectors on one queue, whose messages are mostly in groups.
var competing = Workload{Name: "competing", Check: checker.Delivery, start: func(t *application) {
	jobs, colours := client.Queue("jobs"), []string{"red", "blue"}
	p := t.connect("producer", client.ClientAck)
	p.produce(jobs, 12, func() *outgoing {
		colour, group := colours[p.random.IntN(len(colours))], p.random.IntN(4)
		out := p.nextMessage("", colour)
		out.message.SetProperty("colour", client.StringValue(colour))
		if group > 0 {
			out.OrderingKey = colour + strconv.Itoa(group)
			out.message.SetProperty("JMSXGroupID", client.StringValue(out.OrderingKey))
		}
		return out
	})
	for _, colour := range colours {
		for i := range 2 {
			t.connect(colour+strconv.Itoa(i), client.ClientAck).consume(subscription{
				source: colour, from: jobs, options: []client.ConsumerOption{client.WithSelector("colour = '" + colour + "'")}, reopens: i == 1,
			})
		}
	}
}}

// fifo is three producers, on different nodes, that wait for each send. The order across them must be that of real time.
var fifo = Workload{Name: "linearizable", Check: checker.All(checker.Delivery, checker.Linearizable), start: func(t *application) {
	const name = "fifo"
	for i := range 3 {
		p := t.connect("producer"+strconv.Itoa(i), client.ClientAck)
		producer := p.newProducer(client.Queue(name))
		p.goProduce(func() {
			for p.step() {
				out := p.nextMessage(p.name, name)
				_, err := producer.Send(p.alive, out.message)
				if p.end(err, out.Op); err != nil && !lackedSpace(err) {
					p.clientError(out.Message, "send", err)
				}
			}
		})
	}
	t.connect("consumer", client.ClientAck).consume(subscription{source: name, from: client.Queue(name)})
}}

// duplicates is two producers, on different nodes, that send the same keys. Each key must be stored once.
var duplicates = Workload{Name: "duplicate-keys", Check: checker.Delivery, start: func(t *application) {
	const name = "payments"
	t.create(name, map[string]string{"duplicate_key": numberProperty, "duplicate_window": "48h"})
	for i := range 2 {
		p, key := t.connect("producer"+strconv.Itoa(i), client.ClientAck), 0
		p.produce(client.Queue(name), 4, func() *outgoing {
			key++
			out := p.newOutgoing(key)
			out.To = []string{name}
			return out
		})
	}
	t.connect("consumer", client.ClientAck).consume(subscription{source: name, from: client.Queue(name)})
}}

// timed is messages that are held back for up to a second and a half.
var timed = Workload{Name: "delay", Check: checker.Delivery, start: func(t *application) {
	const name = "later"
	p := t.connect("producer", client.ClientAck)
	p.produce(client.Queue(name), 3, func() *outgoing {
		out, delay := p.nextMessage("", name), time.Duration(1+p.random.IntN(1500))*time.Millisecond
		out.Due, out.options = out.Start+delay, append(out.options, client.WithDelay(delay))
		return out
	})
	t.connect("consumer", client.ClientAck).consume(subscription{source: name, from: client.Queue(name)})
}}
