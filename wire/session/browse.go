package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
)

// MaxBrowsed bounds the messages that a browser lists.
const MaxBrowsed = 1_000_000

// Browser reads a queue's messages without consuming them. The connection keeps nothing for it, so it needs no closing.
type Browser struct {
	conn  *Connection
	id    int64
	queue target // its record and settings need the lock
}

// Listed is a message that a browser has found.
type Listed struct {
	ID  message.ID
	key state.SortKey
}

// Browse lists a queue's unacknowledged messages that match a selector, in delivery order.
func (c *Connection) Browse(ctx context.Context, d message.Destination, selector string) (_ *Browser, list []Listed, err error) {
	ctx, cancel := bounded(ctx)
	defer cancel()
	if d.Kind != message.Queue {
		return nil, nil, fmt.Errorf("%w: only a queue can be browsed, not %q", ErrInvalid, d)
	}
	if err := errors.Join(checkDestination(d), checkSelector(selector)); err != nil {
		return nil, nil, err
	}
	b := &Browser{conn: c, id: c.pipe.node.newID()}
	b.queue, err = c.access.open(ctx, d, purpose{needs: settings.Read})
	if errors.Is(err, ErrNoDestination) && c.pipe.node.Cluster.Catalog().AutoCreate() {
		return b, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	received, err := b.received(ctx, true)
	if err != nil {
		return nil, nil, err
	}
	for query, more := (partition.Query{Queue: b.queue.name.Name, Selector: selector}), true; more; {
		page, err := b.page(ctx, query)
		if err != nil {
			return nil, nil, err
		}
		if len(list)+len(page.Items) > MaxBrowsed {
			return nil, nil, fmt.Errorf("%w: a browser may list %d messages; use a selector", ErrFull, MaxBrowsed)
		}
		for _, item := range page.Items {
			if !received[item.ID] {
				list = append(list, Listed{item.ID, item.SortKey})
			}
			delete(received, item.ID) // another message may have the same ID
		}
		query.From, more = page.Next, page.More
	}
	return b, list, nil
}

// ID returns a number that no other browser, receiver or session has.
func (b *Browser) ID() int64 { return b.id }

// received keeps a browser from showing the application what it has received. It returns the messages that are
// acknowledged and not yet consumed (see earlyAck). With wait, or if others are being consumed, it waits
// for the connection's earlier commands to the queue's partition.
func (b *Browser) received(ctx context.Context, wait bool) (map[message.ID]bool, error) {
	ids, queue := map[message.ID]bool{}, target{name: b.queue.name, partition: b.queue.partition}
	b.conn.pipe.locked(func() {
		for s := range b.conn.sessions {
			if last := s.early.last; last != nil && last.receiver().queue == queue.name.Name {
				ids[last.id] = true
			}
			wait = wait || s.early.consuming > 0
		}
	})
	if !wait {
		return ids, nil
	}
	return ids, b.conn.pipe.probe(ctx, queue)
}

// page checks the user's right each time, since a browser can outlast it.
func (b *Browser) page(ctx context.Context, q partition.Query) (page partition.Page, err error) {
	ctx, cancel := bounded(ctx)
	defer cancel()
	c := b.conn
	if err := c.access.reviewed(func() error {
		if name := b.queue.name; name.Temporary() && !c.access.admin && !c.temporaries.own[name] {
			return about(name.String(), ErrNotOwner)
		}
		return c.access.recheck(&b.queue, settings.Read)
	}); err != nil {
		return page, err
	}
	if page, err = c.pipe.node.Cluster.Browse(ctx, b.queue.partition, q); err != nil {
		return page, fmt.Errorf("%w: %w", ErrUnavailable, cmp.Or(context.Cause(ctx), err))
	}
	return page, nil
}

// Fetch passes those of the listed messages that are still there to each, which may block, and must not keep the message.
func (b *Browser) Fetch(ctx context.Context, list []Listed, each func(m *message.Message, last bool) error) error {
	if len(list) == 0 { // as for a queue that does not exist
		return nil
	}
	received, err := b.received(ctx, false)
	if err != nil {
		return err
	}
	// One message is held back, since only the next page can tell whether it is the last.
	var held []byte
	var m message.Message
	pass := func(next []byte) error {
		data := held
		if held = next; data == nil {
			return nil
		}
		if err := m.Decode(data); err != nil {
			return err
		}
		b.conn.pipe.locked(func() { b.conn.temporaries.unscope(&m) })
		return each(&m, next == nil)
	}
	for len(list) > 0 {
		var asked []state.SortKey
		for _, listed := range list[:min(len(list), partition.MaxPageItems)] {
			asked = append(asked, listed.key)
		}
		page, err := b.page(ctx, partition.Query{Queue: b.queue.name.Name, SortKeys: asked})
		for i := 0; i < len(page.Items) && err == nil; i++ {
			if item := page.Items[i]; !received[item.ID] {
				err = pass(item.Data)
			}
		}
		if err != nil {
			return err
		}
		if next := slices.Index(asked, page.Next); page.More && next > 0 {
			asked = asked[:next]
		}
		list = list[len(asked):]
	}
	return pass(nil)
}
