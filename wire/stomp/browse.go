package stomp

import (
	"bytes"
	"context"
	"fmt"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/session"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

const (
	// maxBrowsers bounds the listings that one connection has under way.
	maxBrowsers = 8
	// browseBatch is how many bytes a browser queues before it waits for the socket.
	browseBatch = 256 << 10
)

// browser is the goroutine that lists a queue for a subscription, as ActiveMQ's browser header asks.
type browser struct {
	cancel  context.CancelFunc
	done    chan struct{}
	settled chan struct{} // hears of each ACK or NACK, which only make room in the prefetch
}

func (b *browser) stop() {
	b.cancel()
	<-b.done
}

func (b *browser) wake() {
	select {
	case b.settled <- struct{}{}:
	default:
	}
}

func (c *connection) browse(d *request, s *subscription) error {
	if c.listings.Load() >= maxBrowsers {
		return fmt.Errorf("%w: a connection may browse %d queues at once", session.ErrFull, maxBrowsers)
	}
	listing, ids, err := c.session.Browse(c.ctx, s.options.Destination, s.options.Selector)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(c.ctx)
	s.consumer, s.browser = listing, &browser{cancel: cancel, done: make(chan struct{}), settled: make(chan struct{}, 1)}
	c.subscriptions.add(s)
	c.answer(d, nil)
	c.listings.Add(1)
	c.out.Go(func() {
		defer close(s.browser.done)
		defer cancel()
		err := c.list(ctx, s, ids)
		switch c.listings.Add(-1); {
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

func (c *connection) list(ctx context.Context, s *subscription, ids []message.ID) error {
	if len(ids) == 0 {
		return nil
	}
	var head frame.Frame
	queued := 0
	_, err := c.session.Fetch(ctx, s.consumer, ids, func(m *message.Message, _ bool) error {
		for c.subscriptions.awaiting(s) >= s.prefetch && ctx.Err() == nil {
			select {
			case <-s.browser.settled:
			case <-ctx.Done():
			}
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		own := *m
		own.Body = bytes.Clone(m.Body) // the write queue may keep it, which Fetch forbids
		c.deliver(&head, &session.Delivery{Consumer: s.consumer, Message: &own, Count: 1})
		if queued += m.HeadSize() + len(m.Body); queued < browseBatch {
			return nil
		}
		queued = 0
		return c.out.AwaitWritten(ctx)
	})
	return err
}
