package session

import (
	"context"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/body"
	"github.com/quoratemq/quorate/wire/session/internal/bodies"
)

// This file gives each consumer its messages in the encoding of its connection, so that no front end has to.

// adapt does the cheap part of a message's conversion, and returns the rest. It needs no lock.
func (c *Connection) adapt(m *message.Message) body.Conversion {
	to := c.options.Encoding
	if m.Encoding == to {
		return body.Conversion{}
	}
	if requests := c.pipe.node.deliveries.requests; to == message.JMS {
		requests.remember(m)
	} else if m.RequestID == "" {
		requests.correlate(m)
	}
	return body.Adapt(m, to)
}

// convertSmall converts a body at once, if that takes little time and memory, and reports whether it did.
func convertSmall(c body.Conversion, m *message.Message) bool {
	if len(m.Body) >= SharedBody {
		return false
	}
	result, fits, err := c.Run(m.Body, bodies.FreeConversion)
	if fits {
		c.Finish(m, result, err)
	}
	return fits
}

// convertLarge waits until the node has the memory to convert a body. It must not have the lock.
func (all *sharedDeliveries) convertLarge(ctx context.Context, c body.Conversion, data []byte) (*bodies.Conversion, error) {
	return all.encodings.Get(ctx, c.String(), data, func(limit int) ([]byte, bool, error) { return c.Run(data, limit) })
}

// conversion is the body that a receiver will write next, converted without the lock. done is nil until it is ready.
type conversion struct {
	consumer *consumer
	number   uint64
	cancel   context.CancelFunc
	done     *bodies.Conversion
}

func (p *pin) converting() bool {
	return p.conversion != nil && p.conversion.done == nil
}

// convert reports whether the message of the first arrival is ready for its front end. If not, it feeds the receiver when it is.
func (p *pin) convert(a *arrival, m *message.Message) bool {
	needed := p.receiver.session.conn.adapt(m)
	if c := p.conversion; c != nil && c.consumer == a.consumer && c.number == a.number {
		needed.Finish(m, c.done.Result, c.done.Err)
		return true
	} else if c != nil {
		p.dropConversion()
	}
	if needed == (body.Conversion{}) || convertSmall(needed, m) {
		return true
	}
	p.startConversion(a, needed, m.Body)
	return false
}

func (p *pin) startConversion(a *arrival, needed body.Conversion, data []byte) {
	r := p.receiver
	ctx, cancel := context.WithCancel(r.pipe.alive)
	c, all := &conversion{consumer: a.consumer, number: a.number, cancel: cancel}, &r.pipe.node.deliveries
	p.conversion = c
	all.converting.Go(func() {
		defer cancel()
		done, err := all.convertLarge(ctx, needed, data)
		if err != nil { // it was dropped, or the connection is over
			return
		}
		r.pipe.locked(func() {
			if p.conversion != c || r.pipe.over {
				done.Release()
				return
			}
			c.done = done
			r.dispatcher.memory.pinned += len(done.Result)
			r.feed()
		})
	})
}

func (p *pin) dropConversion() {
	c := p.conversion
	p.conversion = nil
	if c.cancel(); c.done != nil {
		p.receiver.dispatcher.memory.pinned -= len(c.done.Result)
		c.done.Release()
	}
}

// convert converts the message of the page's first item. Once the page has grown by its own size, that item is its last.
func (b *Browser) convert(ctx context.Context, m *message.Message) error {
	needed := b.conn.adapt(m)
	switch {
	case needed == body.Conversion{}:
		return nil
	case convertSmall(needed, m):
		b.held.Force(len(m.Body))
		if b.grown += len(m.Body); b.grown < b.query.Bytes {
			return nil
		}
	default:
		done, err := b.conn.pipe.node.deliveries.convertLarge(ctx, needed, m.Body)
		if err != nil {
			return err
		}
		b.converted = done
		needed.Finish(m, done.Result, done.Err)
	}
	if item := &b.page.Items[0]; len(b.page.Items) > 1 {
		b.page.Items, b.page.Next, b.page.Weight, b.page.More = b.page.Items[:1], item.SortKey+1, item.Weight, true
	}
	return nil
}
