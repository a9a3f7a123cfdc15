package openmq

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/openmq/packet"
	"github.com/quoratemq/quorate/wire/session"
)

const maxBrowsers = 256

// browsers keeps a connection's listings until each message has been fetched. Clients never close a browser, so the
// oldest are dropped: there are maxBrowsers at most, with session.MaxBrowsed messages in all. It is safe for concurrent use.
type browsers struct {
	mu   sync.Mutex
	open []openBrowser // oldest first
}

type openBrowser struct {
	*session.Browser
	left map[message.ID][]session.Listed
}

func (all *browsers) add(b *session.Browser, list []session.Listed) {
	added := openBrowser{b, map[message.ID][]session.Listed{}}
	for _, listed := range list {
		added.left[listed.ID] = append(added.left[listed.ID], listed)
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	all.open = append(slices.DeleteFunc(all.open, func(l openBrowser) bool { return len(l.left) == 0 }), added)
	total := 0
	for _, l := range all.open {
		total += len(l.left)
	}
	for total > session.MaxBrowsed || len(all.open) > maxBrowsers {
		total -= len(all.open[0].left)
		all.open = slices.Delete(all.open, 0, 1)
	}
}

// take returns a browser, or nil, and the next of its messages with each ID.
func (all *browsers) take(browser int64, ids []message.ID) (_ *session.Browser, list []session.Listed) {
	all.mu.Lock()
	defer all.mu.Unlock()
	i := slices.IndexFunc(all.open, func(l openBrowser) bool { return l.ID() == browser })
	if i < 0 {
		return nil, nil
	}
	left := all.open[i].left
	for _, id := range ids {
		if same := left[id]; len(same) > 0 {
			list, left[id] = append(list, same[0]), same[1:]
		}
		if len(left[id]) == 0 {
			delete(left, id)
		}
	}
	return all.open[i].Browser, list
}

// waitToBrowse is wait for work whose answer can be far larger than its request.
// Only a few run at once, and none starts while the client is behind in reading.
func (r request) waitToBrowse(work func(ctx context.Context)) {
	r.wait(func(ctx context.Context) {
		if r.c.browsing.Acquire(ctx, 1) != nil {
			return
		}
		defer r.c.browsing.Release(1)
		if r.c.out.AwaitBrowseCapacity(ctx) == nil {
			work(ctx)
		}
	})
}

func (c *connection) browse(r request, p *packet.Packet) {
	destination, selector := p.Target(), c.selectorIn(p)
	r.waitToBrowse(func(ctx context.Context) {
		browser, list, err := c.session.Browse(ctx, destination, selector)
		if err != nil {
			r.finish(err)
			return
		}
		c.browsers.add(browser, list)
		reply := r.success().SetLong(packet.JMQConsumerID, browser.ID())
		for _, listed := range list {
			reply.Body = packet.AppendIDs(reply.Body, listed.ID)
		}
		r.finishWith(reply, nil)
	})
}

func (c *connection) deliverBrowsed(r request, p *packet.Packet) error {
	ids, err := packet.ParseIDs(nil, p.Body)
	if err != nil {
		return err
	}
	id := p.Int(packet.JMQConsumerID)
	r.waitToBrowse(func(ctx context.Context) {
		browser, list := c.browsers.take(id, ids)
		if browser == nil {
			r.finish(session.UnknownID("browser", id))
			return
		}
		answered := false
		err := browser.Fetch(ctx, list, func(m *message.Message, last bool) error {
			if !answered {
				r.finish(nil)
				answered = true
			}
			var browsed packet.Packet
			c.setDelivery(&browsed, m, id)
			if len(browsed.Body) >= conn.LargeBody { // the write queue would keep it, which Fetch forbids
				browsed.Body = bytes.Clone(browsed.Body)
			}
			if last {
				browsed.Flags |= packet.FlagLast
			}
			c.out.sendBrowsed(&browsed)
			return c.out.AwaitBrowseCapacity(ctx)
		})
		switch {
		case errors.Is(err, conn.ErrClosing):
		case answered && err != nil: // nothing else ends the client's wait for the last message
			c.out.End(fmt.Errorf("browsing: %w", err))
		case err != nil:
			r.finish(err)
		case !answered:
			r.refuse(packet.StatusNotFound, errors.New("none of these messages is left"))
		}
	})
	return nil
}
