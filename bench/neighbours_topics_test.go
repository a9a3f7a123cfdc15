package bench

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/wire/client"
)

// crowd is a load of 10,000 consumers and a burst of messages. In its texts, # stands for the consumer's number.
type crowd struct {
	name string
	// Each consumer reads from and selector, and its messages are sent to to. With queue, those name a queue.
	from, selector, to string
	queue              bool
	burst, producers   int
	// batch, if not zero, is the size of the producers' transactions.
	batch int
}

// BenchmarkNeighboursTopics sends a burst past many subscriptions. Each message is for one of them, but in "all".
func BenchmarkNeighboursTopics(b *testing.B) {
	const burst, unindexed = 20_000, "name LIKE 'n#'"
	for _, c := range []crowd{
		{name: "exact", from: "t.n#.x", to: "t.n#.x", burst: burst, producers: 1},
		{name: "wildcards", from: "t.n#.*", to: "t.n#.x", burst: burst, producers: 1},
		{name: "equal", from: "t", selector: "name = 'n#'", to: "t", burst: burst, producers: 1},
		{name: "unindexed", from: "t", selector: unindexed, to: "t", burst: burst, producers: 1},
		{name: "transacted", from: "t", selector: unindexed, to: "t", burst: burst, producers: 100, batch: 20},
		{name: "queue", from: "q", selector: "name = 'n#'", to: "q", queue: true, burst: burst, producers: 1},
		{name: "all", from: "t", to: "t", burst: 200, producers: 1},
	} {
		b.Run(c.name, func(b *testing.B) { beside(b, harness.Options{}, c.run) })
	}
}

func (c crowd) destination(text string, number int) client.Destination {
	if text = strings.ReplaceAll(text, "#", strconv.Itoa(number)); c.queue {
		return client.Queue(text)
	}
	return client.Topic(text)
}

func (c crowd) run(t *trial) {
	const connections = 50
	consumers, burst := make([]*client.Consumer, t.size(10_000)), t.size(c.burst)
	// Only some of the topics get messages, because creating each would take longer than the burst.
	used := len(consumers)
	if strings.Contains(c.to, "#") {
		used = 100
	}
	var setup, work errgroup.Group
	for first := range connections {
		session := t.session(first, client.DupsOKAck)
		setup.Go(func() (err error) {
			for i := first; i < len(consumers) && err == nil; i += connections {
				consumers[i], err = session.NewConsumer(t.Context(), c.destination(c.from, i),
					client.WithSelector(strings.ReplaceAll(c.selector, "#", strconv.Itoa(i))))
			}
			return err
		})
	}
	harness.Check(t, setup.Wait())
	var producers []func() error
	for first := range c.producers {
		producers = append(producers, c.producer(t, first, burst, used))
	}
	t.measure(func() int {
		for _, produce := range producers {
			work.Go(produce)
		}
		each := burst / used
		if c.selector == "" && used == len(consumers) {
			each = burst
		}
		for _, consumer := range consumers[:used] {
			work.Go(func() (err error) {
				for i := 0; i < each && err == nil; i++ {
					_, err = consumer.Receive(t.Context())
				}
				return err
			})
		}
		harness.Check(t, work.Wait())
		return burst
	})
}

// session opens a session on a connection of its own. The number chooses the node.
func (t *trial) session(number int, mode client.AckMode) *client.Session {
	session, err := t.dial(t.cluster.Nodes[number%len(t.cluster.Nodes)]).NewSession(t.Context(), mode)
	harness.Check(t, err)
	return session
}

// producer returns a function that sends one producer's share of the burst, without waiting for each message.
func (c crowd) producer(t *trial, first, burst, used int) func() error {
	mode := client.AutoAck
	if c.batch > 0 {
		mode = client.Transacted
	}
	session, to := t.session(first, mode), map[client.Destination]*client.Producer{}
	for i := range used {
		if d := c.destination(c.to, i); to[d] == nil {
			producer, err := session.NewProducer(t.Context(), d)
			harness.Check(t, err)
			to[d] = producer
		}
	}
	return func() (err error) {
		for i, sent := first, 1; i < burst && err == nil; i, sent = i+c.producers, sent+1 {
			m := client.NewBytesMessage(make([]byte, 100))
			m.SetProperty("name", client.StringValue(fmt.Sprint("n", i%used)))
			_, err = to[c.destination(c.to, i%used)].SendAsync(t.Context(), m)
			if err == nil && c.batch > 0 && sent%c.batch == 0 {
				err = session.Commit(t.Context())
			}
		}
		return err
	}
}
