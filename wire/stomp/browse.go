package stomp

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/partition/watch"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/session"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

const (
	// maxBrowsers bounds the browsers that one connection has running.
	maxBrowsers = 8
	// browseBatch is how many bytes a browser queues before it waits for the socket.
	browseBatch = 256 << 10
)

// browser is the goroutine that lists a queue for a subscription, as ActiveMQ's browser header asks.
// An ACK or a NACK of one of its messages only lets another into the prefetch.
type browser struct {
	cancel  context.CancelFunc
	done    chan struct{}
	settled watch.Signal

	mu      sync.Mutex
	awaited []browsed // oldest first
}

type browsed struct {
	number uint64
	id     message.ID
}

// find returns the number of the oldest awaited message that matches, or zero.
func (b *browser) find(matches func(browsed) bool) uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := slices.IndexFunc(b.awaited, matches); i >= 0 {
		return b.awaited[i].number
	}
	return 0
}

func (b *browser) settle(number uint64, cumulative bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := slices.IndexFunc(b.awaited, func(m browsed) bool { return m.number == number }); cumulative || i == 0 {
		b.awaited = b.awaited[i+1:]
	} else {
		b.awaited = slices.Delete(b.awaited, i, i+1)
	}
	b.settled.Notify()
}

// add waits until fewer than prefetch messages are awaited, and adds one.
func (b *browser) add(ctx context.Context, m browsed, prefetch int) error {
	return b.settled.Await(ctx, func() (added bool) {
		b.mu.Lock()
		defer b.mu.Unlock()
		if added = len(b.awaited) < prefetch; added {
			b.awaited = append(b.awaited, m)
		}
		return added
	})
}

func (c *connection) browse(r *request, s *subscription) error {
	if c.browsers.Load() >= maxBrowsers {
		return fmt.Errorf("%w: a connection may browse %d queues at once", session.ErrFull, maxBrowsers)
	}
	source, list, err := c.session.Browse(c.ctx, s.options.Destination, s.options.Selector)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(c.ctx)
	s.source, s.browser = source.ID(), &browser{cancel: cancel, done: make(chan struct{})}
	c.subscriptions.add(s)
	c.receipts.answer(r, nil)
	c.browsers.Add(1)
	c.out.Go(func() {
		defer close(s.browser.done)
		defer cancel()
		err := c.list(ctx, s, source, list)
		switch c.browsers.Add(-1); {
		case ctx.Err() != nil:
		case err != nil:
			c.out.Close(c.out.encoder(errorFrame(fmt.Errorf("browsing: %w", err), "")), conn.DrainTimeout)
		default:
			c.out.Send(c.out.encoder(frame.New(frame.Message,
				headerSubscription, s.id, headerMessageID, "0", headerDestination, s.destination, headerBrowser, "end")))
		}
	})
	return nil
}

func (c *connection) list(ctx context.Context, s *subscription, source *session.Browser, list []session.Listed) error {
	var head frame.Frame
	queued, number := 0, uint64(0)
	return source.Fetch(ctx, list, func(m *message.Message, _ bool) error {
		if number++; s.takesAcks() {
			_ = s.browser.add(ctx, browsed{number, m.ID}, s.prefetch) // it fails only if ctx has ended
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		own := *m
		own.Body = bytes.Clone(m.Body) // the write queue may keep it, which Fetch forbids
		c.deliver(s, &head, &session.Delivery{Tag: session.Tag{Number: number}, Message: &own, Count: 1})
		if queued += m.HeadSize() + len(m.Body); queued < browseBatch {
			return nil
		}
		queued = 0
		return c.out.AwaitWritten(ctx)
	})
}
