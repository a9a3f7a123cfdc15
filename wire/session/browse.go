package session

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
)

const (
	// MaxBrowsed bounds the messages that a connection's browsers list together.
	// Clients never close a browser, so the oldest make way.
	MaxBrowsed  = 1_000_000
	maxBrowsers = 256
)

// browser remembers where the messages of one listing are, until each has been fetched.
type browser struct {
	id        int64
	queue     place
	partition uint32
	places    map[message.ID][]state.SortKey
}

// Browse lists a queue's unacknowledged messages that match a selector, in delivery order.
func (c *Connection) Browse(ctx context.Context, d message.Destination, selector string) (int64, []message.ID, error) {
	ctx, cancel := bounded(ctx)
	defer cancel()
	if d.Kind != message.Queue {
		return 0, nil, fmt.Errorf("%w: only a queue can be browsed, not %q", ErrInvalid, d)
	}
	if err := errors.Join(checkDestination(d), checkSelector(selector)); err != nil {
		return 0, nil, err
	}
	b := &browser{id: c.broker.newID(), places: map[message.ID][]state.SortKey{}}
	at, partitions, err := c.open(ctx, d, opening{needs: settings.Read})
	if errors.Is(err, ErrNoDestination) && c.broker.cluster.Catalog().AutoCreate() {
		return b.id, nil, nil
	} else if err != nil {
		return 0, nil, err
	}
	b.queue, b.partition = at, partitions[0]
	received, _ := c.receivedEarly(at.name.Name)
	if err := c.probe(ctx, at.name, b.partition); err != nil {
		return 0, nil, err
	}
	var ids []message.ID
	for query, more := (partition.Query{Queue: at.name.Name, Selector: selector}), true; more; {
		page, err := c.page(ctx, b, query)
		if err != nil {
			return 0, nil, err
		}
		if len(ids)+len(page.Items) > MaxBrowsed {
			return 0, nil, fmt.Errorf("%w: a browser may list %d messages; use a selector", ErrFull, MaxBrowsed)
		}
		for _, item := range page.Items {
			if received[item.ID] {
				delete(received, item.ID) // another message may have the same ID
				continue
			}
			ids, b.places[item.ID] = append(ids, item.ID), append(b.places[item.ID], item.SortKey)
		}
		query.From, more = page.Next, page.More
	}
	c.remember(b)
	return b.id, ids, nil
}

// receivedEarly keeps a browser from showing the application what it has received. It returns the messages
// of a queue that are acknowledged and not yet consumed (see earlyAck), and whether any more are being consumed.
func (c *Connection) receivedEarly(queue string) (ids map[message.ID]bool, consuming bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	ids = map[message.ID]bool{}
	for _, s := range c.sessions {
		if s.early != nil && s.early.holding.leg.consumer.queue == queue {
			ids[s.early.holding.id] = true
		}
		consuming = consuming || s.consuming > 0
	}
	return ids, consuming
}

func (c *Connection) page(ctx context.Context, b *browser, q partition.Query) (partition.Page, error) {
	ctx, cancel := bounded(ctx)
	defer cancel()
	if err := c.mayBrowse(b); err != nil {
		return partition.Page{}, err
	}
	page, err := c.broker.cluster.Session(b.partition).Browse(ctx, q)
	if err != nil {
		return page, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return page, nil
}

// mayBrowse is asked for each page, since a browser can outlast its user's right.
func (c *Connection) mayBrowse(b *browser) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.review()
	switch name := b.queue.name; {
	case c.over:
		return context.Cause(c.alive)
	case name.Temporary() && !c.admin && !c.temporaries[name]:
		return about(name.String(), ErrNotOwner)
	}
	return c.reviewPlace(&b.queue, settings.Read)
}

func (c *Connection) remember(b *browser) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.browsers = append(slices.DeleteFunc(c.browsers, func(old *browser) bool { return len(old.places) == 0 }), b)
	total := 0
	for _, kept := range c.browsers {
		total += len(kept.places)
	}
	for total > MaxBrowsed || len(c.browsers) > maxBrowsers {
		total -= len(c.browsers[0].places)
		c.browsers = slices.Delete(c.browsers, 0, 1)
	}
}

// Fetch passes those of a listing's messages that are still there to each, and
// returns how many they were. each may block, and must not keep the message.
func (c *Connection) Fetch(ctx context.Context, id int64, ids []message.ID, each func(m *message.Message, last bool) error) (int, error) {
	b, places := c.takePlaces(id, ids)
	if b == nil {
		return 0, unknownID("browser", id)
	}
	received, consuming := c.receivedEarly(b.queue.name.Name)
	if consuming {
		ctx, cancel := bounded(ctx)
		defer cancel()
		if err := c.probe(ctx, b.queue.name, b.partition); err != nil {
			return 0, err
		}
	}
	// One message is held back, since only the next page can tell whether it is the last.
	var held []byte
	var m message.Message
	found := 0
	pass := func(next []byte) error {
		data := held
		if held = next; data == nil {
			return nil
		}
		if err := m.Decode(data); err != nil {
			return err
		}
		found++
		c.mu.Lock()
		c.unscope(&m)
		c.mu.Unlock()
		return each(&m, next == nil)
	}
	for len(places) > 0 {
		asked := places[:min(len(places), partition.MaxPageItems)]
		page, err := c.page(ctx, b, partition.Query{Queue: b.queue.name.Name, SortKeys: asked})
		if err != nil {
			return found, err
		}
		for _, item := range page.Items {
			if received[item.ID] {
				continue
			}
			if err := pass(item.Data); err != nil {
				return found, err
			}
		}
		if next := slices.Index(asked, page.Next); page.More && next > 0 {
			asked = asked[:next]
		}
		places = places[len(asked):]
	}
	err := pass(nil)
	return found, err
}

func (c *Connection) takePlaces(id int64, ids []message.ID) (*browser, []state.SortKey) {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.browsers, func(b *browser) bool { return b.id == id })
	if i < 0 {
		return nil, nil
	}
	b := c.browsers[i]
	var places []state.SortKey
	for _, id := range ids {
		switch listed := b.places[id]; len(listed) {
		case 0:
		case 1:
			places = append(places, listed[0])
			delete(b.places, id)
		default:
			places, b.places[id] = append(places, listed[0]), listed[1:]
		}
	}
	return b, places
}
