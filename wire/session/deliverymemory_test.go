package session

import (
	"bytes"
	"context"
	"crypto/sha256"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/wire/session/internal/bodies"
)

func TestDeliveryMemory(t *testing.T) {
	together(t, startNode(t), map[string]func(*testing.T, *node){
		"stalled clients": testStalledClients, "many consumers": testManyConsumers, "one copy": testOneCopy,
		"slow readers": testSlowReaders, "returned while fetched": testReturnedWhileFetched, "conversions": testConversions,
	})
}

func (n *node) deliveryBytes() int { return int(n.Memory().Used(memory.Deliveries)) }

func (n *node) awaitNoDeliveryBytes(clients ...*client) {
	n.t.Helper()
	for _, c := range clients {
		c.Abandon()
	}
	wait.For(n.t, "all memory to be released", func() bool { return n.deliveryBytes() == 0 })
}

// noisy returns a message whose body cannot be packed.
func noisy(d message.Destination, label string, size int) *message.Message {
	m := labelled(d, label)
	m.Body = make([]byte, size)
	_, _ = rand.NewChaCha8(sha256.Sum256(m.ID[:])).Read(m.Body) // it never fails
	return m
}

// watchedSource counts fetches, and holds them until gate is closed.
type watchedSource struct {
	bodies.Source
	fetches atomic.Int32
	gate    chan struct{}
}

func (s *watchedSource) Fetch(ctx context.Context, body partition.BodyRef, data []byte) error {
	s.fetches.Add(1)
	select {
	case <-s.gate:
	case <-ctx.Done():
	}
	return s.Source.Fetch(ctx, body, data)
}

func (s *watchedSource) watch(r *Receiver) *Receiver {
	r.pipe.locked(func() { s.Source, r.consumers[0].source = r.consumers[0].source, s })
	return r
}

// Without the bound, the stalled clients would hold all 18 MiB of their copies here.
func testStalledClients(t *testing.T, n *node) {
	const limit, size, count, stalledCount = 3 << 20, 16 << 10, 96, 12
	n, news := n.with(Config{ClientMemory: limit}), topic("flood")
	var stalled []*client
	for range stalledCount {
		c := n.connect(ClientAck)
		c.consume(news)
		stalled = append(stalled, c)
	}
	healthy := n.connect(ClientAck)
	consumer := healthy.consume(news)
	for _, label := range numbers(count) {
		healthy.store(nil, sized(news, label, size))
		healthy.expect(consumer, label)
		if held := n.deliveryBytes(); held > limit+memory.Small {
			t.Fatalf("deliveries hold %d bytes", held)
		}
	}
	hog := n.Memory().Holder(memory.Deliveries)
	hog.Force(limit)
	closed := -1
	wait.For(t, "a stalled client to be closed", func() bool {
		n.relieveOnce()
		healthy.receive(consumer, 0)
		closed = slices.IndexFunc(stalled, func(c *client) bool { return c.cause() != nil })
		return closed >= 0
	})
	hog.Release(limit)
	stalled[closed].awaitEviction("client_memory")
	check(t, healthy.cause())
	n.awaitNoDeliveryBytes(append(stalled, healthy)...)
}

// Every consumer has asked for a message before memory is short, so only turning them back bounds it.
func testManyConsumers(t *testing.T, n *node) {
	const limit, size = 1 << 20, 24 << 10
	n, news := n.with(Config{ClientMemory: limit}), topic("crowd")
	c := n.connect(ClientAck)
	c.allow(1)
	var consumers []*Receiver
	for range 48 {
		consumers = append(consumers, c.consume(news))
	}
	c.store(nil, sized(news, "a", size), sized(news, "b", size))
	wait.For(t, "every consumer to be offered a message", func() bool {
		c.pipe.mu.Lock()
		defer c.pipe.mu.Unlock()
		if held := n.deliveryBytes(); held > limit {
			t.Fatalf("it holds %d bytes", held)
		}
		return !slices.ContainsFunc(consumers, func(r *Receiver) bool { return r.consumers[0].received.Number == 0 })
	})
	c.allow(1000)
	for _, consumer := range consumers {
		c.expect(consumer, "a b")
	}
	n.awaitNoDeliveryBytes(c)
}

func testOneCopy(t *testing.T, n *node) {
	n = n.with(Config{})
	for name, test := range map[string]struct {
		size    int
		fetches int32
	}{"large": {3 << 20, 1}, "medium": {100 << 10, 0}, "packed": {4 << 20, 1}} {
		news, source := topic("copies."+name), &watchedSource{gate: make(chan struct{})}
		sent := noisy(news, "a", test.size)
		if name == "packed" {
			n.set(news, "compress", "true")
			clear(sent.Body[100:])
		}
		var clients []*client
		var consumers []*Receiver
		for i := range 12 {
			if i%3 == 0 {
				clients = append(clients, n.connect(ClientAck))
			}
			consumers = append(consumers, source.watch(clients[i/3].consume(news)))
		}
		clients[0].store(nil, sent)
		clients[0].barrier()
		close(source.gate)
		var first []byte
		for i, consumer := range consumers {
			got := clients[i/3].expect(consumer, "a")[0].Body
			if i == 0 {
				first = got
			}
			if held := n.deliveryBytes(); &got[0] != &first[0] || held > test.size+memory.Step {
				t.Fatalf("%s: subscriber %d has its own copy, or the %d bytes are counted twice", name, i, held)
			}
		}
		if fetches := source.fetches.Load(); fetches != test.fetches || !bytes.Equal(first, sent.Body) {
			t.Fatalf("%s: it was fetched %d times, or has changed", name, fetches)
		}
		n.awaitNoDeliveryBytes(clients...)
	}
}

// Only one of the large messages fits at a time.
func testSlowReaders(t *testing.T, n *node) {
	const limit, size = 12 << 20, 5 << 19
	n = n.with(Config{ClientMemory: limit})
	bystander, own := n.connect(ClientAck), queue("beside")
	readers := map[*client]*Receiver{}
	for _, label := range numbers(6) {
		q, c := queue("slow."+label), n.connect(ClientAck)
		bystander.store(nil, noisy(q, "large", size), labelled(q, "small"))
		readers[c] = c.consume(q)
	}
	consumer := bystander.consume(own)
	for len(readers) > 0 {
		var served *client
		wait.For(t, "a reader to get its turn", func() bool {
			for c, r := range readers {
				if c.Written(0); c.waiting(r) > 0 {
					served = c
				}
			}
			return served != nil
		})
		bystander.store(nil, labelled(own, "a"), noisy(own, "b", 1<<20))
		bystander.expect(consumer, "a b")
		if held := n.deliveryBytes(); held > size+2<<20 {
			t.Fatalf("deliveries hold %d bytes", held)
		}
		served.expect(readers[served], "large small")
		check(t, served.Close(t.Context()))
		delete(readers, served)
	}
	n.awaitNoDeliveryBytes(bystander)
}

func testReturnedWhileFetched(t *testing.T, n *node) {
	n = n.with(Config{})
	q, c, source := queue("fetched"), n.connect(ClientAck), &watchedSource{gate: make(chan struct{})}
	consumer := source.watch(c.consume(q))
	c.store(nil, labelled(q, "a"), noisy(q, "b", 1<<20), labelled(q, "c"))
	first := c.expect(consumer, "a")
	wait.For(t, "a fetch", func() bool { return source.fetches.Load() == 1 })
	c.expectNothing(consumer)
	c.giveBack(Interrupted, first)
	c.expect(consumer, "a*2")
	wait.For(t, "another fetch", func() bool { return source.fetches.Load() == 2 })
	check(t, consumer.Close(t.Context(), Seen{Exact: true}))
	c.expect(c.consume(q), "a*2 b c")
	n.awaitNoDeliveryBytes(c)
}

func testConversions(t *testing.T, n *node) {
	const limit = 1 << 20
	n = n.with(Config{ClientMemory: limit})
	var converted atomic.Int32
	written, release, ended := make(chan string), make(chan struct{}), make(chan error)
	start := func(source string) *client {
		c := n.connect(AutoAck)
		go func() {
			ended <- c.Convert("form", []byte(source), func(allowed int) ([]byte, bool, error) {
				if allowed < 2*limit {
					return nil, false, nil
				}
				converted.Add(1)
				return make([]byte, 2*limit), true, nil
			}, func([]byte, error) error { written <- source; <-release; return nil })
		}()
		return c
	}
	for range 3 {
		start("same")
		<-written
	}
	start("other")
	wait.For(t, "another body to wait", n.node.deliveries.conversions.Starved)
	if held := n.deliveryBytes(); converted.Load() != 1 || held != 2*limit {
		t.Fatalf("%d conversions hold %d bytes", converted.Load(), held)
	}
	start("other").Abandon()
	refused(t, <-ended, ErrUnknown)
	close(release)
	<-written
	for range 4 {
		check(t, <-ended)
	}
	n.awaitNoDeliveryBytes()
}
