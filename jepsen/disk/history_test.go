package disk

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"sync"

	"github.com/quoratemq/quorate/cluster/route"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition"
)

// Messages for kept are never consumed, so that compaction has survivors to copy.
const passing, kept = "passing", "kept"

var (
	errLost     = errors.New("a confirmed message is lost")
	errReturned = errors.New("an acknowledged message is back")
)

type outcome int

const (
	inDoubt outcome = iota // its send or its acknowledgement had no answer
	stored
	consumed
	refused
)

// history is what clients were told about each message, by its number.
type history struct {
	mu       sync.Mutex
	outcomes map[int]outcome
	sent     int
	waiting  int // commands without an answer
	returned error
	clients  uint64
}

func newHistory() *history { return &history{outcomes: map[int]outcome{}} }

func (h *history) count(f outcome) (n int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, other := range h.outcomes {
		if other == f {
			n++
		}
	}
	return n
}

func bodyOf(number int) []byte {
	body := make([]byte, 200+number*397%1600)
	_, _ = rand.NewChaCha8([32]byte{byte(number), byte(number >> 8), byte(number >> 16)}).Read(body)
	return body
}

func messageOf(queue string, number int) *message.Message {
	m := &message.Message{
		Destination: message.Destination{Kind: message.Queue, Name: queue}, Priority: 4,
		CorrelationID: strconv.Itoa(number), BodyKind: message.BytesBody, Body: bodyOf(number),
	}
	copy(m.ID[:], m.CorrelationID)
	return m
}

func numberOf(data []byte) (int, error) {
	var m message.Message
	err := m.Decode(data)
	number, _ := strconv.Atoi(m.CorrelationID)
	if err != nil || !bytes.Equal(m.Body, bodyOf(number)) {
		return 0, fmt.Errorf("message %q has the wrong body", m.CorrelationID)
	}
	return number, nil
}

// client is one connection, on a node without a replica.
type client struct {
	*history
	group   *group
	session *route.Session
	channel *route.Channel
}

func (h *history) connect(r *group) *client {
	c := &client{history: h, group: r, session: route.Open(route.Config{
		Node: "outsider", Replicas: func() []string { return names },
		Dial: func(_ context.Context, node string) (net.Conn, error) { return r.connect(node, route.Serve) },
	})}
	r.t.Cleanup(c.session.Close)
	h.mu.Lock()
	h.clients, h.waiting = h.clients+1, 0
	h.mu.Unlock()
	var err error
	c.channel, err = c.session.Connect(state.Connect{Connection: h.clients, Epoch: 1}, func(error) {})
	harness.Check(r.t, err)
	return c
}

// send submits the next message.
func (c *client) send(queue string) {
	c.mu.Lock()
	c.sent, c.waiting = c.sent+1, c.waiting+1
	number := c.sent
	c.outcomes[number] = inDoubt
	c.mu.Unlock()
	m := messageOf(queue, number)
	c.channel.SubmitEncoded(func(r state.Result) {
		c.mu.Lock()
		defer c.mu.Unlock()
		switch c.waiting--; r.Status {
		case state.OK:
			c.outcomes[number] = stored
		case state.NoSpace, state.Backlogged:
			c.outcomes[number] = refused
		default:
			c.group.t.Errorf("send %d: %v", number, r.Status)
		}
	}, c.channel.EncodeSend(nil, state.Send{Destination: m.Destination}, m)...)
}

func (c *client) unanswered() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.waiting
}

// topUp keeps a few commands under way.
func (c *client) topUp() {
	for n := c.unanswered(); n < 12; n++ {
		if c.sent%9 == 0 {
			c.send(kept)
		} else {
			c.send(passing)
		}
	}
}

// sendAll sends messages, a few at a time, and waits for their answers.
func (c *client) sendAll(queue string, count int) {
	c.group.t.Helper()
	for i := 1; i <= count; i++ {
		if c.send(queue); i%32 == 0 || i == count {
			wait.For(c.group.t, "answers", func() bool { return c.unanswered() == 0 })
		}
	}
}

// consume acknowledges all that arrives on the passing queue.
func (c *client) consume() {
	id := c.clients
	c.channel.Listen(id, func(e partition.Event) {
		if e.Kind == partition.DeliveryEvent {
			c.acknowledge(id, e)
		}
	})
	c.channel.Submit(&state.Consume{Consumer: id, Queue: passing}, func(state.Result) {
		c.channel.Credit(id, state.Position{Number: 1 << 60, Bytes: 1 << 60})
	})
}

func (c *client) acknowledge(consumer uint64, e partition.Event) {
	number, err := numberOf(e.Data)
	c.mu.Lock()
	if f := c.outcomes[number]; f == consumed || f == refused {
		err = fmt.Errorf("%w: %d was delivered", errReturned, number)
	}
	c.returned, c.outcomes[number] = errors.Join(c.returned, err), inDoubt
	c.waiting++
	c.mu.Unlock()
	delivery := []state.Range{{First: e.Position.Number, Last: e.Position.Number}}
	c.channel.Submit(&state.Settle{Consumer: consumer, Disposition: state.Consumed, Deliveries: delivery}, func(r state.Result) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.waiting--; r.Status == state.OK {
			c.outcomes[number] = consumed
		}
	})
}

func (c *client) call(commands ...[]byte) state.Status {
	c.group.t.Helper()
	ctx, cancel := context.WithTimeout(c.group.t.Context(), wait.Timeout)
	defer cancel()
	result, err := c.channel.StartEncoded(commands...).Wait(ctx)
	harness.Check(c.group.t, err)
	return result.Status
}

// audit compares what the leader holds with what clients were told. No client may be at work.
func (h *history) audit(r *group) error {
	var present map[int]bool
	var err error
	wait.For(r.t, "a leader to list its messages", func() bool {
		if err = r.failure(); err != nil {
			return true
		}
		leader := r.leading()
		if leader != "" {
			present, err = list(r.replica(leader).Partition)
		}
		return leader != "" && !errors.Is(err, partition.ErrNotLeader)
	})
	h.mu.Lock()
	outcomes := maps.Clone(h.outcomes)
	err = errors.Join(err, h.returned)
	h.mu.Unlock()
	for number, f := range outcomes {
		switch {
		case err != nil:
		case f == stored && !present[number]:
			err = fmt.Errorf("%w: %d", errLost, number)
		case (f == consumed || f == refused) && present[number]:
			err = fmt.Errorf("%w: %d", errReturned, number)
		}
	}
	return err
}

func list(p *partition.Partition) (map[int]bool, error) {
	present := map[int]bool{}
	for _, queue := range []string{passing, kept} {
		for q, more := (partition.Query{Queue: queue}), true; more; {
			page, err := p.Queries.Browse(q)
			if err != nil {
				return nil, err
			}
			q.From, more = page.Next, page.More
			if err := fetch(p, page.Items, present); err != nil {
				return nil, err
			}
		}
	}
	return present, nil
}

func fetch(p *partition.Partition, items []partition.Item, present map[int]bool) error {
	for _, item := range items {
		for refs := item.Parts; len(refs) > 0; {
			parts, err := p.Queries.ReadParts(refs)
			if err != nil {
				return err
			} else if len(parts) == 0 { // an acknowledgement in doubt has just taken effect
				return nil
			}
			item.Data, refs = append(item.Data, slices.Concat(parts...)...), refs[len(parts):]
		}
		number, err := numberOf(item.Data)
		if present[number] {
			err = fmt.Errorf("message %d is stored twice", number)
		}
		if err != nil {
			return err
		}
		present[number] = true
	}
	return nil
}
