package openmq

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/openmq/packet"
	"github.com/quoratemq/quorate/wire/session"
)

// In OpenMQ's protocol, BROWSE_REPLY lists the IDs of all messages, and each DELIVER asks for a batch of them. The
// Java client keeps the list, and buffers a whole batch. But it never compares the messages with the IDs: it takes
// whatever comes until one is flagged as the last. So each ID that we list stands for an equal share of the queue's
// weight, and a DELIVER gets the messages up to the end of its last ID's share.
const (
	// idsPerBatch is what the Java client asks for by default, and batchListCost is the memory that those IDs take in it.
	idsPerBatch   = 1000
	batchListCost = 128 << 10
	// minBatch is the weight up to which a queue needs no more IDs than it has messages.
	minBatch = 4 << 20
	// maxBatches keeps the list within the size of a packet.
	maxBatches = 2000
	// lookaheadTime is how long a message waits to learn whether it is the last of its batch. The Java client waits a minute.
	lookaheadTime = 10 * time.Second

	// maxBrowsers bounds the unfinished browsers of one connection. Clients never close one, so the least recently used is dropped.
	maxBrowsers = 256
	// cursorWeight is how much of the queue one request with a QuorateCursor may pass.
	cursorWeight = 16 << 20
)

// browser is a session.Browser with the IDs that its client was given.
type browser struct {
	mu sync.Mutex // is held during a DELIVER
	*session.Browser
	ids   int
	share float64
}

// newBrowser chooses the size of a batch for which the list and one batch together take the least memory in the client.
func newBrowser(source *session.Browser) *browser {
	e := source.Extent()
	unpacked := float64(e.Weight) * float64(e.Expansion)
	batches := min(int(math.Ceil(unpacked/max(minBatch, math.Sqrt(unpacked*batchListCost)))), e.Messages, maxBatches)
	shares, spare := e.Messages, 0
	if batches > 1 {
		shares, spare = batches*idsPerBatch, idsPerBatch // a spare batch takes what others had to leave
	}
	return &browser{Browser: source, ids: shares + spare, share: float64(e.Weight) / float64(max(shares, 1))}
}

// writeIDs writes the list. An ID has the browser's ID and its own number.
func (b *browser) writeIDs(t conn.Transport) error {
	piece := make([]byte, 0, min(b.ids, idsPerBatch)*packet.IDSize)
	for n := range b.ids {
		piece = binary.BigEndian.AppendUint64(piece, uint64(b.ID()))
		piece = binary.BigEndian.AppendUint64(append(piece, make([]byte, packet.IDSize-16)...), uint64(n))
		if len(piece) == cap(piece) || n == b.ids-1 {
			if _, err := t.Write(piece); err != nil {
				return err
			}
			piece = piece[:0]
		}
	}
	return nil
}

// endOf returns the position at which an ID's share ends. It reports false if the ID is not of this list.
func (b *browser) endOf(id []byte) (int64, bool) {
	n := binary.BigEndian.Uint64(id[packet.IDSize-8:])
	if binary.BigEndian.Uint64(id) != uint64(b.ID()) || n >= uint64(b.ids) {
		return 0, false
	} else if n == uint64(b.ids-1) {
		return session.QueueEnd, true
	}
	return int64(float64(n+1) * b.share), true
}

// browsers keeps a connection's unfinished browsers. It is safe for concurrent use.
type browsers struct {
	mu   sync.Mutex
	open []*browser // the most recently used last
}

func (all *browsers) add(b *browser) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.open = append(all.open, b); len(all.open) > maxBrowsers {
		all.open = slices.Delete(all.open, 0, 1)
	}
}

// take removes a browser and returns it, or nil.
func (all *browsers) take(id int64) *browser {
	all.mu.Lock()
	defer all.mu.Unlock()
	i := slices.IndexFunc(all.open, func(b *browser) bool { return b.ID() == id })
	if i < 0 {
		return nil
	}
	b := all.open[i]
	all.open = slices.Delete(all.open, i, i+1)
	return b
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
	options := session.BrowseOptions{Queue: p.Target(), Selector: c.selectorIn(p), Written: c.out.AwaitBrowsed}
	if c.extended && p.Has(packet.QuorateCursor) {
		options.Cursor = p.Text(packet.QuorateCursor)
		c.browseFromCursor(r, p, options)
		return
	}
	r.waitToBrowse(func(ctx context.Context) {
		source, err := c.session.Browse(ctx, options)
		if err != nil || !r.wantsReply {
			r.finish(err)
			return
		}
		b := newBrowser(source)
		if b.ids > 0 {
			c.browsers.add(b)
		}
		c.out.replyWithList(r.success().SetLong(packet.JMQConsumerID, b.ID()), b.ids*packet.IDSize, b.writeIDs)
	})
}

// browseFromCursor sends a page of messages, and then a reply with the next cursor. The node keeps nothing.
func (c *connection) browseFromCursor(r request, p *packet.Packet, options session.BrowseOptions) {
	id, count, room := p.Int(packet.JMQConsumerID), max(p.Int(packet.JMQSize), 1), max(p.Int(packet.JMQBytes), 1)
	r.waitToBrowse(func(ctx context.Context) {
		source, err := c.session.Browse(ctx, options)
		if err != nil {
			r.finish(err)
			return
		}
		defer source.Release(ctx) //nolint:errcheck // it fails only if the connection is closing
		for ; count > 0 && room > 0; count-- {
			var ready bool
			source.SetPageSize(int(min(count, partition.MaxPageItems)))
			if ready, err = source.Ready(ctx, cursorWeight); !ready {
				break
			}
			m, _ := source.Next(ctx) // it is ready
			room -= int64(m.HeadSize() + len(m.Body))
			c.sendBrowsed(m, id, false)
		}
		if !errors.Is(err, conn.ErrClosing) {
			r.finishWith(r.success().SetText(packet.QuorateCursor, source.Cursor()), err)
		}
	})
}

func (c *connection) sendBrowsed(m *message.Message, id int64, last bool) {
	var p packet.Packet
	if c.setDelivery(&p, m, id); last {
		p.Flags |= packet.FlagLast
	}
	c.out.sendBrowsed(&p)
}

func (c *connection) deliverBrowsed(r request, p *packet.Packet) error {
	if len(p.Body)%packet.IDSize != 0 {
		return fmt.Errorf("a list of IDs has %d bytes", len(p.Body))
	}
	id, asked := p.Int(packet.JMQConsumerID), len(p.Body)/packet.IDSize
	b, until, known := c.browsers.take(id), int64(0), false
	if b != nil && asked > 0 {
		until, known = b.endOf(p.Body[len(p.Body)-packet.IDSize:])
	}
	if b != nil && until != session.QueueEnd {
		c.browsers.add(b)
	}
	if !known { // with status 404, the client would take the rest of the queue for consumed
		r.refuse(packet.StatusGone, fmt.Errorf("browser %d did not list these messages, or has ended: browse again", id))
		return nil
	}
	r.waitToBrowse(func(ctx context.Context) {
		b.mu.Lock()
		defer b.mu.Unlock()
		defer b.Release(ctx) //nolint:errcheck // it fails only if the connection is closing
		b.SetPageSize(asked)
		switch ready, err := b.Ready(ctx, until); {
		case errors.Is(err, conn.ErrClosing):
		case err != nil:
			r.finish(err)
		case !ready:
			r.refuse(packet.StatusNotFound, errors.New("none of these messages is left"))
		default:
			r.finish(nil)
			if err := c.sendBatch(ctx, b.Browser, until); err != nil && !errors.Is(err, conn.ErrClosing) {
				c.out.End(fmt.Errorf("browsing: %w", err)) // nothing else ends the client's wait for the last message
			}
		}
	})
	return nil
}

// sendBatch sends the messages up to a position, of which the first is ready. Each waits until the next is ready, or is flagged as the last.
func (c *connection) sendBatch(ctx context.Context, b *session.Browser, until int64) (err error) {
	for more := true; more; {
		m, _ := b.Next(ctx) // it is ready
		if until != session.QueueEnd {
			// The next batch takes what this one leaves, and reports an error if it lasts.
			brief, cancel := context.WithTimeout(ctx, lookaheadTime)
			b.Keep()
			more, _ = b.Ready(brief, until)
			cancel()
		} else if more, err = b.Ready(ctx, until); err != nil {
			return err
		}
		c.sendBrowsed(m, b.ID(), !more)
	}
	return nil
}
