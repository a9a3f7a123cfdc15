package openmq

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/body/javaser"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/openmq/packet"
	"github.com/quoratemq/quorate/wire/session"
)

// maxScratchRefs is the longest list of acknowledgements whose memory is kept.
const maxScratchRefs = 4096

func (c *connection) addConsumer(r request, p *packet.Packet) {
	destination, durableName := p.Target(), p.Text(packet.JMQDurableName)
	options := session.ConsumerOptions{
		Session:      p.Int(packet.JMQSessionID),
		Destination:  destination,
		Selector:     c.selectorIn(p),
		NoLocal:      p.Bool(packet.JMQNoLocal),
		Subscription: cmp.Or(durableName, p.Text(packet.JMQSharedSubscriptionName)),
		Durable:      durableName != "",
		// A client that shares its ID sets JMQShare on its queue consumers too.
		Shared:   p.Bool(packet.JMQJMSShare) || p.Bool(packet.JMQShare) && destination.Kind == message.Topic,
		Replaces: p.Int(packet.JMQOldConsumerID),
	}
	credit := int(p.Int(packet.JMQSize))
	if credit <= 0 {
		credit = packet.Unlimited
	}
	r.wait(func(ctx context.Context) {
		id, err := c.session.AddConsumer(ctx, options)
		reply := r.success().SetLong(packet.JMQConsumerID, id)
		if limit := min(c.session.FlowLimit(id), math.MaxInt32); limit > 0 && (credit < 0 || credit > limit) {
			credit = limit
			reply.SetInt(packet.JMQSize, int32(limit))
		} else if limit > 0 && c.extended { // the Java client would take it in place of its own, lower one
			reply.SetInt(packet.JMQSize, int32(limit))
		}
		if c.extended && c.session.AcksMayGather(id) {
			reply.SetBool(packet.QuorateGatherAcks, true)
		}
		// The reply goes first: the client drops messages for a consumer it does not know.
		r.finishWith(reply, err)
		if err == nil {
			c.session.Grant(id, credit)
		}
	})
}

func (c *connection) deleteConsumer(r request, p *packet.Packet) error {
	if !p.Has(packet.JMQConsumerID) {
		name := p.Text(packet.JMQDurableName)
		r.await(func(ctx context.Context) error { return c.session.Unsubscribe(ctx, name) })
		return nil
	}
	ids, err := packet.ParseIDs(nil, p.Body)
	if err != nil {
		return err
	}
	id, seen := p.Int(packet.JMQConsumerID), session.Seen{Exact: p.Bool(packet.QuorateSeen), IDs: ids}
	r.await(func(ctx context.Context) error { return c.session.RemoveConsumer(ctx, id, seen) })
	return nil
}

func (c *connection) resumeFlow(r request, p *packet.Packet) {
	switch consumer := p.Int(packet.JMQConsumerID); {
	case consumer == 0:
		c.session.ResumeChunk()
	case p.Has(packet.JMQSize) && p.Int(packet.JMQSize) >= 0:
		c.session.Grant(consumer, int(p.Int(packet.JMQSize)))
	default:
		c.session.Grant(consumer, cmp.Or(c.session.FlowLimit(consumer), packet.Unlimited))
	}
	r.finish(nil)
}

// Deliver queues a message for a consumer.
func (c *connection) Deliver(d *session.Delivery) {
	var p packet.Packet
	c.address(&p, d.Message, d.Consumer)
	p.DeliveryCount = int32(min(d.Count, math.MaxInt32))
	if d.Count > 1 {
		p.Flags |= packet.FlagRedelivered
	}
	if d.LastOfCredit {
		p.Flags |= packet.FlagCreditSpent
	}
	if d.LastOfChunk {
		p.Flags |= packet.FlagConnectionFlow
	}
	c.out.deliver(&p, d.Size)
}

var emptyMap = javaser.AppendMap(nil, nil)

// address makes p the packet that brings m to a consumer.
func (c *connection) address(p *packet.Packet, m *message.Message, consumer int64) {
	p.SetMessage(m)
	p.CID, p.Properties = consumer, c.clientProperties(m.Properties)
	// The Java client would drop a map message without a body, and never acknowledge it.
	if m.BodyKind == message.MapBody && len(m.Body) == 0 && !m.Compressed {
		p.Body = emptyMap
	}
}

func (c *connection) acknowledge(r request, p *packet.Packet) error {
	refs, err := c.scratch.parseRefs(p.Body)
	if err != nil {
		return err
	}
	switch kind := p.Int(packet.JMQAckType); kind {
	case packet.AckTypeConsumed:
		c.session.Acknowledge(refs, p.TransactionID, r.done())
	case packet.AckTypeUndeliverable:
		c.session.Redeliver(refs, true)
		r.finish(nil)
	case packet.AckTypeDead:
		c.session.DeadLetter(refs, p.Int(packet.JMQDeadReason) == packet.DeadReasonExpired, r.done())
	default:
		return fmt.Errorf("unknown kind of acknowledgement %d", kind)
	}
	return nil
}

func (c *connection) redeliver(r request, p *packet.Packet) error {
	refs, err := c.scratch.parseRefs(p.Body)
	if err != nil {
		return err
	}
	c.session.Redeliver(refs, p.Bool(packet.JMQSetRedelivered))
	r.finish(nil)
	return nil
}

// parseRefs returns a list that is valid until the next call.
func (s *scratch) parseRefs(body []byte) ([]session.Ref, error) {
	pairs, err := packet.ParsePairs(s.pairs[:0], body)
	refs := s.refs[:0]
	for _, pair := range pairs {
		refs = append(refs, session.Ref{Consumer: pair.ConsumerID, ID: pair.MessageID})
	}
	if len(pairs) <= maxScratchRefs {
		s.pairs, s.refs = pairs, refs
	}
	return refs, err
}

// waitToBrowse is wait for work whose answer can be far larger than its request.
// Only a few run at once, and none starts while the client is behind in reading.
func (r request) waitToBrowse(work func(ctx context.Context)) {
	r.wait(func(ctx context.Context) {
		select {
		case r.c.browsing <- struct{}{}:
			defer func() { <-r.c.browsing }()
		case <-ctx.Done():
			return
		}
		if r.c.out.AwaitBrowseCapacity(ctx) == nil {
			work(ctx)
		}
	})
}

func (c *connection) browse(r request, p *packet.Packet) {
	destination, selector := p.Target(), c.selectorIn(p)
	r.waitToBrowse(func(ctx context.Context) {
		browser, ids, err := c.session.Browse(ctx, destination, selector)
		reply := r.success().SetLong(packet.JMQConsumerID, browser)
		reply.Body = packet.AppendIDs(nil, ids...)
		r.finishWith(reply, err)
	})
}

func (c *connection) deliverBrowsed(r request, p *packet.Packet) error {
	ids, err := packet.ParseIDs(nil, p.Body)
	if err != nil {
		return err
	}
	browser := p.Int(packet.JMQConsumerID)
	r.waitToBrowse(func(ctx context.Context) {
		answered := false
		_, err := c.session.Fetch(ctx, browser, ids, func(m *message.Message, last bool) error {
			if !answered {
				r.finish(nil)
				answered = true
			}
			var browsed packet.Packet
			c.address(&browsed, m, browser)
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
