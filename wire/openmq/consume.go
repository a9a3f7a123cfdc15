package openmq

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"sync"
	"sync/atomic"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/body/javaser"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/openmq/packet"
	"github.com/quoratemq/quorate/wire/session"
)

// consumers finds a connection's receivers by their IDs, and by those that they had before a reconnect.
// A closed one is found while its messages can still be acknowledged. It is safe for concurrent use.
type consumers struct {
	mu      sync.Mutex
	byID    map[int64]*session.Receiver
	pruneAt int
}

func (all *consumers) add(r *session.Receiver, oldID int64) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if len(all.byID) >= all.pruneAt {
		maps.DeleteFunc(all.byID, func(_ int64, r *session.Receiver) bool { return r.Finished() })
		all.pruneAt = 2*len(all.byID) + 16
	}
	all.byID[r.ID()] = r
	if other := all.byID[oldID]; oldID != 0 && (other == nil || other.ID() != oldID || other.Finished()) {
		all.byID[oldID] = r
	}
}

// find returns nil if the ID names none.
func (all *consumers) find(id int64) *session.Receiver {
	all.mu.Lock()
	defer all.mu.Unlock()
	if r := all.byID[id]; r != nil && !r.Finished() {
		return r
	}
	return nil
}

// chunk is the flow control of a whole connection: the client takes size deliveries, and then
// asks for the next chunk with a RESUME_FLOW. A size of zero or less is no limit.
type chunk struct {
	size  int64
	taken atomic.Int64
}

func (c *chunk) ready() bool { return c.size <= 0 || c.taken.Load() < c.size }

// take counts a delivery, and reports whether it is the last of its chunk.
func (c *chunk) take() bool { return c.size > 0 && c.taken.Add(1) == c.size }

func (c *connection) addConsumer(r request, p *packet.Packet) {
	destination, durableName := p.Target(), p.Text(packet.JMQDurableName)
	options := session.ReceiverOptions{
		Destination:  destination,
		Selector:     c.selectorIn(p),
		NoLocal:      p.Bool(packet.JMQNoLocal),
		Subscription: cmp.Or(durableName, p.Text(packet.JMQSharedSubscriptionName)),
		Durable:      durableName != "",
		// A client that shares its ID sets JMQShare on its queue consumers too.
		Shared: p.Bool(packet.JMQJMSShare) || p.Bool(packet.JMQShare) && destination.Kind == message.Topic,
	}
	owner, oldID, credit := c.session.DefaultSession(), p.Int(packet.JMQOldConsumerID), int(p.Int(packet.JMQSize))
	if id := p.Int(packet.JMQSessionID); id != 0 {
		s, err := c.sessions.find(id)
		if err != nil {
			r.finish(err)
			return
		}
		owner = s.Session
	}
	if credit <= 0 {
		credit = session.Unlimited
	}
	endsAlone := c.extended && p.Bool(packet.QuorateEndAlone)
	r.wait(func(ctx context.Context) {
		receiver, err := owner.NewReceiver(ctx, options, c.deliver)
		if err != nil {
			r.finish(err)
			return
		}
		c.consumers.add(receiver, oldID)
		reply := r.success().SetLong(packet.JMQConsumerID, receiver.ID())
		if limit := min(receiver.FlowLimit(), math.MaxInt32); limit > 0 && (credit < 0 || credit > limit) {
			credit = limit
			reply.SetInt(packet.JMQSize, int32(limit))
		} else if limit > 0 && c.extended { // the Java client would take it in place of its own, lower one
			reply.SetInt(packet.JMQSize, int32(limit))
		}
		if c.extended && receiver.AcksMayWait() {
			reply.SetBool(packet.QuorateGatherAcks, true)
		}
		// The reply goes first: the client drops messages for a consumer it does not know.
		r.finishWith(reply, nil)
		if endsAlone {
			receiver.OnEnd(func(cause error) { c.announceEnd(receiver.ID(), cause) })
		}
		receiver.SetCredit(session.Credit{Messages: credit})
	})
}

// announceEnd tells the client that the broker has ended one of its consumers.
func (c *connection) announceEnd(consumer int64, cause error) {
	p := packet.New(packet.DeleteConsumer).SetLong(packet.JMQConsumerID, consumer).
		SetInt(packet.JMQStatus, int32(c.statusOf(cause))).SetText(packet.JMQReason, conn.Shorten(cause.Error()))
	if errors.Is(cause, session.ErrStuck) {
		p.SetText(packet.QuorateCause, packet.CauseStuck)
	}
	c.out.send(p)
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
	id, exact := p.Int(packet.JMQConsumerID), p.Bool(packet.QuorateSeen)
	r.await(func(ctx context.Context) error {
		if receiver := c.consumers.find(id); receiver != nil && receiver.ID() == id {
			return receiver.Close(ctx, session.Seen{Exact: exact, Tags: receiver.Find(nil, ids, false)})
		}
		return session.UnknownID("consumer", id)
	})
	return nil
}

func (c *connection) resumeFlow(r request, p *packet.Packet) {
	id, credit := p.Int(packet.JMQConsumerID), int(p.Int(packet.JMQSize))
	if id == 0 {
		c.chunk.taken.Store(0)
		c.session.Resume()
	} else if receiver := c.consumers.find(id); receiver != nil && receiver.ID() == id {
		if !p.Has(packet.JMQSize) || credit < 0 {
			credit = cmp.Or(receiver.FlowLimit(), session.Unlimited)
		}
		receiver.SetCredit(session.Credit{Messages: credit})
	}
	r.finish(nil)
}

// deliver queues a message for a consumer.
func (c *connection) deliver(d *session.Delivery) {
	var p packet.Packet
	c.setDelivery(&p, d.Message, d.Tag.Receiver.ID())
	p.DeliveryCount = int32(min(d.Count, math.MaxInt32))
	if d.Count > 1 {
		p.Flags |= packet.FlagRedelivered
	}
	if d.LastOfCredit {
		p.Flags |= packet.FlagCreditSpent
	}
	if c.chunk.take() {
		p.Flags |= packet.FlagConnectionFlow
	}
	c.out.Deliver(d.Size, func(b *conn.Batch) { c.out.encode(b, &p) })
}

var emptyMap = javaser.AppendMap(nil, nil)

// setDelivery makes p the packet that brings m to a consumer.
func (c *connection) setDelivery(p *packet.Packet, m *message.Message, consumer int64) {
	p.SetMessage(m)
	p.CID = consumer
	if !c.extended {
		p.Properties = packet.JavaProperties(m.Properties)
	}
	// The Java client would drop a map message without a body, and never acknowledge it.
	if m.BodyKind == message.MapBody && len(m.Body) == 0 && !m.Compressed {
		p.Body = emptyMap
	}
}
