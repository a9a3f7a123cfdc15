package amqp

import (
	"context"
	"time"

	"github.com/quoratemq/quorate/wire/amqp/frame"
	"github.com/quoratemq/quorate/wire/session"
)

// browserIdleTime is how long a browser keeps its page while it waits for credit.
const browserIdleTime = time.Second

// browser is a link on which a client lists a queue. What the client makes of its deliveries changes nothing.
type browser struct {
	outbound
	options session.ReceiverOptions
	source  *session.Browser
	cancel  context.CancelFunc // ends list. It needs the lock.
}

func (b *browser) open(request, answer *frame.Attach) (err error) {
	answer.Source = describeSource(b.options, request.Source)
	answer.Source.DistributionMode = copyMode
	b.source, err = b.conn.session.Browse(b.conn.ctx, session.BrowseOptions{Queue: b.options.Destination, Selector: b.options.Selector, Written: b.awaitWritten})
	return err
}

// awaitWritten outlasts the link, since its messages stay in memory until they are written.
func (b *browser) awaitWritten(context.Context) error {
	c := b.conn
	for {
		brief, cancel := context.WithTimeout(c.ctx, c.server.config.stallTimeout)
		var before int
		c.locked(func() { before = b.waiting })
		err := c.await(brief, func() bool { return b.waiting < max(before, 1) })
		cancel()
		switch {
		case before == 0 || c.ctx.Err() != nil:
			return c.out.AwaitBrowsed(c.ctx)
		case err != nil:
			b.fail(frame.Errorf(frame.ResourceLimitExceeded, "the session's window has stayed closed to a browser's messages"))
		}
	}
}

func (b *browser) start() {
	c := b.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if b.sendDueFlow(); b.stopped {
		return
	}
	var ctx context.Context
	ctx, b.cancel = context.WithCancel(c.ctx)
	c.tasks.background(func() {
		if err := b.list(ctx); ctx.Err() == nil {
			b.fail(err)
		}
		_ = b.source.Release(ctx) // it fails only if the connection is closing
	})
}

func (b *browser) halt() {
	if b.outbound.halt(); b.cancel != nil {
		b.cancel()
	}
}

func (b *browser) close(bool) error { return nil }

func (b *browser) flow(f *frame.Flow) {
	if b.takeFlow(f) && f.Echo {
		b.echo()
	}
	b.conn.changed.Notify()
}

// list delivers the messages that were in the queue at the attach. After the last it only answers drains.
func (b *browser) list(ctx context.Context) error {
	c := b.conn
	for {
		if err := b.awaitCredit(ctx); err != nil {
			return err
		}
		m, err := b.source.Next(ctx)
		if err != nil {
			return err
		} else if m == nil {
			break
		}
		b.deliver(&session.Delivery{Message: m, Count: 1})
	}
	if err := b.source.Release(ctx); err != nil {
		return err
	}
	return c.await(ctx, func() bool { b.drained(); return false })
}

func (b *browser) awaitCredit(ctx context.Context) error {
	c := b.conn
	hasCredit := func() bool {
		if b.credit == 0 {
			b.drained()
		}
		return b.credit > 0
	}
	var has bool
	if c.locked(func() { has = hasCredit() }); has {
		return ctx.Err()
	}
	brief, cancel := context.WithTimeout(ctx, browserIdleTime)
	defer cancel()
	if c.await(brief, hasCredit) == nil {
		return nil
	}
	if err := b.source.Release(ctx); err != nil {
		return err
	}
	return c.await(ctx, hasCredit)
}
