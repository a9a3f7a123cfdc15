package session

import (
	"context"
	"slices"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/memory"
)

func (c *client) browser(d message.Destination, selector string) *Browser {
	return c.browserAt(d, selector, "")
}

func (c *client) browserAt(d message.Destination, selector, cursor string) *Browser {
	b, err := c.Browse(c.t.Context(), BrowseOptions{Queue: d, Selector: selector, Cursor: cursor, Written: func(context.Context) error { return nil }})
	check(c.t, err)
	return b
}

func nextBrowsed(t *testing.T, b *Browser) *message.Message {
	m, err := b.Next(wait.Context(t))
	check(t, err)
	return m
}

func browseAll(t *testing.T, b *Browser) (all []*message.Message) {
	for m := nextBrowsed(t, b); m != nil; m = nextBrowsed(t, b) {
		all = append(all, m)
	}
	check(t, b.Release(t.Context()))
	return all
}

func wantLabels(t *testing.T, got []*message.Message, want ...string) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(m *message.Message, label string) bool { return m.CorrelationID == label }) {
		t.Fatalf("browsed %d messages, want %v", len(got), want)
	}
}

func TestABrowserEndsWhileProducersGoOn(t *testing.T) {
	c, q := startNode(t).connect(ClientAck), queue("growing")
	send := func(label string, priority uint8) {
		m := labelled(q, label)
		m.Priority = priority
		c.store(nil, m)
	}
	send("low", 0)
	send("middle", 4)
	send("high", 9)
	b := c.browser(q, "")
	var got []*message.Message
	// Each message comes from a browser of its own, as after a reconnect.
	for ; b.Cursor() != "" && len(got) < 10; b = c.browserAt(q, "", b.Cursor()) {
		for _, priority := range []uint8{0, 4, 9} {
			send("later", priority)
		}
		b.SetPageSize(1)
		if m := nextBrowsed(t, b); m != nil {
			got = append(got, m)
		}
		if check(t, b.Release(t.Context())); b.Cursor() == "" {
			break
		}
	}
	wantLabels(t, got, "high", "middle", "low")
}

func TestABrowserHoldsOnePageOutOfTheBudget(t *testing.T) {
	const small, large = 100 << 10, 5 << 20
	c, q := startNode(t).connect(ClientAck), queue("long")
	budget, labels := c.pipe.node.Memory, numbers(40)
	for _, label := range labels {
		c.store(nil, sized(q, label, small))
	}
	c.store(nil, sized(q, "large", large))

	b := c.browser(q, "")
	for range labels {
		if nextBrowsed(t, b); b.held.Held() < small || b.held.Held() > partition.PageBytes {
			t.Fatalf("it holds %d bytes", b.held.Held())
		}
	}
	if m := nextBrowsed(t, b); len(m.Body) != large || b.held.Held() < large {
		t.Fatalf("it holds %d bytes for a body of %d", b.held.Held(), len(m.Body))
	}
	wantLabels(t, browseAll(t, b))
	wait.For(t, "all memory to return", func() bool { return budget.Used(memory.Queries) == 0 })

	// While others have all the memory, it goes on with small pages, and waits before a large message.
	others := budget.Holder(memory.Queries)
	others.Force(int(budget.Cap(memory.Queries)))
	tiny := queue("tiny")
	c.send(nil, tiny, "a", "b")
	wantLabels(t, browseAll(t, c.browser(tiny, "")), "a", "b")
	waiting, got := c.browser(q, "JMSCorrelationID = 'large'"), make(chan *message.Message)
	go func() {
		m, _ := waiting.Next(t.Context())
		got <- m
	}()
	wait.For(t, "the browser to wait", func() bool { return budget.Waiting(memory.Queries) == 1 })
	others.Release(others.Held())
	if m := <-got; m == nil || len(m.Body) != large {
		t.Fatal("the large message did not come")
	}
	check(t, waiting.Release(t.Context()))
}
