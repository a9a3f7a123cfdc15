package session

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/auth"
)

// client is a started connection with one session. It records what its front end would be told.
type client struct {
	*Connection
	t      testing.TB
	own    int64 // its session
	routes map[message.Destination]int64

	record    sync.Mutex
	inbox     map[int64][]received
	unflushed int
	throttles []bool
	dropped   error
}

type received struct {
	message.Message
	ref   Ref
	count uint32
}

func (c *client) Deliver(d *Delivery) {
	c.record.Lock()
	defer c.record.Unlock()
	r := received{Message: *d.Message, ref: Ref{Consumer: d.Consumer, ID: d.Message.ID}, count: d.Count}
	r.Properties = slices.Clone(r.Properties)
	c.inbox[d.Consumer] = append(c.inbox[d.Consumer], r)
	c.unflushed += d.Size
}

func (c *client) Throttle(paused bool) {
	c.record.Lock()
	defer c.record.Unlock()
	c.throttles = append(c.throttles, paused)
}

func (c *client) Drop(cause error) {
	c.record.Lock()
	defer c.record.Unlock()
	c.dropped = cause
}

func (c *client) cause() error {
	c.record.Lock()
	defer c.record.Unlock()
	return c.dropped
}

func (n *node) connect(mode AckMode) *client {
	n.t.Helper()
	return n.connectAs(ConnectOptions{ID: NewConnectionID(), Epoch: 1}, mode)
}

// resume connects the next epoch of old.
func (n *node) resume(old *client, mode AckMode) *client {
	n.t.Helper()
	return n.connectAs(ConnectOptions{ID: old.options.ID, Epoch: old.options.Epoch + 1, Resumed: true, Identity: old.options.Identity}, mode)
}

func (n *node) connectAs(o ConnectOptions, mode AckMode) *client {
	n.t.Helper()
	c := &client{t: n.t, routes: map[message.Destination]int64{}, inbox: map[int64][]received{}}
	var err error
	if o.Identity.Name == "" {
		o.Identity, err = n.Guard().Guest(auth.Peer{Local: true})
		check(n.t, err)
	}
	c.Connection, err = n.Connect(o, c)
	check(n.t, err)
	c.own = c.id(c.CreateSession(mode))
	c.Start(0)
	return c
}

func (c *client) id(id int64, err error) int64 {
	c.t.Helper()
	check(c.t, err)
	return id
}

func (c *client) producer(d message.Destination) int64 {
	c.t.Helper()
	if c.routes[d] == 0 {
		c.routes[d] = c.id(c.AddProducer(c.t.Context(), c.own, d))
	}
	return c.routes[d]
}

// outcome makes a request and waits for its Done.
func (c *client) outcome(request func(Done)) error {
	c.t.Helper()
	done := make(chan error, 1)
	request(func(err error) { done <- err })
	select {
	case err := <-done:
		return err
	case <-time.After(patience):
		c.t.Fatal("a request got no answer")
		return nil
	}
}

func (c *client) try(s Send) error {
	c.t.Helper()
	s.Producer = c.producer(s.Message.Destination)
	return c.outcome(func(done Done) { c.Send(s, done) })
}

// store sends messages together, in a transaction unless that is zero, and waits for all.
func (c *client) store(transaction int64, messages ...*message.Message) {
	c.t.Helper()
	for _, m := range messages[:len(messages)-1] {
		c.Send(Send{Producer: c.producer(m.Destination), Transaction: transaction, Message: m}, func(err error) {
			if err != nil {
				c.t.Error(err)
			}
		})
	}
	check(c.t, c.try(Send{Transaction: transaction, Message: messages[len(messages)-1]}))
}

func (c *client) send(transaction int64, d message.Destination, labels ...string) {
	c.t.Helper()
	var messages []*message.Message
	for _, label := range labels {
		messages = append(messages, labelled(d, label))
	}
	c.store(transaction, messages...)
}

func (c *client) add(o ConsumerOptions, credit int) int64 {
	c.t.Helper()
	o.Session = c.own
	id := c.id(c.AddConsumer(c.t.Context(), o))
	c.Grant(id, credit)
	return id
}

func (c *client) consume(d message.Destination) int64 {
	c.t.Helper()
	return c.add(ConsumerOptions{Destination: d}, -1)
}

func (c *client) waiting(consumer int64) int {
	c.record.Lock()
	defer c.record.Unlock()
	return len(c.inbox[consumer])
}

// receive takes a consumer's next deliveries. Only it reports them as written.
func (c *client) receive(consumer int64, count int) []received {
	c.t.Helper()
	wait.For(c.t, fmt.Sprint(count, " deliveries"), func() bool {
		c.record.Lock()
		size := c.unflushed
		c.unflushed = 0
		c.record.Unlock()
		c.Written(size)
		return c.waiting(consumer) >= count
	})
	c.record.Lock()
	defer c.record.Unlock()
	taken := c.inbox[consumer][:count:count]
	c.inbox[consumer] = c.inbox[consumer][count:]
	return taken
}

// describe gives each message's label, with its delivery count if that is not 1: "a b*2".
func describe(list []received) string {
	var words []string
	for _, r := range list {
		if words = append(words, r.CorrelationID); r.count != 1 {
			words[len(words)-1] += fmt.Sprint("*", r.count)
		}
	}
	return strings.Join(words, " ")
}

// expect receives the messages that want describes.
func (c *client) expect(consumer int64, want string) []received {
	c.t.Helper()
	list := c.receive(consumer, len(strings.Fields(want)))
	if got := describe(list); got != want {
		c.t.Fatalf("got %q, want %q", got, want)
	}
	return list
}

func refs(list []received) (named []Ref) {
	for _, r := range list {
		named = append(named, r.ref)
	}
	return named
}

func (c *client) acknowledge(transaction int64, list []received) {
	c.t.Helper()
	check(c.t, c.outcome(func(done Done) { c.Acknowledge(refs(list), transaction, done) }))
}

// barrier returns once all that the connection has submitted is answered, and what that delivered is here.
func (c *client) barrier() {
	c.t.Helper()
	for range 2 {
		_, err := c.RecoverXA(c.t.Context())
		check(c.t, err)
	}
}

func (c *client) expectNothing(consumer int64) {
	c.t.Helper()
	c.barrier()
	if n := c.waiting(consumer); n > 0 {
		c.t.Fatalf("got %q, want nothing", describe(c.receive(consumer, n)))
	}
}
