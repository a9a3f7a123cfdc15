package stomp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/partition/watch"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/session"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

const (
	// maxBrowsers bounds the browsers that one connection has running.
	maxBrowsers = 8
	// browserIdleTime is how long a browser keeps its page while it waits for acknowledgements.
	browserIdleTime = time.Second
)

// browser is the goroutine that lists a queue for a subscription, as ActiveMQ's browser header asks.
// An ACK or a NACK of one of its messages only lets another into the prefetch.
type browser struct {
	cancel  context.CancelFunc
	sending sync.Mutex // is held while a frame is queued, so that none follows stop
	settled watch.Signal

	mu      sync.Mutex
	awaited []browsed // oldest first
}

type browsed struct {
	number uint64
	id     message.ID
}

// stop does not wait for the goroutine, which may be waiting for the client to read.
func (b *browser) stop() {
	b.sending.Lock()
	defer b.sending.Unlock()
	b.cancel()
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

// awaitPlace waits until fewer than prefetch messages are awaited.
func (b *browser) awaitPlace(ctx context.Context, prefetch int, source *session.Browser) error {
	hasPlace := func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		return len(b.awaited) < prefetch
	}
	if hasPlace() {
		return nil
	}
	brief, cancel := context.WithTimeout(ctx, browserIdleTime)
	defer cancel()
	if b.settled.Await(brief, hasPlace) == nil {
		return nil
	}
	if err := source.Release(ctx); err != nil {
		return err
	}
	return b.settled.Await(ctx, hasPlace)
}

func (b *browser) add(m browsed) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.awaited = append(b.awaited, m)
}

func (c *connection) browse(r *request, s *subscription) error {
	if c.browsers.Load() >= maxBrowsers {
		return fmt.Errorf("%w: a connection may browse %d queues at once", session.ErrFull, maxBrowsers)
	}
	// The wait outlasts an UNSUBSCRIBE, since the messages stay in memory until they are written.
	written := func(context.Context) error { return c.out.AwaitBrowsed(c.ctx) }
	source, err := c.session.Browse(c.ctx, session.BrowseOptions{Queue: s.options.Destination, Selector: s.options.Selector, Written: written})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(c.ctx)
	s.source, s.browser = source.ID(), &browser{cancel: cancel}
	c.subscriptions.add(s)
	c.receipts.answer(r, nil)
	c.browsers.Add(1)
	c.out.Go(func() {
		defer cancel()
		err := c.list(ctx, s, source)
		_ = source.Release(ctx) // it fails only if the connection is closing
		c.browsers.Add(-1)
		s.browser.sending.Lock()
		defer s.browser.sending.Unlock()
		switch {
		case ctx.Err() != nil || errors.Is(err, conn.ErrClosing):
		case err != nil:
			c.out.Close(c.out.encoder(errorFrame(fmt.Errorf("browsing: %w", err), "")), conn.DrainTimeout)
		default:
			c.out.Send(c.out.encoder(frame.New(frame.Message,
				headerSubscription, s.id, headerMessageID, "0", headerDestination, s.destination, headerBrowser, "end")))
		}
	})
	return nil
}

func (c *connection) list(ctx context.Context, s *subscription, source *session.Browser) error {
	var head frame.Frame
	for number := uint64(1); ctx.Err() == nil; number++ {
		// The end is announced whether or not the prefetch has a place.
		if ready, err := source.Ready(ctx, session.QueueEnd); !ready {
			return err
		}
		if s.takesAcks() {
			if err := s.browser.awaitPlace(ctx, s.prefetch, source); err != nil {
				return err
			}
		}
		m, err := source.Next(ctx)
		if m == nil {
			return err
		}
		if s.takesAcks() {
			s.browser.add(browsed{number, m.ID})
		}
		if s.browser.sending.Lock(); ctx.Err() == nil {
			c.deliver(s, &head, &session.Delivery{Tag: session.Tag{Number: number}, Message: m, Count: 1})
		}
		s.browser.sending.Unlock()
	}
	return nil
}
