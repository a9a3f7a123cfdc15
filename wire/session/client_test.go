package session

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/auth"
)

// client is a started connection with one session. It records what its front end would be told.
type client struct {
	*Connection
	t       testing.TB
	own     *Session
	senders map[message.Destination]*Sender
	// allowed is how many more deliveries the whole connection takes.
	allowed atomic.Int64

	record    sync.Mutex
	inbox     map[*Receiver][]received
	unflushed int
	throttles []bool
	dropped   error
}

type received struct {
	message.Message
	tag   Tag
	count uint32
}

func (c *client) deliver(d *Delivery) {
	c.record.Lock()
	defer c.record.Unlock()
	r := received{Message: *d.Message, tag: d.Tag, count: d.Count}
	r.Properties, r.Envelope = slices.Clone(r.Properties), slices.Clone(r.Envelope)
	c.inbox[d.Tag.Receiver] = append(c.inbox[d.Tag.Receiver], r)
	c.unflushed += d.Size
	c.allowed.Add(-1)
}

// allow is what a protocol with flow control for the whole connection does.
func (c *client) allow(deliveries int64) {
	c.allowed.Store(deliveries)
	c.Resume()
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
	c := &client{t: n.t, senders: map[message.Destination]*Sender{}, inbox: map[*Receiver][]received{}}
	c.allowed.Store(math.MaxInt64)
	var err error
	if o.Identity.Name == "" {
		o.Identity, err = n.Guard().Guest(auth.Peer{Local: true})
		check(n.t, err)
	}
	c.Connection, err = n.Connect(o, Client{Drop: c.Drop, Throttle: c.Throttle, Ready: func() bool { return c.allowed.Load() > 0 }})
	check(n.t, err)
	c.own, err = c.NewSession(mode)
	check(n.t, err)
	c.SetStarted(true)
	return c
}

func (c *client) begin() *Transaction {
	c.t.Helper()
	tx, err := c.own.Begin()
	check(c.t, err)
	return tx
}

func (c *client) startXA(xid XID) *Transaction {
	c.t.Helper()
	tx, err := c.XA().Start(xid, false)
	check(c.t, err)
	return tx
}

func (c *client) sender(d message.Destination) *Sender {
	c.t.Helper()
	if c.senders[d] == nil {
		sender, err := c.own.NewSender(c.t.Context(), d)
		check(c.t, err)
		c.senders[d] = sender
	}
	return c.senders[d]
}

// outcome makes a request and waits for its Done.
func (c *client) outcome(request func(Done)) error {
	c.t.Helper()
	done := make(chan error, 1)
	request(func(err error) { done <- err })
	select {
	case err := <-done:
		return err
	case <-time.After(testTimeout):
		c.t.Fatal("a request got no answer")
		return nil
	}
}

func (c *client) try(s Send) error {
	c.t.Helper()
	return c.outcome(func(done Done) { c.sender(s.Message.Destination).Send(s, done) })
}

// store sends messages together, in a transaction unless that is nil, and waits for all.
func (c *client) store(transaction *Transaction, messages ...*message.Message) {
	c.t.Helper()
	for _, m := range messages[:len(messages)-1] {
		c.sender(m.Destination).Send(Send{Transaction: transaction, Message: m}, func(err error) {
			if err != nil {
				c.t.Error(err)
			}
		})
	}
	check(c.t, c.try(Send{Transaction: transaction, Message: messages[len(messages)-1]}))
}

func (c *client) send(transaction *Transaction, d message.Destination, labels ...string) {
	c.t.Helper()
	var messages []*message.Message
	for _, label := range labels {
		messages = append(messages, labelled(d, label))
	}
	c.store(transaction, messages...)
}

func (c *client) add(o ReceiverOptions, credit int) *Receiver {
	c.t.Helper()
	r, err := c.own.NewReceiver(c.t.Context(), o, c.deliver)
	check(c.t, err)
	r.SetCredit(Credit{Messages: credit})
	return r
}

func (c *client) consume(d message.Destination) *Receiver {
	c.t.Helper()
	return c.add(ReceiverOptions{Destination: d}, Unlimited)
}

func (c *client) waiting(consumer *Receiver) int {
	c.record.Lock()
	defer c.record.Unlock()
	return len(c.inbox[consumer])
}

// receive takes a consumer's next deliveries. Only it reports them as written.
func (c *client) receive(consumer *Receiver, count int) []received {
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
func (c *client) expect(consumer *Receiver, want string) []received {
	c.t.Helper()
	list := c.receive(consumer, len(strings.Fields(want)))
	if got := describe(list); got != want {
		c.t.Fatalf("got %q, want %q", got, want)
	}
	return list
}

func tags(list []received) (named []Tag) {
	for _, r := range list {
		named = append(named, r.tag)
	}
	return named
}

func (c *client) settle(s Settlement) error {
	c.t.Helper()
	return c.outcome(func(done Done) { c.Settle(s, done) })
}

func (c *client) acknowledge(transaction *Transaction, list []received) {
	c.t.Helper()
	check(c.t, c.settle(Settlement{Tags: tags(list), Outcome: Accepted, Transaction: transaction}))
}

func (c *client) giveBack(outcome Outcome, list []received) {
	c.t.Helper()
	check(c.t, c.settle(Settlement{Tags: tags(list), Outcome: outcome}))
}

// byID names messages as a protocol does that has no tags.
func byID(r *Receiver, ids ...message.ID) []Tag { return r.Find(nil, ids, false) }

// barrier returns once all that the connection has submitted is answered, and what that delivered is here.
func (c *client) barrier() {
	c.t.Helper()
	for range 2 {
		_, err := c.XA().Recover(c.t.Context())
		check(c.t, err)
	}
}

func (c *client) expectNothing(consumer *Receiver) {
	c.t.Helper()
	c.barrier()
	if n := c.waiting(consumer); n > 0 {
		c.t.Fatalf("got %q, want nothing", describe(c.receive(consumer, n)))
	}
}
